//! A rollout's decisions, from what Google shows and what the state holds.

use serde_json::json;
use slicekeeper_api::{Cause, ConditionType, Kind, ReservationMaintenance};

use crate::allocation::placement::{PlacementPhase, Yields};
use crate::capacity::fixtures::blocks::{Chip, cache, indexed, layout, part, put_operation, sub_block, sub_block_id};
use crate::capacity::fixtures::{group, post, put, with};
use crate::reconcile::{Plan, Snapshot};
use crate::testing::{object, reconcile, stored_status};

fn rollout(fields: &str) -> ReservationMaintenance {
    object("spring", &format!("{{reservationRef: {{name: all}}, notAfter: '2027-01-05T00:00:00Z', {fields}}}"))
}

/// One reconcile, whose record and status are kept.
fn step(object: &mut ReservationMaintenance, cache: &Snapshot) -> Plan<ReservationMaintenance> {
    let plan = reconcile(object, cache);
    object.status = stored_status(&plan);
    plan
}

/// The sub-blocks that Google is asked to maintain once they have been closed.
fn started(object: &mut ReservationMaintenance, cache: &Snapshot) -> Vec<String> {
    assert!(step(object, cache).steps.is_empty());
    step(object, cache).steps.iter().map(|step| step.write.target.name().to_owned()).collect()
}

fn cause(object: &ReservationMaintenance) -> Option<Cause> {
    Some(object.status.as_ref()?.summary.pending.as_ref()?.cause)
}

fn accepted(cache: &mut Snapshot, index: usize, at: &str) {
    let operation =
        json!({"operationType": "ReservationSubBlocks.performMaintenance", "status": "DONE", "insertTime": at});
    put_operation(cache, &sub_block_id(0, index), operation);
}

#[test]
fn idle_sub_blocks_go_first_and_whatever_is_down_counts_against_the_limit() {
    let cache = cache(Chip::Ironwood, &["Ppp", "M"]);
    assert_eq!(started(&mut rollout("block: b0, maxUnavailable: 2, whenBusy: Evict"), &cache), ["b0-s001"]);
    assert_eq!(started(&mut rollout("block: b0, maxUnavailable: 9"), &cache), ["b0-s001", "b0-s002"]);
    let mut crowded_out = rollout("block: b0");
    assert!(started(&mut crowded_out, &cache).is_empty());
    assert_eq!(cause(&crowded_out), Some(Cause::UnderMaintenance));
}

#[test]
fn a_slice_has_to_leave_before_google_is_asked_and_a_suspended_one_is_not_touched() {
    for (yields, expected) in [(Yields::Leaves, None), (Yields::Refuses, Some(Cause::WorkloadsRunning))] {
        let mut cache = cache(Chip::Ironwood, &["P"]);
        let placement = crate::allocation::Entry::placement(
            &layout(&cache).reservation,
            &group("trainer"),
            PlacementPhase::Taken { on: [(part(0, 0), 64)].into(), yields },
        );
        post(&mut cache, [indexed(Kind::TpuSlice, "trainer", placement)]);
        let mut object = rollout("whenBusy: Evict");
        assert!(started(&mut object, &cache).is_empty());
        assert_eq!(cause(&object), expected);
    }
}

#[test]
fn a_request_that_google_does_not_show_yet_is_not_sent_again_without_a_record() {
    let mut cache = cache(Chip::Ironwood, &["pp"]);
    accepted(&mut cache, 0, "2027-01-04T11:55:00Z");
    let mut restored = rollout("");
    assert!(started(&mut restored, &cache).is_empty());
    assert_eq!(restored.status.unwrap().in_progress, ["b0-s000"]);
}

