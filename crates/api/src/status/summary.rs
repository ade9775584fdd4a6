//! What every status says: how far the object is, and why it waits.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{Cause, Condition, ConditionStatus, ConditionType, Ownership, lenient};

// Flattened into each status, so it carries no description of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    /// The `metadata.generation` that this status describes; -1 until the operator has seen the object.
    pub observed_generation: i64,
    /// The conditions in one word: Pending, Provisioning, Ready, Degraded, Failed or Deleting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Why the object waits, and what to do about it. Absent when nothing stands in its way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending: Option<Pending>,
    /// Ready is always present. Reconciling is True while work or waiting goes on. Stalled is True where only an edit
    /// of this object or of a CapacityPolicy can help.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "lenient::items")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The last value of the `slicekeeper.dev/reconcile-at` annotation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile_at: Option<String>,
    /// What looks wrong in the spec but does not stop it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What the object has in Google Cloud, and whom it succeeded.
    #[serde(skip_serializing_if = "Ownership::is_empty")]
    pub ownership: Ownership,
    /// What the operator has to remember and Google Cloud cannot hold. It is no report, and its format may change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_state: Option<String>,
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            observed_generation: -1,
            phase: None,
            pending: None,
            conditions: Vec::new(),
            last_handled_reconcile_at: None,
            warnings: Vec::new(),
            ownership: Ownership::default(),
            operator_state: None,
        }
    }
}

impl Summary {
    pub fn condition(&self, type_: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    pub fn is_true(&self, type_: ConditionType) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == ConditionStatus::True)
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr, Display,
)]
pub enum Phase {
    Pending,
    Provisioning,
    Ready,
    Degraded,
    Failed,
    Deleting,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Pending {
    /// The cause in one word, such as Stockout or ReservationExhausted.
    pub cause: Cause,
    /// What is wrong, with the numbers.
    pub message: String,
    /// What to do about it.
    pub remedy: String,
    /// When this cause was first seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The reports that the cause rests on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Evidence {
    /// Who reported it, such as a pod or an operation.
    pub source: String,
    /// The reporter's code for it.
    pub reason: String,
    /// The reporter's own words.
    pub message: String,
}
