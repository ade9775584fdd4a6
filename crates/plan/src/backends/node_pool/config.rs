//! The spec of a pool, parsed and checked.

use slicekeeper_api::{
    Cause, ClusterRef, Fallback, PoolNode, ReservedNodePool, ReservedNodePoolSpec, TopologyMode, names,
};
use slicekeeper_wire::{Collection, ResourceId, Scope, Zone};

use super::limits::Limits;
use crate::capacity::Source;
use crate::catalog::{Api, Shape};
use crate::model::{Blocker, Invalid};
use crate::ownership::{Mark, NameRule, digest};
use crate::reconcile::{Context, Input};
use crate::replica::{Choice, resolve_shape};

const GPU_HEADROOM: u32 = 10;
const TPU_HEADROOM: u32 = 1;

pub struct Config {
    pub(super) names: Names,
    pub(super) zone: Zone,
    pub(super) limits: Limits,
    pub(super) node: PoolNode,
    pub(super) queued: bool,
    pub(super) topology_mode: TopologyMode,
    /// The workload policy that new pools name, on hardware that needs one.
    pub(super) policy: Option<ResourceId>,
}

/// Where an object's pools are, which has to be known even when the rest of its spec is broken.
pub(super) struct Names {
    pub(super) cluster: ResourceId,
    pub(super) name: String,
    /// Offline, with no cluster given.
    is_stand_in: bool,
}

impl Names {
    pub(super) fn resolve(input: &Input<ReservedNodePool>, is_offline: bool) -> Result<Self, Blocker> {
        let name = input.resource_name(NameRule::NODE_POOL)?;
        let reported = || {
            let (location, name) = input.object.status.as_ref()?.cluster.as_ref()?.split_once('/')?;
            Some(ClusterRef { name: name.to_owned(), location: location.to_owned() })
        };
        let known = (input.object.spec.cluster.clone())
            .or_else(reported)
            .or_else(|| input.state().backend.cluster.clone())
            .or_else(|| input.installation.cluster.as_ref().map(cluster_ref));
        let is_stand_in = known.is_none();
        let stand_in = || {
            let location = input.object.spec.zone.clone().unwrap_or_else(|| "us-central1".to_owned());
            is_offline.then(|| ClusterRef { name: "CLUSTER".to_owned(), location })
        };
        let cluster = known.or_else(stand_in).ok_or("the operator has no --cluster, so set it").in_field("cluster")?;
        let location: Scope = cluster.location.parse().in_field("cluster.location")?;
        Ok(Self { cluster: Collection::clusters(&input.project, location).id(cluster.name), name, is_stand_in })
    }

    pub(super) fn pool(&self, index: usize) -> ResourceId {
        Collection::node_pools(&self.cluster).id(NameRule::NODE_POOL.replica(&self.name, index))
    }

    pub(super) fn index_of(&self, pool: &ResourceId) -> Option<usize> {
        let index = NameRule::NODE_POOL.replica_index(&self.name, pool.name());
        index.filter(|_| pool.parent() == Some(&self.cluster))
    }
}

pub(super) fn cluster_ref(cluster: &ResourceId) -> ClusterRef {
    ClusterRef { name: cluster.name().to_owned(), location: cluster.scope().to_string() }
}

pub(super) fn choice(
    input: &Input<ReservedNodePool>,
    entry: Option<&Fallback>,
    source: Result<Source, Blocker>,
    ctx: &Context,
) -> Result<Choice<Config>, Blocker> {
    let spec = &input.object.spec;
    let mut resolved = resolve_shape(&spec.consumer, Api::Gke)?;
    let (shape, warnings) = (&resolved.shape, &mut resolved.warnings);
    let names = Names::resolve(input, ctx.cache().is_offline())?;
    let limits = limits(spec, shape)?;
    let node = spec.node.clone().unwrap_or_default();
    check_node(&node, shape)?;
    let topology_mode = spec.topology_mode.unwrap_or_default();
    if topology_mode == TopologyMode::ProvisionOnly && !shape.gke_needs_workload_policy() {
        return refuse("topologyMode", "ProvisionOnly needs a multi-host slice of TPU7x or later; remove it");
    }
    source.iter().try_for_each(|source| check_source(spec, source, limits))?;
    let zone = zone(input, entry, &names, &source, ctx, warnings)?;
    if names.is_stand_in {
        warnings.push("cluster is not set, so the operator's --cluster takes the place of CLUSTER".to_owned());
    }
    // A policy cannot be changed, so another topology gets another name.
    let policy = shape.topology().filter(|_| shape.gke_needs_workload_policy()).map(|topology| {
        let unique = digest(&(&names.cluster, topology.to_string(), topology_mode), 6);
        Collection::policies(&input.project, &zone.region()).id(NameRule::COMPUTE.suffixed(&names.name, &unique))
    });
    let (name, scope, local_ssds) =
        (names.name.clone(), Scope::Zone(zone.clone()), node.local_ssd_count.unwrap_or(shape.local_ssd_count()));
    let config = Config { names, zone, limits, node, queued: spec.queued_provisioning, topology_mode, policy };
    Ok(Choice {
        vms: limits.min,
        most_vms: limits.max,
        local_ssds,
        ..Choice::new(&input.project, name, resolved, scope, source, config)
    })
}

