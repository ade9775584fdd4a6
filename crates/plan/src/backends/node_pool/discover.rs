//! Finds the pools of an object, and their workload policies.

use std::collections::{BTreeMap, BTreeSet};

use slicekeeper_api::ReservedNodePool;
use slicekeeper_wire::compute::ResourcePolicy;
use slicekeeper_wire::gke::NodePool;
use slicekeeper_wire::{Collection, ResourceId, ResourceKind};

use super::config::Names;
use crate::model::Halt;
use crate::reconcile::{Context, Input};
use crate::replica::Goal;

/// A pool that only the state or a hint lists, under a name that is not the object's.
pub(super) const STRAY: usize = usize::MAX;

type ByIndex = BTreeMap<usize, BTreeSet<ResourceId>>;

/// Also gives the policies that an earlier spec made.
pub(super) fn all(
    input: &Input<ReservedNodePool>,
    goal: &Goal<ReservedNodePool>,
    ctx: &Context,
) -> Result<(ByIndex, Vec<ResourceId>), Halt> {
    let names = &goal.first.config.names;
    let mut known = input.stored.resources.clone();
    // Also at 0 replicas, so that its name stays ours.
    known.extend((0..goal.replicas.max(1)).map(|index| names.pool(index)));
    if input.must_search() {
        known.extend(surviving_pools(names, ctx)?);
        // An earlier spec may have left a policy. Someone who never uses one need not have leave to list them.
        known.extend(Halt::tolerate(search(input, names, ctx))?.unwrap_or_default());
    }
    let (mut pools, mut old_policies) = (ByIndex::new(), Vec::new());
    for id in known {
        let is_policy = id.kind() == ResourceKind::ResourcePolicy && id.name().starts_with(&names.name);
        if id.kind() == ResourceKind::NodePool {
            pools.entry(names.index_of(&id).unwrap_or(STRAY)).or_default().insert(id);
        } else if is_policy && ctx.owns_part(&id)? && goal.first.config.policy.as_ref() != Some(&id) {
            old_policies.push(id);
        }
    }
    Ok((pools, old_policies))
}

/// Everything in the cloud under the object's names, for when the state has been lost.
pub(super) fn search(input: &Input<ReservedNodePool>, names: &Names, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
    let mut found = surviving_pools(names, ctx)?;
    if let Some(region) = names.cluster.scope().region() {
        let policies = Collection::policies(&input.project, &region);
        let all = ctx.list::<ResourcePolicy>(&policies)?;
        found.extend(all.iter().filter(|it| it.name.starts_with(&names.name)).map(|it| policies.id(&it.name)));
    }
    Ok(found)
}

fn surviving_pools(names: &Names, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
    let pools = Collection::node_pools(&names.cluster);
    let ids = ctx.list::<NodePool>(&pools)?.into_iter().map(|pool| pools.id(pool.name));
    Ok(ids.filter(|id| names.index_of(id).is_some()).collect())
}
