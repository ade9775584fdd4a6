//! The life cycle of one replica.
//!
//! ```text
//!  vacant ──build──> requested ──> starting ──> active ──> finished (flex-start)
//!    ^                 │    ^                    │   ^
//!    │                 │    └─fill── empty <─────┤   └── recovering (Google repairs)
//!    │                 │                 repair  failed
//!    └─────────────────┴── replace: an edit or a fallback, as `updatePolicy` allows
//! ```
//!
//! No state is stored: each reconcile reads it from the group, and takes the one step that leads on from there.

use jiff::Timestamp;
use slicekeeper_api::{Cause, TpuSlice};
use slicekeeper_wire::{Verb, Write};

use super::blueprint::{Blueprint, Progress};
use super::flex_start::Remainder;
use super::goal::Goal;
use super::health::{self, Health};
use super::live::Live;
use super::observe::{Observed, Replica};
use super::state::{Notes, Promise};
use super::status::SliceState;
use super::{compare, requests};
use crate::capacity::Queue;
use crate::capacity::blocks::PlacementState;
use crate::reconcile::{Blocker, ClaimIndex, Decision, Input, Outcome, Own, Purpose};

pub(super) struct Life<'a> {
    pub(super) input: &'a Input<'a, TpuSlice>,
    pub(super) goal: &'a Goal,
    pub(super) observed: &'a Observed,
    pub(super) replica: &'a Replica,
    /// The line for the reservation of the replica's choice.
    pub(super) queue: Option<&'a Queue<'a>>,
    pub(super) decision: &'a mut Decision<TpuSlice>,
    pub(super) claim_index: &'a dyn ClaimIndex,
    pub(super) notes: Notes,
    pub(super) placement_state: PlacementState,
    /// The fallback clock, which stops unless [`wait`](Self::wait) winds it again.
    pub(super) waited_since: Option<Timestamp>,
    /// Why an edit that `updatePolicy` allows is not being applied.
    pub(super) edit_waits: Option<Blocker>,
}

impl<'a> Life<'a> {
    pub(super) fn advance(&mut self) -> (SliceState, Outcome) {
        let replica = self.replica;
        match &replica.site {
            _ if replica.done => self.finish(),
            Own::Absent => self.build(),
            Own::Unsettled => self.creating(),
            Own::Foreign(conflict) => (SliceState::Waiting, Outcome::Blocked(conflict.clone())),
            Own::Adoptable(live) => self.adopt(live),
            Own::Made(live) | Own::Adopted(live) => self.replace(live).unwrap_or_else(|| self.tend(live)),
        }
    }

    fn tend(&mut self, live: &Live) -> (SliceState, Outcome) {
        self.keep_promise(live);
        self.notes.finished &= live.vm_count() == 0;
        if let Some(interrupted) = self.heed_hosts(live) {
            return interrupted;
        }
        match (&live.health, &live.expiry) {
            (Health::Active, _) => self.await_disks(live).unwrap_or_else(|| self.run(live)),
            (Health::Starting, _) => (self.arriving(live), self.provisioning()),
            (_, Some(expiry)) => (SliceState::Waiting, self.give_up(live, expiry)),
            (Health::Draining, _) => self.drain(live),
            (Health::Requested(refusal), _) => (self.arriving(live), self.await_grant(live, refusal.as_ref())),
            (Health::Recovering(fault), _) => {
                (SliceState::Reactivating, Outcome::Degraded(fault.clone().remedy("wait for Google")))
            }
            (Health::Stopping(stop), _) => (SliceState::Stopping, Outcome::Degraded(stop.clone())),
            (Health::Stopped(stop), _) => (SliceState::Stopped, Outcome::Degraded(stop.clone())),
            (Health::Failed(fault), _) => self.repair(live, fault),
            (Health::Empty, _) if self.notes.repairing.is_some() => self.refill(live),
            (Health::Finished, _) if !self.goal.choice(self.replica.position).renews() => self.finish(),
            (Health::Empty, _) if self.replica.remainder != Remainder::Whole => {
                self.repair(live, &health::lost(&live.id))
            }
            (Health::Empty | Health::Finished, _) => self.fill(live),
        }
    }

