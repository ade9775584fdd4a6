//! What a reconcile leaves for the next: the state, the name claims, and the entries of both.

use slicekeeper_api::{ConditionType, Ownership};
use slicekeeper_wire::{ResourceId, ResourceKind, Verb};

use super::context::Findings;
use super::invalid_spec::LastSpec;
use super::name_claims::NameClaims;
use super::rename::{Role, ownership};
use super::summary::Conclusion;
use super::{Context, Decision, Input, Own, Reconciler, StoredState};
use crate::allocation::Entry;
use crate::model::Outcome;

pub(super) fn names<'a, M>(
    stored: &'a StoredState<M>,
    findings: &'a Findings,
    conclusion: Conclusion,
) -> impl Iterator<Item = Entry> + 'a {
    let adopting =
        move |own: &Own<()>| conclusion != Conclusion::Denied && matches!(own, Own::Adopted(()) | Own::Adoptable(()));
    let unlisted = findings
        .iter()
        .filter(move |(id, own)| (adopting(own) || **own == Own::Made(())) && !stored.resources.contains(*id));
    stored
        .resources
        .iter()
        .chain(unlisted.map(|(id, _)| id))
        .map(move |id| Entry::Names { resource: id.clone(), adopts: findings.get(id).is_some_and(adopting) })
}

pub(super) fn next_claims<K: Reconciler>(
    input: &Input<K>,
    ctx: &Context,
    outcome: &Outcome,
    conclusion: Conclusion,
) -> NameClaims {
    let mut claims =
        if conclusion == Conclusion::OwnsNothing { NameClaims::default() } else { NameClaims::reported(input.object) };
    // A group's id waits for the status that says Ready, which saves a write for each slice.
    let is_early =
        |id: &ResourceId| id.kind() == ResourceKind::InstanceGroupManager && matches!(outcome, Outcome::Working(_));
    if matches!(conclusion, Conclusion::Decided | Conclusion::Denied) {
        let may_add = |id: &ResourceId| conclusion == Conclusion::Decided && *id.project() == input.project;
        claims.update(&ctx.findings(), may_add, |id| ctx.uid(id).filter(|_| !is_early(id)));
    }
    claims
}

pub(super) fn next_ownership<K: Reconciler>(
    input: &Input<K>,
    claims: &NameClaims,
    conclusion: Conclusion,
) -> Ownership {
    let successor = if let Role::Predecessor { uid, .. } = &input.succession.role { Some(uid.clone()) } else { None };
    let mut next = Ownership { resources: claims.to_status(), successor, ..ownership(input.object).clone() };
    if conclusion == Conclusion::Decided || !claims.is_empty() {
        input.naming.store(input.object, &mut next);
    }
    next
}

pub(super) fn next_state_to_store<K: Reconciler>(
    input: &Input<K>,
    decision: &Decision<K>,
    findings: &Findings,
    discovered: bool,
) -> StoredState<K::State> {
    let mut stored = input.stored.clone();
    stored.project = Some(input.project.clone());
    stored.discovered |= discovered;
    let applied = decision.conditions.iter().any(|it| (it.type_, it.status) == (ConditionType::UpToDate, true.into()));
    if discovered && !input.is_stand_in() && (applied || stored.last_spec.is_none()) {
        stored.last_spec = LastSpec::of(input.object);
    }
    stored.state = decision.state.clone();
    for (id, own) in findings {
        match own {
            Own::Made(()) | Own::Adopted(()) | Own::Unsettled => _ = stored.resources.insert(id.clone()),
            _ if input.operations.unknown.contains(id) => {}
            Own::Absent | Own::Adoptable(()) | Own::Foreign(_) => _ = stored.resources.remove(id),
        }
        if *own == Own::Made(()) {
            stored.adopted.remove(id);
        }
    }
    let created = decision.steps.iter().filter(|step| step.write.verb == Verb::Create).map(|step| &step.write.target);
    stored.resources.extend(created.chain(&decision.adopted).cloned());
    // There can be thousands of disks, and `Reconciler::unlisted` finds them.
    stored.resources.retain(|id| id.kind() != ResourceKind::Disk);
    stored.adopted.extend(decision.adopted.iter().cloned());
    stored.adopted.retain(|id| stored.resources.contains(id));
    stored
}
