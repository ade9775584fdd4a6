//! The pool and the workload policy that a goal asks of Google. Where the spec is silent, they are what gcloud sends.

use slicekeeper_api::{self as api, names};
use slicekeeper_wire::compute::{ResourcePolicy, TopologyMode, WorkloadPolicy, WorkloadPolicyType};
use slicekeeper_wire::gke::{
    Accelerator, AdditionalNetwork, AdvancedMachineFeatures, Autoscaling, ConsumeReservationType, Enabled,
    GpuDriverConfig, GpuDriverVersion, LocalSsdConfig, LocationPolicy, Management, NodeConfig, NodeNetworkConfig,
    NodePool, PlacementPolicy, PlacementType, ReservationAffinity, ShieldedInstanceConfig, Taint, TaintEffect,
    UpgradeSettings,
};
use slicekeeper_wire::{Labels, Seconds};

use super::goal::{Goal, Limits};
use crate::capacity::{ReservationPath, Source};
use crate::cluster::is_gke_taint;
use crate::consumer::scope_url;
use crate::ownership::{Mark, digest};

/// Holds the [`spec_hash`] of the spec that a pool was made from, which tells an edit from drift.
pub(super) const SPEC_HASH_LABEL: &str = "slicekeeper-edition";

const DEFAULT_SCOPES: [&str; 6] =
    ["storage-ro", "logging-write", "monitoring", "service-management", "service-control", "trace"];

/// A digest of all that needs new nodes.
pub(super) fn spec_hash(goal: &Goal, reservation: Option<&ReservationPath>) -> String {
    let node = api::PoolNode { labels: Labels::new(), taints: Vec::new(), tags: Vec::new(), ..goal.node.clone() };
    let (shape, gpus) = (&goal.shape, goal.shape.gpu_accelerator_type().zip(Some(goal.shape.chips_per_host())));
    let hardware = (shape.machine_type(), topology(goal), gpus, &goal.zone, goal.topology_mode);
    let purchase = (goal.source.capacity_type(), reservation.map(ToString::to_string), max_run(goal), goal.queued);
    digest(&(hardware, purchase, node), 12)
}

pub(super) fn pool(goal: &Goal, mark: &Mark, reservation: Option<&ReservationPath>, limits: Limits) -> NodePool {
    let waits_at_google = goal.queued || matches!(goal.source, Source::FlexStart { .. });
    let location_policy = if waits_at_google { LocationPolicy::Any } else { LocationPolicy::Unspecified };
    let mut config = config(goal, mark);
    config.resource_labels.insert(SPEC_HASH_LABEL.to_owned(), spec_hash(goal, reservation));
    config.reservation_affinity = reservation.map(ReservationPath::affinity).or_else(|| {
        let consume_reservation_type = ConsumeReservationType::NoReservation;
        waits_at_google.then(|| ReservationAffinity { consume_reservation_type, ..ReservationAffinity::default() })
    });
    NodePool {
        config,
        initial_node_count: Some(limits.min),
        // Counts are per zone, and a pool that names none spans all of its cluster's.
        locations: vec![goal.zone.to_string()],
        autoscaling: autoscaling(limits, location_policy),
        management: Management { auto_repair: Some(!waits_at_google), auto_upgrade: Some(true) },
        // A surge node needs room that a full reservation lacks.
        upgrade_settings: UpgradeSettings {
            max_surge: Some(if reservation.is_some() { 0 } else { 1 }),
            max_unavailable: reservation.map(|_| 1),
            ..UpgradeSettings::default()
        },
        placement_policy: placement(goal),
        queued_provisioning: Enabled { enabled: goal.queued },
        network_config: NodeNetworkConfig { additional_node_network_configs: networks(goal), ..Default::default() },
        ..NodePool::default()
    }
}

/// Always the whole block, since GKE clears what is left out, and per zone, since it holds a slice against that.
pub(super) fn autoscaling(limits: Limits, location_policy: LocationPolicy) -> Autoscaling {
    Autoscaling {
        enabled: true,
        min_node_count: Some(limits.min),
        max_node_count: Some(limits.max),
        location_policy,
        ..Autoscaling::default()
    }
}

pub(super) fn policy(goal: &Goal, mark: &Mark) -> ResourcePolicy {
    let workload_policy = WorkloadPolicy {
        r#type: WorkloadPolicyType::HighThroughput,
        accelerator_topology: topology(goal),
        accelerator_topology_mode: match goal.topology_mode {
            api::TopologyMode::AutoConnect => TopologyMode::Unspecified,
            api::TopologyMode::ProvisionOnly => TopologyMode::ProvisionOnly,
        },
        ..WorkloadPolicy::default()
    };
    ResourcePolicy { description: mark.description(), workload_policy: Some(workload_policy), ..Default::default() }
}

