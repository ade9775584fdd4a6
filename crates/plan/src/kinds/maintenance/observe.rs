//! The stage of each sub-block that a rollout covers.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use slicekeeper_api::{Cause, ReservationMaintenance, WhenBusy};
use slicekeeper_wire::{Collection, Operation};

use super::state::State;
use crate::allocation::placement::{Layout, Part, SubBlock};
use crate::kinds::one_shot::Target;
use crate::model::{Blocker, Halt};
use crate::reconcile::{Context, Input};

/// How long a request that Google has accepted counts as on its way, even if it is not ours or the time is up.
pub(super) const LAG: SignedDuration = SignedDuration::from_mins(30);
/// The degraded sub-blocks whose operations one reconcile looks up.
const MOST_INQUIRIES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Due,
    /// Closed, and its operations show no request.
    Closing,
    Sent,
    Ongoing,
    Done,
}

pub struct Observed {
    pub(super) layout: Arc<Layout>,
    /// By index in the layout.
    stages: Vec<(usize, Stage)>,
    /// The state, with what this reconcile has learnt.
    pub(super) state: State,
    /// Degraded since their maintenance.
    pub(super) unhealthy: Vec<Part>,
    /// Some degraded sub-blocks have yet to be looked into.
    pub(super) inquiring: bool,
    /// Google has turned down a request for a reason that will not pass.
    pub(super) refusal: Option<Blocker>,
}

impl Observed {
    pub(super) fn read(input: &Input<ReservationMaintenance>, target: &Target, ctx: &Context) -> Result<Self, Halt> {
        let layout = target.layout::<ReservationMaintenance>(ctx)?;
        let covered = covered(input, &layout)?;
        let mut state = input.state().clone();
        if !input.stored.discovered {
            let reported = input.object.status.iter().flat_map(|status| &status.in_progress);
            let named = |name: &String| covered.iter().find(|(_, it)| it.id.name() == name);
            state.closed.extend(reported.filter_map(named).map(|(_, it)| (it.part.clone(), window(it))));
        }
        // Every list of operations is asked for before the first can halt the reconcile.
        let stages: Vec<_> = covered.iter().map(|(at, it)| Ok((*at, stage(input, &state, it, ctx)?))).collect();
        let stages = stages.into_iter().collect::<Result<_, Halt>>()?;
        let mut observed =
            Self { layout: layout.clone(), stages, state, unhealthy: Vec::new(), inquiring: false, refusal: None };
        observed.settle();
        observed.inquire(ctx)?;
        let unsent = || observed.at(Stage::Due).chain(observed.at(Stage::Closing));
        let failures = unsent().filter_map(|it| Some(input.failure(&it.id)?.blocker(&it.id)));
        let refusal = failures.filter(|it| !it.is_passing()).last();
        Ok(Self { refusal, ..observed })
    }

    pub(super) fn stages(&self) -> impl Iterator<Item = (&SubBlock, Stage)> {
        self.stages.iter().filter_map(|(at, stage)| Some((self.layout.sub_blocks.get(*at)?, *stage)))
    }

    pub(super) fn at(&self, wanted: Stage) -> impl Iterator<Item = &SubBlock> {
        self.stages().filter(move |(_, stage)| *stage == wanted).map(|(it, _)| it)
    }

    /// Whether further sub-blocks may be started.
    pub(super) fn goes_on(&self, input: &Input<ReservationMaintenance>) -> bool {
        let spec = &input.object.spec;
        let is_time = spec.not_before.is_none_or(|start| start <= input.now) && input.now < spec.not_after;
        is_time && input.may_acquire() && self.unhealthy.is_empty() && !self.inquiring
    }

    /// Nobody is taken down for a request that Google refuses.
    pub(super) fn may_evict(&self, input: &Input<ReservationMaintenance>) -> bool {
        input.object.spec.when_busy == Some(WhenBusy::Evict) && self.refusal.is_none()
    }

    fn settle(&mut self) {
        let done: BTreeSet<_> = self.at(Stage::Done).map(|it| it.part.clone()).collect();
        for (part, _) in self.state.closed.extract_if(.., |(part, _)| done.contains(part)) {
            self.state.maintained.add(&part);
        }
    }

