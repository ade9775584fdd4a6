//! Which choice a replica is on, and when it moves to another.
//!
//! Moving only changes the choice in the state. What waits is then out of date and has no VMs, so the life cycle deletes
//! it and builds the next once it is gone. If Google grants it meanwhile, the choice follows the hardware.

use jiff::Timestamp;
use slicekeeper_api::Duration;

use super::backend::Backend;
use super::candidate::Candidate;
use super::goal::{Choice, Goal};
use super::hardware::{Hardware, Health};
use super::life_cycle::Cycle;
use super::state::ReplicaState;
use crate::cloud::Amount;
use crate::model::{Blocker, Event, Outcome};

pub(super) fn position<B: Backend>(
    goal: &Goal<B>,
    hardware: Option<&Hardware<B::Details>>,
    state: &ReplicaState<B::ReplicaState>,
) -> usize {
    let remembered = if state.choice <= goal.fallbacks.len() { state.choice } else { 0 };
    let Some(hardware) = hardware.filter(|it| it.health != Health::Draining || !state.releasing) else {
        return remembered;
    };
    let matching =
        || goal.choices().enumerate().filter(|(_, choice)| is_on(choice, hardware)).map(|(position, _)| position);
    let is_granted = (!hardware.is_empty && hardware.health != Health::Draining) || hardware.health == Health::Finished;
    match matching().find(|position| *position >= remembered) {
        Some(position) => position,
        None if is_granted => matching().next().unwrap_or(0),
        None => remembered,
    }
}

/// The earlier choice that a replica goes back to: at a rebuild a reservation that has room, and when idle the first.
pub(super) fn way_back<B: Backend>(
    goal: &Goal<B>,
    candidates: &[Candidate],
    hardware: Option<&Hardware<B::Details>>,
    state: &ReplicaState<B::ReplicaState>,
    on: usize,
) -> Option<usize> {
    let hardware = hardware.filter(|it| state.rebuild || it.is_idle)?;
    goal.choices().zip(candidates).take(on).position(|(choice, candidate)| {
        let size = Amount::of(choice.vms.max(choice.shape.hosts()), choice.shape.chips_per_host());
        let has_room = candidate.supply.as_ref().is_some_and(|supply| {
            !state.admitted_on(&supply.id).is_zero() || supply.stock().is_some_and(|it| it.count(size) <= it.free())
        });
        candidate.preflight.is_ok() && (has_room || hardware.is_idle)
    })
}

/// Whether hardware is in a choice's place and bought its way. A reference that has gone was to a reservation.
pub(super) fn is_on<C, D>(choice: &Choice<C>, hardware: &Hardware<D>) -> bool {
    let is_bought_so = match &choice.source {
        Ok(_) if hardware.terms.max_run().is_some() => choice.is_flex_start(),
        Ok(source) => hardware.terms.satisfy(source),
        Err(_) => hardware.terms.path().is_some(),
    };
    is_bought_so && choice.scope == hardware.scope
}

impl<B: Backend> Cycle<'_, '_, B> {
    /// The outcome of a replica that waits. Only a lack of hardware counts: an outage, a quota or a mistake in the manifest
    /// must not quietly turn into on-demand prices.
    pub(crate) fn wait(&mut self, outcome: Outcome) -> Outcome {
        let has_nothing = self.replica.hardware().is_none_or(|it| it.is_empty || it.vms == 0 && !B::IS_AUTOSCALED);
        if has_nothing && outcome.blocker().is_some_and(Blocker::is_lack_of_capacity) {
            self.run_clock(outcome)
        } else {
            outcome
        }
    }

    /// Counts the wait, and moves on when the time is up.
    pub(super) fn run_clock(&mut self, outcome: Outcome) -> Outcome {
        let (input, replica) = (self.input, self.replica);
        // A place in Google's queue is not given up for a choice that could not even be tried.
        let mut later = self.goal.choices().zip(&self.observed.candidates).enumerate().skip(replica.state.choice + 1);
        // A fallback is built from the present spec. A repair is not given up for an edit that a limit might refuse.
        let fits = |choice: &Choice<_>| {
            let size = Amount::of(choice.most_vms, choice.shape.chips_per_host());
            replica.state.repairing.is_none() || size.chips <= replica.state.granted
        };
        let next = later.find(|(_, (choice, candidate))| candidate.preflight.is_ok() && fits(choice));
        let Some((next, (choice, _))) = next else { return outcome };
        if self.state.choice == next {
            return outcome;
        }
        // Google tries a request that it holds all the time. Any other had nobody to try it while no operator ran.
        let is_with_google = replica.hardware().is_some_and(|it| matches!(it.health, Health::Requested(_)));
        let ran_out_unseen = |since: &Timestamp| {
            input.follows_start && !is_with_google && input.now.duration_since(*since) >= choice.after
        };
        let since = replica.state.waiting_since.filter(|since| !ran_out_unseen(since)).unwrap_or(input.now);
        self.state.waiting_since = Some(since);
        let (entry, after) = (format!("fallback[{}]", next - 1), Duration(choice.after));
        match since.checked_add(choice.after) {
            Ok(due) if due > input.now => self.decision.wake_at(due),
            Ok(_) => {
                let note = format!("{} got no hardware in {after}, so {entry} is tried", replica.desired.id.name());
                self.tell(Event::normal("FallingBack", note));
                self.decision.steps.retain(|step| step.replica != Some(replica.index));
                // It costs as much there, so what a limit has granted stays.
                self.state = ReplicaState { choice: next, ..replica.state.clone() };
                (self.state.admitted, self.state.request, self.state.waiting_since, self.state.failing) =
                    Default::default();
                (self.state.repairing, self.state.returning, self.state.retries, self.state.placement) =
                    Default::default();
                self.state.releasing |= replica.live.is_absent();
            }
            Err(_) => {}
        }
        match outcome {
            // It is not stalled while a fallback can still help.
            Outcome::Blocked(blocker) if blocker.cause.needs_edit() => {
                Outcome::Working(format!("{}; {entry} is tried after {after}", blocker.message))
            }
            outcome => outcome,
        }
    }
}
