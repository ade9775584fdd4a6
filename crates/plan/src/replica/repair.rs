//! Faults that Google does not put right. A group is emptied and filled again, just as it was built. Anything else is
//! deleted, seen gone, and asked for again. The chips never leave the replica, so neither half waits in line.

use slicekeeper_api::{Cause, Repair};

use super::backend::Backend;
use super::budget::{Repairs, Verdict};
use super::flex_start::Remainder;
use super::hardware::Hardware;
use super::life_cycle::Cycle;
use crate::model::{Blocker, Event, Halt, Outcome, Purpose, in_seconds};

impl<B: Backend> Cycle<'_, '_, B> {
    pub(super) fn repair(&mut self, hardware: &Hardware<B::Details>, fault: &Blocker) -> Result<Outcome, Halt> {
        if let Remainder::Nothing(why) = self.replica.remainder {
            self.state.let_go();
            self.state.releasing = false;
            let remedy = format!("it is not repaired, since {why}; for another run, set slicekeeper.dev/rebuild-at");
            return Ok(Outcome::Blocked(fault.clone().remedy(remedy)));
        }
        // An attempt that a crash cut short, or whose write Google refused, goes on without being counted again.
        let has_begun =
            self.state.repairing.is_some() && (self.state.releasing || self.input.failure(&hardware.id).is_some());
        if let Err(outcome) = if has_begun { self.readmit() } else { self.begin_repair(fault) } {
            return Ok(outcome);
        }
        if hardware.is_reusable && hardware.asked == 0 {
            return self.refill(hardware);
        } else if hardware.is_reusable {
            self.empty(hardware, self.repair_purpose().unwrap_or(Purpose::Rebuild), "to rebuild it");
        } else {
            self.delete_for_repair(hardware)?;
        }
        Ok(Outcome::Degraded(fault.clone().remedy("wait for the rebuild")))
    }

    pub(super) fn repair_vanished(&mut self) -> Outcome {
        let fault = Blocker::new(Cause::NotFound, format!("{} has been deleted", self.replica.next().id.name()));
        match self.begin_repair(&fault) {
            Ok(()) => self.build(),
            Err(outcome) => outcome,
        }
    }

    /// The second half of a repair.
    pub(super) fn refill(&mut self, hardware: &Hardware<B::Details>) -> Result<Outcome, Halt> {
        if matches!(self.replica.remainder, Remainder::Nothing(_)) {
            return Ok(self.finish());
        }
        if let Err(outcome) = self.readmit() {
            return Ok(outcome);
        }
        match hardware.is_reusable {
            true => self.request_vms(hardware, self.repair_purpose().unwrap_or(Purpose::Rebuild)),
            false => self.delete_for_repair(hardware)?,
        }
        Ok(self.provisioning())
    }

    /// What Google has given up on holds quota, and is never tried again by itself.
    pub(super) fn retry(&mut self, hardware: &Hardware<B::Details>, failure: &Blocker) -> Result<Outcome, Halt> {
        if failure.cause.needs_edit() {
            return Ok(self.wait(Outcome::Blocked(failure.clone())));
        }
        // Capacity and quota can come at any time, so the budget for repairs does not apply.
        let budget =
            Repair { max_attempts: Some(B::RETRIES), ..self.input.object.repair().cloned().unwrap_or_default() };
        let retries = self.state.retries;
        let verdict = if self.state.releasing {
            Verdict::Rebuild(retries)
        } else {
            retries.on_fault(Some(&budget), failure, self.input.now)
        };
        let outcome = match verdict {
            Verdict::Refused(refusal) if refusal.cause == Cause::RepairExhausted => {
                Outcome::Blocked(failure.clone().remedy("to try once more, set slicekeeper.dev/rebuild-at"))
            }
            verdict => match self.spend(verdict, failure) {
                Ok(retries) => {
                    self.state.retries = retries;
                    let purpose = self.repair_purpose().unwrap_or(Purpose::Replace);
                    self.delete(hardware, purpose, "to free its quota and ask again")?;
                    self.troubled(failure.clone())
                }
                Err(Outcome::Degraded(failure)) => self.troubled(failure),
                Err(outcome) => outcome,
            },
        };
        Ok(self.wait(outcome))
    }

    /// Why a step is taken, if a repair is under way.
    pub(super) fn repair_purpose(&self) -> Option<Purpose> {
        let restores = self.replica.next().restores || self.replica.hardware().is_some_and(|it| it.is_reusable);
        self.state.repairing.map(|_| if restores { Purpose::Repair } else { Purpose::Rebuild })
    }

    fn begin_repair(&mut self, fault: &Blocker) -> Result<(), Outcome> {
        let verdict = self.state.repairs.on_fault(self.input.object.repair(), fault, self.input.now);
        (self.state.repairs, self.state.repairing) = (self.spend(verdict, fault)?, Some(fault.cause));
        Ok(())
    }

    /// The new count, if another attempt can be made now.
    fn spend(&mut self, verdict: Verdict, fault: &Blocker) -> Result<Repairs, Outcome> {
        match verdict {
            Verdict::Refused(refusal) => {
                self.state.let_go();
                Err(Outcome::Blocked(refusal))
            }
            Verdict::WaitUntil(due) => {
                self.decision.wake_at(due);
                Err(Outcome::Degraded(
                    fault.clone().remedy(format!("wait: it is asked for again at {}", in_seconds(due))),
                ))
            }
            Verdict::Rebuild(count) => {
                self.readmit()?;
                let reason = if B::DELETION_IS_FAULT { fault.cause.into() } else { "Rebuilding" };
                self.tell(Event::warning(reason, &fault.message));
                Ok(count)
            }
        }
    }

    /// It waits only if it has had to give up its chips, or its successor cannot be built.
    fn readmit(&mut self) -> Result<(), Outcome> {
        self.admit().map_err(|blocker| self.wait(Outcome::Blocked(blocker)))
    }

    /// Deletes it once all is there for its successor.
    fn delete_for_repair(&mut self, hardware: &Hardware<B::Details>) -> Result<(), Halt> {
        let replica = self.replica;
        (self.state.releasing, self.state.run_ends) = (true, replica.remainder.end().or(self.state.run_ends));
        // The run that was cut short is over, and the spec asks for the next.
        self.state.run_ends.take_if(|_| replica.remainder == Remainder::Whole);
        if self.prepare() {
            let applies_an_edit = !replica.differences.is_empty() && replica.as_built.is_none();
            let purpose = self.repair_purpose().filter(|_| !applies_an_edit).unwrap_or(Purpose::Replace);
            self.delete(hardware, purpose, "to replace it")?;
        }
        Ok(())
    }

    pub(super) fn tell(&mut self, event: Event) {
        self.decision.events.push(Event { replica: Some(self.replica.index), ..event });
    }
}
