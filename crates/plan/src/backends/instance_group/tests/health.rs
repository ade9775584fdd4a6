//! Groups as Google may show them, which is not always as the emulator does.

use serde_json::{Value, json};

use super::{Health, Terms};

/// The health of a slice of four VMs.
fn health(size: u32, actions: Value, status: Value, linked: bool) -> Health {
    let id = "projects/p/zones/us-east5-b/instanceGroupManagers/g".parse().unwrap();
    let group = json!({"targetSize": size, "currentActions": actions, "status": status});
    Health::of(&id, &serde_json::from_value(group).unwrap(), &Terms::OnDemand, linked, Some(4))
}

fn stable(counts: Value) -> Value {
    json!({"isStable": true, "currentInstanceStatuses": counts})
}

#[test]
fn a_stable_slice_of_running_vms_is_active_where_google_reports_no_topology() {
    assert_eq!(health(4, json!({"none": 4}), stable(json!({"running": 4})), true), Health::Active);
}

#[test]
fn running_vms_are_not_enough_while_google_reports_a_topology_that_is_not_active() {
    for state in ["ACTIVATING", "INCOMPLETE", "NOVEL"] {
        let mut status = stable(json!({"running": 4}));
        status["appliedAcceleratorTopologies"] = json!([{"state": state}]);
        assert_eq!(health(4, json!({"none": 4}), status, true), Health::Starting, "{state}");
    }
}

#[test]
fn absent_or_blank_counts_are_not_lost_vms() {
    for counts in [json!(null), json!({}), json!({"running": 0})] {
        assert_eq!(health(4, json!({"none": 4}), stable(counts), false), Health::Active);
    }
    assert!(matches!(health(4, json!({"restarting": 4}), json!({}), false), Health::Recovering(_)));
}

#[test]
fn a_vm_in_an_unknown_status_is_no_ground_for_a_rebuild_and_a_missing_one_is() {
    let with = |status: &str| health(4, json!({"none": 4}), stable(json!({"running": 3, status: 1})), false);
    assert_eq!(with("novel"), Health::Starting);
    assert!(matches!(with("nonExistent"), Health::Failed(_)));
}

#[test]
fn a_slice_whose_target_size_shrank_with_a_lost_vm_has_failed() {
    for linked in [false, true] {
        assert!(matches!(health(3, json!({"none": 3}), stable(json!({"running": 3})), linked), Health::Failed(_)));
    }
}

#[test]
fn pending_vms_under_an_activating_topology_are_a_request_that_waits() {
    let errors = json!([{"code": "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "message": "Waiting for resources."}]);
    let status = json!({
        "bulkInstanceOperation": {"inProgress": true, "lastProgressCheck": {"error": {"errors": errors}}},
        "appliedAcceleratorTopologies": [{"state": "ACTIVATING"}],
        "currentInstanceStatuses": {"pending": 4},
    });
    let waiting = health(4, json!({"creating": 4}), status, true);
    assert!(matches!(waiting, Health::Requested(Some(blocker)) if blocker.cause == slicekeeper_api::Cause::Stockout));
}
