//! A pool's life on an All Capacity reservation: it is placed, makes way for maintenance, and leaves broken hosts.

use slicekeeper_api::{Cause, ConditionType, TopologyMode};
use slicekeeper_wire::compute::Instance;
use slicekeeper_wire::gke::Status;
use slicekeeper_wire::{Collection, ResourceId, Write};

use super::PoolInput;
use super::busy::Work;
use super::decide::Planner;
use super::goal::Goal;
use super::observe::{Live, Observed, Replica};
use super::state::State;
use crate::capacity::Supply;
use crate::capacity::blocks::{Ask, BoundReplica, PendingReplica, PlacementState, Yields};
use crate::reconcile::{Blocker, Context, Entry, Halt, Outcome, Own, Purpose};

/// Adds what a replica has and asks for. Nothing is read unless the reservation is in All Capacity mode.
pub(super) fn observe(
    input: &PoolInput,
    goal: &Goal,
    supply: &Supply,
    replica: &mut Replica,
    ctx: &Context,
) -> Result<(), Halt> {
    let (ask, id) = (Ask::new(&goal.shape, goal.limits.max), &replica.id);
    let Some(pending) = PendingReplica::new(supply, id, ask, &input.state().placement_state(replica.index)) else {
        return Ok(());
    };
    if let Own::Made(live) | Own::Adopted(live) = &mut replica.site {
        live.bound_replica = bound_replica(goal, supply, id, live, ctx)?;
        if pending.is_placed() && live.work.is_none() && is_stranded(input, goal, live) {
            live.stranded = Some(Work::observe(input, id, &live.groups, ctx)?);
        }
    }
    (replica.reservation, replica.pending) = (pending.path(), Some(pending));
    Ok(())
}

fn bound_replica(
    goal: &Goal,
    supply: &Supply,
    id: &ResourceId,
    live: &Live,
    ctx: &Context,
) -> Result<Option<BoundReplica>, Halt> {
    let is_here = live.reservation_id(goal).as_ref() == Some(&supply.id);
    let Some((layout, path)) = supply.layout().zip(live.bound.as_ref()).filter(|_| is_here) else { return Ok(None) };
    // Its groups stop counting its VMs before these have gone.
    let nodes = live.groups.nodes().max(live.is_stopping().into());
    let mut vms = Vec::new();
    for (group, _) in live.groups.found.iter().filter(|_| nodes > 0 && path.sub_block.is_none()) {
        let all = Collection::instances(goal.names.cluster.project(), &goal.zone);
        vms.extend(Halt::tolerate(ctx.children::<Instance>(&all, group.name()))?.unwrap_or_default());
    }
    let (ask, running) = (Ask::new(&live.shape, live.maximum()), nodes.saturating_mul(live.shape.chips_per_host()));
    Ok(Some(BoundReplica::new(layout, id, path, ask, running, &vms)))
}

/// Whether a pool is of no use on its hosts. `ProvisionOnly` nodes serve even where some of them have failed.
fn is_stranded(input: &PoolInput, goal: &Goal, live: &Live) -> bool {
    let may_move = live.made && live.differences.is_empty() && !live.is_stopping();
    let Some(bound_replica) = live.bound_replica.as_ref().filter(|_| may_move) else { return false };
    if live.groups.is_empty() {
        let cannot_grow =
            input.object.status.as_ref().is_some_and(|it| it.summary.is_true(ConditionType::FailedScaleUp));
        let is_refused = cannot_grow || matches!(live.pool.status, Status::Error | Status::RunningWithError);
        return bound_replica.is_on_broken_hosts() || (is_refused && !bound_replica.has_room());
    }
    goal.topology_mode == TopologyMode::AutoConnect
        && bound_replica.is_on_broken_hosts()
        && live.groups.has_failed_topology()
}

/// Google advises deleting a multi-host pool for its maintenance. One that was made elsewhere could not be brought back.
fn yields(input: &PoolInput, observed: &Observed, live: &Live) -> Yields {
    let can_return = live.made && live.differences.is_empty() && live.shape.is_multi_host();
    match observed.preflight {
        _ if input.object.spec.cloud.suspend => Yields::Refuses,
        Ok(()) if can_return => Yields::Leaves,
        Err(_) if can_return => Yields::Refuses,
        _ => Yields::Stays,
    }
}

fn needs_successor(live: &Live) -> bool {
    live.is_stopping() || live.work.is_some() || matches!(live.stranded, Some(Work::NoObstacle))
}

