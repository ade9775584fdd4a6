//! The end of a node's flex-start run. A request that replaces a lost one is only for the time until then.

use jiff::Timestamp;
use slicekeeper_api::{ConditionType, TpuNode};

use super::live::{self, Live};
use crate::reconcile::{Input, in_seconds};

/// The end of the run that is under way, or that was cut short.
pub(super) fn run_end(input: &Input<TpuNode>, live: Option<&Live>) -> Option<Timestamp> {
    let status = input.object.status.as_ref();
    let reported = status.filter(|_| !input.stored.discovered).and_then(|status| status.run_end_time);
    let known = input.state().run_ends.or(reported);
    // What we are deleting tells nothing of the next run, and a run that was reported as finished stays so.
    let is_past = input.state().condemned || status.is_some_and(|it| it.summary.is_true(ConditionType::Finished));
    let Some(live) = live.filter(|live| live.was_granted() && !is_past) else { return known };
    let request = live.request.as_ref().filter(|_| live.build.purchase.is_flex_start())?;
    let end_from = |start: Option<Timestamp>| start?.checked_add(live::run_length(request)?.0).ok();
    let ends =
        live.nodes.iter().filter_map(|it| it.scheduling_config.termination_timestamp.or(end_from(it.create_time)));
    // With nothing to tell when the nodes were granted, they are taken to be as old as the request, which buys the least.
    ends.min().or(known).or(end_from(request.create_time)).map(in_seconds)
}
