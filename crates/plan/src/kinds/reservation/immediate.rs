//! A reservation that starts at once: made, resized and shared, and never replaced.

use slicekeeper_api::{CapacityReservation, Cause, ConditionType};
use slicekeeper_wire::compute::{Reservation, ResourceState, SpecificReservation};
use slicekeeper_wire::{Verb, Write};

use super::goal::{Goal, Immediate};
use super::observe::Observed;
use super::sharing::Sharing;
use super::standing;
use crate::capacity::Ledger;
use crate::cloud::{ReservedHardware, Stock};
use crate::model::{Condition, Differences, Outcome, Purpose};
use crate::reconcile::{Decision, Input, Own};

pub(super) fn decide(
    input: &Input<CapacityReservation>,
    goal: &Goal,
    wanted: &Immediate,
    observed: &Observed,
    decision: &mut Decision<CapacityReservation>,
) {
    let Some(live) = &observed.reservation else { return create(input, goal, wanted, observed, decision) };
    let (id, stock) = (&observed.id, Stock::of(live));
    let mut fixed = fixed_differences(goal, wanted, observed, live);
    if observed.own == Some(Own::Adoptable(())) {
        // A resize is an edit to make after adoption, and never its side effect.
        fixed.compare("vmCount", wanted.vms, stock.total);
        if !fixed.is_empty() {
            decision.outcome = Outcome::Blocked(fixed.against_adoption(id));
            return;
        }
        decision.adopt(id);
    }

    let sharing = Sharing::compare(goal, observed, input.state());
    let held = stock.used.saturating_add(observed.ledger.as_ref().map_or(0, Ledger::promised));
    // A count that was meant for other hardware is not applied to this.
    let resizes = wanted.vms != stock.total && wanted.vms >= held.min(stock.total) && fixed.is_empty();
    // A resize can wait long for stock, and must not keep a project waiting with it.
    let yields = sharing.has_changes() && input.failure(id).is_some_and(|failure| failure.verb == Verb::Resize);
    if input.is_changing(id) || !matches!(live.status, ResourceState::Ready | ResourceState::Degraded) {
        // Google takes one change at a time.
    } else if resizes && !yields {
        let purpose = if wanted.vms > stock.total { Purpose::Acquire } else { Purpose::Release };
        let note = format!("resizing {} from {} to {}", id.name(), stock.total, stock.show(wanted.vms));
        decision.step(purpose, Write::resize_reservation(id, wanted.vms), note);
    } else {
        sharing.apply(input, id, decision);
    }

    let waits = |reason: &dyn ToString, message| Condition::fails(ConditionType::UpToDate, reason.to_string(), message);
    let applying = resizes || !decision.steps.is_empty() || sharing.has_changes();
    decision.conditions.push(match input.failure(id).filter(|_| applying).map(|failure| failure.blocker(id)) {
        _ if !fixed.is_empty() => standing::up_to_date(&fixed),
        Some(refusal) => waits(&refusal.cause, refusal.message).warning(),
        None if applying => waits(&"Applying", format!("changing the size or sharing of {}", id.name())),
        None if wanted.vms != stock.total => {
            let holders = observed.ledger.as_ref().and_then(Ledger::names).unwrap_or_default();
            let message = format!("vmCount {} waits until it covers what is held, by {holders}", wanted.vms);
            waits(&Cause::ResourceInUse, message).warning()
        }
        None => sharing.uncertainty().unwrap_or_else(|| standing::up_to_date(&fixed)),
    });
}

fn create(
    input: &Input<CapacityReservation>,
    goal: &Goal,
    wanted: &Immediate,
    observed: &Observed,
    decision: &mut Decision<CapacityReservation>,
) {
    let id = &observed.id;
    let note = format!("creating reservation {} for {} x {}", id.name(), wanted.vms, wanted.shape.machine_type());
    decision.outcome = Outcome::Working(note.clone());
    if observed.own != Some(Own::Absent) {
        return;
    }
    let (count, instance_properties) = (wanted.vms.into(), wanted.properties());
    let reservation = Reservation {
        description: input.mark().description(),
        specific_reservation: Some(SpecificReservation { count, instance_properties, ..Default::default() }),
        specific_reservation_required: Some(wanted.require_specific),
        share_settings: goal.share_settings(),
        ..Default::default()
    };
    decision.state.shared = observed.numbers.of_spec(goal);
    decision.step(Purpose::Acquire, Write::insert_reservation(id, &reservation), note);
}

fn fixed_differences(goal: &Goal, wanted: &Immediate, observed: &Observed, live: &Reservation) -> Differences {
    let (mut differences, hardware) = (Differences::default(), ReservedHardware::reserved(live));
    differences.compare("zone", goal.id.scope(), observed.id.scope());
    if let Some(shape) = &hardware.shape {
        differences.compare("accelerator", wanted.shape.accelerator(), shape.accelerator());
    }
    differences.compare("machineType", wanted.shape.machine_type(), &hardware.name);
    differences.compare(
        "requireSpecific",
        wanted.require_specific,
        live.specific_reservation_required.unwrap_or(false),
    );
    // Google may or may not list the disks that come with the machine type.
    let bundled = wanted.shape.local_ssd_count() as usize;
    let listed = live.specific_reservation.as_ref().map_or(0, |it| it.instance_properties.local_ssds.len());
    differences.compare("localSsdCount", (wanted.local_ssds.unwrap_or(0) as usize).max(bundled), listed.max(bundled));
    differences
}
