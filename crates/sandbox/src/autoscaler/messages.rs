//! The wording of the autoscaler's events, and how it classifies Compute's errors.

use std::collections::BTreeMap;

use crate::emulator::Error;
use crate::emulator::compute::link;
use crate::emulator::gke::NodeGroup;

const MAX_FAILED_SCALE_UP_BYTES: usize = 250;

/// Phrases in Compute's text, with the autoscaler's code and the reason that it shows on a pod. The first match wins.
const BY_PHRASE: [(&str, &str, &str); 13] = [
    ("requires reservation to be in READY state", "RESERVATION_NOT_READY", "Reservation not ready"),
    ("AggregateReservation VMFamily", "INVALID_RESERVATION", "Invalid Reservation"),
    ("Could not find the given reservation", "INVALID_RESERVATION", "Invalid Reservation"),
    ("must use ReservationAffinity of", "INVALID_RESERVATION", "Invalid Reservation"),
    ("must exist in the same project", "INVALID_RESERVATION", "Invalid Reservation"),
    ("reservation with workload_type", "INVALID_RESERVATION", "Invalid Reservation"),
    ("is incorrect for the requested resources", "INVALID_RESERVATION", "Invalid Reservation"),
    ("have sufficient capacity for the requested resources", "INVALID_RESERVATION", "Invalid Reservation"),
    (" not exist", "RESERVATION_NOT_FOUND", "Reservation not found or incorrectly shared"),
    ("does not have available resources", "RESERVATION_CAPACITY_EXCEEDED", "Reservation capacity exceeded"),
    ("No available resources in specified", "RESERVATION_INCOMPATIBLE", "Reservation incompatible with node group"),
    ("Unsupported TPU configuration", "UNSUPPORTED_TPU_CONFIGURATION", "Invalid TPU configuration"),
    ("compute.vmExternalIpAccess", "VM_EXTERNAL_IP_ACCESS_POLICY_CONSTRAINT", "Internal error"),
];

/// The autoscaler's code for a failure, and the reason that it shows on a pod.
pub(super) fn classify(failure: &Error) -> (&'static str, &'static str) {
    let about_reservation = failure.message.to_lowercase().contains("reservation");
    match failure.code.as_str() {
        code if code.contains("RESOURCE_POOL_EXHAUSTED") => ("RESOURCE_POOL_EXHAUSTED", "GCE out of resources"),
        "INSUFFICIENT_CAPACITY" => ("INSUFFICIENT_CAPACITY", "Internal error"),
        code if code.contains("QUOTA") => ("QUOTA_EXCEEDED", "GCE quota exceeded"),
        code if code.contains("IP_SPACE_EXHAUSTED") => ("IP_SPACE_EXHAUSTED", "IP space exhausted"),
        code if code.contains("PERMISSIONS_ERROR") => ("PERMISSIONS_ERROR", "Internal error"),
        _ => BY_PHRASE
            .into_iter()
            .filter(|(_, code, _)| about_reservation || *code != "RESERVATION_NOT_FOUND")
            .find(|(phrase, ..)| failure.message.contains(phrase))
            .map_or(("OTHER", "Internal error"), |(_, code, reason)| (code, reason)),
    }
}

/// The autoscaler names a group by its instance group, not by the manager that the node pool lists.
pub(super) fn url(group: &NodeGroup) -> String {
    link(&group.mig.replace("/instanceGroupManagers/", "/instanceGroups/"))
}

pub(super) fn triggered(group: &NodeGroup, from: u32, to: u32) -> String {
    let max = group.limits.map_or(to, |limits| limits.max);
    format!("Pod triggered scale-up: [{{{} {from}->{to} (max: {max})}}]", url(group))
}

pub(super) fn not_triggered(reasons: &BTreeMap<String, u32>) -> String {
    let mut clauses: Vec<_> = reasons.iter().map(|(reason, groups)| format!("{groups} {reason}")).collect();
    // The real list comes from a Go map.
    fastrand::shuffle(&mut clauses);
    format!("Pod didn't trigger scale-up: {}", clauses.join(", "))
}

pub(super) fn scaled_up(group: &NodeGroup, from: u32, to: u32) -> String {
    let max = group.limits.map_or(to, |limits| limits.max);
    format!("Scale-up: group {} size set to {to} instead of {from} (max: {max})", url(group))
}

/// What a pod is told. It is cut short, often inside the MIG's name.
pub(super) fn failed_for_pod(group: &NodeGroup, failure: &Error) -> String {
    let (code, reason) = classify(failure);
    let suffix = if code.contains("RESERVATION") { format!(": {}", url(group)) } else { String::new() };
    let zone = &group.zone;
    let mut text = format!(
        "Node scale up in zones {zone} associated with this pod failed: {reason}{suffix}. \
         Pod is at risk of not being scheduled."
    );
    text.truncate(text.floor_char_boundary(MAX_FAILED_SCALE_UP_BYTES));
    text
}

/// What the status ConfigMap is told. A slice fails through a resize request, whose code has no class in front.
pub(super) fn failed_for_group(group: &NodeGroup, failure: &Error) -> String {
    let (code, _) = classify(failure);
    let class = match code {
        _ if group.slice.is_some() => "",
        "RESOURCE_POOL_EXHAUSTED" | "INSUFFICIENT_CAPACITY" | "QUOTA_EXCEEDED" => "OutOfResource.",
        _ => "Other.",
    };
    let (nodes, url) = (group.slice.unwrap_or(group.missing()), url(group));
    format!("Failed adding {nodes} nodes to group {url} due to {class}{code}; source errors: {}", failure.message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::autoscaler::fixtures::group;

    fn failure(code: &str, message: &str) -> Error {
        Error::bad_request(message).code(code)
    }

    #[test]
    fn a_reservation_failure_names_the_group_and_is_cut_at_250_bytes() {
        let full = failure("CONDITION_NOT_MET", "Specified reservation 'r' does not have available resources for it.");
        let text = failed_for_pod(&group("a-rather-long-pool", 4, Some(4)), &full);
        assert!(text.contains("failed: Reservation capacity exceeded: https://"), "{text}");
        assert_eq!(text.len(), 250);
    }

    #[test]
    fn a_cause_with_no_branch_of_its_own_is_an_internal_error_on_the_pod_but_not_on_the_config_map() {
        let (group, denied) = (group("a", 4, None), failure("PERMISSIONS_ERROR", "Required 'compute.disks.create'"));
        assert!(failed_for_pod(&group, &denied).contains("failed: Internal error. Pod is at risk"));
        assert!(failed_for_group(&group, &denied).contains("due to Other.PERMISSIONS_ERROR; source errors: Required"));
        assert_eq!(classify(&failure("CONDITION_NOT_MET", "The subnetwork does not exist.")).0, "OTHER");
    }
}
