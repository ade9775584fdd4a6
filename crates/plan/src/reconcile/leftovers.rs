//! What a namespace has left running: resources with its mark that no object stands for. The cloud is searched for
//! them, so nothing has to be stored when an object goes, however it goes.

use std::collections::BTreeSet;

use jiff::Timestamp;
use slicekeeper_wire::compute::{InstanceGroupManager, InstanceTemplate};
use slicekeeper_wire::tpu::{self, QueuedState};
use slicekeeper_wire::{Collection, Resource, ResourceId, ResourceKind, Zone};

use super::context::{Context, Own};
use super::input::Input;
use super::reconciler::Reconciler;
use crate::allocation::{Entry, Tally, Topic, Usage};
use crate::catalog;
use crate::cloud::{ReservationPath, ReservedHardware, Stage, VmCounts, committed_by, is_lost, shape_of_node};
use crate::model::{Claimant, Halt};
use crate::ownership::Mark;
use crate::policy::Grants;

const KINDS: [ResourceKind; 6] = [
    ResourceKind::InstanceGroupManager,
    ResourceKind::Cluster,
    ResourceKind::TpuNode,
    ResourceKind::QueuedResource,
    ResourceKind::Reservation,
    ResourceKind::FutureReservation,
];
const MOST_NAMED: usize = 3;

#[derive(Default)]
pub(super) struct Leftovers {
    pub(super) tally: Tally,
    each: Vec<(ResourceId, Tally)>,
}

impl Leftovers {
    /// " with what the namespace left behind (a, b)", or nothing.
    pub(super) fn describe(&self, measure: fn(&Tally) -> u64) -> String {
        let mut counted = self.each.iter().filter(|(_, tally)| measure(tally) > 0).map(|(id, _)| id.name());
        let names: Vec<_> = counted.by_ref().take(MOST_NAMED).collect();
        let more = if counted.next().is_some() { " and more" } else { "" };
        if names.is_empty() {
            String::new()
        } else {
            format!(" with what the namespace left behind ({}{more})", names.join(", "))
        }
    }
}

pub(super) fn find<K: Reconciler>(
    input: &Input<K>,
    grants: &Grants,
    usages: &[(&Claimant, &Usage)],
    ctx: &Context,
) -> Result<Leftovers, Halt> {
    let counted: BTreeSet<_> = usages.iter().flat_map(|(_, usage)| &usage.resources).collect();
    let mut projects: BTreeSet<_> = counted.iter().map(|id| id.project().clone()).chain(grants.projects()).collect();
    projects.extend([input.project.clone(), input.installation.project.clone()]);
    // Every list is asked for before the first can halt the reconcile.
    let all = projects.iter().flat_map(|project| KINDS.map(|kind| Collection::everywhere(project, kind)));
    let lists: Vec<_> = all.map(|all| marked(input, &all, ctx)).collect();
    let mut leftovers = Leftovers::default();
    for id in lists.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten() {
        let is_about_to_be_adopted = matches!(ctx.findings().get(&id), Some(Own::Adoptable(())));
        if counted.contains(&id) || grants.releases(&id) || is_about_to_be_adopted || has_new_owner(input, &id, ctx) {
            continue;
        }
        if let Some(resource) = ctx.read(&id)? {
            let tally = measure(&id, &resource, input.now, ctx)?;
            leftovers.tally.add(&tally);
            leftovers.each.push((id, tally));
        }
    }
    Ok(leftovers)
}

/// An API that the namespace may not use holds nothing of its making.
fn marked<K: Reconciler>(input: &Input<K>, all: &Collection, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
    let listed = match Halt::tolerate(ctx.list_shared(all))? {
        Err(blocker) if blocker.is_passing() => return Err(Halt::Unobserved(blocker)),
        listed => listed.unwrap_or_default(),
    };
    let own = input.mark();
    let is_ours = |resource: &Resource| {
        Mark::on(resource).is_some_and(|mark| Mark { kind: own.kind.clone(), ..mark }.is_sibling_of(&own))
    };
    let mut ids = Vec::new();
    for resource in &listed {
        // Links may spell the project as a number.
        let id = || resource.id().map(|id| Collection::of(id.kind(), all.project(), id.scope()).id(id.name()));
        match &**resource {
            Resource::Cluster(cluster) => {
                let pools = cluster.node_pools.iter().filter(|pool| is_ours(&(*pool).clone().into()));
                ids.extend(pools.filter_map(|pool| Some(Collection::node_pools(&id()?).id(&pool.name))));
            }
            // Its queued resource counts for it.
            Resource::TpuNode(node) if !node.queued_resource.is_empty() => {}
            resource if is_ours(resource) => ids.extend(id()),
            _ => {}
        }
    }
    Ok(ids)
}

