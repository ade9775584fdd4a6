//! Finds the nodes and queued resources of an object, and reads them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use slicekeeper_api::TpuNode;
use slicekeeper_wire::tpu::{self, QueuedResource, QueuedState};
use slicekeeper_wire::{Collection, Project, ResourceId, ResourceKind, Typed, last_segment};

use super::build::{Build, Purchase};
use super::node::{self, Live, Node};
use super::state::Remembered;
use super::{config, health};
use crate::capacity::project_number;
use crate::catalog::Shape;
use crate::model::{Halt, in_seconds};
use crate::ownership::{Mark, NameRule};
use crate::reconcile::{Context, Input, Own};
use crate::replica::{Goal, Health, ReplicaState, time_left};

/// Everywhere that the object may have a node of its own or a queued resource, by index. It needs no reference, so it
/// serves a deleted object too.
pub(super) fn discover(input: &Input<TpuNode>, ctx: &Context) -> Result<BTreeMap<usize, BTreeSet<ResourceId>>, Halt> {
    let (spec, name) = (&input.object.spec, &input.naming.resource_name);
    let mut ids = input.stored.resources.clone();
    for entry in [None].into_iter().chain(spec.consumer.fallback.iter().map(Some)) {
        let home = config::home(input, entry)?;
        ids.extend((0..spec.replicas.max(1) as usize).map(|index| home.id(NameRule::COMPUTE.replica(name, index))));
    }
    // It may have been made from a spec with another zone, or with `queued` set otherwise.
    if input.must_search() {
        match Halt::tolerate(ctx.marked(&input.project, &[ResourceKind::TpuNode, ResourceKind::QueuedResource]))? {
            Err(blocker) if blocker.is_passing() => return Err(Halt::Unobserved(blocker)),
            marked => ids.extend(marked.unwrap_or_default()),
        }
    }
    let mut by_index = BTreeMap::<_, BTreeSet<_>>::new();
    for id in ids.into_iter().filter(|id| matches!(id.kind(), ResourceKind::TpuNode | ResourceKind::QueuedResource)) {
        let id = holder(input, id, ctx)?;
        if let Some(index) = NameRule::COMPUTE.replica_index(name, id.name()) {
            by_index.entry(index).or_default().insert(id);
        }
    }
    Ok(by_index)
}

/// A node that a queued resource of ours made belongs to that queued resource.
fn holder(input: &Input<TpuNode>, id: ResourceId, ctx: &Context) -> Result<ResourceId, Halt> {
    let resource = if id.kind() == ResourceKind::TpuNode { ctx.read(&id)? } else { None };
    let ours = resource.as_deref().filter(|it| Mark::on(it) == Some(input.mark())).and_then(tpu::TpuNode::of);
    Ok(
        match ours
            .map(|node| last_segment(&node.queued_resource))
            .filter(|name| !name.is_empty())
            .zip(id.scope().zone())
        {
            Some((request, zone)) => Collection::queued_resources(&input.project, zone).id(request),
            None => id,
        },
    )
}

pub(super) fn read(
    input: &Input<TpuNode>,
    goal: &Goal<TpuNode>,
    (index, id): (usize, &ResourceId),
    ctx: &Context,
) -> Result<Own<Live>, Halt> {
    let (Some(zone), state) = (id.scope().zone(), input.state().of(index)) else { return Ok(Own::Absent) };
    let own = match id.kind() {
        ResourceKind::QueuedResource => ctx.own::<QueuedResource>(id)?.try_map(|request| {
            let build = node::build_of_request(&request, id, zone);
            let nodes =
                node::nodes_of(id.project(), &build, ctx)?.into_iter().filter(|it| node::is_made_by(it, id)).collect();
            Ok(Node { build, request: Some(request), nodes })
        }),
        _ => ctx
            .own::<tpu::TpuNode>(id)?
            .try_map(|it| Ok(Node { build: node::build_of(&it, id.project(), zone), request: None, nodes: vec![it] })),
    }?;
    let made = matches!(own, Own::Made(_));
    own.try_map(|mut node| {
        name_owner(&mut node.build, goal, ctx)?;
        Ok(hardware(input, (id, made), node, &goal.first.shape, &state))
    })
}

fn hardware(
    input: &Input<TpuNode>,
    (id, made): (&ResourceId, bool),
    node: Node,
    shape: &Shape,
    state: &ReplicaState<Remembered>,
) -> Live {
    let (health, activity) = match &node.request {
        Some(request) if request.state.state != QueuedState::Active => {
            let activity = format!("queued resource {} is {}", id.name(), request.state.state);
            (health::of_request(id, request, &node.build.purchase, input.now), Some(activity))
        }
        _ => (health::of_nodes(id, &node.build, &node.nodes, state.had_vms()), None),
    };
    let (shape, terms) = (node.build.shape().unwrap_or_else(|_| shape.clone()), node.build.purchase.terms());
    let size = shape.hosts().saturating_mul(node.build.node_count());
    let mut live = Live { health, activity, size, wanted_maximum: size, ..Live::new(id, made, shape, terms, node) };
    live.run_end = run_end(&live, state);
    let is_spent = state.finished || live.run_end.is_none_or(|end| time_left(end, input.now).is_none());
    if matches!(live.health, Health::Failed(_)) && live.terms.max_run().is_some() && is_spent && !state.releasing {
        live.health = Health::Finished;
    }
    live.interrupted_run =
        live.run_end.filter(|_| matches!(live.health, Health::Failed(_) | Health::Rejected(_) | Health::Draining));
    live.is_empty = live.is_dead() || matches!(live.health, Health::Requested(_));
    live.vms = if live.is_empty || live.health == Health::Starting { 0 } else { size };
    live.asked = if live.is_dead() { 0 } else { size };
    Live { maximum: live.asked, ..live }
}

/// The end of the flex-start run that is under way, or that was cut short. What we are deleting tells nothing of the next.
fn run_end(live: &Live, state: &ReplicaState<Remembered>) -> Option<Timestamp> {
    if !live.was_granted() || state.releasing || state.finished {
        return state.run_ends;
    }
    let request = live.details.request.as_ref().filter(|_| live.details.build.purchase.is_flex_start())?;
    let end_from = |start: Option<Timestamp>| start?.checked_add(node::run_length(request)?.0).ok();
    let ends = live
        .details
        .nodes
        .iter()
        .filter_map(|it| it.scheduling_config.termination_timestamp.or(end_from(it.create_time)));
    // With nothing to tell when the nodes were granted, they are taken to be as old as the request, which buys the least.
    ends.min().or(state.run_ends).or(end_from(request.create_time)).map(in_seconds)
}

/// Google may give a reservation's project as a number, which is either our own or the one that the spec means.
fn name_owner(live: &mut Build, goal: &Goal<TpuNode>, ctx: &Context) -> Result<(), Halt> {
    let meant = goal.choices().find_map(|choice| match (&live.purchase, &choice.config.build.as_ref()?.purchase) {
        (Purchase::Reservation(_, name), Purchase::Reservation(meant, same)) if name == same => Some(meant),
        (Purchase::AnyReservation(_), Purchase::AnyReservation(meant)) => Some(meant),
        _ => None,
    });
    let (Purchase::Reservation(owner, _) | Purchase::AnyReservation(owner)) = &mut live.purchase else { return Ok(()) };
    if owner.as_ref().is_some_and(Project::is_number) {
        let ours = project_number(&goal.first.project, ctx)?;
        match meant {
            _ if *owner == ours => *owner = None,
            Some(meant) if meant.is_some() || ours.is_none() => owner.clone_from(meant),
            _ => {}
        }
    }
    Ok(())
}
