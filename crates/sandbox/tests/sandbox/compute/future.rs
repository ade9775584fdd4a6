//! Future reservations and calendar mode.

use jiff::Timestamp;
use slicekeeper_sandbox::emulator::control::{Decision, Event, Outlook};

use super::*;

const REQUEST: &str = "projects/p/zones/us-east5-b/futureReservations/f";
const RESERVATION: &str = "projects/p/zones/us-east5-b/reservations/r";

/// A calendar request for two days, and its start.
async fn calendar(google: &Google, hours_ahead: i32) -> (Value, Timestamp) {
    let start = google.controls().now().await.unwrap() + HOUR * hours_ahead;
    let request = json!({
        "name": "f",
        "reservationName": "r",
        "reservationMode": "CALENDAR",
        "planningStatus": "SUBMITTED",
        "specificReservationRequired": true,
        "autoDeleteAutoCreatedReservations": true,
        "aggregateReservation": aggregate(16),
        "timeWindow": {"startTime": start, "duration": {"seconds": "172800"}},
    });
    (request, start)
}

async fn ask(google: &Google, request: Value) -> Result<(), String> {
    google.act(&format!("{ZONE}/futureReservations"), request).await
}

async fn status(google: &Google) -> Value {
    google.get(REQUEST).await["status"]["procurementStatus"].clone()
}

async fn reserved(google: &Google) -> Value {
    google.get(RESERVATION).await["aggregateReservation"]["reservedResources"][0]["accelerator"]["acceleratorCount"]
        .clone()
}

#[tokio::test]
async fn a_calendar_request_makes_an_empty_reservation_fills_it_and_ends_it_with_its_vms() {
    let google = Google::start().await;
    let (request, start) = calendar(&google, 24).await;
    ask(&google, request).await.unwrap();
    let shown = google.get(REQUEST).await;
    assert_eq!(shown["timeWindow"], json!({"startTime": start, "endTime": start + HOUR * 48}));
    assert!(!shown.has("autoDeleteAutoCreatedReservations"));
    assert_eq!(status(&google).await, "PENDING_APPROVAL");

    google.controls().advance(HOUR).await.unwrap();
    assert_eq!((status(&google).await, reserved(&google).await), (json!("APPROVED"), json!(0)));
    let slice = google.slice("s", "4x4", bound_to("r")).await;
    google.controls().advance(HOUR).await.unwrap();
    assert_eq!(status(&google).await, "PROCURING");
    assert_refused(google.act(&format!("{REQUEST}/cancel"), json!({})).await, "cannot be cancelled");
    assert_refused(google.delete(REQUEST).await, "cannot be deleted");
    assert_refused(google.delete(RESERVATION).await, "before its end time");
    google.controls().advance_to(start - HOUR / 6).await.unwrap();
    assert_eq!((status(&google).await, google.state(&slice).await.1), (json!("PROVISIONING"), 0));

    google.controls().advance_to(start).await.unwrap();
    assert_eq!((status(&google).await, google.state(&slice).await), (json!("FULFILLED"), is("ACTIVE", 4)));
    google.controls().advance(HOUR * 48).await.unwrap();
    assert_eq!((reserved(&google).await, google.state(&slice).await.1), (Value::Null, 0));
    google.delete(REQUEST).await.unwrap();
}

#[tokio::test]
async fn a_request_far_ahead_can_be_cancelled_which_removes_its_reservation() {
    let google = Google::start().await;
    ask(&google, calendar(&google, 24 * 40).await.0).await.unwrap();
    google.controls().advance(HOUR * 48).await.unwrap();
    google.act(&format!("{REQUEST}/cancel"), json!({})).await.unwrap();
    assert_eq!((status(&google).await, reserved(&google).await), (json!("CANCELLED"), Value::Null));
    google.delete(REQUEST).await.unwrap();
}

#[tokio::test]
async fn calendar_mode_refuses_short_notice_odd_sizes_drafts_and_a_sold_out_zone() {
    let google = Google::start().await;
    assert_refused(ask(&google, calendar(&google, 5).await.0).await, "too early");
    google.controls().set_calendar("us-east5-b", Outlook::SoldOut).await.unwrap();
    for (change, words) in [
        (json!({"aggregateReservation": aggregate(12)}), "amount of resources"),
        (json!({"planningStatus": "DRAFT"}), "must be SUBMITTED"),
        (json!({"timeWindow": {"duration": {"seconds": "3600"}}}), "at least 24 hours"),
        (json!({}), "does not have enough resources"),
    ] {
        let mut request = calendar(&google, 24).await.0;
        merge(&mut request, &change);
        assert_refused(ask(&google, request).await, words);
    }
}

#[tokio::test]
async fn a_draft_is_submitted_by_its_mask_and_then_amended_and_expanded_by_the_account_team() {
    let google = Google::start().await;
    let (mut draft, start) = calendar(&google, 24).await;
    let mode = json!({"reservationOperationalMode": "ALL_CAPACITY"});
    merge(&mut draft, &json!({"reservationMode": null, "planningStatus": null, "advancedDeploymentControl": mode}));
    let window = google.controls().put(REQUEST, draft).await.unwrap()["timeWindow"].clone();
    assert_eq!(status(&google).await, "DRAFTING");
    let submit = json!({"planningStatus": "SUBMITTED", "timeWindow": {"duration": {}}});
    google.write(Method::PATCH, &format!("{REQUEST}?updateMask=planningStatus"), submit).await.unwrap();
    assert_eq!(google.get(REQUEST).await["timeWindow"], window);

    let decide =
        async |decision| google.controls().happen(Event::FutureReservation { path: REQUEST.into(), decision }).await;
    decide(Decision::Approve).await.unwrap();
    decide(Decision::Amend(json!({"timeWindow": {"endTime": start + HOUR * 96}}))).await.unwrap();
    assert_eq!(status(&google).await, "PENDING_AMENDMENT_APPROVAL");
    decide(Decision::Decline).await.unwrap();
    assert_eq!(google.get(REQUEST).await["timeWindow"], window);
    google.controls().advance_to(start).await.unwrap();
    decide(Decision::Expand(512)).await.unwrap();
    assert_eq!(reserved(&google).await, 512);
    assert_eq!(
        google.get(&format!("{RESERVATION}/reservationBlocks")).await["items"][0]["reservationSubBlockCount"],
        2
    );
}

#[tokio::test]
async fn advice_names_the_first_zone_that_fits_and_says_why_others_do_not() {
    let google = Google::start().await;
    let later = google.controls().now().await.unwrap() + HOUR * 100;
    google.controls().set_calendar("us-east5-a", Outlook::SoldOut).await.unwrap();
    google.controls().set_calendar("us-east5-b", Outlook::From(later)).await.unwrap();
    let spec = json!({
        "targetResources": {"aggregateResources": {"vmFamily": V6E, "acceleratorCount": "16"}},
        "timeRangeSpec": {"minDuration": "86400s", "maxDuration": "86400s"},
    });
    let reply =
        google.post(&format!("{REGION}/advice/calendarMode"), json!({"futureResourcesSpecs": {"x": spec}})).await;
    let advice = &reply["recommendations"][0]["recommendationsPerSpec"]["x"];
    assert_eq!((&advice["location"], &advice["startTime"]), (&json!("zones/us-east5-b"), &json!(later)));
    assert_eq!(advice["otherLocations"]["zones/us-east5-a"]["status"], "NO_CAPACITY");
}
