//! How much a plan may trust the cache that it was made from.

use slicekeeper_api::{Cause, ConditionType};

use super::{Decision, Input, Reconciler, StoredState};
use crate::allocation::{ClaimIndex, ClaimPhase, Entry};
use crate::model::Purpose;

/// How far the cached lists behind a plan have to be confirmed before it is carried out. The controller reads the resources
/// again, one by one, and plans anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reread {
    None,
    /// The plan spends, or turns Ready: confirm the resources whose state can change.
    State,
    /// The plan destroys, takes something to be gone, or names a new cause: confirm every resource that it read.
    Everything,
}

pub(super) fn needed<K: Reconciler>(
    input: &Input<K>,
    decision: &Decision<K>,
    stored: &StoredState<K::State>,
    entries: &[Entry],
    claim_index: &dyn ClaimIndex,
) -> Reread {
    let reported = input.object.summary();
    let cause: Option<Cause> = decision.outcome.blocker().map(|blocker| blocker.cause);
    let new_cause = cause.is_some() && cause != reported.and_then(|summary| summary.pending.as_ref()).map(|p| p.cause);
    let was_ready = reported.is_some_and(|summary| summary.is_true(ConditionType::Ready));
    let forgets = !input.stored.resources.is_subset(&stored.resources);
    // Chips stop counting as promised only once the reservation's own figure is known to include them.
    let holding = |entries: &[Entry]| -> usize {
        entries
            .iter()
            .filter_map(Entry::claim)
            .filter(|it| it.phase == ClaimPhase::Bound && !it.amount.is_zero())
            .count()
    };

    let of_steps = decision.steps.iter().map(|step| match step.purpose {
        // Or a stale list would have parts made for a name that is someone else's.
        Purpose::Prepare if !input.stored.discovered => Reread::State,
        Purpose::Prepare => Reread::None,
        Purpose::Acquire | Purpose::Complete => Reread::State,
        Purpose::Replace | Purpose::Rebuild | Purpose::Repair | Purpose::Release => Reread::Everything,
    });
    let of_report = if new_cause || forgets || !decision.adopted.is_empty() {
        Reread::Everything
    } else if decision.outcome.is_ready() != was_ready || holding(entries) > holding(&claim_index.own()) {
        Reread::State
    } else {
        Reread::None
    };
    of_steps.fold(of_report, Reread::max)
}
