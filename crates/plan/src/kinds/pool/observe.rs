//! The pools of an object as Google has them.

use std::collections::BTreeSet;

use slicekeeper_api::{TopologyMode, UpdatePolicy};
use slicekeeper_wire::compute::{InstanceGroupManager, ResourcePolicy, TopologyState};
use slicekeeper_wire::gke::{NodePool, Status};
use slicekeeper_wire::{Collection, Labels, ResourceId, ResourceKind, Verb, Zone, last_segment};

use super::busy::Work;
use super::compare::{self, Comparison};
use super::goal::{Goal, Limits, Names};
use super::growth::Signs;
use super::{PoolInput, edits, requests, seat};
use crate::capacity::blocks::{BoundReplica, PendingReplica};
use crate::capacity::{ReservationPath, Supply};
use crate::catalog::{self, Api, Shape};
use crate::consumer::{Differences, VmCounts};
use crate::reconcile::{Blocker, Context, Halt, Own};

pub struct Observed {
    pub(super) replicas: Vec<Replica>,
    /// Our pools that the spec no longer asks for, lowest index first.
    pub(super) surplus: Vec<Replica>,
    /// The workload policy that the goal names.
    pub(super) policy: Own<ResourcePolicy>,
    pub(super) old_policies: Vec<ResourceId>,
    pub(super) supply: Option<Supply>,
    /// Whether the spec can be built, apart from room.
    pub(super) preflight: Result<(), Blocker>,
    pub(super) signs: Signs,
}

pub(super) struct Replica {
    pub(super) index: usize,
    pub(super) id: ResourceId,
    /// What the affinity of its next pool names.
    pub(super) reservation: Option<ReservationPath>,
    pub(super) pending: Option<PendingReplica>,
    /// What stands under its name.
    pub(super) site: Own<Live>,
}

pub(super) struct Live {
    pub(super) pool: NodePool,
    pub(super) made: bool,
    pub(super) groups: Groups,
    pub(super) shape: Shape,
    /// The reservation that it names, which after an edit is not the spec's.
    pub(super) bound: Option<ReservationPath>,
    pub(super) differences: Differences,
    pub(super) drift: Option<Drift>,
    /// What a tool has removed of our own cloud labels.
    pub(super) lost_labels: Labels,
    /// The limits that it should have.
    pub(super) limits: Option<Limits>,
    /// What runs on it. Read only where the pool may be removed.
    pub(super) work: Option<Work>,
    /// Where it sits, on an All Capacity reservation.
    pub(super) bound_replica: Option<BoundReplica>,
    /// What runs on it, if it ought to move to other hosts.
    pub(super) stranded: Option<Work>,
}

/// A difference that no edit of the spec explains.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Drift {
    LostAffinity,
    /// Someone changed the pool, or GKE stored something else than it was sent, and would do so again.
    Other,
}

/// A pool's instance groups, which alone know its size.
#[derive(Default)]
pub(super) struct Groups {
    pub(super) found: Vec<(ResourceId, InstanceGroupManager)>,
    /// Why one of them could not be read. One that does not exist is no error.
    pub(super) unread: Option<Blocker>,
}

pub(super) fn observe(input: &PoolInput, goal: &Goal, ctx: &Context) -> Result<Observed, Halt> {
    // Asked for before the pools are awaited, so that both arrive together.
    let supply = goal.source.binding().map(|binding| Supply::observe(binding, &input.project, &goal.zone, ctx));
    let policy = goal.policy.as_ref().map(|id| ctx.own_part(id));
    let replica = |index| Replica::observe(input, goal, index, goal.names.pool(index), ctx);
    let mut replicas = (0..goal.replicas).map(replica).collect::<Result<Vec<_>, _>>()?;
    let (supply, policy) = (supply.transpose()?, policy.transpose()?.unwrap_or(Own::Absent));

    let mut known: BTreeSet<ResourceId> = input.stored.resources.clone();
    // Also at 0 replicas, so that its name stays ours.
    known.insert(goal.names.pool(0));
    if input.must_search() {
        known.extend(surviving_pools(&goal.names, ctx)?);
        // An earlier spec may have left a policy. Someone who never uses one need not have leave to list them.
        known.extend(Halt::tolerate(search(input, &goal.names, ctx))?.unwrap_or_default());
    }
    let (mut surplus, mut old_policies) = (Vec::new(), Vec::new());
    for id in known {
        let index = goal.names.index_of(&id).unwrap_or(usize::MAX);
        match id.kind() {
            ResourceKind::NodePool if index >= goal.replicas => {
                surplus.push(Replica::observe(input, goal, index, id, ctx)?);
            }
            ResourceKind::ResourcePolicy
                if goal.policy.as_ref() != Some(&id) && id.name().starts_with(&goal.names.name) =>
            {
                old_policies.extend(ctx.own_part::<ResourcePolicy>(&id)?.owned().map(|_| id.clone()));
            }
            _ => {}
        }
    }
    surplus.retain(|replica| matches!(replica.site, Own::Made(_) | Own::Adopted(_) | Own::Unsettled));
    surplus.sort_by_key(|replica| replica.index);
    if let Some(supply) = &supply {
        replicas.iter_mut().chain(&mut surplus).try_for_each(|it| seat::observe(input, goal, supply, it, ctx))?;
    }

    let preflight = match (&goal.lost_reference, &supply) {
        (Some(blocker), _) => Err(blocker.clone()),
        (None, Some(supply)) => supply.preflight(&goal.shape, goal.local_ssds, Api::Gke, input.now),
        (None, None) => Ok(()),
    };
    let observed = Observed { replicas, surplus, policy, old_policies, supply, preflight, signs: Signs::default() };
    Ok(Observed { signs: Signs::observe(input, goal, &observed, ctx)?, ..observed })
}

