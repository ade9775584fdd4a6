//! What a `ReservationMaintenance` reports.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Summary;

/// How far the maintenance is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, rename_all = "camelCase")]
pub struct ReservationMaintenanceStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// The chips of all sub-blocks to maintain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chips: Option<u32>,
    /// The sub-blocks to maintain.
    pub total: u32,
    /// The sub-blocks that are done.
    pub completed: u32,
    /// The sub-blocks that are being released or maintained now. The list is cut short.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub in_progress: Vec<String>,
    /// The sub-blocks that wait because they are in use. The list is cut short.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub busy: Vec<String>,
    /// The sub-blocks that came back unhealthy, which stops the rollout.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unhealthy: Vec<String>,
    /// When the first sub-block was started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Timestamp>,
    /// When the last one was done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Timestamp>,
}
