//! The harness itself: a test starts clean, and the standing checks can fail it.

use slicekeeper_e2e::{Check, Object, World, json};

const SLICE: &str = "
kind: TpuSlice
metadata: {name: trainer, namespace: ml}
spec: {zone: us-east5-b, accelerator: tpu-v6e-16, capacity: {spot: {}}}
";

#[tokio::test]
async fn each_world_starts_empty_whatever_the_last_one_left() {
    for _ in 0..3 {
        let world = World::builder().no_operator().start().await;
        assert_eq!(world.list("tpuslices").await, []);
        assert_eq!(world.find("namespace/ml").await, None);

        world.apply(SLICE).await;
        world.patch("tpuslice/ml/trainer", json!({"metadata": {"finalizers": ["example.com/stuck"]}})).await;
        world.delete("tpuslice/ml/trainer").await;

        assert_eq!(world.history("tpuslice/ml/trainer").await.len(), 3);
        let names = world.kubectl(&["get", "slicekeeper", "--all-namespaces", "-o", "name"]).await;
        assert_eq!(names, "tpuslice.slicekeeper.dev/trainer\n");
    }
}

#[tokio::test]
async fn a_refusal_comes_back_in_the_words_of_the_api_server() {
    let world = World::builder().no_operator().start().await;

    let refusal = world.try_apply(&SLICE.replace("zone:", "zome:")).await.unwrap_err();

    assert!(refusal.contains("spec.zome"), "{refusal}");
}

#[tokio::test]
#[should_panic(expected = "a status breaks [\"Ready is always present\"]")]
async fn a_bad_status_fails_the_test_although_it_was_soon_replaced() {
    let world = World::builder().no_operator().start().await;
    world.apply(SLICE).await;

    world.patch_status("tpuslice/ml/trainer", json!({"observedGeneration": 1, "phase": "Provisioning"})).await;
    world.patch_status("tpuslice/ml/trainer", json!(null)).await;
}

#[tokio::test]
#[should_panic(expected = "the operator ended by itself (exit status: 2)")]
async fn a_wait_gives_up_once_the_operator_has_died() {
    let world = World::builder().operator_args(&["--no-such-flag"]).start().await;

    world.until_ready("tpuslice/trainer").await;
}

#[tokio::test]
async fn objects_and_their_watch_outlast_an_outage_of_the_api_server() {
    let world = World::builder().no_operator().start().await;
    world.apply(SLICE).await;

    world.stop_api_server().await;
    assert_ne!(world.kubectl(&["get", "tpuslices"]).output().await.code, Some(0));
    world.start_api_server().await;

    world.patch("tpuslice/ml/trainer", json!({"spec": {"replicas": 2}})).await;
    assert_eq!(world.history("tpuslice/ml/trainer").await.last().unwrap().at("spec.replicas"), 2);
}

#[tokio::test]
#[should_panic(expected = "unknown query parameter colour")]
async fn a_call_that_google_does_not_document_fails_the_test() {
    let world = World::builder().no_operator().start().await;

    let url =
        format!("{}/compute/v1/projects/demo-project/global/instanceTemplates?colour=red", world.google.endpoint());
    reqwest::get(url).await.unwrap();
}

#[tokio::test]
async fn fixtures_show_in_the_inventory_and_agree_with_the_discovery_documents() {
    let world = World::builder().no_operator().autoscaler().start().await;
    assert_eq!(world.google.inventory().await, [""; 0]);

    let paths =
        [world.google.add_h100x8_reservation("gpus", 2).await, world.google.add_v6e_reservation("tpus", 32).await];

    assert_eq!(world.google.inventory().await, paths);
    assert_eq!(world.google.list("reservations").await.len(), 2);
    for path in paths {
        assert_eq!(reqwest::get(format!("{}/compute/v1/{path}", world.google.endpoint())).await.unwrap().status(), 200);
    }
    world.eventually("the cluster has a node", || async { !world.list("nodes").await.is_empty() }).await;
}

/// Asserts quiet while a stand-in for the operator acknowledges each pass, after doing `also` with the pass's mark.
async fn assert_quiet_while(also: impl AsyncFn(&World, &str)) {
    const OBJECT: &str = "tpuslice/ml/trainer";
    let world = World::builder().no_operator().start().await;
    world.waive(Check::Statuses);
    world.apply(SLICE).await;
    let stand_in = async {
        loop {
            let mark = |it: &Object| it["metadata"]["annotations"]["slicekeeper.dev/reconcile-at"].clone();
            let asked = world.until(OBJECT, "is poked", |it| mark(it) != *it.at("status.lastHandledReconcileAt")).await;
            also(&world, mark(&asked).as_str().unwrap()).await;
            world.patch_status(OBJECT, json!({"lastHandledReconcileAt": mark(&asked)})).await;
        }
    };
    tokio::select! {
        () = world.assert_quiet() => {}
        () = stand_in => {}
    }
}

#[tokio::test]
async fn passes_that_only_acknowledge_are_quiet() {
    assert_quiet_while(async |_, _| {}).await;
}

#[tokio::test]
#[should_panic(expected = "a settled status changed")]
async fn a_status_that_keeps_changing_is_not_quiet() {
    assert_quiet_while(async |world, mark| {
        drop(world.patch_status("tpuslice/ml/trainer", json!({"warnings": [mark]})).await)
    })
    .await;
}

#[tokio::test]
#[should_panic(expected = "settled objects caused writes to Google")]
async fn a_write_to_google_is_not_quiet_even_if_it_is_refused() {
    assert_quiet_while(async |world, _| {
        let url = format!("{}/compute/v1/projects/demo-project/global/instanceTemplates/none", world.google.endpoint());
        reqwest::Client::new().delete(url).send().await.unwrap();
    })
    .await;
}

#[tokio::test]
#[should_panic(expected = "settled objects caused writes to Kubernetes")]
async fn a_patch_that_changes_nothing_is_not_quiet() {
    assert_quiet_while(async |world, _| {
        world.kubectl_as_operator(&["patch", "tpuslice/trainer", "--namespace=ml", "--type=merge", "--patch={}"]).await;
    })
    .await;
}

#[tokio::test]
async fn an_operator_can_be_paused_killed_and_replaced() {
    const OBJECT: &str = "capacityreservation/v6e";
    let world = World::start().await;
    world.google.add_v6e_reservation("held", 32).await;
    world
        .apply("{kind: CapacityReservation, metadata: {name: v6e}, spec: {zone: us-east5-b, existing: {name: held}}}")
        .await;
    world.until_ready(OBJECT).await;

    world.operator().pause();
    world.operator().resume();
    world.reconcile(OBJECT).await;
    let second = world.restart_operator(&["--installation", "test"]).await;

    world.assert_quiet().await;
    assert!(world.kubernetes_calls().iter().any(|call| call.resource == "capacityreservations/status"));
    assert_eq!(second.http_get("/readyz").await.0, 200);
    assert!(second.stop().await.success());
}
