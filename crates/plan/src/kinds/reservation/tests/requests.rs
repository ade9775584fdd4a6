//! Calendar requests and drafts: what is bought, and above all what is not.

use slicekeeper_api::CapacityPolicy;

use super::*;
use crate::allocation::{ClaimPhase, Entry, Indexed};

const REQUEST: &str = "futureReservations/v6e";

#[test]
fn a_request_is_sent_only_once_its_chip_hours_are_approved() {
    let drafted = cache_with(REQUEST, request("DRAFTING", 100, 200));
    for (spec, field, cache, verb) in
        [(calendar(), "calendar", Snapshot::default(), "Create"), (future(), "future", drafted, "Submit")]
    {
        for approved in [Value::Null, json!(1599)] {
            let plan = first_plan(&with(spec.clone(), &format!("{field}/approvedChipHours"), approved), &cache);
            assert_held(&plan, Cause::AwaitingApproval, "1600 chip-hours");
            assert_eq!((plan.status.chip_hours, plan.status.chips), (Some(1600), Some(16)));
        }
        assert_eq!(verbs(&first_plan(&spec, &cache)), verb);
    }
}

#[test]
fn every_procurement_state_is_followed_and_none_buys_again() {
    for (states, ready, expected) in [
        ("PENDING_APPROVAL SOMETHING_NEW", false, Cause::AwaitingApproval),
        ("APPROVED COMMITTED PENDING_AMENDMENT_APPROVAL PROCURING PROVISIONING", true, Cause::ReservationNotReady),
        ("DECLINED CANCELLED FAILED", false, Cause::RequestDeclined),
    ] {
        for (state, spec) in states.split(' ').flat_map(|state| [(state, calendar()), (state, future())]) {
            let plan = first_plan(&spec, &cache_with(REQUEST, ours(request(state, 100, 200))));
            assert_held(&plan, expected, "");
            assert_eq!((is(&plan, ConditionType::Ready), is(&plan, ConditionType::Active)), (ready, false), "{state}");
        }
    }
}

#[test]
fn a_running_reservation_warns_of_its_end_and_then_expires() {
    let ending_in = |hours| {
        let mut cache = cache_with(REQUEST, request("FULFILLED", -100, hours));
        put(&mut cache, "reservations/v6e", v6e(16, 0));
        first_plan(&future(), &cache)
    };
    assert!(is(&ending_in(73), ConditionType::Active) && !is(&ending_in(73), ConditionType::ExpiringSoon));
    assert_eq!(ending_in(73).wake_at, "2027-01-04T13:00:00Z".parse().ok());
    assert!(ending_in(72).transitions.iter().any(|event| event.reason == "ReservationEnding"));
    assert_held(&ending_in(0), Cause::ReservationExpired, "ended at");
}

#[test]
fn a_tracked_reservation_that_google_deleted_on_time_has_expired() {
    let spec = json!({"zone": "us-east5-b", "existing": {"name": "v6e"}});
    let cache = cache_with("reservations/v6e", with(v6e(16, 0), "deleteAtTime", json!("2027-01-04T11:00:00Z")));
    let gone = reconcile(&after(&first_plan(&spec, &cache), &spec), &Snapshot::default());
    assert_held(&reconcile(&after(&gone, &spec), &Snapshot::default()), Cause::ReservationExpired, "ended at");
}

#[test]
fn a_request_that_has_vanished_is_not_sent_again_even_without_the_state() {
    let seen = first_plan(&calendar(), &cache_with(REQUEST, ours(request("CANCELLED", 100, 200))));
    let (whole, mut no_state) = (after(&seen, &calendar()), after(&seen, &calendar()));
    no_state.status.as_mut().unwrap().summary.operator_state = None;
    for object in [whole, no_state] {
        assert_held(&reconcile(&object, &Snapshot::default()), Cause::RequestDeclined, "not sent again");
    }
}

#[test]
fn a_request_of_the_same_name_is_taken_over_only_if_it_matches() {
    let cache = cache_with(REQUEST, request("APPROVED", 100, 200));
    assert_held(&first_plan(&calendar(), &cache), Cause::NameConflict, "already exists");
    let adopting = with(calendar(), "adopt", json!(true));
    assert!(first_plan(&adopting, &cache).stored.adopted.contains(&id(REQUEST)));
    let larger = with(adopting, "calendar/count", json!(2));
    assert_held(&first_plan(&larger, &cache), Cause::AdoptionMismatch, "spec: 32 x v6e, live: 16 x v6e");
}

#[test]
fn a_live_request_for_the_same_hardware_and_period_blocks_a_second() {
    for path in ["futureReservations/earlier", "projects/demo-project/zones/us-east1-d/futureReservations/v6e"] {
        let cache = cache_with(path, request("APPROVED", 100, 200));
        assert_held(&first_plan(&calendar(), &cache), Cause::DuplicateRequest, path);
        assert_eq!(verbs(&first_plan(&with(calendar(), "calendar/allowDuplicate", json!(true)), &cache)), "Create");
        for other in [request("DECLINED", 100, 200), request("APPROVED", 200, 300)] {
            assert_eq!(verbs(&first_plan(&calendar(), &cache_with(path, other))), "Create");
        }
    }
}

