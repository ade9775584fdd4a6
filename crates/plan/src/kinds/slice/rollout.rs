//! Which outdated groups may be replaced now.
//!
//! One with no hardware to lose goes at once. One that has VMs, or is under repair, goes only under `Replace`: one at
//! a time, and not while another replica is still on its way to new hardware.

use slicekeeper_api::{Cause, TpuSlice};

use super::fallback;
use super::goal::Goal;
use super::health::Health;
use super::live::Live;
use super::observe::{Observed, Replica};
use crate::consumer::Rollout;
use crate::reconcile::Input;

pub(super) fn plan(input: &Input<TpuSlice>, goal: &Goal, observed: &mut Observed) {
    let Observed { replicas, attachments, .. } = observed;
    let on_its_way = |replica: &Replica| match replica.live() {
        _ if replica.done => false,
        None => true,
        Some(live) if replica.differences.is_empty() => {
            live.health != Health::Active || attachments.get(&live.id).is_some_and(|disks| disks.incomplete)
        }
        Some(live) => live.health == Health::Draining || is_empty(input, goal, replica, live),
    };
    let paused = !input.may_acquire() || replicas.iter().any(on_its_way);
    let mut rollout = Rollout::new(goal.update_policy, paused);
    for replica in replicas {
        let Some(live) = replica.site.owned() else { continue };
        if live.is_kept(input) {
            continue;
        }
        if !replica.differences.is_empty() && !replica.done && live.health != Health::Draining {
            let empty = is_empty(input, goal, replica, live);
            replica.replaceable = (empty || replica.preflight().is_ok()) && rollout.may_replace(empty);
        }
    }
}

/// Whether a group has no VMs, for a reason other than a fault that is to be repaired.
fn is_empty(input: &Input<TpuSlice>, goal: &Goal, replica: &Replica, live: &Live) -> bool {
    let failure = if let Health::Failed(fault) = &live.health { Some(fault.cause) } else { None };
    // Any other cause is Google's refusal of a request, which an edit may well be the answer to.
    let fault = input.state().of(replica.index).repairing.or(failure);
    let under_repair =
        matches!(fault, Some(Cause::SliceFailed | Cause::Preempted | Cause::UnderMaintenance)) && live.expiry.is_none();
    let fell_back = replica.position > 0 && !fallback::is_on(goal.choice(replica.position), live);
    live.vm_count() == 0 && (!under_repair || fell_back)
}
