//! What a user asks of a `FaultyHostReport`.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use strum::Display;

use super::FaultyHostReportStatus;
use crate::ObjectRef;
use crate::schema::{cel, text};

/// Reports the host of a VM in an All Capacity reservation as faulty. Google then takes the host away for days, with no
/// replacement. The report is sent once at most, and only `suspend` can be edited.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "slicekeeper.dev", version = "v1alpha1", kind = "FaultyHostReport", namespaced, derive = "PartialEq")]
#[kube(status = "FaultyHostReportStatus", category = "slicekeeper", shortname = "fhr")]
#[kube(printcolumn(name = "Behavior", type_ = "string", json_path = ".spec.behavior"))]
#[schemars(transform = rules)]
pub struct FaultyHostReportSpec {
    /// The reservation that the host belongs to.
    pub reservation_ref: ObjectRef,
    /// The name of the VM.
    #[schemars(transform = text::name)]
    pub instance: String,
    /// The numeric ID of the VM, in quotes. A later VM of the same name has another, and is not reported.
    #[schemars(transform = instance_id)]
    pub instance_id: String,
    /// What is wrong: `Performance`, `SilentDataCorruption`, `ChipError` or `Unspecified`.
    pub behavior: FaultBehavior,
    /// What was seen, for Google's engineers.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::up_to(2_048))]
    pub description: Option<String>,
    /// Send nothing after this time, so that a restore from Git cannot replay the report. At most 24 hours ahead.
    #[schemars(transform = text::time)]
    pub not_after: Timestamp,
    /// Hold the report back, if it has not been sent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
}

fn rules(spec: &mut Schema) {
    cel::immutable(spec, &["reservationRef", "instance", "instanceId", "behavior", "description", "notAfter"]);
}

fn instance_id(schema: &mut Schema) {
    text::form(schema, 20, "[0-9]+", "write the digits that `gcloud compute instances describe` shows as id");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display)]
pub enum FaultBehavior {
    Performance,
    SilentDataCorruption,
    ChipError,
    Unspecified,
}
