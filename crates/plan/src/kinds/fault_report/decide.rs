//! Whether to send a report, and what became of one that was sent.

use std::collections::BTreeSet;

use slicekeeper_api::{Cause, FaultBehavior, FaultyHostReport};
use slicekeeper_wire::compute::{self, FaultReason, InstanceStatus};
use slicekeeper_wire::{Operation, ResourceId, Write};

use super::observe::{self, Observed};
use crate::allocation::ClaimIndex;
use crate::kinds::one_shot::{self, Target, finish};
use crate::model::{Blocker, Outcome, Purpose, Step, in_seconds};
use crate::reconcile::{Decision, Input};

/// A report waits while 2 in 100 of the reservation's hosts are out, or this many if that is more.
const LEAST_CAP: u32 = 2;
const HOSTS_FOR_EACH_ONE_OUT: u32 = 50;

pub(super) fn decide(
    input: &Input<FaultyHostReport>,
    observed: &Observed,
    claim_index: &dyn ClaimIndex,
) -> Decision<FaultyHostReport> {
    let (spec, name) = (&input.object.spec, observed.id.name());
    let mut decision = Decision::new(input, Outcome::Working(format!("reporting the host of {name}")));
    decision.state.sending = false;
    decision.status = input.object.status.clone().unwrap_or_default();
    // After the report the VM may leave its host, so the place stays as it was first reported.
    if let Some(sub_block) = observed.sub_block().filter(|_| decision.status.sub_block.is_none()) {
        decision.status.chips = Some(observed.layout.chips_per_host);
        decision.status.block.clone_from(&sub_block.part.block);
        decision.status.sub_block.clone_from(&sub_block.part.sub_block);
    }
    match &observed.operation {
        Some(operation) => follow(input, name, operation, &mut decision),
        None if observed.is_in_flight(input) => {}
        None if decision.status.operation.is_some() => {
            let message = format!("Google took the report on the host of {name}, and no longer says what came of it");
            finish(&mut decision, Outcome::Ready(message));
        }
        None if input.now >= spec.not_after => {
            finish(&mut decision, one_shot::too_late(spec.not_after, "Google shows no report on this VM"));
        }
        // It ends here, or it would be sent by surprise once the time is near enough.
        None if input.now < observe::earliest(input) => finish(&mut decision, Outcome::Blocked(too_far_ahead())),
        None => {
            decision.wake_at(spec.not_after);
            match check_vm(input, observed).and_then(|()| check_cap(input, observed, claim_index)) {
                Ok(()) => send(input, &observed.id, &mut decision),
                Err(blocker) => decision.outcome = Outcome::Blocked(blocker),
            }
        }
    }
    decision
}

pub(super) fn offline(input: &Input<FaultyHostReport>, target: Option<&Target>) -> Decision<FaultyHostReport> {
    let mut decision = one_shot::offline(input, input.object.spec.not_after);
    decision.warnings.extend((input.now < observe::earliest(input)).then(|| too_far_ahead().message));
    target.into_iter().for_each(|target| send(input, &observe::vm_id(input, target), &mut decision));
    decision
}

fn too_far_ahead() -> Blocker {
    Blocker::new(Cause::InvalidSpec, "notAfter is more than 24 hours ahead, so the report is not sent")
        .remedy("create a new report with a notAfter within 24 hours")
}

fn follow(
    input: &Input<FaultyHostReport>,
    name: &str,
    operation: &Operation,
    decision: &mut Decision<FaultyHostReport>,
) {
    decision.status.operation = Some(operation.id.name().to_owned());
    decision.status.report_time = operation.started.map(in_seconds);
    if !operation.done {
        return;
    }
    decision.status.completion_time = Some(in_seconds(input.now));
    let outcome = match &operation.error {
        None => Outcome::Ready(format!("Google has taken the host of {name} out for repair")),
        Some(error) => {
            let failed = Blocker::from_google(format_args!("the report on {name} failed"), &operation.id, error);
            let remedy =
                "it is not sent again; if the host is still faulty, create a new report with a notAfter 24 hours ahead";
            Outcome::Blocked(Blocker { cause: Cause::RequestDeclined, ..failed }.remedy(remedy))
        }
    };
    finish(decision, outcome);
}

