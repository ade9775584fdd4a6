//! One reconcile over one object: plan, confirm, store the state, send, report.

use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::ObjectRef;
use slicekeeper_api::{Cause, ConditionStatus, ConditionType, names};
use slicekeeper_gcp::Environment;
use slicekeeper_plan::reconcile::{
    self as plan, Blocker, Event, Input, Intent, ObjectKey, Operations, Plan, Purpose, Reconciler, Step, StoredState,
    Succession,
};
use tokio::time::Instant;

use super::reread::{Confirmed, Verdict};
use super::store::ObjectWriter;
use super::{Controller, ObjectState, audit, backoff, deletion, permits, send, unstored};
use crate::observe::{Identity, Objects, PATIENCE, PollInterval, View};

/// A plan that still needs more proof after this many rounds is chasing a world in motion, and tries again later.
const MOST_REREADS: usize = 5;
const SOON: Duration = Duration::from_millis(200);
/// So that a timer does not fire a moment before the time that it waits for.
const TIMER_MARGIN: Duration = Duration::from_millis(20);

/// Returns how long until the next reconcile, if there is one to come without any change.
pub(super) async fn run<K: Reconciler>(
    controller: &Arc<Controller>,
    key: &ObjectKey,
    guarded: &DeserializeGuard<K>,
    objects: &Objects<K>,
) -> kube::Result<Option<Duration>> {
    let mut writer = ObjectWriter::<K>::new(controller, key, guarded.meta());
    if writer.is_outdated() || !controller.settings.leadership.holds() {
        return Ok(Some(Duration::from_secs(1)));
    }
    let object = match &guarded.0 {
        Ok(object) => object,
        // The parser's own words are left out, since they can quote a startup script.
        Err(_) => return refuse(controller, &mut writer, None, unreadable()).await,
    };
    if writer.is_released() {
        controller.forget(key);
        return Ok(None);
    }
    let unknown_writes_until = deletion::unknown_writes_until(controller, &writer);
    let (deletion, deletion_due) = deletion::of(controller, key, object).await;
    let asked_to_look = is_asked_to_look(object);
    let (mut confirmed, reading_since) = Confirmed::open(controller, key, asked_to_look);
    let search_round = controller.search_round();
    let state_may_be_old = controller.object_state(key).searched.is_due(writer.stored(), search_round) || asked_to_look;
    let mut knows_peers = false;
    for _ in 0..MOST_REREADS {
        let relatives = controller.relatives.of(object, objects);
        let relatives: Vec<_> = relatives.iter().filter_map(|it| it.0.as_ref().ok()).collect();
        let heir = plan::inherit(object, &relatives);
        writer.inherits = heir.is_some();
        let mut input = match Input::new(
            heir.as_ref().unwrap_or(object),
            &controller.settings.installation,
            controller.observer.now(),
        ) {
            Ok(input) => input,
            Err(blocker) => return refuse(controller, &mut writer, object.status(), blocker).await,
        };
        (input.succession, input.peers) = (Succession::of(input.object, &relatives), controller.peers.peers());
        (input.deletion, input.state_may_be_old) = (deletion.clone(), state_may_be_old);
        let refusal = unstored::recall(controller, &mut input, &writer);
        let (operations, unknown) = controller.object_state(key).writes.operations(&input.stored.writes, asked_to_look);
        input.operations = Operations { unstored: refusal, unknown_writes_until, ..operations };
        input.follows_start = !controller.object_state(key).recorded;
        let is_restored = |object_state: &ObjectState| {
            object_state.searched.is_edited || (object_state.recorded && !input.stored.discovered)
        };
        if is_restored(&controller.object_state(key)) {
            confirmed.reread_everything();
        }

        let (planned, reads, verdict) = {
            let caches = &mut *controller.observer.lock();
            // It may have gone while this reconcile waited, and what it posted now would never be taken down.
            if objects.get(&ObjectRef::from_obj(guarded)).is_none_or(|it| it.meta().uid != guarded.meta().uid) {
                return Ok(None);
            }
            let view = View::new(&controller.observer, caches, key);
            let mut planned = think(controller, &input, &view);
            let reads = view.into_reads();
            controller.observer.subscribe(caches, key, &reads, planned.interval());
            let verdict = match &planned {
                Thought::Planned(plan) => confirmed.judge(plan, &reads, caches, reading_since),
                _ => Verdict::Confirmed,
            };
            if let Verdict::Failed(failure) = &verdict {
                input.operations.unconfirmed = Some(failure.clone());
                planned = think(controller, &input, &View::new(&controller.observer, caches, key));
            }
            match (&planned, &verdict) {
                (Thought::Announced(entries), _) => caches.post(&input.claimant(), entries),
                (Thought::Planned(plan), Verdict::Confirmed | Verdict::Failed(_)) => {
                    caches.post(&input.claimant(), &plan.entries);
                }
                _ => {}
            }
            (planned, reads, verdict)
        };
        for intent in unknown {
            controller.spawn(send::settle(controller.clone(), key.clone(), reads.identity.clone(), intent));
        }
        match (planned, verdict) {
            (Thought::Waiting, _) => return Ok(deletion_due),
            (Thought::Announced(_), _) => {
                controller.initial_sync.answer(key, &controller.observer);
                return Ok(controller.initial_sync.is_over().then_some(Duration::ZERO));
            }
            (Thought::Planned(plan), _)
                if !knows_peers && (asked_to_look || plan.acts()) && controller.peers.is_worth_a_look() =>
            {
                controller.peers.refresh(controller).await;
                knows_peers = true;
            }
            (_, Verdict::Wait(left)) => return Ok(Some(left)),
            (_, Verdict::ReadAgain(grounds)) => match confirmed.read(controller, key, &reads.identity, grounds).await {
                Some(more) => confirmed = more,
                None => return Ok(Some(Duration::ZERO)),
            },
            (Thought::Planned(plan), Verdict::Confirmed | Verdict::Failed(_)) => {
                let has_searched = plan.discovered && state_may_be_old;
                let next = carry_out(controller, &input, *plan, &reads.identity, &mut writer).await?;
                // One more reconcile lets go of the lists of the whole project.
                let again = (has_searched && next != Some(Duration::ZERO))
                    .then(|| controller.object_state(key).searched.done(search_round))
                    .map(|()| SOON);
                return Ok([next, next_try(controller, &input), deletion_due, again].into_iter().flatten().min());
            }
        }
    }
    Ok(Some(SOON))
}

