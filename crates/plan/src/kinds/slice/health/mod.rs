//! What a group's status says of its hardware. VMs can all be running while the slice has failed, so counting them is
//! not enough.

#[cfg(test)]
mod tests;

use slicekeeper_api::Cause;
use slicekeeper_wire::compute::{InstanceGroupManager, TopologyState};
use slicekeeper_wire::{ApiError, ResourceId};

use super::offer::Terms;
use crate::consumer::VmCounts;
use crate::reconcile::Blocker;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Health {
    /// Nothing is asked for and nothing exists.
    Empty,
    /// Google has the request and has granted nothing, perhaps for a reason that it gives.
    Requested(Option<Blocker>),
    Starting,
    Active,
    /// A fault that Google repairs by itself.
    Recovering(Blocker),
    /// A VM is on its way down. What that means shows only once it has stopped, gone or come back.
    Stopping(Blocker),
    /// A VM has stopped, and not by any fault that is known of.
    Stopped(Blocker),
    /// A fault that stays until the group is emptied and filled again.
    Failed(Blocker),
    /// Its VMs are being deleted.
    Draining,
    /// Its flex-start run has ended.
    Finished,
}

impl Health {
    /// `linked` says that Google joins the VMs into a slice. `hosts` is the size that the group's own topology calls for.
    pub(super) fn of(
        id: &ResourceId,
        group: &InstanceGroupManager,
        terms: &Terms,
        linked: bool,
        hosts: Option<u32>,
    ) -> Self {
        let (vms, actions) = (VmCounts::of(group), &group.current_actions);
        let topology = group.status.applied_accelerator_topologies.first();
        let slice_state = topology.map(|topology| topology.state.clone()).unwrap_or_default();
        let in_bulk = group.status.bulk_instance_operation.as_ref().is_some_and(|bulk| bulk.in_progress);
        let creating = in_bulk || actions.creating > 0 || actions.creating_without_retries > 0;
        // Google may lower the target size when a VM goes, and what is left is no slice.
        let (whole, stable) = (group.size().max(hosts.unwrap_or(0)), group.status.is_stable);
        // Where Google says nothing of the topology, the VMs are all there is to go by.
        let awaits_links = linked && (topology.is_some() || !stable);
        let fault = |what: &str| {
            let preempted = *terms == Terms::Spot && vms.running == 0 && vms.repairing == 0;
            let (cause, what) =
                if preempted { (Cause::Preempted, "was preempted") } else { (Cause::SliceFailed, what) };
            let details = topology.and_then(|topology| topology.state_details.api_error());
            let blocker = Blocker::new(cause, format!("{} {what}", id.name()));
            details.iter().flat_map(ApiError::all).fold(blocker, |blocker, error| {
                blocker.evidence(id, error.code.clone().unwrap_or_else(|| slice_state.to_string()), &error.message)
            })
        };
        match &slice_state {
            _ if group.size() == 0 && vms.total() == 0 && actions.deleting == 0 => Self::Empty,
            _ if group.size() == 0 || actions.deleting >= group.size() => Self::Draining,
            _ if creating && vms.total() == 0 => Self::Requested(bulk_error(id, group, terms)),
            TopologyState::Active | TopologyState::ActiveDegraded if vms.stopping == 0 && vms.stopped == 0 => {
                Self::Active
            }
            _ if creating => Self::Starting,
            TopologyState::Reactivating => Self::Recovering(fault("has a fault that Google is repairing")),
            _ if vms.stopping > 0 => Self::Stopping(stopping(id)),
            _ if vms.stopped > 0 => Self::Stopped(fault("has a VM that has stopped")),
            TopologyState::Failed => Self::Failed(fault("has failed as a slice")),
            _ if vms.repairing > 0 => Self::Recovering(fault("has a VM that Google is repairing")),
            _ if vms.total() == 0 && stable => Self::Failed(fault("has lost its VMs")),
            _ if vms.total() == 0 => Self::Requested(bulk_error(id, group, terms)),
            _ if vms.total() < whole && stable => Self::Failed(fault("has lost a VM")),
            _ if !awaits_links && vms.running >= whole => Self::Active,
            _ => Self::Starting,
        }
    }
}

pub(super) fn lost(id: &ResourceId) -> Blocker {
    Blocker::new(Cause::SliceFailed, format!("{} has lost its VMs", id.name()))
}

pub(super) fn stopping(id: &ResourceId) -> Blocker {
    Blocker::new(Cause::SliceFailed, format!("{} has a VM that is stopping", id.name()))
        .remedy("wait: Google may restart it, so nothing is changed until it has stopped")
}

pub(super) fn bulk_error(id: &ResourceId, group: &InstanceGroupManager, terms: &Terms) -> Option<Blocker> {
    Some(refusal(id, terms, &group.status.bulk_instance_operation.as_ref()?.last_progress_check.api_error()?))
}

/// Why Google does not grant a group its VMs.
pub(super) fn refusal(id: &ResourceId, terms: &Terms, error: &ApiError) -> Blocker {
    let blocker = Blocker::from_google(format_args!("{} waits for its VMs", id.name()), id, error);
    if terms.path().is_some() { blocker } else { blocker.without_reservation() }
}
