//! Whose turn it is.

use jiff::SignedDuration;
use proptest::prelude::*;
use serde_json::json;
use slicekeeper_api::Cause;

use crate::allocation::{ClaimPhase, Indexed};
use crate::capacity::fixtures::*;
use crate::catalog;
use crate::reconcile::Snapshot;
use crate::testing::{now, seeded};

fn waiting(name: &str, chips: u32, priority: i32, age_in_minutes: i64) -> Indexed {
    let mut indexed = claim(name, chips, ClaimPhase::Pending);
    (indexed.by.priority, indexed.by.created) = (priority, now() - SignedDuration::from_mins(age_in_minutes));
    indexed
}

fn cache(total: u32, used: u32, claims: &[Indexed]) -> Snapshot {
    let mut cache = world_with("reservations/v6e", v6e(total, used));
    post(&mut cache, claims.iter().cloned());
    cache
}

/// The groups of those who may go to Google now.
fn served(total: u32, used: u32, claims: &[Indexed]) -> Vec<String> {
    let cache = cache(total, used, claims);
    let queue = supply(&cache, "v6e").queue(&cache, now());
    let line = claims.iter().filter_map(|indexed| indexed.entry.claim()).filter(|it| it.phase == ClaimPhase::Pending);
    line.filter(|it| queue.turn(&it.holder).is_ok()).map(|it| it.holder.name().to_owned()).collect()
}

#[test]
fn the_last_chips_go_by_priority_and_then_by_age() {
    let line = [waiting("young", 16, 0, 1), waiting("old", 16, 0, 5), waiting("urgent", 16, 9, 0)];
    assert_eq!(served(16, 0, &line), ["urgent"]);
    assert_eq!(served(32, 0, &line), ["old", "urgent"]);
    let cache = cache(16, 0, &line);
    let queue = supply(&cache, "v6e").queue(&cache, now());
    assert_eq!(["urgent", "old", "young"].map(|name| queue.place(&group(name))), [None, Some(1), Some(2)]);
    assert!(queue.turn(&group("young")).unwrap_err().message.ends_with("(16); number 2 in line"));
}

#[test]
fn a_lost_vm_that_its_slice_has_not_noticed_frees_nothing_beside_strangers() {
    // With one VM lost, and with all four.
    for used in [20, 8] {
        let mut cache = cache(24, used, &[claim("trainer", 16, ClaimPhase::Bound), waiting("next", 4, 0, 1)]);
        (0..2).for_each(|index| put(&mut cache, &format!("instances/stranger-{index}"), vm()));
        let turn = supply(&cache, "v6e").queue(&cache, now()).turn(&group("next"));
        assert_eq!(turn.unwrap_err().cause, Cause::ReservationExhausted);
    }
}