fn check_vm(input: &Input<FaultyHostReport>, observed: &Observed) -> Result<(), Blocker> {
    let (name, number) = (observed.id.name(), &input.object.spec.instance_id);
    let Some(vm) = &observed.vm else {
        return Err(match observed.has_namesake {
            true => Blocker::new(
                Cause::InvalidSpec,
                format!("instanceId: the VM that is now {name} does not have id {number}"),
            )
            .remedy("if its host is faulty too, create a new report with its id"),
            false => Blocker::new(Cause::NotFound, format!("{} does not exist", observed.id)),
        });
    };
    if vm.status != InstanceStatus::Running {
        let message = format!("{name} is {}, and Google takes a report only on a running VM", vm.status);
        return Err(Blocker::new(Cause::Transient, message).remedy("wait for the VM to run"));
    }
    let elsewhere = || {
        let message = format!("{name} does not run on a host of {}", observed.layout.reservation.name());
        Blocker::new(Cause::ReservationMismatch, message).remedy("create a new report that names the VM's reservation")
    };
    observed.sub_block().map(drop).ok_or_else(elsewhere)
}

/// Google limits nothing, and gives no spare for a host that is out.
fn check_cap(
    input: &Input<FaultyHostReport>,
    observed: &Observed,
    claim_index: &dyn ClaimIndex,
) -> Result<(), Blocker> {
    let layout = &observed.layout;
    let others = claim_index.outages(&layout.reservation).without(&input.key);
    if let Some((by, _)) = others.reports().find(|(_, report)| report.vm == observed.id) {
        let message = format!("{} is reporting the same host", claim_index.name(by));
        return Err(Blocker::new(Cause::Queued, message).remedy("wait for that report, which counts for both"));
    }
    let hosts = layout.sub_blocks.iter().map(|it| it.hosts).fold(0, u32::saturating_add);
    let reported = others.reports().map(|(_, report)| &report.vm).collect::<BTreeSet<_>>().len() as u32;
    let out = layout.sub_blocks.iter().map(|it| it.degraded_hosts).fold(reported, u32::saturating_add);
    let cap = LEAST_CAP.max(hosts / HOSTS_FOR_EACH_ONE_OUT);
    if out < cap {
        return Ok(());
    }
    let name = layout.reservation.name();
    let message = format!("{out} of the {hosts} hosts of {name} are out or being reported, and the cap is {cap}");
    Err(Blocker::new(Cause::ReservationDegraded, message))
}

fn send(input: &Input<FaultyHostReport>, vm: &ResourceId, decision: &mut Decision<FaultyHostReport>) {
    let spec = &input.object.spec;
    let behavior = match spec.behavior {
        FaultBehavior::Performance => compute::FaultBehavior::Performance,
        FaultBehavior::SilentDataCorruption => compute::FaultBehavior::SilentDataCorruption,
        FaultBehavior::ChipError => compute::FaultBehavior::ChipError,
        FaultBehavior::Unspecified => compute::FaultBehavior::Other("BEHAVIOR_UNSPECIFIED".into()),
    };
    let write = Write::report_host_as_faulty(
        vm,
        &FaultReason { behavior, description: spec.description.clone().unwrap_or_default() },
    );
    // A report that Google has refused holds up nobody until its next try.
    decision.state.sending = input.failure(vm).is_none_or(|failure| failure.retry_at <= input.now);
    let note = format!("reporting the host of {} as faulty", vm.name());
    decision.steps.push(Step { request_id: observe::request_id(input), ..Step::new(Purpose::Acquire, write, note) });
}
