//! Queued resources: waiting, deadlines, flex-start, and leaving nothing behind.

use slicekeeper_e2e::{Stock, TpuIncident, World, ZONE, json};
use slicekeeper_sandbox::emulator::Rpc;

use super::{NODE, OBJECT, REQUEST, apply, last_create, running, strike, until_rebuilt, writes};

async fn stock(world: &World, stock: Stock) {
    world.google.set_stock(ZONE, "ct6e-standard-4t", stock).await;
}

async fn waiting(fields: &str) -> World {
    let world = World::start().await;
    stock(&world, Stock::Vms(0)).await;
    apply(&world, "onDemand: {}", fields).await;
    world.until_cause(OBJECT, "Stockout").await;
    world
}

#[tokio::test]
async fn several_nodes_wait_for_stock_arrive_together_and_are_deleted_by_force() {
    let world = waiting("queued: {nodeCount: 2, nodeName: part}").await;
    assert_eq!(world.get(OBJECT).await.text("status.queuedState"), "WAITING_FOR_RESOURCES");

    stock(&world, Stock::Ample).await;
    let object = world.until_ready(OBJECT).await;
    assert_eq!(["status.nodes.0.name", "status.nodes.1.name"].map(|path| object.text(path)), ["part-0", "part-1"]);

    world.delete(OBJECT).await;
    world.until_gone(OBJECT).await;
    assert_eq!(world.google.writes().await[1].param("force"), Some("true"));
    assert_eq!((writes(&world).await.as_str(), world.google.inventory().await), ("POST DELETE", vec![]));
}

#[tokio::test]
async fn deleting_the_object_cancels_its_request_so_that_no_node_arrives_later() {
    let world = waiting("queued: {}").await;

    world.delete(OBJECT).await;
    world.until_gone(OBJECT).await;
    stock(&world, Stock::Ample).await;
    world.google.advance("1h").await;

    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn deletion_waits_out_provisioning() {
    let world = World::start().await;
    world.google.hold_tpu_state("PROVISIONING", true).await;
    apply(&world, "onDemand: {}", "queued: {}").await;
    world.until(OBJECT, "is provisioning", |it| it.text("status.queuedState") == "PROVISIONING").await;

    world.delete(OBJECT).await;
    let object = world.until_cause(OBJECT, "ResourceInUse").await;
    assert_eq!((object.text("status.phase"), writes(&world).await.as_str()), ("Deleting", "POST"));

    world.google.hold_tpu_state("PROVISIONING", false).await;
    world.until_gone(OBJECT).await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn a_request_that_someone_else_deletes_first_counts_as_deleted() {
    let world = waiting("queued: {}").await;
    world.google.inject(slicekeeper_e2e::Fault::once(slicekeeper_e2e::Effect::HoldBefore).method("DELETE")).await;
    world.delete(OBJECT).await;
    let held = world.google.wait_for_held().await;

    world.google.delete(REQUEST).await;
    world.google.release(&held).await;

    world.until_gone(OBJECT).await;
    assert_eq!(world.google.writes().await.iter().map(|call| call.status).collect::<Vec<_>>(), [200, 404]);
}

#[tokio::test]
async fn a_dead_request_is_deleted_before_another_is_sent() {
    let world = running("spot: {}", "queued: {}").await;

    strike(&world, REQUEST, TpuIncident::Preempt).await;
    until_rebuilt(&world, "POST DELETE POST").await;
    strike(
        &world,
        REQUEST,
        TpuIncident::Fail { code: Rpc::Internal, message: "an internal error has occurred".into() },
    )
    .await;
    until_rebuilt(&world, "POST DELETE POST DELETE POST").await;

    assert_eq!(world.google.inventory().await, [NODE, REQUEST]);
}

#[tokio::test]
async fn a_request_past_its_deadline_is_kept_and_said_to_hold_quota_until_the_deadline_is_edited() {
    let world = waiting("queued: {validUntil: 6h}").await;
    assert_eq!(last_create(&world).await.body["queueingPolicy"], json!({"validUntilDuration": "21600s"}));

    world.google.advance("7h").await;
    let object = world.until_cause(OBJECT, "DeadlinePassed").await;
    assert!(object.is("Stalled") && object.is("HoldsQuota"));
    stock(&world, Stock::Ample).await;
    world.assert_quiet().await;

    apply(&world, "onDemand: {}", "queued: {validUntil: 12h}").await;
    assert!(!until_rebuilt(&world, "POST DELETE POST").await.is("HoldsQuota"));
}

#[tokio::test]
async fn a_request_waits_for_its_start() {
    let world = World::start().await;
    apply(&world, "onDemand: {}", "queued: {validAfter: 2h}").await;
    world.until(OBJECT, "names its start", |it| it.text("status.pending.message").contains("no earlier than")).await;

    world.google.advance("2h").await;

    world.until_ready(OBJECT).await;
}

#[tokio::test]
async fn an_edit_applies_at_once_to_a_request_that_has_no_hardware() {
    let world = waiting("queued: {}").await;

    apply(&world, "onDemand: {}", "zone: us-east5-a, queued: {}").await;

    until_rebuilt(&world, "POST DELETE POST").await;
    assert!(world.google.inventory().await.iter().all(|path| path.contains("us-east5-a")));
}

#[tokio::test]
async fn a_finished_flex_start_is_not_bought_again_until_renew_is_set() {
    let world = running("flexStart: {maxRunDuration: 6h}", "").await;
    let sent = last_create(&world).await;
    assert!(sent.path.starts_with("/v2alpha1/") && sent.body["runDuration"]["maxRunDuration"] == "21600s");

    world.google.advance("7h").await;
    let object = world.until_cause(OBJECT, "RunFinished").await;
    assert!(object.is("Finished") && object.is("HoldsQuota"));

    // The queued resource alone says that it ran, and so does the state alone.
    world.lose_state(OBJECT).await;
    assert_eq!(world.reconcile(OBJECT).await.cause(), Some("RunFinished"));
    world.google.delete(REQUEST).await;
    let object = world.reconcile(OBJECT).await;
    assert_eq!((object.cause(), object.is("HoldsQuota")), (Some("RunFinished"), false));

    apply(&world, "flexStart: {maxRunDuration: 6h, renew: true}", "").await;
    until_rebuilt(&world, "POST POST").await;
    world.google.advance("7h").await;
    until_rebuilt(&world, "POST POST DELETE POST").await;
}

#[tokio::test]
async fn nothing_is_queued_under_the_name_of_someone_elses_node() {
    let world = World::start().await;
    world.google.put(NODE, json!({"acceleratorType": "v6e-8", "runtimeVersion": "v2-alpha-tpuv6e"})).await;

    apply(&world, "onDemand: {}", "queued: {}").await;

    world.until_cause(OBJECT, "NameConflict").await;
    assert_eq!(writes(&world).await, "");
}
