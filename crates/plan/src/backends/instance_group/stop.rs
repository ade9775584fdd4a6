//! Why a VM has stopped. A preemption, a host error and `shutdown` all leave the same status, and only the operations
//! on the VM tell them apart. A rebuild deletes its disks and runs its script again, so it takes a known fault.

use jiff::{SignedDuration, Timestamp};
use slicekeeper_api::Cause;
use slicekeeper_wire::compute::{ActionOnFailure, Instance, InstanceStatus, TopologyState};
use slicekeeper_wire::{Collection, Operation};

use super::group::Live;
use super::health;
use crate::cloud::VmCounts;
use crate::model::{Blocker, Halt};
use crate::reconcile::Context;
use crate::replica::Health;

/// An operation from longer before a stop than this did not cause it.
const LONGEST_STOP: SignedDuration = SignedDuration::from_mins(30);
/// How long after a stop its operation may still be missing from the list.
const LIST_LAG: SignedDuration = SignedDuration::from_mins(2);
const REMEDY: &str =
    "copy what you need from its disks, then set slicekeeper.dev/rebuild-at for new VMs, or scale to 0";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    Preempted,
    Host,
    Guest,
    Requested,
}

impl Reason {
    fn of(operation: &Operation) -> Option<Self> {
        match operation.operation_type.trim_start_matches("compute.instances.") {
            "preempted" => Some(Self::Preempted),
            "hostError" | "terminateOnHostMaintenance" => Some(Self::Host),
            "guestTerminate" => Some(Self::Guest),
            "stop" | "suspend" if operation.error.is_none() => Some(Self::Requested),
            _ => None,
        }
    }
}

impl Live {
    /// The health of a group that has a stopped VM. `fault` holds Google's words on the slice.
    pub(super) fn explain_stop(&self, fault: &Blocker, now: Timestamp, ctx: &Context) -> Result<Health, Halt> {
        let name = self.id.name();
        let blocker = |cause, message| Blocker { evidence: fault.evidence.clone(), ..Blocker::new(cause, message) };
        let Some((vm, zone)) = self.first_stopped().zip(self.zone.as_ref()) else {
            for zone in self.details.zones(&self.id) {
                let vms = Collection::instances(self.id.project(), &zone);
                if let Err(unread) = Halt::tolerate(ctx.children::<Instance>(&vms, name))? {
                    return Ok(unexplained(name, &unread));
                }
                ctx.cache().expect_change(&vms);
            }
            return Ok(Health::Stopping(health::stopping(&self.id)));
        };
        let list = Collection::operations_on(&Collection::instances(self.id.project(), zone).id(&vm.name));
        let operations = match Halt::tolerate(ctx.list::<Operation>(&list))? {
            Ok(operations) => operations,
            Err(unread) => return Ok(unexplained(name, &unread)),
        };
        let reason = reason(vm, &operations);
        if reason.is_none() && vm.last_stop_timestamp.is_some_and(|stop| now.duration_since(stop) < LIST_LAG) {
            ctx.recheck(&list);
        }
        let (cause, what) = match reason {
            Some(Reason::Preempted) => (Cause::Preempted, "was preempted"),
            Some(Reason::Host) => (Cause::SliceFailed, "was stopped by a fault or maintenance of its host"),
            Some(Reason::Guest) => (Cause::Stopped, "was shut down from inside"),
            Some(Reason::Requested) => (Cause::Stopped, "was stopped at someone's request"),
            None => (Cause::Stopped, "has stopped, and Google does not say why"),
        };
        let stop = blocker(cause, format!("VM {} of {name} {what}", vm.name));
        let group_repairs =
            self.details.group.instance_lifecycle_policy.default_action_on_failure == ActionOnFailure::Repair;
        Ok(match reason {
            _ if group_repairs => Health::Recovering(stop),
            Some(Reason::Host) if self.is_restarted() => Health::Recovering(stop),
            Some(Reason::Preempted | Reason::Host) => Health::Failed(stop),
            Some(Reason::Guest | Reason::Requested) | None => Health::Stopped(stop.remedy(REMEDY)),
        })
    }

    /// The VM that stopped first says why the slice did. Where all have stopped, a list that lags still names one.
    fn first_stopped(&self) -> Option<&Instance> {
        use InstanceStatus::{Stopped, Suspended, Terminated};
        let stopped = self.details.vms.iter().filter(|vm| matches!(vm.status, Stopped | Suspended | Terminated));
        let all_stopped = VmCounts::of(&self.details.group).stopped == self.vms;
        stopped.min_by_key(|vm| vm.last_stop_timestamp).or(self.details.vms.first().filter(|_| all_stopped))
    }

    /// Whether Google brings the slice back after a fault of a host.
    fn is_restarted(&self) -> bool {
        let mut topologies = self.details.group.status.applied_accelerator_topologies.iter();
        self.details.template.properties.scheduling.automatic_restart.unwrap_or(true)
            && !topologies.any(|topology| topology.state == TopologyState::Failed)
    }
}

/// The last cause on record. A preemption outranks the shutdown that it asks of the guest.
fn reason(vm: &Instance, operations: &[Operation]) -> Option<Reason> {
    let is_timely = |operation: &Operation| {
        let before_stop = vm.last_stop_timestamp.zip(operation.started).map(|(stop, start)| stop.duration_since(start));
        before_stop.is_none_or(|time| time <= LONGEST_STOP)
    };
    let own = operations.iter().filter(|it| it.target_id == Some(vm.id) && is_timely(it));
    let reasons = own.filter_map(|it| Some((Reason::of(it)?, it.started)));
    reasons.max_by_key(|(reason, started)| (*reason == Reason::Preempted, *started)).map(|(reason, _)| reason)
}

fn unexplained(group: &str, unread: &Blocker) -> Health {
    let message =
        format!("{group} has a VM that has stopped, and is left alone until the reason is known: {}", unread.message);
    Health::Stopped(Blocker { message, ..unread.clone() })
}
