//! Making, resizing, sharing and deleting a GPU reservation.

use slicekeeper_e2e::{Effect, Fault, Rejection, Stock};

use super::*;

fn gpus(vms: u32, share_with: Option<&[&str]>) -> String {
    let mut spec = json!({"resourceName": "gpus", "immediate": {"accelerator": "gpu-h100x8", "vmCount": vms}});
    if let Some(projects) = share_with {
        spec["shareWith"] = json!(projects);
    }
    manifest("held", spec)
}

async fn until_total(world: &World, vms: u32) {
    world
        .until(OBJECT, "has that size", |it| it.is_ready() && it.is("UpToDate") && it.at("status.usage.total") == vms)
        .await;
}

#[tokio::test]
async fn a_reservation_is_made_resized_and_deleted_but_never_from_under_a_vm() {
    let world = World::start().await;
    world.apply(&gpus(1, None)).await;
    until_total(&world, 1).await;
    world.apply(&gpus(3, None)).await;
    until_total(&world, 3).await;
    world.assert_quiet().await;

    let first = start_vm(&world, "first", "a3-highgpu-8g", "gpus").await;
    let second = start_vm(&world, "second", "a3-highgpu-8g", "gpus").await;
    world.apply(&gpus(1, None)).await;
    world.until(OBJECT, "names the holders", |it| up_to_date(it).contains("VM first (1) and VM second (1)")).await;
    world.google.delete(&second).await;
    world.reconcile(OBJECT).await;
    until_total(&world, 1).await;

    world.delete(OBJECT).await;
    assert!(world.until_cause(OBJECT, "ResourceInUse").await.text("status.pending.message").contains("VM first"));
    world.google.delete(&first).await;
    world.until_gone(OBJECT).await;
    assert_eq!(writes(&world).await, ["POST reservations", "POST resize", "POST resize", "DELETE gpus"]);
}

#[tokio::test]
async fn a_stockout_is_waited_out() {
    let world = World::start().await;
    world.google.set_stock(ZONE, "a3-highgpu-8g", Stock::Vms(1)).await;
    world.apply(&gpus(2, None)).await;
    assert!(!world.until_cause(OBJECT, "Stockout").await.is("Stalled"));

    world.google.set_stock(ZONE, "a3-highgpu-8g", Stock::Ample).await;
    world.reconcile(OBJECT).await;
    until_total(&world, 2).await;
}

#[tokio::test]
async fn sharing_follows_the_spec_with_one_write_for_each_change() {
    let world = World::start().await;
    for projects in [&["team-a", "team-b"][..], &["team-b", "team-c"], &[]] {
        world.apply(&gpus(1, Some(projects))).await;
        world
            .until(OBJECT, "is shared so", |it| {
                let mut listed: Vec<_> = it.items("status.sharedWith").iter().filter_map(Value::as_str).collect();
                listed.sort_unstable();
                it.is_ready() && it.is("UpToDate") && listed == projects
            })
            .await;
        world.assert_quiet().await;
    }
    assert_eq!(writes(&world).await, ["POST reservations", "PATCH gpus", "PATCH gpus", "PATCH gpus"]);
}

#[tokio::test]
async fn projects_that_cannot_be_read_are_shared_once_and_never_unshared() {
    let world = World::start().await;
    world.google.inject(Fault::always(Effect::reject(Rejection::PermissionDenied)).path("projects/team-")).await;
    world.apply(&gpus(1, Some(&["team-a"]))).await;
    until_total(&world, 1).await;

    world.apply(&gpus(1, Some(&["team-a", "team-b"]))).await;
    world
        .until(OBJECT, "is shared with both", |it| it.is("UpToDate") && it.items("status.sharedWith").len() == 2)
        .await;
    world.restart_operator(&[]).await;
    world.assert_quiet().await;
    assert_eq!(writes(&world).await, ["POST reservations", "PATCH gpus"]);
}

#[tokio::test]
async fn a_restore_with_an_edited_zone_finds_the_reservation_and_can_delete_it() {
    let world = World::start().await;
    world.apply(&gpus(1, None)).await;
    until_total(&world, 1).await;

    lose(&world).await;
    world.apply(&gpus(1, None).replace(ZONE, "us-east5-a")).await;
    assert!(up_to_date(&world.until_ready(OBJECT).await).contains("zone (spec: us-east5-a, live: us-east5-b)"));

    world.delete(OBJECT).await;
    world.until_gone(OBJECT).await;
    assert_eq!(writes(&world).await, ["POST reservations", "DELETE gpus"]);
}

#[tokio::test]
async fn a_resize_that_waits_for_stock_does_not_hold_up_the_sharing() {
    let world = World::start().await;
    world.google.set_stock(ZONE, "a3-highgpu-8g", Stock::Vms(1)).await;
    world.apply(&gpus(1, None)).await;
    until_total(&world, 1).await;

    world.apply(&gpus(2, Some(&["team-a"]))).await;
    let waits = |it: &Object| it.condition("UpToDate")["reason"] == "Stockout" && it.is_ready();
    world
        .until(OBJECT, "is shared, and still small", |it| waits(it) && it.text("status.sharedWith.0") == "team-a")
        .await;
}
