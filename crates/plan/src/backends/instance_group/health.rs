//! What a group's status says of its hardware. VMs can all be running while the slice has failed, so counting them is
//! not enough.

use slicekeeper_api::Cause;
use slicekeeper_wire::compute::{InstanceGroupManager, TopologyState};
use slicekeeper_wire::{ApiError, ResourceId};

use crate::capacity::Terms;
use crate::cloud::VmCounts;
use crate::model::Blocker;
use crate::replica::Health;

/// `linked` says that Google joins the VMs into a slice. `hosts` is the size that the group's own topology calls for.
pub(super) fn of(
    id: &ResourceId,
    group: &InstanceGroupManager,
    terms: &Terms,
    linked: bool,
    hosts: Option<u32>,
) -> Health {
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
        let (cause, what) = if preempted { (Cause::Preempted, "was preempted") } else { (Cause::SliceFailed, what) };
        let details = topology.and_then(|topology| topology.state_details.api_error());
        let blocker = Blocker::new(cause, format!("{} {what}", id.name()));
        details.iter().flat_map(ApiError::all).fold(blocker, |blocker, error| {
            blocker.evidence(id, error.code.clone().unwrap_or_else(|| slice_state.to_string()), &error.message)
        })
    };
    match &slice_state {
        _ if group.size() == 0 && vms.total() == 0 && actions.deleting == 0 => Health::Empty,
        _ if group.size() == 0 || actions.deleting >= group.size() => Health::Draining,
        _ if creating && vms.total() == 0 => Health::Requested(bulk_error(id, group, terms)),
        TopologyState::Active | TopologyState::ActiveDegraded if vms.stopping == 0 && vms.stopped == 0 => {
            Health::Active
        }
        _ if creating => Health::Starting,
        TopologyState::Reactivating => Health::Recovering(fault("has a fault that Google is repairing")),
        _ if vms.stopping > 0 => Health::Stopping(stopping(id)),
        _ if vms.stopped > 0 => Health::Stopped(fault("has a VM that has stopped")),
        TopologyState::Failed => Health::Failed(fault("has failed as a slice")),
        _ if vms.repairing > 0 => Health::Recovering(fault("has a VM that Google is repairing")),
        _ if vms.total() == 0 && stable => Health::Failed(fault("has lost its VMs")),
        _ if vms.total() == 0 => Health::Requested(bulk_error(id, group, terms)),
        _ if vms.total() < whole && stable => Health::Failed(fault("has lost a VM")),
        _ if !awaits_links && vms.running >= whole => Health::Active,
        _ => Health::Starting,
    }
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
    terms.explain(Blocker::from_google(format_args!("{} waits for its VMs", id.name()), id, error))
}
