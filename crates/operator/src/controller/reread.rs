//! Confirms the grounds of a plan. A list can be stale or have gaps, so before a plan spends, destroys or tells the
//! user something new, what it read is read again and the plan is made anew. A read that fails confirms nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use slicekeeper_api::Cause;
use slicekeeper_plan::model::{Blocker, ObjectKey, Purpose, Step};
use slicekeeper_plan::reconcile::{Plan, Reconciler, Reread};
use slicekeeper_wire::{Collection, ResourceKind as Kind, Scope, Verb};
use tokio::time::{Instant, timeout};

use super::Controller;
use crate::observe::{Caches, Gaps, Identity, PATIENCE, READS_AT_ONCE, Reads, Subscription};

/// A list is shared by many objects, so one this recent is as good as new.
const RECENT: Duration = Duration::from_secs(1);
/// For the lists that count as writes. They are polled more often than this while an object waits.
const RECENT_IF_COSTLY: Duration = Duration::from_secs(15);
/// Reads that take longer go on in the background, since no status can change while a reconcile waits.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// What has been read again for one plan.
pub(super) struct Confirmed {
    done: BTreeSet<Subscription>,
    /// The user has asked for a fresh look at everything, or the state has been lost.
    thorough: bool,
    began: Instant,
    /// When the object was seen to be deleted, if its state has all that it made since.
    deleted: Option<Instant>,
    /// The UID and generation that it is for.
    subject: (Option<String>, Option<i64>),
}

/// Reads that have outlasted their reconcile.
pub(super) enum Slow {
    Running { since: Instant },
    Ended { at: Instant, confirmed: Confirmed },
}

/// What stands between a plan and its being carried out.
pub(super) enum Verdict {
    Confirmed,
    ReadAgain(Vec<Ground>),
    /// The reads of an earlier reconcile are still on their way, and are overdue after this time.
    Wait(Duration),
    Failed(Blocker),
}

/// A read to repeat, and how much older than the reconcile a list may be.
pub(super) struct Ground {
    subscription: Subscription,
    age: Duration,
}

impl Confirmed {
    /// Takes up the reads of an earlier reconcile if they have just ended, and else starts afresh. Also says since when such
    /// reads have been running, if they still are.
    pub(super) fn open(controller: &Controller, key: &ObjectKey, thorough: bool) -> (Self, Option<Instant>) {
        let mut object_state = controller.object_state(key);
        let deleted =
            object_state.deletion.filter(|_| object_state.unknown_writes_until.is_none()).map(|noticed| noticed.at);
        let new = Self {
            done: BTreeSet::new(),
            thorough,
            began: Instant::now(),
            deleted,
            subject: object_state.seen.clone(),
        };
        match object_state.slow_reads.take_if(|slow| matches!(**slow, Slow::Ended { .. })).map(|slow| *slow) {
            Some(Slow::Ended { at, confirmed })
                if at.elapsed() < PATIENCE && confirmed.subject == new.subject && confirmed.thorough >= thorough =>
            {
                (confirmed, None)
            }
            _ => match object_state.slow_reads.as_deref() {
                Some(Slow::Running { since }) => (new, Some(*since)),
                _ => (new, None),
            },
        }
    }

    pub(super) fn reread_everything(&mut self) {
        self.thorough = true;
    }

    pub(super) fn judge<K: Reconciler>(
        &self,
        plan: &Plan<K>,
        reads: &Reads,
        caches: &Caches,
        running_since: Option<Instant>,
    ) -> Verdict {
        let reread = if self.thorough { Reread::Everything } else { plan.reread };
        if reread == Reread::None {
            return Verdict::Confirmed;
        }
        let missing = self.missing(plan, reread, reads);
        let failure = || reads.iter().find_map(|subscription| failure(plan, subscription, caches));
        match running_since.map(|since| PATIENCE.saturating_sub(since.elapsed())) {
            _ if missing.is_empty() => failure().map_or(Verdict::Confirmed, Verdict::Failed),
            None => Verdict::ReadAgain(missing),
            Some(Duration::ZERO) => Verdict::Failed(failure().unwrap_or_else(|| {
                Blocker::new(Cause::Transient, "the reads that confirm the next step have not been answered yet")
            })),
            Some(left) => Verdict::Wait(left),
        }
    }

    fn missing<K: Reconciler>(&self, plan: &Plan<K>, reread: Reread, reads: &Reads) -> Vec<Ground> {
        let acts = plan.acts();
        let needed = |subscription: &&Subscription| match subscription {
            Subscription::Item(..) | Subscription::Text(_) | Subscription::Occupancy(_)
                if reread == Reread::Everything =>
            {
                true
            }
            // Templates and policies never change, and a create fails by itself if its name is taken.
            Subscription::Item(key, name) => {
                let id = key.collection.id(name);
                !matches!(id.kind(), Kind::InstanceTemplate | Kind::ResourcePolicy)
                    && !plan.steps.iter().any(|step| step.write.verb == Verb::Create && step.write.target == id)
            }
            Subscription::List(key) => match key.collection.kind() {
                Kind::GroupError => false,
                Kind::ManagedInstance => acts,
                // There are many, and they follow their groups.
                Kind::Instance => acts || self.thorough,
                Kind::ProjectInfo | Kind::RuntimeVersion | Kind::TensorflowVersion => self.thorough,
                _ => true,
            },
            Subscription::Children(key, _) if key.collection.is_everywhere() => {
                self.thorough || rests_on_a_search(plan)
            }
            Subscription::Children(..) => acts || self.thorough,
            _ => false,
        };
        let age = |subscription: &Subscription| match subscription {
            // A newer one might wait in line behind the very permit that this object holds.
            Subscription::List(key) if key.collection.kind() == Kind::ManagedInstance => RECENT_IF_COSTLY,
            // Many objects may be deleted at once. What they made since is in their state.
            Subscription::List(key) | Subscription::Children(key, _)
                if key.collection.is_everywhere() && self.deleted.is_some() =>
            {
                self.deleted.map_or(Duration::ZERO, |deleted| self.began.saturating_duration_since(deleted))
            }
            Subscription::List(key) if guards(plan, &key.collection) => Duration::ZERO,
            _ if self.thorough => Duration::ZERO,
            _ => RECENT,
        };
        let ground =
            |subscription: &Subscription| Ground { subscription: subscription.clone(), age: age(subscription) };
        reads.iter().filter(|subscription| !self.done.contains(subscription)).filter(needed).map(ground).collect()
    }

