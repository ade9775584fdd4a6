//! What a pool's nodes are made of, and how they look to Kubernetes: labels, taints and capacity.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::Value;

use super::defaults::DEFAULT_MACHINE_TYPE;
use super::{Names, clusters};
use crate::emulator::hardware::{MachineType, TpuFamily, region_of, topology_chips};
use crate::emulator::{Error, Json, Result, Rpc, World};

/// By machine family: GKE's name for the accelerator, and the topology of a single host with four chips.
const TPUS: [(&str, &str, &str); 6] = [
    ("ct3", "tpu-v3-device", "2x2"),
    ("ct3p", "tpu-v3-slice", "2x2"),
    ("ct4p", "tpu-v4-podslice", "2x2x1"),
    ("ct5lp", "tpu-v5-lite-podslice", "2x2"),
    ("ct5p", "tpu-v5p-slice", "2x2x1"),
    ("ct6e", "tpu-v6e-slice", "2x2"),
];

/// One node of a pool, and the slice that it is part of.
#[derive(Clone)]
pub(super) struct Hardware {
    pub(super) machine: MachineType,
    pub(super) gpus: Option<(String, u32)>,
    /// Present on a multi-host TPU pool.
    pub(super) slice: Option<Slice>,
}

#[derive(Clone)]
pub(super) struct Slice {
    pub(super) topology: String,
    pub(super) hosts: u32,
}

impl Hardware {
    /// Reads the pool that is, or is to be, at `path`.
    pub(super) fn of(world: &World, path: &str, pool: &Value) -> Result<Self> {
        let name = pool.at("config.machineType").as_str().filter(|it| !it.is_empty()).unwrap_or(DEFAULT_MACHINE_TYPE);
        let unknown = || Error::bad_request(format!("Invalid machine type {name}: resource not found."));
        let machine = MachineType::named(name).ok_or_else(unknown)?;
        let attached = pool.items("config.accelerators").first();
        let attached = attached.map(|it| (it.text("acceleratorType"), it.count("acceleratorCount").unwrap_or(0)));
        let gpus = attached.or(machine.gpu).map(|(kind, count)| (kind.to_owned(), count));
        let slice = match topology(world, path, pool)? {
            Some(topology) if machine.tpu_chips > 0 => Some(Slice::of(topology, &machine)?),
            _ => None,
        };
        Ok(Self { machine, gpus, slice })
    }

    /// The extended resource of a node, and how much of it there is.
    pub(super) fn resource(&self) -> Option<(&'static str, u32)> {
        let chips = (self.machine.tpu_chips > 0).then_some(("google.com/tpu", self.machine.tpu_chips));
        chips.or(self.gpus.as_ref().map(|(_, count)| ("nvidia.com/gpu", *count)))
    }

    /// GKE's name for the TPU or GPU.
    pub(super) fn accelerator(&self) -> Option<&str> {
        self.tpu().map(|(label, _)| label).or(self.gpus.as_ref().map(|(kind, _)| kind.as_str()))
    }

    /// The accelerator and topology labels of a TPU node.
    fn tpu(&self) -> Option<(&str, &str)> {
        let family = self.machine.family.as_str();
        // Like TPU7x, a newer family goes by its own name.
        let newer = self.machine.is_tpu().then_some((family, family, "2x2x1"));
        let (_, label, four_chips) = TPUS.into_iter().find(|(known, ..)| *known == family).or(newer)?;
        let topology = match (&self.slice, self.machine.tpu_chips) {
            (Some(slice), _) => &slice.topology,
            (None, 1) if four_chips == "2x2x1" => "1x1x1",
            (None, 1) => "1x1",
            (None, 8) => "2x4",
            (None, _) => four_chips,
        };
        Some((label, topology))
    }
}

impl Slice {
    fn of(topology: String, machine: &MachineType) -> Result<Self> {
        let chips = topology_chips(&topology);
        if chips == Some(machine.tpu_chips) {
            return Err(Error::bad_request(
                "TPU topology can't be specified with single-host TPU slice pool; please remove the tpu_topology from \
                 the node pool creation request if the node pool is intented to run with single-host TPU slice nodes.",
            ));
        }
        match chips.filter(|_| {
            machine.tpu_chips == 4 && TpuFamily::named(&machine.family).is_none_or(|it| it.forms(&topology))
        }) {
            Some(chips) => Ok(Self { topology, hosts: chips / 4 }),
            None => Err(Error::bad_request(format!(
                "TPU topology {topology} is not compatible with machine type {}.",
                machine.name
            ))),
        }
    }
}

/// The path of the resource policy that the pool names.
pub(super) fn policy(path: &str, pool: &Value) -> Option<String> {
    let Names { project, location, .. } = Names::of(path);
    let name = pool.at("placementPolicy.policyName").as_str().filter(|name| !name.is_empty())?;
    Some(format!("projects/{project}/regions/{}/resourcePolicies/{name}", clusters::region(location)))
}

/// The topology that the pool gives itself, or that its workload policy gives it.
fn topology(world: &World, path: &str, pool: &Value) -> Result<Option<String>> {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let own = given(pool.text("placementPolicy.tpuTopology"));
    let Some(name) = policy(path, pool) else { return Ok(own) };
    let missing = || Error::new(Rpc::NotFound, format!("Google Compute Engine: {}.", Error::not_found(&name)));
    let policy = world.compute.policy(&name).ok_or_else(missing)?;
    match (own, given(policy.text("workloadPolicy.acceleratorTopology"))) {
        (Some(own), Some(other)) if own != other => Err(Error::bad_request(format!(
            "TPU topology {own} does not match the accelerator topology {other} of workload policy {name}."
        ))),
        (own, other) => Ok(own.or(other)),
    }
}

