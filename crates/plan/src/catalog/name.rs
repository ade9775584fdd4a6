//! The grammar of `accelerator`, and what to offer for a name that it does not know.

use std::cmp::Reverse;

use super::error::{Field, ShapeError, either};
use super::families::{FAMILIES, Family};
use super::generations::{GENERATIONS, Generation};
use super::lookup;
use super::topology::Topology;

pub(super) enum Name<'a> {
    Tpu(TpuName<'a>),
    Gpu(&'static Family, Option<u32>),
    Unlisted,
}

pub(super) struct TpuName<'a> {
    pub text: &'a str,
    pub generation: &'static Generation,
    pub dialect: Dialect,
    pub size: Option<Size>,
}

/// Whose reading of a name applies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// With a `tpu-` or `tpu:` prefix; the number counts chips.
    Kinetic,
    /// Bare; the number counts TensorCores.
    Google,
}

#[derive(Clone, Copy)]
pub(super) enum Size {
    Count(u32),
    Layout(Topology),
}

pub(super) fn parse(text: &str) -> Result<Name<'_>, ShapeError> {
    if let Some(name) = text.strip_suffix(":spot") {
        let fix = format!("write {name}, and ask for Spot with capacity: {{spot: {{}}}}");
        return Err(ShapeError::name(Field::Accelerator, format!("{text} is not a name; {fix}")));
    }
    let by_label = GENERATIONS.iter().find(|it| it.machines.iter().any(|machine| machine.gke_label == Some(text)));
    if let Some(generation) = by_label {
        return Ok(Name::Tpu(TpuName { text, generation, dialect: Dialect::Google, size: None }));
    }
    let (dialect, rest) = after(text, "tpu").map_or((Dialect::Google, text), |rest| (Dialect::Kinetic, rest));
    let (family, size) = rest.split_once('-').map_or((rest, None), |(family, size)| (family, Some(size)));
    if let Some(generation) = Generation::named(family) {
        let size = size.map(|size| tpu_size(text, generation, size)).transpose()?;
        return Ok(Name::Tpu(TpuName { text, generation, dialect, size }));
    }
    let (family, count) = split_gpu(text);
    Ok(Family::named(family).map_or(Name::Unlisted, |family| Name::Gpu(family, count)))
}

/// Splits `gpu-h100x8` into `h100` and 8.
pub(super) fn split_gpu(text: &str) -> (&str, Option<u32>) {
    let rest = after(text, "gpu").unwrap_or(text);
    rest.rsplit_once('x').and_then(|(family, digits)| Some((family, Some(count(digits)?)))).unwrap_or((rest, None))
}

fn after<'a>(text: &'a str, kind: &str) -> Option<&'a str> {
    text.strip_prefix(kind)?.strip_prefix(['-', ':'])
}

/// A count too large to hold is still a count, and is refused as one.
fn count(digits: &str) -> Option<u32> {
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| digits.parse().unwrap_or(u32::MAX))
}

fn tpu_size(text: &str, generation: &Generation, size: &str) -> Result<Size, ShapeError> {
    count(size).map(Size::Count).or_else(|| size.parse().ok().map(Size::Layout)).ok_or_else(|| {
        let message = format!("{text} ends in neither a count nor a topology; write it like {}", example(generation));
        ShapeError::topology(Field::Accelerator, message)
    })
}

/// A name of 16 chips, which every generation has.
pub(super) fn example(generation: &Generation) -> String {
    let name = generation.name;
    generation.default_topology(16).map_or_else(|| name.to_owned(), |topology| format!("{name}-{topology}"))
}

/// Refuses a name of no known family, with the nearest names that work.
pub(super) fn unknown(text: &str) -> ShapeError {
    let rest = after(text, "tpu").or_else(|| after(text, "gpu")).unwrap_or(text);
    let message = if ["", "tpu", "gpu"].contains(&rest) || count(rest).is_some() {
        let example = Field::Accelerator.example();
        format!("\"{text}\" names no TPU generation or GPU family; write one, like {example}")
    } else if let Some(shape) = lookup::single_vm(text) {
        format!("{text} is a machine type; one such VM is {}", shape.accelerator())
    } else {
        format!(
            "{text} is not a known accelerator; the nearest are {}. For hardware newer than the catalog, give \
             machineType too, and topology for a TPU",
            either(nearest(text))
        )
    };
    ShapeError::name(Field::Accelerator, message)
}

fn nearest(text: &str) -> Vec<String> {
    let tpus = GENERATIONS.iter().flat_map(|generation| {
        let sizes = (0..=10).map(|power| 1 << power).filter(|&chips| generation.default_topology(chips).is_some());
        sizes.flat_map(|chips| [Dialect::Kinetic, Dialect::Google].map(|dialect| dialect.name(generation, chips)))
    });
    let gpus = FAMILIES.iter().filter(|family| family.retired_on.is_none()).flat_map(Family::sizes);
    let mut names: Vec<String> = tpus.chain(gpus).collect();
    // A bare TPU name is another size than the prefixed one, so offers keep to the author's spelling.
    let bare = |name: &str| after(name, "tpu").or_else(|| after(name, "gpu")).unwrap_or(name).replace('x', "-");
    let kind =
        |name: &str| (after(name, "tpu").is_some(), after(name, "gpu").is_some() && after(text, "gpu").is_some());
    names.sort_by_cached_key(|name| {
        let common_start = name.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
        (kind(name) != kind(text), strsim::damerau_levenshtein(&bare(name), &bare(text)), Reverse(common_start))
    });
    names.truncate(3);
    names
}

impl Dialect {
    /// How many units of a name's number make one chip.
    pub(super) fn units_per_chip(self, generation: &Generation) -> u32 {
        match self {
            Self::Kinetic => 1,
            Self::Google => generation.cores_per_chip,
        }
    }

    pub(super) fn name(self, generation: &Generation, chips: u32) -> String {
        let count = chips.saturating_mul(self.units_per_chip(generation));
        match (self, &generation.cloud_tpu) {
            (Self::Kinetic, _) => format!("tpu-{}-{count}", generation.name),
            (Self::Google, Some(names)) => format!("{}-{count}", names.type_prefix),
            (Self::Google, None) => format!("{}-{count}", generation.name),
        }
    }
}
