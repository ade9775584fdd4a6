//! One group as Google has it, with its template, its policy, its VMs and its reservation.

use slicekeeper_api::{Cause, TpuSlice};
use slicekeeper_wire::compute::{
    Instance, InstanceGroupManager, InstanceStatus, InstanceTemplate, ManagedInstance, ResourcePolicy, TopologyMode,
    WorkloadPolicy,
};
use slicekeeper_wire::{Collection, ResourceId, Typed, Verb, Zone, last_segment};

use super::flex_start::Rest;
use super::goal::Goal;
use super::health::{self, Health};
use super::offer::{self, Terms};
use super::state::Notes;
use super::status::SliceState;
use crate::capacity::blocks::{Ask, BoundReplica};
use crate::capacity::{Binding, Supply};
use crate::catalog;
use crate::consumer::VmCounts;
use crate::ownership::Mark;
use crate::reconcile::{Blocker, Context, Halt, Input};

pub(super) struct Live {
    pub(super) id: ResourceId,
    pub(super) group: InstanceGroupManager,
    /// Whether the group, its template and its policy carry our mark.
    pub(super) made: bool,
    pub(super) made_template: bool,
    pub(super) made_policy: bool,
    pub(super) template_id: ResourceId,
    pub(super) template: InstanceTemplate,
    pub(super) policy_id: Option<ResourceId>,
    pub(super) policy: Option<WorkloadPolicy>,
    /// What the group was built as, which after an edit is not what the spec says.
    pub(super) terms: Terms,
    /// Set if it was built for the rest of a flex-start run. `terms` are then those of the whole run.
    pub(super) rest: Option<Rest>,
    pub(super) shape: catalog::Shape,
    /// `None` until Google has picked one in the region.
    pub(super) zone: Option<Zone>,
    pub(super) vms: Vec<Instance>,
    /// The list of VMs has not caught up with the group.
    pub(super) vms_lag: bool,
    pub(super) supply: Option<Supply>,
    /// Where it sits, on an All Capacity reservation.
    pub(super) bound_replica: Option<BoundReplica>,
    /// Its reservation has ended or gone, so what it loses cannot be asked for again.
    pub(super) expiry: Option<Blocker>,
    pub(super) health: Health,
}

impl Live {
    pub(super) fn observe(
        input: &Input<TpuSlice>,
        goal: &Goal,
        (id, group): (&ResourceId, &InstanceGroupManager),
        made: bool,
        notes: &Notes,
        ctx: &Context,
    ) -> Result<Self, Halt> {
        let (template_id, template) = part::<InstanceTemplate>(id, &group.instance_template, ctx)?;
        let policy_link = Some(&group.resource_policies.workload_policy).filter(|link| !link.is_empty());
        let (policy_id, policy) = policy_link.map(|link| part::<ResourcePolicy>(id, link, ctx)).transpose()?.unzip();
        let is_ours = |description: &str| Mark::in_description(description) == Some(input.mark());
        let made_policy = policy.as_ref().is_some_and(|policy| is_ours(&policy.description));
        let policy = policy.and_then(|policy| policy.workload_policy).filter(|it| !it.accelerator_topology.is_empty());
        let (machine_type, topology) =
            (&template.properties.machine_type, policy.as_ref().map(|it| &*it.accelerator_topology));
        let built = catalog::from_machine_type(machine_type, topology, None).ok().filter(|_| !ctx.cache().is_offline());
        let built_hosts = built.as_ref().map(catalog::Shape::hosts);
        let shape = built.unwrap_or_else(|| goal.shape.clone());
        let rest = Rest::in_template(&template).filter(|_| is_ours(&template.description));
        let whole_run = rest.as_ref().map(|rest| Terms::FlexStart(rest.whole));
        let terms = whole_run.unwrap_or_else(|| Terms::in_template(&template.properties, &goal.project));
        let linked = policy.as_ref().is_some_and(|it| it.accelerator_topology_mode != TopologyMode::ProvisionOnly);
        let mut live = Self {
            id: id.clone(),
            group: group.clone(),
            made,
            made_template: is_ours(&template.description),
            made_policy,
            template_id,
            template,
            policy_id,
            policy,
            rest,
            shape,
            zone: id.scope().zone().cloned(),
            vms: Vec::new(),
            vms_lag: false,
            supply: None,
            bound_replica: None,
            expiry: None,
            health: Health::of(id, group, &terms, linked, built_hosts),
            terms,
        };
        live.read_vms(ctx)?;
        live.read_reservation(input, ctx)?;
        live.health = live.in_context(input, notes, ctx)?;
        Ok(live)
    }

    /// Made elsewhere, and so not ours to delete.
    pub(super) fn is_kept(&self, input: &Input<TpuSlice>) -> bool {
        !self.made && !input.may_delete_adopted()
    }

    pub(super) fn vm_count(&self) -> u32 {
        VmCounts::of(&self.group).total()
    }

    /// The zones in which the group may have VMs.
    pub(super) fn zones(&self) -> Vec<Zone> {
        let listed = self.group.distribution_policy.zones.iter().filter_map(|it| last_segment(&it.zone).parse().ok());
        self.id.scope().zone().map_or_else(|| listed.collect(), |zone| vec![zone.clone()])
    }

