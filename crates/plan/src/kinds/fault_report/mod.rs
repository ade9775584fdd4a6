//! `FaultyHostReport`: tells Google once that the host of a VM is faulty.
//!
//! The host is then gone for days, so the VM's operations are the state of whether the report was sent.

mod decide;
mod observe;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use slicekeeper_api::{FaultyHostReport, PolicyAction};
use slicekeeper_wire::ResourceId;

use self::observe::Observed;
use super::one_shot::Goal;
use crate::capacity::blocks::OutageKind;
use crate::policy::RequiredGrant;
use crate::reconcile::{self, ClaimIndex, Context, Entry, Halt, Reconciler};

type Input<'a> = reconcile::Input<'a, FaultyHostReport>;
type Decision = reconcile::Decision<FaultyHostReport>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The report is about to be sent, and counts against the cap already.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    sending: bool,
}

impl Reconciler for FaultyHostReport {
    type Goal = Goal;
    type Observed = Option<Observed>;
    type State = State;

    const ACTS_ONCE: bool = true;

    fn resolve(input: &Input, ctx: &Context) -> Result<Goal, Halt> {
        Goal::resolve(input, &input.object.spec.reservation_ref, PolicyAction::ReportHost, ctx)
    }

    fn observe(input: &Input, goal: &Goal, ctx: &Context) -> Result<Self::Observed, Halt> {
        goal.open().map(|target| Observed::read(input, target, ctx)).transpose()
    }

    fn required_grants(goal: &Goal, _: &Self::Observed) -> Vec<RequiredGrant> {
        goal.required_grants()
    }

    fn entries(input: &Input, _: &Goal, observed: &Self::Observed, state: &State) -> Vec<Entry> {
        let is_next = state.sending && !input.object.spec.suspend && input.now < input.object.spec.not_after;
        let in_flight = observed.iter().filter(|it| it.is_in_flight(input) || (is_next && it.operation.is_none()));
        in_flight.map(|it| OutageKind::Reported(it.report()).on(&it.layout.reservation)).collect()
    }

    fn decide(input: &Input, goal: &Goal, observed: &Self::Observed, claim_index: &dyn ClaimIndex) -> Decision {
        match (goal, observed) {
            (Goal::Offline(target), _) => decide::offline(input, target.as_ref()),
            (_, Some(observed)) => decide::decide(input, observed, claim_index),
            (_, None) => super::one_shot::repeat(input),
        }
    }

    fn remains(_: &Input, _: &Context) -> Result<Vec<ResourceId>, Halt> {
        Ok(Vec::new())
    }
}
