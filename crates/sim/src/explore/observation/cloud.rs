//! What exists at Google and whose it is, read from the emulator with none of the operator's code.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;
use slicekeeper_api::Kind;
use slicekeeper_sandbox::emulator::hardware::{Holding, Provisioning};
use slicekeeper_sandbox::emulator::{Json, World};
use strum::IntoEnumIterator;

use super::ReplicaId;
use crate::explore::scenario::{CHIPS_PER_VM, Id};
use crate::world::Cloud;

const OUR_MARK: &str = "slicekeeper.dev/owner=test/";
pub(super) const GPUS_PER_VM: u32 = 8;

/// The hardware of one replica: a group, a node pool or a TPU node.
pub(crate) struct Unit {
    pub(crate) path: String,
    pub(crate) replica: ReplicaId,
    /// The chips that it occupies.
    pub(crate) held: u32,
    /// The chips that it has asked for, or that a pool has or may grow to now.
    pub(crate) size: u32,
    /// The chips of one slice or node.
    pub(crate) shape: u32,
    /// The chips up to which the autoscaler may grow a pool. A cap lowers it, to 0 if it turns autoscaling off.
    pub(crate) maximum: u32,
    /// The reservation that it takes its chips from.
    pub(crate) reservation: Option<String>,
    pub(crate) is_spot: bool,
    /// All that it has asked for runs.
    pub(crate) works: bool,
    pub(crate) vms: Vec<String>,
    /// The queued resource behind a node.
    pub(crate) request: Option<String>,
}

pub(crate) struct Reservation {
    pub(crate) free: u32,
}

/// A reservation that one of our objects has bought.
pub(crate) struct Purchase {
    pub(crate) path: String,
    pub(crate) owner: Id,
    pub(crate) gpus: u32,
    pub(crate) chip_hours: u32,
}

#[derive(Default)]
pub(crate) struct Truth {
    pub(crate) units: Vec<Unit>,
    /// The hardware that objects have left running, which is not among `units`.
    pub(crate) left: Vec<Unit>,
    /// The TPU reservations that have chips now, by name.
    pub(crate) reservations: BTreeMap<String, Reservation>,
    pub(crate) purchases: Vec<Purchase>,
    /// Every resource that carries our mark, by path.
    pub(crate) marked: BTreeMap<String, Id>,
}

impl Truth {
    pub(super) fn read(world: &World) -> Self {
        let (mut truth, holdings) = (Self::default(), world.holdings());
        for path in world.inventory() {
            let collection = Cloud::collection_of(&path);
            if collection == "instances" || name_of(&path).starts_with("gke-") {
                continue;
            }
            let Some(resource) = world.resource(&path) else { continue };
            if collection == "reservations" {
                truth.add_reservation(&path, &resource, &holdings);
            }
            let Some(owner) = owner_of(&resource) else { continue };
            truth.marked.insert(path.clone(), owner.clone());
            match collection {
                "instanceGroupManagers" | "nodePools" | "nodes" => {
                    truth.units.push(Unit::read(world, &path, owner, &resource, &holdings));
                }
                "reservations" | "futureReservations" => {
                    truth.purchases.push(Purchase::read(world, &path, owner, &resource));
                }
                _ => {}
            }
        }
        truth
    }

    fn add_reservation(&mut self, path: &str, reservation: &Value, holdings: &[Holding]) {
        let total = chips_of(reservation);
        let used: u32 = holdings.iter().filter(|it| it.reservation.as_deref() == Some(path)).map(|it| it.chips).sum();
        if total > 0 {
            self.reservations.insert(name_of(path).to_owned(), Reservation { free: total.saturating_sub(used) });
        }
    }

    pub(crate) fn unit(&self, replica: &ReplicaId) -> Option<&Unit> {
        self.units.iter().find(|unit| unit.replica == *replica)
    }

    pub(crate) fn held(&self, replica: &ReplicaId) -> u32 {
        self.unit(replica).map_or(0, |unit| unit.held)
    }
}

impl Unit {
    pub(crate) fn is_pool(&self) -> bool {
        self.replica.0.kind == Kind::ReservedNodePool
    }

