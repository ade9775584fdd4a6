//! `TpuSlice`: an instance template, a workload policy, and one managed instance group for each replica.
//!
//! Read [`life`] first: it is the life cycle of one replica, and the rest prepares its inputs.
//!
//! | Stage   | Modules |
//! |---------|---------|
//! | resolve | [`goal`] parses the spec |
//! | observe | [`survey`] finds the groups, [`live`], [`health`] and [`stop`] read one, [`flex_start`] says what is left of its run, [`compare`] holds it against the spec, [`rollout`] says if it may go, and [`offer`] and [`blueprint`] whether and from what a new one can be built |
//! | decide  | [`life`], [`repair`], [`seat`] and [`fallback`] for each replica, then [`decide`] and [`status`] for the object |
//! | keep    | [`disks`] for the data that outlives the VMs |
//! | tell    | [`claims`] for the reservation's queue, [`required_grants`] and [`references`] for the policy |

mod blueprint;
mod claims;
mod compare;
mod decide;
mod disks;
mod fallback;
mod flex_start;
mod goal;
mod health;
mod import;
mod life;
mod live;
mod observe;
mod offer;
mod references;
mod repair;
mod requests;
mod required_grants;
mod rollout;
mod seat;
mod state;
mod status;
mod stop;
mod survey;
mod template;
#[cfg(test)]
mod tests;

use slicekeeper_api::TpuSlice;
use slicekeeper_wire::{Resource, ResourceId, Write};

use self::goal::Goal;
use self::observe::Observed;
use self::state::State;
use crate::policy::RequiredGrant;
use crate::reconcile::{Blocker, Claim, ClaimIndex, Context, Decision, Entry, Halt, Input, Reconciler, Removal};

impl Reconciler for TpuSlice {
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
        required_grants::of(goal, observed)
    }

    fn entries(input: &Input<Self>, goal: &Goal, observed: &Observed, state: &State) -> Vec<Entry> {
        claims::of(input, goal, observed, state)
    }

    fn remembered_claims(input: &Input<Self>) -> Vec<Claim> {
        claims::remembered(input)
    }

    fn decide(input: &Input<Self>, goal: &Goal, observed: &Observed, claim_index: &dyn ClaimIndex) -> Decision<Self> {
        decide::decide(input, goal, observed, claim_index)
    }

    fn repair_obstacle(_: &Input<Self>, observed: &Observed) -> Option<Blocker> {
        let rebuilt = observed.replicas.iter().filter(|replica| replica.remainder.end().is_some());
        rebuilt.filter_map(|replica| replica.preflight().err()).find(Blocker::may_be_invalid_spec)
    }

    fn stop_clocks(state: &mut State) {
        state.stop_waiting();
    }

    fn remains(input: &Input<Self>, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
        survey::remains(input, ctx)
    }

    fn unlisted(input: &Input<Self>, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
        disks::remains(input, ctx)
    }

    fn remove(
        input: &Input<Self>,
        id: &ResourceId,
        resource: &Resource,
        _: &Context,
        _: &dyn ClaimIndex,
    ) -> Result<Removal, Halt> {
        Ok(match resource {
            Resource::Disk(disk) => disks::removal(input, id, disk),
            _ => Removal::Send(Write::delete(id)),
        })
    }
}
