//! The accelerator types and software versions that the Cloud TPU API offers. Every zone offers all of them.

use serde_json::{Value, json};

use super::version::Version;
use super::{bad_field, not_found};
use crate::emulator::hardware::topology_chips;
use crate::emulator::{Json, Page, Reply, Request, Result, World};

/// A generation of TPU. TPU7x is not among them: this API does not serve it.
pub(super) struct Generation {
    /// What an accelerator type starts with.
    pub(super) name: &'static str,
    /// Its `acceleratorConfig.type`.
    pub(super) kind: &'static str,
    /// What the number in an accelerator type counts for each chip.
    cores_per_chip: u32,
    /// Compute's machine type without the count of chips.
    machine: &'static str,
    /// Its topologies that are not made of cubes.
    small: &'static [&'static str],
    /// The chips in its largest slice of cubes.
    cubes_up_to: u32,
}

const FLAT: &[&str] = &["1x1", "2x2", "2x4", "4x4", "4x8", "8x8", "8x16", "16x16"];
const BELOW_A_CUBE: &[&str] = &["2x2x1", "2x2x2", "2x2x4", "2x4x4"];
const OLD: &[&str] = &["2x2", "4x4", "4x8", "8x8", "8x16", "16x16", "16x32", "32x32"];
static GENERATIONS: [Generation; 6] = [
    Generation::new("v2", "V2", 2, "ct2-hightpu", &["2x2", "4x4", "8x8", "8x16", "16x16"], 0),
    Generation::new("v3", "V3", 2, "ct3p-hightpu", OLD, 0),
    Generation::new("v4", "V4", 2, "ct4p-hightpu", BELOW_A_CUBE, 4096),
    Generation::new("v5litepod", "V5LITE_POD", 1, "ct5lp-hightpu", FLAT, 0),
    Generation::new("v5p", "V5P", 2, "ct5p-hightpu", BELOW_A_CUBE, 6144),
    Generation::new("v6e", "V6E", 1, "ct6e-standard", FLAT, 0),
];

impl Generation {
    const fn new(
        name: &'static str,
        kind: &'static str,
        cores_per_chip: u32,
        machine: &'static str,
        small: &'static [&'static str],
        cubes_up_to: u32,
    ) -> Self {
        Self { name, kind, cores_per_chip, machine, small, cubes_up_to }
    }

    /// Every slice by size, the most cube-like of each size first.
    fn slices(&'static self) -> Vec<Accelerator> {
        let most = self.cubes_up_to / 64;
        let cubes =
            (1..=most).flat_map(|a| (a..=most / a).flat_map(move |b| (b..=most / a / b).map(move |c| [a, b, c])));
        let mut cubes: Vec<_> = cubes.collect();
        cubes.sort_by_key(|[a, b, c]| (a * b * c, a + b + c));
        let cubes = cubes.into_iter().map(|[a, b, c]| format!("{}x{}x{}", 4 * a, 4 * b, 4 * c));
        let topologies = self.small.iter().map(|it| (*it).to_owned()).chain(cubes);
        topologies
            .filter_map(|topology| Some(Accelerator { generation: self, chips: topology_chips(&topology)?, topology }))
            .collect()
    }
}

/// The hardware of one node.
#[derive(Clone)]
pub(super) struct Accelerator {
    pub(super) generation: &'static Generation,
    pub(super) topology: String,
    chips: u32,
}

impl Accelerator {
    /// Reads a node's `acceleratorType` or `acceleratorConfig`. Where it has both, they must agree.
    pub(super) fn of(node: &Value) -> Result<Self> {
        let (name, config) = (node.text("acceleratorType"), node.at("acceleratorConfig"));
        let (family, kind) = (name.split('-').next().unwrap_or_default(), config.text("type"));
        let generation = GENERATIONS.iter().find(|it| it.name == family || (name.is_empty() && it.kind == kind));
        let fits = |it: &Self| (name.is_empty() || it.name() == name) && (config.is_null() || it.config() == *config);
        generation.and_then(|it| it.slices().into_iter().find(fits)).ok_or_else(|| match name {
            "" if !config.is_null() => bad_field("AcceleratorConfig", config.text("topology"), "no such topology"),
            _ => bad_field("AcceleratorType", name, "requested resource not found"),
        })
    }

    pub(super) fn name(&self) -> String {
        format!("{}-{}", self.generation.name, self.cores())
    }

    pub(super) fn config(&self) -> Value {
        json!({"type": self.generation.kind, "topology": self.topology})
    }

    pub(super) fn cores(&self) -> u32 {
        self.chips * self.generation.cores_per_chip
    }

