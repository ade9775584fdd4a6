//! The decisions of `CapacityReservation`, one reconcile at a time.

mod edits;
mod removal;
mod requests;
mod sharing;

use serde_json::{Value, json};
use slicekeeper_api::{CapacityReservation, Cause, ConditionType};

use crate::capacity::fixtures::*;
use crate::reconcile::{self, Snapshot};
use crate::testing::{object, reconcile, stored_status};

type Plan = reconcile::Plan<CapacityReservation>;

const MARK: &str = "slicekeeper.dev/owner=test/CapacityReservation/ml/v6e";

fn immediate() -> Value {
    json!({"zone": "us-east5-b", "resourceName": "v6e", "immediate": {"accelerator": "gpu-h100x8", "vmCount": 2}})
}

/// The spec for `request(_, 100, 200)`.
fn calendar() -> Value {
    let calendar = json!({
        "accelerator": "tpu-v6e-16",
        "startTime": "2027-01-08T16:00:00Z",
        "endTime": "2027-01-12T20:00:00Z",
        "approvedChipHours": 1600,
    });
    json!({"zone": "us-east5-b", "resourceName": "v6e", "calendar": calendar})
}

fn future() -> Value {
    json!({"zone": "us-east5-b", "future": {"name": "v6e", "approvedChipHours": 1600}})
}

fn ours(resource: Value) -> Value {
    with(resource, "description", json!(MARK))
}

fn first_plan(spec: &Value, cache: &Snapshot) -> Plan {
    reconcile(&object("v6e", &spec.to_string()), cache)
}

/// The object with this spec, once a reconcile has left its state and status on it.
fn after(plan: &Plan, spec: &Value) -> CapacityReservation {
    let mut object: CapacityReservation = object("v6e", &spec.to_string());
    object.status = stored_status(plan);
    object
}

fn verbs(plan: &Plan) -> String {
    plan.steps.iter().map(|step| step.write.verb.to_string()).collect::<Vec<_>>().join(" ")
}

fn cause(plan: &Plan) -> Option<Cause> {
    plan.status.summary.pending.as_ref().map(|pending| pending.cause)
}

fn is(plan: &Plan, condition: ConditionType) -> bool {
    plan.status.summary.is_true(condition)
}

#[track_caller]
fn assert_held(plan: &Plan, expected: Cause, words: &str) {
    let pending = plan.status.summary.pending.as_ref().unwrap();
    assert!(pending.cause == expected && pending.message.contains(words) && plan.steps.is_empty(), "{pending:?}");
}
