//! What the kinds that act once on a reservation do alike: find it, get leave, and stay finished.

use std::sync::Arc;

use jiff::Timestamp;
use slicekeeper_api::{Cause, ConditionType, ObjectRef, PolicyAction, ReservationRef};
use slicekeeper_wire::compute::Reservation;
use slicekeeper_wire::{Project, ResourceId};

use crate::allocation::placement::{Layout, not_all_capacity};
use crate::capacity::{Binding, read_layout};
use crate::model::{Blocker, Condition, Halt, Outcome};
use crate::policy::RequiredGrant;
use crate::reconcile::{Context, Decision, Input, Reconciler, check_policy};

pub enum Goal {
    /// The last status says that it has ended. Nothing is read any more.
    Over,
    /// In `slicekeeper plan`, which has the reservation only if its manifest is among the files.
    Offline(Option<Target>),
    Open(Target),
}

pub struct Target {
    pub(super) reservation: ResourceId,
    /// The project that the action's call goes to.
    pub(super) project: Project,
    required_grants: Vec<RequiredGrant>,
}

impl Goal {
    /// The policy is checked here, before anything is read or posted, since entries alone can take hosts from others.
    pub(super) fn resolve<K: Reconciler>(
        input: &Input<K>,
        reference: &ObjectRef,
        action: PolicyAction,
        ctx: &Context,
    ) -> Result<Self, Halt> {
        if input.object.summary().is_some_and(|summary| summary.is_true(ConditionType::Finished)) {
            return Ok(Self::Over);
        }
        let (name, namespace) = (reference.name.clone(), reference.namespace.clone());
        let binding = Binding::follow(input, &ReservationRef { name, namespace, ..ReservationRef::default() }, ctx)?;
        let target = binding.referenced.as_ref().map(|referenced| {
            let reservation = binding.path.id(&input.project, &referenced.zone);
            // The VMs of a shared reservation are in the project that uses it.
            let object = ctx.cache().reservation_object(&referenced.key.namespace, &referenced.key.name);
            let user = object.and_then(|it| it.spec.cloud.project.or(it.status?.project)?.parse().ok());
            let project = user.filter(|_| action == PolicyAction::ReportHost).unwrap_or(reservation.project().clone());
            let mut required_grants = binding.required_grants(&input.project);
            required_grants.extend([RequiredGrant::Project(project.clone()), RequiredGrant::Action(action)]);
            Target { reservation, project, required_grants }
        });
        match target {
            Some(target) if !ctx.cache().is_offline() => {
                check_policy(input, &target.required_grants, ctx.cache())?;
                Ok(Self::Open(target))
            }
            target => Ok(Self::Offline(target)),
        }
    }

    pub(super) fn open(&self) -> Option<&Target> {
        if let Self::Open(target) = self { Some(target) } else { None }
    }

    pub(super) fn required_grants(&self) -> Vec<RequiredGrant> {
        self.open().map(|target| target.required_grants.clone()).unwrap_or_default()
    }
}

impl Target {
    pub(super) fn layout<K: Reconciler>(&self, ctx: &Context) -> Result<Arc<Layout>, Halt> {
        let id = &self.reservation;
        let missing = || Blocker::new(Cause::ReservationNotFound, format!("{id} does not exist"));
        let reservation = ctx.get::<Reservation>(id)?.ok_or_else(missing)?;
        let layout = read_layout(id, &reservation, ctx)?;
        Ok(layout.ok_or_else(|| not_all_capacity(id, &format!("a {}", K::KIND)))?)
    }
}

/// Ends the action for good, with this outcome.
pub(super) fn finish<K: Reconciler>(decision: &mut Decision<K>, outcome: Outcome) {
    let reason = outcome.blocker().map_or("Completed", |blocker| blocker.cause.into());
    decision.conditions.push(Condition::holds(ConditionType::Finished, reason, "nothing more is sent to Google"));
    decision.outcome = outcome;
    decision.state = K::State::default();
}

/// Says again what the last status said.
pub(super) fn repeat<K: Reconciler>(input: &Input<K>) -> Decision<K> {
    let summary = input.object.summary().cloned().unwrap_or_default();
    let message = summary.condition(ConditionType::Ready).map(|ready| ready.message.clone()).unwrap_or_default();
    let outcome = summary.pending.map_or(Outcome::Ready(message), |it| Outcome::Blocked(Blocker::from(&it)));
    let mut decision = Decision::new(input, outcome.clone());
    decision.status = input.object.status().cloned().unwrap_or_default();
    finish(&mut decision, outcome);
    decision
}

/// The start of a decision for `slicekeeper plan`.
pub(super) fn offline<K: Reconciler>(input: &Input<K>, not_after: Timestamp) -> Decision<K> {
    let mut decision = Decision::new(input, Outcome::Working("not started".to_owned()));
    decision.warnings.extend((input.now >= not_after).then(|| format!("notAfter ({not_after}) has passed")));
    decision
}

pub(super) fn too_late(not_after: Timestamp, left: &str) -> Outcome {
    let blocker = Blocker::new(Cause::DeadlinePassed, format!("notAfter ({not_after}) has passed; {left}"));
    Outcome::Blocked(blocker.remedy("create a new object with a later notAfter, if it is still wanted"))
}
