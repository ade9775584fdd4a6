//! Adds the writes on disks to a decision, and holds back those of its steps that would cost a disk.

use jiff::SignedDuration;
use slicekeeper_api::{ConditionStatus, ConditionType, TpuSlice};
use slicekeeper_wire::compute::Disk;
use slicekeeper_wire::{Collection, Verb, Write};

use super::attachments::Task;
use super::inventory::Slot;
use crate::kinds::slice::goal::Goal;
use crate::kinds::slice::life::Life;
use crate::kinds::slice::live::Live;
use crate::kinds::slice::observe::{Observed, Replica};
use crate::kinds::slice::status::SliceState;
use crate::reconcile::{Blocker, Decision, Input, Outcome, Purpose};

/// Each write is noted in the state, which has to stay small.
const MOST_WRITES: usize = 64;
/// A template's disk that made way this soon holds nothing. One that had longer is kept, and reported.
const BLANK_FOR: SignedDuration = SignedDuration::from_mins(15);

impl Life<'_> {
    /// A slice is not Ready until every worker has its disks.
    pub(in crate::kinds::slice) fn await_disks(&self, live: &Live) -> Option<(SliceState, Outcome)> {
        let disks = self.observed.attachments.get(&live.id).filter(|disks| disks.incomplete)?;
        let was_active = SliceState::reported(self.input, &live.id).is_some_and(SliceState::is_active);
        let outcome =
            match disks.obstacle.clone().or_else(|| disks.due.iter().find_map(|task| refusal(self.input, task))) {
                Some(obstacle) => Outcome::Blocked(obstacle),
                None if was_active => Outcome::Working(format!("attaching the data disks of {}", live.id.name())),
                None => self.provisioning(),
            };
        Some((if was_active { SliceState::active(live) } else { self.arriving(live) }, outcome))
    }
}

/// Returns what keeps the object from giving up VMs.
pub(in crate::kinds::slice) fn add_steps(
    input: &Input<TpuSlice>,
    goal: &Goal,
    observed: &Observed,
    decision: &mut Decision<TpuSlice>,
) -> Option<Blocker> {
    for replica in observed.replicas.iter().filter(|replica| strands_its_disks(replica, observed)) {
        rebuild_instead_of_filling(input, replica, decision);
    }
    let owned = observed.replicas.iter().filter_map(|replica| replica.site.owned());
    let (mut tasks, mut obstacle) = (Vec::new(), None);
    for live in owned.chain(observed.surplus.iter().map(|(_, live)| live)) {
        let Some(disks) = observed.attachments.get(&live.id) else { continue };
        // Only the state says that a group was adopted, so a policy can stop what is done for one.
        let purpose = if live.made { Purpose::Complete } else { Purpose::Rebuild };
        // Whatever is written to a group that has VMs takes them away.
        let is_going = decision.steps.iter().any(|step| step.write.target == live.id);
        if is_going && disks.at_risk {
            decision.steps.retain(|step| step.write.target != live.id);
            let refusal = disks.due.iter().chain(&disks.rescue).find_map(|task| refusal(input, task));
            obstacle = obstacle.or(disks.obstacle.clone()).or(refusal);
            tasks.extend(disks.rescue.iter().map(|task| (purpose, task.clone())));
        }
        if !is_going || disks.at_risk {
            tasks.extend(disks.due.iter().map(|task| (purpose, task.clone())));
        }
        disks.rescue_at.into_iter().for_each(|time| decision.wake_at(time));
    }
    for (zone, disks) in observed.disks.zones.iter().filter_map(|(zone, disks)| Some((zone, disks.as_ref().ok()?))) {
        for name in disks.ours.values().filter(|disk| is_discarded_blank(disk)).map(|disk| &disk.name) {
            let delete = Write::delete(&Collection::disks(&goal.project, zone).id(name));
            tasks.push((Purpose::Release, (delete, format!("deleting blank disk {name}"))));
        }
    }
    let limit = decision.steps.len() + MOST_WRITES;
    for (purpose, (write, note)) in tasks {
        if decision.steps.len() < limit && decision.steps.iter().all(|step| step.write.target != write.target) {
            decision.step(purpose, write, note);
        }
    }
    obstacle.map(|blocker| {
        let remedy = format!("{}; or set scratch: true in vm.dataDisks, and lose their data", blocker.remedy);
        let message = format!("the VMs stay until their data disks are saved: {}", blocker.message);
        Blocker { message, remedy, ..blocker }
    })
}

fn refusal(input: &Input<TpuSlice>, (write, _): &Task) -> Option<Blocker> {
    input.failure(&write.target).map(|failure| failure.blocker(&write.target)).filter(|blocker| !blocker.is_passing())
}

fn is_discarded_blank(disk: &Disk) -> bool {
    let life = disk.creation_timestamp.zip(disk.last_detach_timestamp).map(|(made, freed)| freed.duration_since(made));
    disk.users.is_empty() && Slot::of(disk).is_none() && life.is_some_and(|life| life < BLANK_FOR)
}

/// Whether the next VMs of a replica's group would boot on blank disks, or could land in another zone than its disks.
fn strands_its_disks(replica: &Replica, observed: &Observed) -> bool {
    let Some(live) = replica.site.owned() else { return false };
    let entries = observed.attachments.get(&live.id).map_or(&[][..], |disks| &disks.entries);
    let may_stray =
        live.id.scope().zone().is_none() && replica.offer.zones.len() == 1 && live.zones() != replica.offer.zones;
    entries.iter().any(|entry| entry.in_template || may_stray)
}

/// Deletes an empty group that was to be filled, so that it is built anew, provided that this changes nothing else and is sure to be allowed.
fn rebuild_instead_of_filling(input: &Input<TpuSlice>, replica: &Replica, decision: &mut Decision<TpuSlice>) {
    let Some(live) = replica.site.owned().filter(|live| live.made && live.group.size() == 0) else { return };
    let policy = input.object.status.as_ref().and_then(|it| it.summary.condition(ConditionType::WithinPolicy));
    let is_allowed = input.may_acquire() && policy.is_none_or(|it| it.status != ConditionStatus::False);
    if !is_allowed || !replica.differences.is_empty() || replica.preflight().is_err() {
        return;
    }
    for step in decision.steps.iter_mut().filter(|step| step.write.target == live.id) {
        if step.write.verb != Verb::Delete {
            step.write = Write::delete(&live.id);
            step.note = format!("deleting empty group {}, to build one that gets its data disks", live.id.name());
        }
    }
}
