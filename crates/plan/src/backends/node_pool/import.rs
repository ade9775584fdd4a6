//! The spec of an accelerator node pool that was made elsewhere.

use jiff::SignedDuration;
use serde_json::{Value, json};
use slicekeeper_api::{Duration, ReservedNodePool, names};
use slicekeeper_wire::compute::{InstanceGroupManager, ResourcePolicy, TopologyMode, WorkloadPolicy};
use slicekeeper_wire::gke::{GpuDriverVersion, NodeConfig, NodePool, ReservationAffinity, TaintEffect};
use slicekeeper_wire::{Collection, Resource, ResourceId, Typed, last_segment};

use super::compare;
use super::config::cluster_ref;
use super::limits::Limits;
use crate::catalog::{self, Shape};
use crate::cloud::{ReservationPath, shape_of_pool};
use crate::cluster::is_gke_taint;
use crate::import::{Draft, Importable, linked, with_shape};
use crate::ownership::users_labels;
use crate::reconcile::Snapshot;

/// What GKE fills in on every pool.
const GKE_DEFAULTS: [&str; 13] = [
    "bootDisk",
    "disable-legacy-endpoints",
    "effectiveCgroupMode",
    "kubeletConfig",
    "loggingConfig",
    "network",
    "networkTierConfig",
    "nodeImageConfig",
    "podIpv4CidrBlock",
    "podIpv4RangeUtilization",
    "podRange",
    "subnetwork",
    "windowsNodeConfig",
];
/// Under GKE's prefix, and yet set by users.
const SERVING_LABELS: [&str; 2] = ["cloud.google.com/gke-nodepool-group-name", "cloud.google.com/gke-workload-type"];
const USUAL_MAX_PODS: u64 = 110;

impl Importable for ReservedNodePool {
    fn draft(id: &ResourceId, resource: &Resource, cloud: &Snapshot) -> Option<Draft> {
        let (pool, cluster) = (NodePool::of(resource)?, id.parent()?);
        let (config, machine_type) = (&pool.config, &pool.config.machine_type);
        if config.accelerators.is_empty() && catalog::chips_per_vm(machine_type).is_none() {
            return None;
        }
        let policy = policy(id, pool, cloud);
        let spec = match shape_of_pool(pool, compare::topology_of(pool, policy)) {
            _ if pool.autoscaling.autoprovisioned => Err("GKE makes and deletes it by itself".to_owned()),
            _ if pool.locations.len() != 1 => {
                Err(format!("a pool has one zone, and this has {}", pool.locations.len()))
            }
            _ if let Some(affinity) = compare::strange_affinity(config) => Err(format!("no capacity says {affinity}")),
            None => Err(format!("{machine_type} is not known in this layout")),
            Some(shape)
                if shape.is_tpu()
                    && !shape.is_multi_host()
                    && policy.is_none()
                    && !pool.placement_policy.policy_name.is_empty() =>
            {
                Err("its workload policy was not read".to_owned())
            }
            Some(shape) => Ok(with_shape(spec(id, cluster, pool, policy, &shape), &shape)),
        };
        let groups =
            pool.instance_group_urls.iter().map(|link| linked::<InstanceGroupManager>(link, id.project(), cloud));
        let nodes = groups.map(|group| group.map(|(_, group)| u64::from(group.size()))).sum::<Option<u64>>();
        let nodes = nodes.map_or_else(|| "an unknown number of".to_owned(), |nodes| nodes.to_string());
        let mut draft = Draft::new(spec, format!("{nodes} nodes of {machine_type}"));
        draft.lacks(unexpressed(pool));
        if !pool.autoscaling.enabled {
            draft.notes.push("Its autoscaler is off, and stays off until you set minNodes or maxNodes.".to_owned());
        }
        Some(draft)
    }
}

fn policy<'a>(id: &ResourceId, pool: &NodePool, cloud: &'a Snapshot) -> Option<&'a WorkloadPolicy> {
    let policies = Collection::policies(id.project(), &id.scope().region()?);
    let policy = cloud.resources.get(&policies.id(last_segment(&pool.placement_policy.policy_name)))?;
    ResourcePolicy::of(policy)?.workload_policy.as_ref()
}

fn spec(
    id: &ResourceId,
    cluster: &ResourceId,
    pool: &NodePool,
    policy: Option<&WorkloadPolicy>,
    shape: &Shape,
) -> Value {
    // An adopted pool keeps the limits that the spec leaves out, such as those that it could not hold.
    let fits = |count: &u32| *count > 0 && (!shape.is_multi_host() || *count == shape.hosts());
    let limits = Limits::of_pool(pool);
    let provision_only = policy.is_some_and(|policy| policy.accelerator_topology_mode == TopologyMode::ProvisionOnly);
    json!({
        "resourceName": id.name(),
        "cluster": cluster_ref(cluster),
        "zone": pool.locations.first(),
        "capacity": capacity(id, &pool.config),
        "minNodes": limits.map(|limits| limits.min).filter(fits),
        "maxNodes": limits.map(|limits| limits.max).filter(fits),
        "queuedProvisioning": pool.queued_provisioning.enabled,
        "topologyMode": provision_only.then_some("ProvisionOnly"),
        "node": node(pool, shape),
    })
}

