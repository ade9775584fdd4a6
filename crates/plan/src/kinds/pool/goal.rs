//! The spec of a pool, parsed and checked.

use slicekeeper_api::{Cause, ClusterRef, PoolNode, ReservedNodePoolSpec, TopologyMode, UpdatePolicy, names};
use slicekeeper_wire::{Collection, ResourceId, Scope, Zone};

use super::PoolInput;
use crate::capacity::{Binding, ReservationPath, Source};
use crate::catalog::{Api, Resolved, Shape};
use crate::consumer;
use crate::ownership::{Mark, NameRule, digest};
use crate::reconcile::{Blocker, Context, Invalid};

const GPU_HEADROOM: u32 = 10;
const TPU_HEADROOM: u32 = 1;

pub struct Goal {
    pub(super) names: Names,
    pub(super) zone: Zone,
    pub(super) shape: Shape,
    pub(super) source: Source,
    /// The reference cannot be followed now, and `source` is the reservation that was last reported.
    pub(super) lost_reference: Option<Blocker>,
    pub(super) replicas: usize,
    pub(super) limits: Limits,
    pub(super) node: PoolNode,
    pub(super) local_ssds: u32,
    pub(super) queued: bool,
    pub(super) topology_mode: TopologyMode,
    /// The workload policy that new pools name, on hardware that needs one.
    pub(super) policy: Option<ResourceId>,
    pub(super) update_policy: UpdatePolicy,
    pub(super) warnings: Vec<String>,
}

/// Where an object's pools are, which has to be known even when the rest of its spec is broken.
pub(super) struct Names {
    pub(super) cluster: ResourceId,
    pub(super) name: String,
    /// Offline, with no cluster given.
    is_stand_in: bool,
}

/// The autoscaler's limits for one pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limits {
    pub(super) min: u32,
    pub(super) max: u32,
}

