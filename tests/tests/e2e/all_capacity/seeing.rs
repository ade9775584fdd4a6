//! What a reservation reports of its blocks, and what that costs.

use super::*;

on_both!(blocks_show_health_use_maintenance_and_room_in_the_status_and_in_top);

async fn blocks_show_health_use_maintenance_and_room_in_the_status_and_in_top(chip: Chip) {
    let site = Site::start(chip, 4).await;
    site.running_slice("trainer", chip.quarter).await;
    site.degrade(2).await;
    site.announce(&site.sub_block(3)).await;

    let seen = site.until(RESERVATION, "shows its map", |it| it.text("status.blocks.0.map") == "+!..").await;
    assert_eq!(seen.text("status.operationalMode"), "ALL_CAPACITY");
    assert_eq!(seen.at("status.usage.used"), chip.chips / 4);
    assert_eq!(seen.at("status.blocks.0.usedHosts"), chip.hosts / 4);
    assert_eq!(seen.at("status.blocks.0.subBlocks.1.degradedHosts"), 1);
    assert_eq!(seen.text("status.blocks.0.subBlocks.2.maintenance"), "PENDING");
    assert_eq!(seen.text("status.upcomingMaintenance.state"), "PENDING");
    // A Trillium slice cannot span pods, and an Ironwood one can span cubes.
    assert_eq!(seen.at("status.largestFreeSlice"), if chip.chips == 256 { 256 } else { 128 });

    let top = site.slicekeeper(&["top", "all"]).output().await.stdout;
    assert!(top.contains("      1  +!..\n") && top.contains("1 of 4 sub-blocks degraded"), "{top}");
}

#[tokio::test]
async fn ten_full_blocks_take_a_list_for_each_and_a_small_status() {
    let site = Site::start(IRONWOOD, 1_440).await;
    let seen = site.until(RESERVATION, "shows ten blocks", |it| it.items("status.blocks").len() == 10).await;
    assert_eq!(seen.at("status.largestFreeSlice"), 9_216);
    assert!(seen.at("status").to_string().len() < 32_000);

    let calls = site.google.calls().await;
    let about_blocks: Vec<_> = calls.iter().filter(|call| call.path.contains("/reservationBlocks")).collect();
    assert!(about_blocks.iter().all(|call| call.path.ends_with("Blocks")), "nothing is read one by one");
    assert!(about_blocks.len() <= 5 * 11, "{} calls", about_blocks.len());
}

#[tokio::test]
async fn an_ordinary_reservation_costs_no_call_for_blocks() {
    let world = World::start().await;
    world.google.add_v6e_reservation("plain", 16).await;
    world
        .apply(
            "kind: CapacityReservation
metadata: {name: plain}
spec: {zone: us-east5-b, existing: {name: plain}}
---
kind: TpuSlice
metadata: {name: trainer}
spec: {zone: us-east5-b, accelerator: tpu-v6e-16, capacity: {reservationRef: {name: plain}}}",
        )
        .await;
    world.until_ready("tpuslice/trainer").await;
    assert!(world.google.calls().await.iter().all(|call| !call.path.contains("Blocks")));
}
