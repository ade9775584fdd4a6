//! The numbers of the projects that share a reservation, since Google lists them by number.

use std::collections::BTreeMap;

use slicekeeper_wire::Project;

use super::goal::Goal;
use super::state::State;
use crate::capacity::project_number;
use crate::model::Halt;
use crate::reconcile::Context;

/// Project numbers by id, where they are known.
#[derive(Default)]
pub(super) struct Numbers(pub(super) BTreeMap<Project, Project>);

impl Numbers {
    /// A number never changes, so each project is read once. One that could not be read is tried again only while the
    /// count of `listed` projects is off.
    pub(super) fn read(goal: &Goal, listed: usize, state: &State, ctx: &Context) -> Result<Self, Halt> {
        let mut numbers: BTreeMap<_, _> =
            state.shared.iter().filter_map(|(id, number)| Some((id.clone(), number.clone()?))).collect();
        let Some(wanted) = &goal.share_with else { return Ok(Self(numbers)) };
        let is_worth_reading = |id: &&Project| {
            !id.is_number() && state.shared.get(*id).is_none_or(|number| number.is_none() && listed != wanted.len())
        };
        // All reads are started before any is awaited.
        let answers: Vec<_> = wanted.iter().filter(is_worth_reading).map(|id| (id, project_number(id, ctx))).collect();
        for (id, answer) in answers {
            numbers.extend(answer?.map(|number| (id.clone(), number)));
        }
        Ok(Self(numbers))
    }

    /// The id for a project that Google lists, if it is known.
    pub(super) fn spell(&self, listed: &str) -> String {
        self.0.iter().find(|(_, number)| number.as_str() == listed).map_or(listed, |(id, _)| id.as_str()).to_owned()
    }

    pub(super) fn of_spec(&self, goal: &Goal) -> BTreeMap<Project, Option<Project>> {
        let ids = goal.share_with.iter().flatten().filter(|project| !project.is_number());
        ids.map(|id| (id.clone(), self.0.get(id).cloned())).collect()
    }
}
