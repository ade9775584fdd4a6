//! Everything that a reconcile knows of a slice: each replica's group, what it differs in, and what would replace it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use slicekeeper_api::{Cause, TpuSlice};
use slicekeeper_wire::ResourceId;
use slicekeeper_wire::compute::InstanceGroupManager;

use super::blueprint::{Blueprint, Draft};
use super::disks::{Attachments, Inventory};
use super::flex_start::{Remainder, Rest, Rests};
use super::goal::{Choice, Goal};
use super::health::Health;
use super::live::Live;
use super::offer::{self, Offer, Terms};
use super::state::Notes;
use super::survey::Survey;
use super::{compare, fallback, references, rollout};
use crate::capacity::Source;
use crate::capacity::blocks::{Ask, PendingReplica};
use crate::consumer::Differences;
use crate::reconcile::{Blocker, Context, Halt, Input, Own};

type Drawn = Result<Arc<Blueprint>, Blocker>;

#[derive(Default)]
pub struct Observed {
    /// One for each choice.
    pub(super) offers: Vec<Arc<Offer>>,
    /// The replicas that the spec asks for, by index.
    pub(super) replicas: Vec<Replica>,
    /// Our other groups, with their index: those past `replicas`, and second groups of one replica.
    pub(super) surplus: Vec<(usize, Live)>,
    /// Our templates and policies.
    pub(super) parts: Vec<ResourceId>,
    /// A group that is no replica's may yet appear.
    pub(super) unsettled: bool,
    /// Our data disks, and by group how its VMs stand to them.
    pub(super) disks: Inventory,
    pub(super) attachments: BTreeMap<ResourceId, Attachments>,
    /// It refers to something of another namespace's.
    pub(super) denial: Option<Blocker>,
}

pub(super) struct Replica {
    pub(super) index: usize,
    /// What stands under its name.
    pub(super) site: Own<Live>,
    /// The choice that it is on, and what that offers.
    pub(super) position: usize,
    pub(super) offer: Arc<Offer>,
    /// Where its next group goes, and what it is built from.
    pub(super) next_id: ResourceId,
    pub(super) blueprint: Drawn,
    /// The template for a whole run, which is kept while `blueprint` is for the rest of one.
    pub(super) whole_template: Option<ResourceId>,
    /// When its flex-start run ends, and what its next request may buy of it.
    pub(super) run_end: Option<Timestamp>,
    pub(super) remainder: Remainder,
    pub(super) pending: Option<PendingReplica>,
    pub(super) differences: Differences,
    /// Its group is out of date, and `updatePolicy` lets it go.
    pub(super) replaceable: bool,
    /// Its flex-start run has ended, and the spec asks for no other.
    pub(super) done: bool,
}

impl Replica {
    pub(super) fn live(&self) -> Option<&Live> {
        self.site.ours_or_offered()
    }

    /// Whether a new group could be asked for, given room.
    pub(super) fn preflight(&self) -> Result<&Blueprint, Blocker> {
        match (&self.offer.preflight, &self.blueprint) {
            (Err(first), Err(second)) => Err(if first.cause.needs_edit() { first } else { second }.clone()),
            (Err(blocker), _) | (_, Err(blocker)) => Err(blocker.clone()),
            (Ok(()), Ok(blueprint)) => Ok(blueprint),
        }
    }
}