#[test]
fn small_requests_pass_a_large_one_only_for_a_while() {
    let line = |age| [claim("runs", 16, ClaimPhase::Bound), waiting("large", 32, 0, age), waiting("small", 4, 0, 1)];
    assert_eq!(served(32, 16, &line(2)), ["small"]);
    let cache = cache(32, 16, &line(20));
    assert_eq!(supply(&cache, "v6e").queue(&cache, now()).turn(&group("small")).unwrap_err().cause, Cause::Queued);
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
fn chips_released_for_a_repair_go_to_nobody_else() {
    assert_eq!(served(16, 0, &[claim("repaired", 16, ClaimPhase::Admitted), waiting("urgent", 16, 9, 99)]), [""; 0]);
}

#[test]
fn what_runs_counts_before_google_counts_it() {
    assert_eq!(served(16, 0, &[claim("runs", 16, ClaimPhase::Bound), waiting("next", 4, 0, 1)]), [""; 0]);
}

#[test]
fn vms_that_google_cannot_deliver_are_not_handed_out() {
    let mut cache = world_with("reservations/v6e", with(h100(4, 1), "specificReservation/assuredCount", json!("2")));
    post(&mut cache, [waiting("pair", 8, 0, 1)]);
    let blocker = supply(&cache, "v6e").queue(&cache, now()).turn(&group("pair")).unwrap_err();
    assert_eq!(blocker.cause, Cause::ReservationDegraded, "{}", blocker.message);
}

#[test]
fn a_shortage_is_explained_for_a_request_outside_the_queue() {
    let shape = catalog::resolve("v6e-16", None, None).unwrap().shape;
    let shortage = |used| {
        let cache = cache(32, used, &[]);
        supply(&cache, "v6e").queue(&cache, now()).shortage(&shape).map(|blocker| blocker.message)
    };
    assert_eq!(shortage(16), None);
    assert_eq!(shortage(24).unwrap(), "needs 16 chips; v6e has 8 of 32 free; held by unattributed use (24)");
}

fn any_line() -> impl Strategy<Value = Vec<Indexed>> {
    let chips = prop::sample::select(&[4_u32, 8, 16, 32, 64, 128][..]);
    prop::collection::vec((chips, 0..3, 0..30_i64), 1..14).prop_map(|line| {
        (0..)
            .zip(line)
            .map(|(index, (chips, priority, age))| waiting(&format!("s{index}"), chips, priority, age))
            .collect()
    })
}

fn chips(claims: &[Indexed], counts: impl Fn(&Indexed) -> bool) -> u32 {
    claims.iter().filter(|indexed| counts(indexed)).filter_map(|it| it.entry.claim()).map(|it| it.chips).sum()
}

fn phase(indexed: &Indexed) -> ClaimPhase {
    indexed.entry.claim().unwrap().phase
}

fn move_to(indexed: &mut Indexed, phase: ClaimPhase) {
    indexed.entry = claim(&indexed.by.key.name, indexed.entry.claim().unwrap().chips, phase).entry;
}

proptest! {
    #![proptest_config(seeded())]

    /// Objects take their reconciles in any order, while Google delivers and holders leave.
    #[test]
    fn never_more_is_promised_than_is_free(
        mut line in any_line(),
        strangers in 0..40_u32,
        turns in prop::collection::vec(any::<prop::sample::Index>(), 0..40),
    ) {
        for turn in turns {
            let used = strangers + chips(&line, |it| phase(it) == ClaimPhase::Bound);
            let may_go = served(64, used, &line);
            let indexed = turn.get_mut(&mut line);
            match phase(indexed) {
                ClaimPhase::Pending if may_go.contains(&indexed.by.key.name) => move_to(indexed, ClaimPhase::Admitted),
                ClaimPhase::Pending => {}
                ClaimPhase::Admitted => move_to(indexed, ClaimPhase::Bound),
                ClaimPhase::Bound => move_to(indexed, ClaimPhase::Standby),
                ClaimPhase::Standby => move_to(indexed, ClaimPhase::Pending),
            }
            prop_assert!(strangers + chips(&line, |it| matches!(phase(it), ClaimPhase::Bound | ClaimPhase::Admitted)) <= 64);
        }
    }

    /// In each round the oldest holder leaves, and a new small request arrives.
    #[test]
    fn everything_that_can_fit_is_served_in_the_end(mut line in any_line(), strangers in 0..40_u32) {
        let first = line.len();
        line.iter_mut().for_each(|indexed| indexed.by.created -= SignedDuration::from_mins(10));
        for round in 0..2 * first {
            line.push(waiting(&format!("late{round}"), 4, 0, 0));
            let may_go = served(64, strangers + chips(&line, |it| phase(it) == ClaimPhase::Bound), &line);
            line.iter_mut().filter(|it| may_go.contains(&it.by.key.name)).for_each(|it| move_to(it, ClaimPhase::Bound));
            line.iter_mut().filter(|it| phase(it) == ClaimPhase::Bound).take(1).for_each(|it| move_to(it, ClaimPhase::Standby));
        }
        for indexed in &line[..first] {
            let fits = strangers + indexed.entry.claim().unwrap().chips <= 64;
            prop_assert_eq!(phase(indexed) != ClaimPhase::Pending, fits, "{}", indexed.by.key);
        }
    }

    #[test]
    fn the_order_does_not_depend_on_who_posted_first(line in any_line(), used in 0..64_u32) {
        let reversed: Vec<_> = line.iter().rev().cloned().collect();
        prop_assert_eq!(served(64, used, &line), served(64, used, &reversed).into_iter().rev().collect::<Vec<_>>());
    }
}
