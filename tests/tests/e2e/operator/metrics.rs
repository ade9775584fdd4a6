//! The metrics say what the statuses say.

use slicekeeper_e2e::{Event, World, json};

use super::{run_slice, slice, vm_of};

const RESERVATION: &str = r#"{reservation_namespace="default",reservation="v6e"}"#;

async fn value(world: &World, series: &str) -> Option<f64> {
    let metrics = world.operator().metrics().await;
    metrics.lines().find_map(|line| line.strip_prefix("slicekeeper_")?.strip_prefix(series)?.trim().parse().ok())
}

async fn until_value(world: &World, series: &str, holds: impl Fn(f64) -> bool) {
    world.eventually(series, || async { value(world, series).await.is_some_and(&holds) }).await;
}

#[tokio::test]
async fn idle_chips_the_queue_and_causes_are_counted_and_go_with_their_objects() {
    let world = World::start().await;
    world.google.add_v6e_reservation("chips", 24).await;
    world
        .apply("kind: CapacityReservation\nmetadata: {name: v6e}\nspec: {zone: us-east5-b, existing: {name: chips}}")
        .await;
    run_slice(&world, "runs", json!({"capacity": {"reservation": "chips"}})).await;
    world.apply(&slice("waits", json!({"capacity": {"reservation": "chips"}}))).await;

    for (name, expected) in [("reserved_chips", 24.0), ("used_chips", 16.0), ("idle_chips", 8.0), ("queue_depth", 1.0)]
    {
        until_value(&world, &format!("reservation_{name}{RESERVATION}"), |value| value == expected).await;
    }
    until_value(&world, &format!("reservation_idle_chip_seconds_total{RESERVATION}"), |value| value > 0.0).await;
    until_value(&world, r#"pending_objects{kind="TpuSlice",cause="ReservationExhausted"}"#, |value| value == 1.0).await;
    assert_eq!(value(&world, r#"time_to_ready_seconds_count{kind="TpuSlice"}"#).await, Some(1.0));
    let inserts = r#"google_calls_total{method="compute.instanceGroupManagers.insert",code="200"}"#;
    assert_eq!(value(&world, inserts).await, Some(1.0));

    world.kubectl(&["delete", "slicekeeper", "--all"]).await;
    world.eventually("no series is left", || async { !world.operator().metrics().await.contains(RESERVATION) }).await;
}

#[tokio::test]
async fn a_repair_is_counted_once() {
    let world = World::start().await;
    run_slice(&world, "a", json!({})).await;
    assert_eq!(value(&world, r#"repairs_total{kind="TpuSlice"}"#).await, Some(0.0));

    world.google.happen(Event::Preemption { vm: vm_of(&world, "a").await }).await;
    world.reconcile("tpuslice/a").await;

    until_value(&world, r#"time_to_ready_seconds_count{kind="TpuSlice"}"#, |value| value == 2.0).await;
    assert_eq!(value(&world, r#"repairs_total{kind="TpuSlice"}"#).await, Some(1.0));
}
