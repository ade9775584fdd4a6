//! An edit that names hardware which cannot be built must not leave what runs without care.
//!
//! The record keeps the hardware of the last spec that resolved. While the present one does not, the pass runs on a copy
//! of the object with that hardware put back, and [`restraint`](super::restraint) lets it only repair and give up.

use serde::{Deserialize, Serialize};
use slicekeeper_api::ConsumerSpec;

use super::{Board, Halt, Look, Pass, Reconciled, World};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Hardware {
    accelerator: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    topology: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine_type: Option<String>,
}

impl Hardware {
    pub(super) fn of(spec: &ConsumerSpec) -> Self {
        let ConsumerSpec { accelerator, topology, machine_type, .. } = spec;
        Self { accelerator: accelerator.clone(), topology: topology.clone(), machine_type: machine_type.clone() }
    }
}

/// Runs `stages` on the pass itself, or on its stand-in if the spec has such a mistake.
pub(super) fn past_any<K: Reconciled, T>(
    pass: &Pass<K>,
    world: &dyn World,
    board: &dyn Board,
    stages: impl FnOnce(&Pass<K>) -> T,
) -> T {
    let is_edited = |last: &&Hardware| pass.object.consumer().is_some_and(|spec| Hardware::of(spec) != **last);
    let last = pass.record.hardware.as_ref().filter(is_edited).filter(|_| pass.is_established() && !pass.is_deleted());
    let (last, mistake) = match last.map(|last| (last.clone(), K::resolve(pass, &Look::new(pass, world, board)))) {
        Some((last, Err(Halt::Blocked(mistake)))) if mistake.cause.needs_edit() => (last, mistake),
        _ => return stages(pass),
    };
    let mut object = pass.object.clone();
    if let Some(spec) = object.consumer_mut() {
        (spec.accelerator, spec.topology, spec.machine_type) = (last.accelerator, last.topology, last.machine_type);
    }
    stages(&Pass {
        object: &object,
        mistake: Some(mistake),
        key: pass.key.clone(),
        project: pass.project.clone(),
        record: pass.record.clone(),
        flight: pass.flight.clone(),
        ..*pass
    })
}
