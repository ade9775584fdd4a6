//! What a replica's next group would be built from, and how its present one differs from that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slicekeeper_api::{Cause, TpuSlice};
use slicekeeper_wire::{ResourceId, Zone};

use super::config::Config;
use super::discover::Found;
use super::disks::{Attachments, Disks};
use super::parts::{Draft, Parts};
use super::rest::{Rest, Rests};
use super::{compare, references};
use crate::allocation::placement::Yields;
use crate::capacity::Terms;
use crate::model::{Blocker, Halt};
use crate::reconcile::{Context, Input};
use crate::replica::{Choice, Discovery, Goal, Health, Remainder, Replica};

type Drawn = Result<Arc<Parts>, Blocker>;

/// What a slice has beside its groups.
pub struct Inventory {
    /// Our templates and policies.
    pub(super) parts: BTreeSet<ResourceId>,
    /// The templates for a whole run, which are kept while the rest of one is bought.
    pub(super) whole_templates: BTreeSet<ResourceId>,
    pub(super) disks: Disks,
    /// By group, how its VMs stand to the disks.
    pub(super) attachments: BTreeMap<ResourceId, Attachments>,
    /// It refers to something of another namespace's.
    pub(super) denial: Option<Blocker>,
    rests: Rests,
    /// Replicas on the same choice and terms share their parts.
    drawn: Vec<((usize, Terms), Drawn)>,
}

pub struct Template {
    pub(super) parts: Arc<Parts>,
    /// Of a regional group.
    pub(super) zones: Vec<Zone>,
}

pub(super) fn discover(
    input: &Input<TpuSlice>,
    goal: &Goal<TpuSlice>,
    ctx: &Context,
) -> Result<Discovery<TpuSlice>, Halt> {
    let Found { groups, parts } = Found::search(input, ctx)?;
    let (disks, rests) = (Disks::take(input, &goal.first, !parts.is_empty(), ctx)?, Rests::read(&parts, ctx)?);
    let run_ends =
        groups.keys().filter(|_| !input.stored.discovered).filter_map(|it| Some((*it, rests.end(*it)?))).collect();
    let (whole_templates, attachments, denial, drawn) = Default::default();
    Ok(Discovery {
        ids: groups,
        run_ends,
        inventory: Inventory { parts, whole_templates, disks, attachments, denial, rests, drawn },
    })
}

pub(super) fn replica(
    input: &Input<TpuSlice>,
    choice: &Choice<Config>,
    inventory: &mut Inventory,
    replica: &mut Replica<TpuSlice>,
    ctx: &Context,
) -> Result<(), Halt> {
    let is_ours = choice.config.users_template.is_none() && replica.live.ours_or_offered().is_none_or(|live| live.made);
    if replica.remainder.end().is_some() && !is_ours {
        let why = "a group or template that slicekeeper did not make can buy only a whole run";
        replica.remainder = if choice.renews() { Remainder::Whole } else { Remainder::Nothing(why) };
    }
    let reserved = replica.desired.supply.as_ref().and_then(|supply| supply.id.scope().zone().cloned());
    let mut zones = reserved.map_or_else(|| choice.zones.clone(), |zone| vec![zone]);
    let unfit = inventory.disks.narrow(&mut zones, choice, replica.index);
    replica.desired.check = std::mem::replace(&mut replica.desired.check, Ok(())).and(unfit);

    let (whole, parts) = inventory.parts_for(input, choice, replica, ctx)?;
    if let Some(live) = replica.live.ours_or_offered().filter(|_| !ctx.cache().is_offline()) {
        // The template for the rest of a run stands for the one that it was made in place of.
        let is_stood_for =
            |id: &ResourceId| live.details.rest.as_ref().is_some_and(|rest| rest.whole_template == id.name());
        let next = whole.as_ref().map(|id| if is_stood_for(id) { &live.details.template_id } else { id });
        replica.differences = compare::differences(&input.object.spec, choice, &zones, live, next);
    }
    inventory.whole_templates.extend(whole);

    // Nothing is built on a reference that is refused or cannot be checked, and nothing is told of what it names.
    let brought = parts.as_ref().ok().and_then(|parts| parts.users_machine.as_ref());
    let parts = match references::refusal(choice, replica, (brought, &zones), ctx)? {
        Some(denial) if denial.cause == Cause::PolicyDenied => Err(inventory.denial.insert(denial).clone()),
        Some(unread) => parts.and(Err(unread)),
        None => parts,
    };
    match parts {
        Ok(parts) => {
            replica.desired.dependencies = parts.each().cloned().collect();
            replica.desired.template = Some(Template { parts, zones });
        }
        Err(blocker) => replica.desired.refuse(replica.unresolved.insert(blocker).clone()),
    }
    replica.desired.starts_empty = !input.object.spec.instance_names.is_empty();

    let is_whole = replica.remainder == Remainder::Whole;
    let Some(live) = replica.hardware_mut() else { return Ok(()) };
    live.is_reusable &= is_whole;
    let yields =
        if matches!(live.health, Health::Stopping(_) | Health::Stopped(_)) { Yields::Stays } else { Yields::Leaves };
    let is_stranded = live.bound.as_ref().is_some_and(|bound| match live.health {
        Health::Empty => bound.is_on_broken_hosts(),
        Health::Requested(Some(_)) => !bound.has_room(),
        _ => false,
    });
    (replica.yields, replica.is_stranded) = (yields, is_stranded);
    Ok(())
}

impl Inventory {
    /// The id of the template for a whole run, and the parts of the next group.
    fn parts_for(
        &mut self,
        input: &Input<TpuSlice>,
        choice: &Choice<Config>,
        replica: &Replica<TpuSlice>,
        ctx: &Context,
    ) -> Result<(Option<ResourceId>, Drawn), Halt> {
        let (supply, known) = (replica.desired.supply.as_deref(), &self.parts);
        let draw = |terms: &Terms, rest: Option<&Rest>| {
            Halt::tolerate(Draft { input, choice, supply, terms, rest, known }.observe(ctx)).map(|it| it.map(Arc::new))
        };
        let key = match &choice.source {
            Ok(source) => (replica.state.choice, replica.desired.terms.clone().unwrap_or_else(|| Terms::asked(source))),
            Err(blocker) => return Ok((None, Err(blocker.clone()))),
        };
        let whole = match self.drawn.iter().find(|(drawn_for, _)| *drawn_for == key) {
            Some((_, drawn)) => drawn.clone(),
            None => draw(&key.1, None).inspect(|drawn| self.drawn.push((key, drawn.clone())))?,
        };
        let id = whole.as_ref().ok().map(|parts| parts.template.id.clone());
        let (Remainder::Left { end, length }, Some(run), Some(template)) =
            (replica.remainder, choice.run_length(), &id)
        else {
            return Ok((id, whole));
        };
        let rest = Rest { replica: replica.index, end, whole: run, whole_template: template.name().to_owned() };
        Ok((id, draw(&Terms::FlexStart(self.rests.length(&rest, length)), Some(&rest))?))
    }
}
