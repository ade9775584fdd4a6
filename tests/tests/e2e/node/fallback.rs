//! A node that gets no capacity moves to its next choice.

use slicekeeper_e2e::{Stock, TpuIncident, World, ZONE, json};

use super::{NODE, OBJECT, apply, running};

#[tokio::test]
async fn a_direct_or_queued_node_falls_back_and_leaves_no_request_behind() {
    for queued in ["", "queued: {}"] {
        let world = World::start().await;
        world.google.set_stock(ZONE, "ct6e-standard-4t", Stock::Vms(0)).await;
        apply(&world, "onDemand: {}", &format!("fallback: [{{after: 30m, zone: us-east5-a}}], {queued}")).await;
        world.until_cause(OBJECT, "Stockout").await;
        world.google.advance("29m").await;
        assert!(!world.reconcile(OBJECT).await.is("OnFallback"));

        world.google.advance("2m").await;

        let node = world.until_ready(OBJECT).await;
        assert!(node.is("OnFallback") && node.is("UpToDate"), "{node:?}");
        assert_eq!(node.text("status.zone"), "us-east5-a");
        for seen in world.history(OBJECT).await.iter().filter(|it| it.is("OnFallback")) {
            assert_eq!(seen.condition("OnFallback")["message"], "one uses fallback[0]: onDemand in us-east5-a");
        }
        let inventory = world.google.inventory().await;
        assert!(!inventory.is_empty() && inventory.iter().all(|path| path.contains("us-east5-a")), "{inventory:?}");
    }
}

#[tokio::test]
async fn a_repair_does_not_fall_back_to_a_larger_edit_that_is_waiting() {
    let world = running("spot: {}", "fallback: [{after: 1m, zone: us-east5-a}]").await;
    world.patch(OBJECT, json!({"spec": {"accelerator": "v6e-64"}})).await;
    let waiting = world.until_condition(OBJECT, "UpToDate", "False").await;
    assert!(!waiting.condition("UpToDate").to_string().contains("keeps the chips"), "{waiting:?}");
    world.google.set_stock(ZONE, "ct6e-standard-4t", Stock::Vms(0)).await;
    world.google.strike_tpu(NODE, TpuIncident::Preempt).await;
    world.reconcile(OBJECT).await;
    world.until_cause(OBJECT, "Stockout").await;

    world.google.advance("2m").await;

    assert!(![world.reconcile(OBJECT).await, world.reconcile(OBJECT).await].iter().any(|it| it.is("OnFallback")));
    world.google.set_stock(ZONE, "ct6e-standard-4t", Stock::Vms(4)).await;
    world.reconcile(OBJECT).await;
    assert_eq!(world.until_ready(OBJECT).await.at("status.shape.chips"), 16);
}
