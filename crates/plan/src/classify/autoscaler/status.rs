//! The YAML under `data.status` of the ConfigMap `kube-system/cluster-autoscaler-status`, from Kubernetes 1.30 on.
//!
//! Probe times are left out, so two readings are equal while nothing has happened.

use jiff::Timestamp;
use serde::Deserialize;
use slicekeeper_api::Cause;

use super::Group;
use crate::classify::{Surface, Symptom, interpret};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub node_groups: Vec<GroupStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupStatus {
    /// The MIG's URL.
    pub name: String,
    pub health: GroupHealth,
    pub scale_up: GroupScaleUp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupHealth {
    /// `Healthy` or `Unhealthy`.
    pub status: String,
    pub cloud_provider_target: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupScaleUp {
    /// `NoActivity`, `InProgress`, `Backoff` and others.
    pub status: String,
    pub backoff_info: Option<BackoffInfo>,
    pub last_transition_time: Option<Timestamp>,
}

/// The failure that put a group in backoff.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackoffInfo {
    pub error_code: String,
    /// Cut at 500 bytes.
    pub error_message: String,
}

impl Status {
    /// The entry of the MIG at `url`, one of a pool's `instanceGroupUrls`.
    pub fn group(&self, url: &str) -> Option<&GroupStatus> {
        self.node_groups.iter().find(|entry| Group::parse(&entry.name).is_some_and(|group| group.matches(url)))
    }
}

impl GroupStatus {
    pub(crate) fn in_backoff(&self) -> bool {
        self.scale_up.status == "Backoff"
    }
}

impl BackoffInfo {
    pub fn cause(&self) -> Cause {
        let (code, message) = (Some(self.error_code.as_str()), self.error_message.as_str());
        interpret(&Symptom { surface: Some(Surface::MigStatus), http_status: None, code, message })
    }
}
