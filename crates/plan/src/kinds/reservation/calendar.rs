//! A calendar request: it cannot be taken back, so it is sent once, and only when every guard agrees.

use jiff::{SignedDuration, Timestamp};
use slicekeeper_api::{CapacityReservation, Cause};
use slicekeeper_wire::Write;
use slicekeeper_wire::compute::{FutureReservation, WorkloadType};

use super::advice::{purchase, was_deleted, was_placed};
use super::approval::check_approval;
use super::goal::{Booking, Goal};
use super::observe::{Observed, reservation_name};
use super::sharing::Sharing;
use super::standing;
use super::state::{Order, State};
use crate::allocation::{ClaimIndex, Entry, Topic};
use crate::capacity::ended;
use crate::cloud::Stage;
use crate::model::{Blocker, Differences, Outcome, Purpose};
use crate::ownership::digest;
use crate::reconcile::{Decision, Input, Own};

/// Tells other objects what this one buys, since Google's list shows a request only some time after it is sent.
pub(super) fn entry(booking: &Booking, observed: &Observed, state: &State) -> Option<Entry> {
    match &observed.request {
        Some(request) => (Stage::of(request) != Stage::Void).then(|| terms(observed, request)),
        None => (state.order == Some(Order::Announced)).then(|| terms(observed, &booking.request())),
    }
    .map(Entry::Orders)
}

fn terms(observed: &Observed, request: &FutureReservation) -> String {
    digest(&(observed.id.collection().to_string(), purchase(request)), 32)
}

pub(super) fn decide(
    input: &Input<CapacityReservation>,
    goal: &Goal,
    booking: &Booking,
    observed: &Observed,
    claim_index: &dyn ClaimIndex,
    decision: &mut Decision<CapacityReservation>,
) {
    if let Some(request) = &observed.request {
        return follow(input, goal, booking, observed, request, decision);
    }
    let sending = format!("requesting {} from {} to {}", purchase(&booking.request()).0, booking.start, booking.end);
    decision.outcome = Outcome::Working(sending.clone());
    if was_placed(input) {
        decision.state.order = Some(Order::Placed);
        decision.status.request = input.object.status.as_ref().and_then(|status| status.request.clone());
        decision.outcome = Outcome::Blocked(vanished(input, booking, observed));
        return;
    }
    if observed.own == Some(Own::Unsettled) {
        return;
    }
    observed.advice.report(decision);
    if let Err(blocker) =
        check(input, booking, observed, decision).and_then(|()| check_rivals(input, booking, observed, claim_index))
    {
        decision.state.order = None;
        decision.outcome = Outcome::Blocked(blocker);
        return;
    }
    let request = FutureReservation {
        description: input.mark().description(),
        reservation_name: observed.id.name().to_owned(),
        share_settings: goal.share_settings(),
        ..booking.request()
    };
    (decision.state.order, decision.state.shared) = (Some(Order::Announced), observed.numbers.of_spec(goal));
    decision.step(Purpose::Acquire, Write::insert_future_reservation(&observed.id, &request), sending);
}

fn vanished(input: &Input<CapacityReservation>, booking: &Booking, observed: &Observed) -> Blocker {
    if booking.end <= input.now {
        return ended(observed.id.name(), booking.end);
    }
    was_deleted(observed.id.name())
}

fn check(
    input: &Input<CapacityReservation>,
    booking: &Booking,
    observed: &Observed,
    decision: &mut Decision<CapacityReservation>,
) -> Result<(), Blocker> {
    let limits = booking.shape.calendar();
    if !(limits.min_duration..=limits.max_duration).contains(&booking.length()) {
        let (least, most) = (limits.min_duration.as_hours(), limits.max_duration.as_hours() / 24);
        let message =
            format!("calendar.endTime: a period lasts from {least} hours to {most} days, not {:#}", booking.length());
        return Err(Blocker::new(Cause::InvalidSpec, message).remedy("correct calendar.startTime or calendar.endTime"));
    }
    match check_lead(booking, limits.min_lead, input.now) {
        Err(late) if observed.offline => decision.warnings.push(late.message),
        on_time => on_time?,
    }
    if let Ok(deadline) = booking.start.checked_sub(limits.min_lead - SignedDuration::from_secs(1)) {
        decision.wake_at(deadline);
    }
    observed.advice.check(booking)?;
    check_approval("calendar", booking.chip_hours, booking.approved)
}