    pub(super) fn hosts(&self) -> u32 {
        if self.topology == "2x4" { 1 } else { self.chips.div_ceil(4) }
    }

    pub(super) fn machine_type(&self) -> String {
        match (self.generation.name, self.hosts()) {
            ("v3", 1) => "ct3-hightpu-4t".to_owned(),
            (_, hosts) => format!("{}-{}t", self.generation.machine, self.chips / hosts),
        }
    }
}

/// Oldest first, so that the first is a poor default, as it is at Google.
pub(super) fn tensorflow_versions() -> Vec<String> {
    let releases = (1..=18).flat_map(|minor| ["", ".0", ".1"].map(|patch| format!("2.{minor}{patch}")));
    ["1.15", "1.15.5"].map(str::to_owned).into_iter().chain(releases).chain(["nightly".to_owned()]).collect()
}

pub(super) fn runtime_versions(world: &World) -> Vec<String> {
    let base = ["tpu-ubuntu2204-base", "tpu-vm-base", "tpu-vm-v4-base", "tpu-vm-pt-2.0", "v6e-ubuntu-2404"];
    let alpha = ["", "-tpuv5-lite", "-tpuv5", "-tpuv6e"].map(|suffix| format!("v2-alpha{suffix}"));
    let flavours = |release| ["", "-pod", "-pjrt", "-pod-pjrt"].map(|suffix| format!("tpu-vm-tf-{release}{suffix}"));
    let tensorflow =
        ["2.13.0", "2.14.1", "2.15.0", "2.16.1", "2.17.0", "2.18.0", "2.19.0"].into_iter().flat_map(flavours);
    let usual = || base.map(str::to_owned).into_iter().chain(alpha).chain(tensorflow).collect();
    world.settings.tpu.runtime_versions.clone().unwrap_or_else(usual)
}

/// Answers a get or a list of one of the catalogs.
pub(super) fn read(world: &World, request: &Request, rest: &[&str]) -> Result<Reply> {
    let legacy = Version::of(request) == Version::V1;
    let versions = |all: Vec<String>| all.into_iter().map(|it| (it.clone(), json!({"version": it}))).collect();
    let (key, entries): (_, Vec<(String, Value)>) = match rest.first().copied() {
        Some("tensorflowVersions") if legacy => ("tensorflowVersions", versions(tensorflow_versions())),
        Some("runtimeVersions") => ("runtimeVersions", versions(runtime_versions(world))),
        Some("acceleratorTypes") => ("acceleratorTypes", accelerator_types(legacy)),
        _ => return Err(request.unserved()),
    };
    let named = |mut entry: Value, name: String| {
        entry.set("name", name);
        entry
    };
    let path = &request.path;
    match rest {
        [_] => {
            Ok(Page::sliced(key, entries, (request, &world.settings), |(id, it)| named(it, format!("{path}/{id}")))?
                .into())
        }
        [_, wanted] => {
            let (_, entry) = entries.into_iter().find(|(id, _)| id == wanted).ok_or_else(|| not_found(path))?;
            Ok(named(entry, path.clone()).into())
        }
        _ => Err(request.unserved()),
    }
}

fn accelerator_types(legacy: bool) -> Vec<(String, Value)> {
    let slices: Vec<_> = GENERATIONS.iter().flat_map(Generation::slices).collect();
    let entry = |same: &[Accelerator]| {
        let mut entry = json!({"type": same.first()?.name()});
        entry.set_some(
            "acceleratorConfigs",
            (!legacy).then(|| same.iter().map(Accelerator::config).collect::<Vec<_>>()),
        );
        Some((same.first()?.name(), entry))
    };
    slices.chunk_by(|one, other| one.name() == other.name()).filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_counts_cores_or_chips_by_generation_and_takes_the_most_cube_like_topology() {
        let read = |name: &str| {
            let it = Accelerator::of(&json!({"acceleratorType": name})).ok()?;
            Some(format!("{} {} {}", it.topology, it.hosts(), it.machine_type()))
        };
        assert_eq!(read("v5p-8").unwrap(), "2x2x1 1 ct5p-hightpu-4t");
        assert_eq!(read("v4-1024").unwrap(), "8x8x8 128 ct4p-hightpu-4t");
        assert_eq!(read("v6e-8").unwrap(), "2x4 1 ct6e-standard-8t");
        assert_eq!(read("v5litepod-16").unwrap(), "4x4 4 ct5lp-hightpu-4t");
        assert_eq!(["v6e-12", "v3-16", "tpu7x-8", ""].map(read), [None, None, None, None]);
    }
}
