//! Removing pools that have work on them.

use super::*;

#[tokio::test]
async fn deletion_waits_for_the_pods_that_it_names() {
    let world = World::builder().autoscaler().start().await;
    let pool = ready(&world, json!({})).await;
    add_pod(&world, "train", &pool).await;
    until_scheduled(&world, "train").await;
    world.delete(POOL).await;
    let waiting = world.until(POOL, "waits", |it| it.cause() == Some("WorkloadsRunning")).await;
    assert!(waiting.text("status.pending.message").contains("Pod default/train"));
    world.delete("pod/train").await;
    world.until_gone(POOL).await;
    assert_eq!(writes(&world).await, ["POST nodePools", "DELETE p"], "the autoscaler's growth causes no write");
}

#[tokio::test]
async fn without_the_cluster_flag_a_pool_is_known_by_its_nodes() {
    let world = World::builder().autoscaler().no_operator().start().await;
    world.start_operator_with(|launch| launch.without("--cluster"));
    let pool = ready(&world, json!({"cluster": {"name": "ml", "location": "us-east5"}, "minNodes": 1})).await;
    add_pod(&world, "train", &pool).await;
    until_scheduled(&world, "train").await;
    world.patch(POOL, json!({"spec": {"replicas": 0}})).await;
    world.until_cause(POOL, "WorkloadsRunning").await;
    world.delete("pod/train").await;
    assert_eq!(world.until_ready(POOL).await.at("status.replicas"), 0);
}

#[tokio::test]
async fn a_pool_with_nodes_in_another_cluster_goes_only_with_evict() {
    let world = World::builder().operator_args(&["--cluster", "us-east5/hub"]).start().await;
    let pool = ready(&world, json!({"cluster": {"name": "ml", "location": "us-east5"}, "minNodes": 1})).await;
    assert!(pool.condition("FailedScaleUp")["message"].as_str().unwrap().contains("from Google's side alone"));
    world.delete(POOL).await;
    world.until(POOL, "waits", |it| it.cause() == Some("WorkloadsRunning")).await;
    world.patch(POOL, json!({"spec": {"whenBusy": "Evict"}})).await;
    world.until_gone(POOL).await;
}
