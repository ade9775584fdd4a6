//! What Google does to nodes and queued resources unasked, and holding them in a state.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{error, nodes, not_found, queued};
use crate::emulator::world::Task;
use crate::emulator::{Error, Json, Result, Rpc, World};

/// The states that end by themselves.
const PASSING: [&str; 6] = ["CREATING", "ACCEPTED", "WAITING_FOR_RESOURCES", "PROVISIONING", "SUSPENDING", "DELETING"];

/// Something that happens to a node or a queued resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum TpuIncident {
    /// A node loses its hardware and stays, PREEMPTED. A queued resource, or one of its nodes, is SUSPENDED instead.
    Preempt,
    /// A queued resource loses its nodes and ends up FAILED.
    Fail { code: Rpc, message: String },
    /// A node shows this state, which may be one that no client knows. It keeps its hardware.
    State { state: String },
    /// A node shows this health.
    Health { health: String, description: String },
    /// A node announces four hours of maintenance, or none.
    Maintenance { start: Option<Timestamp> },
}

/// By state: the steps out of it that wait for its hold to be lifted.
#[derive(Default)]
pub(super) struct Holds(HashMap<&'static str, Vec<Task>>);

impl World {
    /// Makes something happen to the node or queued resource at `path`.
    pub fn strike_tpu(&mut self, path: &str, incident: TpuIncident) -> Result<()> {
        let node = self.tpu.nodes.get(path).map(|node| &node.json);
        let request = node.map_or(path, |node| node.text("queuedResource")).to_owned();
        let is_queued = self.tpu.queued.contains(&request);
        if node.is_none() && !is_queued {
            return Err(not_found(path));
        }
        match (incident, self.tpu.nodes.get_mut(path).map(|node| &mut node.json)) {
            (TpuIncident::Preempt, _) => take_hardware(self, path, "PREEMPTED"),
            (TpuIncident::Fail { code, message }, _) if is_queued => queued::fail(self, &request, error(code, message)),
            (TpuIncident::State { state }, Some(node)) => node.set("state", state),
            (TpuIncident::Health { health, description }, Some(node)) => {
                node.set("health", health);
                node.unset("healthDescription");
                node.set_some("healthDescription", (!description.is_empty()).then_some(description));
            }
            (TpuIncident::Maintenance { start }, Some(node)) => {
                let window = |start: Timestamp| {
                    json!({
                        "type": "SCHEDULED",
                        "maintenanceStatus": "PENDING",
                        "canReschedule": true,
                        "windowStartTime": start,
                        "latestWindowStartTime": start,
                        "windowEndTime": start.checked_add(SignedDuration::from_hours(4)).unwrap_or(start),
                    })
                };
                node.unset("upcomingMaintenance");
                node.set_some("upcomingMaintenance", start.map(window));
            }
            (incident, _) => return Err(Error::bad_request(format!("{incident:?} cannot happen to {path}"))),
        }
        Ok(())
    }

    /// Keeps every node and queued resource that is in `state`, or reaches it, from going on; or lets them go.
    pub fn hold_tpu_state(&mut self, state: &str, held: bool) -> Result<()> {
        let unknown =
            || Error::bad_request(format!("Cannot hold {state}; the states that pass are {}", PASSING.join(", ")));
        let state = PASSING.into_iter().find(|it| *it == state).ok_or_else(unknown)?;
        if held {
            self.tpu.holds.0.entry(state).or_default();
        } else {
            self.tpu.holds.0.remove(state).into_iter().flatten().for_each(|step| step(self));
        }
        Ok(())
    }

    /// Takes a step out of `state`: now, or when the hold on it is lifted.
    pub(super) fn once_released(&mut self, state: &str, step: impl FnOnce(&mut World) + Send + 'static) {
        match self.tpu.holds.0.get_mut(state) {
            Some(waiting) => waiting.push(Box::new(step)),
            None => step(self),
        }
    }
}

/// Takes the hardware of a node, which is left in `state`, or of a whole queued resource.
fn take_hardware(world: &mut World, path: &str, state: &str) {
    match world.tpu.nodes.get(path).map_or(path, |node| node.json.text("queuedResource")).to_owned() {
        request if world.tpu.queued.contains(&request) => queued::suspend(world, &request, "SERVICE"),
        _ => {
            nodes::release(world, path);
            nodes::set_state(world, path, state);
            if let Some(node) = world.tpu.nodes.get_mut(path) {
                node.json.unset("health");
            }
        }
    }
}

pub(super) fn end_reservation(world: &mut World, reservation: &str) {
    let uses = |node: &nodes::Node| node.leases.iter().any(|lease| lease.reservation() == Some(reservation));
    let users: Vec<_> = world.tpu.nodes.paths().filter(|path| world.tpu.nodes.get(path).is_some_and(uses)).collect();
    users.iter().for_each(|path| take_hardware(world, path, "TERMINATED"));
}
