//! Finds the one node or queued resource of an object, and works out what could be asked for in its place.

use std::collections::BTreeSet;

use jiff::Timestamp;
use slicekeeper_api::{Cause, TpuNode, UpdatePolicy};
use slicekeeper_wire::tpu::{self, QueuedResource};
use slicekeeper_wire::{Collection, Project, ResourceId, ResourceKind};

use super::build::{self, Build, Purchase};
use super::flex_start;
use super::goal::Goal;
use super::live::{self, Live};
use super::order::{self, Order};
use super::references;
use crate::capacity::{Supply, project_number};
use crate::consumer::Differences;
use crate::ownership::Mark;
use crate::reconcile::{Blocker, Context, Halt, Input, Own};

pub struct Observed {
    pub(super) live: Option<Live>,
    /// `live` was made elsewhere, and has yet to be adopted.
    pub(super) adoptable: bool,
    /// We made `live`, so its nodes should carry our labels.
    pub(super) made: bool,
    /// Further ones of this object's, which only a lost state leaves behind.
    pub(super) strays: Vec<ResourceId>,
    /// Something that was asked for may still appear.
    pub(super) unsettled: bool,
    /// Where `live` is not what the spec asks for.
    pub(super) differences: Differences,
    /// The reservation that `live` names.
    pub(super) held: Option<Supply>,
    /// What the spec asks for.
    pub(super) wanted: Result<Order, Blocker>,
    /// What a repair brings back while an edit waits.
    pub(super) former: Option<Order>,
    /// The end of the flex-start run that is under way, or that was cut short.
    pub(super) run_end: Option<Timestamp>,
    /// The metadata that replacing `live` would lose.
    pub(super) metadata_loss: Option<Blocker>,
    /// Why it may not use something that it refers to.
    pub(super) refusal: Option<Blocker>,
}

impl Observed {
    pub(super) fn read(input: &Input<TpuNode>, goal: &Goal, ctx: &Context) -> Result<Self, Halt> {
        let (mut owned, mut offered, mut conflict, mut unsettled) = (Vec::new(), None, None, false);
        let mut made = false;
        for id in places(input, &goal.id, ctx)? {
            let own = find(input, goal, &id, ctx)?;
            made |= matches!(own, Own::Made(_));
            match own {
                Own::Made(live) | Own::Adopted(live) => owned.push(live),
                Own::Adoptable(live) if id == goal.id => offered = Some(live),
                Own::Foreign(blocker) if id == goal.id => conflict = Some(blocker),
                Own::Unsettled => unsettled = true,
                Own::Absent | Own::Adoptable(_) | Own::Foreign(_) => {}
            }
        }
        owned.sort_by_key(|live| live.id != goal.id);
        let strays = owned.iter().skip(1).map(|live| live.id.clone()).collect();
        let adoptable = owned.is_empty() && offered.is_some();
        if offered.is_some() && !adoptable {
            conflict = Some(Blocker::new(Cause::NameConflict, format!("{} already exists", goal.id)));
        }
        let live = owned.into_iter().next().or(offered);

        let granted = input.object.status.as_ref().and_then(|status| status.granted_build.as_ref()).filter(|_| made);
        let differences = live.as_ref().zip(goal.build()).map(|(live, wanted)| live.differences(wanted, granted));
        let differences = differences.unwrap_or_default();
        let is_new = !differences.is_empty() || (live.is_none() && !input.state().repairing);
        let mut wanted = match (&goal.wanted, conflict) {
            (Err(blocker), _) => Err(blocker.clone()),
            (Ok((source, build)), conflict) => {
                let mut order = Order::prepare(input, goal, build, source.binding(), ctx)?;
                if is_new && order.check.is_ok() {
                    order.check = order::check_new(&order, live.as_ref(), ctx)?;
                }
                let nodes = Collection::tpu_nodes(&input.project, &build.zone);
                let names = build.queue.iter().flat_map(build::Queue::node_names).filter(|_| conflict.is_none());
                let taken: Vec<_> = names.filter_map(|name| ctx.claim(&nodes.id(name)).err()).collect();
                order.check = conflict.or(taken.into_iter().next()).map_or(order.check, Err);
                Ok(order)
            }
        };
        let held = live.as_ref().map(|live| order::supply(&input.project, &live.build, None, ctx)).transpose()?;
        let outdated = live.as_ref().filter(|_| !differences.is_empty() || wanted.is_err());
        // Disks are read only while a new node may come, so that naming one costs nothing at rest.
        let is_running = live.as_ref().is_some_and(|live| !live.is_dead()) && !adoptable && differences.is_empty();
        let refusal =
            if is_running { None } else { references::refusal(goal, live.as_ref().filter(|_| adoptable), ctx)? };
        // Disks that cannot be checked stop no repair.
        let refusal = refusal.filter(|refusal| refusal.cause == Cause::PolicyDenied || is_new || adoptable);
        let mut former = former(input, goal, outdated, ctx)?;
        let metadata_loss = live.as_ref().and_then(|live| goal.settings.check_covers(input, live).err());
        for order in wanted.iter_mut().chain(&mut former).filter(|order| order.check.is_ok()) {
            order.check = metadata_loss.clone().map_or(Ok(()), Err);
        }
        let run_end = flex_start::run_end(input, live.as_ref());
        Ok(Self {
            live,
            adoptable,
            made,
            strays,
            unsettled,
            differences,
            held: held.flatten(),
            wanted,
            former,
            run_end,
            metadata_loss,
            refusal,
        })
    }

