//! Two real processes and one Lease. How long each takeover lasts is measured by the benchmark.

use slicekeeper_e2e::{Effect, Fault, Operator, World, json};

use super::{run_slice, slice, write_count};

async fn leader_and_standby() -> (World, Operator, Operator) {
    let world = World::builder().operator_args(&["--leader-elect"]).start().await;
    let leader = world.operator();
    until_leading(&world, &leader).await;
    let standby = world.start_operator(&["--leader-elect"]);
    world.eventually("the standby is ready", || async { standby.http_get("/readyz").await.0 == 200 }).await;
    assert!(standby.metrics().await.contains("slicekeeper_leader 0"));
    (world, leader, standby)
}

async fn until_leading(world: &World, operator: &Operator) {
    world.eventually("it leads", || async { operator.metrics().await.contains("slicekeeper_leader 1") }).await;
}

#[tokio::test]
async fn a_leader_that_is_stopped_hands_the_lease_over() {
    let (world, leader, standby) = leader_and_standby().await;
    run_slice(&world, "a", json!({})).await;
    assert!(!standby.log().contains("\"audit\""));

    standby.pause();
    assert!(leader.stop().await.success());
    assert_eq!(
        world
            .list("leases")
            .await
            .iter()
            .find(|it| it.name() == "slicekeeper-test-leader")
            .unwrap()
            .text("spec.holderIdentity"),
        ""
    );
    standby.resume();

    run_slice(&world, "b", json!({})).await;
    assert_eq!(write_count(&world).await, 6);
}

#[tokio::test]
async fn the_standby_finishes_what_a_killed_leader_began() {
    let (world, leader, _standby) = leader_and_standby().await;
    world.google.inject(Fault::once(Effect::HoldAfter).writes().path("instanceGroupManagers")).await;
    world.apply(&slice("a", json!({}))).await;
    let held = world.google.wait_for_held().await;

    leader.kill().await;
    world.google.drop_held(&held).await;

    world.until_ready("tpuslice/a").await;
    assert_eq!(world.google.list("instanceGroupManagers").await.len(), 1);
}

#[tokio::test]
async fn a_leader_that_was_paused_past_its_lease_starts_no_write_and_ends() {
    let (world, leader, standby) = leader_and_standby().await;
    leader.may_end();
    leader.pause();
    until_leading(&world, &standby).await;

    // With the new leader paused in turn, only the old one could act on this.
    standby.pause();
    world.apply(&slice("a", json!({}))).await;
    leader.resume();
    assert!(!leader.exited().await.success());
    assert_eq!(write_count(&world).await, 0);

    standby.resume();
    world.until_ready("tpuslice/a").await;
}
