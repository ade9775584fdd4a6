//! Deleting the object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::*;
use crate::allocation::{ClaimPhase, Entry, Indexed};
use crate::model::ObjectKey;
use crate::testing::now;

fn deleted(spec: &Value, cache: &Snapshot) -> Plan {
    let mut object = after(&first_plan(spec, cache), spec);
    object.metadata.deletion_timestamp = Some(Time(now()));
    reconcile(&object, cache)
}

fn deleting(spec: Value) -> Value {
    with(spec, "deletionPolicy", json!("Delete"))
}

#[track_caller]
fn assert_left(plan: &Plan, words: &str) {
    assert!(plan.gone && plan.steps.is_empty() && plan.events[0].note.contains(words), "{:?}", plan.events);
}

fn reference() -> Indexed {
    let object: CapacityReservation = object("v6e", &immediate().to_string());
    Indexed { entry: Entry::Refers(ObjectKey::of(&object)), ..claim("trainer", 0, ClaimPhase::Bound) }
}

#[test]
fn a_reservation_is_deleted_only_when_nobody_holds_or_names_it() {
    let idle = cache_with("reservations/v6e", ours(h100(2, 0)));
    assert_eq!(verbs(&deleted(&immediate(), &idle)), "Delete");
    for entry in [reference(), claim("trainer", 0, ClaimPhase::Bound)] {
        let mut named = idle.clone();
        post(&mut named, [entry]);
        assert_held(&deleted(&immediate(), &named), Cause::ResourceInUse, "named by TpuSlice ml/trainer");
    }
    let mut used = cache_with("reservations/v6e", ours(h100(2, 1)));
    put(&mut used, "instances/notebook", vm());
    assert_held(&deleted(&immediate(), &used), Cause::ResourceInUse, "held by VM notebook (1)");
    assert_left(&deleted(&with(immediate(), "deletionPolicy", json!("Retain")), &used), "billing");
}

#[test]
fn a_tracked_reservation_is_never_deleted() {
    let spec = deleting(json!({"zone": "us-east5-b", "adopt": true, "existing": {"name": "v6e"}}));
    let plan = deleted(&spec, &cache_with("reservations/v6e", ours(h100(2, 0))));
    assert!(plan.gone && plan.steps.is_empty());
}

#[test]
fn a_request_is_kept_by_default_and_never_waited_for_once_locked() {
    for (spec, mark) in [(calendar(), MARK), (future(), "")] {
        let cache = |request| cache_with("futureReservations/v6e", with(request, "description", json!(mark)));
        let approved = || request("APPROVED", 100, 200);
        assert_left(&deleted(&spec, &cache(approved())), "billing");

        let spec = deleting(spec);
        assert_eq!(verbs(&deleted(&spec, &cache(approved()))), "Cancel");
        assert_eq!(verbs(&deleted(&spec, &cache(request("CANCELLED", 100, 200)))), "Delete");
        assert_eq!(verbs(&deleted(&spec, &cache(request("FULFILLED", -200, -100)))), "Delete");
        let soon = |state| request(state, 50, 200);
        for locked in [soon("PROCURING"), with(soon("APPROVED"), "status/lockTime", json!(now()))] {
            assert_left(&deleted(&spec, &cache(locked)), "locked it, and billing for it goes on until 2027-01-12");
        }
        let mut named = cache(approved());
        post(&mut named, [reference()]);
        assert_held(&deleted(&spec, &named), Cause::ResourceInUse, "ml/trainer");
    }
}

#[test]
fn a_calendar_request_is_cancelled_after_its_lock_time_while_its_start_is_far_off() {
    let procuring = |start| {
        let request = with(ours(request("PROCURING", start, 2000)), "reservationMode", json!("CALENDAR"));
        deleted(&deleting(calendar()), &cache_with("futureReservations/v6e", request))
    };
    assert_eq!(verbs(&procuring(97)), "Cancel");
    assert_left(&procuring(95), "locked it");
}
