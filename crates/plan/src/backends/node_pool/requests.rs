//! The pool and the workload policy that a choice asks of Google. Where the spec is silent, they are what gcloud sends.

use ::slicekeeper_api as api;
use slicekeeper_api::{CapacityType, names};
use slicekeeper_wire::compute::{ResourcePolicy, TopologyMode, WorkloadPolicy, WorkloadPolicyType};
use slicekeeper_wire::gke::{
    Accelerator, AdditionalNetwork, AdvancedMachineFeatures, Autoscaling, ConsumeReservationType, Enabled,
    GpuDriverConfig, GpuDriverVersion, LocalSsdConfig, LocationPolicy, Management, NodeConfig, NodeNetworkConfig,
    NodePool, PlacementPolicy, PlacementType, ReservationAffinity, ShieldedInstanceConfig, Taint, TaintEffect,
    UpgradeSettings,
};
use slicekeeper_wire::{Labels, Seconds};

use super::config::Config;
use super::limits::Limits;
use crate::backends::scopes::scope_url;
use crate::capacity::{Source, Terms};
use crate::cloud::ReservationPath;
use crate::cluster::is_gke_taint;
use crate::ownership::{Mark, digest};
use crate::replica::Choice;

/// Holds the [`spec_hash`] of the spec that a pool was made from, which tells an edit from drift.
pub(super) const SPEC_HASH_LABEL: &str = "slicekeeper-edition";

const DEFAULT_SCOPES: [&str; 6] =
    ["storage-ro", "logging-write", "monitoring", "service-management", "service-control", "trace"];

/// A digest of all that needs new nodes.
pub(super) fn spec_hash(choice: &Choice<Config>, reservation: Option<&ReservationPath>) -> String {
    let node =
        api::PoolNode { labels: Labels::new(), taints: Vec::new(), tags: Vec::new(), ..choice.config.node.clone() };
    let (shape, gpus) = (&choice.shape, choice.shape.gpu_accelerator_type().zip(Some(choice.shape.chips_per_host())));
    let hardware = (shape.machine_type(), topology(choice), gpus, &choice.config.zone, choice.config.topology_mode);
    let terms = choice.source.as_ref().map(Terms::asked).map_or(CapacityType::Reservation, |it| it.capacity_type());
    let purchase = (terms, reservation.map(ToString::to_string), max_run(choice), choice.config.queued);
    digest(&(hardware, purchase, node), 12)
}

pub(super) fn pool(
    choice: &Choice<Config>,
    mark: &Mark,
    reservation: Option<&ReservationPath>,
    limits: Limits,
    nodes: u32,
) -> NodePool {
    let waits_at_google = choice.config.queued || choice.is_flex_start();
    let location_policy = if waits_at_google { LocationPolicy::Any } else { LocationPolicy::Unspecified };
    let mut config = config(choice, mark);
    config.resource_labels.insert(SPEC_HASH_LABEL.to_owned(), spec_hash(choice, reservation));
    config.reservation_affinity = reservation.map(ReservationPath::affinity).or_else(|| {
        let consume_reservation_type = ConsumeReservationType::NoReservation;
        waits_at_google.then(|| ReservationAffinity { consume_reservation_type, ..ReservationAffinity::default() })
    });
    NodePool {
        config,
        initial_node_count: Some(nodes),
        // Counts are per zone, and a pool that names none spans all of its cluster's.
        locations: vec![choice.config.zone.to_string()],
        autoscaling: autoscaling(limits, location_policy),
        management: Management { auto_repair: Some(!waits_at_google), auto_upgrade: Some(true) },
        // A surge node needs room that a full reservation lacks.
        upgrade_settings: UpgradeSettings {
            max_surge: Some(if reservation.is_some() { 0 } else { 1 }),
            max_unavailable: reservation.map(|_| 1),
            ..UpgradeSettings::default()
        },
        placement_policy: placement(choice),
        queued_provisioning: Enabled { enabled: choice.config.queued },
        network_config: NodeNetworkConfig { additional_node_network_configs: networks(choice), ..Default::default() },
        ..NodePool::default()
    }
}

/// Always the whole block, since GKE clears what is left out, and per zone, since it holds a slice against that.
pub(super) fn autoscaling(limits: Limits, location_policy: LocationPolicy) -> Autoscaling {
    // GKE takes no maximum of 0.
    if limits.max == 0 {
        return Autoscaling::default();
    }
    Autoscaling {
        enabled: true,
        min_node_count: Some(limits.min),
        max_node_count: Some(limits.max),
        location_policy,
        ..Autoscaling::default()
    }
}

pub(super) fn policy(choice: &Choice<Config>, mark: &Mark) -> ResourcePolicy {
    let workload_policy = WorkloadPolicy {
        r#type: WorkloadPolicyType::HighThroughput,
        accelerator_topology: topology(choice),
        accelerator_topology_mode: match choice.config.topology_mode {
            api::TopologyMode::AutoConnect => TopologyMode::Unspecified,
            api::TopologyMode::ProvisionOnly => TopologyMode::ProvisionOnly,
        },
        ..WorkloadPolicy::default()
    };
    ResourcePolicy { description: mark.description(), workload_policy: Some(workload_policy), ..Default::default() }
}

