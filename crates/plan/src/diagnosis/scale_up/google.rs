//! What Compute Engine says of the VMs that a pool's group could not make.

use jiff::{SignedDuration, Timestamp};
use slicekeeper_wire::compute::{GroupError, ManagedInstance, ResizeRequest, ResizeRequestState};
use slicekeeper_wire::{ApiError, ResourceId};

use super::{FAILED, Report, with_quota_remedy};
use crate::model::Blocker;

/// The autoscaler's longest backoff. If pods still wait after that, there is a newer error.
const RELEVANT_FOR: SignedDuration = SignedDuration::from_mins(30);

/// An attempt that has ended, and when it no longer says anything of the present.
pub(crate) struct Past {
    pub(crate) report: Report,
    pub(crate) expires: Timestamp,
    pub(crate) at: Timestamp,
}

/// Whether what happened at that time can still be on record.
pub(crate) fn is_recent(time: Timestamp, now: Timestamp) -> bool {
    now.duration_since(time) < RELEVANT_FOR
}

fn report(group: &ResourceId, error: &ApiError) -> Report {
    let blocker = Blocker::from_google(FAILED, format_args!("group {}", group.name()), error);
    Report { blocker: with_quota_remedy(blocker), is_current: true }
}

fn past(group: &ResourceId, error: &ApiError, at: Option<Timestamp>, now: Timestamp) -> Option<Past> {
    let at = at.filter(|at| is_recent(*at, now))?;
    Some(Past { report: report(group, error).past(), expires: at.checked_add(RELEVANT_FOR).ok()?, at })
}

/// Why the VMs that the group is trying to make do not come.
pub(crate) fn of_instances(group: &ResourceId, instances: &[ManagedInstance]) -> Option<Report> {
    instances.iter().find_map(|instance| instance.last_attempt.errors.api_error()).map(|error| report(group, &error))
}

fn newest(requests: &[ResizeRequest]) -> Option<&ResizeRequest> {
    requests.iter().max_by_key(|request| request.creation_timestamp)
}

/// Why a request for a whole slice, or a queued one, is still waiting.
pub(crate) fn of_open_request(group: &ResourceId, requests: &[ResizeRequest]) -> Option<Report> {
    let open = newest(requests).filter(|request| request.state == ResizeRequestState::Accepted)?;
    Some(report(group, &open.api_error()?))
}

pub(crate) fn of_failed_request(group: &ResourceId, requests: &[ResizeRequest], now: Timestamp) -> Option<Past> {
    let ended = |it: &&ResizeRequest| matches!(it.state, ResizeRequestState::Failed | ResizeRequestState::Cancelled);
    let failed = newest(requests).filter(ended)?;
    past(group, &failed.api_error()?, failed.creation_timestamp, now)
}

/// The group's log outlasts the VMs that the autoscaler gave up on.
pub(crate) fn of_log(group: &ResourceId, log: &[GroupError], now: Timestamp) -> Option<Past> {
    let last = log.iter().max_by_key(|entry| entry.timestamp)?;
    past(group, &last.error.api_error(), last.timestamp, now)
}