/// When a plan that was held back is tried again.
fn next_try<K: Reconciler>(controller: &Controller, input: &Input<K>) -> Option<Duration> {
    let mut object_states = controller.object_states.lock();
    let object_state = object_states.get_mut(&input.key)?;
    object_state.unconfirmed =
        if input.operations.unconfirmed.is_some() { object_state.unconfirmed.saturating_add(1) } else { 0 };
    let read = (object_state.unconfirmed > 0)
        .then(|| backoff(object_state.unconfirmed, PATIENCE, &controller.settings.environment));
    let unstored = object_state.unstored.as_ref().filter(|_| input.operations.unstored.is_some());
    let store = unstored.map(|it| it.retry_at.saturating_duration_since(Instant::now()));
    read.into_iter().chain(store).min()
}

enum Thought<K: Reconciler> {
    /// A read is on its way, and will wake the object.
    Waiting,
    Announced(Vec<plan::Entry>),
    Planned(Box<Plan<K>>),
}

impl<K: Reconciler> Thought<K> {
    fn interval(&self) -> PollInterval {
        match self {
            Self::Waiting => PollInterval::Unchanged,
            Self::Planned(plan) if !plan.at_rest => PollInterval::Fast,
            Self::Planned(_) | Self::Announced(_) => PollInterval::Slow,
        }
    }
}