pub(super) fn entries(input: &PoolInput, observed: &Observed, state: &State) -> Vec<Entry> {
    let mut entries = Vec::new();
    for replica in observed.replicas.iter().chain(&observed.surplus) {
        let (placement_state, live) = (state.placement_state(replica.index), replica.owned());
        let is_wanted = replica.index < observed.replicas.len();
        let builds = live.map_or(matches!(replica.site, Own::Absent | Own::Unsettled), needs_successor);
        if let Some(pending) = replica.pending.as_ref().filter(|_| is_wanted && builds) {
            let moving = live.is_some_and(|live| live.stranded.is_some());
            entries.extend(pending.entries(&placement_state, observed.preflight.is_ok(), moving));
        }
        if let Some((live, bound_replica)) = live.and_then(|live| Some((live, live.bound_replica.as_ref()?))) {
            let (yields, starting) = (yields(input, observed, live), live.groups.target() > live.groups.nodes());
            entries.extend(match is_wanted && !builds {
                true => bound_replica.entries(&placement_state, yields, Some(starting)),
                false => bound_replica.entries(&PlacementState::default(), yields, None),
            });
        }
    }
    entries
}

impl Planner<'_> {
    fn placement_state(&mut self, replica: &Replica) -> &mut PlacementState {
        self.decision.state.seats.entry(replica.index).or_default()
    }

    /// Whether the replica's next pool has its hosts, and they are open.
    pub(super) fn settle(&mut self, replica: &Replica) -> Result<bool, Blocker> {
        let Some((pending, queue)) = replica.pending.as_ref().zip(self.queue.as_ref()) else { return Ok(true) };
        let is_settled =
            pending.settle(queue, self.decision.state.seats.entry(replica.index).or_default(), self.claim_index)?;
        if !is_settled && !self.input.object.spec.cloud.suspend {
            self.decision.wake_at(self.input.now);
        }
        Ok(is_settled)
    }

    /// What the state of its hosts demands of a pool, ahead of its usual life cycle.
    pub(super) fn heed_hosts(&mut self, replica: &Replica, live: &Live) -> Option<Outcome> {
        let (bound_replica, claim_index) = (live.bound_replica.as_ref()?, self.claim_index);
        if live.is_stopping() {
            let placement_state = self.placement_state(replica);
            return bound_replica
                .check_open(placement_state, claim_index)
                .err()
                .filter(|_| placement_state.is_released())
                .map(Outcome::Degraded);
        }
        let report =
            bound_replica.await_report(|group| live.groups.found.iter().any(|(id, _)| id.same_as(group)), claim_index);
        let may_leave = report.is_none() && yields(self.input, self.observed, live) == Yields::Leaves;
        if let Some(blocker) =
            may_leave.then(|| bound_replica.evict(self.placement_state(replica), claim_index)).flatten()
        {
            bound_replica.hand_over(self.placement_state(replica));
            self.delete_to_rebuild(replica, "for maintenance");
            return Some(Outcome::Degraded(blocker));
        }
        if !needs_successor(live) {
            self.placement_state(replica).built();
        }
        if live.pool.status != Status::Provisioning && live.groups.nodes() >= live.minimum() {
            self.placement_state(replica).restored();
        }
        let maintenance = bound_replica.maintenance().filter(|_| !live.groups.is_empty());
        maintenance.map(Outcome::Degraded).or_else(|| self.relocate(replica, live, bound_replica, report))
    }

    fn relocate(
        &mut self,
        replica: &Replica,
        live: &Live,
        bound_replica: &BoundReplica,
        report: Option<String>,
    ) -> Option<Outcome> {
        let (work, name) = (live.stranded.as_ref().filter(|_| self.observed.preflight.is_ok())?, replica.id.name());
        let failed = || Blocker::new(Cause::SliceFailed, format!("pool {name} has failed on a degraded sub-block"));
        if let Some(remedy) =
            report.or(work.allows_removal(self.input, &replica.id, self.claim_index).err().map(|it| it.remedy))
        {
            return Some(Outcome::Degraded(failed().remedy(remedy)));
        }
        let settled = self.settle(replica);
        if bound_replica.stays(self.placement_state(replica)) {
            self.placement_state(replica).built();
            return None;
        }
        if settled == Ok(true) {
            self.delete_to_rebuild(replica, "to build it on healthy hosts");
        }
        Some(settled.map_or_else(Outcome::Blocked, |_| Outcome::Working(format!("moving pool {name}"))))
    }

    /// A policy that would stop the new pool stops this step too.
    fn delete_to_rebuild(&mut self, replica: &Replica, why: &str) {
        self.decision.state.promised.extend((self.goal.limits.min > 0).then_some(replica.index));
        self.decision.state.rebuilding.insert(replica.index);
        self.decision.step(
            Purpose::Rebuild,
            Write::delete(&replica.id),
            format!("deleting pool {} {why}", replica.id.name()),
        );
    }
}