    fn read(world: &World, path: &str, owner: Id, resource: &Value, holdings: &[Holding]) -> Self {
        let urls = resource.items("instanceGroupUrls").iter().filter_map(|url| url.as_str());
        let groups: Vec<_> = urls.filter_map(|url| Some(&url[url.find("projects/")?..])).collect();
        let own: Vec<_> = holdings.iter().filter(|it| it.holder == path || groups.contains(&&*it.holder)).collect();
        let running = own.iter().filter(|it| it.is_running).map(|it| it.chips).sum::<u32>();
        let held: u32 = own.iter().map(|it| it.chips).sum();
        let nodes = resource.count("autoscaling.maxNodeCount").filter(|_| resource.is_true("autoscaling.enabled"));
        let maximum = nodes.unwrap_or(0) * CHIPS_PER_VM;
        let (size, works) = match owner.kind {
            Kind::TpuNode => (chips_in(resource.text("acceleratorType")), resource["state"] == "READY"),
            Kind::ReservedNodePool => {
                // GKE leaves the error of a failed create on a pool whose nodes have come since.
                let is_up =
                    running > 0 || matches!(resource.text("status"), "RUNNING" | "RECONCILING" | "RUNNING_WITH_ERROR");
                let is_broken = groups.iter().filter_map(|group| world.resource(group)).any(|it| is_broken(&it));
                (maximum.max(held), is_up && !is_broken && (held == 0 || running > 0))
            }
            _ => {
                let size = resource.count("targetSize").unwrap_or(0) * CHIPS_PER_VM;
                let is_linked = topology(resource).is_none_or(|state| state.starts_with("ACTIVE"));
                (size, size > 0 && running >= size && is_linked)
            }
        };
        let shape = match owner.kind {
            Kind::ReservedNodePool => chips_in(resource.text("placementPolicy.tpuTopology")).max(CHIPS_PER_VM),
            _ => size,
        };
        // A derived name ends in a digest, which is too long to be an index.
        let index =
            name_of(path).rsplit_once('-').filter(|(_, end)| end.len() < 3).and_then(|(_, end)| end.parse().ok());
        let reservation = own.iter().find_map(|it| it.reservation.as_deref());
        let affinity = resource.items("config.reservationAffinity.values").first().and_then(Value::as_str);
        Self {
            path: path.to_owned(),
            replica: (owner, index.unwrap_or(0)),
            held,
            size,
            shape,
            maximum,
            reservation: reservation.or(affinity).map(|path| name_of(path).to_owned()),
            is_spot: resource.is_true("config.spot") || own.iter().any(|it| it.model == Provisioning::Spot),
            works,
            vms: own.iter().filter_map(|it| it.vm.clone()).collect(),
            request: resource["queuedResource"].as_str().map(|path| name_of(path).to_owned()),
        }
    }
}

impl Purchase {
    fn read(world: &World, path: &str, owner: Id, resource: &Value) -> Self {
        let time = |field| resource.text(field).parse::<Timestamp>().ok();
        let period = time("timeWindow.startTime").zip(time("timeWindow.endTime")).filter(|(_, end)| *end > world.now());
        let hours = period.map_or(0, |(start, end)| end.duration_since(start).as_hours().try_into().unwrap_or(0));
        let gpus = resource.count("specificReservation.count").unwrap_or(0) * GPUS_PER_VM;
        Self { path: path.to_owned(), owner, gpus, chip_hours: hours * chips_of(resource) }
    }
}

fn topology(group: &Value) -> Option<&str> {
    Some(group.items("status.appliedAcceleratorTopologies").first()?.text("state"))
}

fn is_broken(group: &Value) -> bool {
    matches!(topology(group), Some("FAILED" | "REACTIVATING"))
}

fn chips_of(reservation: &Value) -> u32 {
    let resources = reservation.items("aggregateReservation.reservedResources");
    resources.iter().filter_map(|it| it.count("accelerator.acceleratorCount")).sum()
}

/// The chips of `v6e-16`, `tpu-v6e-16` or `tpu7x-2x2x4`.
pub(super) fn chips_in(accelerator: &str) -> u32 {
    accelerator.rsplit('-').next().unwrap_or_default().split('x').map(|side| side.parse().unwrap_or(0)).product()
}

pub(crate) fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn owner_of(resource: &Value) -> Option<Id> {
    if let Some(mark) = resource.text("description").split(' ').find_map(|word| word.strip_prefix(OUR_MARK)) {
        return mark.parse().ok();
    }
    let of_request = resource.items("tpu.nodeSpec").first().map(|spec| spec.at("node.labels"));
    let labels = of_request.or(resource.get("labels")).unwrap_or(resource.at("config.resourceLabels"));
    let kind = Kind::iter().find(|kind| kind.to_string().eq_ignore_ascii_case(labels.text("slicekeeper-kind")))?;
    (labels["slicekeeper-installation"] == "test")
        .then(|| Id::new(kind, labels.text("slicekeeper-namespace"), labels.text("slicekeeper-name")))
}
