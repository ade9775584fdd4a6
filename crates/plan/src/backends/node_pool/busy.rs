//! Whether removing a pool would stop anybody's work. Pods that cannot be seen are never taken to be absent.

use slicekeeper_api::{Cause, ReservedNodePool, WhenBusy};
use slicekeeper_wire::ResourceId;

use super::groups::Groups;
use crate::cluster::Occupancy;
use crate::model::{Blocker, Halt, PodName, Unread};
use crate::reconcile::{Context, Input};

const MOST_PODS_NAMED: usize = 5;

/// Whether the pool is in the operator's cluster, where `--cluster` settles that.
pub(super) fn is_local_by_flag(input: &Input<ReservedNodePool>, cluster: Option<&ResourceId>) -> Option<bool> {
    Some(cluster?.same_as(input.installation.cluster.as_ref()?))
}

/// Why a pool has to stay, if it does.
pub(super) fn obstacle(
    input: &Input<ReservedNodePool>,
    pool: &ResourceId,
    groups: &Groups,
    ctx: &Context,
) -> Result<Option<Blocker>, Halt> {
    let (name, is_local) = (pool.name(), is_local_by_flag(input, pool.parent()));
    let unseen = |why: &str| {
        let message = format!("pool {name} may have workloads, and its pods cannot be seen: {why}");
        let remedy = "wait for the pool to shrink to 0 nodes, or set whenBusy: Evict";
        Ok((!groups.is_empty()).then(|| Blocker::new(Cause::WorkloadsRunning, message).remedy(remedy)))
    };
    if input.object.spec.when_busy == Some(WhenBusy::Evict) {
        return Ok(None);
    } else if is_local == Some(false) {
        return unseen("it is in another cluster");
    }
    match ctx.cache().occupancy(name) {
        Err(Unread::NotYet) => Err(Halt::NotYet),
        Err(Unread::Failed(error)) => unseen(&error.message),
        Ok(Occupancy { workloads, .. }) if !workloads.is_empty() => {
            let show = |pod: &PodName| pod.shown_to(&input.key, |it| ctx.claim_index().may_name(it));
            let mut named: Vec<_> = workloads.iter().take(MOST_PODS_NAMED).map(show).collect();
            named.dedup();
            let more = if workloads.len() > MOST_PODS_NAMED { " and more" } else { "" };
            let message = format!("pool {name} stays while workloads run on it: {}{more}", named.join(", "));
            Ok(Some(Blocker::new(Cause::WorkloadsRunning, message)))
        }
        Ok(occupancy) if is_local.is_some() || shows_nodes_of(&occupancy, groups) => Ok(None),
        Ok(_) => unseen("none of its nodes is in the operator's cluster"),
    }
}

/// Another cluster can have a pool of the same name, but not VMs of the same names.
fn shows_nodes_of(occupancy: &Occupancy, groups: &Groups) -> bool {
    occupancy.node.as_ref().is_some_and(|node| groups.made(node))
}
