//! Faults that Google does not repair: the group is emptied and filled again, just as it was built. Only the
//! rest of a [flex-start](super::flex_start) run needs a new group.

use slicekeeper_wire::Write;

use super::flex_start::Remainder;
use super::life::Life;
use super::live::Live;
use super::status::SliceState;
use crate::consumer::Verdict;
use crate::reconcile::{Blocker, Event, Outcome, Purpose};

impl Life<'_> {
    pub(super) fn repair(&mut self, live: &Live, fault: &Blocker) -> (SliceState, Outcome) {
        let (spec, now) = (self.input.object.spec.repair.as_ref(), self.input.now);
        if let Remainder::Nothing(why) = self.replica.remainder {
            (self.notes.repairing, self.notes.emptied) = (None, false);
            let remedy = format!("it is not repaired, since {why}; for another run, scale to 0 and back");
            return (SliceState::Failed, Outcome::Blocked(fault.clone().remedy(remedy)));
        }
        // An attempt that a crash cut short, or whose write Google refused, goes on without being counted again.
        let begun = self.notes.repairing.is_some() && (self.notes.emptied || self.input.failure(&live.id).is_some());
        if !begun {
            match self.notes.repairs.on_fault(spec, fault, now) {
                Verdict::Refused(blocker) => {
                    (self.notes.repairing, self.notes.promise) = (None, None);
                    return (SliceState::Failed, Outcome::Blocked(blocker));
                }
                Verdict::WaitUntil(due) => {
                    self.decision.wake_at(due);
                    return (SliceState::Failed, Outcome::Degraded(fault.clone().remedy("wait for the next rebuild")));
                }
                Verdict::Rebuild(_) if self.input.object.spec.cloud.suspend => {
                    let remedy = "unset spec.suspend, so that it can be repaired";
                    return (SliceState::Failed, Outcome::Degraded(fault.clone().remedy(remedy)));
                }
                Verdict::Rebuild(repairs) => {
                    (self.notes.repairs, self.notes.repairing) = (repairs, Some(fault.cause));
                    self.decision.events.push(Event::warning("Rebuilding", &fault.message));
                }
            }
        }
        if live.group.size() == 0 {
            return self.refill(live);
        }
        if !self.needs_new_group(live) {
            self.empty(live, Purpose::Repair, "to rebuild it");
        } else if let Err(blocker) = self.delete_for_new_group(live) {
            return (SliceState::Failed, Outcome::Blocked(blocker));
        }
        (SliceState::Failed, Outcome::Degraded(fault.clone().remedy("wait for the rebuild")))
    }

    /// Whether filling the group again would buy a run of the wrong length.
    fn needs_new_group(&self, live: &Live) -> bool {
        self.replica.remainder != Remainder::Whole || live.rest.is_some()
    }

    /// Deletes the group once the template for its successor is there.
    fn delete_for_new_group(&mut self, live: &Live) -> Result<(), Blocker> {
        self.notes.emptied = true;
        self.notes.run_ends = self.replica.remainder.end().or(self.notes.run_ends);
        self.replica.preflight()?;
        if self.prepare() {
            let purpose = if self.replica.differences.is_empty() { Purpose::Rebuild } else { Purpose::Replace };
            let note = format!("deleting group {} to ask for a run of another length", live.id.name());
            self.decision.step(purpose, Write::delete(&live.id), note);
        }
        Ok(())
    }

    /// The second half of a repair. Its chips never left the replica, so it does not queue.
    pub(super) fn refill(&mut self, live: &Live) -> (SliceState, Outcome) {
        let slice_state = self.between(live);
        if matches!(self.replica.remainder, Remainder::Nothing(_)) {
            return self.finish();
        }
        if self.needs_new_group(live) {
            return (
                slice_state,
                self.delete_for_new_group(live).map_or_else(Outcome::Blocked, |()| self.provisioning()),
            );
        }
        self.request_vms(live, if slice_state == SliceState::Rebuilding { Purpose::Repair } else { Purpose::Acquire });
        (slice_state, self.provisioning())
    }

    /// The state of a group whose VMs have been asked for. A repair stays one until they run.
    pub(super) fn arriving(&self, live: &Live) -> SliceState {
        if self.between(live) == SliceState::Rebuilding { SliceState::Rebuilding } else { SliceState::Provisioning }
    }

    /// The state of a group that is between two sets of VMs. Users can edit the state, so it is a rebuild only if
    /// the status that we last wrote agrees.
    pub(super) fn between(&self, live: &Live) -> SliceState {
        let was_granted = SliceState::reported(self.input, &live.id).is_some_and(SliceState::was_granted);
        if was_granted && self.notes.repairing.is_some() { SliceState::Rebuilding } else { SliceState::Waiting }
    }
}
