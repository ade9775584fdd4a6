//! Node pools on an All Capacity reservation, which GKE offers for Ironwood.

use super::*;

const POOL: &str = "reservednodepool/cubes";

async fn pool(site: &Site, mut spec: Value) -> Object {
    spec["cluster"] = json!({"name": "ml", "location": "us-east5"});
    (spec["accelerator"], spec["capacity"]) = (IRONWOOD.whole.into(), placed());
    site.create("ReservedNodePool", "cubes", spec).await;
    site.until_ready(POOL).await
}

#[tokio::test]
async fn provision_only_gives_a_pool_for_each_healthy_sub_block_and_slices_keep_off_them() {
    let site = Site::start(IRONWOOD, 3).await;
    site.degrade(2).await;
    assert_eq!(places(&pool(&site, json!({"replicas": 2, "topologyMode": "ProvisionOnly"})).await, "pools"), [1, 3]);
    let policy = &site.google.list("resourcePolicies").await[0]["workloadPolicy"];
    assert_eq!(policy["acceleratorTopologyMode"], "PROVISION_ONLY");

    let writes = site.google.writes().await.len();
    site.restore(POOL).await;
    assert!(site.until_ready(POOL).await.is("UpToDate"));
    site.until_cause(&site.slice("late", IRONWOOD.quarter, 1).await, "NoHealthySubBlock").await;
    site.patch(POOL, json!({"spec": {"replicas": 3}})).await;
    site.until_cause(POOL, "NoHealthySubBlock").await;
    assert_eq!(site.google.writes().await.len(), writes);
}

#[tokio::test]
async fn an_empty_pool_moves_off_a_degraded_sub_block() {
    let site = Site::start(IRONWOOD, 2).await;
    assert_eq!(places(&pool(&site, json!({})).await, "pools"), [1]);
    site.degrade(1).await;
    site.until(POOL, "has moved", |it| it.is_ready() && places(it, "pools") == [2]).await;
}

#[tokio::test]
async fn a_pool_hears_of_its_maintenance_is_deleted_for_it_and_comes_back_in_place() {
    let site = Site::start(IRONWOOD, 2).await;
    pool(&site, json!({"minNodes": 16})).await;
    site.announce(&site.sub_block(2)).await;
    assert!(site.reconcile(POOL).await.condition("MaintenanceScheduled").is_null());
    site.announce(&site.sub_block(1)).await;
    site.until_event(POOL, "MaintenanceScheduled").await;

    site.roll_out(json!({"whenBusy": "Evict", "subBlocks": [named(1)]})).await;
    site.until_in_maintenance(1).await;
    site.until_cause(POOL, "UnderMaintenance").await;
    assert!(site.google.list("nodePools").await.is_empty());
    site.see_through(1).await;
    let restored = site.until_ready(POOL).await;
    assert_eq!((places(&restored, "pools"), restored.at("status.nodeCount")), (vec![1], &json!(16)));
}
