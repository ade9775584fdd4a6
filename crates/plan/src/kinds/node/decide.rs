//! The next move for a node, and where that leaves it.

use slicekeeper_api::{Cause, ConditionType, TpuNode};
use slicekeeper_wire::tpu::NodeState;
use slicekeeper_wire::{Collection, Labels, Verb, Write, last_segment};

use super::course::{Course, Grounds};
use super::goal::Goal;
use super::live::{self, Live};
use super::observe::Observed;
use super::order::Order;
use super::settings::Inherited;
use super::stage::Stage;
use super::state::{Run, State};
use super::{requests, status};
use crate::consumer::time_left;
use crate::reconcile::{Blocker, ClaimIndex, Condition, Decision, Event, Input, Outcome, Purpose, Removal};

pub(super) fn decide(
    input: &Input<TpuNode>,
    goal: &Goal,
    observed: &Observed,
    claim_index: &dyn ClaimIndex,
) -> Decision<TpuNode> {
    let decision = Decision::new(input, Outcome::Working(format!("creating {}", goal.id.name())));
    let mut turn = Turn { input, goal, observed, decision };
    turn.decision.status = status::of(input, goal, observed);
    match &observed.live {
        Some(live) if observed.adoptable => turn.adopt(live),
        _ => turn.follow(Course::choose(input, goal, observed), claim_index),
    }
    status::explain(input, goal, observed, &mut turn.decision);
    turn.decision
}

struct Turn<'a> {
    input: &'a Input<'a, TpuNode>,
    goal: &'a Goal,
    observed: &'a Observed,
    decision: Decision<TpuNode>,
}

