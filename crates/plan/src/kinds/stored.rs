//! What releases have stored, in objects and in the cloud. Every later release has to read it, so a failure here calls
//! for a migration, and never for a new expectation.

use serde_json::{Value, json};
use slicekeeper_api::{
    CapacityReservation, FaultyHostReport, ReservationMaintenance, ReservedNodePool, TpuNode, TpuSlice, names,
};

use crate::reconcile::{Reconciler, Snapshot, StoredState, dry_run};
use crate::testing::{installation, now, object};

const CONSUMER: &str = "{resourceName: a, zone: us-east5-b, accelerator: tpu7x-2x2x2, capacity: {reservation: r}}";
const RESERVATION: &str = "{zone: us-east5-b, existing: {name: r}}";
const MAINTENANCE: &str = "{reservationRef: {name: r}, notAfter: '2027-01-01T00:00:00Z'}";
const REPORT: &str = "{reservationRef: {name: r}, notAfter: '2027-01-01T00:00:00Z', instance: a, instanceId: '1', behavior: Performance}";

fn stored<K: Reconciler>(file: &str) -> Value {
    serde_json::from_str::<Value>(file).unwrap()[K::KIND.to_string()].take()
}

fn version_1<K: Reconciler>() -> Value {
    stored::<K>(include_str!("stored_v1.json"))
}

fn read<K: Reconciler>(spec: &str, annotation: &Value, status: Value) -> Value {
    let mut object = json!(object::<K>("a", spec));
    object["metadata"]["annotations"] = json!({names::RECORD_ANNOTATION: annotation.to_string()});
    (object["metadata"]["uid"], object["status"]) = (json!("uid-1"), status);
    json!(StoredState::of(&serde_json::from_value::<K>(object).unwrap()).unwrap())
}

/// What release 0.1.0 reported beside the annotation, for a consumer that was under repair.
fn reported() -> Value {
    json!({
        "project": "demo-project", "phase": "Degraded", "zone": "us-east5-b", "grantedBuild": "0a1b",
        "reservation": "projects/demo-project/reservations/r", "shape": {"chips": 8, "hosts": 2}, "maxNodes": 2,
        "slices": [{"zone": "us-east5-b", "instanceGroup": "a", "state": "REBUILDING", "capacityType": "Reservation", "fallback": 0}],
    })
}

#[test]
fn the_annotation_of_each_kind_becomes_a_state_that_opens_whole() {
    fn check<K: Reconciler>(spec: &str) {
        let version_2 = stored::<K>(include_str!("stored_v2.json"));
        let migrated = read::<K>(spec, &version_1::<K>(), reported());
        assert_eq!(migrated, version_2, "{}", K::KIND);
        let status = json!({"operatorState": version_2.to_string()});
        assert_eq!(read::<K>(spec, &json!({"version": 1, "object": "ml/a"}), status), version_2);
    }
    check::<TpuSlice>(CONSUMER);
    check::<ReservedNodePool>(CONSUMER);
    check::<TpuNode>(CONSUMER);
    check::<CapacityReservation>(RESERVATION);
    check::<ReservationMaintenance>(MAINTENANCE);
    check::<FaultyHostReport>(REPORT);
}

#[test]
fn an_annotation_that_no_status_bears_out_grants_nothing() {
    fn check<K: Reconciler>() {
        let state = read::<K>(CONSUMER, &version_1::<K>(), Value::Null).to_string();
        for field in ["admitted", "granted", "repairing", "request\"", "adopted", "discovered\":true"] {
            assert!(!state.contains(&format!("\"{field}")), "{field}: {state}");
        }
    }
    check::<TpuSlice>();
    check::<ReservedNodePool>();
    check::<TpuNode>();
}

#[test]
fn a_part_that_cannot_be_read_costs_nothing_else_of_the_state() {
    let mut stored = stored::<TpuSlice>(include_str!("stored_v2.json"));
    stored["kind"] = json!({"replicas": "two"});
    let read = read::<TpuSlice>(CONSUMER, &Value::Null, json!({"operatorState": stored.to_string()}));
    stored.as_object_mut().unwrap().remove("kind");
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
