//! What a `CapacityReservation` reports about a future reservation.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestStatus {
    /// The name of the future reservation in Google Cloud.
    pub name: String,
    /// DRAFT or SUBMITTED.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planning_status: Option<String>,
    /// How far Google is, such as PENDING_APPROVAL, APPROVED or FULFILLED.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub procurement_status: Option<String>,
    /// The state of a change that was asked for after approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amendment_status: Option<String>,
    /// From when the request can be neither changed nor cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock_time: Option<Timestamp>,
    /// LOCAL, or SPECIFIC_PROJECTS when it is shared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_type: Option<String>,
    /// Whether Vertex AI may use the reservation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_with_vertex_ai: Option<bool>,
    /// The commitment that is bought with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commitment_name: Option<String>,
    /// The term of that commitment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commitment_plan: Option<String>,
    /// Whether Google deletes the reservation at its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_delete: Option<bool>,
    /// How maintenance is scheduled, such as GROUPED.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduling_type: Option<String>,
    /// How the hosts are placed, such as DENSE.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment_type: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CalendarAdvice {
    /// Whether the request fits as it is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fits: Option<bool>,
    /// The zone where Google has room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The start that Google offers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Timestamp>,
    /// The end that Google offers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Timestamp>,
    /// Why other zones do not fit, in Google's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}
