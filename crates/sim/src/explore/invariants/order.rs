//! Nobody passes a request of higher priority, or one of their own that is out of patience.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use slicekeeper_api::Kind;

use super::caps::{Caps, Circumstance};
use super::limits::has_room_for_all;
use super::queue::{PATIENCE, Queue, Request, TIE};
use super::{Gain, Invariant, Stopwatch, Violation};
use crate::explore::observation::{Observation, ReplicaId};

/// From a request's right to hold others back until all heed it, caps included.
const DELAY: Duration = Duration::from_secs(45);

#[derive(Default)]
pub(super) struct Order {
    /// With its priority, each request that is surely in line.
    in_line: Stopwatch<(ReplicaId, i64)>,
    /// Those that may have been admitted at some time in their wait. Their hardware can come at any time after.
    admissible: BTreeSet<ReplicaId>,
    /// Who had to wait at the last check, and for whom.
    barred: BTreeMap<ReplicaId, ReplicaId>,
}

impl Order {
    pub(super) fn check(
        &mut self,
        seen: &Observation,
        queues: &[Queue],
        gains: &[Gain],
        caps: &Caps,
    ) -> Vec<Violation> {
        let in_line = queues.iter().flat_map(|queue| queue.requests.iter().filter(|it| is_in_line(queue, it)));
        self.in_line.time(in_line.map(|request| (place(request), ())));
        let violations = gains.iter().filter_map(|gain| self.overtaking(seen, queues, gain, caps)).collect();

        let admissible = std::mem::take(&mut self.admissible);
        self.barred.clear();
        for queue in queues {
            for request in queue.requests.iter().filter(|it| stands_in_line(it)) {
                let ahead = queue.requests.iter().find(|other| self.bars(queue, other, request));
                let fits = ahead.is_none() && request.chips <= queue.free_at_google;
                // A pool's growth is never admitted: only a cap holds it, at each moment.
                if !request.is_growth && (fits || admissible.contains(request.id)) {
                    self.admissible.insert(request.id.clone());
                } else if let Some(ahead) = ahead.filter(|_| can_be_held(seen, request, caps)) {
                    self.barred.insert(request.id.clone(), ahead.id.clone());
                }
            }
        }
        violations
    }

    fn overtaking(&self, seen: &Observation, queues: &[Queue], gain: &Gain, caps: &Caps) -> Option<Violation> {
        let (taker, chips) = (&gain.unit.replica, gain.chips);
        let passed = self.barred.get(taker).filter(|_| !caps.is_beyond_control(seen, gain.unit))?;
        let queue = queues.iter().find(|queue| queue.reservation == gain.unit.reservation.as_deref())?;
        let request = queue.requests.iter().find(|it| it.id == passed && it.chips > queue.free)?;
        let waited = self.in_line.0.contains_key(&place(request)).then(|| request.earliest().elapsed().as_secs())?;
        let message = format!(
            "overtaken: {} took {chips} chips of {}, where {} of priority {} has waited {waited} s for {}",
            taker.0,
            queue.name(),
            passed.0,
            request.object.priority,
            request.chips,
        );
        Some(Violation::new(Invariant::Order, message))
    }

    /// Whether `request` surely has to wait for `other`.
    fn bars(&self, queue: &Queue, other: &Request, request: &Request) -> bool {
        let has_lasted = |since| queue.seen.trouble.recovered(since) > DELAY;
        let is_out_of_patience = |since| since + TIE < request.earliest() && has_lasted(since + PATIENCE);
        let wins_a_tie = request.is_growth || other.latest().is_some_and(is_out_of_patience);
        let (priority, ours) = (other.object.priority, request.object.priority);
        (priority > ours || (priority == ours && wins_a_tie))
            && other.id.0 != request.id.0
            && other.chips + request.chips > queue.free
            && self.in_line.0.get(&place(other)).is_some_and(|since| has_lasted(*since))
    }
}

fn place(request: &Request) -> (ReplicaId, i64) {
    (request.id.clone(), request.object.priority)
}

/// Repairs and rebuilds do not: they get back what they had.
fn stands_in_line(Request { id, replica, .. }: &Request) -> bool {
    !replica.is_broken && replica.rebuild.is_none() && (replica.built.is_none() || id.0.kind == Kind::ReservedNodePool)
}

/// Whether no documented exception keeps the request from holding others back.
fn is_in_line(queue: &Queue, request: &Request) -> bool {
    let (seen, id) = (queue.seen, &request.id.0);
    let may_have_fallen_back =
        request.object.falls_back_after().is_some_and(|after| request.earliest().elapsed() + TIE > after);
    request.is_plain
        && request.latest().is_some()
        && stands_in_line(request)
        && request.replica.faults.is_empty()
        && !may_have_fallen_back
        && queue.is_within_reach(request)
        && !seen.breaks_a_rule(id, request.object)
        && has_room_for_all(seen, &id.namespace)
}

/// The autoscaler wins where pods and free chips have both come before the operator could react to either.
fn can_be_held(seen: &Observation, request: &Request, caps: &Caps) -> bool {
    let has_lasted = |circumstance| caps.has_lasted(seen, request.id, circumstance);
    !seen.waiting_pods.contains_key(&request.id.0.name)
        || (has_lasted(Circumstance::Cappable)
            && (has_lasted(Circumstance::PodsWait) || has_lasted(Circumstance::ChipsAreFree)))
}
