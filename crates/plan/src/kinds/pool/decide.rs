//! The next writes for each replica of a pool.

use slicekeeper_api::{Cause, ConditionType, ReservedNodePool};
use slicekeeper_wire::compute::ResourceState;
use slicekeeper_wire::gke::Status;
use slicekeeper_wire::{Write, last_segment};

use super::goal::{self, Goal, Limits};
use super::observe::{Live, Observed, Replica};
use super::state::State;
use super::{PoolInput, edits, growth, health, requests, status};
use crate::capacity::Queue;
use crate::consumer::Rollout;
use crate::reconcile::{Blocker, ClaimIndex, Condition, Decision, Outcome, Own, Purpose};

pub(super) fn decide(
    input: &PoolInput,
    goal: &Goal,
    observed: &Observed,
    claim_index: &dyn ClaimIndex,
) -> Decision<ReservedNodePool> {
    let mut planner = Planner {
        input,
        goal,
        observed,
        claim_index,
        queue: observed.supply.as_ref().map(|supply| supply.queue(claim_index, input.now)),
        rollout: Rollout::new(goal.update_policy, observed.replicas.iter().any(is_between_builds)),
        editing: Vec::new(),
        decision: Decision::new(input, Outcome::Ready(String::new())),
    };
    planner.remember();
    let mut outcomes: Vec<_> = observed.replicas.iter().map(|replica| planner.tend(replica)).collect();
    let ready = outcomes.iter().filter(|outcome| outcome.is_ready()).count();
    outcomes.extend(observed.surplus.iter().rev().map(|replica| planner.retire(replica)));
    planner.retire_policies();

    let Planner { mut decision, queue, editing, .. } = planner;
    decision.state.seats.retain(|index, placement_state| *index < goal.replicas && !placement_state.is_empty());
    decision.status = status::of(input, goal, observed, ready);
    decision.status.queue_position =
        queue.as_ref().and_then(|queue| observed.replicas.iter().filter_map(|replica| queue.place(&replica.id)).min());
    decision.outcome = match Outcome::worst(outcomes) {
        None | Some(Outcome::Ready(_)) => Outcome::Ready(status::ready_message(goal, observed)),
        Some(outcome) => outcome,
    };
    if let Some(fields) = editing.first() {
        decision.conditions.push(Condition::fails(
            ConditionType::UpToDate,
            "Updating",
            format!("changing {fields} in place"),
        ));
    }
    status::add_conditions(input, goal, observed, &mut decision);
    growth::report(input, goal, observed, queue.as_ref(), claim_index, &mut decision);
    decision
}

/// A rollout takes the next replica down only when the last one is back.
fn is_between_builds(replica: &Replica) -> bool {
    replica.owned().is_none_or(|live| {
        let is_up = matches!(live.pool.status, Status::Running | Status::RunningWithError | Status::Reconciling);
        live.is_stopping() || (live.differences.is_empty() && (!is_up || live.groups.nodes() < live.minimum()))
    })
}

pub(super) struct Planner<'a> {
    pub(super) input: &'a PoolInput<'a>,
    pub(super) goal: &'a Goal,
    pub(super) observed: &'a Observed,
    pub(super) claim_index: &'a dyn ClaimIndex,
    pub(super) queue: Option<Queue<'a>>,
    rollout: Rollout,
    /// The fields that are being changed in place, for each pool that has any.
    editing: Vec<String>,
    pub(super) decision: Decision<ReservedNodePool>,
}

