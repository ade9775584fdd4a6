//! A flex-start run is bought once.

use slicekeeper_e2e::{Effect, Event, Fault};

use super::*;

fn flex(renew: bool) -> Value {
    json!({"capacity": {"flexStart": {"maxRunDuration": "6h", "renew": renew}}})
}

#[tokio::test]
async fn a_finished_run_is_bought_again_for_rebuild_at_and_not_for_a_restore_or_an_edit() {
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

        world.rebuild(SLICE).await;
        assert_eq!(hosts(&world.until_ready(SLICE).await).len(), 4);
        assert_eq!(minutes_bought(&world).await, 360);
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

/// The length of the run of the VMs that exist, in minutes.
async fn minutes_bought(world: &World) -> u64 {
    let vms = world.google.list("instances").await;
    vms[0]["scheduling"]["maxRunDuration"]["seconds"].as_str().unwrap().parse::<u64>().unwrap() / 60
}

async fn lose_a_vm_after(world: &World, time: &str) {
    pass_time(world, time).await;
    world.google.happen(Event::VmDeleted { vm: GROUP.into() }).await;
}

#[tokio::test]
async fn a_repair_buys_the_time_that_is_left_and_a_renewal_a_whole_run() {
    let world = World::start().await;
    let first = running(&world, flex(true)).await;

    lose_a_vm_after(&world, "5h").await;

    let second = until_rebuilt(&world, &first).await;
    assert!((55..=60).contains(&minutes_bought(&world).await));
    assert!(second.is("UpToDate"), "{second:?}");
    pass_time(&world, "61m").await;
    until_rebuilt(&world, &second).await;
    assert_eq!(minutes_bought(&world).await, 360);
}

#[tokio::test]
async fn a_repair_buys_nothing_when_too_little_time_is_left() {
    let world = World::start().await;
    running(&world, flex(false)).await;

    lose_a_vm_after(&world, "5h52m").await;

    assert!(world.reconcile(SLICE).await.text("status.pending.remedy").contains("too little"));
    pass_time(&world, "10m").await;
    world.until_cause(SLICE, "RunFinished").await;
    assert_eq!(group_writes(&world).await, ["insert"]);
}

#[tokio::test]
async fn a_repair_that_a_restore_cuts_short_still_buys_the_time_that_is_left() {
    let world = World::start().await;
    stock(&world, ZONE, Stock::Vms(0)).await;
    apply(&world, flex(false)).await;
    world.until_cause(SLICE, "Stockout").await;
    pass_time(&world, "12h").await;
    stock(&world, ZONE, Stock::Ample).await;
    pass_time(&world, "5m").await;
    let before = world.until_ready(SLICE).await;
    world.google.inject(Fault::once(Effect::HoldAfter).writes().path("/instanceGroupManagers/")).await;

    lose_a_vm_after(&world, "5h").await;
    world.google.wait_for_held().await;
    world.eventually("its VMs are gone", || async { count(&world, "instances").await == 0 }).await;
    restore(&world).await;

    until_rebuilt(&world, &before).await;
    assert!((50..=55).contains(&minutes_bought(&world).await));
    pass_time(&world, "1h").await;
    world.until_cause(SLICE, "RunFinished").await;
}

#[tokio::test]
async fn a_run_that_loses_all_its_vms_unseen_or_its_group_is_not_started_anew() {
    let world = World::start().await;
    let mut fields = flex(false);
    fields["accelerator"] = json!("v6e-8");
    let first = running(&world, fields).await;

    world.operator().pause();
    world.google.advance("4h").await;
    world.google.happen(Event::VmDeleted { vm: GROUP.into() }).await;
    restore(&world).await;

    let second = until_rebuilt(&world, &first).await;
    assert!((115..=120).contains(&minutes_bought(&world).await));

    pass_time(&world, "1h").await;
    world.google.delete(GROUP).await;
    world.reconcile(SLICE).await;
    until_rebuilt(&world, &second).await;
    assert!((50..=60).contains(&minutes_bought(&world).await));
}

#[tokio::test]
async fn a_write_by_someone_else_does_not_bring_an_ended_run_back() {
    let world = World::start().await;
    running(&world, flex(false)).await;
    world.operator().pause();
    world.google.advance("7h").await;

    let resize = format!("{}/compute/v1/{GROUP}/resize?size=0", world.google.endpoint());
    assert_eq!(reqwest::Client::new().post(resize).send().await.unwrap().status(), 200);
    restore(&world).await;

    let slice = world.until(SLICE, "has decided", |it| it.is_ready() || it.cause() == Some("RunFinished")).await;
    assert_eq!((slice.cause(), count(&world, "instances").await), (Some("RunFinished"), 0));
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

#[tokio::test]
async fn the_rest_of_a_run_is_bought_through_a_mistake_in_the_spec() {
    let world = World::start().await;
    let before = running(&world, flex(false)).await;
    edit(&world, json!({"capacity": {"flexStart": {"maxRunDuration": "8d"}}})).await;
    world.until_cause(SLICE, "InvalidSpec").await;

    lose_a_vm_after(&world, "5h").await;

    world.until(SLICE, "has new VMs", |it| it.at("status.readyReplicas") == 1 && hosts(it) != hosts(&before)).await;
    assert!((55..=60).contains(&minutes_bought(&world).await));
}

#[tokio::test]
async fn a_template_that_can_buy_only_a_whole_run_buys_no_repair() {
    let world = World::start().await;
    let template = put_template(&world, "mine", MACHINE).await;
    let mut body = world.google.get(&template).await;
    body["properties"]["scheduling"] = json!({
        "provisioningModel": "FLEX_START", "instanceTerminationAction": "DELETE", "onHostMaintenance": "TERMINATE",
        "maxRunDuration": {"seconds": "21600"},
    });
    world.google.put(&template, body).await;
    let mut fields = flex(false);
    fields["instanceTemplate"] = json!("mine");
    running(&world, fields).await;

    lose_a_vm_after(&world, "5h").await;

    assert!(world.reconcile(SLICE).await.text("status.pending.remedy").contains("only a whole run"));
    assert_eq!(group_writes(&world).await, ["insert"]);
}
