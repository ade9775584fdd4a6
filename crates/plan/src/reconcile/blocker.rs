//! Why an object cannot go on: the raw material of `status.pending`.

use std::fmt::Display;

use slicekeeper_api::{Cause, Evidence};
use slicekeeper_wire::ApiError;

use super::Unread;
use crate::diagnosis::{self, Symptom};

#[derive(Clone, Debug, PartialEq)]
pub struct Blocker {
    pub cause: Cause,
    pub message: String,
    pub remedy: String,
    pub evidence: Vec<Evidence>,
}

impl Blocker {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), remedy: cause.remedy().to_owned(), evidence: Vec::new() }
    }

    /// Replaces the cause's general remedy with one that names the numbers or the field.
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    /// Adds someone else's words, less the ids and durations that change at each repeat.
    pub fn evidence(mut self, source: impl Display, reason: impl Into<String>, message: &str) -> Self {
        self.evidence.push(Evidence {
            source: source.to_string(),
            reason: reason.into(),
            message: diagnosis::steady(message),
        });
        self
    }

    /// Classifies an error that Google gave for `source`. `doing` says what failed: "cannot create group x".
    pub fn from_google(doing: impl Display, source: impl Display, error: &ApiError) -> Self {
        // Of several errors at once, the one that no wait can clear matters most: a quota before a stockout.
        let rank = |cause: &Cause| match cause {
            Cause::Unknown | Cause::Transient => 2,
            Cause::Stockout => 1,
            _ => 0,
        };
        let classified = error.all().map(|error| (classify(error), error));
        let (cause, chief) = classified.min_by_key(|(cause, _)| rank(cause)).unwrap_or((Cause::Unknown, error));
        let what =
            quota(chief).filter(|_| cause == Cause::QuotaExceeded).unwrap_or_else(|| diagnosis::steady(&chief.message));
        error.all().fold(Self::new(cause, format!("{doing}: {what}")), |blocker, error| {
            blocker.evidence(&source, error.code.clone().unwrap_or_else(|| cause.to_string()), &error.message)
        })
    }

    pub fn unread(what: impl Display, error: &ApiError) -> Self {
        Self::from_google(format_args!("cannot read {what}"), &what, error)
    }

    /// Google did not take the call just now, and the same call may well succeed.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self.cause, Cause::Transient | Cause::RateLimited)
    }

    /// It tells nothing of the resource: Google did not answer, or gave no cause.
    pub(crate) fn is_inconclusive(&self) -> bool {
        self.is_passing() || self.cause == Cause::Unknown
    }

    /// An edit may well have caused it.
    pub(crate) fn may_be_invalid_spec(&self) -> bool {
        self.cause.needs_edit()
            || matches!(self.cause, Cause::ReferenceNotFound | Cause::ReservationNotFound | Cause::NotFound)
    }

    /// Google blames a reservation for what is a stockout when the request named none.
    pub(crate) fn without_reservation(self) -> Self {
        match self.cause {
            Cause::ReservationExhausted | Cause::ReservationMismatch | Cause::ReservationNotFound => {
                Self { cause: Cause::Stockout, remedy: Cause::Stockout.remedy().to_owned(), ..self }
            }
            _ => self,
        }
    }
}

fn classify(error: &ApiError) -> Cause {
    let code = error.codes().next();
    let symptom = Symptom { surface: None, http_status: error.http_status, code, message: &error.message };
    match diagnosis::classify(&symptom) {
        _ if code == Some(ApiError::TRANSPORT) => Cause::Transient,
        // Google calls the request invalid, but the network can appear with no edit of ours.
        Cause::InvalidConfiguration | Cause::NotFound | Cause::Unknown if diagnosis::lacks_network(&error.message) => {
            Cause::NetworkNotFound
        }
        cause => cause,
    }
}

/// The metric and the limit, from the error's details or else its text.
fn quota(error: &ApiError) -> Option<String> {
    let detailed = error.details.quota.as_ref().and_then(|quota| {
        let name = if quota.limit_name.is_empty() { &quota.metric } else { &quota.limit_name };
        let scope: String = quota.dimensions.iter().map(|(key, value)| format!(", {key} {value}")).collect();
        Some(format!("quota {name} is exceeded (limit {}{scope})", quota.limit?))
    });
    diagnosis::quota(&error.message).map(|quota| format!("{quota} is exceeded")).or(detailed)
}

/// Why a reconcile ends before its decision.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// A read is on its way. Nothing is reported.
    NotYet,
    /// Something could not be read, so the state of the hardware is unknown.
    Unobserved(Blocker),
    Blocked(Blocker),
}

impl Halt {
    pub(super) fn unread(what: impl Display, unread: Unread) -> Self {
        match unread {
            Unread::NotYet => Self::NotYet,
            Unread::Failed(error) => Self::Unobserved(Blocker::unread(what, &error)),
        }
    }

    /// For a read that the object can do without: waits for the answer, and hands back a failure instead of halting.
    pub(crate) fn tolerate<T>(read: Result<T, Self>) -> Result<Result<T, Blocker>, Self> {
        match read {
            Ok(value) => Ok(Ok(value)),
            Err(Self::NotYet) => Err(Self::NotYet),
            Err(Self::Unobserved(blocker) | Self::Blocked(blocker)) => Ok(Err(blocker)),
        }
    }
}

impl From<Blocker> for Halt {
    fn from(blocker: Blocker) -> Self {
        Self::Blocked(blocker)
    }
}

/// Turns a parse error into an `InvalidSpec` that names its field.
pub trait Invalid<T> {
    fn in_field(self, field: &str) -> Result<T, Blocker>;
}

impl<T, E: Display> Invalid<T> for Result<T, E> {
    fn in_field(self, field: &str) -> Result<T, Blocker> {
        self.map_err(|error| {
            Blocker::new(Cause::InvalidSpec, format!("{field}: {error}")).remedy(format!("correct {field}"))
        })
    }
}
