//! What a `FaultyHostReport` reports.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Summary;

/// Whether the report was sent, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, rename_all = "camelCase")]
pub struct FaultyHostReportStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// The chips of the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chips: Option<u32>,
    /// The block that holds the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<String>,
    /// The sub-block that holds the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_block: Option<String>,
    /// The name of Google's operation for the report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    /// When Google received the report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report_time: Option<Timestamp>,
    /// When Google finished handling it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Timestamp>,
}