/// Whether an object of another namespace has adopted it, and so counts it.
fn has_new_owner<K: Reconciler>(input: &Input<K>, id: &ResourceId, ctx: &Context) -> bool {
    let entries = ctx.claim_index().read(&Topic::Resource(id.clone()));
    entries
        .iter()
        .any(|it| it.by.key.namespace != input.key.namespace && matches!(it.entry, Entry::Names { adopts: true, .. }))
}

fn measure(id: &ResourceId, resource: &Resource, now: Timestamp, ctx: &Context) -> Result<Tally, Halt> {
    let mut tally = Tally::default();
    let mut run = |count: u32, chips: Option<u32>, path: Option<ReservationPath>, zone: Option<&Zone>| {
        let reservation = path.zip(zone).map(|(path, zone)| path.id(id.project(), zone));
        tally.run(u64::from(count) * u64::from(chips.unwrap_or(0)), reservation.as_ref());
    };
    let chips_of = |node: &tpu::TpuNode| shape_of_node(node).map(|shape| shape.chips());
    match resource {
        Resource::InstanceGroupManager(group) => {
            let template = ResourceId::from_link(&group.instance_template);
            let template = template.map(|it| Collection::of(it.kind(), id.project(), it.scope()).id(it.name()));
            let vm = template
                .map(|it| ctx.get::<InstanceTemplate>(&it))
                .transpose()?
                .flatten()
                .unwrap_or_default()
                .properties;
            let path = ReservationPath::in_affinity(vm.reservation_affinity.as_ref());
            run(
                group.size().max(VmCounts::of(group).total()),
                catalog::chips_per_vm(&vm.machine_type),
                path,
                id.scope().zone(),
            );
        }
        Resource::NodePool(pool) => {
            let groups =
                pool.groups().map(|group| ctx.get::<InstanceGroupManager>(&group)).collect::<Result<Vec<_>, _>>()?;
            let nodes = groups.iter().flatten().map(InstanceGroupManager::size).fold(0, u32::saturating_add);
            let scaling = &pool.autoscaling;
            let maximum = scaling.max_node_count.max(scaling.total_max_node_count).filter(|_| scaling.enabled);
            let gpus = pool.config.accelerators.first().map(|it| it.accelerator_count.count());
            let path = ReservationPath::in_affinity(pool.config.reservation_affinity.as_ref());
            let zone = pool.locations.first().and_then(|zone| zone.parse().ok());
            run(
                nodes.max(maximum.unwrap_or(0)),
                gpus.or(catalog::chips_per_vm(&pool.config.machine_type)),
                path,
                zone.as_ref(),
            );
        }
        Resource::TpuNode(node) if !is_lost(node) => run(1, chips_of(node), None, None),
        Resource::QueuedResource(request)
            if !matches!(request.state.state, QueuedState::Failed | QueuedState::Suspended) =>
        {
            for spec in &request.tpu.node_spec {
                run(spec.multislice_params.as_ref().map_or(1, |it| it.node_count), chips_of(&spec.node), None, None);
            }
        }
        Resource::Reservation(reservation) => {
            tally.reserve(ReservedHardware::reserved(reservation).chips.unwrap_or(0).into(), id);
        }
        Resource::FutureReservation(request) => {
            let binds = Stage::of(request) >= Stage::InReview && request.time_window.end().is_none_or(|end| end > now);
            tally.commit(committed_by(request).filter(|_| binds).unwrap_or(0));
        }
        _ => {}
    }
    Ok(tally)
}
