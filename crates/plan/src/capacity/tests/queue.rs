//! What those in line are told.

use serde_json::json;
use slicekeeper_api::Cause;

use crate::allocation::{ClaimPhase, Indexed};
use crate::capacity::fixtures::*;
use crate::catalog;
use crate::reconcile::Snapshot;

fn cache(total: u32, used: u32, claims: &[Indexed]) -> Snapshot {
    let mut cache = cache_with("reservations/v6e", v6e(total, used));
    post(&mut cache, claims.iter().cloned());
    cache
}

#[test]
fn those_who_wait_are_told_their_place() {
    let cache = cache(16, 0, &[waiting("young", 16, 0, 1), waiting("old", 16, 0, 5), waiting("urgent", 16, 9, 0)]);
    let queue = queue(&cache, "v6e");
    assert_eq!(["urgent", "old", "young"].map(|name| queue.position(&group(name))), [None, Some(1), Some(2)]);
    assert!(queue.turn(&group("young")).unwrap_err().message.ends_with("(16); number 2 in line"));
}

#[test]
fn what_is_said_behind_the_head_of_the_line_does_not_change_as_the_line_moves() {
    let line: Vec<_> = (0..40).map(|index| waiting(&format!("s{index}"), 16, 0, 99 - index)).collect();
    let told = |line: &[Indexed], name| {
        let cache = cache(16, 16, line);
        let queue = queue(&cache, "v6e");
        (queue.position(&group(name)), queue.turn(&group(name)).unwrap_err().message)
    };
    assert_eq!(told(&line, "s11"), told(&line[1..], "s11"));
    assert_eq!((told(&line, "s10").0, told(&line[1..], "s10").0), (None, Some(10)));
}

#[test]
fn one_that_would_fit_is_told_that_the_chips_are_kept_for_another() {
    let cache =
        cache(32, 16, &[claim("runs", 16, ClaimPhase::Bound), waiting("large", 32, 0, 20), waiting("small", 4, 0, 1)]);
    assert_eq!(queue(&cache, "v6e").turn(&group("small")).unwrap_err().cause, Cause::Queued);
}

#[test]
fn a_lost_vm_that_its_slice_has_not_noticed_frees_nothing_beside_strangers() {
    // With one VM lost, and with all four.
    for used in [20, 8] {
        let mut cache = cache(24, used, &[claim("trainer", 16, ClaimPhase::Bound), waiting("next", 4, 0, 1)]);
        (0..2).for_each(|index| put(&mut cache, &format!("instances/stranger-{index}"), vm()));
        let turn = queue(&cache, "v6e").turn(&group("next"));
        assert_eq!(turn.unwrap_err().cause, Cause::ReservationExhausted);
    }
}

#[test]
fn vms_that_google_cannot_deliver_are_not_handed_out() {
    let mut cache = cache_with("reservations/v6e", with(h100(4, 1), "specificReservation/assuredCount", json!("2")));
    post(&mut cache, [waiting("pair", 8, 0, 1)]);
    let blocker = queue(&cache, "v6e").turn(&group("pair")).unwrap_err();
    assert_eq!(blocker.cause, Cause::ReservationDegraded, "{}", blocker.message);
}

#[test]
fn a_shortage_is_explained_for_a_request_outside_the_queue() {
    let shape = catalog::resolve("v6e-16", None, None).unwrap().shape;
    let shortage = |used| {
        let cache = cache(32, used, &[]);
        queue(&cache, "v6e").shortage(&shape, false).map(|blocker| blocker.message)
    };
    assert_eq!(shortage(16), None);
    assert_eq!(shortage(24).unwrap(), "needs 16 chips; v6e has 8 of 32 free; held by unattributed use (24)");
}
