//! What counts against a limit, and who gets the rest of it.

use crate::allocation::{ClaimPhase, Excess, Tally, Usage, check_limit};
use crate::capacity::fixtures::{claim, id};

fn running(chips: u64) -> Tally {
    let mut tally = Tally::default();
    tally.run(chips, None);
    tally
}

/// The verdict on each object under a limit of 16 chips. Each holds and wants so many, and the first is the oldest.
fn verdicts(left_running: u64, objects: &[(u64, u64)]) -> Vec<Result<(), Excess>> {
    let usage = |(index, (held, wanted)): (u32, &(u64, u64))| {
        (claim(&format!("s{index}"), 0, ClaimPhase::Bound).by, Usage::new(running(*held), running(*wanted)))
    };
    let all: Vec<_> = (0..).zip(objects).map(usage).collect();
    let usages = || all.iter().rev().map(|(by, usage)| (&**by, usage)).collect();
    all.iter().map(|(by, _)| check_limit((16, Tally::chips), usages(), &running(left_running), &by.key)).collect()
}

fn over(taken: u64, more: u64) -> Result<(), Excess> {
    Err(Excess { taken, more })
}

#[test]
fn what_is_held_or_was_left_running_counts_before_what_an_older_object_wants() {
    assert_eq!(verdicts(0, &[(0, 16), (16, 16)]), [over(16, 16), Ok(())]);
    assert_eq!(verdicts(12, &[(0, 8)]), [over(12, 8)]);
}

#[test]
fn the_rest_goes_to_the_oldest_that_it_covers_in_full() {
    assert_eq!(verdicts(0, &[(0, 32), (0, 12), (0, 8), (0, 4)]), [over(0, 32), Ok(()), over(12, 8), Ok(())]);
    assert_eq!(verdicts(0, &[(8, 16)]), [Ok(())]);
}

#[test]
fn above_the_limit_an_object_may_shrink_and_what_it_gives_up_is_not_free_yet() {
    assert_eq!(verdicts(0, &[(32, 20)]), [Ok(())]);
    assert_eq!(verdicts(0, &[(16, 4), (0, 4)]), [Ok(()), over(16, 4)]);
}

#[test]
fn chips_that_run_on_the_namespaces_own_reservation_count_once() {
    let (mut tally, own) = (running(4), id("reservations/own"));
    tally.reserve(16, &own);
    tally.run(8, Some(&own));
    assert_eq!(tally.chips(), 20);
    tally.run(16, Some(&own));
    assert_eq!(tally.chips(), 28);
}

#[test]
fn chip_hours_add_up_apart_from_chips() {
    let mut tally = running(4);
    tally.commit(768);
    tally.add(&tally.clone());
    assert_eq!((tally.chips(), tally.chip_hours()), (8, 1536));
}
