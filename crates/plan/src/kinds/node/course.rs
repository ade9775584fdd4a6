//! Whether to ask Google for hardware, and on what grounds.

use jiff::Timestamp;
use slicekeeper_api::{Cause, Repair, TpuNode};

use super::goal::Goal;
use super::live::Live;
use super::observe::Observed;
use super::order::Order;
use super::stage::Stage;
use super::state::Run;
use crate::capacity::Source;
use crate::consumer::{Repairs, Rollout, Verdict, time_left};
use crate::reconcile::{Blocker, Input};

pub(super) enum Course<'a> {
    /// What exists stays.
    Keep,
    /// Delete what exists, if anything does, and then ask for this.
    Build(&'a Order, Grounds),
    /// The same, after a pause.
    Pause(&'a Order, Blocker, Timestamp),
    /// Nothing is asked for.
    Stop(Blocker),
}

pub(super) enum Grounds {
    /// Nothing exists.
    Absent,
    Edit,
    /// A flex-start run has ended, and the spec asks for more.
    Renewal,
    /// Hardware was lost. With the count that includes this repair.
    Repair(Blocker, Repairs),
    /// Google failed the request. With the count that includes this try.
    Retry(Blocker, Repairs),
}

impl<'a> Course<'a> {
    pub(super) fn choose(input: &Input<TpuNode>, goal: &Goal, observed: &'a Observed) -> Self {
        let is_spent = observed.run_end.is_some_and(|end| time_left(end, input.now).is_none());
        let has_nothing = observed.live.as_ref().is_none_or(Live::is_dead);
        match Self::by_stage(input, goal, observed) {
            // The run can end while its repair is under way.
            Self::Build(..) | Self::Pause(..) if is_spent && has_nothing => {
                Self::after_run(goal, observed, finished(goal.id.name()))
            }
            course => course,
        }
    }

    fn by_stage(input: &Input<TpuNode>, goal: &Goal, observed: &'a Observed) -> Self {
        let state = input.state();
        let has_time_left = observed.run_end.is_some_and(|end| time_left(end, input.now).is_some());
        let edit = || Self::build(observed.wanted.as_ref(), Grounds::Edit);
        let may_edit = |empty: bool| {
            !observed.differences.is_empty() && Rollout::new(goal.update_policy, false).may_replace(empty)
        };
        let empty = observed.former.is_none();
        let Some(live) = &observed.live else {
            let vanished = Blocker::new(Cause::NotFound, format!("{} has been deleted", goal.id.name()));
            return match state.ran.filter(|_| !state.condemned) {
                _ if observed.unsettled => Self::Keep,
                Some(Run::FlexStart) if !has_time_left => Self::after_run(goal, observed, finished(goal.id.name())),
                Some(_) => Self::repair(input, observed, &vanished),
                None => Self::build(observed.next(), Grounds::Absent),
            };
        };
        match &live.stage {
            Stage::Arriving(_) | Stage::Leaving(_) => Self::Keep,
            Stage::Running | Stage::Ailing(_) if may_edit(false) => edit(),
            Stage::Lost(fault) if live.build.purchase.is_flex_start() && !state.condemned && !has_time_left => {
                Self::after_run(
                    goal,
                    observed,
                    if live.nodes.is_empty() { finished(live.id.name()) } else { fault.clone() },
                )
            }
            Stage::Waiting(_) | Stage::Failed(_) | Stage::Lost(_) if may_edit(empty) => edit(),
            Stage::Lost(fault) => match Self::repair(input, observed, fault) {
                // With no repair to come, it is empty for good.
                Self::Stop(_) if may_edit(true) && observed.next().is_ok_and(|order| order.check.is_ok()) => edit(),
                course => course,
            },
            Stage::Failed(failure) if failure.cause.needs_edit() => Self::Stop(failure.clone()),
            Stage::Failed(failure) => {
                // Capacity and quota can come at any time, so there is no last try.
                let spec =
                    Repair { max_attempts: Some(u32::MAX), ..input.object.spec.repair.clone().unwrap_or_default() };
                Self::again(input, observed, failure, state.retries, Some(&spec), Grounds::Retry)
            }
            Stage::Running | Stage::Ailing(_) | Stage::Waiting(_) => Self::Keep,
        }
    }

    fn build(order: Result<&'a Order, &Blocker>, grounds: Grounds) -> Self {
        match order.and_then(|order| order.check.as_ref().map(|()| order)) {
            Ok(order) => Self::Build(order, grounds),
            Err(blocker) => Self::Stop(blocker.clone()),
        }
    }

    /// Another run costs money, so only `renew`, or another way to buy, asks for one.
    fn after_run(goal: &Goal, observed: &'a Observed, end: Blocker) -> Self {
        match goal.source() {
            Some(Source::FlexStart { renew: false, .. }) => {
                Self::Stop(end.remedy("set capacity.flexStart.renew, or re-create the object, to buy another run"))
            }
            _ => Self::build(observed.wanted.as_ref(), Grounds::Renewal),
        }
    }

    fn repair(input: &Input<TpuNode>, observed: &'a Observed, fault: &Blocker) -> Self {
        Self::again(input, observed, fault, input.state().repairs, input.object.spec.repair.as_ref(), Grounds::Repair)
    }

    fn again(
        input: &Input<TpuNode>,
        observed: &'a Observed,
        fault: &Blocker,
        so_far: Repairs,
        budget: Option<&Repair>,
        grounds: fn(Blocker, Repairs) -> Grounds,
    ) -> Self {
        let verdict =
            if input.state().condemned { Verdict::Rebuild(so_far) } else { so_far.on_fault(budget, fault, input.now) };
        match verdict {
            Verdict::Rebuild(count) => Self::build(observed.next(), grounds(fault.clone(), count)),
            Verdict::WaitUntil(due) => match Self::build(observed.next(), Grounds::Absent) {
                Self::Build(order, _) => Self::Pause(order, fault.clone(), due),
                stop => stop,
            },
            Verdict::Refused(blocker) => Self::Stop(blocker),
        }
    }
}

fn finished(name: &str) -> Blocker {
    Blocker::new(Cause::RunFinished, format!("the flex-start run of {name} has ended"))
}
