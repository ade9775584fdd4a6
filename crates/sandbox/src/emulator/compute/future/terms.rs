//! The terms of a future reservation, and those that Google refuses.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::emulator::compute::links::{Scope, check_name, parent_of, project_of};
use crate::emulator::compute::reservations::{chips, sharing};
use crate::emulator::hardware::{MachineType, TpuFamily, no_machine_type};
use crate::emulator::{Error, Json, Result, World};

pub(super) const SHORTEST: SignedDuration = SignedDuration::from_hours(24);
pub(super) const LONGEST_IN_CALENDAR: SignedDuration = SignedDuration::from_hours(90 * 24);

pub(super) struct Terms {
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    /// Chips, or VMs.
    pub(super) count: u32,
    pub(super) tpu: bool,
    pub(super) calendar: bool,
}

impl Terms {
    pub(super) fn of(resource: &Value) -> Result<Self> {
        let time = |field: &str| {
            let text = resource.text(field);
            text.parse::<Timestamp>()
                .map_err(|_| Error::invalid(&format!("resource.{field}"), text, "Must be an RFC3339 time."))
        };
        let start = time("timeWindow.startTime")?;
        let lasting =
            resource.count("timeWindow.duration.seconds").map(|seconds| SignedDuration::from_secs(seconds.into()));
        let end = lasting
            .and_then(|lasting| start.checked_add(lasting).ok())
            .map_or_else(|| time("timeWindow.endTime"), Ok)?;
        let count =
            resource.count("specificSkuProperties.totalCount").unwrap_or_else(|| chips(resource, "reservedResources"));
        let calendar = resource.text("reservationMode") == "CALENDAR";
        Ok(Self { start, end, count, tpu: resource.has("aggregateReservation"), calendar })
    }

    pub(super) fn before_start(&self, duration: SignedDuration) -> Timestamp {
        self.start.checked_sub(duration).unwrap_or(Timestamp::MIN)
    }
}

pub(super) fn set_count(resource: &mut Value, count: u32) {
    if resource.has("aggregateReservation") {
        resource.set("aggregateReservation.reservedResources", json!([{"accelerator": {"acceleratorCount": count}}]));
    } else {
        resource.set("specificSkuProperties.totalCount", count.to_string());
    }
}

/// How long before its start a calendar request must be made.
pub(super) fn lead_time(tpu: bool) -> SignedDuration {
    SignedDuration::from_hours(if tpu { 6 } else { 87 })
}

/// Whether calendar mode sells that many chips or VMs in one request.
pub(super) fn is_calendar_size(tpu: bool, count: u32) -> bool {
    if tpu { count.is_power_of_two() && count != 2 && count <= 1_024 } else { (1..=80).contains(&count) }
}

/// Whether calendar mode sells that machine type.
pub(super) fn is_calendar_machine(name: &str) -> bool {
    name.ends_with("-8g") && (name.starts_with("a3-") || name.starts_with("a4-"))
}

pub(crate) fn check_new(world: &World, path: &str, resource: &Value) -> Result<()> {
    let name = resource.text("reservationName");
    let reservation = format!("{}/reservations/{name}", parent_of(parent_of(path)));
    if world.compute.reservations.contains(&reservation) {
        return Err(Error::already_exists(&reservation));
    }
    check(world, path, resource)
}

pub(super) fn check(world: &World, path: &str, resource: &Value) -> Result<()> {
    let terms = Terms::of(resource)?;
    let refuse = |field: &str, why: &str| Err(Error::invalid(&format!("resource.{field}"), resource.text(field), why));
    let machine = resource.text("specificSkuProperties.instanceProperties.machineType");
    if terms.tpu && TpuFamily::of_vm_family(resource.text("aggregateReservation.vmFamily")).is_none() {
        return refuse("aggregateReservation.vmFamily", "The VM family is not supported.");
    }
    if !terms.tpu && MachineType::named(machine).is_none() {
        return Err(no_machine_type(machine, Scope::of(path).zone()));
    }
    if terms.start < world.time_in(if terms.calendar { lead_time(terms.tpu) } else { SignedDuration::ZERO }) {
        return refuse("timeWindow.startTime", "Future reservation start time is either in the past or too early.");
    }
    let length = terms.end.duration_since(terms.start);
    if length < SHORTEST || terms.calendar && length > LONGEST_IN_CALENDAR {
        return refuse(
            "timeWindow.endTime",
            "The reservation period must be at least 24 hours, and in calendar mode at most 90 days.",
        );
    }
    if terms.count == 0 || terms.calendar && !is_calendar_size(terms.tpu, terms.count) {
        return Err(Error::invalid("resource", terms.count, "The requested amount of resources is not supported."));
    }
    for (field, longest) in [("reservationName", 63), ("namePrefix", 20)] {
        if resource.has(field) {
            check_name(&format!("resource.{field}"), resource.text(field), longest)?;
        }
    }
    let named = resource.has("reservationName");
    let broken = [
        (
            named && resource.has("namePrefix"),
            "namePrefix",
            "Only one of namePrefix and reservationName can be specified.",
        ),
        (terms.calendar && !named, "reservationName", "It is required in calendar mode."),
        (
            terms.calendar && resource.text("planningStatus") != "SUBMITTED",
            "planningStatus",
            "It must be SUBMITTED in calendar mode.",
        ),
        (
            terms.calendar && !resource.is_true("specificReservationRequired"),
            "specificReservationRequired",
            "It must be true in calendar mode.",
        ),
        (
            terms.calendar && !resource.is_true(super::AUTO_DELETE),
            super::AUTO_DELETE,
            "It must be true in calendar mode.",
        ),
        (
            terms.calendar && !terms.tpu && resource.text("deploymentType") != "DENSE",
            "deploymentType",
            "It must be DENSE in calendar mode.",
        ),
        (
            terms.calendar && !terms.tpu && !is_calendar_machine(machine),
            "specificSkuProperties.instanceProperties.machineType",
            "It is not supported in calendar mode.",
        ),
    ];
    match broken.into_iter().find(|(broken, ..)| *broken) {
        Some((_, field, why)) => refuse(field, why),
        None => sharing::check(project_of(path), resource),
    }
}