    /// Makes what costs nothing at once, and asks for the hardware when the reservation and the queue allow it.
    fn build(&mut self) -> (SliceState, Outcome) {
        let (replica, hosts) = (self.replica, self.goal.shape.hosts());
        let (id, named) = (&replica.next_id, !self.input.object.spec.instance_names.is_empty());
        (self.notes.repairing, self.notes.finished) = (None, false);
        let prepared = self.prepare();
        let blueprint = match self.admit().and_then(|blueprint| self.settle().map(|_| blueprint)) {
            Ok(blueprint) => blueprint,
            Err(blocker) => return (SliceState::Waiting, self.wait(Outcome::Blocked(blocker))),
        };
        self.notes.emptied = named;
        self.notes.run_ends = replica.remainder.end();
        if prepared {
            let write = requests::insert_group(self.input, id, blueprint, &replica.offer.zones, hosts);
            let was_granted = SliceState::reported(self.input, id).is_some_and(SliceState::was_granted);
            let purpose =
                if was_granted || replica.remainder.end().is_some() { Purpose::Rebuild } else { Purpose::Acquire };
            self.decision.step(purpose, write, format!("creating group {} for {}", id.name(), vms(hosts)));
        }
        self.creating()
    }

    fn creating(&mut self) -> (SliceState, Outcome) {
        let id = &self.replica.next_id;
        let outcome = match self.input.failure(id).map(|failure| failure.blocker(id)) {
            Some(refusal) if self.replica.offer.supply.is_some() => Outcome::Blocked(refusal),
            Some(refusal) => Outcome::Blocked(refusal.without_reservation()),
            None => self.provisioning(),
        };
        let slice_state = if self.input.may_acquire() { SliceState::Provisioning } else { SliceState::Waiting };
        (slice_state, self.wait(outcome))
    }

    /// Asks for the VMs of a group that is empty and up to date: a new one with named VMs, or a run to be renewed.
    fn fill(&mut self, live: &Live) -> (SliceState, Outcome) {
        if let Err(blocker) = self.admit() {
            return (SliceState::Waiting, self.wait(Outcome::Blocked(blocker)));
        }
        self.notes.finished = false;
        if live.rest.is_some() && live.health == Health::Finished {
            let note = format!("deleting group {} after its run, to ask for a whole one", live.id.name());
            self.decision.step(Purpose::Replace, Write::delete(&live.id), &note);
            return (SliceState::Replacing, Outcome::Working(note));
        }
        if live.group.size() > 0 {
            self.empty(live, Purpose::Release, "after its run");
        } else {
            self.request_vms(live, Purpose::Acquire);
        }
        self.creating()
    }

    /// A request keeps its place with Google however long it waits. Only a fallback or an edit withdraws it.
    fn await_grant(&mut self, live: &Live, refusal: Option<&Blocker>) -> Outcome {
        let is_queued = refusal.is_none() && live.terms.max_run().is_some() && !self.input.is_changing(&live.id);
        let outcome = match refusal {
            Some(refusal) if self.notes.repairing.is_some() => Outcome::Degraded(refusal.clone()),
            Some(refusal) => Outcome::Blocked(refusal.clone()),
            None if live.terms.max_run().is_some() => {
                self.or_rebuilding(format!("{} is in Google's flex-start queue", live.id.name()))
            }
            None => self.provisioning(),
        };
        if is_queued { self.run_clock(outcome) } else { self.wait(outcome) }
    }

    fn run(&mut self, live: &Live) -> (SliceState, Outcome) {
        // The first Ready lists the hosts. After that, a list that lags takes nothing back.
        let was_active = SliceState::reported(self.input, &live.id).is_some_and(SliceState::is_active);
        if live.vms_lag && live.made && !was_active {
            return (self.arriving(live), self.provisioning());
        }
        self.placement_state.restored();
        let (repairs, reset) = self.notes.repairs.on_health(self.input.now);
        reset.into_iter().for_each(|time| self.decision.wake_at(time));
        let Notes { choice, promise, run_ends, .. } = std::mem::take(&mut self.notes);
        self.notes = Notes { repairs, choice, promise, run_ends, ..Notes::default() };
        (SliceState::active(live), Outcome::Ready(String::new()))
    }

