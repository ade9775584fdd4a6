//! What the cloud cannot hold about a `ReservationMaintenance`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::allocation::placement::Part;
use crate::ownership::digest;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The sub-blocks that it has closed and that are not done, each with the start of the window that was announced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) closed: Vec<(Part, Option<Timestamp>)>,
    /// Those that it has maintained. A window that Google announces for them afterwards is the next one.
    #[serde(skip_serializing_if = "Marks::is_empty")]
    pub(super) maintained: Marks,
    /// Those whose bad health is no result of their maintenance.
    #[serde(skip_serializing_if = "Marks::is_empty")]
    pub(super) excused: Marks,
}

/// A set of sub-blocks, by digest, so that all of a reservation's fit in the state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Marks(BTreeSet<String>);

impl Marks {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has(&self, part: &Part) -> bool {
        !self.is_empty() && self.0.contains(&digest(part, 8))
    }

    pub(super) fn add(&mut self, part: &Part) {
        self.0.insert(digest(part, 8));
    }
}