    /// Where the state does not say whether a degraded sub-block was maintained, its operations do.
    fn inquire(&mut self, ctx: &Context) -> Result<(), Halt> {
        let mut state = self.state.clone();
        let suspects: Vec<_> = self.at(Stage::Done).filter(|it| it.degraded && !state.excused.has(&it.part)).collect();
        let unknown: Vec<_> = suspects.iter().filter(|it| !state.maintained.has(&it.part)).collect();
        let asked: Vec<_> = unknown.iter().take(MOST_INQUIRIES).map(|it| (it, requests(it, ctx))).collect();
        for (it, requests) in asked {
            if requests?.is_empty() { &mut state.excused } else { &mut state.maintained }.add(&it.part);
        }
        let unhealthy = suspects.iter().filter(|it| state.maintained.has(&it.part)).map(|it| it.part.clone()).collect();
        (self.inquiring, self.unhealthy, self.state) = (unknown.len() > MOST_INQUIRIES, unhealthy, state);
        Ok(())
    }
}

/// The sub-blocks that the spec names, with their indexes.
fn covered<'a>(
    input: &Input<ReservationMaintenance>,
    layout: &'a Layout,
) -> Result<Vec<(usize, &'a SubBlock)>, Blocker> {
    let (spec, reservation) = (&input.object.spec, layout.reservation.name());
    let (block, mut named) = (Part { block: spec.block.clone(), sub_block: None }, BTreeSet::new());
    named.extend(spec.sub_blocks.iter().map(String::as_str));
    let is_covered = |it: &SubBlock| block.contains(&it.part) && (named.is_empty() || named.contains(it.id.name()));
    let covered: Vec<_> = layout.sub_blocks.iter().enumerate().filter(|(_, it)| is_covered(it)).collect();
    covered.iter().for_each(|(_, it)| _ = named.remove(it.id.name()));
    let missing = |what: String| {
        Err(Blocker::new(Cause::NotFound, what).remedy("create a new object with the names that Google lists"))
    };
    match (&spec.block, named.first()) {
        _ if layout.sub_blocks.is_empty() => {
            Err(Blocker::new(Cause::ReservationNotReady, format!("{reservation} has no sub-blocks yet")))
        }
        (Some(name), _) if layout.within(&block).is_empty() => missing(format!("{reservation} has no block {name}")),
        (block, Some(name)) => missing(format!("{} has no sub-block {name}", block.as_deref().unwrap_or(reservation))),
        _ => Ok(covered),
    }
}

pub(super) fn window(sub_block: &SubBlock) -> Option<Timestamp> {
    sub_block.maintenance?.start
}

fn stage(input: &Input<ReservationMaintenance>, state: &State, it: &SubBlock, ctx: &Context) -> Result<Stage, Halt> {
    let announced = match (it.maintenance, state.closed.iter().find(|(part, _)| *part == it.part)) {
        (None, _) => return Ok(Stage::Done),
        (Some(maintenance), _) if maintenance.ongoing => return Ok(Stage::Ongoing),
        _ if input.is_changing(&it.id) || input.operations.unknown.contains(&it.id) => return Ok(Stage::Sent),
        (_, None) => return Ok(if state.maintained.has(&it.part) { Stage::Done } else { Stage::Due }),
        (_, Some((_, announced))) => *announced,
    };
    let Some(last) = requests(it, ctx)?.into_iter().max_by_key(|it| it.started) else { return Ok(Stage::Closing) };
    let sent = last.started.unwrap_or(input.now);
    let began = input.object.spec.not_before.or(input.object.status.as_ref().and_then(|status| status.start_time));
    let is_ours = began.is_some_and(|began| began <= sent);
    Ok(match (last.done, input.now.duration_since(sent) < LAG) {
        (true, _) if is_ours && window(it) != announced => Stage::Done,
        (false, _) | (_, true) => Stage::Sent,
        // Google has accepted it and not begun. Its hosts stay closed for as long as the spec allows.
        _ if is_ours && input.now < input.object.spec.not_after => Stage::Sent,
        _ => Stage::Closing,
    })
}

/// The requests for maintenance that Google has accepted, and still remembers.
fn requests(sub_block: &SubBlock, ctx: &Context) -> Result<Vec<Operation>, Halt> {
    let mut operations = ctx.list::<Operation>(&Collection::operations_on(&sub_block.id))?;
    operations.retain(|it| it.error.is_none() && it.operation_type.to_ascii_lowercase().contains("performmaintenance"));
    Ok(operations)
}