#[test]
fn the_next_window_of_a_maintained_sub_block_is_not_started() {
    let (mut cache, mut object) = (cache(Chip::Ironwood, &["p"]), rollout(""));
    assert_eq!(started(&mut object, &cache), ["b0-s000"]);
    accepted(&mut cache, 0, "2027-01-04T12:00:00Z");
    let start = "reservationSubBlockMaintenance/upcomingGroupMaintenance/windowStartTime";
    put(&mut cache, &sub_block_id(0, 0).to_string(), with(sub_block(16, 'p'), start, json!("2027-06-01T00:00:00Z")));
    assert!(step(&mut object, &cache).status.summary.is_true(ConditionType::Ready));
}

#[test]
fn a_window_that_is_still_pending_long_after_the_request_is_neither_done_nor_asked_for_again() {
    let (mut cache, mut object) = (cache(Chip::Ironwood, &["pp"]), rollout("notBefore: '2027-01-04T08:00:00Z'"));
    assert_eq!(started(&mut object, &cache), ["b0-s000"]);
    accepted(&mut cache, 0, "2027-01-04T09:00:00Z");
    assert!(started(&mut object, &cache).is_empty());
    assert_eq!(object.status.as_ref().unwrap().completed, 0);

    object.spec.not_after = "2027-01-04T11:00:00Z".parse().unwrap();
    assert!(started(&mut object, &cache).is_empty());
    assert_eq!(cause(&object), Some(Cause::DeadlinePassed));
}

#[test]
fn without_a_record_the_operations_say_whether_a_degraded_sub_block_stops_the_rollout() {
    let mut cache = cache(Chip::Ironwood, &["!p"]);
    assert_eq!(started(&mut rollout(""), &cache), ["b0-s001"]);
    accepted(&mut cache, 0, "2027-01-04T09:00:00Z");
    let mut restored = rollout("");
    assert!(started(&mut restored, &cache).is_empty());
    assert_eq!(cause(&restored), Some(Cause::ReservationDegraded));
}

#[test]
fn a_window_that_cannot_be_moved_is_left_to_google() {
    let mut cache = cache(Chip::Ironwood, &["p"]);
    let movable = "reservationSubBlockMaintenance/upcomingGroupMaintenance/canReschedule";
    put(&mut cache, &sub_block_id(0, 0).to_string(), with(sub_block(16, 'p'), movable, json!(false)));
    let mut object = rollout("");
    assert!(started(&mut object, &cache).is_empty());
    assert_eq!(cause(&object), Some(Cause::UnderMaintenance));
}

#[test]
fn a_name_that_google_does_not_list_starts_nothing() {
    for fields in ["block: b7", "subBlocks: [b0-s000, b0-s007]"] {
        let mut object = rollout(fields);
        assert!(started(&mut object, &cache(Chip::Ironwood, &["p"])).is_empty());
        assert_eq!(cause(&object), Some(Cause::NotFound));
    }
}

#[test]
fn a_finished_rollout_stays_finished_whatever_comes_later() {
    let mut object = rollout("");
    let finished = stored_status(&step(&mut object, &cache(Chip::Ironwood, &["."])));
    for later in [cache(Chip::Ironwood, &["p"]), Snapshot::default()] {
        let plan = step(&mut object, &later);
        assert!(plan.at_rest && plan.steps.is_empty());
        assert_eq!(stored_status(&plan), finished);
    }
}

#[test]
fn without_leave_a_record_closes_nothing() {
    let (mut cache, mut object) = (cache(Chip::Ironwood, &["P"]), rollout("whenBusy: Evict"));
    assert!(!step(&mut object, &cache).entries.is_empty());
    let spec = json!({"namespaces": ["ml"], "projects": ["*"], "reservations": ["*"], "actions": ["ReportHost"]});
    cache.policies.push(serde_json::from_value(json!({"metadata": {"name": "ml"}, "spec": spec})).unwrap());
    let plan = step(&mut object, &cache);
    assert!(plan.entries.is_empty() && plan.steps.is_empty());
    assert_eq!(cause(&object), Some(Cause::PolicyDenied));
}