    /// What is asked for next, unless an edit applies.
    pub(super) fn next(&self) -> Result<&Order, &Blocker> {
        self.former.as_ref().map_or(self.wanted.as_ref(), Ok)
    }
}

/// Everywhere that the object may have a node of its own or a queued resource.
pub(super) fn places(input: &Input<TpuNode>, named: &ResourceId, ctx: &Context) -> Result<BTreeSet<ResourceId>, Halt> {
    let mut ids: BTreeSet<_> = input.stored.resources.iter().chain([named]).cloned().collect();
    // It may have been made from a spec with another zone, or with `queued` set otherwise.
    if input.must_search() {
        match Halt::tolerate(ctx.marked(&input.project, &[ResourceKind::TpuNode, ResourceKind::QueuedResource]))? {
            Ok(marked) => ids.extend(marked.into_iter().filter(|id| id.name() == named.name())),
            Err(blocker) if blocker.is_passing() => {
                return Err(Halt::Unobserved(blocker));
            }
            Err(_) => {}
        }
    }
    ids.into_iter().map(|id| holder(input, id, ctx)).collect()
}

/// A node that a queued resource of ours made belongs to that queued resource.
fn holder(input: &Input<TpuNode>, id: ResourceId, ctx: &Context) -> Result<ResourceId, Halt> {
    let node = if id.kind() == ResourceKind::TpuNode { ctx.get::<tpu::TpuNode>(&id)? } else { None };
    let request =
        node.filter(|node| !node.queued_resource.is_empty() && Mark::on(&node.clone().into()) == Some(input.mark()));
    Ok(match request.zip(id.scope().zone()) {
        Some((_, zone)) => build::collection(&input.project, zone, true).id(id.name()),
        None => id,
    })
}

fn find(input: &Input<TpuNode>, goal: &Goal, id: &ResourceId, ctx: &Context) -> Result<Own<Live>, Halt> {
    let Some(zone) = id.scope().zone() else { return Ok(Own::Absent) };
    if id.kind() != ResourceKind::QueuedResource {
        return ctx.own::<tpu::TpuNode>(id)?.try_map(|node| {
            let mut live = Live::of_node(id, zone, node);
            name_owner(&mut live.build, goal, ctx)?;
            Ok(live)
        });
    }
    ctx.own::<QueuedResource>(id)?.try_map(|request| {
        let mut build = live::build_of_request(&request, id, zone);
        name_owner(&mut build, goal, ctx)?;
        let nodes = nodes_of(id, &build, ctx)?.into_iter().filter(|node| live::is_made_by(node, id)).collect();
        Ok(Live::of_request(id, build, request, nodes, input.state().ran.is_some(), input.now))
    })
}

/// The nodes that exist under the names that a queued resource gives its own.
pub(super) fn nodes_of(request: &ResourceId, build: &Build, ctx: &Context) -> Result<Vec<tpu::TpuNode>, Halt> {
    let nodes = Collection::tpu_nodes(request.project(), &build.zone);
    let names = build.queue.iter().flat_map(build::Queue::node_names);
    names.filter_map(|name| ctx.get(&nodes.id(name)).transpose()).collect()
}

/// Google may give a reservation's project as a number, which is either our own or the one that the spec means.
fn name_owner(live: &mut Build, goal: &Goal, ctx: &Context) -> Result<(), Halt> {
    let wanted = goal.build().map(|build| &build.purchase);
    let (owner, meant): (_, Option<&Option<Project>>) = match (&mut live.purchase, wanted) {
        (Purchase::Reservation(owner, name), Some(Purchase::Reservation(meant, same))) if name == same => {
            (owner, Some(meant))
        }
        (Purchase::AnyReservation(owner), Some(Purchase::AnyReservation(meant))) => (owner, Some(meant)),
        (Purchase::Reservation(owner, _) | Purchase::AnyReservation(owner), _) => (owner, None),
        _ => return Ok(()),
    };
    if owner.as_ref().is_some_and(Project::is_number) {
        let ours = project_number(goal.id.project(), ctx)?;
        match meant {
            _ if *owner == ours => *owner = None,
            Some(meant) if meant.is_some() || ours.is_none() => owner.clone_from(meant),
            _ => {}
        }
    }
    Ok(())
}

/// A repair is no occasion to apply an edit, unless the old reservation has ended.
fn former(input: &Input<TpuNode>, goal: &Goal, outdated: Option<&Live>, ctx: &Context) -> Result<Option<Order>, Halt> {
    // The state can be edited, so it is believed only where the status agrees.
    let granted = input.object.status.as_ref().and_then(|status| status.granted_build.as_ref());
    let remembered = input.state().restoring.as_deref().filter(|build| granted == Some(&build.digest()));
    let build = outdated.filter(|live| live.was_granted()).map(|live| &live.build).or(remembered);
    let waits = goal.update_policy == UpdatePolicy::WhenEmpty || goal.wanted.is_err();
    let Some(build) = build.filter(|build| waits && !build.purchase.is_flex_start()) else { return Ok(None) };
    let order = Order::prepare(input, goal, build, None, ctx)?;
    let ended = |blocker: &Blocker| matches!(blocker.cause, Cause::ReservationExpired | Cause::ReservationNotFound);
    Ok((!order.check.as_ref().is_err_and(ended)).then_some(order))
}
