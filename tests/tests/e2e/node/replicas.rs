//! Several nodes of one object, each with a request of its own.

use slicekeeper_e2e::{Object, World};

use super::{NODE, OBJECT, running};

async fn scale(world: &World, replicas: u32) {
    world.kubectl(&["scale", OBJECT, &format!("--replicas={replicas}")]).await;
    let all_run = |it: &Object| it.at("status.replicas") == replicas && it.at("status.readyReplicas") == replicas;
    world.until(OBJECT, "has that many", |it| it.is_ready() && all_run(it)).await;
}

#[tokio::test]
async fn kubectl_scale_adds_and_removes_direct_or_queued_nodes_and_keeps_the_first() {
    for queued in ["", "queued: {}"] {
        let world = running("onDemand: {}", queued).await;
        let (one, first) = (world.google.inventory().await, world.google.get(NODE).await);

        scale(&world, 3).await;
        let three: Vec<_> =
            one.iter().flat_map(|path| ["", "-1", "-2"].map(|index| format!("{path}{index}"))).collect();
        assert_eq!(world.google.inventory().await, three);

        scale(&world, 1).await;
        world.eventually("the others are gone", || async { world.google.inventory().await == one }).await;
        assert_eq!(world.google.get(NODE).await["createTime"], first["createTime"]);
    }
}
