//! What runs the fallback's clock.

use jiff::SignedDuration;
use slicekeeper_wire::{ApiError, Verb};

use super::*;
use crate::reconcile::{Failure, Plan, plan};

fn with_fallback(suspend: bool) -> Value {
    json!({"zone": "us-east5-b", "suspend": suspend, "fallback": [{"after": "30m", "capacity": {"spot": {}}}]})
}

/// A reconcile some minutes from now, in which Google has refused the group with `error`.
fn refused(slice: &mut TpuSlice, minutes: i64, error: &ApiError) -> Plan<TpuSlice> {
    let (installation, cache, time) = (installation(), Snapshot::default(), now() + SignedDuration::from_mins(minutes));
    let mut input = Input::new(&*slice, &installation, time).unwrap();
    let group = "projects/demo-project/zones/us-east5-b/instanceGroupManagers/s".parse().unwrap();
    let failure = Failure { verb: Verb::Create, error: error.clone(), attempts: 1, retry_at: time };
    input.operations.failures.insert(group, failure);
    let plan = plan(&input, &cache, &cache).unwrap();
    slice.status = crate::testing::stored_status(&plan);
    plan
}

fn falls_back(plan: &Plan<TpuSlice>) -> bool {
    plan.events.iter().any(|event| event.reason == "FallingBack")
}

fn error(status: u16, message: &str) -> ApiError {
    ApiError { http_status: Some(status), ..ApiError::new(message) }
}

fn stockout() -> ApiError {
    error(503, "The zone 'us-east5-b' does not have enough resources available to fulfill the request.")
}

#[test]
fn only_a_lack_of_capacity_runs_the_clock() {
    for (error, counts) in [
        (stockout(), true),
        (error(503, "The service is currently unavailable."), false),
        (error(500, "Internal error."), false),
        (error(429, "Rate Limit Exceeded"), false),
        (error(403, "Required 'compute.instanceGroupManagers.create' permission"), false),
        (error(403, "Quota 'SSD_TOTAL_GB' exceeded. Limit: 500.0 in region us-east5."), false),
        (ApiError::new("something new"), false),
    ] {
        let mut slice = slice(&with_fallback(false));
        refused(&mut slice, 0, &error);
        assert_eq!(falls_back(&refused(&mut slice, 31, &error)), counts, "{error:?}");
    }
}

#[test]
fn time_under_suspend_is_no_wait() {
    let mut object = slice(&with_fallback(false));
    refused(&mut object, 0, &stockout());
    object.spec = slice(&with_fallback(true)).spec;
    refused(&mut object, 1, &stockout());
    object.spec = slice(&with_fallback(false)).spec;

    assert!(!falls_back(&refused(&mut object, 60, &stockout())));
    assert!(falls_back(&refused(&mut object, 91, &stockout())));
}

#[test]
fn a_slice_that_loses_its_record_between_two_choices_goes_on_with_the_later() {
    let mut slice = slice(&with_fallback(false));
    for minutes in [0, 31, 32] {
        refused(&mut slice, minutes, &stockout());
    }
    slice.metadata.annotations = None;

    assert_eq!(refused(&mut slice, 33, &stockout()).status.slices[0].fallback, Some(0));
}