fn config(choice: &Choice<Config>, mark: &Mark) -> NodeConfig {
    let node = &choice.config.node;
    let mut resource_labels = node.resource_labels.clone();
    resource_labels.extend(mark.labels());
    NodeConfig {
        machine_type: choice.shape.machine_type().to_owned(),
        accelerators: accelerator(choice).into_iter().collect(),
        spot: choice.source == Ok(Source::Spot),
        flex_start: choice.is_flex_start(),
        max_run_duration: max_run(choice),
        disk_size_gb: node.disk_size_gb,
        disk_type: node.disk_type.clone().unwrap_or_default(),
        // A reservation matches only a pool that states its disks, even those that come with the machine type.
        ephemeral_storage_local_ssd_config: (choice.local_ssds > 0)
            .then_some(LocalSsdConfig { local_ssd_count: choice.local_ssds }),
        service_account: node.service_account.clone().unwrap_or_default(),
        oauth_scopes: scopes(choice),
        labels: labels(choice),
        resource_labels,
        taints: taints(choice),
        tags: node.tags.clone(),
        shielded_instance_config: node.shielded_vm.as_ref().map(|shielded| ShieldedInstanceConfig {
            enable_secure_boot: Some(shielded.secure_boot.unwrap_or(false)),
            enable_integrity_monitoring: Some(shielded.integrity_monitoring.unwrap_or(true)),
        }),
        advanced_machine_features: AdvancedMachineFeatures {
            threads_per_core: choice.shape.threads_per_core().map(Into::into),
        },
        ..NodeConfig::default()
    }
}

pub(super) fn accelerator(choice: &Choice<Config>) -> Option<Accelerator> {
    let gpu_driver_version = match choice.config.node.gpu_driver_version.unwrap_or_default() {
        api::GpuDriverVersion::Default => GpuDriverVersion::Default,
        api::GpuDriverVersion::Latest => GpuDriverVersion::Latest,
        api::GpuDriverVersion::Disabled => GpuDriverVersion::InstallationDisabled,
    };
    Some(Accelerator {
        accelerator_type: choice.shape.gpu_accelerator_type()?.to_owned(),
        accelerator_count: choice.shape.chips_per_host().into(),
        gpu_driver_installation_config: GpuDriverConfig { gpu_driver_version },
        ..Accelerator::default()
    })
}

/// Empty on one host, where GKE refuses a topology.
pub(super) fn topology(choice: &Choice<Config>) -> String {
    choice.shape.topology().filter(|_| choice.shape.is_multi_host()).map(|it| it.to_string()).unwrap_or_default()
}

fn placement(choice: &Choice<Config>) -> PlacementPolicy {
    match &choice.config.policy {
        Some(policy) => PlacementPolicy { policy_name: policy.name().to_owned(), ..PlacementPolicy::default() },
        None if choice.shape.is_multi_host() => {
            PlacementPolicy { r#type: PlacementType::Compact, tpu_topology: topology(choice), ..Default::default() }
        }
        None => PlacementPolicy::default(),
    }
}

pub(super) fn max_run(choice: &Choice<Config>) -> Option<Seconds> {
    choice.run_length().map(|run| Seconds(run.as_secs().unsigned_abs()))
}

pub(super) fn scopes(choice: &Choice<Config>) -> Vec<String> {
    let urls = |scopes: &[&str]| scopes.iter().map(|scope| scope_url(scope)).collect::<Vec<_>>();
    let expand = |scope: &String| if scope == "gke-default" { urls(&DEFAULT_SCOPES) } else { urls(&[scope]) };
    match (choice.config.node.scopes.as_slice(), &choice.config.node.service_account) {
        ([], None) => urls(&DEFAULT_SCOPES),
        ([], Some(_)) => urls(&["cloud-platform", "userinfo-email"]),
        (scopes, _) => scopes.iter().flat_map(expand).collect(),
    }
}

pub(super) fn labels(choice: &Choice<Config>) -> Labels {
    let mut labels = choice.config.node.labels.clone();
    labels.insert(names::POOL_LABEL.to_owned(), choice.config.names.name.clone());
    labels
}

/// GKE adds its own taints, and refuses them as duplicates if they are sent.
pub(super) fn taints(choice: &Choice<Config>) -> Vec<Taint> {
    let taint = |taint: &api::Taint| Taint {
        key: taint.key.clone(),
        value: taint.value.clone().unwrap_or_default(),
        effect: match taint.effect {
            api::TaintEffect::NoSchedule => TaintEffect::NoSchedule,
            api::TaintEffect::PreferNoSchedule => TaintEffect::PreferNoSchedule,
            api::TaintEffect::NoExecute => TaintEffect::NoExecute,
        },
    };
    choice.config.node.taints.iter().filter(|taint| !is_gke_taint(&taint.key)).map(taint).collect()
}

pub(super) fn networks(choice: &Choice<Config>) -> Vec<AdditionalNetwork> {
    let network = |interface: &api::NetworkInterface| AdditionalNetwork {
        network: interface.network.clone().unwrap_or_default(),
        subnetwork: interface.subnetwork.clone().unwrap_or_default(),
    };
    choice.config.node.additional_networks.iter().map(network).collect()
}
