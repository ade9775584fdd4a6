//! The end of a flex-start run, and what a repair may still buy of it.
//!
//! The length of a run is part of the template, and a slice's group cannot be given another. So the rest of a run gets a
//! template and a group of its own. That template says which run it finishes, and so outlasts a lost state.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use slicekeeper_api::TpuSlice;
use slicekeeper_wire::compute::InstanceTemplate;
use slicekeeper_wire::{ResourceId, ResourceKind};

use super::goal::Choice;
use super::health::{self, Health};
use super::live::Live;
use super::offer::Terms;
use super::state::Notes;
use crate::consumer::{SHORTEST_RUN, time_left};
use crate::ownership::note;
use crate::reconcile::{Context, Halt, Input, in_seconds};

/// Follows the mark in the description of a template for the rest of a run.
const NOTE: &str = "rest=";
/// How far our reading of Google's clock may be behind.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(30);
/// For how long a template is used before a shorter one is made. Deleting the old group takes minutes.
const TEMPLATE_LIFE: SignedDuration = SignedDuration::from_mins(5);

/// What the next request of a replica is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Remainder {
    /// No run has been cut short, or the spec asks for the next one anyway.
    Whole,
    Left {
        end: Timestamp,
        length: SignedDuration,
    },
    /// A run has been cut short, and this is why the rest of it is not bought.
    Nothing(&'static str),
}

/// The run that a template finishes.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rest {
    pub(super) replica: usize,
    pub(super) end: Timestamp,
    /// The length of a whole run, and the name of the template for one.
    pub(super) whole: SignedDuration,
    pub(super) whole_template: String,
}

/// Our templates for the rest of a run, with the length that each buys.
pub(super) struct Rests(Vec<(Rest, SignedDuration)>);

impl Remainder {
    /// `known` is the end of the replica's run, where that has been seen.
    pub(super) fn of(
        input: &Input<TpuSlice>,
        choice: &Choice,
        live: Option<&Live>,
        notes: &Notes,
        known: Option<Timestamp>,
    ) -> Self {
        let end = match live {
            Some(live) => live.interrupted_run(input, notes, known),
            None => known.filter(|_| choice.run_length().is_some()),
        };
        let Some(end) = end else { return Self::Whole };
        let is_ours = choice.users_template.is_none() && live.is_none_or(|live| live.made);
        match time_left(end, input.now) {
            Some(length) if is_ours => Self::Left { end, length },
            _ if choice.renews() => Self::Whole,
            Some(_) => Self::Nothing("a group or template that slicekeeper did not make can buy only a whole run"),
            None => Self::Nothing("too little of the flex-start run is left to ask for"),
        }
    }

    /// The end of the run whose rest is to be bought.
    pub(super) fn end(self) -> Option<Timestamp> {
        if let Self::Left { end, .. } = self { Some(end) } else { None }
    }
}

impl Rest {
    pub(super) fn note(&self) -> String {
        format!(" {NOTE}{},{},{},{}", self.replica, self.end, self.whole.as_secs(), self.whole_template)
    }

    pub(super) fn in_template(template: &InstanceTemplate) -> Option<Self> {
        let mut words = note::value(&template.description, NOTE)?.split(',');
        Some(Self {
            replica: words.next()?.parse().ok()?,
            end: words.next()?.parse().ok()?,
            whole: SignedDuration::from_secs(words.next()?.parse().ok()?),
            whole_template: words.next()?.to_owned(),
        })
    }
}

impl Rests {
    pub(super) fn read(parts: &BTreeSet<ResourceId>, ctx: &Context) -> Result<Self, Halt> {
        let mut rests = Vec::new();
        for id in parts.iter().filter(|id| id.kind() == ResourceKind::InstanceTemplate) {
            if let Some(template) = ctx.own_part::<InstanceTemplate>(id)?.owned() {
                let length = Terms::in_template(&template.properties, id.project()).max_run();
                rests.extend(Rest::in_template(template).zip(length));
            }
        }
        Ok(Self(rests))
    }

    pub(super) fn end(&self, replica: usize) -> Option<Timestamp> {
        self.0.iter().filter(|(rest, _)| rest.replica == replica).map(|(rest, _)| rest.end).max()
    }

    /// The length to ask for: that of a template which was made for this a moment ago, or else the time that is left.
    pub(super) fn length(&self, wanted: &Rest, left: SignedDuration) -> SignedDuration {
        let made = self.0.iter().filter(|(rest, _)| rest == wanted).map(|(_, length)| *length).min();
        made.filter(|length| *length <= left.saturating_add(TEMPLATE_LIFE)).unwrap_or(left).min(wanted.whole)
    }
}

impl Live {
    /// The end of a run that starts at `start` on this group.
    fn end_from(&self, start: Timestamp) -> Option<Timestamp> {
        start.checked_add(Terms::in_template(&self.template.properties, self.id.project()).max_run()?).ok()
    }

    /// When the run ends, by its VMs or else as remembered. VMs that we are giving up tell nothing of the next ones.
    pub(super) fn run_end(&self, notes: &Notes) -> Option<Timestamp> {
        let vms = self.vms.iter().filter(|_| self.health != Health::Draining && self.terms.max_run().is_some());
        let ends = vms.filter_map(|vm| {
            vm.resource_status.scheduling.termination_timestamp.or_else(|| self.end_from(vm.creation_timestamp?))
        });
        ends.min().map(in_seconds).or(notes.run_ends).filter(|_| self.terms.max_run().is_some())
    }

    /// Where nothing tells when the VMs were granted, they are taken to be as old as the group, which buys the least.
    /// `None` if Google has refused them.
    fn earliest_run_end(&self, input: &Input<TpuSlice>) -> Option<Timestamp> {
        let refused =
            input.failure(&self.id).is_some() || health::bulk_error(&self.id, &self.group, &self.terms).is_some();
        self.end_from(self.group.creation_timestamp.filter(|_| !refused)?).map(in_seconds)
    }

    pub(super) fn run_is_over(&self, input: &Input<TpuSlice>, notes: &Notes) -> bool {
        let end = self.run_end(notes).or_else(|| self.earliest_run_end(input));
        self.terms.max_run().is_some()
            && (notes.finished || end.is_some_and(|end| end.duration_since(input.now) <= CLOCK_SLACK))
    }

    /// The end of a run that has lost its VMs ahead of it.
    fn interrupted_run(&self, input: &Input<TpuSlice>, notes: &Notes, known: Option<Timestamp>) -> Option<Timestamp> {
        // A group with named VMs is made empty, and filled a moment later.
        let is_new = self.group.creation_timestamp.is_some_and(|made| input.now.duration_since(made) < SHORTEST_RUN);
        match self.health {
            Health::Empty if notes.emptied && notes.repairing.is_none() => None,
            Health::Empty if is_new => known,
            Health::Empty | Health::Failed(_) => known.or_else(|| self.earliest_run_end(input)),
            Health::Draining => known,
            _ => None,
        }
    }
}
