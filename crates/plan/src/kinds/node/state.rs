//! What a node's record remembers.

use std::collections::BTreeSet;
use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::build::Build;
use super::settings::Inherited;
use crate::consumer::Repairs;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// The digest of the build that has had its turn, until Google has the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) promised: Option<String>,
    /// The hardware was granted, so if it is gone, it was lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ran: Option<Run>,
    /// When its flex-start run ends, from the grant until another run is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) run_ends: Option<Timestamp>,
    /// From the node that is being replaced, until the next one runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) inherited: Option<Inherited>,
    /// What exists is deleted by our own choice, and that has been counted.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) condemned: bool,
    /// From a fault until the node runs again.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) repairing: bool,
    /// What that repair brings back, where an edit of the spec is waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) restoring: Option<Box<Build>>,
    #[serde(skip_serializing_if = "Repairs::is_unused")]
    pub(super) repairs: Repairs,
    /// Paces new requests after ones that Google failed.
    #[serde(skip_serializing_if = "Repairs::is_unused")]
    pub(super) retries: Repairs,
    /// The [settings](super::settings) that are ours.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) managed: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Run {
    Unlimited,
    FlexStart,
}

impl State {
    pub(super) fn is_promised(&self, build: &Build) -> bool {
        self.promised.as_ref().is_some_and(|digest| *digest == build.digest())
    }
}