impl Turn<'_> {
    /// Nothing is written until the adoption is on record.
    fn adopt(&mut self, live: &Live) {
        let request = live.nodes.first().filter(|node| live.request.is_none() && !node.queued_resource.is_empty());
        self.decision.outcome = match (request, &self.goal.wanted) {
            (Some(node), _) => {
                let request = last_segment(&node.queued_resource);
                let message = format!("{} belongs to the queued resource {request}", live.id);
                let remedy = format!("adopt that in an object with resourceName: {request} and queued");
                Outcome::Blocked(Blocker::new(Cause::AdoptionMismatch, message).remedy(remedy))
            }
            (_, Err(blocker)) => Outcome::Blocked(blocker.clone()),
            _ if !self.observed.differences.is_empty() => {
                Outcome::Blocked(self.observed.differences.against_adoption(&live.id))
            }
            _ => {
                self.decision.adopt(&live.id);
                self.decision.wake_at(self.input.now);
                Outcome::Working(format!("adopting {}", live.id.name()))
            }
        };
    }

    fn follow(&mut self, course: Course, claim_index: &dyn ClaimIndex) {
        self.decision.state.managed.extend(self.goal.settings.paths.iter().cloned());
        self.decision.state.run_ends = self.observed.run_end;
        if let Some(live) = &self.observed.live {
            self.take_note(live);
        }
        match course {
            Course::Keep => self.keep(),
            Course::Stop(blocker) => self.stop(blocker),
            Course::Pause(_, fault, due) => {
                self.decision.outcome = self.troubled(fault.remedy(format!("wait: it is asked for again at {due}")));
                self.decision.wake_at(due);
            }
            Course::Build(order, grounds) => match self.turn(order, &grounds, claim_index) {
                Ok(()) => self.build(order, grounds),
                Err(blocker) => self.stop(blocker),
            },
        }
        self.explain_refusal();
    }

    fn take_note(&mut self, live: &Live) {
        let state = &mut self.decision.state;
        if live.was_granted() {
            state.ran = Some(if live.build.purchase.is_flex_start() { Run::FlexStart } else { Run::Unlimited });
        }
        let start = live.request.as_ref().and_then(|request| live::window(request)[0]);
        start.into_iter().filter(|start| *start > self.input.now).for_each(|start| self.decision.wake_at(start));
        self.decision.outcome = match &live.stage {
            Stage::Running => Outcome::Ready(status::running(live)),
            Stage::Arriving(doing) | Stage::Leaving(doing) => Outcome::Working(doing.clone()),
            Stage::Ailing(fault) => Outcome::Degraded(fault.clone()),
            Stage::Waiting(blocker) | Stage::Failed(blocker) | Stage::Lost(blocker) => self.troubled(blocker.clone()),
        };
    }

    fn keep(&mut self) {
        let Some(live) = self.observed.live.as_ref().filter(|live| !matches!(live.stage, Stage::Leaving(_))) else {
            return;
        };
        // Our delete may not show yet.
        if self.input.operations.running.get(&live.id) == Some(&Verb::Delete) {
            self.decision.outcome = Outcome::Working(format!("deleting {}", live.id.name()));
            return;
        }
        let state = &mut self.decision.state;
        (state.promised, state.condemned) = (None, false);
        if live.stage == Stage::Running {
            let (repairs, reset) = state.repairs.on_health(self.input.now);
            let State { ran, run_ends, managed, .. } = std::mem::take(state);
            *state = State { repairs, ran, run_ends, managed, ..State::default() };
            reset.into_iter().for_each(|time| self.decision.wake_at(time));
        }
        self.update_in_place(live);
    }

    fn update_in_place(&mut self, live: &Live) {
        let (settings, nodes) = (&self.goal.settings, Collection::tpu_nodes(&self.input.project, &live.build.zone));
        for node in live.nodes.iter().filter(|node| node.state == NodeState::Ready) {
            let is_noted = node.labels.contains_key(requests::BUILD_LABEL);
            let build = self.goal.build().filter(|_| !is_noted && self.observed.differences.is_empty());
            let marks = if self.observed.made { requests::own_labels(self.input, build) } else { Labels::new() };
            if let Some(update) = settings.update(node, &self.decision.state.managed, &marks) {
                let id = nodes.id(last_segment(&node.name));
                let note = format!("updating node {}", id.name());
                self.decision.step(Purpose::Acquire, Write::patch_tpu_node(&id, &update), note);
            }
        }
        if live.stage == Stage::Running && self.decision.steps.is_empty() && settings.metadata.is_ok() {
            self.decision.state.managed.clone_from(&settings.paths);
        }
    }

    /// Hardware that runs goes on running when an edit cannot be built.
    fn stop(&mut self, blocker: Blocker) {
        match &self.observed.live {
            Some(live) if matches!(live.stage, Stage::Running | Stage::Ailing(_)) => {
                let message = format!("{} cannot be applied: {}", self.observed.differences, blocker.message);
                self.decision
                    .conditions
                    .push(Condition::fails(ConditionType::UpToDate, blocker.cause, message).warning());
                self.keep();
            }
            _ => {
                // A rebuild keeps its chips through what may pass in a moment.
                let passing = blocker.is_passing() || blocker.cause == Cause::ReferenceNotFound;
                let rebuilding = self.observed.live.is_none() || self.input.state().condemned;
                self.decision.state.promised.take_if(|_| !(passing && rebuilding));
                self.decision.outcome = Outcome::Blocked(blocker);
            }
        }
    }

    /// The chips of a repair were never anyone else's.
    fn turn(&mut self, order: &Order, grounds: &Grounds, claim_index: &dyn ClaimIndex) -> Result<(), Blocker> {
        let queues = !matches!(grounds, Grounds::Repair(..)) && !self.input.state().is_promised(&order.build);
        let Some(supply) = order.supply.as_ref().filter(|_| queues) else { return Ok(()) };
        let queue = supply.queue(claim_index, self.input.now);
        self.decision.status.queue_position = queue.place(&order.id);
        queue.turn(&order.id)
    }

    fn build(&mut self, order: &Order, grounds: Grounds) {
        let name = order.id.name();
        let state = &mut self.decision.state;
        state.promised = Some(order.build.digest());
        let (why, fault) = match grounds {
            Grounds::Absent => (None, None),
            Grounds::Edit | Grounds::Renewal => {
                (state.repairing, state.restoring) = (false, None);
                // An edit of a run that was cut short buys no more than its repair would.
                let runs = self.observed.live.as_ref().is_some_and(|live| live.was_granted() && !live.is_dead());
                state.run_ends.take_if(|_| runs || matches!(grounds, Grounds::Renewal));
                (
                    Some(if matches!(grounds, Grounds::Edit) { "to apply an edit" } else { "to ask for another run" }),
                    None,
                )
            }
            Grounds::Retry(failure, retries) => {
                state.retries = retries;
                (Some("to free its quota and ask again"), Some(failure))
            }
            Grounds::Repair(fault, repairs) => {
                (state.repairs, state.repairing) = (repairs, true);
                state.restoring = self.observed.former.as_ref().map(|former| Box::new(former.build.clone()));
                (Some("to replace it"), Some(fault))
            }
        };
        let repair = match self.restores(order) {
            true => Some(Purpose::Repair),
            false => self.decision.state.repairing.then_some(Purpose::Rebuild),
        };
        let doing = match &self.observed.live {
            Some(live) => {
                let state = &mut self.decision.state;
                // The first reading is the best: once its nodes are gone, a request shows only what it asked for.
                let inherited = live.sample().map(|node| Inherited::from(node, &state.managed));
                state.inherited = state.inherited.take().or(inherited);
                state.condemned = true;
                let note = format!("deleting {} {}", live.id.name(), why.unwrap_or_default());
                if let Removal::Send(write) = requests::remove(live) {
                    self.decision.step(repair.unwrap_or(Purpose::Replace), write, &note);
                }
                note
            }
            None => {
                (self.decision.state.condemned, self.decision.state.ran) = (false, None);
                let note = format!("creating {name}, {} x {}", order.build.node_count(), order.build.accelerator_type);
                let State { inherited, run_ends, .. } = &self.decision.state;
                let left = run_ends.and_then(|end| time_left(end, self.input.now));
                let write = requests::create(self.input, order, &self.goal.settings.with(inherited.as_ref()), left);
                self.decision.step(repair.unwrap_or(Purpose::Acquire), write, note);
                format!("creating {name}")
            }
        };
        self.decision.events.extend(fault.iter().map(|fault| Event::warning(fault.cause, &fault.message)));
        // While the object is suspended, a node that runs goes on running.
        if !(self.input.object.spec.cloud.suspend && self.decision.outcome.is_ready()) {
            self.decision.outcome = fault.map_or(Outcome::Working(doing), |fault| self.troubled(fault));
        }
    }

    /// Whether an order brings back just what ran before, as the status, which users cannot edit, has it.
    fn restores(&self, order: &Order) -> bool {
        self.decision.state.repairing
            && !order.build.purchase.is_flex_start()
            && self.decision.status.granted_build == Some(order.build.digest())
    }

    fn troubled(&self, blocker: Blocker) -> Outcome {
        let state = &self.decision.state;
        if state.repairing || state.ran.is_some() { Outcome::Degraded(blocker) } else { Outcome::Blocked(blocker) }
    }

    /// Google's refusal of the last create stays the reason through the next tries, read in the light of the spec.
    fn explain_refusal(&mut self) {
        let Ok(order) = self.observed.next() else { return };
        let trying = self.observed.live.is_none() || self.input.is_changing(&order.id);
        let failure = self.input.failure(&order.id).filter(|failure| failure.verb == Verb::Create && trying);
        if let (Some(failure), Outcome::Working(_)) = (failure, &self.decision.outcome) {
            self.decision.outcome = self.troubled(order.build.purchase.explain(failure.blocker(&order.id)));
        }
    }
}