    /// VMs are on their way out: for an edit, for a repair, or because someone else is deleting them.
    fn drain(&mut self, live: &Live) -> (SliceState, Outcome) {
        let (name, reported) = (live.id.name(), SliceState::reported(self.input, &live.id));
        let releasing = self.or_rebuilding(format!("{name} is releasing its VMs"));
        match reported {
            _ if self.input.operations.running.get(&live.id) == Some(&Verb::Delete) => {
                (SliceState::Replacing, releasing)
            }
            Some(SliceState::Replacing) => (SliceState::Replacing, releasing),
            Some(slice_state) if slice_state.had_vms() && !self.notes.emptied => {
                let fault = Blocker::new(Cause::SliceFailed, format!("the VMs of {name} are being deleted"));
                (SliceState::Failed, Outcome::Degraded(fault))
            }
            _ => (self.between(live), releasing),
        }
    }

    /// The empty group stays, as the record that the run took place.
    pub(super) fn finish(&mut self) -> (SliceState, Outcome) {
        self.notes = Notes { finished: true, choice: self.notes.choice, ..Notes::default() };
        let message = format!("the flex-start run of {} has ended", self.replica.next_id.name());
        let remedy = "for another run, scale to 0 and back, or set capacity.flexStart.renew";
        (SliceState::Finished, Outcome::Blocked(Blocker::new(Cause::RunFinished, message).remedy(remedy)))
    }

    /// Nothing more can come from a reservation that has ended, so a request that is still open is withdrawn.
    fn give_up(&mut self, live: &Live, expiry: &Blocker) -> Outcome {
        (self.notes.repairing, self.notes.promise) = (None, None);
        self.placement_state.restored();
        if matches!(live.health, Health::Requested(_)) && expiry.cause == Cause::ReservationExpired {
            self.empty(live, Purpose::Release, "since its reservation has ended");
        }
        self.wait(Outcome::Blocked(expiry.clone()))
    }

    fn adopt(&mut self, live: &Live) -> (SliceState, Outcome) {
        let mismatch = compare::for_adoption(self.replica.differences.clone(), live);
        let unresolved =
            self.goal.choice(self.replica.position).source.as_ref().err().or(self.goal.metadata.as_ref().err());
        let mismatch = (!mismatch.is_empty()).then(|| mismatch.against_adoption(&live.id));
        if let Some(blocker) = self.observed.denial.as_ref().or(unresolved).cloned().or(mismatch) {
            return (SliceState::Waiting, Outcome::Blocked(blocker));
        }
        self.decision.adopt(&live.id);
        self.tend(live)
    }

    /// Deletes an outdated group, so that a later reconcile finds the site vacant. `None` leaves the group as it is.
    fn replace(&mut self, live: &Live) -> Option<(SliceState, Outcome)> {
        let replica = self.replica;
        if !replica.replaceable {
            let kept = format!("{} was adopted, and is replaced only under deletionPolicy: Delete", live.id.name());
            self.edit_waits = live.is_kept(self.input).then(|| Blocker::new(Cause::AdoptionMismatch, kept));
            return None;
        }
        let prepared = self.prepare();
        if live.vm_count() > 0 {
            // Hardware is given up only when all is in place for its successor.
            self.edit_waits = self.admit().and_then(|_| self.settle()).err();
            if self.edit_waits.is_some() || !prepared {
                return None;
            }
        } else if let Some(invalid_spec) = replica.preflight().err().filter(|blocker| blocker.cause.needs_edit()) {
            return Some((SliceState::Waiting, self.wait(Outcome::Blocked(invalid_spec))));
        }
        let note = format!("deleting group {} to change {}", live.id.name(), replica.differences);
        self.decision.step(Purpose::Replace, Write::delete(&live.id), &note);
        // An edit of a run that is being repaired buys no more than the repair would.
        let waiting = replica.run_end.filter(|_| matches!(live.health, Health::Requested(_)));
        let Notes { choice, promise, .. } = std::mem::take(&mut self.notes);
        self.notes = Notes { choice, promise, run_ends: replica.remainder.end().or(waiting), ..Notes::default() };
        let slice_state = if live.health == Health::Active { SliceState::active(live) } else { SliceState::Replacing };
        Some((slice_state, Outcome::Working(note)))
    }

