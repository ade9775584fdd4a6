//! How the capacity stands, whatever its source: Ready once Google holds or has promised it, Active once it is usable.

use slicekeeper_api::{CapacityReservation, Cause, ConditionType};
use slicekeeper_wire::compute::{ProcurementStatus, ResourceState};

use super::observe::Observed;
use crate::capacity::ended;
use crate::cloud::{Stage, Stock};
use crate::model::{Blocker, Condition, Differences, Outcome};
use crate::reconcile::{Decision, Input};

pub(super) fn outcome(input: &Input<CapacityReservation>, observed: &Observed) -> Outcome {
    let name = observed.period().name;
    if observed.unverified.is_some() || (observed.offline && observed.own.is_none()) {
        return Outcome::Ready(format!("{name} cannot be read, and is taken to be sound"));
    }
    let stage = observed.request.as_ref().map(Stage::of);
    match usable(input, observed) {
        Ok(stock) if stock.usable < stock.total => {
            let message = format!("only {} of the {} of {name} can be used", stock.usable, stock.show(stock.total));
            Outcome::ReadyButWaiting(Blocker::new(Cause::ReservationDegraded, message))
        }
        Ok(stock) => Outcome::Ready(format!("{name} holds {}", stock.show(stock.total))),
        Err(blocker) => match blocker.cause {
            Cause::ReservationNotReady if stage == Some(Stage::Promised) => Outcome::ReadyButWaiting(blocker),
            Cause::ReservationNotReady if is_being_made(observed) => Outcome::Working(blocker.message),
            Cause::ReservationNotFound if stage == Some(Stage::Void) && observed.own.is_some() => {
                Outcome::Blocked(Blocker::new(Cause::RequestDeclined, blocker.message))
            }
            _ => Outcome::Blocked(blocker),
        },
    }
}

fn is_being_made(observed: &Observed) -> bool {
    observed.reservation.as_ref().is_some_and(|reservation| reservation.status == ResourceState::Creating)
}

pub(super) fn usable(input: &Input<CapacityReservation>, observed: &Observed) -> Result<Stock, Blocker> {
    let period = observed.period();
    period.check_not_ended(input.now)?;
    let Some(reservation) = &observed.reservation else {
        period.check_request(input.now)?;
        // Google leaves no trace of a reservation that it deleted on time.
        let end = input.object.status.as_ref().and_then(|status| status.end_time).filter(|end| *end <= input.now);
        return Err(end.map_or_else(|| observed.missing(), |end| ended(period.name, end)));
    };
    period.check_started(reservation, input.now)?;
    Ok(Stock::of(reservation))
}

/// Adds `Active`, the warning ahead of the end, and what else a person should know of the request.
pub(super) fn report(
    input: &Input<CapacityReservation>,
    observed: &Observed,
    decision: &mut Decision<CapacityReservation>,
) {
    let active = ConditionType::Active;
    let condition = match (&observed.unverified, usable(input, observed), &decision.outcome) {
        (Some(blocker), ..) => {
            decision.conditions.push(Condition::unknown(
                ConditionType::ReservationVerified,
                blocker.cause,
                &blocker.message,
            ));
            Condition::unknown(active, blocker.cause, &blocker.message)
        }
        (None, Ok(_), _) => Condition::holds(active, "Active", format!("{} can be used", observed.period().name)),
        (None, Err(_), Outcome::Working(doing)) => Condition::fails(active, Cause::ReservationNotReady, doing),
        (None, Err(unusable), outcome) => {
            let blocker = outcome.blocker().unwrap_or(&unusable);
            Condition::fails(active, blocker.cause, &blocker.message)
        }
    };
    decision.conditions.push(condition);
    observed.period().report(input.now, decision);

    let Some(status) = observed.request.as_ref().map(|request| &request.status) else { return };
    if status.procurement_status == ProcurementStatus::FailedPartiallyFulfilled {
        decision.warnings.push("Google has delivered only a part of the request".to_owned());
    }
    if status.auto_created_reservations.len() > 1 {
        let count = status.auto_created_reservations.len();
        decision
            .warnings
            .push(format!("Google delivers the request as {count} reservations; track the others with existing"));
    }
}

/// The `UpToDate` condition, given the edits that Google cannot apply. A reservation is never replaced.
pub(super) fn up_to_date(fixed: &Differences) -> Condition {
    if fixed.is_empty() {
        return Condition::holds(ConditionType::UpToDate, "Applied", "no edit is waiting");
    }
    let message = format!("Google cannot change {fixed}; put it back, or create another object");
    Condition::fails(ConditionType::UpToDate, "CannotChange", message).warning()
}