/// Everything in the cloud under the object's names, for when the state has been lost.
pub(super) fn search(input: &PoolInput, names: &Names, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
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

/// What a pool's affinity should name. Under `placement`, that is the sub-block where it is.
fn reservation_of(goal: &Goal, pool: Option<&NodePool>) -> Option<ReservationPath> {
    let binding = goal.source.binding()?;
    let bound = pool.and_then(|pool| ReservationPath::in_affinity(pool.config.reservation_affinity.as_ref()));
    let bound = bound.map(|path| path.seen_from(goal.names.cluster.project()));
    Some(bound.filter(|path| binding.allows(path)).unwrap_or_else(|| binding.path.clone()))
}

impl Replica {
    fn observe(input: &PoolInput, goal: &Goal, index: usize, id: ResourceId, ctx: &Context) -> Result<Self, Halt> {
        // The state can list any pool, so only the object's own names can have been adopted.
        let own: Own<NodePool> = if goal.names.index_of(&id).is_some() { ctx.own(&id)? } else { ctx.own_part(&id)? };
        let made = matches!(own, Own::Made(_));
        let mut site = own.try_map(|pool| {
            let reservation = reservation_of(goal, Some(&pool));
            Live::observe(input, goal, pool, made, reservation.as_ref(), ctx)
        })?;
        if let Own::Made(live) | Own::Adopted(live) = &mut site
            && (index >= goal.replicas || live.is_due_for_rebuild(input, goal))
        {
            live.work = Some(Work::observe(input, &id, &live.groups, ctx)?);
        }
        Ok(Self { index, id, reservation: reservation_of(goal, None), pending: None, site })
    }

    pub(super) fn owned(&self) -> Option<&Live> {
        self.site.owned()
    }
}

impl Observed {
    /// Every pool that the object owns, wanted or not.
    pub(super) fn owned(&self) -> impl Iterator<Item = (&Replica, &Live)> {
        self.replicas.iter().chain(&self.surplus).filter_map(|replica| Some((replica, replica.owned()?)))
    }
}

impl Live {
    fn observe(
        input: &PoolInput,
        goal: &Goal,
        mut pool: NodePool,
        made: bool,
        reservation: Option<&ReservationPath>,
        ctx: &Context,
    ) -> Result<Self, Halt> {
        // GKE shows a delete only some time after it has been sent.
        let is_this = |id: &ResourceId| id.kind() == ResourceKind::NodePool && id.name() == pool.name;
        if input.operations.running.iter().any(|(id, verb)| *verb == Verb::Delete && is_this(id)) {
            pool.status = Status::Stopping;
        }
        let policy = named_policy(goal, &pool, ctx)?.and_then(|policy| policy.workload_policy);
        let differences = Comparison { goal, pool: &pool, policy: policy.as_ref(), reservation, made }.differences();
        let shape = compare::is_other_hardware(&differences)
            .then(|| shape_of(&pool, compare::topology_of(&pool, policy.as_ref())))
            .flatten();
        let bound = ReservationPath::in_affinity(pool.config.reservation_affinity.as_ref());
        let spec_hash = pool.config.resource_labels.get(requests::SPEC_HASH_LABEL);
        let is_edited = spec_hash.map(|spec_hash| *spec_hash != requests::spec_hash(goal, reservation));
        let drift = match is_edited {
            None | Some(false) if reservation.is_some() && bound.is_none() => Some(Drift::LostAffinity),
            Some(false) if !differences.is_empty() => Some(Drift::Other),
            _ => None,
        };
        let mut lost_labels = if made { input.mark().labels() } else { Labels::new() };
        lost_labels.retain(|key, value| pool.config.resource_labels.get(key) != Some(value));
        if made && spec_hash.is_none() && differences.is_empty() {
            lost_labels.insert(requests::SPEC_HASH_LABEL.to_owned(), requests::spec_hash(goal, reservation));
            lost_labels.extend(goal.node.resource_labels.clone());
        }
        let mut live = Self {
            lost_labels,
            groups: Groups::observe(&pool, ctx)?,
            shape: shape.unwrap_or_else(|| goal.shape.clone()),
            drift,
            bound,
            pool,
            made,
            differences,
            limits: None,
            work: None,
            bound_replica: None,
            stranded: None,
        };
        live.limits = edits::wanted_limits(&input.object.spec, goal, &live);
        Ok(live)
    }

    /// Whether `updatePolicy` lets the pool be made anew now. Drift is no edit, so it waits to be asked for, and a pool
    /// that was made elsewhere may have settings that the spec cannot bring back.
    pub(super) fn is_due_for_rebuild(&self, input: &PoolInput, goal: &Goal) -> bool {
        let is_ours_to_delete = self.made || input.may_delete_adopted();
        let is_asked_for = goal.update_policy == UpdatePolicy::Replace;
        match self.drift {
            _ if self.differences.is_empty() => false,
            None => is_asked_for || (is_ours_to_delete && self.groups.is_empty()),
            Some(Drift::LostAffinity) => is_asked_for,
            Some(Drift::Other) => false,
        }
    }

    /// GKE goes on calling such a pool RUNNING. `ProvisionOnly` nodes serve even where some of them have failed.
    pub(super) fn has_dead_slice(&self, goal: &Goal) -> bool {
        let is_one_slice = self.shape.is_multi_host() && goal.topology_mode == TopologyMode::AutoConnect;
        let is_down = self.groups.has_failed_topology() || self.groups.sum(|it| VmCounts::of(it).repairing) > 0;
        is_one_slice && is_down && self.groups.nodes() > 0
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.pool.status == Status::Stopping
    }

    pub(super) fn zone(&self) -> Option<Zone> {
        self.pool.locations.first()?.parse().ok()
    }

    pub(super) fn reservation_id(&self, goal: &Goal) -> Option<ResourceId> {
        Some(self.bound.as_ref()?.id(goal.names.cluster.project(), &self.zone()?))
    }

    pub(super) fn minimum(&self) -> u32 {
        self.limits.map_or(0, |limits| limits.min)
    }

    /// The most nodes that it can have as it is set now.
    pub(super) fn maximum(&self) -> u32 {
        edits::live_limits(&self.pool).map_or(self.groups.target(), |limits| limits.max)
    }
}

fn named_policy(goal: &Goal, pool: &NodePool, ctx: &Context) -> Result<Option<ResourcePolicy>, Halt> {
    let name = last_segment(&pool.placement_policy.policy_name);
    if name.is_empty() {
        return Ok(None);
    }
    let id = Collection::policies(goal.names.cluster.project(), &goal.zone.region()).id(name);
    Ok(Halt::tolerate(ctx.get(&id))?.unwrap_or_default())
}

pub(super) fn shape_of(pool: &NodePool, topology: &str) -> Option<Shape> {
    let gpus = pool.config.accelerators.first().map(|it| (it.accelerator_type.as_str(), it.accelerator_count.count()));
    catalog::from_machine_type(&pool.config.machine_type, Some(topology), gpus).ok()
}

impl Groups {
    pub(super) fn observe(pool: &NodePool, ctx: &Context) -> Result<Self, Halt> {
        let mut groups = Self::default();
        for id in pool.groups() {
            match Halt::tolerate(ctx.get::<InstanceGroupManager>(&id))? {
                Ok(group) => groups.found.extend(group.map(|group| (id, group))),
                Err(blocker) if blocker.is_passing() => return Err(Halt::Unobserved(blocker)),
                Err(blocker) => groups.unread = Some(blocker),
            }
        }
        Ok(groups)
    }

    fn sum(&self, count: impl Fn(&InstanceGroupManager) -> u32) -> u32 {
        self.found.iter().map(|(_, group)| count(group)).fold(0, u32::saturating_add)
    }

    pub(super) fn has_failed_topology(&self) -> bool {
        let mut topologies = self.found.iter().flat_map(|(_, group)| &group.status.applied_accelerator_topologies);
        topologies.any(|topology| topology.state == TopologyState::Failed)
    }

    /// The nodes that have been asked for.
    pub(super) fn target(&self) -> u32 {
        self.sum(InstanceGroupManager::size)
    }

    /// The nodes that Google has delivered.
    pub(super) fn nodes(&self) -> u32 {
        self.sum(|group| {
            let actions = &group.current_actions;
            group.size().saturating_sub(actions.creating).saturating_sub(actions.creating_without_retries)
        })
    }

    /// Known to have no VM. One that is still booting has been granted, and is as hard to get again.
    pub(super) fn is_empty(&self) -> bool {
        self.unread.is_none() && self.nodes() == 0 && self.sum(|group| VmCounts::of(group).total()) == 0
    }
}
