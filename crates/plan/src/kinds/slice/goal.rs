//! The spec, parsed into types.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use slicekeeper_api::{
    Cause, Fallback, Sensitive, TemplateScope, TopologyMode, TpuSlice, TpuSliceSpec, UpdatePolicy, Vm,
};
use slicekeeper_wire::{Collection, Project, Region, ResourceId, Scope, Zone};

use super::disks::layout;
use crate::capacity::Source;
use crate::catalog::{Api, Image, Shape};
use crate::consumer::{self, read_value};
use crate::ownership::NameRule;
use crate::reconcile::{Blocker, Context, Halt, Input, Invalid};

pub(super) const STARTUP_SCRIPT: &str = "startup-script";
/// A group sets these on its VMs, and they are how its VMs are found.
const GROUP_METADATA: [&str; 2] = ["created-by", "instance-template"];
const MOST_METADATA_BYTES: usize = 512 * 1024;

pub(super) type Metadata = BTreeMap<String, Sensitive>;

/// References that cannot be followed are kept as errors: they stop a new build, and not the care of a running slice.
pub struct Goal {
    pub(super) project: Project,
    pub(super) name: String,
    pub(super) shape: Shape,
    pub(super) replicas: usize,
    pub(super) update_policy: UpdatePolicy,
    /// The spec's own place and capacity.
    pub(super) first: Choice,
    pub(super) fallbacks: Vec<Choice>,
    pub(super) vm: Vm,
    pub(super) metadata: Result<Metadata, Blocker>,
    pub(super) warnings: Vec<String>,
}

/// One place and one way to buy.
pub(super) struct Choice {
    /// How long the choice before this one may wait.
    pub(super) after: SignedDuration,
    pub(super) scope: Scope,
    pub(super) region: Region,
    /// The zones that a regional group may pick from; empty is any.
    pub(super) zones: Vec<Zone>,
    pub(super) source: Result<Source, Blocker>,
    pub(super) users_template: Option<ResourceId>,
    pub(super) users_policy: Option<ResourceId>,
}

impl Goal {
    pub(super) fn resolve(input: &Input<TpuSlice>, ctx: &Context) -> Result<Self, Halt> {
        let (spec, consumer) = (&input.object.spec, &input.object.spec.consumer);
        let resolved = consumer::resolve(consumer, Api::ComputeEngine)?;
        check_fields(spec, &resolved.shape)?;
        let vm = spec.vm.clone().unwrap_or_default();
        let fallbacks = spec.fallback.iter().map(|entry| Choice::resolve(input, Some(entry), ctx));
        let mut goal = Self {
            project: input.project.clone(),
            name: input.resource_name(NameRule::COMPUTE)?,
            shape: resolved.shape,
            replicas: spec.replicas as usize,
            update_policy: consumer.update_policy.unwrap_or_default(),
            first: Choice::resolve(input, None, ctx)?,
            fallbacks: fallbacks.collect::<Result<_, _>>()?,
            metadata: Halt::tolerate(metadata(&vm, &input.key.namespace, ctx))?,
            vm,
            warnings: resolved.warnings,
        };
        goal.add_advice();
        goal.warnings.extend(unused_fields(spec, &goal.shape));
        Ok(goal)
    }

    /// Choice 0 is the spec's own, and choice 1 the first fallback.
    pub(super) fn choices(&self) -> impl Iterator<Item = &Choice> {
        std::iter::once(&self.first).chain(&self.fallbacks)
    }

    pub(super) fn choice(&self, position: usize) -> &Choice {
        self.choices().nth(position).unwrap_or(&self.first)
    }

    pub(super) fn group_id(&self, scope: &Scope, index: usize) -> ResourceId {
        Collection::groups(&self.project, scope).id(NameRule::COMPUTE.replica(&self.name, index))
    }

