//! `FaultyHostReport`: tells Google once that the host of a VM is faulty.
//!
//! The host is then gone for days, so the VM's operations are what tells whether the report was sent.

mod decide;
mod observe;
mod state;
#[cfg(test)]
mod tests;

use slicekeeper_api::{FaultyHostReport, PolicyAction};

use self::observe::Observed;
use super::one_shot::Goal;
use crate::allocation::placement::OutageKind;
use crate::allocation::{ClaimIndex, Entry};
use crate::model::Halt;
use crate::policy::RequiredGrant;
use crate::reconcile::{Context, Decision, Input, Reconciler};
use state::State;

impl Reconciler for FaultyHostReport {
    type Goal = Goal;
    type Observed = Option<Observed>;
    type State = State;

    const ACTS_ONCE: bool = true;

    fn resolve(input: &Input<Self>, ctx: &Context) -> Result<Goal, Halt> {
        Goal::resolve(input, &input.object.spec.reservation_ref, PolicyAction::ReportHost, ctx)
    }

    fn observe(input: &Input<Self>, goal: &Goal, ctx: &Context) -> Result<Self::Observed, Halt> {
        goal.open().map(|target| Observed::read(input, target, ctx)).transpose()
    }

    fn required_grants(goal: &Goal, _: &Self::Observed) -> Vec<RequiredGrant> {
        goal.required_grants()
    }

    fn entries(input: &Input<Self>, _: &Goal, observed: &Self::Observed, state: &State) -> Vec<Entry> {
        let is_next = state.sending && input.now < input.object.spec.not_after;
        let in_flight = observed.iter().filter(|it| it.is_in_flight(input) || (is_next && it.operation.is_none()));
        in_flight.map(|it| Entry::outage(&it.layout.reservation, OutageKind::Reported(it.report()))).collect()
    }

    fn withdraw(state: &mut State) {
        state.sending = false;
    }

    fn decide(
        input: &Input<Self>,
        goal: &Goal,
        observed: &Self::Observed,
        _: &Context,
        claim_index: &dyn ClaimIndex,
    ) -> Result<Decision<Self>, Halt> {
        Ok(match (goal, observed) {
            (Goal::Offline(target), _) => decide::offline(input, target.as_ref()),
            (_, Some(observed)) => decide::decide(input, observed, claim_index),
            (_, None) => super::one_shot::repeat(input),
        })
    }
}
