//! What a pool remembers between reconciles.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use slicekeeper_api::ClusterRef;

use crate::capacity::blocks::PlacementState;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// The operator's cluster when the object was first seen, if the spec names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cluster: Option<ClusterRef>,
    /// The replicas whose minimum has had its turn in the queue and does not run yet.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) promised: BTreeSet<usize>,
    /// The replicas whose pool has made way for maintenance or left broken hosts, until the next one exists.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) rebuilding: BTreeSet<usize>,
    /// By index, on All Capacity reservations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) seats: BTreeMap<usize, PlacementState>,
    /// The keys of the labels and taints, and the tags, that came from the spec. Only these are ever removed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) taints: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) tags: BTreeSet<String>,
    /// By index, the etag of a pool that is made anew because its create failed, until its successor runs.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) remade: BTreeMap<usize, String>,
    /// When a scale-up last succeeded, by the cluster's clock, for as long as older failures are still on record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) grown_at: Option<Timestamp>,
}

impl State {
    pub(super) fn placement_state(&self, index: usize) -> PlacementState {
        self.seats.get(&index).cloned().unwrap_or_default()
    }
}