    fn add_advice(&mut self) {
        let (shape, vm) = (&self.shape, &self.vm);
        let mut advice = Vec::new();
        for choice in self.choices() {
            let zones = choice.scope.zone().into_iter().chain(&choice.zones);
            advice.extend(zones.filter_map(|zone| shape.zone_warning(zone.as_str())));
            advice.extend(choice.source.iter().filter_map(|source| shape.purchase_warning(source.purchase())));
        }
        let names_image = vm.image.is_some() || vm.image_family.is_some() || self.first.users_template.is_some();
        if shape.image().is_none() && !names_image {
            let family = Image::newest().family;
            advice.push(format!(
                "no image is known for {}, so {family} is used; set vm.imageFamily",
                shape.machine_type()
            ));
        }
        let shared = shape.is_multi_host() || self.replicas > 1;
        if shared && vm.data_disks.iter().any(|disk| disk.source.is_some() && !disk.read_only) {
            advice.push(
                "vm.dataDisks: several VMs can write to a disk only in multi-writer mode; set readOnly".to_owned(),
            );
        }
        for warning in advice {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }
}

impl Choice {
    /// The length of a run, if it buys flex-start.
    pub(super) fn run_length(&self) -> Option<SignedDuration> {
        if let Ok(Source::FlexStart { max_run, .. }) = self.source { max_run } else { None }
    }

    pub(super) fn renews(&self) -> bool {
        matches!(self.source, Ok(Source::FlexStart { renew: true, .. }))
    }

