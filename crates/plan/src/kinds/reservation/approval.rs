//! The spending guard.

use slicekeeper_api::Cause;

use crate::model::Blocker;

pub(super) fn check_approval(field: &str, needed: u64, approved: Option<u64>) -> Result<(), Blocker> {
    let has = match approved {
        Some(approved) if approved >= needed => return Ok(()),
        Some(approved) => format!("is only {approved}"),
        None => "is not set".to_owned(),
    };
    let message =
        format!("the request commits to {needed} chip-hours, used or not, and {field}.approvedChipHours {has}");
    Err(Blocker::new(Cause::AwaitingApproval, message)
        .remedy(format!("to buy it, set {field}.approvedChipHours: {needed}")))
}
