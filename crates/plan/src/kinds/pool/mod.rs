//! `ReservedNodePool`: autoscaled GKE node pools. We set a pool's limits, and its size is the autoscaler's.

mod busy;
mod claims;
mod compare;
mod decide;
mod edits;
mod goal;
mod growth;
mod health;
mod import;
mod observe;
mod requests;
mod seat;
mod state;
mod status;
#[cfg(test)]
mod tests;

use slicekeeper_api::ReservedNodePool;
use slicekeeper_wire::gke::{NodePool, Status};
use slicekeeper_wire::{Resource, ResourceId, Typed, Write};

use crate::policy::RequiredGrant;
use crate::reconcile::{Claim, ClaimIndex, Context, Decision, Entry, Halt, Input, Reconciler, Removal};

type PoolInput<'a> = Input<'a, ReservedNodePool>;

impl Reconciler for ReservedNodePool {
    type Goal = goal::Goal;
    type Observed = observe::Observed;
    type State = state::State;

    fn resolve(input: &PoolInput, ctx: &Context) -> Result<Self::Goal, Halt> {
        Ok(goal::Goal::resolve(input, ctx)?)
    }

    fn observe(input: &PoolInput, goal: &Self::Goal, ctx: &Context) -> Result<Self::Observed, Halt> {
        observe::observe(input, goal, ctx)
    }

    fn required_grants(goal: &Self::Goal, observed: &Self::Observed) -> Vec<RequiredGrant> {
        claims::required_grants(goal, observed)
    }

    fn entries(input: &PoolInput, goal: &Self::Goal, observed: &Self::Observed, state: &Self::State) -> Vec<Entry> {
        [claims::entries(goal, observed, state), seat::entries(input, observed, state)].concat()
    }

    fn remembered_claims(input: &PoolInput) -> Vec<Claim> {
        claims::remembered(input)
    }

    fn decide(
        input: &PoolInput,
        goal: &Self::Goal,
        observed: &Self::Observed,
        claim_index: &dyn ClaimIndex,
    ) -> Decision<Self> {
        decide::decide(input, goal, observed, claim_index)
    }

    fn remains(input: &PoolInput, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
        observe::search(input, &goal::Names::resolve(input, ctx.cache().is_offline())?, ctx)
    }

    fn remove(
        input: &PoolInput,
        id: &ResourceId,
        resource: &Resource,
        ctx: &Context,
        claim_index: &dyn ClaimIndex,
    ) -> Result<Removal, Halt> {
        let Some(pool) = NodePool::of(resource) else { return Ok(Removal::Send(Write::delete(id))) };
        if pool.status == Status::Stopping {
            return Ok(Removal::Underway);
        }
        let groups = observe::Groups::observe(pool, ctx)?;
        Ok(match busy::Work::observe(input, id, &groups, ctx)?.allows_removal(input, id, claim_index) {
            Ok(()) => Removal::Send(Write::delete(id)),
            Err(blocker) => Removal::Wait(blocker),
        })
    }
}
