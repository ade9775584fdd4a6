//! Following a request that the account team drafted.

use slicekeeper_e2e::Settings;

use super::*;

fn chips(count: u32) -> Value {
    json!({"vmFamily": "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E", "reservedResources": [{"accelerator": {"acceleratorCount": count}}]})
}

#[tokio::test]
async fn a_draft_is_shown_submitted_once_approved_and_followed_through_its_expansion() {
    let world = World::start().await;
    let (start, end) = week(&world).await;
    let draft = json!({
        "planningStatus": "DRAFT",
        "reservationName": "trillium",
        "aggregateReservation": chips(256),
        "timeWindow": {"startTime": start, "endTime": end},
        "specificReservationRequired": true,
        "deploymentType": "DENSE",
        "schedulingType": "GROUPED",
        "commitmentInfo": {"commitmentName": "one-year", "commitmentPlan": "TWELVE_MONTH"},
        "shareSettings": {"shareType": "SPECIFIC_PROJECTS", "projectMap": {"222222222222": {"projectId": "222222222222"}}},
    });
    world.google.put(&path("futureReservations", "draft"), draft).await;

    world.apply(&manifest("held", json!({"future": {"name": "draft"}}))).await;
    let shown = world.until_cause(OBJECT, "AwaitingApproval").await;
    let fields = "accelerator chips chipHours endTime reservationName sharedWith.0 request.commitmentPlan request.deploymentType";
    let terms: Vec<_> = fields.split(' ').map(|field| shown.at(&format!("status.{field}"))).collect();
    assert_eq!(json!(terms), json!(["v6e", 256, 43008, end, "trillium", "222222222222", "TWELVE_MONTH", "DENSE"]));
    world.assert_quiet().await;

    world.patch(OBJECT, json!({"spec": {"future": {"approvedChipHours": 43008}}})).await;
    assert!(!world.until_ready(OBJECT).await.is("Active"));
    world.google.advance_to(start).await;
    assert_eq!(world.until_condition(OBJECT, "Active", "True").await.at("status.usage.total"), 256);

    google_decides(&world, "draft", Decision::Expand(512)).await;
    let expanded = world.reconcile(OBJECT).await;
    assert_eq!(expanded.at("status.usage.total"), 512);
    assert!(expanded.text("status.warnings.0").contains("above the 43008 approved"));

    world.delete(OBJECT).await;
    world.until_gone(OBJECT).await;
    assert_eq!(writes(&world).await, ["PATCH draft"]);
}

#[tokio::test]
async fn an_amendment_moves_the_end_only_once_it_is_approved() {
    let world = World::builder().settings(Settings { approval_ms: None, ..Settings::default() }).start().await;
    let (start, end) = week(&world).await;
    let later = end + SignedDuration::from_hours(24);
    let window = json!({"startTime": start, "endTime": end});
    let draft = json!({"planningStatus": "DRAFT", "aggregateReservation": chips(16), "timeWindow": window});
    world.google.put(&path("futureReservations", "draft"), draft).await;
    world.apply(&manifest("held", json!({"future": {"name": "draft", "approvedChipHours": 2688}}))).await;
    world.until(OBJECT, "is in review", |it| it.text("status.request.procurementStatus") == "PENDING_APPROVAL").await;
    google_decides(&world, "draft", Decision::Approve).await;
    world.until_ready(OBJECT).await;

    let amend = || Decision::Amend(json!({"timeWindow": {"endTime": later}}));
    for (decision, state, ends) in [
        (amend(), "AMENDMENT_IN_REVIEW", end),
        (Decision::Decline, "AMENDMENT_DECLINED", end),
        (amend(), "AMENDMENT_IN_REVIEW", end),
        (Decision::Approve, "AMENDMENT_APPROVED", later),
    ] {
        google_decides(&world, "draft", decision).await;
        let shown = world.reconcile(OBJECT).await;
        assert_eq!(shown.text("status.request.amendmentStatus"), state);
        assert!(shown.is_ready() && *shown.at("status.endTime") == json!(ends), "{shown:?}");
    }
    assert!(world.get(OBJECT).await.text("status.warnings.0").contains("above the 2688 approved"));
    assert_eq!(writes(&world).await, ["PATCH draft"]);
}
