//! What the cloud cannot hold about a `FaultyHostReport`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The report is about to be sent, and counts against the cap already.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) sending: bool,
}
