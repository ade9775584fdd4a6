//! Whose turn it is.

use std::sync::Arc;

use jiff::SignedDuration;
use proptest::prelude::*;

use super::allocation;
use crate::allocation::{Claim, ClaimPhase, Indexed};
use crate::capacity::fixtures::{claim, group, held_by, waiting};
use crate::testing::{now, seeded};

/// The groups of those who may go to Google now.
fn served(total: u32, used: u32, claims: &[Indexed]) -> Vec<String> {
    let allocation = allocation(total, used, claims);
    let line = claims.iter().filter_map(|indexed| indexed.entry.claim()).filter(|it| it.phase.is_in_line());
    line.filter(|it| allocation.waiting(&it.holder).is_none()).map(|it| it.holder.name().to_owned()).collect()
}

#[test]
fn the_last_chips_go_by_priority_and_then_to_the_longest_wait() {
    let mut line = [waiting("recent", 16, 0, 1), waiting("patient", 16, 0, 5), waiting("urgent", 16, 9, 0)];
    Arc::make_mut(&mut line[0].by).created -= SignedDuration::from_hours(1000);
    assert_eq!(served(16, 0, &line), ["urgent"]);
    assert_eq!(served(32, 0, &line), ["patient", "urgent"]);
}

#[test]
fn the_replicas_of_an_object_are_served_by_their_index() {
    let line = ["s-10", "s-2"].map(|name| held_by(waiting("s", 16, 0, 1), group(name)));
    assert_eq!(served(16, 0, &line), ["s-2"]);
}

#[test]
fn small_requests_pass_a_large_one_for_ten_minutes() {
    let line = |age| [claim("runs", 16, ClaimPhase::Bound), waiting("large", 32, 0, age), waiting("small", 4, 0, 1)];
    assert_eq!(served(32, 16, &line(9)), ["small"]);
    assert_eq!(served(32, 16, &line(10)), [""; 0]);

    let (allocation, in_a_minute) = (allocation(32, 16, &line(9)), now() + SignedDuration::from_mins(1));
    assert_eq!(allocation.changes_at, Some(in_a_minute));
    assert!(allocation.holds_at(now()) && !allocation.holds_at(in_a_minute));
}

#[test]
fn a_lower_priority_never_passes_a_request_that_chips_gather_for() {
    let line = [claim("runs", 16, ClaimPhase::Bound), waiting("large", 32, 1, 0), waiting("small", 4, 0, 5)];
    assert_eq!(served(32, 16, &line), [""; 0]);
}

#[test]
fn a_request_that_can_never_fit_holds_back_nobody() {
    let small = waiting("small", 8, 0, 1);
    assert_eq!(served(32, 0, &[waiting("too-large", 64, 9, 99), small.clone()]), ["small"]);
    assert_eq!(served(32, 8, &[waiting("behind-a-stranger", 32, 9, 99), small.clone()]), ["small"]);
    let second_replica = held_by(waiting("pair", 16, 9, 99), group("pair-1"));
    assert_eq!(served(24, 16, &[claim("pair", 16, ClaimPhase::Bound), second_replica, small]), ["small"]);
}

#[test]
fn one_that_keeps_failing_goes_last_and_holds_back_nobody() {
    let mut failing = claim("failing", 16, ClaimPhase::Yielding);
    Arc::make_mut(&mut failing.by).priority = 9;
    assert_eq!(served(16, 0, &[failing.clone(), waiting("next", 4, 0, 0)]), ["next"]);
    assert_eq!(served(16, 0, &[failing]), ["failing"]);
}

#[test]
fn chips_released_for_a_repair_go_to_nobody_else() {
    assert_eq!(served(16, 0, &[claim("repaired", 16, ClaimPhase::Admitted), waiting("urgent", 16, 9, 99)]), [""; 0]);
}

#[test]
fn what_runs_counts_before_google_counts_it() {
    assert_eq!(served(16, 0, &[claim("runs", 16, ClaimPhase::Bound), waiting("next", 4, 0, 1)]), [""; 0]);
}

/// Each has waited for at least `minutes`.
fn any_line(minutes: i64) -> impl Strategy<Value = Vec<Indexed>> {
    let chips = prop::sample::select(&[4_u32, 8, 16, 32, 64, 128][..]);
    prop::collection::vec((chips, 0..3, minutes..30), 1..14).prop_map(|line| {
        (0..)
            .zip(line)
            .map(|(index, (chips, priority, age))| waiting(&format!("s{index}"), chips, priority, age))
            .collect()
    })
}

fn of(indexed: &Indexed) -> &Claim {
    indexed.entry.claim().unwrap()
}

fn chips(claims: &[Indexed], phase: ClaimPhase) -> u32 {
    claims.iter().map(of).filter(|it| it.phase == phase).map(|it| it.amount.chips).sum()
}

fn move_to(indexed: &mut Indexed, phase: ClaimPhase) {
    indexed.entry = claim(&indexed.by.key.name, of(indexed).amount.chips, phase).entry;
}

proptest! {
    #![proptest_config(seeded())]

    /// Objects are reconciled in any order, while Google delivers and holders leave.
    #[test]
    fn never_more_is_promised_than_is_free(
        mut line in any_line(0),
        strangers in 0..40_u32,
        turns in prop::collection::vec(any::<prop::sample::Index>(), 0..40),
    ) {
        for turn in turns {
            let may_go = served(64, strangers + chips(&line, ClaimPhase::Bound), &line);
            let indexed = turn.get_mut(&mut line);
            match of(indexed).phase {
                ClaimPhase::Admitted => move_to(indexed, ClaimPhase::Bound),
                ClaimPhase::Bound => move_to(indexed, ClaimPhase::Yielding),
                _ if may_go.contains(&indexed.by.key.name) => move_to(indexed, ClaimPhase::Admitted),
                _ => move_to(indexed, ClaimPhase::Pending(now())),
            }
            prop_assert!(strangers + chips(&line, ClaimPhase::Bound) + chips(&line, ClaimPhase::Admitted) <= 64);
        }
    }

    /// In each round the oldest holder leaves, and a new small request arrives.
    #[test]
    fn everything_that_can_fit_is_served_in_the_end(mut line in any_line(10), strangers in 0..40_u32) {
        let too_large = line.iter().filter(|it| strangers + of(it).amount.chips > 64).map(|it| it.by.key.name.clone());
        let too_large: Vec<_> = too_large.collect();
        for round in 0..2 * line.len() {
            line.push(waiting(&format!("late{round}"), 4, 0, 0));
            let may_go = served(64, strangers + chips(&line, ClaimPhase::Bound), &line);
            line.iter_mut().filter(|it| may_go.contains(&it.by.key.name)).for_each(|it| move_to(it, ClaimPhase::Bound));
            if let Some(leaves) = line.iter().position(|it| of(it).phase == ClaimPhase::Bound) {
                line.remove(leaves);
            }
        }
        let waits = line.iter().filter(|it| of(it).phase.is_in_line() && !it.by.key.name.starts_with("late"));
        prop_assert_eq!(waits.map(|it| it.by.key.name.clone()).collect::<Vec<_>>(), too_large);
    }

    #[test]
    fn the_order_does_not_depend_on_who_posted_first(line in any_line(0), used in 0..64_u32) {
        let reversed: Vec<_> = line.iter().rev().cloned().collect();
        prop_assert_eq!(served(64, used, &line), served(64, used, &reversed).into_iter().rev().collect::<Vec<_>>());
    }
}
