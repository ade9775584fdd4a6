//! The rest of a flex-start run.
//!
//! The length of a run is part of the template, and a slice's group cannot be given another. So the rest of a run gets a
//! template and a group of its own. That template says which run it finishes, and so outlasts a lost state.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use slicekeeper_wire::compute::InstanceTemplate;
use slicekeeper_wire::{ResourceId, ResourceKind};

use crate::capacity::Terms;
use crate::model::Halt;
use crate::ownership::note;
use crate::reconcile::Context;

/// Follows the mark in the description of a template for the rest of a run.
const NOTE: &str = "rest=";
/// For how long a template is used before a shorter one is made. Deleting the old group takes minutes.
const TEMPLATE_LIFE: SignedDuration = SignedDuration::from_mins(5);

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
