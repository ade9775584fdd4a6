//! What the cloud cannot hold about a slice. Without it, every replica is simply what its group shows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use slicekeeper_api::{Cause, TpuSlice};
use slicekeeper_wire::ResourceId;

use super::status::SliceState;
use crate::capacity::blocks::PlacementState;
use crate::consumer::Repairs;
use crate::reconcile::Input;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// By index. A replica with nothing to remember has no entry.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    replicas: BTreeMap<usize, Notes>,
    /// By index, on All Capacity reservations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) seats: BTreeMap<usize, PlacementState>,
    /// When reservations end. Google deletes one at its end, and it would then look like a mistyped name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) ends: BTreeMap<ResourceId, Timestamp>,
}

/// What is remembered of one replica.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Notes {
    /// The choice being tried: 0 is the spec's own, 1 the first fallback.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) choice: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) waiting_since: Option<Timestamp>,
    /// The queue gave these chips to the replica. They stay its own through every repair and rebuild.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) promise: Option<Promise>,
    /// The fault under repair, until the slice is active again.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) repairing: Option<Cause>,
    /// The group is empty, or is to be, by our own doing, and we have not asked to fill it since.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) emptied: bool,
    /// When its flex-start run ends, from the grant until another run is asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) run_ends: Option<Timestamp>,
    /// Its flex-start run has ended.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) finished: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) repairs: Repairs,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Promise {
    pub(super) reservation: ResourceId,
    pub(super) chips: u32,
}

impl State {
    pub(super) fn of(&self, index: usize) -> Notes {
        self.replicas.get(&index).cloned().unwrap_or_default()
    }

    pub(super) fn placement_state(&self, index: usize) -> PlacementState {
        self.seats.get(&index).cloned().unwrap_or_default()
    }

    pub(super) fn promises(&self) -> impl Iterator<Item = (usize, &Promise)> {
        self.replicas.iter().filter_map(|(index, notes)| Some((*index, notes.promise.as_ref()?)))
    }

    pub(super) fn stop_waiting(&mut self) {
        self.replicas.values_mut().for_each(|notes| notes.waiting_since = None);
        self.replicas.retain(|_, notes| !is_default(notes));
    }

    pub(super) fn keep(&mut self, index: usize, notes: Notes) {
        if !is_default(&notes) {
            self.replicas.insert(index, notes);
        }
    }
}

impl Notes {
    /// What the state has of a replica or, if that was lost, what the last status says.
    pub(super) fn recall(input: &Input<TpuSlice>, index: usize) -> Self {
        let notes = input.state().of(index);
        let is_lost = !input.stored.discovered && is_default(&notes);
        let reported = input.object.status.as_ref().filter(|_| is_lost).and_then(|status| status.slices.get(index));
        reported.map_or(notes, |slice| Self {
            choice: slice.fallback.map_or(0, |entry| entry as usize + 1),
            run_ends: slice.run_end_time,
            finished: slice.state.parse() == Ok(SliceState::Finished),
            ..Self::default()
        })
    }

    pub(super) fn is_promised(&self, reservation: &ResourceId, chips: u32) -> bool {
        self.promise.as_ref().is_some_and(|promise| promise.reservation == *reservation && promise.chips >= chips)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
