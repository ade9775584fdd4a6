//! A request that Google's account team drafted: submitted once its chip-hours are approved in the spec, and followed.

use slicekeeper_api::{CapacityReservation, Cause};
use slicekeeper_wire::Write;
use slicekeeper_wire::compute::FutureReservation;

use super::approval::check_approval;
use super::goal::Goal;
use super::observe::Observed;
use super::standing;
use crate::cloud::{Stage, committed_by};
use crate::model::{Blocker, Differences, Outcome, Purpose};
use crate::reconcile::{Decision, Input, Own};

pub(super) fn decide(
    input: &Input<CapacityReservation>,
    goal: &Goal,
    approved: Option<u64>,
    observed: &Observed,
    decision: &mut Decision<CapacityReservation>,
) {
    if observed.offline {
        let note = "the draft cannot be read offline; it is submitted if future.approvedChipHours covers it";
        decision.outcome = Outcome::Working(note.to_owned());
        decision.warnings.push(note.to_owned());
    }
    let (id, Some(request)) = (&observed.id, &observed.request) else { return };
    if observed.own == Some(Own::Adoptable(())) {
        decision.adopt(id);
    }
    let mut fixed = Differences::default();
    fixed.compare("zone", goal.id.scope(), id.scope());
    decision.conditions.push(standing::up_to_date(&fixed));

    if Stage::of(request) != Stage::Draft {
        if let Some((hours, approved)) =
            committed_by(request).zip(approved).filter(|(hours, approved)| hours > approved)
        {
            decision
                .warnings
                .push(format!("the request is now for {hours} chip-hours, above the {approved} approved here"));
        }
        return;
    }
    // The draft of an expansion does not take away what the reservation holds already.
    let ready = decision.outcome.is_ready();
    match check(input, request, approved, &fixed) {
        Err(blocker) if ready => decision.outcome = Outcome::ReadyButWaiting(blocker),
        Err(blocker) => decision.outcome = Outcome::Blocked(blocker),
        Ok(hours) => {
            let note = format!("submitting {}, which commits to {hours} chip-hours", id.name());
            if !ready {
                decision.outcome = Outcome::Working(note.clone());
            }
            decision.step(Purpose::Acquire, Write::submit_future_reservation(id), note);
        }
    }
    request.time_window.start_time.into_iter().filter(|start| *start > input.now).for_each(|at| decision.wake_at(at));
}

/// The chip-hours of a draft that may be submitted.
fn check(
    input: &Input<CapacityReservation>,
    draft: &FutureReservation,
    approved: Option<u64>,
    fixed: &Differences,
) -> Result<u64, Blocker> {
    // The account team can redraft it at any time, so none of these needs an edit here.
    let held =
        |why: String, remedy| Blocker::new(Cause::AwaitingApproval, format!("{}: {why}", draft.name)).remedy(remedy);
    if !fixed.is_empty() {
        return Err(held(format!("the draft differs in {fixed}"), "set the draft's zone in the spec"));
    }
    if let Some(start) = draft.time_window.start_time.filter(|start| *start <= input.now) {
        return Err(held(format!("the draft's start, {start}, has passed"), "ask your account team for new dates"));
    }
    let unknown =
        || held("the draft does not state its chips and period".to_owned(), "review and submit it in the console");
    let hours = committed_by(draft).ok_or_else(unknown)?;
    check_approval("future", hours, approved).map(|()| hours)
}