impl Observed {
    pub(super) fn read(input: &Input<TpuSlice>, goal: &Goal, ctx: &Context) -> Result<Self, Halt> {
        // Both are asked for before either can halt the reconcile, so that their lists are fetched side by side.
        let offers: Vec<_> = goal.choices().map(|choice| Offer::observe(input, goal, choice, ctx)).collect();
        let survey = Survey::take(input, ctx)?;
        let offers = offers.into_iter().map(|offer| offer.map(Arc::new)).collect::<Result<_, _>>()?;
        let disks = Inventory::take(input, goal, !survey.parts.is_empty(), ctx)?;
        let observed = Self { offers, disks, ..Self::default() };
        let rests = Rests::read(&survey.parts, ctx)?;
        let mut reader = Reader { input, goal, ctx, survey: &survey, rests, blueprints: Vec::new(), observed };
        for (index, ids) in &survey.groups {
            reader.replica(*index, ids)?;
        }
        let mut observed = reader.observed;
        for id in survey.parts {
            if ctx.owns_part(&id)? {
                observed.parts.push(id);
            }
        }
        observed.check_references(goal, ctx)?;
        let placed = observed.replicas.iter().filter_map(|replica| Some((replica.index, replica.live()?)));
        for (index, live) in placed.chain(observed.surplus.iter().map(|(index, live)| (*index, live))) {
            let attachments = Attachments::observe(input, goal, (index, live), &mut observed.disks, ctx)?;
            observed.attachments.insert(live.id.clone(), attachments);
        }
        rollout::plan(input, goal, &mut observed);
        Ok(observed)
    }

