//! Finds the resources of a slice, wherever an earlier spec may have put them.

use std::collections::{BTreeMap, BTreeSet};

use slicekeeper_api::TpuSlice;
use slicekeeper_wire::{Collection, ResourceId, ResourceKind, Scope};

use super::config::scope;
use crate::model::Halt;
use crate::ownership::NameRule;
use crate::reconcile::{Context, Input};

const KINDS: [ResourceKind; 3] =
    [ResourceKind::InstanceGroupManager, ResourceKind::InstanceTemplate, ResourceKind::ResourcePolicy];

/// The ids at which this object has, or may come to have, resources.
pub(super) struct Found {
    /// By replica index.
    pub(super) groups: BTreeMap<usize, BTreeSet<ResourceId>>,
    /// Templates and policies.
    pub(super) parts: BTreeSet<ResourceId>,
}

impl Found {
    pub(super) fn search(input: &Input<TpuSlice>, ctx: &Context) -> Result<Self, Halt> {
        let name = input.resource_name(NameRule::COMPUTE)?;
        let mut ids = input.stored.resources.clone();
        ids.extend(named_groups(input, &name, input.object.spec.replicas.max(1) as usize));
        if input.must_search() {
            ids.extend(reported_groups(input));
            ids.extend(ctx.marked(&input.project, &KINDS)?);
        }
        let mut found = Self { groups: BTreeMap::new(), parts: BTreeSet::new() };
        for id in ids.into_iter().filter(|id| *id.project() == input.project && KINDS.contains(&id.kind())) {
            if id.kind() != ResourceKind::InstanceGroupManager {
                found.parts.extend(NameRule::COMPUTE.is_suffixed(&name, id.name()).then_some(id));
            } else if let Some(index) = NameRule::COMPUTE.replica_index(&name, id.name()) {
                found.groups.entry(index).or_default().insert(id);
            }
        }
        Ok(found)
    }
}

pub(super) fn remains(input: &Input<TpuSlice>, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
    let found = Found::search(input, ctx)?;
    Ok(found.groups.into_values().flatten().chain(found.parts).collect())
}

/// Each replica in the place of each choice. The first one is there even at 0 replicas, so that its name stays ours.
fn named_groups(input: &Input<TpuSlice>, name: &str, replicas: usize) -> Vec<ResourceId> {
    let spec = &input.object.spec;
    let entries = [None].into_iter().chain(spec.consumer.fallback.iter().map(Some));
    let scopes: BTreeSet<Scope> = entries.filter_map(|entry| scope(spec, entry).ok()).collect();
    let collections = scopes.into_iter().map(|scope| Collection::groups(&input.project, scope));
    collections.flat_map(|all| (0..replicas).map(move |index| all.id(NameRule::COMPUTE.replica(name, index)))).collect()
}

/// The last status knows of adopted groups, which carry no mark, and of groups too new for the list of all zones.
fn reported_groups(input: &Input<TpuSlice>) -> Vec<ResourceId> {
    let slices = input.object.status.iter().flat_map(|status| &status.slices);
    let in_zone = |zone: &str, name| Some(Collection::groups(&input.project, Scope::Zone(zone.parse().ok()?)).id(name));
    slices.filter_map(|slice| in_zone(slice.zone.as_deref()?, &slice.instance_group)).collect()
}
