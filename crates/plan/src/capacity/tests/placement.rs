//! Placement, the queue's part in it, and the report.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::json;
use slicekeeper_api::{Cause, Kind, TpuSlice};

use crate::allocation::placement::{Ask, FreeCapacity, OutageKind, Part, Placement, PlacementPhase, Siblings};
use crate::allocation::{Claim, ClaimPhase, Entry};
use crate::capacity::fixtures::blocks::{Chip, cache, indexed, layout, part, sub_block, sub_block_id};
use crate::capacity::fixtures::{group, id, post, put, queue, v6e, with};
use crate::cloud::Amount;
use crate::model::Blocker;
use crate::reconcile::Snapshot;
use crate::testing::{now, object, reconcile, seeded};

fn ask(chips: u32) -> Ask {
    Ask { chips, topology: None }
}

fn find(blocks: &[&str], chips: u32) -> Option<String> {
    let capacity = FreeCapacity::reported(&layout(&cache(Chip::Ironwood, blocks)));
    capacity.find(&ask(chips), &Part::default(), &Siblings::default()).map(|part| part.to_string())
}

/// Puts the slice `ml/NAME` in the queue, with a wish for hosts if it is `placed`.
fn wait(cache: &mut Snapshot, name: &str, chips: u32, priority: i32, placed: bool) {
    let claim = Claim {
        reservation: id("reservations/all"),
        holder: group(name),
        amount: Amount::of(chips / 4, 4),
        phase: ClaimPhase::Pending(now()),
        returns: false,
    };
    let wish = Entry::placement(
        &claim.reservation,
        &group(name),
        PlacementPhase::Wanted { ask: ask(chips), within: Part::default(), moving: false },
    );
    for entry in [Some(Entry::Claim(claim)), placed.then_some(wish)].into_iter().flatten() {
        let mut indexed = indexed(Kind::TpuSlice, name, entry);
        std::sync::Arc::make_mut(&mut indexed.by).priority = priority;
        post(cache, [indexed]);
    }
}

fn place_of(cache: &Snapshot, name: &str) -> Result<Part, Blocker> {
    queue(cache, "all").placement(&group(name))
}

/// The places that the replicas of a new slice take in its first reconcile.
fn places(cache: &Snapshot, accelerator: &str, replicas: u32) -> Vec<Part> {
    let capacity = "{reservationRef: {name: all, placement: HealthySubBlock}}";
    let spec = format!("{{zone: us-east5-b, accelerator: {accelerator}, replicas: {replicas}, capacity: {capacity}}}");
    let kept = |entry| match entry {
        Entry::Placement(placement) => match *placement {
            Placement { phase: PlacementPhase::Kept { part, .. }, .. } => Some(part),
            _ => None,
        },
        _ => None,
    };
    reconcile(&object::<TpuSlice>("trainer", &spec), cache).entries.into_iter().filter_map(kept).collect()
}

#[test]
fn a_small_slice_takes_the_fullest_healthy_sub_block_that_holds_it() {
    assert_eq!(find(&["!.#", ".+"], 16).as_deref(), Some("b1-s001"));
    assert_eq!(find(&["!+."], 64).as_deref(), Some("b0-s002"));
    assert_eq!(find(&["!+#"], 64), None);
}

#[test]
fn a_large_slice_takes_the_tightest_block_with_enough_whole_sub_blocks() {
    assert_eq!(find(&["....", ".+!", "..#"], 128).as_deref(), Some("b2"));
    assert_eq!(find(&[".+", ".!"], 128), None);
}

#[test]
fn a_topology_that_google_has_no_room_for_is_not_placed_on_free_hosts() {
    let mut cache = cache(Chip::Ironwood, &["+."]);
    let infos = json!([{"acceleratorTopology": "2x2x4", "infoPerTopologyStates": [{"state": "RUNNING", "count": 4}]}]);
    let scattered = with(sub_block(16, '+'), "acceleratorTopologiesInfo/acceleratorTopologyInfos", infos);
    put(&mut cache, &sub_block_id(0, 0).to_string(), scattered);
    assert_eq!(places(&cache, "tpu7x-2x2x4", 1), [part(0, 1)]);
    assert_eq!(places(&cache, "tpu7x-2x2x2", 1), [part(0, 0)]);
}

