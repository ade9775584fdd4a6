//! A flex-start run is bought once.

use slicekeeper_e2e::{Effect, Event, Fault};

use super::*;

fn flex(renew: bool) -> Value {
    json!({"capacity": {"flexStart": {"maxRunDuration": "6h", "renew": renew}}})
}

#[tokio::test]
async fn a_finished_run_is_not_bought_again_even_after_a_restore() {
    // Google does not say whether the group's size falls with its VMs.
    for keeps_size in [false, true] {
        let world = World::start().await;
        world.google.configure(|settings| settings.ended_groups_keep_size = keeps_size).await;
        running(&world, flex(false)).await;

        pass_time(&world, "6h1m").await;
        assert!(world.until_cause(SLICE, "RunFinished").await.is("Finished"));
        world.google.happen(Event::OperationsForgotten).await;
        restore(&world).await;
        world.until_cause(SLICE, "RunFinished").await;
        edit(&world, json!({"vm": {"labels": {"note": "edited"}}})).await;
        world.until_cause(SLICE, "RunFinished").await;
        world.assert_quiet().await;
        assert_eq!(group_writes(&world).await, ["insert"]);

        edit(&world, json!({"replicas": 0})).await;
        world.until_ready(SLICE).await;
        edit(&world, json!({"replicas": 1})).await;
        assert_eq!(hosts(&world.until_ready(SLICE).await).len(), 4);
    }
}

#[tokio::test]
async fn renew_asks_for_another_run() {
    for keeps_size in [false, true] {
        let world = World::start().await;
        world.google.configure(|settings| settings.ended_groups_keep_size = keeps_size).await;
        let first = running(&world, flex(true)).await;

        pass_time(&world, "6h1m").await;

        assert!(until_rebuilt(&world, &first).await.at("status.slices.0.repair").is_null());
    }
}

#[tokio::test]
async fn a_repair_that_a_restore_cuts_short_is_not_taken_for_the_end_of_the_run() {
    let world = World::start().await;
    stock(&world, ZONE, Stock::Vms(0)).await;
    apply(&world, flex(false)).await;
    world.until_cause(SLICE, "Stockout").await;
    pass_time(&world, "12h").await;
    stock(&world, ZONE, Stock::Ample).await;
    pass_time(&world, "5m").await;
    let before = world.until_ready(SLICE).await;
    world.google.inject(Fault::once(Effect::HoldAfter).path("/resize")).await;

    world.google.happen(Event::VmDeleted { vm: GROUP.into() }).await;
    world.google.wait_for_held().await;
    restore(&world).await;

    until_rebuilt(&world, &before).await;
}

#[tokio::test]
async fn an_empty_group_that_awaits_its_named_vms_is_not_taken_for_a_finished_run() {
    let world = World::start().await;
    world.google.inject(Fault::once(Effect::HoldAfter).method("POST").path("/instanceGroupManagers")).await;
    let mut fields = flex(false);
    fields["instanceNames"] = json!(["a", "b", "c", "d"]);
    apply(&world, fields).await;

    world.google.wait_for_held().await;
    restore(&world).await;

    assert_eq!(hosts(&world.until_ready(SLICE).await).len(), 4);
}
