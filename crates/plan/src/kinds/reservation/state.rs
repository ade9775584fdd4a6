//! What the cloud cannot hold about a `CapacityReservation`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slicekeeper_wire::Project;

use crate::model::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) order: Option<Order>,
    /// A write that the namespace's limits have allowed is on its way, and counts against them already.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_buying: bool,
    /// The project ids that the reservation was shared with, and their numbers where those could be read.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) shared: BTreeMap<Project, Option<Project>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Order {
    /// The other objects have been told that this one is sending its request.
    Announced,
    /// The request has been seen at Google. Nothing is sent after that, even if it vanishes.
    Placed,
}