fn limits(spec: &ReservedNodePoolSpec, shape: &Shape) -> Result<Limits, Blocker> {
    let (min, hosts) = (spec.min_nodes.unwrap_or(0), shape.hosts());
    let headroom = if shape.is_tpu() { TPU_HEADROOM } else { GPU_HEADROOM };
    let max = spec.max_nodes.unwrap_or(if shape.is_multi_host() { hosts } else { min.saturating_add(headroom) });
    let slice = || format!("a pool of {} is one slice of {hosts} nodes", shape.accelerator());
    match shape.is_multi_host() {
        true if max != hosts => refuse("maxNodes", format!("{}; remove it, and set replicas for more", slice())),
        true if min != 0 && min != hosts => refuse("minNodes", format!("{}; write 0 or {hosts}", slice())),
        _ if max == 0 => refuse("maxNodes", "GKE needs 1 or more; set replicas: 0 to have no pool"),
        _ if max < min => refuse("maxNodes", "set it to minNodes or more"),
        _ => Ok(Limits { min, max }),
    }
}

fn refuse<T>(field: &str, problem: impl std::fmt::Display) -> Result<T, Blocker> {
    Err(problem).in_field(field)
}

fn check_node(node: &PoolNode, shape: &Shape) -> Result<(), Blocker> {
    let bundled = shape.local_ssd_count();
    if node.labels.contains_key(names::POOL_LABEL) {
        return refuse("node.labels", format!("slicekeeper sets {} itself; remove it", names::POOL_LABEL));
    }
    if let Some(key) = node.resource_labels.keys().find(|key| Mark::reserves_label(key)) {
        return refuse("node.resourceLabels", format!("{key} is kept for slicekeeper's own marks; rename it"));
    }
    if node.gpu_driver_version.is_some() && shape.is_tpu() {
        return refuse("node.gpuDriverVersion", "a TPU node has no GPU driver; remove it");
    }
    if node.shielded_vm.as_ref().is_some_and(|shielded| shielded.vtpm == Some(false)) {
        return refuse("node.shieldedVm.vtpm", "a GKE node always has a vTPM; remove it");
    }
    match node.local_ssd_count {
        Some(count) if count != bundled && (bundled > 0 || shape.is_tpu()) => {
            refuse("node.localSsdCount", format!("{} always has {bundled}; remove it", shape.machine_type()))
        }
        _ => Ok(()),
    }
}

fn check_source(spec: &ReservedNodePoolSpec, source: &Source, limits: Limits) -> Result<(), Blocker> {
    match source {
        Source::FlexStart { .. } if limits.min > 0 => refuse("minNodes", "a flex-start pool starts at 0; remove it"),
        Source::Spot if spec.queued_provisioning => refuse("queuedProvisioning", "Spot is not queued for; remove it"),
        _ if spec.queued_provisioning && limits.min > 0 => refuse("minNodes", "a queued pool starts at 0; remove it"),
        _ => Ok(()),
    }
}

fn zone(
    input: &Input<ReservedNodePool>,
    entry: Option<&Fallback>,
    names: &Names,
    source: &Result<Source, Blocker>,
    ctx: &Context,
    warnings: &mut Vec<String>,
) -> Result<Zone, Blocker> {
    let (spec, location) = (&input.object.spec, names.cluster.scope());
    let written = entry.and_then(|entry| entry.zone.as_ref()).or(spec.zone.as_ref());
    let stated: Option<Zone> = written.map(|zone| zone.parse()).transpose().in_field("zone")?;
    let referenced = source.iter().find_map(|source| source.binding()?.referenced.as_ref());
    // Pools are still looked after when the object that they refer to has gone, and a fallback stays where the spec is.
    let inherited = || match (source, entry) {
        (Err(_), _) => input.state().backend.zone.clone(),
        (Ok(_), Some(_)) => {
            let first = Source::resolve(input, &spec.consumer.capacity, ctx);
            zone(input, None, names, &first, ctx, &mut Vec::new()).ok()
        }
        (Ok(_), None) => None,
    };
    let zone =
        match stated.or_else(|| Some(referenced?.zone.clone())).or_else(inherited).or_else(|| location.zone().cloned())
        {
            Some(zone) => zone,
            None if let Err(blocker) = source => return Err(blocker.clone()),
            None if ctx.cache().is_offline() && spec.consumer.capacity.reservation_ref.is_some() => {
                warnings
                    .push(format!("the CapacityReservation is not in the input, so {location}-a stands for its zone"));
                format!("{location}-a").parse().in_field("zone")?
            }
            None => return refuse("zone", format!("the cluster spans {location}, so name the zone of the nodes")),
        };
    if names.is_stand_in || location.region() == Some(zone.region()) {
        return Ok(zone);
    }
    let problem = format!("{zone} is outside the region of cluster {location}/{}", names.cluster.name());
    match referenced.filter(|_| written.is_none()) {
        Some(object) => Err(Blocker::new(Cause::ReservationWrongZone, format!("{}: {problem}", object.key))
            .remedy("refer to a reservation in the cluster's region")),
        None => refuse("zone", problem),
    }
}
