//! `TpuNode`: a node of the Cloud TPU API, asked for directly or through a queued resource.
//!
//! Google changes only a node's [`settings`] in place. All else is its [`build`], so a repair and an edit are the same
//! two moves: delete what is there, see it gone, and ask again. [`course`] says whether to make them, and [`decide`]
//! makes the next one.

mod build;
mod claims;
mod course;
mod decide;
mod flex_start;
mod goal;
mod import;
mod live;
mod observe;
mod order;
mod references;
mod requests;
mod settings;
mod stage;
mod state;
mod status;

use slicekeeper_api::TpuNode;
use slicekeeper_wire::{Resource, ResourceId};

use self::goal::Goal;
use self::observe::Observed;
use self::state::State;
use crate::policy::RequiredGrant;
use crate::reconcile::{Blocker, Claim, ClaimIndex, Context, Decision, Entry, Halt, Input, Reconciler, Removal};

impl Reconciler for TpuNode {
    type Goal = Goal;
    type Observed = Observed;
    type State = State;

    fn resolve(input: &Input<Self>, ctx: &Context) -> Result<Goal, Halt> {
        Goal::resolve(input, ctx)
    }

    fn observe(input: &Input<Self>, goal: &Goal, ctx: &Context) -> Result<Observed, Halt> {
        Observed::read(input, goal, ctx)
    }

    fn required_grants(goal: &Goal, observed: &Observed) -> Vec<RequiredGrant> {
        claims::required_grants(goal, observed)
    }

    fn entries(input: &Input<Self>, goal: &Goal, observed: &Observed, state: &State) -> Vec<Entry> {
        claims::entries(input, goal, observed, state)
    }

    fn remembered_claims(input: &Input<Self>) -> Vec<Claim> {
        claims::remembered(input).into_iter().collect()
    }

    fn decide(input: &Input<Self>, goal: &Goal, observed: &Observed, claim_index: &dyn ClaimIndex) -> Decision<Self> {
        decide::decide(input, goal, observed, claim_index)
    }

    fn repair_obstacle(input: &Input<Self>, observed: &Observed) -> Option<Blocker> {
        let state = input.state();
        let is_lost =
            observed.live.as_ref().is_none_or(live::Live::is_dead) && (state.ran.is_some() || state.repairing);
        let obstacle = observed.next().and_then(|order| order.check.as_ref()).err();
        obstacle.filter(|blocker| is_lost && blocker.may_be_invalid_spec()).cloned()
    }

    fn remains(input: &Input<Self>, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
        Ok(observe::places(input, &goal::id(input)?, ctx)?.into_iter().collect())
    }

    fn remove(
        _: &Input<Self>,
        id: &ResourceId,
        resource: &Resource,
        _: &Context,
        _: &dyn ClaimIndex,
    ) -> Result<Removal, Halt> {
        Ok(match resource {
            Resource::QueuedResource(request) => requests::remove_request(id, request),
            Resource::TpuNode(node) => requests::remove_node(id, node),
            // Only an edited state lists anything else.
            _ => Removal::Leave("a TpuNode does not make it".to_owned()),
        })
    }
}
