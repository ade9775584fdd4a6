//! A lost state and a second fault together, which the sweep's one fault in a step does not reach.

use slicekeeper_e2e::{Effect, Fault, World, json};

use super::stop_and_wipe;

const SLICE: &str = "tpuslice/work";

fn manifest(zone: &str) -> String {
    let spec = json!({"zone": zone, "accelerator": "tpu-v6e-16", "capacity": {"spot": {}}});
    json!({"kind": "TpuSlice", "metadata": {"name": "work"}, "spec": spec}).to_string()
}

/// A slice that runs in one zone while its spec names another, so that only a search of the project finds it.
async fn moved_slice() -> World {
    let world = World::start().await;
    world.apply(&manifest("us-east5-b")).await;
    world.until_ready(SLICE).await;
    world.apply(&manifest("us-east5-a")).await;
    world.until_condition(SLICE, "UpToDate", "False").await;
    world
}

fn unreachable_zone() -> Fault {
    Fault::always(Effect::PartialList).path("aggregated/instanceGroupManagers")
}

#[tokio::test]
async fn a_zone_that_is_briefly_unreachable_after_a_restore_does_not_get_a_slice_built_twice() {
    let world = moved_slice().await;
    stop_and_wipe(&world, SLICE).await;
    world.google.inject(unreachable_zone().times(3)).await;

    world.start_operator(&[]);

    world.until_ready(SLICE).await;
    assert_eq!(world.google.list("instanceGroupManagers").await.len(), 1);
}

#[tokio::test]
async fn a_restored_object_does_not_go_while_a_zone_that_may_hold_its_slice_is_unreachable() {
    let world = moved_slice().await;
    stop_and_wipe(&world, SLICE).await;
    world.delete(SLICE).await;
    world.google.inject(unreachable_zone()).await;

    world.start_operator(&[]);
    assert_eq!(world.until_cause(SLICE, "Transient").await.text("status.phase"), "Deleting");

    world.google.clear_faults().await;
    world.google.advance("2m").await;
    world.until_gone(SLICE).await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn an_object_that_is_replaced_by_force_does_not_trust_a_search_from_before_its_slice_was_built() {
    let world = World::start().await;
    world
        .eventually("the operator has started", || async { world.operator().http_get("/readyz").await.0 == 200 })
        .await;
    // An object that cannot finish its own search keeps the lists of the whole project in the cache.
    world.google.inject(Fault::always(Effect::HoldBefore).path("zones/us-east5-c/")).await;
    world.apply(&manifest("us-east5-c").replace("work", "other")).await;
    world.apply(&manifest("us-east5-b")).await;
    world.until_ready(SLICE).await;

    world.operator().pause();
    world.patch(SLICE, json!({"metadata": {"finalizers": null}})).await;
    world.delete(SLICE).await;
    world.apply(&manifest("us-east5-a")).await;
    world.operator().resume();

    world.until_ready(SLICE).await;
    assert_eq!(world.google.list("instanceGroupManagers").await.len(), 1);
}
