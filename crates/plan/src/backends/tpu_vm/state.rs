//! What a replica remembers of its node beyond what every replica does.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::build::Build;
use super::settings::Inherited;
use crate::model::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Remembered {
    /// The digest of the build that last ran.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) granted: Option<String>,
    /// What a repair brings back, where an edit of the spec is waiting.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) restoring: Option<Box<Build>>,
    /// From the node that is being replaced, until the next one runs.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) inherited: Option<Inherited>,
    /// The [settings](super::settings) that are ours.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) managed: BTreeSet<String>,
}
