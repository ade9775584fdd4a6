//! A replica's life on an All Capacity reservation: it is placed, makes way for maintenance, and leaves broken hosts.

use slicekeeper_api::{Cause, TpuSlice};
use slicekeeper_wire::Write;

use super::health::Health;
use super::life::Life;
use super::live::Live;
use super::observe::{Observed, Replica};
use super::state::State;
use super::status::SliceState;
use crate::capacity::blocks::{BoundReplica, PendingReplica, PlacementState, Yields};
use crate::reconcile::{Blocker, Entry, Input, Outcome, Own, Purpose};

pub(super) fn entries(input: &Input<TpuSlice>, observed: &Observed, state: &State) -> Vec<Entry> {
    let yields = if input.object.spec.cloud.suspend { Yields::Refuses } else { Yields::Leaves };
    let leaving = |live: &Live| {
        live.bound_replica
            .iter()
            .flat_map(|it| it.entries(&PlacementState::default(), yields, None))
            .collect::<Vec<_>>()
    };
    let mut entries: Vec<_> = observed.surplus.iter().flat_map(|(_, live)| leaving(live)).collect();
    for replica in &observed.replicas {
        let placement_state = state.placement_state(replica.index);
        let (live, pending) = match &replica.site {
            Own::Absent | Own::Unsettled => (None, replica.pending.as_ref()),
            Own::Made(live) | Own::Adopted(live) => {
                (Some(live), replica.pending.as_ref().filter(|_| replica.needs_successor(live)))
            }
            Own::Foreign(_) | Own::Adoptable(_) => continue,
        };
        if let Some(pending) = pending {
            let was_promised = state.of(replica.index).promise.is_some() && !replica.replaceable;
            entries.extend(pending.entries(&placement_state, replica.preflight().is_ok(), was_promised));
            entries.extend(live.into_iter().flat_map(&leaving));
        } else if let Some((live, bound_replica)) = live.and_then(|live| Some((live, live.bound_replica.as_ref()?))) {
            let starting = matches!(live.health, Health::Requested(None) | Health::Starting);
            let yields = if live.is_stopped() && yields == Yields::Leaves { Yields::Stays } else { yields };
            entries.extend(bound_replica.entries(&placement_state, yields, live.expiry.is_none().then_some(starting)));
        }
    }
    entries
}

impl Replica {
    /// Moving builds the group anew from the spec, so it would apply an edit that is meant to wait.
    fn may_move(&self, live: &Live) -> bool {
        let is_placed = self.pending.as_ref().is_some_and(PendingReplica::is_placed);
        is_placed && live.made && self.differences.is_empty() && self.preflight().is_ok()
    }

    /// Its group has no VMs, and is bound to hosts that cannot give it any.
    fn is_displaced(&self, live: &Live) -> bool {
        live.bound_replica.as_ref().filter(|_| self.may_move(live)).is_some_and(|bound_replica| match live.health {
            Health::Empty => bound_replica.is_on_broken_hosts(),
            Health::Requested(Some(_)) => !bound_replica.has_room(),
            _ => false,
        })
    }

    fn needs_successor(&self, live: &Live) -> bool {
        let has_place = self.pending.as_ref().is_some_and(|it| it.is_placed() && it.path().is_some());
        self.replaceable || self.is_displaced(live) || (has_place && live.health == Health::Draining)
    }
}

impl Life<'_> {
    /// Whether the next group has its hosts, and they are open.
    pub(super) fn settle(&mut self) -> Result<bool, Blocker> {
        let Some((pending, queue)) = self.replica.pending.as_ref().zip(self.queue) else { return Ok(true) };
        let is_settled = pending.settle(queue, &mut self.placement_state, self.claim_index)?;
        if !is_settled && !self.input.object.spec.cloud.suspend {
            self.decision.wake_at(self.input.now);
        }
        Ok(is_settled)
    }

    /// What the state of its hosts demands of a group, ahead of its usual life cycle.
    pub(super) fn heed_hosts(&mut self, live: &Live) -> Option<(SliceState, Outcome)> {
        if !self.replica.needs_successor(live) {
            self.placement_state.built();
        }
        let bound_replica = live.bound_replica.as_ref().filter(|_| live.expiry.is_none())?;
        let report = bound_replica.await_report(|group| group.same_as(&live.id), self.claim_index);
        let may_leave = report.is_none()
            && !self.input.object.spec.cloud.suspend
            && live.health != Health::Draining
            && !live.is_stopped();
        if let Some(blocker) =
            may_leave.then(|| bound_replica.evict(&mut self.placement_state, self.claim_index)).flatten()
        {
            // Its chips stay promised, as in a repair.
            self.notes.repairing = Some(Cause::UnderMaintenance);
            self.empty(live, Purpose::Release, "for maintenance");
            return Some((SliceState::Released, Outcome::Degraded(blocker)));
        }
        match &live.health {
            Health::Draining if self.placement_state.is_released() => self.await_hosts(bound_replica),
            Health::Empty => self.await_hosts(bound_replica).or_else(|| self.relocate(live, bound_replica)),
            Health::Requested(_) => self.relocate(live, bound_replica),
            Health::Failed(fault) | Health::Recovering(fault) => match (bound_replica.maintenance(), report) {
                (Some(maintenance), _) => Some((SliceState::Reactivating, Outcome::Degraded(maintenance))),
                (_, Some(remedy)) => Some((SliceState::Failed, Outcome::Degraded(fault.clone().remedy(remedy)))),
                // Google repairs a host in place, which takes days.
                _ => (bound_replica.is_on_broken_hosts() && self.replica.may_move(live))
                    .then(|| self.repair(live, fault)),
            },
            _ => None,
        }
    }

    fn await_hosts(&mut self, bound_replica: &BoundReplica) -> Option<(SliceState, Outcome)> {
        let blocker = bound_replica.check_open(&self.placement_state, self.claim_index).err()?;
        Some(match self.notes.repairing {
            Some(_) => (SliceState::Released, Outcome::Degraded(blocker)),
            None => (SliceState::Waiting, Outcome::Blocked(blocker)),
        })
    }

    /// A template cannot be changed, so the group goes, once its successor has a place and a template.
    fn relocate(&mut self, live: &Live, bound_replica: &BoundReplica) -> Option<(SliceState, Outcome)> {
        if !self.replica.is_displaced(live) {
            return None;
        }
        let settled = self.settle();
        if bound_replica.stays(&self.placement_state) {
            self.placement_state.built();
            return None;
        }
        let outcome = match settled {
            Err(blocker) if self.notes.repairing.is_some() => Outcome::Degraded(blocker),
            Err(blocker) => self.wait(Outcome::Blocked(blocker)),
            Ok(is_settled) => {
                if is_settled && self.prepare() {
                    let note = format!("deleting group {} to build it on healthy hosts", live.id.name());
                    let purpose = if self.notes.repairing.is_some() { Purpose::Rebuild } else { Purpose::Replace };
                    self.decision.step(purpose, Write::delete(&live.id), note);
                }
                self.provisioning()
            }
        };
        Some((self.between(live), outcome))
    }
}
