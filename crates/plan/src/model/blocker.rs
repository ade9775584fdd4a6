//! Why an object cannot go on: the raw material of `status.pending`.

use std::fmt::Display;

use jiff::Timestamp;
use slicekeeper_api::{Cause, Evidence, Pending};
use slicekeeper_wire::ApiError;

use crate::catalog::ShapeError;
use crate::classify::{self, Symptom};

#[derive(Clone, Debug, PartialEq)]
pub struct Blocker {
    pub cause: Cause,
    pub message: String,
    pub remedy: String,
    pub evidence: Vec<Evidence>,
    /// Nothing is expected to change before this time.
    pub until: Option<Timestamp>,
}

impl Blocker {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), remedy: cause.remedy().to_owned(), evidence: Vec::new(), until: None }
    }

    /// Replaces the cause's general remedy with one that names the numbers or the field.
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    pub(crate) fn until(self, time: Timestamp) -> Self {
        Self { until: Some(time), ..self }
    }

    /// Adds someone else's words, less the ids and durations that change at each repeat.
    pub fn evidence(mut self, source: impl Display, reason: impl Into<String>, message: &str) -> Self {
        self.evidence.push(Evidence {
            source: source.to_string(),
            reason: reason.into(),
            message: classify::steady(message),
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
        let classified = error.all().map(|error| (cause_of(error), error));
        let (cause, chief) = classified.min_by_key(|(cause, _)| rank(cause)).unwrap_or((Cause::Unknown, error));
        let what =
            quota(chief).filter(|_| cause == Cause::QuotaExceeded).unwrap_or_else(|| classify::steady(&chief.message));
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

    /// The hardware is not to be had. Anything else, from an outage to a quota or an invalid spec, says nothing of that.
    pub(crate) fn is_lack_of_capacity(&self) -> bool {
        matches!(
            self.cause,
            Cause::Stockout
                | Cause::MachineTypeUnavailable
                | Cause::ReservationExhausted
                | Cause::ReservationDegraded
                | Cause::ReservationExpired
                | Cause::NoHealthySubBlock
                | Cause::Queued
        ) && self.until.is_none()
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

fn cause_of(error: &ApiError) -> Cause {
    let code = error.codes().next();
    let symptom = Symptom { surface: None, http_status: error.http_status, code, message: &error.message };
    match classify::classify(&symptom) {
        _ if code == Some(ApiError::TRANSPORT) => Cause::Transient,
        // Google calls the request invalid, but the network can appear with no edit of ours.
        Cause::InvalidConfiguration | Cause::NotFound | Cause::Unknown if classify::lacks_network(&error.message) => {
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
    classify::quota(&error.message).map(|quota| format!("{quota} is exceeded")).or(detailed)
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

impl From<ShapeError> for Blocker {
    fn from(error: ShapeError) -> Self {
        let cause = if error.is_topology() { Cause::InvalidTopology } else { Cause::InvalidSpec };
        Self::new(cause, error.to_string()).remedy(format!("correct {}", error.field()))
    }
}

impl From<&Pending> for Blocker {
    fn from(pending: &Pending) -> Self {
        let Pending { cause, message, remedy, evidence, .. } = pending.clone();
        Self { cause, message, remedy, evidence, until: None }
    }
}