    /// The list of a zone's VMs is shared by every slice there. A slice can do without it, except to tell a flex-start
    /// fault from the end of its run.
    fn read_vms(&mut self, ctx: &Context) -> Result<(), Halt> {
        if self.vm_count() == 0 {
            return Ok(());
        }
        let needed = self.terms.max_run().is_some() && matches!(self.health, Health::Failed(_));
        let lists: Vec<_> =
            self.zones().into_iter().map(|zone| Collection::instances(self.id.project(), &zone)).collect();
        for list in &lists {
            let mut vms = match ctx.children::<Instance>(list, self.id.name()) {
                Err(Halt::Unobserved(_)) if !needed => return Ok(()),
                read => read?,
            };
            vms.retain(|vm| vm.group().is_some_and(|group| group.same_as(&self.id)));
            if !vms.is_empty() {
                (self.zone, self.vms) = (list.scope().zone().cloned(), vms);
            }
        }
        let running = self.vms.iter().filter(|vm| vm.status == InstanceStatus::Running).count();
        self.vms_lag = !lists.is_empty() && running != VmCounts::of(&self.group).running as usize;
        lists.iter().filter(|_| self.vms_lag).for_each(|list| ctx.cache().expect_change(list));
        Ok(())
    }

    fn read_reservation(&mut self, input: &Input<TpuSlice>, ctx: &Context) -> Result<(), Halt> {
        let pinned = <[Zone; 1]>::try_from(self.zones()).ok().map(|[zone]| zone);
        let Some((path, zone)) = self.terms.path().zip(self.zone.clone().or(pinned)) else { return Ok(()) };
        let binding = Binding { path: path.clone(), placement: None, referenced: None };
        let supply = Supply::observe(&binding, &input.project, &zone, ctx)?;
        let is_expiry =
            |blocker: &Blocker| matches!(blocker.cause, Cause::ReservationExpired | Cause::ReservationNotFound);
        self.expiry = offer::preflight(input, &supply, &self.shape).err().filter(is_expiry);
        let (ask, running) =
            (Ask::new(&self.shape, self.shape.hosts()), self.vm_count().saturating_mul(self.shape.chips_per_host()));
        self.bound_replica =
            supply.layout().map(|it| BoundReplica::new(it, &self.id, &binding.path, ask, running, &self.vms));
        self.supply = Some(supply);
        Ok(())
    }

    /// Corrects what the group shows by what else is known of it.
    fn in_context(&self, input: &Input<TpuSlice>, notes: &Notes, ctx: &Context) -> Result<Health, Halt> {
        let (id, running) = (&self.id, input.operations.running.get(&self.id));
        Ok(match &self.health {
            _ if running == Some(&Verb::Delete) => Health::Draining,
            Health::Empty if running.is_some() && !notes.emptied => Health::Requested(None),
            Health::Empty | Health::Failed(_) | Health::Stopping(_) | Health::Stopped(_) if running.is_some() => {
                Health::Draining
            }
            Health::Requested(None) if self.shape.hosts() == 1 && running.is_none() => {
                Health::Requested(self.vm_error(ctx)?)
            }
            Health::Empty | Health::Failed(_) | Health::Stopping(_) | Health::Draining
                if !notes.emptied && self.run_is_over(input, notes) =>
            {
                Health::Finished
            }
            Health::Stopped(fault) => self.explain_stop(fault, input.now, ctx)?,
            Health::Empty if !notes.emptied => match health::bulk_error(id, &self.group, &self.terms) {
                Some(refusal) => Health::Failed(refusal),
                None if SliceState::reported(input, id).is_some_and(SliceState::had_vms) => {
                    Health::Failed(health::lost(id))
                }
                None => Health::Empty,
            },
            health => health.clone(),
        })
    }

    /// A group of one VM has no bulk operation, and says on the VM why it cannot make it.
    fn vm_error(&self, ctx: &Context) -> Result<Option<Blocker>, Halt> {
        let vms = Halt::tolerate(ctx.list::<ManagedInstance>(&Collection::managed_instances(&self.id)))?;
        let error = vms.unwrap_or_default().iter().find_map(|vm| vm.last_attempt.errors.api_error());
        Ok(error.map(|error| health::refusal(&self.id, &self.terms, &error)))
    }
}

/// The template or policy behind a group's link. Google keeps it while the group exists, so only a list can lack it.
fn part<T: Typed + Clone + Default>(group: &ResourceId, link: &str, ctx: &Context) -> Result<(ResourceId, T), Halt> {
    let missing = || Blocker::new(Cause::NotFound, format!("{group} is built from {link}, which cannot be found"));
    let mut id = ResourceId::from_link(link).ok_or_else(missing)?;
    if id.project().is_number() {
        id = Collection::of(id.kind(), group.project(), id.scope()).id(id.name());
    }
    let Some(part) = ctx.get(&id)?.or_else(|| ctx.cache().is_offline().then(T::default)) else {
        ctx.cache().expect_change(id.collection());
        return Err(Halt::Unobserved(missing()));
    };
    Ok((id, part))
}
