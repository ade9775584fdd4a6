//! When a pool has to be capped, and that none stays capped once nothing justifies it.

use std::time::Duration;

use slicekeeper_sandbox::emulator::Json;

use super::limits::has_room_for_all;
use super::queue::Queue;
use super::{Invariant, Stopwatch, Violation};
use crate::explore::observation::{Object, Observation, ReplicaId, Unit};

/// The documented half minute from a reason for a cap to the cap, and a little more.
pub(super) const REACTION: Duration = Duration::from_secs(40);
/// From the end of the last reason to the old maximum, with time for a refused write to be tried again.
const LIFTING: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Circumstance {
    /// The pool is of a sort that the operator caps.
    Cappable,
    PodsWait,
    /// Pods wait, and the reservation has no room for them.
    PodsAreBlocked,
    /// Google would let the pool grow.
    ChipsAreFree,
}

#[derive(Default)]
pub(super) struct Caps {
    circumstances: Stopwatch<(ReplicaId, Circumstance)>,
    /// By path.
    needless: Stopwatch<String>,
}

fn is_cappable(object: &Object) -> bool {
    !object.is_suspended() && !object.is_terminating() && !object.spec().is_true("queuedProvisioning")
}

impl Caps {
    /// Whether the operator has had the time to react to it.
    pub(super) fn has_lasted(&self, seen: &Observation, pool: &ReplicaId, circumstance: Circumstance) -> bool {
        let since = self.circumstances.0.get(&(pool.clone(), circumstance));
        since.is_some_and(|since| seen.trouble.recovered(*since) > REACTION)
    }

    /// A pool that is never capped, or whose lost nodes GKE replaces.
    pub(super) fn is_beyond_control(&self, seen: &Observation, unit: &Unit) -> bool {
        let is_replacement = seen.replicas.get(&unit.replica).is_some_and(|it| unit.held <= it.held_at_last_fault);
        unit.is_pool() && (is_replacement || !seen.objects.get(&unit.replica.0).is_some_and(is_cappable))
    }

    pub(super) fn check(&mut self, seen: &Observation, queues: &[Queue]) -> Vec<Violation> {
        let (mut circumstances, mut needless) = (Vec::new(), Vec::new());
        for pool in seen.cloud.units.iter().filter(|unit| unit.is_pool()) {
            let queue = queues.iter().find(|queue| queue.reservation == pool.reservation.as_deref());
            let pods_wait = seen.waiting_pods.contains_key(&pool.replica.0.name);
            let holding = [
                (Circumstance::Cappable, seen.objects.get(&pool.replica.0).is_some_and(is_cappable)),
                (Circumstance::PodsWait, pods_wait),
                (Circumstance::PodsAreBlocked, pods_wait && queue.is_some_and(|it| it.free < pool.shape)),
                (Circumstance::ChipsAreFree, queue.is_some_and(|it| it.free_at_google >= pool.shape)),
            ];
            circumstances.extend(holding.iter().filter(|it| it.1).map(|it| ((pool.replica.clone(), it.0), ())));
            // A reservation that has not begun, or has ended, has no room either.
            let is_justified = queue.map_or(pool.reservation.is_some() && pods_wait, |it| justifies(it, pool));
            needless.extend((is_capped(seen, pool) && !is_justified).then_some(pool));
        }
        self.circumstances.time(circumstances);
        needless.extend(seen.cloud.left.iter().filter(|unit| was_left_capped(seen, unit)));

        let timed = self.needless.time(needless.into_iter().map(|pool| (pool.path.clone(), pool))).into_iter();
        let violation = |Unit { path, maximum, .. }: &Unit| {
            let message = format!("needless cap: {path} may grow to {maximum} chips, and nothing calls for that");
            Violation::new(Invariant::Caps, message)
        };
        timed.filter(|(_, since)| seen.trouble.recovered(*since) > LIFTING).map(|(pool, _)| violation(pool)).collect()
    }
}

/// It may grow less than its spec says, and no policy, edit or `suspend` accounts for that.
fn is_capped(seen: &Observation, pool: &Unit) -> bool {
    let Some((object, replica)) = seen.wanting(&pool.replica).zip(seen.replicas.get(&pool.replica)) else {
        return false;
    };
    let id = &pool.replica.0;
    // A denied pool keeps the maximum that it had, which is never none.
    let is_granted =
        || replica.fits(object) && !seen.breaks_a_rule(id, object) && has_room_for_all(seen, &id.namespace);
    pool.works && !object.is_suspended() && pool.maximum < object.most && (pool.maximum == 0 || is_granted())
}

fn was_left_capped(seen: &Observation, unit: &Unit) -> bool {
    let id = &unit.replica.0;
    let could_be_lifted =
        !seen.leftovers.forced.contains(id) && seen.departed.get(id).is_some_and(|it| !it.is_suspended());
    unit.is_pool() && unit.maximum == 0 && could_be_lifted
}

fn justifies(queue: &Queue, pool: &Unit) -> bool {
    let seen = queue.seen;
    let growth = seen.objects.get(&pool.replica.0).map_or(0, |object| object.most).saturating_sub(pool.held);
    let is_due_for_release = |unit: &Unit| {
        let replica =
            seen.replicas.get(&unit.replica).filter(|_| unit.reservation == pool.reservation && unit.held > 0);
        replica.zip(seen.wanting(&unit.replica)).is_some_and(|(replica, object)| {
            replica.awaits_rebuild || (!replica.fits(object) && replica.may_be_replaced(object))
        })
    };
    !queue.debts.is_empty()
        || queue.requests.iter().any(|it| !it.is_growth && !it.object.is_held_back())
        || (seen.waiting_pods.contains_key(&pool.replica.0.name) && queue.free < growth.max(pool.shape))
        || seen.cloud.units.iter().any(is_due_for_release)
}
