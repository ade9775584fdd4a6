//! Reservations, VMs and claims for the tests of capacity and of the kinds.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};
use slicekeeper_api::{CapacityReservation, Kind};
use slicekeeper_wire::{Resource, ResourceId};

use super::{Binding, Supply};
use crate::reconcile::{Claim, ClaimPhase, Claimant, Context, Entry, Indexed, Input, ObjectKey, Snapshot};
use crate::testing::{installation, now, object};

/// A resource in the usual project and zone, such as `reservations/v6e`, or one with a whole path.
pub(crate) fn id(path: &str) -> ResourceId {
    path.parse().or_else(|_| format!("projects/demo-project/zones/us-east5-b/{path}").parse()).unwrap()
}

pub(crate) fn put(cache: &mut Snapshot, path: &str, mut resource: Value) {
    let id = id(path);
    resource["name"] = id.name().into();
    resource["selfLink"] = id.to_string().into();
    cache.insert(&id, Resource::parse(id.collection(), resource).unwrap());
}

pub(crate) fn world_with(path: &str, resource: Value) -> Snapshot {
    let mut cache = Snapshot::default();
    put(&mut cache, path, resource);
    cache
}

pub(crate) fn with(mut resource: Value, pointer: &str, value: Value) -> Value {
    *pointer.split('/').fold(&mut resource, |parent, key| &mut parent[key]) = value;
    resource
}

pub(crate) fn v6e(total: u32, used: u32) -> Value {
    let chips = |count| json!([{"accelerator": {"acceleratorCount": count}}]);
    let family = "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E";
    let aggregate = json!({"vmFamily": family, "reservedResources": chips(total), "inUseResources": chips(used)});
    json!({"status": "READY", "aggregateReservation": aggregate})
}

pub(crate) fn h100(total: u32, used: u32) -> Value {
    let vms = json!({"count": total, "inUseCount": used, "instanceProperties": {"machineType": "a3-highgpu-8g"}});
    json!({"status": "READY", "specificReservation": vms, "specificReservationRequired": true})
}

/// A calendar request for 16 v6e chips that delivers the reservation `v6e`, in hours from now.
pub(crate) fn request(state: &str, start: i64, end: i64) -> Value {
    let at = |hours| now() + SignedDuration::from_hours(hours);
    json!({
        "reservationMode": "CALENDAR",
        "reservationName": "v6e",
        "planningStatus": if state == "DRAFTING" { "DRAFT" } else { "SUBMITTED" },
        "aggregateReservation": v6e(16, 0)["aggregateReservation"],
        "timeWindow": {"startTime": at(start), "endTime": at(end)},
        "status": {"procurementStatus": state},
    })
}

/// A VM of four chips on the reservation `v6e`.
pub(crate) fn vm() -> Value {
    let consumed = json!({"consumedReservation": "projects/123456/zones/us-east5-b/reservations/v6e"});
    json!({"status": "RUNNING", "machineType": "ct6e-standard-4t", "resourceStatus": {"reservationConsumptionInfo": consumed}})
}

pub(crate) fn group(name: &str) -> ResourceId {
    id(&format!("instanceGroupManagers/{name}"))
}

/// The claim of the slice `ml/NAME`, an hour old, on the reservation `v6e`. Its group has the same name.
pub(crate) fn claim(name: &str, chips: u32, phase: ClaimPhase) -> Indexed {
    let key = ObjectKey { kind: Kind::TpuSlice, namespace: "ml".into(), name: name.into() };
    let claim = Claim { reservation: id("reservations/v6e"), holder: group(name), chips, vms: chips / 4, phase };
    Indexed {
        by: Claimant { key, priority: 0, created: now() - SignedDuration::from_hours(1) },
        entry: Entry::Claim(claim),
    }
}

pub(crate) fn held_by(mut indexed: Indexed, holder: ResourceId) -> Indexed {
    if let Entry::Claim(claim) = &mut indexed.entry {
        claim.holder = holder;
    }
    indexed
}

pub(crate) fn post(cache: &mut Snapshot, entries: impl IntoIterator<Item = Indexed>) {
    cache.indexed.extend(entries.into_iter().map(Arc::new));
}

/// What a consumer in the usual project and zone sees of a reservation, when it has to say who holds it.
pub(crate) fn supply(cache: &Snapshot, path: &str) -> Supply {
    let installation = installation();
    let reader: CapacityReservation = object("reader", "{zone: us-east5-b, existing: {name: v6e}}");
    let input = Input::new(&reader, &installation, now()).unwrap();
    let ctx = Context::new(&input, cache, cache);
    ctx.note_shortage("");
    let binding = Binding { path: path.parse().unwrap(), placement: None, referenced: None };
    Supply::observe(&binding, &installation.project, &"us-east5-b".parse().unwrap(), &ctx).unwrap()
}

/// Makes a project readable, with this number.
pub(crate) fn put_project(cache: &mut Snapshot, project: &str, number: &str) {
    let default_service_account = format!("{number}-compute@developer.gserviceaccount.com");
    let info = slicekeeper_wire::compute::ProjectInfo { name: project.to_owned(), default_service_account };
    cache.insert(&slicekeeper_wire::Collection::project_info(&project.parse().unwrap()).id(project), info);
}
