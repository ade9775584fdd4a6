//! Nodes on reservations: preflight, the queue and the ledger.

use slicekeeper_e2e::{TpuIncident, World, json};

use super::{NODE, OBJECT, apply, last_create, manifest, strike, until_rebuilt, writes};

const TRACKER: &str =
    "{kind: CapacityReservation, metadata: {name: v6e}, spec: {zone: us-east5-b, existing: {name: chips}}}";

async fn reserved(chips: u32) -> (World, String) {
    let world = World::start().await;
    let path = world.google.add_v6e_reservation("chips", chips).await;
    (world, path)
}

#[tokio::test]
async fn a_named_reservation_needs_v2alpha1_only_on_a_direct_node() {
    let (world, _) = reserved(32).await;

    apply(&world, "reservation: chips", "").await;
    let object = world.until_ready(OBJECT).await;
    assert!(last_create(&world).await.path.starts_with("/v2alpha1/"));
    assert!(object.is("ReservationVerified") && object.is("UpToDate"));
    assert_eq!(object.text("status.reservation"), "projects/demo-project/reservations/chips");

    world.apply(&manifest("two", "reservation: chips", "queued: {}")).await;
    world.until_ready("tpunode/two").await;
    assert!(last_create(&world).await.path.starts_with("/v2/"));

    // v2 shows both of these as `reserved`.
    apply(&world, "anyReservation: {}", "").await;
    let object = world.until_condition(OBJECT, "UpToDate", "False").await;
    assert!(object.condition("UpToDate").to_string().contains("live: reservation chips"), "{object:?}");
}

#[tokio::test]
async fn a_calendar_reservation_is_found_to_be_one() {
    let (world, path) = reserved(32).await;
    world.google.patch(&path, json!({"deploymentType": "DENSE"})).await;

    apply(&world, "reservation: chips", "queued: {}").await;

    world.until_ready(OBJECT).await;
    assert_eq!(last_create(&world).await.body["provisioningModel"], "RESERVATION_BOUND");
}

#[tokio::test]
async fn a_shared_reservation_is_named_in_its_owners_project() {
    let world = World::start().await;
    let shared = json!({
        "aggregateReservation": {
            "vmFamily": "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E",
            "reservedResources": [{"accelerator": {"acceleratorCount": 32}}],
        },
        "shareSettings": {"shareType": "SPECIFIC_PROJECTS", "projectMap": {"demo-project": {"projectId": "demo-project"}}},
    });
    world.google.put("projects/lender/zones/us-east5-b/reservations/lent", shared).await;

    apply(&world, "reservation: projects/lender/reservations/lent", "queued: {}").await;
    world.until_ready(OBJECT).await;
    assert_eq!(
        last_create(&world).await.body["reservationName"],
        "projects/lender/locations/us-east5-b/reservations/lent"
    );

    world.apply(&manifest("two", "anyReservation: {}", "queued: {reservationProject: lender}")).await;
    world.until_ready("tpunode/two").await;
    assert_eq!(
        last_create(&world).await.body["reservationName"],
        "projects/lender/locations/us-east5-b/reservations/-"
    );
}

#[tokio::test]
async fn nothing_is_sent_or_given_up_for_a_reservation_that_does_not_fit() {
    let (world, _) = reserved(16).await;
    apply(&world, "reservation: chips", "accelerator: v5p-32").await;
    world.until_cause(OBJECT, "ReservationMismatch").await;
    apply(&world, "reservation: chips", "").await;
    world.until_ready(OBJECT).await;

    apply(&world, "reservation: chips", "accelerator: v6e-32, updatePolicy: Replace").await;
    let object = world.until_condition(OBJECT, "UpToDate", "False").await;
    assert!(object.is_ready() && object.condition("UpToDate")["reason"] == "ReservationExhausted", "{object:?}");
    assert_eq!(writes(&world).await, "POST");

    apply(&world, "reservation: chips", "accelerator: v6e-8, updatePolicy: Replace").await;
    assert_eq!(until_rebuilt(&world, "POST DELETE POST").await.at("status.shape.chips"), 8);
}

#[tokio::test]
async fn the_queue_goes_by_priority_and_keeps_the_chips_of_a_repair() {
    let (world, _) = reserved(16).await;
    apply(&world, "reservation: chips", "").await;
    world.until_ready(OBJECT).await;
    world.apply(&manifest("low", "reservation: chips", "queued: {}")).await;
    world.apply(&manifest("high", "reservation: chips", "priority: 5")).await;
    let low = world.until("tpunode/low", "is second", |it| it.at("status.queuePosition") == 2).await;
    assert!(low.text("status.pending.message").contains("TpuNode default/one (16)"), "{low:?}");

    strike(&world, NODE, TpuIncident::Preempt).await;
    until_rebuilt(&world, "POST DELETE POST").await;

    world.delete(OBJECT).await;
    world.until_ready("tpunode/high").await;
    assert_eq!(world.reconcile("tpunode/low").await.cause(), Some("ReservationExhausted"));
}

#[tokio::test]
async fn the_ledger_names_a_node_on_any_reservation_only_where_exactly_one_fits() {
    let (world, _) = reserved(64).await;
    world.apply(TRACKER).await;
    apply(&world, "anyReservation: {}", "").await;
    world.apply(&manifest("named", "reservationRef: {name: v6e}", "queued: {nodeCount: 2}")).await;
    let holders = |object: &slicekeeper_e2e::Object| object.at("status.holders").to_string();

    world.until_ready(OBJECT).await;
    world.until_ready("tpunode/named").await;
    let tracker = "capacityreservation/v6e";
    let object = world
        .until(tracker, "names both", |it| {
            holders(it).contains("one\"") && holders(it).contains("named\"") && it.at("status.usage.used") == 48
        })
        .await;
    assert_eq!(object.items("status.holders").len(), 2, "{object:?}");

    world.google.add_v6e_reservation("other", 64).await;
    world.reconcile(tracker).await;
    world.until(tracker, "cannot tell", |it| !holders(it).contains("one\"") && holders(it).contains("named\"")).await;
}

#[tokio::test]
async fn why_and_top_show_the_node_that_holds_a_reservation_and_the_one_that_waits() {
    let (world, _) = reserved(16).await;
    world.apply(TRACKER).await;
    apply(&world, "reservationRef: {name: v6e}", "").await;
    world.until_ready(OBJECT).await;
    world.apply(&manifest("two", "reservationRef: {name: v6e}", "")).await;
    let holder = "held by TpuNode default/one (16)";
    world.until("tpunode/two", "names the holder", |it| it.text("status.pending.message").contains(holder)).await;
    world.until("capacityreservation/v6e", "has a queue", |it| it.at("status.queueLength") == 1).await;

    let why = world.slicekeeper(&["why", "tpunode/two"]).await;
    assert!(why.contains("ReservationExhausted") && why.contains(holder), "{why}");
    let top = world.slicekeeper(&["top"]).await;
    assert!(top.contains("TpuNode default/one") && top.contains("TpuNode default/two"), "{top}");
}
