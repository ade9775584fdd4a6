//! Which choice a replica is on, and when it moves to the next.
//!
//! Moving only changes the position in the memory. The waiting group is then out of date and has no VMs, so the life
//! cycle deletes it and builds the next once it is gone. If Google grants it meanwhile, the position follows the group.

use slicekeeper_api::{Cause, Duration};

use super::goal::{Choice, Goal};
use super::health::Health;
use super::life::Life;
use super::live::Live;
use super::memory::Notes;
use super::offer::Terms;
use crate::pass::{Blocker, Event, Outcome};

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

/// Whether a wait for this reason counts towards the next choice. A reservation that is on its way does not, and
/// neither does a mistake in the manifest, which must not quietly turn into on-demand prices.
fn counts(blocker: &Blocker) -> bool {
    match blocker.cause {
        Cause::ReservationExpired | Cause::MachineTypeUnavailable => true,
        Cause::ReservationNotReady | Cause::AwaitingApproval => false,
        Cause::ReferenceNotFound | Cause::NotFound | Cause::ReservationNotFound | Cause::ReservationNotShared => false,
        cause => !cause.needs_edit(),
    }
}

impl Life<'_> {
    /// The outcome of a replica that waits for hardware. It runs the clock, and moves on when the time is up.
    pub(super) fn wait(&mut self, outcome: Outcome) -> Outcome {
        let (pass, replica) = (self.pass, self.replica);
        // A place in Google's queue is not given up for a choice that could not even be tried.
        let later = self.goal.choices().zip(&self.observed.offers).enumerate().skip(replica.position + 1);
        let mut viable = later.filter(|(_, (_, offer))| offer.preflight.is_ok());
        let (Some((next, (choice, _))), true) = (viable.next(), outcome.blocker().is_none_or(counts)) else {
            return outcome;
        };
        let since = self.waited_since.unwrap_or(pass.now);
        self.notes.waiting_since = Some(since);
        let (entry, after) = (format!("fallback[{}]", next - 1), Duration(choice.after));
        match since.checked_add(choice.after) {
            Ok(due) if due > pass.now => self.decision.wake_at(due),
            Ok(_) if pass.may_acquire() => {
                let note = format!("{} got no hardware in {after}, so {entry} is tried", replica.next_id.name());
                self.decision.events.push(Event::normal("FallingBack", note));
                self.decision.steps.retain(|step| step.write.target != replica.next_id);
                self.decision.wake_at(pass.now);
                self.notes = Notes {
                    choice: next,
                    repairs: self.notes.repairs,
                    emptied: self.notes.emptied,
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
