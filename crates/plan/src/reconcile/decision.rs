//! What a kind decides: where the object stands, what to write to Google, and what to remember and report.

use jiff::Timestamp;
use slicekeeper_api::{Cause, ConditionStatus, ConditionType};
use slicekeeper_wire::{ResourceId, Write};

use super::{Blocker, Input, Reconciler};
use crate::cluster::PodName;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Ready(String),
    /// Ready, with something still to explain, such as a reservation that is promised and has not started.
    ReadyButWaiting(Blocker),
    /// Work goes on and nothing is in its way.
    Working(String),
    /// Work would go on but for `spec.suspend`. No kind says this itself.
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

/// Why a write is made. It settles how well its grounds are checked first, and whether a policy can stop it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Purpose {
    /// Makes something that costs nothing.
    Prepare,
    /// Asks for hardware, commits money, or changes what exists.
    Acquire,
    /// Destroys something in order to build it anew from an edited spec.
    Replace,
    /// Builds from the spec what was granted before. A policy stops it, and a mistake in a later edit does not.
    Rebuild,
    /// Restores hardware that was granted before. A policy does not stop it.
    Repair,
    /// Finishes hardware that has been granted, as with its disks. A policy does not stop it.
    Complete,
    /// Gives up what the spec no longer asks for. A policy does not stop it.
    Release,
}

impl Purpose {
    /// Whether something goes that may not come back as it was.
    pub fn gives_up(self) -> bool {
        matches!(self, Self::Replace | Self::Release)
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub purpose: Purpose,
    pub write: Write,
    /// For the Event and the audit log: "creating group x with 4 VMs".
    pub note: String,
    /// For an action that must happen once at most, whatever is lost: Google then knows a repeat by itself.
    pub request_id: Option<uuid::Uuid>,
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

/// A Kubernetes Event on the object. The same Event from one reconcile after another is sent once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub note: String,
    /// The pod that it goes on in place of the object, with its UID.
    pub pod: Option<(PodName, String)>,
}

impl Event {
    pub fn normal(reason: impl ToString, note: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.to_string(), note: note.into(), pod: None }
    }

    pub(crate) fn on_pod(self, pod: PodName, uid: &str) -> Self {
        Self { pod: Some((pod, uid.to_owned())), ..self }
    }

    pub fn warning(reason: impl ToString, note: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, note) }
    }
}

pub struct Decision<K: Reconciler> {
    pub outcome: Outcome,
    /// Writes that do not depend on each other, one at most for each resource. A step may be dropped, delayed or cut
    /// short by a crash, so it is decided again until the cache shows its effect.
    pub steps: Vec<Step>,
    /// Stored before any step is sent.
    pub state: K::State,
    /// The kind's own fields. The summary is filled in from the rest of the decision.
    pub status: K::Status,
    pub conditions: Vec<Condition>,
    pub warnings: Vec<String>,
    pub events: Vec<Event>,
    pub(super) adopted: Vec<ResourceId>,
    /// What a deleted object leaves in the cloud, and why.
    pub(super) left: Vec<String>,
    pub(super) wake_at: Option<Timestamp>,
}

impl<K: Reconciler> Decision<K> {
    /// A decision to change nothing.
    pub fn new(input: &Input<K>, outcome: Outcome) -> Self {
        Self {
            outcome,
            steps: Vec::new(),
            state: input.state().clone(),
            status: K::Status::default(),
            conditions: Vec::new(),
            warnings: Vec::new(),
            events: Vec::new(),
            adopted: Vec::new(),
            left: Vec::new(),
            wake_at: None,
        }
    }

    pub fn step(&mut self, purpose: Purpose, write: Write, note: impl Into<String>) {
        self.steps.push(Step { purpose, write, note: note.into(), request_id: None });
    }

    /// Takes over an [`Own::Adoptable`](super::Own::Adoptable) resource that matches the spec. No write is made.
    pub fn adopt(&mut self, id: &ResourceId) {
        self.adopted.push(id.clone());
    }

    /// Tells of something that stays in the cloud and has no object any more.
    pub(super) fn leave(&mut self, note: String) {
        self.events.push(Event::warning("Retained", &note));
        self.left.push(note);
    }

    /// Asks for a reconcile at this time even if nothing changes. The earliest request wins.
    pub fn wake_at(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}
