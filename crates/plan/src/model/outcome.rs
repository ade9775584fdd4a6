//! Where an object stands, and the conditions that say more.

use slicekeeper_api::{Cause, ConditionStatus, ConditionType};

use super::blocker::Blocker;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Ready(String),
    /// Ready, with something still to explain, such as a reservation that is promised and has not started.
    ReadyButWaiting(Blocker),
    /// Work goes on and nothing is in its way.
    Working(String),
    /// Work would go on but for `spec.suspend`.
    Suspended(String),
    /// Pending, or Stalled if the cause is one that only an edit can clear.
    Blocked(Blocker),
    /// It ran, it is not usable now, and it is being repaired.
    Degraded(Blocker),
}

impl Outcome {
    pub fn blocker(&self) -> Option<&Blocker> {
        match self {
            Self::ReadyButWaiting(blocker) | Self::Blocked(blocker) | Self::Degraded(blocker) => Some(blocker),
            Self::Ready(_) | Self::Working(_) | Self::Suspended(_) => None,
        }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready(_) | Self::ReadyButWaiting(_))
    }

    /// Says why the object waits, and leaves what it says of its hardware as it is.
    pub(crate) fn wait_for(&mut self, blocker: &Blocker) {
        match self {
            Self::Ready(_) | Self::ReadyButWaiting(_) => *self = Self::ReadyButWaiting(blocker.clone()),
            Self::Blocked(other) if other.cause.needs_edit() => {}
            Self::Working(_) | Self::Blocked(_) => *self = Self::Blocked(blocker.clone()),
            Self::Degraded(fault) => {
                fault.message = format!("{}; its repair waits: {}", fault.message, blocker.message);
                fault.remedy.clone_from(&blocker.remedy);
                fault.evidence.extend(blocker.evidence.iter().cloned());
            }
            Self::Suspended(_) => {}
        }
    }

    /// The outcome that speaks for several replicas: the first of those that most need a person's attention.
    pub(crate) fn worst(outcomes: impl IntoIterator<Item = Self>) -> Option<Self> {
        outcomes.into_iter().min_by_key(|outcome| match outcome {
            Self::Blocked(blocker) if blocker.cause.needs_edit() => 0,
            // It can last for days, and must not hide what other replicas are doing meanwhile.
            Self::Degraded(blocker) if blocker.cause == Cause::Stopped => 4,
            Self::Degraded(_) => 1,
            Self::Blocked(_) => 2,
            Self::Working(_) | Self::Suspended(_) => 3,
            Self::ReadyButWaiting(_) => 5,
            Self::Ready(_) => 6,
        })
    }
}

/// A condition other than `Ready`, `Reconciling` and `Stalled`, which follow from the outcome.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub type_: ConditionType,
    pub status: ConditionStatus,
    pub reason: String,
    pub message: String,
    /// Whether a warning Event is sent when the condition comes to say this.
    pub warns: bool,
}

impl Condition {
    pub fn holds(type_: ConditionType, reason: impl ToString, message: impl Into<String>) -> Self {
        Self { type_, status: ConditionStatus::True, reason: reason.to_string(), message: message.into(), warns: false }
    }

    pub fn fails(type_: ConditionType, reason: impl ToString, message: impl Into<String>) -> Self {
        Self { status: ConditionStatus::False, ..Self::holds(type_, reason, message) }
    }

    pub fn unknown(type_: ConditionType, reason: impl ToString, message: impl Into<String>) -> Self {
        Self { status: ConditionStatus::Unknown, ..Self::holds(type_, reason, message) }
    }

    pub fn warning(self) -> Self {
        Self { warns: true, ..self }
    }
}
