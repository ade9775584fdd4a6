//! `CapacityReservation`: a reservation that is made now, bought for a period, drafted by Google, or only tracked.
//!
//! The four sources differ in how the reservation comes to be. Once it exists they are reported alike.

mod calendar;
mod future;
mod goal;
mod hardware;
mod immediate;
mod import;
mod observe;
mod removal;
mod sharing;
mod standing;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slicekeeper_api::{CapacityReservation, PolicyAction};
use slicekeeper_wire::{Project, Resource, ResourceId};

use crate::capacity::Referenced;
use crate::policy::RequiredGrant;
use crate::reconcile::{self, ClaimIndex, Context, Entry, Halt, Reconciler, Removal};
use goal::{Goal, Origin};
use observe::Observed;

type Input<'a> = reconcile::Input<'a, CapacityReservation>;
type Decision = reconcile::Decision<CapacityReservation>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    #[serde(skip_serializing_if = "Option::is_none")]
    order: Option<calendar::Order>,
    /// The project ids that the reservation was shared with, and their numbers where those could be read.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    shared: BTreeMap<Project, Option<Project>>,
}

impl Reconciler for CapacityReservation {
    type Goal = Goal;
    type Observed = Observed;
    type State = State;

    /// A draft is always made elsewhere.
    fn adopts(&self) -> bool {
        self.spec.cloud.adopt || self.spec.future.is_some()
    }

    fn stated_name(&self) -> Option<&str> {
        self.spec
            .future
            .as_ref()
            .map(|future| &future.name)
            .or(self.spec.cloud.resource_name.as_ref())
            .map(String::as_str)
    }

    fn concerns_referrers(before: &Self, after: &Self) -> bool {
        Referenced::differs(before, after)
    }

    fn resolve(input: &Input, _: &Context) -> Result<Goal, Halt> {
        Goal::resolve(input)
    }

    fn observe(input: &Input, goal: &Goal, ctx: &Context) -> Result<Observed, Halt> {
        Observed::read(input, goal, ctx)
    }

    fn required_grants(goal: &Goal, observed: &Observed) -> Vec<RequiredGrant> {
        let chip_hours = observed.commitment(goal);
        let buys =
            matches!(goal.origin, Origin::Immediate(_) | Origin::Calendar(_)) || chip_hours.wanted > chip_hours.held;
        let reservation = observed.reservation_id.as_ref();
        let reservation = reservation
            .map(|id| RequiredGrant::Reservation { owner: id.project().clone(), name: id.name().to_owned() });
        let action = buys.then_some(RequiredGrant::Action(PolicyAction::CreateReservation));
        action.into_iter().chain(reservation).chain([RequiredGrant::ChipHours(chip_hours)]).collect()
    }

    fn entries(_: &Input, goal: &Goal, observed: &Observed, state: &State) -> Vec<Entry> {
        let Origin::Calendar(booking) = &goal.origin else { return Vec::new() };
        calendar::entry(booking, observed, state).into_iter().collect()
    }

    fn decide(input: &Input, goal: &Goal, observed: &Observed, claim_index: &dyn ClaimIndex) -> Decision {
        let mut decision = Decision::new(input, standing::outcome(input, observed));
        decision.status = status::of(input, goal, observed, claim_index);
        decision.warnings.clone_from(&goal.warnings);
        match &goal.origin {
            Origin::Immediate(wanted) => immediate::decide(input, goal, wanted, observed, &mut decision),
            Origin::Calendar(booking) => calendar::decide(input, goal, booking, observed, claim_index, &mut decision),
            Origin::Future { approved } => future::decide(input, goal, *approved, observed, &mut decision),
            Origin::Existing => {}
        }
        standing::report(input, observed, &mut decision);
        status::report_blocks(observed, &mut decision);
        decision
    }

    fn remains(input: &Input, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
        observe::remains(input, ctx)
    }

    fn remove(
        input: &Input,
        id: &ResourceId,
        resource: &Resource,
        ctx: &Context,
        _: &dyn ClaimIndex,
    ) -> Result<Removal, Halt> {
        removal::decide(input, id, resource, ctx)
    }
}