fn capacity(id: &ResourceId, config: &NodeConfig) -> Value {
    let run =
        config.max_run_duration.map(|run| Duration(SignedDuration::from_secs(run.0.try_into().unwrap_or(i64::MAX))));
    match ReservationPath::in_affinity(config.reservation_affinity.as_ref()) {
        Some(path) => json!({"reservation": path.seen_from(id.project()).to_string()}),
        None if config.spot || config.preemptible => json!({"spot": {}}),
        None if config.flex_start => json!({"flexStart": {"maxRunDuration": run}}),
        None => json!({"onDemand": {}}),
    }
}

fn node(pool: &NodePool, shape: &Shape) -> Value {
    let config = &pool.config;
    let text = |text: &str| (!text.is_empty() && text != "default").then(|| text.to_owned());
    let mut labels = config.labels.clone();
    labels.retain(|key, _| key != names::POOL_LABEL && !key.starts_with("cloud.google.com/"));
    let taints = config.taints.iter().filter(|taint| !is_gke_taint(&taint.key)).filter_map(|taint| {
        let effect = match taint.effect {
            TaintEffect::NoSchedule => "NoSchedule",
            TaintEffect::PreferNoSchedule => "PreferNoSchedule",
            TaintEffect::NoExecute => "NoExecute",
            TaintEffect::Unspecified | TaintEffect::Other(_) => return None,
        };
        Some(json!({"key": taint.key, "value": Some(&taint.value).filter(|it| !it.is_empty()), "effect": effect}))
    });
    let driver =
        config.accelerators.first().and_then(|gpus| match gpus.gpu_driver_installation_config.gpu_driver_version {
            GpuDriverVersion::Default => Some("Default"),
            GpuDriverVersion::Latest => Some("Latest"),
            GpuDriverVersion::InstallationDisabled => Some("Disabled"),
            GpuDriverVersion::Unspecified | GpuDriverVersion::Other(_) => None,
        });
    let networks = pool.network_config.additional_node_network_configs.iter();
    let networks = networks.map(|it| json!({"network": text(&it.network), "subnetwork": text(&it.subnetwork)}));
    let secure_boot = config.shielded_instance_config.as_ref().is_some_and(|it| it.enable_secure_boot == Some(true));
    json!({
        "labels": labels,
        "taints": taints.collect::<Vec<_>>(),
        "serviceAccount": text(&config.service_account),
        "scopes": config.oauth_scopes,
        "diskSizeGb": config.disk_size_gb,
        "diskType": text(&config.disk_type.to_lowercase()),
        "gpuDriverVersion": driver,
        "localSsdCount": Some(compare::local_ssds(config)).filter(|count| *count > 0 && shape.local_ssd_count() == 0),
        "tags": config.tags,
        "resourceLabels": users_labels(&config.resource_labels),
        "additionalNetworks": networks.collect::<Vec<_>>(),
        "shieldedVm": secure_boot.then(|| json!({"secureBoot": true})),
    })
}

fn unexpressed(pool: &NodePool) -> Vec<String> {
    let (config, management) = (&pool.config, &pool.management);
    let waits_at_google = config.flex_start || pool.queued_provisioning.enabled;
    let shuns_reservations = config.reservation_affinity == Some(ReservationAffinity::none());
    let settings = [
        // GKE leaves out what is false.
        ("autoUpgrade: false", management.auto_upgrade != Some(true)),
        ("autoRepair: false", management.auto_repair != Some(true) && !waits_at_google),
        ("maxRunDuration", config.max_run_duration.is_some() && !config.flex_start),
        ("NO_RESERVATION", shuns_reservations && !waits_at_google && !config.spot),
        ("maxPodsConstraint", ![0, USUAL_MAX_PODS].contains(&pool.max_pods_constraint.max_pods_per_node.0)),
        ("preemptible, which is written as spot", config.preemptible),
        ("imageType", !matches!(config.image_type.to_uppercase().as_str(), "" | "COS_CONTAINERD")),
        ("minCpuPlatform", !config.min_cpu_platform.is_empty()),
        ("bootDiskKmsKey", !config.boot_disk_kms_key.is_empty()),
        ("gpuPartitionSize", config.accelerators.iter().any(|gpus| !gpus.gpu_partition_size.is_empty())),
        ("gvnic", config.gvnic.as_ref().is_some_and(|it| it.enabled)),
        ("gcfsConfig", config.gcfs_config.as_ref().is_some_and(|it| it.enabled)),
        ("workloadMetadataConfig", config.workload_metadata_config != Default::default()),
        ("enablePrivateNodes", pool.network_config.enable_private_nodes == Some(true)),
        ("placementPolicy", !config.accelerators.is_empty() && pool.placement_policy != Default::default()),
    ];
    let is_users = |name: &&String| !GKE_DEFAULTS.contains(&name.as_str());
    (settings.into_iter().filter(|(_, set)| *set).map(|(name, _)| name.to_owned()))
        .chain(config.other_fields.0.iter().filter(is_users).cloned())
        .chain(config.accelerators.iter().flat_map(|gpus| &gpus.other_fields.0).cloned())
        .chain(pool.network_config.other_fields.0.iter().filter(is_users).cloned())
        .chain(
            SERVING_LABELS.into_iter().filter(|key| config.labels.contains_key(*key)).map(|key| format!("label {key}")),
        )
        .chain(config.metadata.keys().filter(is_users).map(|key| format!("metadata {key}")))
        .collect()
}
