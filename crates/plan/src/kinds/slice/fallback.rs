//! Which choice a replica is on, and when it moves to the next.
//!
//! Moving only changes the position in the state. The waiting group is then out of date and has no VMs, so the life
//! cycle deletes it and builds the next once it is gone. If Google grants it meanwhile, the position follows the group.

use jiff::Timestamp;
use slicekeeper_api::{Cause, Duration};

use super::goal::{Choice, Goal};
use super::health::Health;
use super::life::Life;
use super::live::Live;
use super::offer::Terms;
use super::state::Notes;
use crate::reconcile::{Blocker, Event, Outcome};

pub(super) fn position(goal: &Goal, live: Option<&Live>, notes: &Notes) -> usize {
    let remembered = if notes.choice <= goal.fallbacks.len() { notes.choice } else { 0 };
    let Some(live) = live else { return remembered };
    let matching =
        || goal.choices().enumerate().filter(|(_, choice)| is_on(choice, live)).map(|(position, _)| position);
    let granted = (live.vm_count() > 0 && live.health != Health::Draining) || live.health == Health::Finished;
    match matching().find(|position| *position >= remembered) {
        Some(position) => position,
        None if granted => matching().next().unwrap_or(0),
        None => remembered,
    }
}

/// Whether a group is in a choice's place and bought its way. A reference that has gone was to a reservation.
pub(super) fn is_on(choice: &Choice, live: &Live) -> bool {
    let bought_so = match &choice.source {
        Ok(source) if live.terms.max_run().is_some() => Terms::asked(source).max_run().is_some(),
        Ok(source) => live.terms.satisfy(source),
        Err(_) => live.terms.path().is_some(),
    };
    bought_so && choice.scope == *live.id.scope()
}

/// Whether the hardware is not to be had. Anything else, from an outage to a quota or a mistake in the manifest, says
/// nothing of that, and must not quietly turn into on-demand prices.
fn is_lack_of_capacity(blocker: &Blocker) -> bool {
    matches!(
        blocker.cause,
        Cause::Stockout
            | Cause::MachineTypeUnavailable
            | Cause::ReservationExhausted
            | Cause::ReservationDegraded
            | Cause::ReservationExpired
            | Cause::NoHealthySubBlock
            | Cause::Queued
    )
}

impl Life<'_> {
    /// The outcome of a replica that has no hardware yet.
    pub(super) fn wait(&mut self, outcome: Outcome) -> Outcome {
        if outcome.blocker().is_some_and(is_lack_of_capacity) { self.run_clock(outcome) } else { outcome }
    }

    /// Counts the wait, and moves on when the time is up.
    pub(super) fn run_clock(&mut self, outcome: Outcome) -> Outcome {
        let (input, replica) = (self.input, self.replica);
        // A place in Google's queue is not given up for a choice that could not even be tried.
        let later = self.goal.choices().zip(&self.observed.offers).enumerate().skip(replica.position + 1);
        let mut viable = later.filter(|(_, (_, offer))| offer.preflight.is_ok());
        let Some((next, (choice, _))) = viable.next() else { return outcome };
        // Google tries a request that it holds all the time. Any other had nobody to try it while no operator ran.
        let is_with_google = replica.live().is_some_and(|live| matches!(live.health, Health::Requested(_)));
        let ran_out_unseen = |since: &Timestamp| {
            input.follows_start && !is_with_google && input.now.duration_since(*since) >= choice.after
        };
        let since = self.waited_since.filter(|since| !ran_out_unseen(since)).unwrap_or(input.now);
        self.notes.waiting_since = Some(since);
        let (entry, after) = (format!("fallback[{}]", next - 1), Duration(choice.after));
        match since.checked_add(choice.after) {
            Ok(due) if due > input.now => self.decision.wake_at(due),
            Ok(_) if input.may_acquire() => {
                let note = format!("{} got no hardware in {after}, so {entry} is tried", replica.next_id.name());
                self.decision.events.push(Event::normal("FallingBack", note));
                self.decision.steps.retain(|step| step.write.target != replica.next_id);
                self.decision.wake_at(input.now);
                self.notes = Notes {
                    choice: next,
                    repairs: self.notes.repairs,
                    emptied: self.notes.emptied,
                    run_ends: self.notes.run_ends,
                    ..Notes::default()
                };
            }
            _ => {}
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