    /// The outcome of each read goes into the cache. `None` means that they take long, and wake the object at their end.
    pub(super) async fn read(
        mut self,
        controller: &Arc<Controller>,
        key: &ObjectKey,
        identity: &Identity,
        grounds: Vec<Ground>,
    ) -> Option<Self> {
        self.done.extend(grounds.iter().map(|ground| ground.subscription.clone()));
        let (observer, identity, began, since) =
            (controller.observer.clone(), identity.clone(), self.began, Instant::now());
        let mut reads = async move {
            let (observer, identity) = (&observer, &identity);
            let read = |Ground { subscription, age }| async move {
                match subscription {
                    Subscription::Item(key, name) => _ = observer.read(identity, &key.collection.id(name)).await,
                    Subscription::List(key) | Subscription::Children(key, _) => {
                        observer.list_since(&key, began.checked_sub(age).unwrap_or(began)).await;
                    }
                    Subscription::Text(reference) => _ = observer.read_text(&reference).await,
                    Subscription::Occupancy(pool) => observer.read_occupancy(&pool).await,
                    _ => {}
                }
            };
            futures::stream::iter(grounds).for_each_concurrent(READS_AT_ONCE, read).await;
        }
        .boxed();
        if timeout(LONGEST_WAIT, &mut reads).await.is_ok() {
            return Some(self);
        }
        controller.object_state(key).slow_reads = Some(Box::new(Slow::Running { since }));
        let (told, key) = (controller.clone(), key.clone());
        controller.spawn(reads.map(move |()| {
            let ended = Slow::Ended { at: Instant::now(), confirmed: self };
            told.update_object_state(&key, |object_state| object_state.slow_reads = Some(Box::new(ended)));
        }));
        None
    }
}

/// The steps that spend or destroy.
fn acts<K: Reconciler>(plan: &Plan<K>) -> impl Iterator<Item = &Step> {
    plan.steps.iter().filter(|step| step.purpose != Purpose::Prepare)
}

/// Other plans search for the object's mark only to make sure of its state.
fn rests_on_a_search<K: Reconciler>(plan: &Plan<K>) -> bool {
    plan.gone || (plan.is_first_search && plan.acts())
}

/// A list that guards against doing the same thing twice, or is behind a final word, has to be newer than the reconcile.
fn guards<K: Reconciler>(plan: &Plan<K>, collection: &Collection) -> bool {
    K::ACTS_ONCE
        || collection.kind() == Kind::Operation
        || plan.steps.iter().any(|step| step.write.target.kind() == collection.kind())
}

/// Why the plan cannot rest on this read.
fn failure<K: Reconciler>(plan: &Plan<K>, subscription: &Subscription, caches: &Caches) -> Option<Blocker> {
    match subscription {
        Subscription::Children(key, _) if key.collection.is_everywhere() && !rests_on_a_search(plan) => None,
        Subscription::List(key) | Subscription::Children(key, _) => match key.collection.kind() {
            // These only put into words what Google would say itself.
            Kind::GroupError | Kind::RuntimeVersion | Kind::TensorflowVersion => None,
            _ => caches.failure(subscription).or_else(|| gap(plan, &key.collection, caches.gaps(key)?)),
        },
        // What is repaired or given up does not depend on the latest script.
        Subscription::Text(_)
            if !acts(plan).any(|step| matches!(step.purpose, Purpose::Acquire | Purpose::Replace)) =>
        {
            None
        }
        _ => caches.failure(subscription),
    }
}

/// What a list leaves out, where that could change the plan.
fn gap<K: Reconciler>(plan: &Plan<K>, list: &Collection, gaps: &Gaps) -> Option<Blocker> {
    // Nothing but such a list shows that a purchase or an action would be the second of its kind.
    let finds_twins =
        guards(plan, list) && (K::ACTS_ONCE || matches!(list.kind(), Kind::FutureReservation | Kind::Operation));
    // An object that has lost its state may have hardware in the zone that is away. To wait for every zone on earth
    // would stop all new objects whenever one is.
    let is_near = |step: &Step| {
        let is_in_region = |place: &String| {
            place
                .parse::<Scope>()
                .ok()
                .and_then(|it| it.region())
                .is_none_or(|it| Some(it) == step.write.target.scope().region())
        };
        step.purpose == Purpose::Acquire && (gaps.unreachable.is_empty() || gaps.unreachable.iter().any(is_in_region))
    };
    let matters = finds_twins || !list.is_everywhere() || (!plan.stored.discovered && acts(plan).any(is_near));
    let why = match (&gaps.unreadable, gaps.unreachable.as_slice()) {
        (Some(name), _) if finds_twins => format!("this release cannot read its item {name}"),
        _ if !(gaps.partial && matters) => return None,
        (_, []) => "Google listed only some of it".to_owned(),
        (_, places) => format!("Google cannot reach {}", places.join(", ")),
    };
    Some(Blocker::new(Cause::Transient, format!("cannot read all of {list}: {why}")))
}