/// The value of the label `gke-provisioning`.
pub(super) fn provisioning(pool: &Value) -> &'static str {
    let models = [("config.spot", "spot"), ("config.preemptible", "preemptible"), ("config.flexStart", "flex-start")];
    models.into_iter().find(|(field, _)| pool.is_true(field)).map_or("standard", |(_, model)| model)
}

/// How long each node may live.
pub(super) fn run_seconds(pool: &Value) -> Option<u64> {
    pool.text("config.maxRunDuration").strip_suffix('s')?.parse().ok()
}

/// The reservation that a pool names.
pub(super) fn reservation(pool: &Value) -> Option<&str> {
    let affinity = pool.at("config.reservationAffinity");
    let specific = affinity.text("consumeReservationType") == "SPECIFIC_RESERVATION";
    affinity.items("values").first().and_then(Value::as_str).filter(|_| specific)
}

/// How every node of a pool in one zone looks.
#[derive(Clone)]
pub(crate) struct NodeShape {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) taints: Vec<Taint>,
    pub(crate) capacity: BTreeMap<String, Quantity>,
}

impl NodeShape {
    pub(super) fn of(pool: &Value, hardware: &Hardware, zone: &str) -> Self {
        let cpus = hardware.machine.cpus;
        let gibibytes = cpus * if hardware.resource().is_some() { 8 } else { 4 };
        let pods = pool.count("maxPodsConstraint.maxPodsPerNode").unwrap_or(110);
        let counted = [("cpu", cpus), ("pods", pods)].into_iter().chain(hardware.resource());
        let sized = [("memory", gibibytes), ("ephemeral-storage", pool.count("config.diskSizeGb").unwrap_or(100))];
        let capacity = counted
            .map(|(name, count)| (name, count.to_string()))
            .chain(sized.map(|(name, size)| (name, format!("{size}Gi"))));
        Self {
            labels: labels(pool, hardware, zone),
            taints: pool.items("config.taints").iter().map(taint).collect(),
            capacity: capacity.map(|(name, amount)| (name.to_owned(), Quantity(amount))).collect(),
        }
    }
}

fn taint(taint: &Value) -> Taint {
    let effect = match taint.text("effect") {
        "NO_EXECUTE" => "NoExecute",
        "PREFER_NO_SCHEDULE" => "PreferNoSchedule",
        _ => "NoSchedule",
    };
    let value = taint.at("value").as_str().map(str::to_owned);
    Taint { key: taint.text("key").to_owned(), value, effect: effect.to_owned(), time_added: None }
}

fn labels(pool: &Value, hardware: &Hardware, zone: &str) -> BTreeMap<String, String> {
    let machine = &hardware.machine;
    let flag = |field| pool.is_true(field).then_some("true");
    let count = hardware.tpu().map(|_| machine.tpu_chips.to_string());
    let reserved = reservation(pool)
        .map(|it| if it.starts_with("projects/") { it.to_owned() } else { format!("reservations/{it}") });
    let reserved: Vec<_> = reserved.iter().flat_map(|path| path.split('/')).collect();
    let part = |collection| {
        reserved.chunks(2).find(|pair| pair.first() == Some(&collection)).and_then(|pair| pair.get(1).copied())
    };
    let google = [
        ("gke-nodepool", Some(pool.text("name"))),
        ("machine-family", Some(machine.family.as_str())),
        ("gke-boot-disk", Some(pool.text("config.diskType"))),
        ("gke-provisioning", Some(provisioning(pool))),
        ("gke-spot", flag("config.spot")),
        ("gke-preemptible", flag("config.preemptible")),
        ("gke-flex-start", flag("config.flexStart")),
        ("gke-queued", flag("queuedProvisioning.enabled")),
        ("gke-accelerator", hardware.gpus.as_ref().map(|(kind, _)| kind.as_str())),
        ("gke-tpu-accelerator", hardware.tpu().map(|(label, _)| label)),
        ("gke-tpu-topology", hardware.tpu().map(|(_, topology)| topology)),
        ("gke-accelerator-count", count.as_deref()),
        ("placement-policy-name", pool.at("placementPolicy.policyName").as_str()),
        ("reservation-affinity", reservation(pool).map(|_| "specific")),
        ("reservation-name", part("reservations")),
        ("reservation-project", part("projects")),
        ("reservation-blocks", part("reservationBlocks")),
        ("reservation-subblocks", part("reservationSubBlocks")),
    ];
    let standard = [
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/arch", if machine.family == "a4x" { "arm64" } else { "amd64" }),
        ("node.kubernetes.io/instance-type", pool.text("config.machineType")),
        ("topology.kubernetes.io/region", region_of(zone)),
        ("topology.kubernetes.io/zone", zone),
    ];
    let own = pool.at("config.labels").as_object().into_iter().flatten();
    own.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default()))
        .chain(standard.map(|(key, value)| (key.to_owned(), value)))
        .chain(google.into_iter().filter_map(|(key, value)| Some((format!("cloud.google.com/{key}"), value?))))
        // A sub-block's name can be too long for a label.
        .filter(|(_, value)| value.len() <= 63)
        .map(|(key, value)| (key, value.to_owned()))
        .collect()
}
