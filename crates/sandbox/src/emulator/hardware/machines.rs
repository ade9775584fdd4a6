//! Machine types, TPU families, topologies and zones, as Google sees them.

/// A family of TPUs.
pub(crate) struct TpuFamily {
    /// The first part of its machine types, and the last part of its accelerator type.
    pub(crate) name: &'static str,
    class: &'static str,
    chips_per_vm: &'static [u32],
    vm_family: &'static str,
    /// The axes of its topologies.
    pub(crate) axes: usize,
    /// Whether Compute Engine and calendar mode serve it, beside GKE and the Cloud TPU API.
    pub(crate) on_compute: bool,
}

const TPU_FAMILIES: &[TpuFamily] = &[
    TpuFamily::new("ct3", "hightpu", &[4], "DEVICE_CT3", 2, false),
    TpuFamily::new("ct3p", "hightpu", &[4], "POD_SLICE_CT3P", 2, false),
    TpuFamily::new("ct4p", "hightpu", &[4], "POD_SLICE_CT4P", 3, false),
    TpuFamily::new("ct5l", "hightpu", &[1, 4, 8], "LITE_DEVICE_CT5L", 2, false),
    TpuFamily::new("ct5lp", "hightpu", &[1, 4, 8], "LITE_POD_SLICE_CT5LP", 2, false),
    TpuFamily::new("ct5p", "hightpu", &[4], "POD_SLICE_CT5P", 3, true),
    TpuFamily::new("ct6e", "standard", &[1, 4, 8], "LITE_POD_SLICE_CT6E", 2, true),
    TpuFamily::new("tpu7x", "standard", &[1, 4], "POD_SLICE_TPU7X", 3, true),
];

impl TpuFamily {
    const fn new(
        name: &'static str,
        class: &'static str,
        chips_per_vm: &'static [u32],
        vm_family: &'static str,
        axes: usize,
        on_compute: bool,
    ) -> Self {
        Self { name, class, chips_per_vm, vm_family, axes, on_compute }
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        TPU_FAMILIES.iter().find(|family| family.name == name)
    }

    /// The family that a reservation's `vmFamily` stands for.
    pub(crate) fn of_vm_family(vm_family: &str) -> Option<&'static Self> {
        let suffix = vm_family.strip_prefix("VM_FAMILY_CLOUD_TPU_")?;
        TPU_FAMILIES.iter().find(|family| family.vm_family == suffix)
    }

    /// Whether chips of this family can be wired in that shape.
    pub(crate) fn forms(&self, topology: &str) -> bool {
        match (self.axes, axes(topology).unwrap_or_default().as_slice()) {
            (2, &[a, b]) => a.is_power_of_two() && b <= 32 && (b == a || b / 2 == a && b % 2 == 0),
            (3, [1, 1, 1] | [2, 2, 1 | 2 | 4] | [2, 4, 4]) => true,
            (3, cube @ [_, _, _]) => cube.is_sorted() && cube.iter().all(|axis| axis % 4 == 0),
            _ => false,
        }
    }
}

/// The start of a machine type's name, its GPU, the GPUs that it comes with, and local SSDs per GPU.
const GPU_MACHINES: &[(&str, &str, &[u32], u32)] = &[
    ("a2-highgpu", "nvidia-tesla-a100", &[1, 2, 4, 8], 0),
    ("a2-megagpu", "nvidia-tesla-a100", &[16], 0),
    ("a2-ultragpu", "nvidia-a100-80gb", &[1, 2, 4, 8], 1),
    ("a3-highgpu", "nvidia-h100-80gb", &[1, 2, 4, 8], 2),
    ("a3-edgegpu", "nvidia-h100-80gb", &[8], 2),
    ("a3-megagpu", "nvidia-h100-mega-80gb", &[8], 2),
    ("a3-ultragpu", "nvidia-h200-141gb", &[8], 4),
    ("a4-highgpu", "nvidia-b200", &[8], 4),
    ("a4x-highgpu", "nvidia-gb200", &[4], 1),
    ("a4x-maxgpu", "nvidia-gb300", &[4], 1),
];

