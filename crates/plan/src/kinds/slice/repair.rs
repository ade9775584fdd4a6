//! Faults that Google does not repair: the group is emptied and filled again, just as it was built.

use super::life::Life;
use super::live::Live;
use super::status::State;
use crate::consumer::Verdict;
use crate::pass::{Blocker, Event, Outcome, Purpose};

impl Life<'_> {
    pub(super) fn repair(&mut self, live: &Live, fault: &Blocker) -> (State, Outcome) {
        let (spec, now) = (self.pass.object.spec.repair.as_ref(), self.pass.now);
        // An attempt that a crash cut short, or whose write Google refused, goes on without being counted again.
        let begun = self.notes.repairing.is_some() && (self.notes.emptied || self.pass.failure(&live.id).is_some());
        if !begun {
            match self.notes.repairs.on_fault(spec, fault, now) {
                Verdict::Refused(blocker) => {
                    (self.notes.repairing, self.notes.promise) = (None, None);
                    return (State::Failed, Outcome::Blocked(blocker));
                }
                Verdict::WaitUntil(due) => {
                    self.decision.wake_at(due);
                    return (State::Failed, Outcome::Degraded(fault.clone().remedy("wait for the next rebuild")));
                }
                Verdict::Rebuild(_) if self.pass.object.spec.cloud.suspend => {
                    let remedy = "unset spec.suspend, so that it can be repaired";
                    return (State::Failed, Outcome::Degraded(fault.clone().remedy(remedy)));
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
        self.empty(live, Purpose::Repair, "to rebuild it");
        (State::Failed, Outcome::Degraded(fault.clone().remedy("wait for the rebuild")))
    }

    /// The second half of a repair. Its chips never left the replica, so it does not queue.
    pub(super) fn refill(&mut self, live: &Live) -> (State, Outcome) {
        let state = self.between(live);
        self.request_vms(live, if state == State::Rebuilding { Purpose::Repair } else { Purpose::Acquire });
        (state, self.provisioning())
    }

    /// The state of a group whose VMs have been asked for. A repair stays one until they run.
    pub(super) fn arriving(&self, live: &Live) -> State {
        if self.between(live) == State::Rebuilding { State::Rebuilding } else { State::Provisioning }
    }

    /// The state of a group that is between two sets of VMs. Users can edit the memory, so it is a rebuild only if
    /// the status that we last wrote agrees.
    pub(super) fn between(&self, live: &Live) -> State {
        let was_granted = State::reported(self.pass, &live.id).is_some_and(State::was_granted);
        if was_granted && self.notes.repairing.is_some() { State::Rebuilding } else { State::Waiting }
    }
}