fn config(goal: &Goal, mark: &Mark) -> NodeConfig {
    let node = &goal.node;
    let mut resource_labels = node.resource_labels.clone();
    resource_labels.extend(mark.labels());
    NodeConfig {
        machine_type: goal.shape.machine_type().to_owned(),
        accelerators: accelerator(goal).into_iter().collect(),
        spot: goal.source == Source::Spot,
        flex_start: matches!(goal.source, Source::FlexStart { .. }),
        max_run_duration: max_run(goal),
        disk_size_gb: node.disk_size_gb,
        disk_type: node.disk_type.clone().unwrap_or_default(),
        // A reservation matches only a pool that states its disks, even those that come with the machine type.
        ephemeral_storage_local_ssd_config: (goal.local_ssds > 0)
            .then_some(LocalSsdConfig { local_ssd_count: goal.local_ssds }),
        service_account: node.service_account.clone().unwrap_or_default(),
        oauth_scopes: scopes(goal),
        labels: labels(goal),
        resource_labels,
        taints: taints(goal),
        tags: node.tags.clone(),
        shielded_instance_config: node.shielded_vm.as_ref().map(|shielded| ShieldedInstanceConfig {
            enable_secure_boot: Some(shielded.secure_boot.unwrap_or(false)),
            enable_integrity_monitoring: Some(shielded.integrity_monitoring.unwrap_or(true)),
        }),
        advanced_machine_features: AdvancedMachineFeatures {
            threads_per_core: goal.shape.threads_per_core().map(Into::into),
        },
        ..NodeConfig::default()
    }
}

pub(super) fn accelerator(goal: &Goal) -> Option<Accelerator> {
    let gpu_driver_version = match goal.node.gpu_driver_version.unwrap_or_default() {
        api::GpuDriverVersion::Default => GpuDriverVersion::Default,
        api::GpuDriverVersion::Latest => GpuDriverVersion::Latest,
        api::GpuDriverVersion::Disabled => GpuDriverVersion::InstallationDisabled,
    };
    Some(Accelerator {
        accelerator_type: goal.shape.gpu_accelerator_type()?.to_owned(),
        accelerator_count: goal.shape.chips_per_host().into(),
        gpu_driver_installation_config: GpuDriverConfig { gpu_driver_version },
        ..Accelerator::default()
    })
}

/// Empty on one host, where GKE refuses a topology.
pub(super) fn topology(goal: &Goal) -> String {
    goal.shape.topology().filter(|_| goal.shape.is_multi_host()).map(|it| it.to_string()).unwrap_or_default()
}

fn placement(goal: &Goal) -> PlacementPolicy {
    match &goal.policy {
        Some(policy) => PlacementPolicy { policy_name: policy.name().to_owned(), ..PlacementPolicy::default() },
        None if goal.shape.is_multi_host() => {
            PlacementPolicy { r#type: PlacementType::Compact, tpu_topology: topology(goal), ..Default::default() }
        }
        None => PlacementPolicy::default(),
    }
}

pub(super) fn max_run(goal: &Goal) -> Option<Seconds> {
    let Source::FlexStart { max_run, .. } = &goal.source else { return None };
    max_run.map(|run| Seconds(run.as_secs().unsigned_abs()))
}

pub(super) fn scopes(goal: &Goal) -> Vec<String> {
    let urls = |scopes: &[&str]| scopes.iter().map(|scope| scope_url(scope)).collect::<Vec<_>>();
    let expand = |scope: &String| if scope == "gke-default" { urls(&DEFAULT_SCOPES) } else { urls(&[scope]) };
    match (goal.node.scopes.as_slice(), &goal.node.service_account) {
        ([], None) => urls(&DEFAULT_SCOPES),
        ([], Some(_)) => urls(&["cloud-platform", "userinfo-email"]),
        (scopes, _) => scopes.iter().flat_map(expand).collect(),
    }
}

pub(super) fn labels(goal: &Goal) -> Labels {
    let mut labels = goal.node.labels.clone();
    labels.insert(names::POOL_LABEL.to_owned(), goal.names.name.clone());
    labels
}

/// GKE adds its own taints, and refuses them as duplicates if they are sent.
pub(super) fn taints(goal: &Goal) -> Vec<Taint> {
    let taint = |taint: &api::Taint| Taint {
        key: taint.key.clone(),
        value: taint.value.clone().unwrap_or_default(),
        effect: match taint.effect {
            api::TaintEffect::NoSchedule => TaintEffect::NoSchedule,
            api::TaintEffect::PreferNoSchedule => TaintEffect::PreferNoSchedule,
            api::TaintEffect::NoExecute => TaintEffect::NoExecute,
        },
    };
    goal.node.taints.iter().filter(|taint| !is_gke_taint(&taint.key)).map(taint).collect()
}

pub(super) fn networks(goal: &Goal) -> Vec<AdditionalNetwork> {
    let network = |interface: &api::NetworkInterface| AdditionalNetwork {
        network: interface.network.clone().unwrap_or_default(),
        subnetwork: interface.subnetwork.clone().unwrap_or_default(),
    };
    goal.node.additional_networks.iter().map(network).collect()
}
