//! Whether a live pool is usable.

use slicekeeper_api::Cause;
use slicekeeper_wire::gke::{Status, StatusCondition};
use slicekeeper_wire::{ApiError, ResourceId, Verb};

use super::PoolInput;
use super::goal::Goal;
use super::observe::Live;
use crate::reconcile::{Blocker, Outcome};

/// `preflight` is that of the spec, which says nothing of a pool that an earlier spec made.
pub(super) fn of(
    input: &PoolInput,
    goal: &Goal,
    id: &ResourceId,
    live: &Live,
    preflight: &Result<(), Blocker>,
) -> Outcome {
    let (name, nodes) = (id.name(), live.groups.nodes());
    if live.is_stopping() {
        return Outcome::Working(format!("deleting pool {name}"));
    }
    match preflight {
        Err(blocker) if blocker.is_inconclusive() => {}
        Err(blocker) if live.groups.is_empty() => return Outcome::Blocked(blocker.clone()),
        Err(blocker) if blocker.cause == Cause::ReservationExpired && live.differences.is_empty() => {
            return Outcome::Blocked(blocker.clone());
        }
        _ => {}
    }
    if let Some(fault) = fault(input, id, live) {
        return Outcome::Blocked(fault);
    }
    if live.has_dead_slice(goal) {
        let blocker =
            Blocker::new(Cause::SliceFailed, format!("the slice of pool {name} has a host or link that is down"));
        return Outcome::Degraded(blocker.remedy("wait for Google to repair it, or scale replicas to 0 and back"));
    }
    match (&live.groups.unread, preflight) {
        _ if live.pool.status == Status::Provisioning => Outcome::Working(format!("creating pool {name}")),
        _ if matches!(live.pool.status, Status::Other(_)) && !was_ready(input) => {
            Outcome::Working(format!("pool {name} is in state {}, which this version does not know", live.pool.status))
        }
        (Some(blocker), _) if live.minimum() > 0 && !was_ready(input) => Outcome::Blocked(blocker.clone()),
        (None, _) if nodes < live.minimum() => {
            Outcome::Working(format!("waiting for the {} nodes that pool {name} keeps", live.minimum()))
        }
        (_, Err(blocker)) if !blocker.is_inconclusive() => Outcome::ReadyButWaiting(blocker.clone()),
        _ => Outcome::Ready(String::new()),
    }
}

fn was_ready(input: &PoolInput) -> bool {
    input.object.status.as_ref().is_some_and(|status| status.summary.is_true(slicekeeper_api::ConditionType::Ready))
}

/// GKE's error on a pool. It stays after the nodes have come, and then means nothing.
fn fault(input: &PoolInput, id: &ResourceId, live: &Live) -> Option<Blocker> {
    let (pool, nodes) = (&live.pool, live.groups.nodes());
    let is_whole = !live.groups.found.is_empty() && nodes >= live.groups.target().max(live.minimum());
    match pool.status {
        Status::Error if !(is_whole && nodes > 0) => {}
        Status::RunningWithError if !is_whole => {}
        _ => return None,
    }
    let created = input.failure(id).filter(|failure| failure.verb == Verb::Create).map(|failure| failure.error.clone());
    let stated = Some(&pool.status_message).filter(|message| !message.is_empty()).map(ApiError::new);
    let error = ApiError::several(pool.conditions.iter().map(StatusCondition::api_error)).or(stated).or(created);
    let error = error.unwrap_or_else(|| ApiError::new("GKE gives no reason"));
    let blocker = Blocker::from_google(format_args!("pool {} is in state {}", id.name(), pool.status), id, &error);
    Some(if live.bound.is_some() { blocker } else { blocker.without_reservation() })
}