    fn resolve(input: &Input<TpuSlice>, entry: Option<&Fallback>, ctx: &Context) -> Result<Self, Blocker> {
        let spec = &input.object.spec;
        let scope = scope(spec, entry)?;
        let region = scope.region().ok_or("set a zone or a region").in_field("zone")?;
        let zones = spec.zones.iter().filter(|_| scope.zone().is_none()).map(|zone| zone.parse().in_field("zones"));
        let capacity = entry.and_then(|entry| entry.capacity.as_ref()).unwrap_or(&spec.consumer.capacity);
        consumer::check_capacity(capacity, Api::ComputeEngine)?;
        let templates = Collection::templates(&input.project, template_scope(spec, &region));
        let policies = Collection::policies(&input.project, &region);
        Ok(Self {
            after: entry.map(|entry| entry.after.0).unwrap_or_default(),
            zones: zones.collect::<Result<_, _>>()?,
            source: Source::resolve(input, capacity, ctx),
            users_template: users_part("instanceTemplate", spec.instance_template.as_deref(), &templates, &region)?,
            users_policy: users_part("workloadPolicy", spec.workload_policy.as_deref(), &policies, &region)?,
            scope,
            region,
        })
    }
}

/// Where the groups of the spec, or of one of its fallbacks, live.
pub(super) fn scope(spec: &TpuSliceSpec, entry: Option<&Fallback>) -> Result<Scope, Blocker> {
    match (entry.and_then(|entry| entry.zone.as_ref()), &spec.zone, &spec.region) {
        (Some(zone), ..) => zone.parse().map(Scope::Zone).in_field("fallback.zone"),
        (None, Some(zone), None) => zone.parse().map(Scope::Zone).in_field("zone"),
        (None, None, Some(region)) => region.parse().map(Scope::Region).in_field("region"),
        _ => Err("set either zone or region").in_field("zone"),
    }
}

pub(super) fn template_scope(spec: &TpuSliceSpec, region: &Region) -> Scope {
    match spec.template_scope.unwrap_or_default() {
        TemplateScope::Global => Scope::Global,
        TemplateScope::Regional => region.into(),
    }
}

/// A template or policy that the user brings, by path, or by its name in `home`.
fn users_part(
    field: &str,
    link: Option<&str>,
    home: &Collection,
    region: &Region,
) -> Result<Option<ResourceId>, Blocker> {
    let Some(link) = link else { return Ok(None) };
    let id = match link.contains('/') {
        true => ResourceId::from_link(&super::template::in_project(home.project(), link)),
        false => Some(home.id(link)),
    };
    let expected = || format!("write a name, or a path such as {}", home.id("NAME"));
    let id = id.filter(|id| id.kind() == home.kind()).ok_or_else(expected).in_field(field)?;
    match id.scope().region() {
        Some(other) if other != *region => Err(format!("is in {other}, and the slice in {region}")).in_field(field),
        _ => Ok(Some(id)),
    }
}

fn check_fields(spec: &TpuSliceSpec, shape: &Shape) -> Result<(), Blocker> {
    let (names, hosts, accelerator) = (spec.instance_names.len(), shape.hosts() as usize, shape.accelerator());
    if names > 0 && names != hosts {
        return Err(format!("has {names} names, and {accelerator} has {hosts} VMs")).in_field("instanceNames");
    }
    if names > 0 && spec.replicas > 1 {
        return Err("names the VMs of one slice: remove it, or set replicas to 1").in_field("instanceNames");
    }
    if spec.workload_policy.is_some() && !shape.is_multi_host() {
        return Err(format!("{accelerator} is one VM, which takes no workload policy")).in_field("workloadPolicy");
    }
    if let Some(device) = spec.vm.as_ref().and_then(layout::shared_device) {
        return Err(format!("two disks have the device name {device}: give one another deviceName"))
            .in_field("vm.dataDisks");
    }
    let other_capacity = spec.fallback.iter().flat_map(|it| &it.capacity).any(|it| *it != spec.consumer.capacity);
    if spec.instance_template.is_some() && other_capacity {
        return Err("instanceTemplate fixes the way to buy, so an entry can change only the zone").in_field("fallback");
    }
    Ok(())
}

fn unused_fields(spec: &TpuSliceSpec, shape: &Shape) -> Vec<String> {
    let is_path = |link: Option<&String>| link.is_some_and(|link| link.contains('/'));
    let unused = [
        (
            "topologyMode",
            spec.topology_mode == Some(TopologyMode::ProvisionOnly) && !shape.is_multi_host(),
            "a slice of one VM has no links to leave open",
        ),
        (
            "templateScope",
            spec.template_scope.is_some() && is_path(spec.instance_template.as_ref()),
            "the path in instanceTemplate says where it is",
        ),
        (
            "vm.imageProject",
            spec.vm.as_ref().is_some_and(|vm| vm.image_project.is_some() && is_path(vm.image.as_ref())),
            "the path in vm.image says where it is",
        ),
    ];
    let others = spec.fallback.iter().flat_map(|entry| &entry.capacity);
    let mut warnings = consumer::unused_fields(&spec.consumer, others, spec.repair.as_ref());
    warnings.extend(unused.into_iter().filter(|it| it.1).map(|(field, _, why)| consumer::no_effect(field, why)));
    warnings
}

/// All the metadata of a VM, from the spec, ConfigMaps and Secrets.
fn metadata(vm: &Vm, namespace: &str, ctx: &Context) -> Result<Metadata, Halt> {
    let mut entries: Vec<_> = vm.metadata.iter().map(|(key, value)| (key.as_str(), value.clone())).collect();
    entries.extend(vm.startup_script.clone().map(|script| (STARTUP_SCRIPT, script)));
    let sources = vm.metadata_from.iter().map(|(key, source)| (key.as_str(), source));
    for (key, source) in sources.chain(vm.startup_script_from.iter().map(|source| (STARTUP_SCRIPT, source))) {
        entries.push((key, read_value(source, "vm", namespace, ctx)?));
    }
    let invalid = |problem: String| Ok(Err(problem).in_field("vm.metadata")?);
    let bytes: usize = entries.iter().map(|(key, value)| key.len() + value.expose().len()).sum();
    if bytes > MOST_METADATA_BYTES {
        let message = format!("the metadata of a VM comes to {bytes} bytes, and Google takes {MOST_METADATA_BYTES}");
        return Err(Blocker::new(Cause::InvalidSpec, message).remedy("shorten the startup script or metadata").into());
    }
    let mut metadata = Metadata::new();
    for (key, value) in entries {
        if GROUP_METADATA.contains(&key) {
            return invalid(format!("Google sets the key {key} itself"));
        }
        if metadata.insert(key.to_owned(), value).is_some() {
            return invalid(format!("the key {key} is set twice"));
        }
    }
    Ok(metadata)
}
