//! The state of an object that has none: one that release 0.1.0 made, or whose state has been removed.
//!
//! Only the operator writes a status, so chips, a repair and the end of a run are taken from there alone. Hints add what
//! grants nothing.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;
use slicekeeper_api::Cause;
use slicekeeper_wire::ResourceId;

use super::backend::Backend;
use super::state::{Admission, ReplicaPhase, ReplicaState, StateOf};
use crate::cloud::{Amount, ReservationPath};

/// What a status says of one replica.
#[derive(Default)]
pub struct Reported {
    pub(crate) phase: Option<ReplicaPhase>,
    pub(crate) fallback: Option<u32>,
    pub(crate) run_end: Option<Timestamp>,
    pub(crate) reservation: Option<ResourceId>,
    pub(crate) size: Amount,
    pub(crate) maximum: Amount,
}

impl Reported {
    /// From `status.reservation`, which names its owner.
    pub(crate) fn reservation(path: &Option<String>, zone: &Option<String>) -> Option<ResourceId> {
        let path: ReservationPath = path.as_ref()?.parse().ok()?;
        Some(path.id(path.owner.as_ref()?, &zone.as_ref()?.parse().ok()?))
    }
}

pub(super) fn recover<B: Backend>(object: &B, hints: &Value) -> StateOf<B> {
    let mut state = StateOf::<B>::default();
    for (index, reported) in object.reported().into_iter().enumerate() {
        let Reported { phase, size, .. } = reported;
        let is_asked_for = phase.is_some_and(ReplicaPhase::is_asked_for);
        let admitted = reported
            .reservation
            .filter(|_| is_asked_for && !size.is_zero())
            .map(|reservation| Admission { reservation, size });
        let repairing = match phase {
            Some(ReplicaPhase::Rebuilding) => Some(Cause::SliceFailed),
            Some(ReplicaPhase::Released) => Some(Cause::UnderMaintenance),
            _ => None,
        };
        let replica = ReplicaState {
            phase,
            choice: reported.fallback.map_or(0, |entry| entry as usize + 1),
            admitted,
            granted: if is_asked_for { reported.maximum.chips } else { 0 },
            repairing,
            returning: repairing.is_some() || phase == Some(ReplicaPhase::Replacing),
            run_ends: reported.run_end,
            finished: phase == Some(ReplicaPhase::Finished),
            ..ReplicaState::default()
        };
        state.replicas.insert(index, replica);
    }
    for (index, replica) in state.replicas.iter_mut().filter(|(_, it)| it.phase.is_some_and(ReplicaPhase::is_asked_for))
    {
        replica.placement = hint(hints, &format!("/seats/{index}"));
    }
    state.ends = hint(hints, "/ends");
    object.migrate(hints, &mut state);
    state
}

impl<R> ReplicaState<R> {
    /// For a replica that had this much, and is between its old hardware and its new.
    pub(crate) fn restore(&mut self, size: Amount, reservation: Option<ResourceId>, fault: Cause) {
        self.admitted = reservation.map(|reservation| Admission { reservation, size });
        (self.phase, self.granted, self.repairing, self.returning) =
            (Some(ReplicaPhase::Rebuilding), size.chips, Some(fault), true);
    }
}

/// One value of the hints, by its JSON pointer.
pub(crate) fn hint<T: Default + DeserializeOwned>(hints: &Value, pointer: &str) -> T {
    hints.pointer(pointer).and_then(|value| T::deserialize(value).ok()).unwrap_or_default()
}
