//! Reservations: what they hold and how much of it is in use.

pub(super) mod layout;
mod matching;

use std::borrow::Cow;

use serde_json::{Value, json};

use self::layout::Layout;
use super::State;
use super::links::{name_of, project_of};
use crate::emulator::hardware::{Demand, Lease, Seat, TpuFamily};
use crate::emulator::{Json, Render};

/// A reservation: *specific*, counted in VMs of one shape, or *aggregate*, counted in TPU chips.
#[derive(Clone)]
pub(super) struct Reservation {
    pub(super) path: String,
    pub(super) id: u64,
    /// What was stored. Any use in it is someone else's.
    pub(super) resource: Value,
    /// The use by the emulator's own VMs and TPUs.
    used: u32,
    pub(super) layout: Option<Layout>,
    /// The stock and quota that it was made from.
    held: Vec<Lease>,
    /// The future reservation that made it, until that one ends.
    pub(super) made_by: Option<String>,
}

/// The chips in one of an aggregate reservation's lists.
pub(super) fn chips(resource: &Value, list: &str) -> u32 {
    let entries = resource.at("aggregateReservation").items(list).iter();
    entries.filter_map(|entry| entry.count("accelerator.acceleratorCount")).fold(0, u32::saturating_add)
}

impl Reservation {
    /// The TPU family of an aggregate reservation.
    fn tpu_family(&self) -> Option<&str> {
        let aggregate = self.resource.get("aggregateReservation")?;
        let by_type =
            || aggregate.items("reservedResources").first().map(|one| name_of(one.text("accelerator.acceleratorType")));
        Some(
            TpuFamily::of_vm_family(aggregate.text("vmFamily"))
                .map(|family| family.name)
                .or_else(by_type)
                .unwrap_or_default(),
        )
    }

    fn units_per_vm(&self, demand: &Demand) -> u32 {
        if self.tpu_family().is_some() { demand.machine.tpu_chips } else { 1 }
    }

    fn usable(&self) -> u32 {
        let assured = self.resource.count("specificReservation.assuredCount");
        assured.unwrap_or_else(|| chips(&self.resource, "reservedResources"))
    }

    fn in_use(&self) -> u32 {
        let foreign = self.resource.count("specificReservation.inUseCount");
        foreign.unwrap_or_else(|| chips(&self.resource, "inUseResources")).saturating_add(self.used)
    }
}

impl Render for Reservation {
    fn render(&self) -> Cow<'_, Value> {
        let mut resource = self.resource.clone();
        if self.tpu_family().is_none() {
            resource.set("specificReservation.inUseCount", self.in_use().to_string());
        } else if self.used > 0 {
            let reserved = resource.items("aggregateReservation.reservedResources").first();
            let mut in_use = reserved.cloned().unwrap_or_default();
            in_use.set("accelerator.acceleratorCount", self.in_use());
            resource.set("aggregateReservation.inUseResources", json!([in_use]));
        }
        Cow::Owned(resource)
    }
}

impl State {
    /// Counts a VM that takes a seat, or that leaves it if `vms` is -1.
    pub(crate) fn count_seat(&mut self, seat: &Seat, demand: &Demand, vms: i32) {
        let reservation = self.reservations.get_mut(&seat.reservation);
        let Some(reservation) = reservation.filter(|reservation| reservation.id == seat.reservation_id) else { return };
        let units = vms * reservation.units_per_vm(demand).cast_signed();
        reservation.used = reservation.used.saturating_add_signed(units);
        if let Some(host) = seat.host.and_then(|host| reservation.layout.as_mut()?.host_mut(host)) {
            host.used = host.used.saturating_add_signed(units);
            host.vms = host.vms.saturating_add_signed(vms);
        }
    }
}
