//! What a user asks of a `ReservationMaintenance`.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::ReservationMaintenanceStatus;
use crate::schema::{cel, text};
use crate::{ObjectRef, WhenBusy};

/// Starts the scheduled maintenance of an All Capacity reservation early, a few sub-blocks at a time. It runs once,
/// and only `suspend` can be edited.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "slicekeeper.dev", version = "v1alpha1", kind = "ReservationMaintenance", derive = "PartialEq")]
#[kube(namespaced, status = "ReservationMaintenanceStatus", category = "slicekeeper", shortname = "rmaint")]
#[kube(printcolumn(name = "Done", type_ = "integer", json_path = ".status.completed"))]
#[kube(printcolumn(name = "Total", type_ = "integer", json_path = ".status.total"))]
#[schemars(transform = rules)]
pub struct ReservationMaintenanceSpec {
    /// The reservation to maintain.
    pub reservation_ref: ObjectRef,
    /// Maintain only this block. Default: all blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::block)]
    pub block: Option<String>,
    /// Maintain only these sub-blocks. Default: all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1_440), transform = text::block, extend("x-kubernetes-list-type" = "set"))]
    pub sub_blocks: Vec<String>,
    /// Start nothing before this time. Default: now.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::time)]
    pub not_before: Option<Timestamp>,
    /// Start nothing after this time, so that a restore from Git cannot replay the maintenance.
    #[schemars(transform = text::time)]
    pub not_after: Timestamp,
    /// The most sub-blocks that are down at once. Default: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_440))]
    pub max_unavailable: Option<u32>,
    /// What to do about a sub-block in use: `Wait` (default) until it is idle, or `Evict`: slicekeeper's slices are
    /// released and restored afterwards, and Google restarts any other VMs on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when_busy: Option<WhenBusy>,
    /// Start no further sub-block for now.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
}

fn rules(spec: &mut Schema) {
    cel::in_order(spec, "notBefore", "notAfter");
    cel::immutable(
        spec,
        &["reservationRef", "block", "subBlocks", "notBefore", "notAfter", "maxUnavailable", "whenBusy"],
    );
}
