//! The spec of a reservation or a request that was made elsewhere. None approves any chip-hours, so none can buy.

use serde_json::json;
use slicekeeper_api::CapacityReservation;
use slicekeeper_wire::compute::{DeploymentType, FutureReservation, Reservation};
use slicekeeper_wire::{Collection, Resource, ResourceId, Zone, last_segment};

use crate::cloud::{ReservedHardware, Stage};
use crate::import::{Draft, Importable};
use crate::reconcile::Snapshot;

impl Importable for CapacityReservation {
    fn draft(id: &ResourceId, resource: &Resource, _: &Snapshot) -> Option<Draft> {
        match resource {
            Resource::Reservation(live) => Some(reservation(id, id.scope().zone()?, live)),
            Resource::FutureReservation(live) => Some(request(id, id.scope().zone()?, live)),
            _ => None,
        }
    }
}

/// Only what `immediate` could make again is managed. The rest is tracked.
fn reservation(id: &ResourceId, zone: &Zone, live: &Reservation) -> Draft {
    let hardware = ReservedHardware::reserved(live);
    let is_plain = live.commitment.is_empty()
        && live.linked_commitments.is_empty()
        && live.delete_at_time.is_none()
        && live.resource_policies.is_empty()
        && live.deployment_type == DeploymentType::Unspecified;
    let shape = hardware.shape.as_ref().filter(|shape| is_plain && !shape.is_tpu());
    let Some((shape, specific)) = shape.zip(live.specific_reservation.as_ref()) else {
        return Draft::new(Ok(json!({"zone": zone, "existing": {"name": id.name()}})), hardware.to_string());
    };
    let (spelling, properties) = (shape.spelling(), &specific.instance_properties);
    let immediate = json!({
        "accelerator": spelling.accelerator,
        "machineType": spelling.machine_type,
        "vmCount": specific.count.count(),
        "requireSpecific": live.specific_reservation_required.unwrap_or(false),
        "localSsdCount": Some(properties.local_ssds.len()).filter(|count| *count > shape.local_ssd_count() as usize),
    });
    let spec = json!({"zone": zone, "resourceName": id.name(), "immediate": immediate});
    let mut draft = Draft::new(Ok(spec), hardware.to_string());
    let shared = live.share_settings.iter().flat_map(|sharing| sharing.project_map.keys());
    let platform = (!properties.min_cpu_platform.is_empty()).then(|| "minCpuPlatform".to_owned());
    draft.lacks(shared.map(|project| format!("sharing with project {project}")).chain(platform));
    draft
}

fn request(id: &ResourceId, zone: &Zone, live: &FutureReservation) -> Draft {
    let holds = format!("{}, {}", ReservedHardware::requested(live), live.status.procurement_status);
    let stage = Stage::of(live);
    if stage == Stage::Void {
        return Draft::new(Err("it will deliver nothing".to_owned()), holds);
    }
    let mut draft = Draft::new(Ok(json!({"zone": zone, "future": {"name": id.name()}})), holds);
    let made = live.status.auto_created_reservations.first().map(|link| last_segment(link));
    draft.covers.extend(made.map(|name| Collection::reservations(id.project(), zone).id(name)));
    if stage == Stage::Draft {
        draft.notes.push("It is a draft, and stays one until you set future.approvedChipHours.".to_owned());
    }
    draft
}