fn check_lead(booking: &Booking, lead: SignedDuration, now: Timestamp) -> Result<(), Blocker> {
    let problem = match booking.start.duration_since(now) {
        left if left >= lead => return Ok(()),
        left if left.is_positive() => "is too soon",
        _ => "has passed",
    };
    let (start, hours) = (booking.start, lead.as_hours());
    let message =
        format!("calendar.startTime: {start} {problem}; Google needs {hours} hours' notice for this hardware");
    Err(Blocker::new(Cause::DeadlinePassed, message).remedy("set a later calendar.startTime"))
}

/// Reconciles read the claim index and post to it one at a time, so of two objects that are applied together the second sees the
/// first one's order.
fn check_rivals(
    input: &Input<CapacityReservation>,
    booking: &Booking,
    observed: &Observed,
    claim_index: &dyn ClaimIndex,
) -> Result<(), Blocker> {
    let orders = claim_index.read(&Topic::Order(terms(observed, &booking.request())));
    let rival = orders.iter().map(|indexed| &indexed.by.key).find(|key| **key != input.key && !booking.allow_duplicate);
    rival.map_or(Ok(()), |rival| {
        let message = format!("{} already buys the same hardware for the same period", claim_index.name(rival));
        Err(Blocker::new(Cause::DuplicateRequest, message))
    })
}

/// A request can never be edited, so all that is left is to say where the spec has moved away from it.
fn follow(
    input: &Input<CapacityReservation>,
    goal: &Goal,
    booking: &Booking,
    observed: &Observed,
    request: &FutureReservation,
    decision: &mut Decision<CapacityReservation>,
) {
    let (wanted, mut fixed) = (booking.request(), Differences::default());
    let (hardware, start, end) = purchase(request);
    let show = |time: Option<Timestamp>| time.map(|time| time.to_string()).unwrap_or_default();
    fixed.compare("zone", goal.id.scope(), observed.id.scope());
    fixed.compare("accelerator and count", purchase(&wanted).0, hardware);
    fixed.compare("startTime", booking.start.to_string(), show(start));
    fixed.compare("endTime", booking.end.to_string(), show(end));
    if let Some((wanted, live)) = wanted.aggregate_reservation.zip(request.aggregate_reservation.as_ref())
        && wanted.workload_type != WorkloadType::Unspecified
    {
        fixed.compare("workloadType", &wanted.workload_type, &live.workload_type);
    }
    if observed.own == Some(Own::Adoptable(())) {
        // Consumers take the reservation's name from the spec.
        fixed.compare("resourceName", goal.id.name(), reservation_name(request).unwrap_or_default());
        if !fixed.is_empty() {
            let remedy = "make the spec match, or follow the request with future instead of calendar";
            decision.outcome = Outcome::Blocked(fixed.against_adoption(&observed.id).remedy(remedy));
            decision.status.request = None;
            return;
        }
        decision.adopt(&observed.id);
    }
    // With no note of the ids that were sent, those of the spec are taken to be them.
    if input.state().order.is_none() {
        decision.state.shared = observed.numbers.of_spec(goal);
    }
    decision.state.order = Some(Order::Placed);
    let sharing = Sharing::compare(goal, observed, &decision.state);
    fixed.compare_quietly("shareWith", false, sharing.has_changes() || sharing.uncertainty().is_some());
    decision.conditions.push(standing::up_to_date(&fixed));
}
