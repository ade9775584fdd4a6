//! A pool that gets no capacity moves to its next choice.

use slicekeeper_e2e::Stock;

use super::*;

fn reserved_or_else_spot(min_nodes: u32) -> Value {
    let fallback = json!([{"after": "30m", "capacity": {"spot": {}}}]);
    json!({"capacity": {"reservation": "chips"}, "fallback": fallback, "minNodes": min_nodes})
}

async fn wait_in_vain(world: &World) {
    world.until_cause(POOL, "ReservationExhausted").await;
    world.google.advance("29m").await;
    assert!(!world.reconcile(POOL).await.is("OnFallback"));
    world.google.advance("2m").await;
    world.until(POOL, "has a node", |it| it.is_ready() && it.is("OnFallback") && it.at("status.nodeCount") == 1).await;
    assert_eq!(world.google.get(LIVE).await["config"]["spot"], true);
}

#[tokio::test]
async fn a_minimum_that_gets_no_chips_falls_back() {
    let world = reserved(16, &["holder"], 0).await;

    apply_named(&world, "p", reserved_or_else_spot(1)).await;

    wait_in_vain(&world).await;
}

#[tokio::test]
async fn a_pool_falls_back_for_a_waiting_pod_and_returns_once_it_is_empty() {
    let world = reserved(16, &["holder"], 0).await;
    let pool = ready(&world, reserved_or_else_spot(0)).await;

    add_pod(&world, "train", &pool).await;

    wait_in_vain(&world).await;
    until_scheduled(&world, "train").await;

    world.delete("pod/train").await;
    world.google.configure(|settings| settings.gke.scale_down_ms = 0).await;
    world.until(POOL, "is back", |it| it.is_ready() && !it.is("OnFallback")).await;
    let affinity =
        || async { world.google.find(LIVE).await.unwrap_or_default()["config"]["reservationAffinity"].clone() };
    world.eventually("it names the reservation", || async { affinity().await["values"] == json!(["chips"]) }).await;
}

#[tokio::test]
async fn what_failed_on_one_choice_is_not_held_against_the_next() {
    let world = reserved(16, &[], 0).await;
    world.google.set_stock(ZONE, "ct6e-standard-4t", Stock::Vms(0)).await;
    let fallback = json!([{"after": "30m", "zone": "us-east5-a"}, {"after": "1m", "zone": "us-east5-c"}]);
    let pool = ready(&world, json!({"fallback": fallback})).await;
    add_pod(&world, "train", &pool).await;
    world.until_cause(POOL, "Stockout").await;
    world.google.configure(|settings| settings.gke.autoscaler_paused = true).await;

    world.google.advance("31m").await;

    let moved = world.until(POOL, "has moved", |it| it.text("status.zone") == "us-east5-a" && it.is_ready()).await;
    assert!(!moved.is("FailedScaleUp"), "{moved:?}");
}
