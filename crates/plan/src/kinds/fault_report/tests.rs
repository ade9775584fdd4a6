//! When a report is sent, and when it is not.

use serde_json::{Value, json};
use slicekeeper_api::{Cause, ConditionType, FaultyHostReport, Kind};

use crate::allocation::Entry;
use crate::allocation::placement::{OutageKind, Report};
use crate::capacity::fixtures::blocks::{Chip, cache, indexed, put_operation, sub_block_id};
use crate::capacity::fixtures::{id, post, put, with};
use crate::reconcile::Snapshot;
use crate::testing::{object, reconcile};

fn report(not_after: &str) -> FaultyHostReport {
    let spec = "reservationRef: {name: all}, instance: worker, instanceId: '7', behavior: Unspecified";
    object("bad-host", &format!("{{{spec}, notAfter: '{not_after}'}}"))
}

fn timely() -> FaultyHostReport {
    report("2027-01-04T18:00:00Z")
}

fn vm() -> Value {
    let consumed = json!({"consumedReservationSubBlock": sub_block_id(0, 0).to_string()});
    json!({"id": "7", "status": "RUNNING", "resourceStatus": {"reservationConsumptionInfo": consumed}})
}

fn cache_of(cells: &str, vm: Value) -> Snapshot {
    let mut cache = cache(Chip::Ironwood, &[cells]);
    put(&mut cache, "instances/worker", vm);
    cache
}

/// Whether it is sent, and if not, what it waits for.
fn verdict(report: &FaultyHostReport, cache: &Snapshot) -> (bool, Option<Cause>) {
    let plan = reconcile(report, cache);
    (!plan.steps.is_empty(), plan.status.summary.pending.map(|pending| pending.cause))
}

#[test]
fn a_report_names_its_behavior_even_when_that_is_unspecified() {
    let plan = reconcile(&timely(), &cache_of("#", vm()));
    let body = json!({"disruptionSchedule": "IMMEDIATE", "faultReasons": [{"behavior": "BEHAVIOR_UNSPECIFIED"}]});
    assert_eq!(plan.steps[0].write.request.body, Some(body));
    assert_eq!(plan.entries.len(), 1);
}

#[test]
fn only_the_very_vm_running_on_the_named_reservation_is_reported() {
    let place = "resourceStatus/reservationConsumptionInfo/consumedReservationSubBlock";
    let twin = sub_block_id(0, 0).to_string().replace("/all/", "/other/");
    for (field, value, cause) in [
        ("id", "8", Cause::InvalidSpec),
        ("status", "REPAIRING", Cause::Transient),
        (place, "", Cause::ReservationMismatch),
        (place, &twin, Cause::ReservationMismatch),
    ] {
        assert_eq!(
            verdict(&timely(), &cache_of("#", with(vm(), field, json!(value)))),
            (false, Some(cause)),
            "{field}"
        );
    }
    assert_eq!(verdict(&timely(), &cache(Chip::Ironwood, &["#"])), (false, Some(Cause::NotFound)));
}

#[test]
fn a_time_that_has_passed_or_is_too_far_ahead_ends_the_report_unsent() {
    for (time, cause) in [("2027-01-04T12:00:00Z", Cause::DeadlinePassed), ("2027-01-05T12:00:01Z", Cause::InvalidSpec)]
    {
        let cache = cache_of("#", vm());
        assert_eq!(verdict(&report(time), &cache), (false, Some(cause)));
        assert!(reconcile(&report(time), &cache).status.summary.is_true(ConditionType::Finished));
    }
}

#[test]
fn the_operations_of_the_vm_keep_a_report_from_being_sent_twice() {
    let earlier = json!({"operationType": "reportHostAsFaulty", "status": "DONE", "targetId": "7", "insertTime": "2027-01-04T11:00:00Z"});
    let failed = with(earlier.clone(), "httpErrorStatusCode", json!(400));
    for (operation, expected) in [
        (earlier.clone(), (false, None)),
        (with(earlier.clone(), "status", json!("RUNNING")), (false, None)),
        (failed.clone(), (false, Some(Cause::RequestDeclined))),
        (with(failed, "insertTime", json!("2027-01-01T00:00:00Z")), (true, None)),
        (with(earlier, "targetId", json!("6")), (true, None)),
    ] {
        let mut cache = cache_of("#", vm());
        put_operation(&mut cache, &id("instances/worker"), operation.clone());
        assert_eq!(verdict(&timely(), &cache), expected, "{operation}");
    }
}

#[test]
fn an_operation_that_google_has_forgotten_still_counts() {
    let mut report = timely();
    report.status.get_or_insert_default().operation = Some("operation-1".to_owned());
    assert_eq!(verdict(&report, &cache_of("#", vm())), (false, None));
}

#[test]
fn degraded_hosts_and_other_reports_count_against_a_cap_that_grows_with_the_reservation() {
    let capped = (false, Some(Cause::ReservationDegraded));
    assert_eq!(verdict(&timely(), &cache_of("#!!", vm())), capped);
    assert_eq!(verdict(&timely(), &cache_of("#!!.......", vm())), (true, None));

    for (name, expected) in [("other", capped), ("worker", (false, Some(Cause::Queued)))] {
        let mut cache = cache_of("#!", vm());
        let other = OutageKind::Reported(Report { vm: id(&format!("instances/{name}")), group: None, part: None });
        post(&mut cache, [indexed(Kind::FaultyHostReport, "first", Entry::outage(&id("reservations/all"), other))]);
        assert_eq!(verdict(&timely(), &cache), expected);
    }
}

#[test]
fn a_report_knows_its_own_operation_whatever_google_calls_it() {
    let mut cache = cache_of("#", vm());
    let own = reconcile(&timely(), &cache).steps[0].request_id.unwrap();
    let operation = json!({"operationType": "somethingNew", "clientOperationId": own, "status": "DONE"});
    put_operation(&mut cache, &id("instances/worker"), operation);
    assert_eq!(verdict(&timely(), &cache), (false, None));
}

#[test]
fn a_limit_on_priority_does_not_bind_a_kind_that_has_none() {
    let mut cache = cache_of("#", vm());
    let lists = json!({"namespaces": ["ml"], "projects": ["*"], "reservations": ["*"], "actions": ["ReportHost"]});
    let spec = with(lists, "limits/priority", json!(-10));
    cache.policies.push(serde_json::from_value(json!({"metadata": {"name": "ml"}, "spec": spec})).unwrap());
    assert_eq!(verdict(&timely(), &cache), (true, None));
}