impl Names {
    pub(super) fn resolve(input: &PoolInput, is_offline: bool) -> Result<Self, Blocker> {
        let name = input.resource_name(NameRule::NODE_POOL)?;
        let reported = || {
            let (location, name) = input.object.status.as_ref()?.cluster.as_ref()?.split_once('/')?;
            Some(ClusterRef { name: name.to_owned(), location: location.to_owned() })
        };
        let known = (input.object.spec.cluster.clone())
            .or_else(reported)
            .or_else(|| input.state().cluster.clone())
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

impl Goal {
    pub(super) fn resolve(input: &PoolInput, ctx: &Context) -> Result<Self, Blocker> {
        let (spec, consumer) = (&input.object.spec, &input.object.spec.consumer);
        let Resolved { shape, mut warnings } = consumer::resolve(consumer, Api::Gke)?;
        let names = Names::resolve(input, ctx.cache().is_offline())?;
        let limits = Limits::of(spec, &shape)?;
        let node = spec.node.clone().unwrap_or_default();
        check_node(&node, &shape)?;
        let topology_mode = spec.topology_mode.unwrap_or_default();
        if topology_mode == TopologyMode::ProvisionOnly && !shape.gke_needs_workload_policy() {
            return refuse("topologyMode", "ProvisionOnly needs a multi-host slice of TPU7x or later; remove it");
        }
        let (source, lost_reference) = match Source::resolve(input, &consumer.capacity, ctx) {
            Ok(source) => (source, None),
            Err(blocker) => (reported_source(input).ok_or_else(|| blocker.clone())?, Some(blocker)),
        };
        check_source(spec, &source, limits)?;
        let zone = zone(input, &names, &source, lost_reference.is_some(), ctx, &mut warnings)?;

        warnings.extend(shape.zone_warning(zone.as_str()));
        warnings.extend(shape.purchase_warning(source.purchase()));
        warnings.extend(consumer::unused_fields(consumer, [], None));
        if input.priority() != 0 && limits.min == 0 && source.binding().is_some_and(|it| it.placement.is_none()) {
            warnings.push(consumer::no_effect("priority", "only a minNodes above 0 waits in the reservation's queue"));
        }
        if names.is_stand_in {
            warnings.push("cluster is not set, so the operator's --cluster takes the place of CLUSTER".to_owned());
        }
        // A policy cannot be changed, so another topology gets another name.
        let policy = shape.topology().filter(|_| shape.gke_needs_workload_policy()).map(|topology| {
            let unique = digest(&(&names.cluster, topology.to_string(), topology_mode), 6);
            Collection::policies(&input.project, &zone.region()).id(NameRule::COMPUTE.suffixed(&names.name, &unique))
        });
        Ok(Self {
            replicas: spec.replicas as usize,
            local_ssds: node.local_ssd_count.unwrap_or(shape.local_ssd_count()),
            queued: spec.queued_provisioning,
            update_policy: consumer.update_policy.unwrap_or_default(),
            names,
            zone,
            shape,
            source,
            lost_reference,
            limits,
            node,
            topology_mode,
            policy,
            warnings,
        })
    }
}

impl Limits {
    fn of(spec: &ReservedNodePoolSpec, shape: &Shape) -> Result<Self, Blocker> {
        let (min, hosts) = (spec.min_nodes.unwrap_or(0), shape.hosts());
        let headroom = if shape.is_tpu() { TPU_HEADROOM } else { GPU_HEADROOM };
        let max = spec.max_nodes.unwrap_or(if shape.is_multi_host() { hosts } else { min.saturating_add(headroom) });
        let slice = || format!("a pool of {} is one slice of {hosts} nodes", shape.accelerator());
        match shape.is_multi_host() {
            true if max != hosts => refuse("maxNodes", format!("{}; remove it, and set replicas for more", slice())),
            true if min != 0 && min != hosts => refuse("minNodes", format!("{}; write 0 or {hosts}", slice())),
            _ if max == 0 => refuse("maxNodes", "GKE needs 1 or more; set replicas: 0 to have no pool"),
            _ if max < min => refuse("maxNodes", "set it to minNodes or more"),
            _ => Ok(Self { min, max }),
        }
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

/// Lets pools be reported and removed after the object that they refer to has gone.
fn reported_source(input: &PoolInput) -> Option<Source> {
    let reported = input.object.status.as_ref().filter(|_| input.is_established())?.reservation.as_ref()?;
    let path = reported.parse::<ReservationPath>().ok()?.seen_from(&input.project);
    Some(Source::Reservation(Box::new(Binding { path, placement: None, referenced: None })))
}

fn zone(
    input: &PoolInput,
    names: &Names,
    source: &Source,
    is_reference_lost: bool,
    ctx: &Context,
    warnings: &mut Vec<String>,
) -> Result<Zone, Blocker> {
    let (spec, location) = (&input.object.spec, names.cluster.scope());
    let reported = input.object.status.as_ref().and_then(|status| status.zone.as_ref()).filter(|_| is_reference_lost);
    let stated: Option<Zone> = spec.zone.as_ref().or(reported).map(|zone| zone.parse()).transpose().in_field("zone")?;
    let referenced = source.binding().and_then(|binding| binding.referenced.as_ref());
    let zone = match stated.or_else(|| Some(referenced?.zone.clone())).or_else(|| location.zone().cloned()) {
        Some(zone) => zone,
        None if ctx.cache().is_offline() && spec.consumer.capacity.reservation_ref.is_some() => {
            warnings.push(format!("the CapacityReservation is not in the input, so {location}-a stands for its zone"));
            format!("{location}-a").parse().in_field("zone")?
        }
        None => return refuse("zone", format!("the cluster spans {location}, so name the zone of the nodes")),
    };
    if names.is_stand_in || location.region() == Some(zone.region()) {
        return Ok(zone);
    }
    let problem = format!("{zone} is outside the region of cluster {location}/{}", names.cluster.name());
    match referenced.filter(|_| spec.zone.is_none()) {
        Some(object) => Err(Blocker::new(Cause::ReservationWrongZone, format!("{}: {problem}", object.key))
            .remedy("refer to a reservation in the cluster's region")),
        None => refuse("zone", problem),
    }
}
