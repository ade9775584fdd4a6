//! One reconcile over one object: plan, confirm, store the state, send.

use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::ObjectRef;
use slicekeeper_api::{Cause, names};
use slicekeeper_plan::allocation::Entry;
use slicekeeper_plan::model::{Blocker, ObjectKey};
use slicekeeper_plan::reconcile::{self as plan, Input, Operations, Plan, Reconciler, Succession};
use tokio::time::Instant;

use super::carry_out::{SOON, carry_out, refuse};
use super::reread::{Confirmed, Verdict};
use super::store::ObjectWriter;
use super::{Controller, ObjectState, backoff, deletion, send, unstored};
use crate::observe::{Objects, PATIENCE, PollInterval, View};

/// A plan that still needs more reads after this many rounds is chasing a world in motion, and tries again later.
const MOST_REREADS: usize = 5;

/// Returns how long until the next reconcile, if there is one to come without any change.
pub(super) async fn run<K: Reconciler>(
    controller: &Arc<Controller>,
    key: &ObjectKey,
    guarded: &DeserializeGuard<K>,
    objects: &Objects<K>,
) -> kube::Result<Option<Duration>> {
    let mut writer = ObjectWriter::<K>::new(controller, key, guarded);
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
    let state_may_be_old = controller.object_state(key).searched.is_due(writer.state, search_round) || asked_to_look;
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
        input.follows_start = !controller.object_state(key).has_state;
        let is_restored = |object_state: &ObjectState| {
            object_state.searched.is_edited || (object_state.has_state && !input.stored.discovered)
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
            let mut planned = make_plan(controller, &input, &view);
            let reads = view.into_reads();
            controller.observer.subscribe(caches, key, &reads, planned.interval());
            let verdict = match &planned {
                Planned::Decided(plan) => confirmed.judge(plan, &reads, caches, reading_since),
                _ => Verdict::Confirmed,
            };
            if let Verdict::Failed(failure) = &verdict {
                input.operations.unconfirmed = Some(failure.clone());
                planned = make_plan(controller, &input, &View::new(&controller.observer, caches, key));
            }
            match (&planned, &verdict) {
                (Planned::Announced(entries), _) => caches.post(&input.claimant(), entries),
                (Planned::Decided(plan), Verdict::Confirmed | Verdict::Failed(_)) => {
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
            (Planned::Waiting, _) => return Ok(deletion_due),
            (Planned::Announced(_), _) => {
                controller.initial_sync.answer(key, &controller.observer);
                return Ok(controller.initial_sync.is_over().then_some(Duration::ZERO));
            }
            (Planned::Decided(plan), _)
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
            (Planned::Decided(plan), Verdict::Confirmed | Verdict::Failed(_)) => {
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

enum Planned<K: Reconciler> {
    /// A read is on its way, and will wake the object.
    Waiting,
    Announced(Vec<Entry>),
    Decided(Box<Plan<K>>),
}

impl<K: Reconciler> Planned<K> {
    fn interval(&self) -> PollInterval {
        match self {
            Self::Waiting => PollInterval::Unchanged,
            Self::Decided(plan) if !plan.at_rest => PollInterval::Fast,
            Self::Decided(_) | Self::Announced(_) => PollInterval::Slow,
        }
    }
}

fn make_plan<K: Reconciler>(controller: &Controller, input: &Input<K>, view: &View) -> Planned<K> {
    let planned = if controller.initial_sync.is_over() {
        plan::plan(input, view, view).map(|plan| Planned::Decided(Box::new(plan)))
    } else {
        plan::announce(input, view, view).map(Planned::Announced)
    };
    planned.unwrap_or(Planned::Waiting)
}

fn is_asked_to_look<K: Reconciler>(object: &K) -> bool {
    let asked = object.meta().annotations.as_ref().and_then(|all| all.get(names::RECONCILE_AT_ANNOTATION));
    asked.is_some() && asked != object.summary().and_then(|summary| summary.last_handled_reconcile_at.as_ref())
}

fn unreadable() -> Blocker {
    let message = "this release cannot read the spec, so it changes nothing; was it written for a later one?";
    Blocker::new(Cause::InvalidSpec, message).remedy("run slicekeeper plan on the manifest to find the field")
}
