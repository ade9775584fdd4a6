//! What a request draws on: Compute's stock and reservations, and this API's own quota and rate limit.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalog::Accelerator;
use super::{bad_field, bad_request, error, place};
use crate::emulator::hardware::{Affinity, Demand, MachineType, Provisioning, Refusal, Shortage, region_of};
use crate::emulator::{Error, Json, Result, Rpc, World};

/// A limit on the cores that each project may have, or have asked for, in a zone. Reserved cores do not count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct TpuQuota {
    pub zone: String,
    /// What the accelerator types start with, such as `v6e` or `v5litepod`.
    pub generation: String,
    /// Whether this is the quota for Spot, preemptible and flex-start nodes.
    pub preemptible: bool,
    pub cores: u32,
}

/// Some equal nodes, and how they are paid for.
#[derive(Clone)]
pub(super) struct Claim {
    pub(super) accelerator: Accelerator,
    pub(super) nodes: u32,
    /// For one node.
    pub(super) demand: Demand,
}

impl Claim {
    /// `terms` is a node's `schedulingConfig`, or the like for a queued resource.
    pub(super) fn new(parent: &str, accelerator: Accelerator, nodes: u32, terms: &Value) -> Result<Self> {
        let (project, zone) = place(parent);
        let machine = MachineType::named(&accelerator.machine_type());
        let machine =
            machine.ok_or_else(|| bad_field("AcceleratorType", &accelerator.name(), "it has no machine type"))?;
        let mut demand = Demand::new(project, zone, machine, accelerator.hosts());
        demand.multi_host = accelerator.hosts() > 1;
        demand.affinity = match terms.text("reservationName") {
            "" if terms.is_true("reserved") => Affinity::AnyReserved(project.to_owned()),
            "" => Affinity::None,
            name => affinity(name, zone)?,
        };
        demand.model = match terms.text("provisioningModel") {
            "" | "STANDARD" if terms.is_true("spot") || terms.is_true("preemptible") => Provisioning::Spot,
            "" | "STANDARD" => Provisioning::Standard,
            "SPOT" => Provisioning::Spot,
            "FLEX_START" => Provisioning::FlexStart,
            "RESERVATION_BOUND" => Provisioning::ReservationBound,
            other => return Err(bad_field("ProvisioningModel", other, "no such model")),
        };
        let claim = Self { accelerator, nodes, demand };
        match (claim.is_reserved(), claim.demand.model) {
            (true, Provisioning::Spot | Provisioning::FlexStart) => {
                Err(bad_request("A preemptible, Spot or flex-start request cannot use a reservation"))
            }
            (false, Provisioning::ReservationBound) => Err(bad_request("RESERVATION_BOUND requires a reservation")),
            (_, Provisioning::FlexStart) if ["v2", "v3", "v4"].contains(&claim.accelerator.generation.name) => {
                Err(bad_field("AcceleratorType", &claim.accelerator.name(), "it is not offered with FLEX_START"))
            }
            _ => Ok(claim),
        }
    }

    /// For all the nodes.
    pub(super) fn whole(&self) -> Demand {
        let mut demand = self.demand.clone();
        demand.vms *= self.nodes;
        demand
    }

    fn is_reserved(&self) -> bool {
        !matches!(self.demand.affinity, Affinity::None)
    }

    fn is_preemptible(&self) -> bool {
        matches!(self.demand.model, Provisioning::Spot | Provisioning::FlexStart)
    }

    fn cores_against(&self, quota: &TpuQuota) -> u32 {
        let same = (&quota.zone, quota.generation.as_str(), quota.preemptible)
            == (&self.demand.zone, self.accelerator.generation.name, self.is_preemptible());
        if same && !self.is_reserved() { self.accelerator.cores() * self.nodes } else { 0 }
    }