    /// Nothing is built on a reference that is refused or cannot be checked, and nothing is told of what it names.
    fn check_references(&mut self, goal: &Goal, ctx: &Context) -> Result<(), Halt> {
        for replica in &mut self.replicas {
            match references::refusal(goal, replica, ctx)? {
                Some(denial) if denial.cause == Cause::PolicyDenied => {
                    (replica.blueprint, self.denial) = (Err(denial.clone()), Some(denial));
                }
                Some(unread) if replica.blueprint.is_ok() => replica.blueprint = Err(unread),
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &Live> {
        self.replicas.iter().filter_map(Replica::live).chain(self.surplus.iter().map(|(_, live)| live))
    }
}

struct Reader<'a, 'l> {
    input: &'a Input<'a, TpuSlice>,
    goal: &'a Goal,
    ctx: &'a Context<'l>,
    survey: &'a Survey,
    rests: Rests,
    /// Replicas on the same choice and terms share one.
    blueprints: Vec<((usize, Terms), Drawn)>,
    observed: Observed,
}

impl Reader<'_, '_> {
    fn replica(&mut self, index: usize, ids: &BTreeSet<ResourceId>) -> Result<(), Halt> {
        let (input, goal) = (self.input, self.goal);
        let notes = Notes::recall(input, index);
        let mut sites = ids.iter().map(|id| Ok((id, self.site(id, &notes)?))).collect::<Result<Vec<_>, Halt>>()?;
        let expected = goal.group_id(&goal.choice(notes.choice).scope, index);
        // The group with the most to lose is the replica. Someone else's matters only where ours would go.
        sites.sort_by_key(|(id, site)| match site {
            Own::Made(live) | Own::Adopted(live) => (3, live.vm_count(), **id == expected),
            Own::Adoptable(live) => (2, live.vm_count(), **id == expected),
            Own::Unsettled => (1, 0, false),
            Own::Foreign(_) | Own::Absent => (0, 0, **id == expected),
        });
        let taken: Vec<_> = sites.iter().filter_map(|(id, site)| Some((*id, site.conflict()?.clone()))).collect();
        let site = if index < goal.replicas { sites.pop() } else { None };
        for (_, other) in sites {
            match other {
                Own::Made(live) | Own::Adopted(live) => self.observed.surplus.push((index, live)),
                Own::Unsettled => self.observed.unsettled = true,
                _ => {}
            }
        }
        let Some((_, site)) = site else { return Ok(()) };

        let position = fallback::position(goal, site.ours_or_offered(), &notes);
        let choice = goal.choice(position);
        let Some(offer) = self.observed.offers.get(position).cloned() else { return Ok(()) };
        let offer = self.observed.disks.narrow(offer, goal, choice, index);
        let compared = site.ours_or_offered().filter(|_| !self.ctx.cache().is_offline());
        let live = site.ours_or_offered();
        let is_between_groups = live.is_none_or(|live| live.health == Health::Draining);
        let run_end = (live.map_or(notes.run_ends, |live| live.run_end(&notes)))
            .or_else(|| self.rests.end(index).filter(|_| is_between_groups && !input.stored.discovered));
        let remainder = Remainder::of(input, choice, live, &notes, run_end);
        let finished = live.map_or(notes.finished, |live| live.health == Health::Finished)
            || (matches!(remainder, Remainder::Nothing(_)) && live.is_none_or(|live| live.vm_count() == 0));
        let (next_id, ask) = (goal.group_id(&choice.scope, index), Ask::new(&goal.shape, goal.shape.hosts()));
        let pending = offer
            .supply
            .as_ref()
            .and_then(|it| PendingReplica::new(it, &next_id, ask, &input.state().placement_state(index)));
        let terms =
            offer::terms_for_new_group(choice, pending.as_ref(), site.ours_or_offered().map(|live| &live.terms));
        // Nothing is given up for a name that is someone else's.
        let terms = taken.into_iter().find(|(id, _)| **id == next_id).map_or(terms, |(_, conflict)| Err(conflict));
        let whole = self.blueprint(position, choice, &offer, terms)?;
        let whole_template = whole.as_ref().ok().map(|blueprint| blueprint.template.id.clone());
        let blueprint = match (remainder, choice.run_length(), &whole_template) {
            (Remainder::Left { end, length }, Some(whole), Some(id)) => {
                let rest = Rest { replica: index, end, whole, whole_template: id.name().to_owned() };
                self.draw(choice, &offer, &Terms::FlexStart(self.rests.length(&rest, length)), Some(&rest))?
            }
            _ => whole,
        };
        // The template for the rest of a run stands for the one that it was made in place of.
        let next_template = whole_template.as_ref().map(|id| match live.and_then(|it| Some((it, it.rest.as_ref()?))) {
            Some((live, rest)) if rest.whole_template == id.name() => &live.template_id,
            _ => id,
        });
        let replica = Replica {
            index,
            position,
            next_id,
            pending,
            differences: compared
                .map(|live| compare::differences(&input.object.spec, goal, choice, &offer, live, next_template))
                .unwrap_or_default(),
            replaceable: false,
            done: finished && matches!(choice.source, Ok(Source::FlexStart { renew: false, .. })),
            blueprint,
            whole_template,
            run_end,
            remainder,
            offer,
            site,
        };
        self.observed.replicas.push(replica);
        Ok(())
    }

    fn site(&self, id: &ResourceId, notes: &Notes) -> Result<Own<Live>, Halt> {
        let group = self.ctx.own::<InstanceGroupManager>(id)?;
        let made = matches!(group, Own::Made(_));
        group.try_map(|group| Live::observe(self.input, self.goal, (id, &group), made, notes, self.ctx))
    }

    fn blueprint(
        &mut self,
        position: usize,
        choice: &Choice,
        offer: &Offer,
        terms: Result<Terms, Blocker>,
    ) -> Result<Drawn, Halt> {
        let key = match terms {
            Ok(terms) => (position, terms),
            Err(blocker) => return Ok(Err(blocker)),
        };
        if let Some((_, drawn)) = self.blueprints.iter().find(|(drawn_for, _)| *drawn_for == key) {
            return Ok(drawn.clone());
        }
        let drawn = self.draw(choice, offer, &key.1, None)?;
        self.blueprints.push((key, drawn.clone()));
        Ok(drawn)
    }

    fn draw(&self, choice: &Choice, offer: &Offer, terms: &Terms, rest: Option<&Rest>) -> Result<Drawn, Halt> {
        let draft = Draft { input: self.input, goal: self.goal, choice, offer, terms, rest, known: &self.survey.parts };
        Ok(Halt::tolerate(draft.observe(self.ctx))?.map(Arc::new))
    }
}