#[test]
fn replicas_share_the_block_that_holds_them_all_and_spill_over_only_when_none_does() {
    let cache = cache(Chip::Ironwood, &["..", "..."]);
    assert_eq!(places(&cache, "tpu7x-4x4x4", 3), [part(1, 0), part(1, 1), part(1, 2)]);
    assert_eq!(places(&cache, "tpu7x-4x4x4", 4), [part(1, 0), part(1, 1), part(1, 2), part(0, 0)]);
}

#[test]
fn a_trillium_pod_counts_hosts_of_eight_chips() {
    let placed = places(&cache(Chip::Trillium, &["+."]), "tpu-v6e-64", 3);
    assert_eq!(placed, [part(0, 0), part(0, 0), part(0, 1)]);
}

#[test]
fn the_last_sub_block_goes_to_the_higher_priority() {
    let mut cache = cache(Chip::Ironwood, &["!."]);
    wait(&mut cache, "low", 64, 0, true);
    wait(&mut cache, "urgent", 64, 5, true);
    assert_eq!(place_of(&cache, "urgent"), Ok(part(0, 1)));
    assert_eq!(place_of(&cache, "low").unwrap_err().cause, Cause::NoHealthySubBlock);
}

#[test]
fn a_slice_without_a_sub_block_says_so_and_keeps_no_chips_from_those_behind_it() {
    let mut cache = cache(Chip::Ironwood, &["++"]);
    wait(&mut cache, "large", 64, 5, true);
    wait(&mut cache, "small", 16, 0, true);
    assert_eq!(place_of(&cache, "small"), Ok(part(0, 0)));

    cache.indexed.truncate(2);
    let message = "needs 64 chips on one healthy sub-block; all has 64 chips free, but the largest slice that fits has \
                   32; all has 2 sub-blocks";
    assert_eq!(place_of(&cache, "large"), Err(Blocker::new(Cause::NoHealthySubBlock, message)));
}

#[test]
fn a_full_reservation_is_exhausted_whatever_its_health() {
    let mut cache = cache(Chip::Ironwood, &["##"]);
    wait(&mut cache, "late", 16, 0, true);
    assert_eq!(place_of(&cache, "late").unwrap_err().cause, Cause::ReservationExhausted);
}

#[test]
fn hosts_that_are_closed_for_maintenance_are_kept_from_the_queue() {
    let mut cache = cache(Chip::Ironwood, &["p#"]);
    let closing = Entry::outage(&id("reservations/all"), OutageKind::Closing { part: part(0, 0), evicts: false });
    post(&mut cache, [indexed(Kind::ReservationMaintenance, "spring", closing)]);
    wait(&mut cache, "anywhere", 16, 0, false);
    wait(&mut cache, "placed", 16, 0, true);
    assert_eq!(place_of(&cache, "anywhere").unwrap_err().cause, Cause::UnderMaintenance);
    assert!(place_of(&cache, "placed").unwrap_err().message.ends_with("; 1 in maintenance"));
}

#[test]
fn placement_on_an_ordinary_reservation_is_refused() {
    let mut cache = cache(Chip::Trillium, &[]);
    put(&mut cache, "reservations/all", v6e(256, 0));
    let capacity = "{reservationRef: {name: all, placement: HealthySubBlock}}";
    let slice: TpuSlice =
        object("trainer", &format!("{{zone: us-east5-b, accelerator: tpu-v6e-16, capacity: {capacity}}}"));
    let plan = reconcile(&slice, &cache);
    assert_eq!(plan.status.summary.pending.unwrap().cause, Cause::ReservationMismatch);
    assert!(plan.steps.is_empty());
}

#[test]
fn the_largest_free_slice_is_a_topology_that_the_hardware_has() {
    let largest =
        |chip, blocks: &[&str]| FreeCapacity::reported(&layout(&cache(chip, blocks))).largest(&Part::default());
    assert_eq!(largest(Chip::Ironwood, &["...!", ".."]), 192);
    assert_eq!(largest(Chip::Ironwood, &["+!#"]), 32);
    assert_eq!(largest(Chip::Trillium, &["..."]), 256);
    assert_eq!(largest(Chip::Trillium, &["!#"]), 0);
}

