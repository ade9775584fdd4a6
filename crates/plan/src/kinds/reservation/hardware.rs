//! What a reservation or a request is for, and what that commits its owner to.

use std::fmt;

use jiff::Timestamp;
use slicekeeper_api::Cause;
use slicekeeper_wire::compute::{AggregateReservation, FutureReservation, Reservation, ReservedProperties};
use slicekeeper_wire::last_segment;

use crate::catalog::{self, Shape};
use crate::reconcile::Blocker;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Hardware {
    /// A TPU generation, or a machine type.
    pub(super) name: String,
    /// Chips of a generation, or VMs of a machine type.
    count: u32,
    /// `None` on a machine type whose accelerators are not known.
    pub(super) chips: Option<u32>,
    /// One VM, where the machine type is fixed.
    pub(super) shape: Option<Shape>,
}

impl Hardware {
    pub(super) fn reserved(reservation: &Reservation) -> Self {
        let vms = reservation.specific_reservation.as_ref().map(|it| (&it.instance_properties, it.count.count()));
        Self::new(reservation.aggregate_reservation.as_ref(), vms)
    }

    pub(super) fn requested(request: &FutureReservation) -> Self {
        let vms = request.specific_sku_properties.as_ref().map(|it| (&it.instance_properties, it.total_count.count()));
        Self::new(request.aggregate_reservation.as_ref(), vms)
    }

    fn new(chips: Option<&AggregateReservation>, vms: Option<(&ReservedProperties, u32)>) -> Self {
        if let Some(aggregate) = chips {
            let (family, count) = (&aggregate.vm_family, aggregate.reserved_chips());
            let name = catalog::generation_of_vm_family(family).map_or(family.as_str(), |it| it.name()).to_owned();
            return Self { name, count, chips: Some(count), shape: None };
        }
        let Some((properties, count)) = vms else { return Self::default() };
        let gpus = properties.guest_accelerators.first().map(|it| (it.accelerator_type.as_str(), it.accelerator_count));
        let each = gpus.map(|(_, count)| count).or_else(|| catalog::chips_per_vm(&properties.machine_type));
        Self {
            name: last_segment(&properties.machine_type).to_owned(),
            count,
            chips: each.map(|each| each.saturating_mul(count)),
            shape: catalog::from_machine_type(&properties.machine_type, None, gpus).ok(),
        }
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x {}", self.count, self.name)
    }
}

/// Rounded up, so that an approval always covers the bill. `None` where that would be nothing.
pub(super) fn chip_hours(chips: u32, start: Timestamp, end: Timestamp) -> Option<u64> {
    let seconds = u64::try_from(end.duration_since(start).as_secs()).ok()?;
    Some(seconds.saturating_mul(chips.into()).div_ceil(3600)).filter(|hours| *hours > 0)
}

pub(super) fn committed_by(request: &FutureReservation) -> Option<u64> {
    chip_hours(Hardware::requested(request).chips?, request.time_window.start_time?, request.time_window.end()?)
}

/// The spending guard.
pub(super) fn check_approval(field: &str, needed: u64, approved: Option<u64>) -> Result<(), Blocker> {
    let has = match approved {
        Some(approved) if approved >= needed => return Ok(()),
        Some(approved) => format!("is only {approved}"),
        None => "is not set".to_owned(),
    };
    let message =
        format!("the request commits to {needed} chip-hours, used or not, and {field}.approvedChipHours {has}");
    Err(Blocker::new(Cause::AwaitingApproval, message)
        .remedy(format!("to buy it, set {field}.approvedChipHours: {needed}")))
}
