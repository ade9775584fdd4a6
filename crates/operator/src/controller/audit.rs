//! The audit log: a line for every write to Google, and for everything that a deleted object leaves there.

use std::fmt::Display;

use slicekeeper_gcp::WriteError;
use slicekeeper_plan::model::{ObjectKey, Step};
use slicekeeper_wire::Operation;

use crate::observe::Identity;

/// It has no body, which could hold a startup script.
pub(super) fn write(
    object: impl Display,
    identity: &Identity,
    request_id: impl Display,
    step: &Step,
    answer: &Result<Operation, WriteError>,
) {
    let (outcome, operation, error) = match answer {
        Ok(operation) => ("accepted", Some(operation.id.name()), None),
        Err(WriteError::Refused(error)) => ("refused", None, Some(error.to_string())),
        Err(WriteError::Unknown(error)) => ("unknown", None, Some(error.to_string())),
    };
    tracing::info!(
        target: "audit",
        %object,
        identity = identity.as_deref(),
        purpose = %step.purpose,
        request = %step.write.request,
        %request_id,
        outcome,
        operation,
        error,
        "{}",
        step.note
    );
}

pub(super) fn left(object: &ObjectKey, note: &str) {
    tracing::info!(target: "audit", %object, purpose = "Retain", outcome = "left", "{note}");
}
