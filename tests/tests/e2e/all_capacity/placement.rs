//! `placement: HealthySubBlock` for slices.

use slicekeeper_e2e::{Effect, Fault};

use super::*;

on_both!(
    slices_are_packed_onto_healthy_sub_blocks_and_found_again_without_their_state,
    free_chips_without_a_healthy_sub_block_are_named_as_the_cause,
    a_slice_that_fails_on_a_degraded_sub_block_is_rebuilt_on_a_healthy_one,
);

async fn slices_are_packed_onto_healthy_sub_blocks_and_found_again_without_their_state(chip: Chip) {
    let site = Site::start(chip, 3).await;
    site.degrade(1).await;
    let (three, one) = (site.slice("three", chip.quarter, 3).await, site.slice("one", chip.quarter, 1).await);
    assert_eq!(places(&site.until_ready(&three).await, "slices"), [2, 2, 2]);
    assert_eq!(places(&site.until_ready(&one).await, "slices"), [2]);

    let writes = site.google.writes().await.len();
    site.restore(&three).await;
    assert_eq!(places(&site.until_ready(&three).await, "slices"), [2, 2, 2]);
    assert_eq!(site.google.writes().await.len(), writes);
    let late = site.running_slice("late", chip.quarter).await;
    assert_eq!(places(&site.get(&late).await, "slices"), [3]);
    site.assert_quiet().await;
}

async fn free_chips_without_a_healthy_sub_block_are_named_as_the_cause(chip: Chip) {
    let site = Site::start(chip, 2).await;
    site.degrade(1).await;
    site.running_slice("small", chip.quarter).await;
    let large = site.slice("large", chip.whole, 1).await;
    let waiting = site.until_cause(&large, "NoHealthySubBlock").await;
    assert!(waiting.text("status.pending.message").ends_with("all has 2 sub-blocks; 1 degraded"));
    assert_eq!(site.google.list("instanceGroupManagers").await.len(), 1);

    site.happen(Event::Heal { part: site.sub_block(1) }).await;
    assert_eq!(places(&site.until_ready(&large).await, "slices"), [1]);
}

async fn a_slice_that_fails_on_a_degraded_sub_block_is_rebuilt_on_a_healthy_one(chip: Chip) {
    let site = Site::start(chip, 2).await;
    let slice = site.running_slice("trainer", chip.quarter).await;
    site.degrade(1).await;
    site.reconcile(&slice).await;
    let moved = site.until(&slice, "runs elsewhere", |it| it.is_ready() && places(it, "slices") == [2]).await;
    assert_eq!(moved.at("status.slices.0.repair.attempts"), 1);
    site.eventually("the old template is gone", || async { site.google.list("instanceTemplates").await.len() == 1 })
        .await;
}

#[tokio::test]
async fn a_failed_slice_stays_where_it_is_with_repair_turned_off() {
    let site = Site::start(IRONWOOD, 2).await;
    let slice = site.running_slice("trainer", IRONWOOD.quarter).await;
    site.patch(&slice, json!({"spec": {"repair": {"policy": "None"}}})).await;
    site.until_ready(&slice).await;
    let writes = site.google.writes().await.len();
    site.degrade(1).await;
    site.reconcile(&slice).await;
    assert_eq!(places(&site.until_cause(&slice, "SliceFailed").await, "slices"), [1]);
    assert_eq!(site.google.writes().await.len(), writes);
}

#[tokio::test]
async fn replicas_and_large_slices_stay_in_one_block_whatever_it_is_called() {
    let site = Site::start(IRONWOOD, 6).await;
    for (block, cubes) in [("east", ["x", "y"].as_slice()), ("north", &["lone"]), ("west", &["a", "b", "c"])] {
        for cube in cubes {
            site.google
                .put(&format!("{}/reservationBlocks/{block}/reservationSubBlocks/{cube}", site.path), json!({}))
                .await;
        }
    }
    site.reconcile(RESERVATION).await;
    let three = site.until_ready(&site.slice("three", IRONWOOD.whole, 3).await).await;
    assert_eq!(Vec::from_iter(three.items("status.slices").iter().map(|it| &it["subBlock"])), ["a", "b", "c"]);
    let large = site.get(&site.running_slice("large", "tpu7x-4x4x8").await).await;
    assert_eq!((large.text("status.slices.0.block"), large.text("status.slices.0.subBlock")), ("east", ""));
}

#[tokio::test]
async fn a_slice_that_fills_its_sub_block_is_replaced_on_the_hosts_that_it_frees() {
    let site = Site::start(IRONWOOD, 1).await;
    let slice = site.running_slice("trainer", IRONWOOD.whole).await;
    site.patch(&slice, json!({"spec": {"updatePolicy": "Replace", "vm": {"diskSizeGb": 200}}})).await;
    let replaced = site.until(&slice, "is replaced", |it| it.is_ready() && it.is("UpToDate")).await;
    assert_eq!(places(&replaced, "slices"), [1]);
}

#[tokio::test]
async fn a_slice_whose_hosts_a_stranger_takes_first_is_placed_anew() {
    let site = Site::start(IRONWOOD, 2).await;
    for number in [1, 2] {
        site.google.put(&site.sub_block(number), json!({})).await;
    }
    site.google.inject(Fault::once(Effect::HoldBefore).method("POST").path("/instanceGroupManagers")).await;
    let slice = site.slice("trainer", IRONWOOD.whole, 1).await;
    let held = site.google.wait_for_held().await;
    site.google.put(&site.sub_block(1), json!({"inUseHostCount": 1})).await;
    site.google.release(&held).await;
    assert_eq!(places(&site.until_ready(&slice).await, "slices"), [2]);
}
