//! `ReservationMaintenance`: starts Google's announced maintenance early, a few sub-blocks at a time.
//!
//! ```text
//!  due ──close──> closing ──empty: ask Google──> sent ──> ongoing ──> done
//!   ^───────────────┘ in use again, suspended, stopped or too late
//! ```
//!
//! The stage of a sub-block is read from its maintenance state and its operations, so none is done twice. Closing one
//! is an entry: the queue then keeps its hosts, and under `Evict` the slices on it release themselves.

mod choose;
mod decide;
mod observe;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use slicekeeper_api::{PolicyAction, ReservationMaintenance};
use slicekeeper_wire::ResourceId;

use self::observe::{Observed, Stage};
use super::one_shot::{self, Goal};
use crate::capacity::blocks::{OutageKind, Part};
use crate::ownership::digest;
use crate::policy::RequiredGrant;
use crate::reconcile::{self, ClaimIndex, Context, Entry, Halt, Reconciler};

type Input<'a> = reconcile::Input<'a, ReservationMaintenance>;
type Decision = reconcile::Decision<ReservationMaintenance>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The sub-blocks that it has closed and that are not done, each with the start of the window that was announced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    closed: Vec<(Part, Option<Timestamp>)>,
    /// Those that it has maintained. A window that Google announces for them afterwards is the next one.
    #[serde(skip_serializing_if = "Marks::is_empty")]
    maintained: Marks,
    /// Those whose bad health is no result of their maintenance.
    #[serde(skip_serializing_if = "Marks::is_empty")]
    excused: Marks,
}

/// A set of sub-blocks, by digest, so that all of a reservation's fit in the state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Marks(BTreeSet<String>);

impl Marks {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn has(&self, part: &Part) -> bool {
        !self.is_empty() && self.0.contains(&digest(part, 8))
    }

    fn add(&mut self, part: &Part) {
        self.0.insert(digest(part, 8));
    }
}

impl Reconciler for ReservationMaintenance {
    type Goal = Goal;
    type Observed = Option<Observed>;
    type State = State;

    const ACTS_ONCE: bool = true;

    fn resolve(input: &Input, ctx: &Context) -> Result<Goal, Halt> {
        Goal::resolve(input, &input.object.spec.reservation_ref, PolicyAction::Maintain, ctx)
    }

    /// Ahead of its start it looks once, to find a wrong name early, and then sleeps.
    fn observe(input: &Input, goal: &Goal, ctx: &Context) -> Result<Self::Observed, Halt> {
        let has_looked = input.object.status.as_ref().is_some_and(|status| status.total > 0);
        let sleeps = has_looked && input.object.spec.not_before.is_some_and(|start| input.now < start);
        goal.open().filter(|_| !sleeps).map(|target| Observed::read(input, target, ctx)).transpose()
    }

    fn required_grants(goal: &Goal, _: &Self::Observed) -> Vec<RequiredGrant> {
        goal.required_grants()
    }

    fn entries(input: &Input, _: &Goal, observed: &Self::Observed, state: &State) -> Vec<Entry> {
        let Some(observed) = observed else { return Vec::new() };
        let (goes_on, evicts) = (observed.goes_on(input), observed.may_evict(input));
        let is_closed = |part: &Part| goes_on && state.closed.iter().any(|(closed, _)| closed == part);
        let closures = observed.stages().filter_map(|(it, stage)| match stage {
            Stage::Sent => Some(OutageKind::Closed(it.part.clone())),
            // Nobody is evicted before the operations show that it has not been done.
            Stage::Due | Stage::Closing if is_closed(&it.part) => {
                Some(OutageKind::Closing { part: it.part.clone(), evicts: evicts && stage == Stage::Closing })
            }
            _ => None,
        });
        let due = observed.at(Stage::Due).filter(|it| choose::can_start(it)).map(|it| it.part.clone());
        let planned = (goes_on && evicts).then(|| OutageKind::Planned(due.collect()));
        closures.chain(planned).map(|kind| kind.on(&observed.layout.reservation)).collect()
    }

    fn decide(input: &Input, goal: &Goal, observed: &Self::Observed, claim_index: &dyn ClaimIndex) -> Decision {
        match (goal, observed) {
            (Goal::Over, _) => one_shot::repeat(input),
            (Goal::Offline(target), _) => decide::offline(input, target.as_ref()),
            (Goal::Open(_), observed) => decide::decide(input, observed.as_ref(), claim_index),
        }
    }

    fn remains(_: &Input, _: &Context) -> Result<Vec<ResourceId>, Halt> {
        Ok(Vec::new())
    }
}
