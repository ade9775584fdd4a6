//! What format version 1 stores, in objects and in the cloud. Every later release has to read and write the same, so
//! a failure here calls for a migration, and never for a new expectation.

use serde_json::{Value, json};
use slicekeeper_api::{
    CapacityReservation, FaultyHostReport, ReservationMaintenance, ReservedNodePool, TpuNode, TpuSlice, names,
};

use crate::reconcile::{Reconciler, Snapshot, StoredState, dry_run};
use crate::testing::{installation, now, object};

const RECORDS: &str = include_str!("stored_records.json");
const CONSUMER: &str = "{resourceName: a, zone: us-east5-b, accelerator: tpu7x-2x2x2, capacity: {reservation: r}}";

fn read<K: Reconciler>(spec: &str, stored: &Value) -> Value {
    let mut object: K = object("a", spec);
    object.meta_mut().annotations = Some([(names::RECORD_ANNOTATION.to_owned(), stored.to_string())].into());
    json!(StoredState::<K::State>::stored_in(&object).unwrap())
}

fn stored(kind: &str) -> Value {
    serde_json::from_str::<Value>(RECORDS).unwrap()[kind].take()
}

#[test]
fn the_record_of_each_kind_opens_whole() {
    fn check<K: Reconciler>(spec: &str) {
        let stored = stored(K::KIND.into());
        assert_eq!(read::<K>(spec, &stored), stored);
    }
    let one_shot = "reservationRef: {name: r}, notAfter: '2027-01-01T00:00:00Z'";
    check::<TpuSlice>(CONSUMER);
    check::<ReservedNodePool>(CONSUMER);
    check::<TpuNode>(CONSUMER);
    check::<CapacityReservation>("{zone: us-east5-b, existing: {name: r}}");
    check::<ReservationMaintenance>(&format!("{{{one_shot}}}"));
    check::<FaultyHostReport>(&format!("{{{one_shot}, instance: a, instanceId: '1', behavior: Performance}}"));
}

#[test]
fn a_memory_that_cannot_be_read_costs_nothing_else_of_the_record() {
    let mut stored = stored("TpuSlice");
    stored["memory"] = json!({"replicas": "two"});
    let read = read::<TpuSlice>(CONSUMER, &stored);
    stored.as_object_mut().unwrap().remove("memory");
    assert_eq!(read, stored);
}

/// The name of each resource that a spec makes, with its value at `pointer`.
fn made<K: Reconciler>(spec: &str, pointer: &str) -> Vec<String> {
    let cache = Snapshot { offline: true, ..Snapshot::default() };
    let writes = dry_run(&object::<K>("a", spec), &installation(), cache, now()).unwrap().1;
    let mark = |body: Option<Value>| Some(body?.pointer(pointer)?.as_str()?.to_owned());
    writes.into_iter().map(|it| format!("{} {}", it.target.name(), mark(it.request.body).unwrap_or_default())).collect()
}

#[test]
fn the_digests_in_names_and_labels_never_change() {
    let node = "{resourceName: a, zone: us-east5-b, accelerator: v6e-16, capacity: {spot: {}}}";
    let made = [
        made::<TpuSlice>(CONSUMER, "/description"),
        made::<ReservedNodePool>(CONSUMER, "/nodePool/config/resourceLabels/slicekeeper-edition"),
        made::<TpuNode>(node, "/labels/slicekeeper-build"),
    ];
    let pinned = [
        "a-af042e2c slicekeeper.dev/owner=test/TpuSlice/ml/a vm=",
        "a-c946da23 slicekeeper.dev/owner=test/TpuSlice/ml/a",
        "a slicekeeper.dev/owner=test/TpuSlice/ml/a",
        "a-7b9e0d ",
        "a 34efca133fde",
        "a 11041f595f9db533",
    ];
    assert_eq!(made.concat(), pinned);
}
