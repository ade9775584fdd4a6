//! A node that gets no capacity moves to its next choice.

use slicekeeper_e2e::{Stock, World, ZONE};

use super::{OBJECT, apply};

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
        let inventory = world.google.inventory().await;
        assert!(!inventory.is_empty() && inventory.iter().all(|path| path.contains("us-east5-a")), "{inventory:?}");
    }
}