    /// What is refused in the reply. A lack of capacity is found out later.
    pub(super) fn admit(&self, world: &World) -> Result<()> {
        let (project, zone) = (&self.demand.project, &self.demand.zone);
        for quota in world.settings.tpu.quotas.iter().filter(|quota| self.cores_against(quota) > 0) {
            // Dead nodes and dead requests hold quota until they are deleted.
            let direct =
                world.tpu.nodes.in_location(project, zone).into_iter().filter(|it| !it.json.has("queuedResource"));
            let queued = world.tpu.queued.in_location(project, zone).into_iter().map(|it| &it.claim);
            let cores: u32 =
                direct.map(|it| &it.claim).chain(queued).chain([self]).map(|it| it.cores_against(quota)).sum();
            if cores > quota.cores {
                return Err(self.over_quota("Zone", quota.cores, format!("zone {zone}")));
            }
        }
        match world.check(&self.whole()) {
            Err(refusal) if !can_pass(&refusal) => Err(self.explain(&refusal)),
            _ => Ok(()),
        }
    }

    fn over_quota(&self, scope: &str, limit: impl std::fmt::Display, place: String) -> Error {
        let (kind, model) = (self.accelerator.generation.kind, if self.is_preemptible() { "Preemptible" } else { "" });
        let name = format!("TPU{kind}{model}PerProjectPer{scope}ForTPUAPI");
        Error::new(
            Rpc::ResourceExhausted,
            format!("Quota limit '{name}' has been exceeded. Limit: {limit} in {place}."),
        )
    }

    /// Compute's refusal in the words of this API.
    pub(super) fn explain(&self, refusal: &Refusal) -> Error {
        let zone = &self.demand.zone;
        match &refusal.shortage {
            Shortage::Stock => error(
                Rpc::ResourceExhausted,
                format!(
                    "There is no more capacity in the zone \"{zone}\"; you can try in another zone where Cloud TPU Nodes \
                     are offered (see https://cloud.google.com/tpu/docs/regions)"
                ),
            ),
            Shortage::ReservationFull => error(
                Rpc::ResourceExhausted,
                "Insufficient reserved capacity. Contact customer support to increase your reservation.",
            ),
            Shortage::Quota { limit, .. } => self.over_quota("Region", limit, format!("region {}", region_of(zone))),
            Shortage::MachineType => bad_request(format!(
                "Accelerator type {} as preemptible ({}) and reserved ({}) is not available in zone {zone}, please contact support.",
                self.accelerator.name(),
                self.is_preemptible(),
                self.is_reserved(),
            )),
            Shortage::ReservationMissing | Shortage::ReservationNotShared => {
                error(Rpc::NotFound, "Reservation not found")
            }
            _ => error(Rpc::FailedPrecondition, &refusal.error),
        }
    }
}

/// Whether waiting can help.
pub(super) fn can_pass(refusal: &Refusal) -> bool {
    matches!(refusal.shortage, Shortage::Stock | Shortage::ReservationFull | Shortage::ReservationNotReady)
}

/// Reads a reservation's name in any of the forms that Google's pages give. The name `-` stands for any.
fn affinity(name: &str, zone: &str) -> Result<Affinity> {
    match *name.split('/').collect::<Vec<_>>() {
        ["projects", _, "locations" | "zones", other, "reservations", _] if other != zone => {
            Err(bad_field("ReservationName", name, format!("the reservation must be in zone {zone}")))
        }
        ["projects", owner, "locations" | "zones", _, "reservations", "-"] => {
            Ok(Affinity::AnyReserved(owner.to_owned()))
        }
        ["projects", owner, "locations" | "zones", _, "reservations", id] | ["projects", owner, "reservations", id] => {
            Ok(Affinity::Specific(format!("projects/{owner}/reservations/{id}")))
        }
        _ => Err(bad_field("ReservationName", name, "it must be projects/PROJECT/locations/ZONE/reservations/NAME")),
    }
}

/// Counts a create against the project's limit for this minute.
pub(super) fn count_create(world: &mut World, project: &str) -> Result<()> {
    let (minute, limit) = (world.now().as_second() / 60, world.settings.tpu.creates_per_minute);
    let (counted, count) = world.tpu.creates.entry(project.to_owned()).or_default();
    *count = if *counted == minute { count.saturating_add(1) } else { 1 };
    *counted = minute;
    match limit.filter(|limit| *count > *limit) {
        Some(limit) => {
            let message = format!(
                "Maximum number of CreateNode requests per minute exceeded. Limit: {limit} in project {project}."
            );
            Err(Error::new(Rpc::ResourceExhausted, message))
        }
        None => Ok(()),
    }
}
