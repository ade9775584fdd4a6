//! What a reservation counts against its namespace's limits: the chips of an immediate one, and the chip-hours of a
//! request until its period ends.

use super::goal::{Goal, Origin};
use super::observe::Observed;
use super::state::State;
use crate::allocation::{Tally, Usage};
use crate::cloud::{ReservedHardware, Stage, committed_by};
use crate::reconcile::Own;

pub(super) fn of(goal: &Goal, observed: &Observed) -> Usage {
    let (mut held, mut wanted) = (Tally::default(), Tally::default());
    let is_owned = observed.own.as_ref().and_then(Own::owned).is_some();
    let (approved, asked) = match &goal.origin {
        Origin::Existing => return Usage::default(),
        Origin::Immediate(immediate) => {
            let chips = observed.reservation.as_ref().and_then(|it| ReservedHardware::reserved(it).chips);
            held.reserve(chips.filter(|_| is_owned).unwrap_or(0).into(), &observed.id);
            wanted.reserve(u64::from(immediate.vms) * u64::from(immediate.shape.chips_per_host()), &observed.id);
            return Usage {
                resources: Vec::from_iter(is_owned.then(|| observed.id.clone())),
                ..Usage::new(held, wanted)
            };
        }
        Origin::Calendar(booking) => (booking.approved, Some(booking.chip_hours)),
        Origin::Future { approved } => (*approved, None),
    };
    let hours = observed.request.as_ref().map_or(asked, committed_by).filter(|_| !observed.over).unwrap_or(0);
    let stage = observed.request.as_ref().map_or(Stage::Draft, Stage::of);
    held.commit(if stage >= Stage::InReview { hours } else { 0 });
    wanted.commit(if stage >= Stage::InReview || (stage == Stage::Draft && approved >= Some(hours)) {
        hours
    } else {
        0
    });
    // Google makes the reservation of a request, and may copy the mark to it.
    let resources = [observed.id.clone()].into_iter().chain(observed.reservation_id.clone()).collect();
    Usage { resources, ..Usage::new(held, wanted) }
}

/// The same, with what has been allowed and does not show yet.
pub(super) fn with_grant(goal: &Goal, observed: &Observed, state: &State) -> Usage {
    let mut usage = of(goal, observed);
    let is_more =
        |wanted: &mut Tally| wanted.chips() > usage.held.chips() || wanted.chip_hours() > usage.held.chip_hours();
    if let Some(wanted) = usage.wanted.take_if(|wanted| state.is_buying && is_more(wanted)) {
        usage.held = wanted;
        usage.resources.push(observed.id.clone());
    }
    usage
}
