//! Every claim belongs to a live object, and chips released for a repair or a rebuild go back to it.

use std::collections::BTreeSet;
use std::time::Duration;

use slicekeeper_api::Kind;
use slicekeeper_sandbox::emulator::Json;

use super::caps::{Caps, Circumstance, REACTION};
use super::queue::{Debt, Queue};
use super::{Gain, Invariant, Stopwatch, Violation};
use crate::explore::observation::{Object, Observation, Replica, ReplicaId, Unit};
use crate::explore::scenario::Id;

/// From an object's end to the status of its reservation.
const DELAY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Claims {
    /// By reservation.
    orphaned: Stopwatch<String>,
    /// Those whose chips are gone already, to a taker that the operator cannot stop.
    robbed: BTreeSet<ReplicaId>,
}

impl Claims {
    pub(super) fn check(
        &mut self,
        seen: &Observation,
        queues: &[Queue],
        gains: &[Gain],
        caps: &Caps,
    ) -> Vec<Violation> {
        let trackers = seen.objects.iter().filter(|(id, _)| id.kind == Kind::CapacityReservation);
        let orphans = trackers.filter_map(|(id, tracker)| Some((id.name.clone(), orphan(seen, &id.name, tracker)?)));
        let overdue =
            self.orphaned.time(orphans).into_iter().filter(|(_, since)| seen.trouble.informed(*since) > DELAY);
        let mut violations: Vec<_> = overdue.map(|(violation, _)| violation).collect();

        self.robbed.retain(|id| queues.iter().flat_map(|queue| &queue.debts).any(|debt| debt.id == id));
        violations.extend(queues.iter().filter_map(|queue| self.theft(queue, gains, caps)));
        violations
    }

    /// One of our objects has just taken chips without which a repair or a rebuild cannot end.
    fn theft(&mut self, queue: &Queue, gains: &[Gain], caps: &Caps) -> Option<Violation> {
        let owed = queue.debts.iter().filter(|it| it.chips > 0 && it.is_promised && !self.robbed.contains(it.id));
        let owed: Vec<_> = owed.collect();
        let victim = owed.iter().max_by_key(|debt| debt.since)?;
        if owed.iter().map(|debt| debt.chips).sum::<u32>() <= queue.free_at_google {
            return None;
        }
        self.robbed.extend(owed.iter().map(|debt| debt.id.clone()));

        let Gain { unit, chips } = gains.iter().find(|Gain { unit, .. }| {
            unit.reservation.as_deref() == queue.reservation
                && queue.debts.iter().all(|debt| *debt.id != unit.replica)
                && can_be_held(queue.seen, unit, victim, caps)
        })?;
        let (purpose, taker, reservation, victim) = (victim.purpose, &unit.replica.0, queue.name(), &victim.id.0);
        let message =
            format!("{purpose} robbed: {taker} took {chips} chips of {reservation} that {victim} had released");
        Some(Violation::new(Invariant::Claims, message))
    }
}

/// The autoscaler wins where the pods and the loss have both come before the operator could react to either.
fn can_be_held(seen: &Observation, taker: &Unit, debt: &Debt, caps: &Caps) -> bool {
    let has_lasted = |circumstance| caps.has_lasted(seen, &taker.replica, circumstance);
    let is_autoscaled = taker.is_pool() && seen.waiting_pods.contains_key(&taker.replica.0.name);
    let had_notice = has_lasted(Circumstance::PodsAreBlocked) || seen.trouble.recovered(debt.since) > REACTION;
    !caps.is_beyond_control(seen, taker) && (!is_autoscaled || (has_lasted(Circumstance::Cappable) && had_notice))
}

/// A claim in a reservation's status that no object can have made.
fn orphan(seen: &Observation, reservation: &str, tracker: &Object) -> Option<Violation> {
    let status = tracker.status();
    let violation = |message| Violation::new(Invariant::Claims, message);
    let entries = status.items("holders").iter().chain(status.items("queue"));
    let mut named = entries
        .filter_map(|it| Some(Id::new(it.text("kind").parse().ok()?, it["namespace"].as_str()?, it.text("name"))));
    if let Some(gone) = named.find(|id| !seen.objects.contains_key(id)) {
        let message = format!("orphaned claim: {reservation} lists {gone}, which is gone");
        return Some(violation(message));
    }
    // Under policies the status hides names, but the sums still tell.
    let queued: u32 = status.items("queue").iter().filter_map(|waiter| waiter.count("amount")).sum();
    let claimed = queued + status.count("usage.promised").unwrap_or(0);
    let lacking = |(id, replica): (&ReplicaId, &Replica)| {
        let object = seen.objects.get(&id.0)?;
        let built = replica.built.as_ref().filter(|built| built.reservation.as_deref() == Some(reservation));
        let wanted = if object.reservation.as_deref() == Some(reservation) { object.most } else { 0 };
        let unit = seen.cloud.unit(id).filter(|unit| unit.reservation.as_deref() == Some(reservation));
        let most = wanted.max(built.map_or(0, |built| built.chips));
        Some(
            most.max(if built.is_none() { replica.footprint } else { 0 })
                .saturating_sub(unit.map_or(0, |unit| unit.held)),
        )
    };
    let wanted: u32 = seen.replicas.iter().filter_map(lacking).sum();
    let message =
        format!("orphaned claim: {claimed} chips of {reservation} are claimed, and live objects lack {wanted}");
    (claimed > wanted).then(|| violation(message))
}
