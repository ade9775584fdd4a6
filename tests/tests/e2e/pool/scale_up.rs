//! A scale-up that fails, as the pool reports it.

use slicekeeper_e2e::{Quota, Stock};

use super::*;

const STOCKOUT: &str = "Node scale up in zones us-east5-b associated with this pod failed: GCE out of resources. Pod is at risk of not being scheduled.";

#[tokio::test]
async fn an_event_of_either_api_sets_the_condition_until_its_pod_goes() {
    let world = World::start().await;
    let pool = ready(&world, json!({})).await;
    for (name, api_version, about, text) in
        [("core", "v1", "involvedObject", "message"), ("new", "events.k8s.io/v1", "regarding", "note")]
    {
        let pod = add_pod(&world, name, &pool).await;
        let mut event = json!({
            "apiVersion": api_version, "kind": "Event", "metadata": {"name": name}, "type": "Warning",
            "reason": "FailedScaleUp", text: STOCKOUT,
            about: {"kind": "Pod", "namespace": "default", "name": name, "uid": pod.uid()},
        });
        if name == "new" {
            let required = json!({
                "eventTime": format!("{:.6}", jiff::Timestamp::now()), "action": "ScaleUp",
                "reportingController": "cluster-autoscaler", "reportingInstance": "a",
            });
            event.as_object_mut().unwrap().extend(required.as_object().unwrap().clone());
        }
        world.kubectl(&["create", "-f", "-"]).stdin(&event.to_string()).await;
        let failing = world.until_condition(POOL, "FailedScaleUp", "True").await;
        assert_eq!((failing.cause(), failing.text("status.phase")), (Some("Stockout"), "Pending"));
        assert_eq!(failing.text("status.pending.evidence.0.message"), STOCKOUT);
        world.until_event(&format!("pod/{name}"), "Stockout").await;
        world.restart_operator(&[]).await;
        assert!(world.reconcile(POOL).await.is("FailedScaleUp"));
        world.delete(&format!("pod/{name}")).await;
        assert!(!world.until_ready(POOL).await.is("FailedScaleUp"));
    }
}

#[tokio::test]
async fn a_stockout_lasts_through_retries_and_clears_when_the_nodes_come() {
    let world = World::builder().autoscaler().start().await;
    world.google.configure(|settings| settings.gke.backoff_ms = 300).await;
    world.google.set_stock(ZONE, MACHINE, Stock::Vms(0)).await;
    let pool = ready(&world, json!({"accelerator": "tpu-v6e-16"})).await;
    add_pod(&world, "train", &pool).await;
    world.until_cause(POOL, "Stockout").await;
    let retried = |event: &Object| event.text("reason") == "FailedScaleUp" && event["count"].as_u64() >= Some(4);
    world.eventually("it has retried", || async { world.events("pod/train").await.iter().any(retried) }).await;
    let history = world.history(POOL).await;
    let failing: Vec<_> = history.iter().skip_while(|it| it.cause().is_none()).collect();
    assert!(failing.len() <= 5 && failing.iter().all(|it| it.cause().is_some()), "{failing:?}");
    world.google.set_stock(ZONE, MACHINE, Stock::Ample).await;
    world.until(POOL, "has its slice", |it| it.is_ready() && it.at("status.nodeCount") == 4).await;
}

#[tokio::test]
async fn a_quota_gets_its_metric_and_limit_from_computes_own_error() {
    let world = World::builder().autoscaler().start().await;
    let quota =
        Quota { project: "demo-project".into(), region: "us-east5".into(), family: "ct6e".into(), preemptible: false };
    world.google.set_quota(quota, Some(0)).await;
    let pool = ready(&world, json!({})).await;
    add_pod(&world, "train", &pool).await;
    let names_limit = |it: &Object| it.text("status.pending.message").contains("limit 0 in region us-east5");
    assert_eq!(world.until(POOL, "names the limit", names_limit).await.cause(), Some("QuotaExceeded"));
}

#[tokio::test]
async fn a_full_reservation_is_named_with_its_holders_by_the_pool_and_by_why() {
    let world = World::builder().autoscaler().start().await;
    world.google.add_v6e_reservation("r", 4).await;
    world
        .apply("{kind: CapacityReservation, metadata: {name: r}, spec: {zone: us-east5-b, existing: {name: r}}}")
        .await;
    let capacity = json!({"reservationRef": {"name": "r"}});
    apply_named(&world, "hog", json!({"capacity": capacity, "minNodes": 1})).await;
    world.until_ready("reservednodepool/hog").await;
    let pool = ready(&world, json!({"capacity": capacity})).await;
    add_pod(&world, "train", &pool).await;
    let message = "needs 4 chips; r has 0 of 4 free; held by ReservedNodePool default/hog (4)";
    world.until(POOL, "names the holder", |it| it.text("status.pending.message") == message).await;
    let answer = world.slicekeeper(&["why", "pod/train"]).await;
    for part in
        ["Pod default/train waits: ReservationExhausted", message, "CapacityReservation default/r", "free 4 chips"]
    {
        assert!(answer.contains(part), "{answer}");
    }
    assert!(world.get("reservednodepool/hog").await.is_ready());
    world.delete("reservednodepool/hog").await;
    until_scheduled(&world, "train").await;
    world.until_ready(POOL).await;
}

#[tokio::test]
async fn a_pool_in_another_cluster_is_diagnosed_from_googles_side_and_says_so() {
    let hub = ["--cluster", "us-east5/hub"];
    let world = World::builder().autoscaler().operator_args(&hub).start().await;
    world.google.set_stock(ZONE, MACHINE, Stock::Vms(0)).await;
    let pool = ready(&world, json!({"cluster": {"name": "ml", "location": "us-east5"}, "maxNodes": 2})).await;
    add_pod(&world, "train", &pool).await;
    world.until_event("pod/train", "FailedScaleUp").await;

    // The attempt is over. The restart spares the minute until the next poll.
    world.restart_operator(&hub).await;
    let failing = world.until_cause(POOL, "Stockout").await;
    assert!(failing.is("FailedScaleUp"));
    assert!(failing.text("status.pending.message").contains("from Google's side alone"), "{failing:?}");
    assert!(!failing.at("status.pending").to_string().contains("train"), "{failing:?}");

    world.google.set_stock(ZONE, MACHINE, Stock::Ample).await;
    world.google.advance("10m").await;
    until_scheduled(&world, "train").await;
    world.reconcile(POOL).await;
    world.until(POOL, "has its node", |it| it.is_ready() && it.at("status.nodeCount") == 1).await;

    // The failure is still in the group's log.
    world.restart_operator(&hub).await;
    assert!(!world.reconcile(POOL).await.is("FailedScaleUp"));
}