/// A machine type. Families newer than the tables here are taken at their name's word.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MachineType {
    pub name: String,
    /// The first part of the name, such as `ct6e` or `a3`.
    pub family: String,
    /// Nominal on machines whose names count accelerators.
    pub cpus: u32,
    pub tpu_chips: u32,
    /// The GPUs that come with it: their type and count.
    pub gpu: Option<(&'static str, u32)>,
    /// The local SSDs that come with it.
    pub local_ssds: u32,
}

impl MachineType {
    /// The machine type of that name or URL, if there is one.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.rsplit('/').next()?;
        let mut machine = Self {
            name: name.to_owned(),
            family: name.split_once('-')?.0.to_owned(),
            cpus: 2,
            tpu_chips: 0,
            gpu: None,
            local_ssds: 0,
        };
        let (family, class, size) = match name.split('-').collect::<Vec<_>>()[..] {
            ["e2", "micro" | "small" | "medium"] => return Some(machine),
            [family, class, size, ..] if family.contains(|c: char| c.is_ascii_digit()) => (family, class, size),
            _ => return None,
        };
        let count: u32 = size.trim_end_matches(['t', 'g']).parse().ok().filter(|count| (1..=1_920).contains(count))?;
        let tpu = TpuFamily::named(family);
        if size.ends_with('t') {
            let exists = tpu.is_none_or(|tpu| tpu.class == class && tpu.chips_per_vm.contains(&count));
            return exists.then_some(Self { tpu_chips: count, cpus: count * 44, ..machine });
        }
        let bundled = GPU_MACHINES.iter().any(|row| row.0.split('-').next() == Some(family));
        if size.ends_with('g') {
            let row = GPU_MACHINES.iter().find(|row| name.starts_with(row.0) && row.2.contains(&count));
            let (gpu, ssds) = row.map(|row| (row.1, row.3)).or((!bundled).then_some(("nvidia-gpu", 0)))?;
            return Some(Self { gpu: Some((gpu, count)), local_ssds: ssds * count, cpus: count * 26, ..machine });
        }
        machine.gpu = match (family, count) {
            ("g2", 4 | 8 | 12 | 16 | 32) => Some(("nvidia-l4", 1)),
            ("g2", 24 | 48 | 96) => Some(("nvidia-l4", count / 12)),
            ("g4", 48 | 96 | 192 | 384) => Some(("nvidia-rtx-pro-6000", count / 48)),
            ("g2" | "g4", _) => return None,
            _ if bundled || tpu.is_some() => return None,
            _ => None,
        };
        Some(Self { cpus: count, ..machine })
    }

    pub fn is_tpu(&self) -> bool {
        self.tpu_chips > 0
    }

    /// Whether the machine type can be had only through a future reservation, as Spot or by flex-start.
    pub(crate) fn is_scarce(&self) -> bool {
        self.name.starts_with("a3-ultragpu") || self.family.starts_with("a4")
    }
}

fn axes(topology: &str) -> Option<Vec<u32>> {
    let axes: Option<Vec<u32>> = topology.split('x').map(|axis| axis.parse().ok().filter(|axis| *axis > 0)).collect();
    axes.filter(|axes| matches!(axes.len(), 2 | 3))
}

/// The chips in a topology such as `4x4x8`.
pub fn topology_chips(topology: &str) -> Option<u32> {
    axes(topology)?.into_iter().try_fold(1, u32::checked_mul)
}

/// The region of a zone such as `us-east5-b` or `us-central1-ai1a`.
pub fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}

/// The zones that a region is taken to have. Any other well-formed zone exists too.
pub fn zones_of(region: &str) -> Vec<String> {
    ["a", "b", "c"].map(|suffix| format!("{region}-{suffix}")).into()
}

pub fn is_region(name: &str) -> bool {
    name.split_once('-')
        .is_some_and(|(area, place)| is_word(area) && is_word(place) && place.ends_with(char::is_numeric))
}

pub fn is_zone(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(region, suffix)| is_region(region) && is_word(suffix))
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_lowercase()) && text.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9'))
}
