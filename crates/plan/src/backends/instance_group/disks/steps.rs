//! Adds the writes on disks to a decision, and holds back those of its steps that would cost a disk.

use jiff::SignedDuration;
use slicekeeper_api::TpuSlice;
use slicekeeper_wire::compute::Disk;
use slicekeeper_wire::{Collection, Verb, Write};

use super::attachments::Task;
use super::inventory::Slot;
use crate::backends::instance_group::config::Config;
use crate::backends::instance_group::group::Live;
use crate::model::{Blocker, Outcome, Purpose, Step};
use crate::reconcile::{Decision, Input};
use crate::replica::{Choice, Cycle, Health, Observed};

/// Each write is noted in the state, which has to stay small.
const MOST_WRITES: usize = 64;
/// A template's disk that made way this soon holds nothing. One that had longer is kept, and reported.
const BLANK_FOR: SignedDuration = SignedDuration::from_mins(15);

pub(in crate::backends::instance_group) fn update(cycle: &mut Cycle<TpuSlice>, outcome: &mut Outcome) {
    let Some(live) = cycle.replica.hardware() else { return };
    let Some(disks) = cycle.observed.inventory.attachments.get(&live.id) else { return };
    // A slice is not Ready until every worker has its disks.
    if disks.incomplete && live.health == Health::Active && !cycle.has_moved {
        match disks.obstacle.clone().or_else(|| disks.due.iter().find_map(|task| refusal(cycle.input, task))) {
            Some(obstacle) => *outcome = Outcome::Blocked(obstacle),
            None if cycle.state.was_active() => {
                *outcome = Outcome::Working(format!("attaching the data disks of {}", live.id.name()))
            }
            None => {}
        }
    }
    // Its next VMs would boot on blank disks, or could land in another zone than its disks.
    let zones = cycle.replica.desired.template.as_ref().map_or(&[][..], |it| &it.zones);
    let may_stray = live.id.scope().zone().is_none() && zones.len() == 1 && live.details.zones(&live.id) != zones;
    if disks.entries.iter().any(|entry| entry.in_template || may_stray) {
        rebuild_instead_of_filling(cycle, live);
    }
}

pub(in crate::backends::instance_group) fn add_steps(
    input: &Input<TpuSlice>,
    choice: &Choice<Config>,
    observed: &Observed<TpuSlice>,
    decision: &mut Decision<TpuSlice>,
) {
    let (mut tasks, mut obstacle) = (Vec::new(), None);
    for (_, live) in observed.owned() {
        let Some(disks) = observed.inventory.attachments.get(&live.id) else { continue };
        // A policy can stop what is done for an adopted group.
        let purpose = if live.made { Purpose::Complete } else { Purpose::Rebuild };
        // Whatever is written to a group that has VMs takes them away.
        let is_going = decision.steps.iter().any(|step| step.write.target == live.id);
        if is_going && disks.at_risk {
            decision.hold_unless(|step| step.write.target != live.id);
            let refusal = disks.due.iter().chain(&disks.rescue).find_map(|task| refusal(input, task));
            obstacle = obstacle.or(disks.obstacle.clone()).or(refusal);
            tasks.extend(disks.rescue.iter().map(|task| (purpose, task.clone())));
        }
        if !is_going || disks.at_risk {
            tasks.extend(disks.due.iter().map(|task| (purpose, task.clone())));
        }
        disks.rescue_at.into_iter().for_each(|time| decision.wake_at(time));
    }
    for (zone, disks) in
        observed.inventory.disks.zones.iter().filter_map(|(zone, disks)| Some((zone, disks.as_ref().ok()?)))
    {
        for name in disks.ours.values().filter(|disk| is_discarded_blank(disk)).map(|disk| &disk.name) {
            let delete = Write::delete(&Collection::disks(&choice.project, zone).id(name));
            tasks.push((Purpose::Release, (delete, format!("deleting blank disk {name}"))));
        }
    }
    let limit = decision.steps.len() + MOST_WRITES;
    for (purpose, (write, note)) in tasks {
        if decision.steps.len() < limit && decision.steps.iter().all(|step| step.write.target != write.target) {
            decision.step(purpose, write, note);
        }
    }
    if let Some(blocker) = obstacle {
        let remedy = format!("{}; or set scratch: true in vm.dataDisks, and lose their data", blocker.remedy);
        let message = format!("the VMs stay until their data disks are saved: {}", blocker.message);
        decision.outcome = Outcome::Blocked(Blocker { message, remedy, ..blocker });
    }
}

fn refusal(input: &Input<TpuSlice>, (write, _): &Task) -> Option<Blocker> {
    input.failure(&write.target).map(|failure| failure.blocker(&write.target)).filter(|blocker| !blocker.is_passing())
}

fn is_discarded_blank(disk: &Disk) -> bool {
    let life = disk.creation_timestamp.zip(disk.last_detach_timestamp).map(|(made, freed)| freed.duration_since(made));
    disk.users.is_empty() && Slot::of(disk).is_none() && life.is_some_and(|life| life < BLANK_FOR)
}

/// Has an empty group that was to be filled deleted, so that it is built anew, provided that this changes nothing else.
/// Where that is not allowed, it is filled all the same.
fn rebuild_instead_of_filling(cycle: &mut Cycle<TpuSlice>, live: &Live) {
    let is_same =
        live.made && live.asked == 0 && cycle.replica.differences.is_empty() && cycle.replica.desired.check.is_ok();
    let is_fill = |step: &Step| step.write.target == live.id && step.write.verb != Verb::Delete;
    if let Some((at, fill)) = cycle.decision.steps.iter().enumerate().rfind(|(_, step)| is_same && is_fill(step)) {
        let purpose = if fill.purpose == Purpose::Repair { Purpose::Rebuild } else { fill.purpose };
        let note = format!("deleting empty group {}, to build one that gets its data disks", live.id.name());
        let delete = Step { purpose, write: Write::delete(&live.id), note, ..fill.clone() };
        cycle.decision.steps.insert(at, delete);
    }
}