impl Planner<'_> {
    fn remember(&mut self) {
        let Self { input, goal, observed, .. } = *self;
        let state = &mut self.decision.state;
        state.cluster = input.object.spec.cluster.is_none().then(|| goal::cluster_ref(&goal.names.cluster));
        edits::remember(goal, &observed.owned().map(|(_, live)| &live.pool).collect::<Vec<_>>(), state);
        // Once the groups show the request, they are its state.
        let is_shown = |live: &Live| live.groups.target() >= live.minimum() && live.differences.is_empty();
        let is_open = |replica: &Replica| goal.limits.min > 0 && !replica.owned().is_some_and(is_shown);
        let runs = |replica: &Replica| replica.owned().is_some_and(|live| live.pool.status == Status::Running);
        state
            .rebuilding
            .retain(|index| observed.replicas.get(*index).is_some_and(|it| it.owned().is_none_or(Live::is_stopping)));
        state.remade.retain(|index, _| observed.replicas.get(*index).is_some_and(|replica| !runs(replica)));
        state.promised.retain(|index| observed.preflight.is_ok() && observed.replicas.get(*index).is_some_and(is_open));
    }

    fn tend(&mut self, replica: &Replica) -> Outcome {
        let tended = match &replica.site {
            Own::Absent => self.create(replica),
            Own::Unsettled => Ok(Outcome::Working(format!("creating pool {}", replica.id.name()))),
            Own::Foreign(blocker) => Err(blocker.clone()),
            Own::Adoptable(live) => self.adopt(replica, live),
            Own::Made(live) | Own::Adopted(live) => {
                Ok(self.heed_hosts(replica, live).unwrap_or_else(|| self.keep(replica, live)))
            }
        };
        tended.unwrap_or_else(Outcome::Blocked)
    }

    fn create(&mut self, replica: &Replica) -> Result<Outcome, Blocker> {
        let Self { goal, observed, .. } = *self;
        let is_promised = observed.supply.as_ref().is_some_and(|supply| supply.request().is_some());
        let needs_hosts = goal.source.binding().is_some_and(|binding| binding.placement.is_some());
        // A pool with no nodes costs nothing, so it is built ahead of a reservation that has yet to start, unless
        // it has to name a sub-block.
        let (limits, wait) = match &observed.preflight {
            Ok(()) => (goal.limits, None),
            Err(blocker) if blocker.cause == Cause::ReservationNotReady && is_promised && !needs_hosts => {
                (Limits { min: 0, ..goal.limits }, Some(Outcome::Blocked(blocker.clone())))
            }
            Err(blocker) => return Err(blocker.clone()),
        };
        if self.prepare_policy()? && self.settle(replica)? {
            if limits.min > 0 {
                self.take_turn(replica)?;
            }
            let pool = requests::pool(goal, &self.input.mark(), replica.reservation.as_ref(), limits);
            let note = format!("creating pool {} with {} to {} nodes", replica.id.name(), limits.min, limits.max);
            let is_rebuilt = self.decision.state.rebuilding.contains(&replica.index);
            let purpose = if is_rebuilt { Purpose::Rebuild } else { Purpose::Acquire };
            self.decision.step(purpose, Write::create_node_pool(&replica.id, &pool), note);
        }
        let refusal = self.input.failure(&replica.id).filter(|_| replica.reservation.is_none());
        let refusal = refusal.map(|failure| Outcome::Blocked(failure.blocker(&replica.id).without_reservation()));
        Ok(wait.or(refusal).unwrap_or_else(|| Outcome::Working(format!("creating pool {}", replica.id.name()))))
    }

    /// Whether the workload policy that a new pool names is there.
    fn prepare_policy(&mut self) -> Result<bool, Blocker> {
        let Some(id) = &self.goal.policy else { return Ok(true) };
        match &self.observed.policy {
            Own::Foreign(blocker) => Err(blocker.clone()),
            Own::Absent if self.decision.steps.iter().all(|step| step.write.target != *id) => {
                let write = Write::insert_policy(id, &requests::policy(self.goal, &self.input.mark()));
                self.decision.step(Purpose::Prepare, write, format!("creating workload policy {}", id.name()));
                Ok(false)
            }
            own => {
                Ok(own.owned().is_some_and(|it| it.status != ResourceState::Creating) && !self.input.is_changing(id))
            }
        }
    }

    fn take_turn(&mut self, replica: &Replica) -> Result<(), Blocker> {
        let Some(queue) = &self.queue else { return Ok(()) };
        self.observed.preflight.clone()?;
        queue.turn(&replica.id)?;
        self.decision.state.promised.insert(replica.index);
        Ok(())
    }

    /// Adoption writes nothing, so even what could be changed in place has to be there already.
    fn adopt(&mut self, replica: &Replica, live: &Live) -> Result<Outcome, Blocker> {
        let mut differences = live.differences.clone();
        for field in edits::fields(&edits::update(self.goal, live, &State::default())) {
            differences.note_if(true, field);
        }
        if let Some(wanted) = live.limits {
            let current = edits::live_limits(&live.pool).map(|it| format!("{} to {}", it.min, it.max));
            differences.compare(
                "minNodes and maxNodes",
                format!("{} to {}", wanted.min, wanted.max),
                current.unwrap_or_default(),
            );
        }
        if !differences.is_empty() {
            return Err(differences.against_adoption(&replica.id));
        }
        self.decision.adopt(&replica.id);
        Ok(Outcome::Working(format!("adopting pool {}", replica.id.name())))
    }

    fn keep(&mut self, replica: &Replica, live: &Live) -> Outcome {
        let health = health::of(self.input, self.goal, &replica.id, live, &self.observed.preflight);
        if live.is_stopping() {
            return health;
        }
        if let Some(outcome) = self.remake(replica, live, &health) {
            return outcome;
        }
        let waits = match self.rebuild(replica, live) {
            Ok(true) => return Outcome::Working(format!("rebuilding pool {}", replica.id.name())),
            rebuilt => rebuilt.err().or(self.edit(replica, live).err()),
        };
        match (health, waits) {
            (Outcome::Ready(_), Some(blocker)) => Outcome::ReadyButWaiting(blocker),
            (Outcome::Working(_), Some(blocker)) => Outcome::Blocked(blocker),
            (health, _) => health,
        }
    }

    /// GKE keeps a pool whose create failed. After a stockout it goes on trying, but after a fault of its own it does
    /// not, so an empty one gets one more try.
    fn remake(&mut self, replica: &Replica, live: &Live, health: &Outcome) -> Option<Outcome> {
        let fault = health.blocker().filter(|fault| fault.cause == Cause::Transient)?;
        let is_dead = live.pool.status == Status::Error && live.groups.is_empty() && live.groups.target() == 0;
        let is_ours = matches!(replica.site, Own::Made(_)) && live.differences.is_empty();
        if !is_dead || !is_ours || self.observed.preflight.is_err() {
            return None;
        }
        let condemned = self.decision.state.remade.entry(replica.index).or_insert_with(|| live.pool.etag.clone());
        if *condemned != live.pool.etag {
            return Some(Outcome::Blocked(fault.clone().remedy("to try once more, set replicas to 0 and back")));
        }
        let note = format!("deleting pool {}, whose create failed, to make it anew", replica.id.name());
        self.decision.step(Purpose::Replace, Write::delete(&replica.id), &note);
        Some(Outcome::Working(note))
    }

    /// Deletes a pool that has to be made anew, if the new one can be built. Says whether it does.
    fn rebuild(&mut self, replica: &Replica, live: &Live) -> Result<bool, Blocker> {
        let Self { goal, observed, .. } = *self;
        let Some(work) = live.work.as_ref().filter(|_| observed.preflight.is_ok()) else { return Ok(false) };
        work.allows_removal(self.input, &replica.id, self.claim_index)?;
        let is_empty = live.groups.is_empty();
        if let Some((queue, supply)) = self.queue.as_ref().zip(observed.supply.as_ref()).filter(|_| !is_empty) {
            let freed = if live.reservation_id(goal).as_ref() == Some(&supply.id) { live.groups.nodes() } else { 0 };
            let chips = |nodes: u32, per_host: u32| nodes.saturating_mul(per_host);
            let needed = chips(goal.limits.min, goal.shape.chips_per_host());
            let more = needed.saturating_sub(chips(freed, live.shape.chips_per_host()));
            queue.shortage_after_promises(more, goal.limits.min.saturating_sub(freed)).map_or(Ok(()), Err)?;
        }
        if !self.prepare_policy()? || !self.settle(replica)? || !self.rollout.may_replace(is_empty) {
            return Ok(false);
        }
        if !is_empty && goal.limits.min > 0 && self.queue.is_some() {
            self.decision.state.promised.insert(replica.index);
        }
        let note = format!("deleting pool {} to rebuild it for: {}", replica.id.name(), live.differences);
        self.decision.step(Purpose::Replace, Write::delete(&replica.id), note);
        Ok(true)
    }

    /// GKE takes one change of a pool at a time, and none while it is busy with the pool itself.
    fn edit(&mut self, replica: &Replica, live: &Live) -> Result<(), Blocker> {
        let (id, name) = (&replica.id, replica.id.name());
        let mut update = edits::update(self.goal, live, self.input.state());
        let limits = live.limits.filter(|limits| Some(*limits) != edits::live_limits(&live.pool));
        let mut fields = edits::fields(&update);
        let has_update = !fields.is_empty();
        fields.extend(limits.map(|_| "minNodes and maxNodes"));
        self.editing.extend((!fields.is_empty()).then(|| fields.join(", ")));
        if matches!(live.pool.status, Status::Provisioning | Status::Reconciling) {
            return Ok(());
        }
        if has_update {
            update.etag = Some(live.pool.etag.clone()).filter(|etag| !etag.is_empty());
            let note = format!("changing {} of pool {name}", edits::fields(&update).join(", "));
            self.decision.step(Purpose::Acquire, Write::update_node_pool(id, &update), note);
            return Ok(());
        }
        let is_short = !live.groups.found.is_empty() && live.groups.target() < live.minimum();
        if is_short && live.bound.is_some() {
            self.take_turn(replica)?;
        }
        if let Some(Limits { min, max }) = limits {
            let scaling = requests::autoscaling(Limits { min, max }, live.pool.autoscaling.location_policy.clone());
            let is_lower = edits::live_limits(&live.pool).is_some_and(|old| min <= old.min && max <= old.max);
            let purpose = if is_lower { Purpose::Release } else { Purpose::Acquire };
            let note = format!("setting pool {name} to between {min} and {max} nodes");
            self.decision.step(purpose, Write::set_autoscaling(id, &scaling), note);
        } else if is_short && live.pool.status != Status::Error {
            // The autoscaler keeps a pool from shrinking below its minimum, but does not grow it up to there.
            let note = format!("growing pool {name} to its minimum of {} nodes", live.minimum());
            self.decision.step(Purpose::Acquire, Write::resize_node_pool(id, live.minimum()), note);
        }
        Ok(())
    }

    fn retire(&mut self, replica: &Replica) -> Outcome {
        let note = format!("deleting pool {}", replica.id.name());
        if let Some(work) = replica.owned().filter(|live| !live.is_stopping()).and_then(|live| live.work.as_ref()) {
            if let Err(blocker) = work.allows_removal(self.input, &replica.id, self.claim_index) {
                return Outcome::Blocked(blocker);
            }
            self.decision.step(Purpose::Release, Write::delete(&replica.id), &note);
        }
        Outcome::Working(note)
    }

    fn retire_policies(&mut self) {
        for id in &self.observed.old_policies {
            let is_named = |live: &Live| last_segment(&live.pool.placement_policy.policy_name) == id.name();
            if !self.observed.owned().any(|(_, live)| is_named(live)) {
                self.decision.step(
                    Purpose::Release,
                    Write::delete(id),
                    format!("deleting workload policy {}", id.name()),
                );
            }
        }
    }
}
