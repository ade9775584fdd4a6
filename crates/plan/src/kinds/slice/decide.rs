//! The decision for the whole object: each replica's step, and the removal of what no replica needs.

use std::collections::BTreeSet;

use slicekeeper_api::TpuSlice;
use slicekeeper_wire::{ResourceId, Write};

use super::disks;
use super::goal::Goal;
use super::health::Health;
use super::life::Life;
use super::live::Live;
use super::observe::Observed;
use super::state::{Notes, State};
use super::status::{self, Standing};
use crate::reconcile::{ClaimIndex, Decision, Input, Outcome, Own, Purpose};

pub(super) fn decide(
    input: &Input<TpuSlice>,
    goal: &Goal,
    observed: &Observed,
    claim_index: &dyn ClaimIndex,
) -> Decision<TpuSlice> {
    let mut decision = Decision::new(input, Outcome::Ready(String::new()));
    decision.state = State::default();
    let queues: Vec<_> =
        observed.offers.iter().map(|offer| Some(offer.supply.as_ref()?.queue(claim_index, input.now))).collect();

    let mut standings = Vec::new();
    for replica in &observed.replicas {
        let queue = queues.get(replica.position).and_then(Option::as_ref);
        let mut notes =
            Notes { choice: replica.position, run_ends: replica.run_end, ..Notes::recall(input, replica.index) };
        let waited_since = notes.waiting_since.take();
        let mut life = Life {
            input,
            goal,
            observed,
            replica,
            queue,
            claim_index,
            placement_state: input.state().placement_state(replica.index),
            decision: &mut decision,
            notes,
            waited_since,
            edit_waits: None,
        };
        let (slice_state, outcome) = life.advance();
        let Life { notes, placement_state, edit_waits, .. } = life;
        let place = queue.and_then(|queue| queue.place(&replica.next_id));
        standings.push(Standing {
            replica,
            state: slice_state,
            outcome,
            place,
            edit_waits,
            // As it is on record: the repair that this reconcile decides on may yet be held back.
            repairs: input.state().of(replica.index).repairs,
            run_end: notes.run_ends,
        });
        decision.state.keep(replica.index, notes);
        decision.state.seats.extend((!placement_state.is_empty()).then_some((replica.index, placement_state)));
    }

    let leaving = remove_surplus(goal, observed, &mut decision);
    remove_unused_parts(observed, &mut decision);
    remember_ends(input, observed, &mut decision.state);
    let outcomes = standings.iter().map(|standing| standing.outcome.clone()).chain(leaving);
    decision.outcome = match Outcome::worst(outcomes) {
        Some(Outcome::Ready(_)) | None => Outcome::Ready(status::ready_message(goal)),
        Some(outcome) => outcome,
    };
    if let Some(obstacle) = disks::add_steps(input, goal, observed, &mut decision) {
        decision.outcome = Outcome::Blocked(obstacle);
    }
    status::report(input, goal, observed, &standings, &queues, &mut decision);
    disks::report(input, goal, observed, &mut decision);
    decision
}

/// Scaling down deletes groups, highest index first. An adopted one is only emptied, since it is not ours to delete.
fn remove_surplus(goal: &Goal, observed: &Observed, decision: &mut Decision<TpuSlice>) -> Option<Outcome> {
    let mut leaving: Option<&Live> = None;
    for (index, live) in observed.surplus.iter().rev() {
        let name = live.id.name();
        if *index < goal.replicas && live.vm_count() > 0 {
            decision.warnings.push(format!("{} is a second group for replica {index}; delete one of the two", live.id));
            continue;
        }
        if live.made {
            decision.step(Purpose::Release, Write::delete(&live.id), format!("deleting group {name}"));
        } else {
            if *index >= goal.replicas {
                decision.state.keep(*index, Notes { emptied: true, ..Notes::default() });
            }
            if live.group.size() > 0 {
                decision.step(Purpose::Release, Write::resize_group(&live.id, 0), format!("emptying group {name}"));
            } else if live.health != Health::Draining {
                continue;
            }
        }
        leaving = leaving.or(Some(live));
    }
    leaving.map(|live| Outcome::Working(format!("releasing {}", live.id.name())))
}

fn remove_unused_parts(observed: &Observed, decision: &mut Decision<TpuSlice>) {
    let mut used: BTreeSet<&ResourceId> = BTreeSet::new();
    used.extend(observed.groups().flat_map(|live| [&live.template_id].into_iter().chain(&live.policy_id)));
    for replica in &observed.replicas {
        used.extend(&replica.whole_template);
        match (&replica.blueprint, &replica.site) {
            // There is no telling what these need.
            (Err(_), _) | (_, Own::Unsettled) => return,
            (Ok(blueprint), _) => used.extend(blueprint.parts().map(|part| &part.id)),
        }
    }
    for id in observed.parts.iter().filter(|id| !used.contains(id) && !observed.unsettled) {
        decision.step(Purpose::Release, Write::delete(id), format!("deleting {id}, which no slice uses"));
    }
}

fn remember_ends(input: &Input<TpuSlice>, observed: &Observed, state: &mut State) {
    let offered = observed.offers.iter().flat_map(|offer| &offer.supply);
    for supply in offered.chain(observed.groups().flat_map(|live| &live.supply)) {
        let remembered = input.state().ends.get(&supply.id).copied().filter(|_| supply.reservation().is_none());
        state.ends.extend(supply.end().or(remembered).map(|end| (supply.id.clone(), end)));
    }
}