fn think<K: Reconciler>(controller: &Controller, input: &Input<K>, view: &View) -> Thought<K> {
    let thought = if controller.initial_sync.is_over() {
        plan::plan(input, view, view).map(|plan| Thought::Planned(Box::new(plan)))
    } else {
        plan::announce(input, view, view).map(Thought::Announced)
    };
    thought.unwrap_or(Thought::Waiting)
}

async fn carry_out<K: Reconciler>(
    controller: &Arc<Controller>,
    input: &Input<'_, K>,
    plan: Plan<K>,
    identity: &Identity,
    writer: &mut ObjectWriter<'_, K>,
) -> kube::Result<Option<Duration>> {
    let Plan { mut stored, steps, mut status, transitions, mut events, wake_at, gone, left, at_rest, .. } = plan;
    let key = &input.key;
    if gone {
        controller.object_state(key).recorded = false;
        if let Err(error) = writer.release().await {
            let refusal = unstored::refusal(controller, writer, "cannot remove the finalizer", error)?;
            return refuse(controller, writer, input.object.status(), refusal).await.map(|_| Some(PATIENCE));
        }
        left.iter().for_each(|note| audit::left(key, note));
        writer.publish_new(events);
        return Ok(None);
    }

    let is_ready = K::summary_mut(&mut status).is_true(ConditionType::Ready);
    let permitted = permits::take(controller, key, identity, steps).await;
    let now = controller.observer.now();
    let sends: Vec<_> = {
        let writes = &mut controller.object_state(key).writes;
        writes.drop_settled(&mut stored.writes);
        if at_rest && is_ready {
            writes.rest();
        }
        permitted
            .into_iter()
            .map(|(step, permit)| (intend(&mut stored, &step, now, &controller.settings.environment), step, permit))
            .collect()
    };
    if !keep_record(controller, input, &stored, !sends.is_empty(), writer).await? {
        return Ok(Some(Duration::ZERO));
    }
    controller.object_state(key).recorded |= stored.discovered;
    for (intent, step, permit) in sends {
        controller.object_state(key).writes.start(&intent);
        if step.purpose == Purpose::Repair && !std::mem::replace(&mut controller.object_state(key).repairing, true) {
            controller.settings.metrics.count_repair(K::KIND);
        }
        writer.publish_step(&step);
        controller.spawn(send::send(controller.clone(), key.clone(), identity.clone(), intent, step, permit));
    }

    if writer.inherits || input.object.status() != Some(&status) {
        if let Err(error) = writer.report(&status).await {
            let refusal = unstored::refusal(controller, writer, "cannot store the whole status", error)?;
            events.push(Event::warning(refusal.cause, &refusal.message));
            writer.publish_new(events);
            let brief = conditions_only::<K>(input.object.status(), status, refusal);
            if input.object.status() != Some(&brief) {
                writer.report(&brief).await?;
                writer.publish(transitions);
            }
            return Ok(Some(PATIENCE));
        }
        writer.publish(transitions);
        if is_ready && let Some(since) = not_ready_since(input) {
            controller.object_state(key).repairing = false;
            controller.settings.metrics.count_ready(K::KIND, now.duration_since(since));
        }
    }
    writer.publish_new(events);
    Ok(wake_at.map(|time| Duration::try_from(time.duration_since(now)).unwrap_or(SOON) + TIMER_MARGIN))
}

