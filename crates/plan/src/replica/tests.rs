//! What the three consumers make of their last status, when they have no state.

use serde_json::{Value, json};
use slicekeeper_api::{Cause, ReservedNodePool, TpuNode, TpuSlice, names};

use crate::allocation::ClaimPhase;
use crate::reconcile::{Input, Reconciler, Snapshot, announce};
use crate::testing::{installation, now, object, reconcile};

/// The claims of an object with a broken spec, this annotation of release 0.1.0, and a status that names 16 chips of a reservation.
fn claims<K: Reconciler>(mut spec: Value, state: Value, mut status: Value) -> Vec<(u32, ClaimPhase)> {
    let common =
        json!({"resourceName": "a", "zone": "us-east5-b", "accelerator": "v6e-12", "capacity": {"reservation": "r"}});
    spec.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
    let reported = json!({
        "project": "demo-project", "resourceName": "a", "zone": "us-east5-b",
        "reservation": "projects/demo-project/reservations/r", "shape": {"chips": 16, "hosts": 4},
    });
    status.as_object_mut().unwrap().extend(reported.as_object().unwrap().clone());
    let stored = json!({"version": 1, "object": "ml/a", "memory": state}).to_string();
    let metadata = json!({"name": "a", "namespace": "ml", "annotations": {names::RECORD_ANNOTATION: stored}});
    let object: K = serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap();

    let (installation, cache) = (installation(), Snapshot::default());
    let entries = announce(&Input::new(&object, &installation, now()).unwrap(), &cache, &cache).unwrap();
    let claims = entries.iter().filter_map(|entry| entry.claim());
    claims
        .inspect(|claim| assert_eq!(claim.reservation.name(), "r"))
        .map(|claim| (claim.amount.chips, claim.phase))
        .collect()
}

#[test]
fn a_slice_keeps_what_its_last_status_shows_it_to_have_asked_for() {
    let promise = json!({"reservation": "projects/demo-project/zones/us-east5-b/reservations/r", "chips": 999});
    let in_state = |state: &str| {
        let status = json!({"slices": [{"zone": "us-east5-b", "instanceGroup": "a", "state": state, "capacityType": "Reservation"}]});
        claims::<TpuSlice>(json!({}), json!({"replicas": {"0": {"promise": promise}}}), status)
    };
    for state in ["PROVISIONING", "FAILED", "REBUILDING", "RELEASED", "REPLACING"] {
        assert_eq!(in_state(state), [(16, ClaimPhase::Admitted)], "{state}");
    }
    assert_eq!(in_state("ACTIVE"), [(16, ClaimPhase::Bound)]);
    assert_eq!(in_state("WAITING"), []);
}

#[test]
fn a_pool_keeps_the_minimum_that_it_is_reported_to_have() {
    let pool = |status| {
        claims::<ReservedNodePool>(json!({"minNodes": 99, "replicas": 9}), json!({"promised": [0, 7]}), status)
    };
    let pools = json!([{"name": "a", "state": "RUNNING", "nodeCount": 4}]);
    assert_eq!(pool(json!({"maxNodes": 4, "pools": pools})), [(16, ClaimPhase::Admitted)]);
    assert_eq!(pool(json!({"maxNodes": 4})), []);
}

#[test]
fn a_node_keeps_the_promise_of_its_repair() {
    let node = |state, status| claims::<TpuNode>(json!({}), state, status);
    assert_eq!(
        node(json!({"repairing": true}), json!({"grantedBuild": "d", "phase": "Degraded"})),
        [(16, ClaimPhase::Admitted)]
    );
    assert_eq!(node(json!({"repairing": true}), json!({})), []);
    assert_eq!(node(json!({}), json!({"grantedBuild": "d"})), []);
}

#[test]
fn a_node_that_someone_deleted_is_a_fault_and_follows_the_repair_policy() {
    let spec = "{resourceName: a, zone: us-east5-b, accelerator: v6e-16, capacity: {spot: {}}, repair: {policy: None}}";
    let mut node: TpuNode = object("a", spec);
    node.status = serde_json::from_value(json!({"state": "READY", "shape": {"chips": 16, "hosts": 4}})).unwrap();
    let plan = reconcile(&node, &Snapshot::default());
    assert_eq!((plan.steps.len(), plan.status.summary.pending.unwrap().cause), (0, Cause::NotFound));
}