#[test]
fn the_status_of_ten_full_blocks_stays_small_and_names_what_is_degraded() {
    let cells = format!("{}!", "p".repeat(143));
    let cache = cache(Chip::Ironwood, &[cells.as_str(); 10]);
    let plan = reconcile(&cache.reservations[0], &cache);
    assert!(serde_json::to_string(&plan.status).unwrap().len() < 32_000);
    assert_eq!((plan.status.blocks.len(), plan.status.largest_free_slice), (10, Some(143 * 64)));
    let block = &plan.status.blocks[9];
    assert_eq!((block.hosts, block.map.as_ref().unwrap().len()), (2304, 144));
    assert_eq!(block.sub_blocks.last().unwrap().degraded_hosts, 1);
    assert!(plan.status.upcoming_maintenance.is_some());
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 64, ..seeded() })]

    #[test]
    fn no_hosts_are_promised_twice_and_nobody_who_fits_is_refused(
        blocks in prop::collection::vec("[.#+!M]{1,6}", 1..4),
        sizes in prop::collection::vec(prop::sample::select(vec![4_u32, 8, 16, 32, 64, 128]), 1..24),
    ) {
        let mut cache = cache(Chip::Ironwood, &blocks.iter().map(String::as_str).collect::<Vec<_>>());
        sizes.iter().enumerate().for_each(|(index, chips)| wait(&mut cache, &format!("s{index:02}"), *chips, 0, true));
        let mut free = BTreeMap::new();
        for (block, cells) in blocks.iter().enumerate() {
            let chips = |cell| [('.', 64), ('+', 32)].into_iter().find(|it| it.0 == cell).map_or(0, |it| it.1);
            free.extend(cells.chars().enumerate().map(|(index, cell)| (part(block, index), chips(cell))));
        }
        let queue = queue(&cache, "all");
        for (index, &chips) in sizes.iter().enumerate() {
            match queue.placement(&group(&format!("s{index:02}"))) {
                Ok(place) if chips <= 64 => {
                    prop_assert!(free[&place] >= chips);
                    *free.get_mut(&place).unwrap() -= chips;
                }
                Ok(block) => {
                    let whole = free.iter_mut().filter(|(part, free)| block.contains(part) && **free == 64);
                    prop_assert_eq!(whole.take(2).map(|(_, free)| std::mem::take(free)).sum::<u32>(), chips);
                }
                Err(_) => prop_assert!(chips > 64 || free.values().all(|free| *free < chips)),
            }
        }
    }

    #[test]
    fn small_slices_open_no_more_sub_blocks_than_their_chips_need(
        sizes in prop::collection::vec(prop::sample::select(vec![4_u32, 8, 16, 32]), 1..24),
    ) {
        let mut capacity = FreeCapacity::reported(&layout(&cache(Chip::Ironwood, &["......", "......."])));
        let mut opened = std::collections::BTreeSet::new();
        for &chips in &sizes {
            let place = capacity.find(&ask(chips), &Part::default(), &Siblings::default()).unwrap();
            capacity.take(&place, chips);
            opened.insert(place);
        }
        prop_assert_eq!(opened.len() as u32, sizes.iter().sum::<u32>().div_ceil(64));
    }
}

#[test]
fn the_repair_of_a_host_is_told_from_the_maintenance_of_its_sub_block() {
    let ongoing = |kind: &str, reasons: &[&str]| json!({"type": kind, "maintenanceStatus": "ONGOING", "maintenanceReasons": reasons});
    for (maintenance, is_repair) in [
        (json!({"maintenanceOngoingCount": 1}), true),
        (json!({"upcomingGroupMaintenance": ongoing("UNSCHEDULED", &["FAILURE_CUSTOMER_REPORTED"])}), true),
        (json!({"maintenanceOngoingCount": 1, "upcomingGroupMaintenance": ongoing("UNSCHEDULED", &[])}), true),
        (json!({"maintenanceOngoingCount": 1, "upcomingGroupMaintenance": ongoing("SCHEDULED", &[])}), false),
        (json!({"maintenanceOngoingCount": 16}), false),
        (json!({"instanceMaintenanceOngoingCount": 16}), false),
    ] {
        let mut cache = cache(Chip::Ironwood, &["!"]);
        let item = with(sub_block(16, '!'), "reservationSubBlockMaintenance", maintenance.clone());
        put(&mut cache, &sub_block_id(0, 0).to_string(), item);
        let sub_block = &layout(&cache).sub_blocks[0];
        assert_eq!((sub_block.is_broken(), sub_block.is_in_maintenance()), (is_repair, !is_repair), "{maintenance}");
    }
}
