//! The fields of every kind that is backed by a Google Cloud resource.

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::schema::{cel, text};

// Flattened into each spec, so it carries no description of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CloudSpec {
    /// The Google Cloud project. Default: the operator's project when the object was first seen. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::project)]
    pub project: Option<String>,
    /// The name in Google Cloud. Default: derived from the object's namespace and name. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::up_to(63))]
    pub resource_name: Option<String>,
    /// Take over a resource of that name that was made elsewhere, if it matches this spec. Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,
    /// What deleting this object does to the resource: `Delete`, or `Retain`, under which billing goes on. Default:
    /// `Delete` for what slicekeeper made; `Retain` for adopted resources and for future and calendar reservations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// Change nothing in Google Cloud, but keep reporting. Does not stop billing and does not block deletion.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
}

impl CloudSpec {
    /// The rules of these fields, for a spec whose API takes names of the given form.
    pub(crate) fn rules(spec: &mut Schema, name_form: impl FnOnce(&mut Schema)) {
        cel::immutable(spec, &["project", "resourceName"]);
        cel::within(spec, "/properties/resourceName", name_form);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display)]
pub enum DeletionPolicy {
    Delete,
    Retain,
}
