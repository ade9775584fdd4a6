//! The autoscaler gets no chips that are meant for someone else.

use slicekeeper_e2e::{Effect, Event, Fault};

use super::*;

const SLICE: &str = "tpuslice/s";
const GROUP: &str = "projects/demo-project/zones/us-east5-b/instanceGroupManagers/s";

fn on_chips(accelerator: &str) -> Value {
    json!({"accelerator": accelerator, "capacity": {"reservation": "chips"}})
}

async fn autoscaling(world: &World) -> Value {
    world.google.get(LIVE).await["autoscaling"].take()
}

/// Has the slice lose a VM, and waits for its repair. The pool must be unable to grow both when the chips are released
/// and when they are taken back.
async fn repair_under_a_cap(world: &World) {
    let before = world.get(SLICE).await;
    world.google.inject(Fault::always(Effect::HoldBefore).path("/s/resize").times(2)).await;
    world.google.happen(Event::VmDeleted { vm: GROUP.into() }).await;
    for step in ["release", "refill"] {
        let resize = world.google.wait_for_held().await;
        assert_ne!(autoscaling(world).await["enabled"], true, "the pool can grow at the {step}");
        world.google.release(&resize).await;
    }
    world.until(SLICE, "is repaired", |it| it.is_ready() && it.at("status.slices") != before.at("status.slices")).await;
}

#[tokio::test]
async fn a_waiting_job_does_not_get_the_chips_of_a_repair_and_runs_once_the_slice_is_gone() {
    let world = reserved(16, &["s"], 100).await;
    world.google.configure(|settings| settings.gke.backoff_ms = 300).await;
    let pool = ready(&world, on_chips("tpu-v6e-16")).await;
    let job = json!({"parallelism": 4, "template": {"spec": pod_spec(pool.at("status.nodeSelector"))}});
    world.apply(&json!({"kind": "Job", "metadata": {"name": "train"}, "spec": job}).to_string()).await;
    let is_told = |it: &Object| it.is("FailedScaleUp") && it.cause() == Some("ReservationExhausted");
    world.until(POOL, "says why the job waits", is_told).await;
    world.until(POOL, "is capped, and still says why", |it| it.is("Capped") && is_told(it)).await;
    world.eventually("GKE has the cap", || async { autoscaling(&world).await["enabled"] != true }).await;

    repair_under_a_cap(&world).await;
    assert_eq!(world.reconcile(POOL).await.at("status.nodeCount"), 0);

    world.delete(SLICE).await;
    world.until(POOL, "has grown", |it| it.is_ready() && !it.is("Capped") && it.at("status.nodeCount") == 4).await;
}

#[tokio::test]
async fn an_idle_pool_is_capped_for_a_repair_only_and_only_if_it_could_take_the_chips() {
    let world = reserved(32, &["s", "steady"], 0).await;
    for (name, fields) in [("large", on_chips("tpu-v6e-32")), ("unreserved", json!({}))] {
        apply_named(&world, name, fields).await;
        world.until_ready(&format!("reservednodepool/{name}")).await;
    }
    assert!(!ready(&world, on_chips("tpu-v6e-16")).await.is("Capped"));
    let limits = autoscaling(&world).await;

    repair_under_a_cap(&world).await;

    world.eventually("the limits are back", || async { autoscaling(&world).await == limits }).await;
    world.until(POOL, "is no longer capped", |it| it.is_ready() && !it.is("Capped")).await;
    let mut edits = world.google.writes().await;
    edits.retain(|call| call.path.contains("/nodePools/"));
    assert!(edits.len() == 2 && edits.iter().all(|call| call.path.ends_with("/p:setAutoscaling")), "{edits:#?}");
}

#[tokio::test]
async fn chips_gather_for_the_head_of_the_queue_beside_a_pool_that_wants_them() {
    let world = reserved(32, &["first", "second"], 0).await;
    let pool = ready(&world, on_chips("tpu-v6e-16")).await;
    let head = apply_slice(&world, "head", 32, 0).await;
    world.until_cause(&head, "ReservationExhausted").await;

    world.delete("tpuslice/first").await;
    world.until_gone("tpuslice/first").await;
    world.eventually("the pool is capped", || async { autoscaling(&world).await["enabled"] != true }).await;
    add_pod(&world, "train", &pool).await;
    world.until_event("pod/train", "NotTriggerScaleUp").await;
    assert!(world.reconcile(POOL).await.is("Capped"));
    world.delete("tpuslice/second").await;

    world.until_ready(&head).await;
    assert_eq!(world.reconcile(POOL).await.at("status.nodeCount"), 0);
}

#[tokio::test]
async fn a_capped_pool_that_is_retained_gets_its_limits_back() {
    let world = reserved(20, &["s"], 0).await;
    let fields =
        json!({"capacity": {"reservation": "chips"}, "minNodes": 1, "maxNodes": 3, "deletionPolicy": "Retain"});
    let pool = ready(&world, fields).await;
    let limits = autoscaling(&world).await;
    for pod in ["runs", "waits"] {
        add_pod(&world, pod, &pool).await;
    }
    world.until_condition(POOL, "Capped", "True").await;
    world.eventually("GKE has the cap", || async { autoscaling(&world).await != limits }).await;

    world.delete(POOL).await;

    world.until_gone(POOL).await;
    assert_eq!(autoscaling(&world).await, limits);
}