#[test]
fn an_order_that_google_does_not_list_yet_blocks_a_second() {
    let mut cache = Snapshot::default();
    let first = first_plan(&with(calendar(), "resourceName", json!("other")), &cache);
    let order = first.entries.into_iter().find(|entry| matches!(entry, Entry::Orders(_))).unwrap();
    post(&mut cache, [Indexed { entry: order, ..claim("first", 0, ClaimPhase::Bound) }]);
    assert_held(&first_plan(&calendar(), &cache), Cause::DuplicateRequest, "ml/first");
}

#[test]
fn a_reservation_that_has_the_name_already_stops_the_request() {
    assert_held(&first_plan(&calendar(), &cache_with("reservations/v6e", v6e(8, 0))), Cause::NameConflict, "v6e");
}

#[test]
fn duration_lead_time_and_size_are_checked() {
    let edited = |field: &str, value: Value| with(calendar(), &format!("calendar/{field}"), value);
    for (field, time, cause, words) in [
        ("endTime", "2027-01-09T04:00:00Z", Cause::InvalidSpec, "24 hours to 90 days, not 12h"),
        ("endTime", "2027-06-01T00:00:00Z", Cause::InvalidSpec, "24 hours to 90 days"),
        ("startTime", "2027-01-04T17:00:00Z", Cause::DeadlinePassed, "too soon; Google needs 6 hours"),
        ("startTime", "2027-01-04T11:00:00Z", Cause::DeadlinePassed, "has passed"),
    ] {
        assert_held(&first_plan(&edited(field, json!(time)), &Snapshot::default()), cause, words);
    }
    let warnings = first_plan(&edited("count", json!(3)), &Snapshot::default()).status.summary.warnings;
    assert!(warnings[0].ends_with("chips, not 48"), "{warnings:?}");

    let late = with(edited("startTime", json!("2027-01-04T11:00:00Z")), "calendar/approvedChipHours", json!(9999));
    let offline = first_plan(&late, &Snapshot { offline: true, ..Snapshot::default() });
    assert_eq!((verbs(&offline), offline.status.summary.warnings.len()), ("Create".into(), 1));
}

#[test]
fn a_draft_whose_cost_is_unknown_or_whose_start_has_passed_is_not_submitted() {
    let vague = with(request("DRAFTING", 100, 200), "aggregateReservation", Value::Null);
    for (draft, words) in [(vague, "does not state"), (request("DRAFTING", -1, 50), "has passed")] {
        assert_held(&first_plan(&future(), &cache_with(REQUEST, draft)), Cause::AwaitingApproval, words);
    }
}

#[test]
fn an_expansion_shows_in_the_usage_and_one_beyond_the_approval_is_pointed_out() {
    let expanded =
        with(request("FULFILLED", -1, 99), "aggregateReservation", v6e(32, 0)["aggregateReservation"].take());
    let mut cache = cache_with(REQUEST, expanded);
    put(&mut cache, "reservations/v6e", v6e(32, 0));
    let status = first_plan(&future(), &cache).status;
    assert_eq!((status.usage.unwrap().total, status.chip_hours), (32, Some(3200)));
    assert!(status.summary.warnings[0].contains("above the 1600 approved"));
}

#[test]
fn a_policy_has_to_grant_the_action_the_reservation_and_the_chip_hours() {
    let enough = json!({
        "namespaces": ["ml"],
        "projects": ["demo-project"],
        "actions": ["CreateReservation"],
        "reservations": ["projects/demo-project/reservations/v6e"],
        "limits": {"committedChipHours": 1600},
    });
    let drafted = cache_with(REQUEST, request("DRAFTING", 100, 200));
    for (spec, mut cache) in [(calendar(), Snapshot::default()), (future(), drafted)] {
        let mut under = |policy: Value| {
            cache.policies = vec![CapacityPolicy::new("team", serde_json::from_value(policy).unwrap())];
            first_plan(&spec, &cache)
        };
        assert_eq!(under(enough.clone()).steps.len(), 1);
        for (rule, less) in
            [("actions", json!([])), ("reservations", json!([])), ("limits", json!({"committedChipHours": 1599}))]
        {
            assert_held(&under(with(enough.clone(), rule, less)), Cause::PolicyDenied, rule);
        }
    }
}

#[test]
fn offline_a_draft_is_not_said_to_be_missing() {
    let plan = first_plan(&future(), &Snapshot { offline: true, ..Snapshot::default() });
    assert!(cause(&plan).is_none() && plan.status.summary.warnings[0].contains("cannot be read offline"));
}
