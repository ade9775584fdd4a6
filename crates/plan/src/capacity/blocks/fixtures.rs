//! All Capacity reservations for unit tests.

use std::sync::Arc;

use serde_json::{Value, json};
use slicekeeper_api::Kind;
use slicekeeper_wire::ResourceId;

use super::{Layout, Part};
use crate::capacity::fixtures::{id, put, supply, v6e, with};
use crate::reconcile::{Claimant, Entry, Indexed, ObjectKey, Snapshot};
use crate::testing::{now, object};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Chip {
    Trillium,
    Ironwood,
}

impl Chip {
    /// The hosts of a sub-block, and the chips of a host.
    pub(crate) fn geometry(self) -> (u32, u32) {
        if self == Self::Trillium { (32, 8) } else { (16, 4) }
    }
}

pub(crate) fn part(block: usize, sub_block: usize) -> Part {
    Part { block: Some(format!("b{block}")), sub_block: Some(format!("b{block}-s{sub_block:03}")) }
}

pub(crate) fn sub_block_id(block: usize, sub_block: usize) -> ResourceId {
    id(&format!("reservations/all/reservationBlocks/b{block}/reservationSubBlocks/{}", part(block, sub_block)))
}

/// The reservation `all`, which the object `ml/all` tracks. Each block is a string with a character for each sub-block:
/// `.` free, `#` full, `+` half used, `!` free and degraded, `p` free and pending, `P` full and pending, `M` in
/// maintenance.
pub(crate) fn cache(chip: Chip, blocks: &[&str]) -> Snapshot {
    let mut cache = Snapshot::default();
    let (hosts, chips_per_host) = chip.geometry();
    let (mut total, mut used) = (0, 0);
    for (block, cells) in blocks.iter().enumerate() {
        put(&mut cache, &format!("reservations/all/reservationBlocks/b{block}"), json!({}));
        for (index, cell) in cells.chars().enumerate() {
            let sub_block = sub_block(hosts, cell);
            (total, used) = (total + hosts, used + sub_block["inUseHostCount"].as_u64().unwrap() as u32);
            put(&mut cache, &sub_block_id(block, index).to_string(), sub_block);
        }
    }
    let mut reservation = v6e(total * chips_per_host, used * chips_per_host);
    reservation["advancedDeploymentControl"] = json!({"reservationOperationalMode": "ALL_CAPACITY"});
    if chip == Chip::Ironwood {
        reservation = with(reservation, "aggregateReservation/vmFamily", json!("VM_FAMILY_CLOUD_TPU_POD_SLICE_TPU7X"));
    }
    put(&mut cache, "reservations/all", reservation);
    cache.reservations = [object("all", "{zone: us-east5-b, existing: {name: all}}")].into();
    cache
}

pub(crate) fn sub_block(hosts: u32, cell: char) -> Value {
    let used = match cell {
        '#' | 'P' => hosts,
        '+' => hosts / 2,
        _ => 0,
    };
    let health = if cell == '!' { json!({"healthStatus": "DEGRADED", "degradedHostCount": 1}) } else { json!({}) };
    let window =
        |state| json!({"maintenanceStatus": state, "canReschedule": true, "windowStartTime": "2027-03-01T00:00:00Z"});
    let upcoming = match cell {
        'p' | 'P' => window("PENDING"),
        'M' => window("ONGOING"),
        _ => Value::Null,
    };
    let maintenance = json!({"upcomingGroupMaintenance": upcoming});
    json!({"count": hosts, "inUseHostCount": used, "healthInfo": health, "reservationSubBlockMaintenance": maintenance})
}

pub(crate) fn layout(cache: &Snapshot) -> Arc<Layout> {
    supply(cache, "all").layout().unwrap().clone()
}

/// An entry of the object `ml/NAME`.
pub(crate) fn indexed(kind: Kind, name: &str, entry: Entry) -> Indexed {
    let key = ObjectKey { kind, namespace: "ml".into(), name: name.into() };
    Indexed { by: Claimant { key, priority: 0, created: now() }, entry }
}

pub(crate) fn put_operation(cache: &mut Snapshot, target: &ResourceId, mut operation: Value) {
    let all = slicekeeper_wire::Collection::operations_on(target);
    operation["name"] = "operation-1".into();
    cache.insert(&all.id("operation-1"), slicekeeper_wire::Resource::parse(&all, operation).unwrap());
}
