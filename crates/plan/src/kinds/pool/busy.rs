//! Whether removing a pool would stop anybody's work. Pods that cannot be seen are never taken to be absent.

use slicekeeper_api::{Cause, WhenBusy};
use slicekeeper_wire::ResourceId;

use super::PoolInput;
use super::observe::Groups;
use crate::cluster::{Occupancy, PodName};
use crate::reconcile::{Blocker, ClaimIndex, Context, Halt, Unread};

const MOST_PODS_NAMED: usize = 5;

pub(super) enum Work {
    /// There is none, or the spec allows evicting it.
    NoObstacle,
    Running(Vec<PodName>),
    /// The pool has VMs, and this says why their pods are out of sight.
    Unseen(String),
}

/// Whether the pool is in the operator's cluster, where `--cluster` settles that.
pub(super) fn is_local_by_flag(input: &PoolInput, cluster: Option<&ResourceId>) -> Option<bool> {
    Some(cluster?.same_as(input.installation.cluster.as_ref()?))
}

impl Work {
    pub(super) fn observe(input: &PoolInput, pool: &ResourceId, groups: &Groups, ctx: &Context) -> Result<Self, Halt> {
        if input.object.spec.when_busy == Some(WhenBusy::Evict) {
            return Ok(Self::NoObstacle);
        }
        let unseen = |why: String| if groups.is_empty() { Self::NoObstacle } else { Self::Unseen(why) };
        let is_local = is_local_by_flag(input, pool.parent());
        if is_local == Some(false) {
            return Ok(unseen("it is in another cluster".to_owned()));
        }
        Ok(match ctx.cache().occupancy(pool.name()) {
            Err(Unread::NotYet) => return Err(Halt::NotYet),
            Err(Unread::Failed(error)) => unseen(error.message),
            Ok(occupancy) if !occupancy.workloads.is_empty() => Self::Running(occupancy.workloads),
            Ok(occupancy) if is_local.is_some() || shows_nodes_of(&occupancy, groups) => Self::NoObstacle,
            Ok(_) => unseen("none of its nodes is in the operator's cluster".to_owned()),
        })
    }

    pub(super) fn allows_removal(
        &self,
        input: &PoolInput,
        pool: &ResourceId,
        claim_index: &dyn ClaimIndex,
    ) -> Result<(), Blocker> {
        let name = pool.name();
        match self {
            Self::NoObstacle => Ok(()),
            Self::Running(pods) => {
                let mut named: Vec<_> =
                    pods.iter().take(MOST_PODS_NAMED).map(|pod| pod.shown_to(&input.key, claim_index)).collect();
                named.dedup();
                let more = if pods.len() > MOST_PODS_NAMED { " and more" } else { "" };
                let message = format!("pool {name} stays while workloads run on it: {}{more}", named.join(", "));
                Err(Blocker::new(Cause::WorkloadsRunning, message))
            }
            Self::Unseen(why) => {
                let message = format!("pool {name} may have workloads, and its pods cannot be seen: {why}");
                Err(Blocker::new(Cause::WorkloadsRunning, message)
                    .remedy("wait for the pool to shrink to 0 nodes, or set whenBusy: Evict"))
            }
        }
    }
}

/// Another cluster can have a pool of the same name, but not VMs of the same names.
fn shows_nodes_of(occupancy: &Occupancy, groups: &Groups) -> bool {
    occupancy.node.as_ref().is_some_and(|node| groups.made(node))
}

impl Groups {
    /// Whether a node's name is one that these groups give their VMs.
    pub(super) fn made(&self, node: &str) -> bool {
        self.found.iter().any(|(id, group)| {
            let base = &group.base_instance_name;
            node.starts_with(if base.is_empty() { id.name().trim_end_matches("-grp") } else { base })
        })
    }
}
