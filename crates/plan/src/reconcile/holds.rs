//! What the controller's own troubles hold back: a read that could not be confirmed, a state that cannot be stored, and
//! another cluster of its installation.

use slicekeeper_api::{ConditionType, names};

use super::guards::only_allow;
use super::{Blocker, Decision, Input, Outcome, Purpose, Reconciler};

pub(super) fn apply<K: Reconciler>(input: &Input<K>, decision: &mut Decision<K>) {
    if let Some(refusal) = &input.operations.unstored {
        without_stored_state(input, decision, refusal);
    }
    if let Some(conflict) = decision.steps.iter().find_map(|step| input.peers.forbids(step.purpose)) {
        decision.steps.retain(|step| input.peers.forbids(step.purpose).is_none());
        if decision.steps.is_empty() {
            decision.events.clear();
            decision.state = input.state().clone();
        }
        explain(&mut decision.outcome, &conflict);
    }
    if let Some(failure) = &input.operations.unconfirmed {
        if decision.steps.extract_if(.., |step| step.purpose != Purpose::Prepare).count() > 0 {
            decision.events.clear();
            explain(&mut decision.outcome, failure);
        }
        decision.adopted.clear();
        decision.state = input.state().clone();
    }
}

/// A repair or a release makes nothing under a new name, so it leaks nothing if the process dies with it unrecorded.
/// Disks are never recorded.
fn without_stored_state<K: Reconciler>(input: &Input<K>, decision: &mut Decision<K>, refusal: &Blocker) {
    let has_finalizer = input.object.meta().finalizers.iter().flatten().any(|it| it == names::FINALIZER);
    let stopped = only_allow(input, decision, |step| {
        has_finalizer && matches!(step.purpose, Purpose::Repair | Purpose::Complete | Purpose::Release)
    });
    if stopped {
        decision.events.clear();
    }
    // A one-shot action repeats its last word for ever.
    let is_final =
        K::ACTS_ONCE && decision.conditions.iter().any(|condition| condition.type_ == ConditionType::Finished);
    if !is_final && (stopped || matches!(decision.outcome, Outcome::Ready(_))) {
        explain(&mut decision.outcome, refusal);
    }
}

/// Says why the object waits, and leaves what it says of its hardware as it is.
fn explain(outcome: &mut Outcome, blocker: &Blocker) {
    match outcome {
        Outcome::Ready(_) | Outcome::ReadyButWaiting(_) => *outcome = Outcome::ReadyButWaiting(blocker.clone()),
        Outcome::Blocked(other) if other.cause.needs_edit() => {}
        Outcome::Working(_) | Outcome::Blocked(_) => *outcome = Outcome::Blocked(blocker.clone()),
        Outcome::Degraded(fault) => {
            fault.message = format!("{}; its repair waits: {}", fault.message, blocker.message);
            fault.remedy.clone_from(&blocker.remedy);
            fault.evidence.extend(blocker.evidence.iter().cloned());
        }
        Outcome::Suspended(_) => {}
    }
}
