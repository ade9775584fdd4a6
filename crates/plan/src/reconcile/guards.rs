//! What holds a decision back, whatever the kind: a policy, a mistake in the spec, `suspend`, a write whose outcome is
//! not known, an operation that is still running, and the backoff after a failure.

use slicekeeper_api::{Cause, ConditionType};
use slicekeeper_wire::{ResourceId, Verb, Write};

use super::ctx::Findings;
use super::{Blocker, ClaimPhase, Condition, Decision, Entry, Input, Outcome, Own, Purpose, Reconciler, Step};

pub(super) fn apply<K: Reconciler>(
    input: &Input<K>,
    mut decision: Decision<K>,
    findings: &Findings,
    denial: Option<Blocker>,
) -> Decision<K> {
    spare_adopted(input, &mut decision, findings);
    if let Some(denial) = denial {
        deny(input, &mut decision, findings, denial);
    }
    if let Some(invalid_spec) = &input.invalid_spec {
        // An earlier spec's limits may be lower than those that a pool has now.
        let allowed = |step: &Step| step.write.verb != Verb::SetAutoscaling;
        only_allow(input, &mut decision, |step| {
            allowed(step) && !matches!(step.purpose, Purpose::Acquire | Purpose::Replace)
        });
        decision
            .conditions
            .insert(0, Condition::fails(ConditionType::UpToDate, invalid_spec.cause, &invalid_spec.message));
        decision.outcome = Outcome::Blocked(invalid_spec.clone());
    }
    if input.object.suspended() && !input.is_deleted() {
        suspend(input, &mut decision);
    }
    explain_failure(input, &mut decision);
    await_unknown(input, &mut decision);
    await_running(input, &mut decision);
    back_off(input, &mut decision);
    super::holds::apply(input, &mut decision);
    decision
}

/// What a denied object may still tell others: what it has, and nothing that would keep anything from them.
pub(super) fn silence<K: Reconciler>(input: &Input<K>, entries: &mut Vec<Entry>, findings: &Findings) {
    let owns = |id: &ResourceId| matches!(findings.get(id), Some(Own::Made(()) | Own::Adopted(())));
    let holds = entries.iter().filter_map(Entry::claim).any(|claim| owns(&claim.holder));
    let established = is_established(input, findings);
    entries.retain(|entry| match entry {
        Entry::Claim(claim) => claim.phase != ClaimPhase::Pending && owns(&claim.holder),
        Entry::Refers(_) => holds,
        _ => established,
    });
}

/// A mark in the cloud shows that an object was let in, also after a restore has wiped its status.
fn is_established<K: Reconciler>(input: &Input<K>, findings: &Findings) -> bool {
    input.is_established() || findings.values().any(|own| *own == Own::Made(()))
}

fn is_on_adopted(step: &Step, findings: &Findings) -> bool {
    matches!(findings.get(&step.write.target), Some(Own::Adopted(()) | Own::Adoptable(())))
}

/// The last line of defence: whatever a kind decides, what others made is deleted only if the spec says so.
fn spare_adopted<K: Reconciler>(input: &Input<K>, decision: &mut Decision<K>, findings: &Findings) {
    let is_spared = |step: &mut Step| {
        let destroys = step.write.verb == Verb::Delete && step.purpose != Purpose::Repair;
        destroys && is_on_adopted(step, findings) && !input.may_delete_adopted()
    };
    if let Some(step) = decision.steps.extract_if(.., is_spared).last() {
        let message = format!("{} was adopted, so it is deleted only under deletionPolicy: Delete", step.write.target);
        let blocker = Blocker::new(Cause::AdoptionMismatch, message);
        decision.outcome = Outcome::Blocked(blocker.remedy("set deletionPolicy: Delete, or take the edit back"));
    }
}

/// A denial stops new spending. What the object made goes on running, is repaired, and can be given up. What it says
/// that it adopted is left alone, since only the state says so.
fn deny<K: Reconciler>(input: &Input<K>, decision: &mut Decision<K>, findings: &Findings, denial: Blocker) {
    if !is_established(input, findings) {
        *decision = Decision::new(input, Outcome::Blocked(denial));
        return;
    }
    let stopped = only_allow(input, decision, |step| {
        matches!(step.purpose, Purpose::Repair | Purpose::Complete | Purpose::Release) && !is_on_adopted(step, findings)
    });
    decision.conditions.push(Condition::fails(ConditionType::WithinPolicy, denial.cause, &denial.message).warning());
    if stopped || matches!(decision.outcome, Outcome::Blocked(_)) {
        decision.outcome = Outcome::Blocked(denial);
    }
}

