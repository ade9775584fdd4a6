//! Resolves a GPU name to a VM.

use super::Resolved;
use super::error::{Field, ShapeError, either};
use super::families::Family;
use super::lookup::{chips_in_name, is_of_listed_series, machine_family, single_vm};
use super::name;
use super::shape::{Hardware, Shape};
use super::topology::Topology;
use super::tpu::is_tpu_machine;

pub(super) fn resolve(
    family: &'static Family,
    count: Option<u32>,
    topology: Option<Topology>,
    machine_type: Option<&str>,
) -> Result<Resolved, ShapeError> {
    let bundled = machine_type
        .filter(|_| !family.attached)
        .and_then(|given| family.machine(given).map(|machine| machine.gpus).or_else(|| chips_in_name(given, 'g')));
    let gpus = count.or(bundled).unwrap_or(1);
    let machine_type = match (machine_type, family.default_machine(gpus)) {
        (Some(given), _) if !can_carry(family, given) || bundled.is_some_and(|bundled| bundled != gpus) => {
            return Err(wrong_machine(family, gpus, given));
        }
        (Some(given), default) if default.is_some() || bundled.is_some() => given,
        (None, Some(default)) => default.name,
        _ => {
            let message = format!("no VM has {gpus} {} GPUs; write {}", family.name, either(family.sizes()));
            return Err(ShapeError::name(Field::Accelerator, message));
        }
    };
    if topology.is_some() && topology != family.domain {
        let fix = family.domain.map_or_else(|| "leave it out".to_owned(), |domain| format!("write {domain}"));
        return Err(ShapeError::topology(Field::Topology, format!("{} GPUs cannot have it; {fix}", family.name)));
    }

    let hardware = Hardware::Gpu(family);
    let mut resolved = if family.attached || family.machine(machine_type).is_some() {
        Resolved { shape: Shape::new(hardware, machine_type, topology, gpus), warnings: Vec::new() }
    } else {
        Shape::unlisted(hardware, machine_type, topology, gpus)?
    };
    let retired = family.retired_on.map(|day| format!("Google retired the {} GPU on {day}", family.name));
    resolved.warnings.extend(retired);
    Ok(resolved)
}

/// False where the catalog knows that the machine type holds other hardware, or none.
fn can_carry(family: &Family, machine_type: &str) -> bool {
    let same_series = family.machines.iter().any(|it| machine_family(it.name) == machine_family(machine_type));
    if family.attached {
        return same_series || machine_type.starts_with("custom-");
    }
    let is_new = !is_tpu_machine(machine_type) && !is_of_listed_series(machine_type) && machine_type.contains("gpu");
    family.machine(machine_type).is_some() || is_new || (same_series && single_vm(machine_type).is_none())
}

fn wrong_machine(family: &Family, gpus: u32, given: &str) -> ShapeError {
    let fitting: Vec<_> = family.machines.iter().filter(|it| it.gpus == gpus).map(|it| it.name).collect();
    let fix = match single_vm(given) {
        Some(shape) => format!("write accelerator: {}", shape.accelerator()),
        None if fitting.is_empty() => format!("write {}", either(family.machines.iter().map(|it| it.name))),
        None => format!("write {}", either(fitting)),
    };
    ShapeError::name(
        Field::MachineType,
        format!("{given} does not carry {}; leave it out, or {fix}", family.name_of(gpus)),
    )
}

/// A GPU that the table lacks, on a machine series that it lacks too.
pub(super) fn resolve_unlisted(
    accelerator: &str,
    topology: Option<Topology>,
    machine_type: &str,
) -> Result<Resolved, ShapeError> {
    let (model, count) = name::split_gpu(accelerator);
    let bundled = chips_in_name(machine_type, 'g');
    let is_model = model.starts_with(|c: char| c.is_ascii_alphabetic()) && model != "gpu" && !model.contains(':');
    let says_gpu = accelerator.starts_with("gpu") || bundled.is_some();
    if !is_model || !says_gpu || accelerator.starts_with("tpu") {
        return Err(name::unknown(accelerator));
    }
    let gpus = count.or(bundled).unwrap_or(1);
    if bundled.is_some_and(|bundled| bundled != gpus) {
        let message = format!("{machine_type} does not carry {gpus} GPUs; correct it or the count in {accelerator}");
        return Err(ShapeError::name(Field::MachineType, message));
    }
    let accelerator_type = format!("nvidia-{}", model.trim_start_matches("nvidia-"));
    Shape::unlisted(Hardware::UnlistedGpu { accelerator_type }, machine_type, topology, gpus)
}
