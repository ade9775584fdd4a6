//! `FaultyHostReport`: tells Google once that the host of a VM is faulty.
//!
//! The host is then gone for days, so the VM's operations are the record of whether the report was sent.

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
use crate::pass::{self, Board, Halt, Look, Notice, Reconciled};
use crate::policy::Want;

type Pass<'a> = pass::Pass<'a, FaultyHostReport>;
type Decision = pass::Decision<FaultyHostReport>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The report is about to be sent, and counts against the cap already.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    sending: bool,
}

impl Reconciled for FaultyHostReport {
    type Goal = Goal;
    type Observed = Option<Observed>;
    type Memory = Memory;

    const ACTS_ONCE: bool = true;

    fn resolve(pass: &Pass, look: &Look) -> Result<Goal, Halt> {
        Goal::resolve(pass, &pass.object.spec.reservation_ref, PolicyAction::ReportHost, look)
    }

    fn observe(pass: &Pass, goal: &Goal, look: &Look) -> Result<Self::Observed, Halt> {
        goal.open().map(|target| Observed::read(pass, target, look)).transpose()
    }

    fn wants(goal: &Goal, _: &Self::Observed) -> Vec<Want> {
        goal.wants()
    }

    fn notices(pass: &Pass, _: &Goal, observed: &Self::Observed, memory: &Memory) -> Vec<Notice> {
        let is_next = memory.sending && !pass.object.spec.suspend && pass.now < pass.object.spec.not_after;
        let in_flight = observed.iter().filter(|it| it.is_in_flight(pass) || (is_next && it.operation.is_none()));
        in_flight.map(|it| OutageKind::Reported(it.report()).on(&it.layout.reservation)).collect()
    }

    fn decide(pass: &Pass, goal: &Goal, observed: &Self::Observed, board: &dyn Board) -> Decision {
        match (goal, observed) {
            (Goal::Offline(target), _) => decide::offline(pass, target.as_ref()),
            (_, Some(observed)) => decide::decide(pass, observed, board),
            (_, None) => super::one_shot::repeat(pass),
        }
    }

    fn remains(_: &Pass, _: &Look) -> Result<Vec<ResourceId>, Halt> {
        Ok(Vec::new())
    }
}