/// Keeps the steps that are `allowed`, and says whether anything was stopped.
pub(super) fn only_allow<K: Reconciler>(
    input: &Input<K>,
    decision: &mut Decision<K>,
    allowed: impl Fn(&Step) -> bool,
) -> bool {
    let wanted = decision.steps.len();
    decision.steps.retain(allowed);
    let stopped = decision.steps.len() < wanted || !decision.adopted.is_empty();
    decision.adopted.clear();
    if stopped && decision.steps.is_empty() {
        decision.state = input.state().clone();
    }
    stopped
}

fn suspend<K: Reconciler>(input: &Input<K>, decision: &mut Decision<K>) {
    let message = match decision.steps.first() {
        Some(step) => format!("until spec.suspend is unset, it holds back: {}", step.note),
        None => "spec.suspend is set; nothing is changed, and billing goes on".to_owned(),
    };
    if !decision.steps.is_empty() {
        match &mut decision.outcome {
            Outcome::Working(_) => decision.outcome = Outcome::Suspended(message.clone()),
            Outcome::Degraded(blocker) => blocker.remedy = "unset spec.suspend, so that it can be repaired".to_owned(),
            _ => {}
        }
    }
    decision.conditions.push(Condition::holds(ConditionType::Suspended, "Suspended", message));
    decision.steps.clear();
    decision.events.clear();
    decision.state = input.state().clone();
}

/// A write that keeps failing is the reason for the wait, unless the kind has named a better one.
fn explain_failure<K: Reconciler>(input: &Input<K>, decision: &mut Decision<K>) {
    let repeats =
        |id: &ResourceId, verb| decision.steps.iter().any(|step| step.write.target == *id && step.write.verb == verb);
    let Some((id, failure)) =
        input.operations.failures.iter().find(|(id, f)| repeats(id, f.verb) || input.is_changing(id))
    else {
        return;
    };
    let blocker = failure.blocker(id);
    match &mut decision.outcome {
        Outcome::Working(_) => decision.outcome = Outcome::Blocked(blocker),
        Outcome::Ready(_) => decision.outcome = Outcome::ReadyButWaiting(blocker),
        Outcome::Degraded(fault) => fault.evidence.extend(blocker.evidence),
        Outcome::Blocked(_) | Outcome::ReadyButWaiting(_) | Outcome::Suspended(_) => {}
    }
}

/// While Google may or may not have received a write, what we see proves nothing. The only safe move is to send the
/// same write again, under the same request id.
fn await_unknown<K: Reconciler>(input: &Input<K>, decision: &mut Decision<K>) {
    if input.operations.unknown.is_empty() {
        return;
    }
    let repeats = |step: &Step| {
        input.operations.unknown.contains(&step.write.target)
            && input.stored.writes.iter().any(|sent| sent.is_for(&step.write))
            && is_safe_to_repeat(input, &step.write)
    };
    decision.steps.retain(repeats);
    decision.state = input.state().clone();
}

/// Without a request id, Google carries out both attempts. If the first is still on its way, it could then arrive after
/// our next write and undo it: delete the pool that was just rebuilt, or make one whose object has gone.
fn is_safe_to_repeat<K: Reconciler>(input: &Input<K>, write: &Write) -> bool {
    let was_answered = input.failure(&write.target).is_some_and(|failure| failure.error.is_an_answer());
    write.takes_request_id() || was_answered || (input.is_deleted() && write.verb == Verb::Delete)
}

/// One operation at a time on a resource, except that a delete may cancel what is running.
fn await_running<K: Reconciler>(input: &Input<K>, decision: &mut Decision<K>) {
    decision.steps.retain(|step| match input.operations.running.get(&step.write.target) {
        Some(running) => step.write.verb == Verb::Delete && *running != Verb::Delete,
        None => true,
    });
}

fn back_off<K: Reconciler>(input: &Input<K>, decision: &mut Decision<K>) {
    for step in std::mem::take(&mut decision.steps) {
        match input.failure(&step.write.target) {
            Some(failure) if failure.verb == step.write.verb && failure.retry_at > input.now => {
                decision.wake_at(failure.retry_at);
            }
            _ => decision.steps.push(step),
        }
    }
}
