//! Once faults stop, no chips stay free while a request that fits them waits beyond the documented rules,
//! and no request waits for a full reservation beyond its fallback.

use std::time::Duration;

use slicekeeper_api::Kind;
use slicekeeper_sandbox::emulator::Json;
use tokio::time::Instant;

use super::limits::has_room_for_all;
use super::queue::{FAILING_CLAIM, PATIENCE, Queue, Request, TIE};
use super::{Invariant, Stopwatch, Violation};
use crate::explore::observation::{Observation, ReplicaId};

/// From free chips to hardware, with time for a refused write to be tried again.
const DELAY: Duration = Duration::from_secs(180);
const FIRST_REPAIR_BACKOFF: Duration = Duration::from_secs(30);
const LONGEST_REPAIR_BACKOFF: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub(super) struct Idleness {
    /// With whether it is the fallback that is due.
    overlooked: Stopwatch<(ReplicaId, bool)>,
}

impl Idleness {
    /// Whether a request that ought to be served is still within its delay.
    pub(super) fn is_undecided(&self) -> bool {
        !self.overlooked.0.is_empty()
    }

    pub(super) fn check(&mut self, seen: &Observation, queues: &[Queue]) -> Vec<Violation> {
        let (stock, mut overlooked) = (Queue::of_stock(seen), Vec::new());
        for queue in queues.iter().chain([&stock]) {
            // Each may have the chips for a while, one after the other.
            let failing =
                queue.requests.iter().filter(|it| queue.reservation.is_some() && it.object.names_a_missing_network());
            let delay = DELAY + failing.map(|_| FAILING_CLAIM).sum::<Duration>();
            for request in queue.requests.iter().filter(|it| is_due(queue, it)) {
                let (id, index) = request.id;
                let message = format!(
                    "idle chips: replica {index} of {id} waits for {} that {} has free, and says {:?}",
                    request.chips,
                    queue.name(),
                    request.object.status().text("pending.message"),
                );
                let violation = Violation::new(Invariant::Idleness, message);
                overlooked.push(((request.id.clone(), false), (violation, delay + backoff(request))));
            }
            for request in queue.requests.iter().filter(|it| is_stranded(queue, it)) {
                let Some(after) = request.object.falls_back_after() else { continue };
                let message = format!("no fallback: {} goes on waiting for {}", request.id.0, queue.name());
                let violation = Violation::new(Invariant::Idleness, message);
                overlooked.push(((request.id.clone(), true), (violation, after + DELAY)));
            }
        }
        let timed = self.overlooked.time(overlooked).into_iter();
        timed.filter(|((_, delay), since)| seen.trouble.recovered(*since) > *delay).map(|((it, _), _)| it).collect()
    }
}

fn backoff(Request { replica, .. }: &Request) -> Duration {
    let doublings = replica.faults.len().min(8) as u32;
    let backoff = (FIRST_REPAIR_BACKOFF * 2_u32.pow(doublings)).min(LONGEST_REPAIR_BACKOFF);
    if replica.is_broken { backoff } else { Duration::ZERO }
}

/// Whether the request ought to get its chips now. A repair stands in no line.
fn is_due(queue: &Queue, request: &Request) -> bool {
    let (seen, id) = (queue.seen, &request.id.0);
    if !request.is_plain || seen.breaks_a_rule(id, request.object) {
        return false;
    }
    if request.replica.is_broken && id.kind != Kind::ReservedNodePool {
        // A group that was deleted is asked for anew, which a lowered limit may forbid.
        let is_anew = id.kind == Kind::TpuSlice && seen.cloud.unit(request.id).is_none();
        return queue.debts.iter().map(|debt| debt.chips).sum::<u32>() <= queue.free_at_google
            && (!is_anew || has_room_for_all(seen, &id.namespace));
    }
    request.chips <= queue.free
        && has_room_for_all(seen, &id.namespace)
        && !queue.requests.iter().any(|other| may_hold_back(queue, other, request))
}

/// It has no hardware to lose, and nothing keeps it waiting but a full reservation.
fn is_stranded(queue: &Queue, request: &Request) -> bool {
    let (seen, id) = (queue.seen, &request.id.0);
    request.is_plain
        && request.chips > queue.free_at_google
        && request.object.cause() == "ReservationExhausted"
        && request.replica.faults.is_empty()
        && seen.cloud.held(request.id) == 0
        && !seen.breaks_a_rule(id, request.object)
        && has_room_for_all(seen, &id.namespace)
}

fn may_hold_back(queue: &Queue, other: &Request, request: &Request) -> bool {
    let may_be_earlier = other.earliest() <= request.latest().unwrap_or_else(Instant::now) + TIE;
    let wins_a_tie = request.is_growth || (may_be_earlier && other.earliest().elapsed() >= PATIENCE);
    let (priority, ours) = (other.object.priority, request.object.priority);
    (priority > ours || (priority == ours && wins_a_tie))
        && !other.is_growth
        && other.chips > queue.free
        && queue.is_within_reach(other)
        && !other.object.is_held_back()
        && other.object.cause() != "NetworkNotFound"
}