/// Stores the state or, while that is refused, keeps it in memory. False if the plan has to be made anew.
async fn keep_record<K: Reconciler>(
    controller: &Controller,
    input: &Input<'_, K>,
    stored: &StoredState<K::State>,
    sends: bool,
    writer: &mut ObjectWriter<'_, K>,
) -> kube::Result<bool> {
    if input.operations.unstored.is_some() {
        if sends && !writer.is_current().await? {
            return Ok(false);
        }
        controller
            .object_state(&input.key)
            .unstored
            .iter_mut()
            .for_each(|unstored| unstored.kept = stored.to_annotation().ok());
        return Ok(true);
    }
    let is_behind = writer.inherits || controller.object_state(&input.key).unstored.is_some();
    if !(sends || is_behind || !writer.has_finalizer() || is_worth_storing(stored, &input.stored)) {
        return Ok(true);
    }
    // The precondition on this write is also what proves that we are acting on the object as it is now.
    let Err(error) = writer.store_record(stored).await else {
        controller.object_state(&input.key).unstored = None;
        return Ok(true);
    };
    let refusal = unstored::refusal(controller, writer, "cannot store its record, so nothing new is acquired", error)?;
    unstored::note(controller, writer, refusal);
    if !writer.has_finalizer() {
        // What a restored object already has in the cloud must go with it. If this is refused too, it is tried again.
        _ = writer.add_finalizer().await;
    }
    Ok(false)
}

/// The summary of a new status, with the details of the old one.
fn conditions_only<K: Reconciler>(old: Option<&K::Status>, mut new: K::Status, refusal: Blocker) -> K::Status {
    let mut status = old.cloned().unwrap_or_default();
    let summary = K::summary_mut(&mut status);
    *summary = std::mem::take(K::summary_mut(&mut new));
    summary.pending.iter_mut().for_each(|pending| pending.evidence.clear());
    summary.warnings =
        vec![format!("only the phase, the cause and the conditions are current; {:.256}", refusal.message)];
    status
}

/// Notes a write in the state. A repeat of one whose outcome is unknown keeps its request id, so that Google carries
/// it out once; anything else gets a new one, unless it brings its own.
fn intend<M>(
    stored: &mut StoredState<M>,
    Step { write, request_id, .. }: &Step,
    now: jiff::Timestamp,
    environment: &Environment,
) -> Intent {
    let earlier = stored.writes.iter().position(|intent| intent.is_for(write)).map(|index| stored.writes.remove(index));
    let request_id = earlier.map(|intent| intent.request_id).or(*request_id).unwrap_or_else(|| environment.uuid());
    let intent = Intent::new(write, request_id, now);
    stored.writes.push(intent.clone());
    intent
}

/// That some writes have ended can wait until they all have.
fn is_worth_storing<M: Clone + PartialEq>(new: &StoredState<M>, old: &StoredState<M>) -> bool {
    let mut otherwise = new.clone();
    if !new.writes.is_empty() {
        otherwise.writes.clone_from(&old.writes);
    }
    otherwise != *old
}

fn not_ready_since<K: Reconciler>(input: &Input<K>) -> Option<jiff::Timestamp> {
    match input.object.summary().and_then(|summary| summary.condition(ConditionType::Ready)) {
        Some(ready) => (ready.status == ConditionStatus::False).then_some(ready.last_transition_time),
        None => Some(input.claimant().created),
    }
}

fn is_asked_to_look<K: Reconciler>(object: &K) -> bool {
    let asked = object.meta().annotations.as_ref().and_then(|all| all.get(names::RECONCILE_AT_ANNOTATION));
    asked.is_some() && asked != object.summary().and_then(|summary| summary.last_handled_reconcile_at.as_ref())
}

fn unreadable() -> Blocker {
    let message = "this release cannot read the spec, so it changes nothing; was it written for a later one?";
    Blocker::new(Cause::InvalidSpec, message).remedy("run slicekeeper plan on the manifest to find the field")
}

/// Reports an object that cannot be read or let go. Its resources and its finalizer stay as they are.
async fn refuse<K: Reconciler>(
    controller: &Controller,
    writer: &mut ObjectWriter<'_, K>,
    before: Option<&K::Status>,
    blocker: Blocker,
) -> kube::Result<Option<Duration>> {
    controller.initial_sync.answer(writer.key, &controller.observer);
    let status = plan::refuse_unreadable::<K>(writer.meta, before, blocker, controller.observer.now());
    if before.map_or(!writer.is_reported(), |before| *before != status) {
        writer.report(&status).await?;
    }
    Ok(None)
}