    /// Makes the template and the policy, unless the spec has to change first. True once both can be used.
    pub(super) fn prepare(&mut self) -> bool {
        if self.replica.pending.as_ref().is_some_and(|it| it.path().is_none()) {
            return false;
        }
        let Ok(blueprint) = &self.replica.blueprint else { return false };
        let is_invalid = self.replica.offer.preflight.as_ref().is_err_and(|blocker| blocker.cause.needs_edit());
        for part in blueprint.parts().filter(|_| !is_invalid) {
            let shared = self.decision.steps.iter().any(|step| step.write.target == part.id);
            if let (Progress::Missing(write), false) = (&part.progress, shared) {
                self.decision.step(Purpose::Prepare, (**write).clone(), format!("creating {}", part.id));
            }
        }
        blueprint.parts().all(|part| matches!(part.progress, Progress::Usable))
    }

    /// Passes preflight and the queue. From then on the chips are promised to this replica.
    fn admit(&mut self) -> Result<&'a Blueprint, Blocker> {
        let (replica, chips) = (self.replica, self.goal.shape.chips());
        let blueprint = replica.preflight().inspect_err(|blocker| {
            self.notes.promise.take_if(|_| blocker.cause.needs_edit());
        })?;
        self.queue.map_or(Ok(()), |queue| queue.turn(&replica.next_id))?;
        self.notes.promise = replica.offer.supply.as_ref().map(|it| Promise { reservation: it.id.clone(), chips });
        Ok(blueprint)
    }

    /// A group that has or awaits VMs keeps its chips even if someone deletes it.
    fn keep_promise(&mut self, live: &Live) {
        if live.group.size() > 0 && live.health != Health::Draining && !self.replica.replaceable {
            self.notes.promise =
                live.supply.as_ref().map(|it| Promise { reservation: it.id.clone(), chips: live.shape.chips() });
        }
    }

    pub(super) fn empty(&mut self, live: &Live, purpose: Purpose, why: &str) {
        self.notes.emptied = true;
        self.decision.step(
            purpose,
            Write::resize_group(&live.id, 0),
            format!("emptying group {} {why}", live.id.name()),
        );
    }

    pub(super) fn request_vms(&mut self, live: &Live, purpose: Purpose) {
        self.notes.emptied = false;
        self.notes.run_ends.take_if(|_| live.rest.is_none());
        let write = requests::fill(&self.input.object.spec, &live.id, live.shape.hosts());
        self.decision.step(
            purpose,
            write,
            format!("asking for the {} of group {}", vms(live.shape.hosts()), live.id.name()),
        );
    }

    /// One message serves from the first write until Ready, so that a plain create writes its status twice.
    pub(super) fn provisioning(&self) -> Outcome {
        self.or_rebuilding(format!("provisioning {}", self.replica.next_id.name()))
    }

    fn or_rebuilding(&self, doing: String) -> Outcome {
        match self.notes.repairing {
            Some(cause) => {
                let after = if cause == Cause::UnderMaintenance { "maintenance" } else { "a fault" };
                let message = format!("{} is being rebuilt after {after}", self.replica.next_id.name());
                Outcome::Degraded(Blocker::new(cause, message).remedy("wait for the rebuild"))
            }
            None => Outcome::Working(doing),
        }
    }
}

fn vms(count: u32) -> String {
    format!("{count} VM{}", if count == 1 { "" } else { "s" })
}
