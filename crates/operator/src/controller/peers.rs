//! Announces this cluster in Google Cloud, and watches for others of its installation.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Resource;
use parking_lot::Mutex;
use slicekeeper_gcp::{Ending, WriteError};
use slicekeeper_plan::installation::announcement::{Announcement, Member};
use slicekeeper_plan::installation::election::{self, Circumstances, Verdict};
use slicekeeper_plan::installation::{Peers, Rank};
use slicekeeper_plan::model::{Blocker, Purpose, Step};
use slicekeeper_plan::reconcile::Reconciler;
use slicekeeper_wire::{ApiError, ResourceId, Write};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::{Controller, audit, backoff};
use crate::observe::Objects;

const WHILE_ALONE: Duration = Duration::from_secs(45);
const IN_COMPANY: Duration = Duration::from_secs(10);
const AFTER_A_WRITE: Duration = Duration::from_millis(100);
const AFTER_A_FAILED_READ: Duration = Duration::from_secs(5);
const AFTER_A_FAILED_WRITE: Duration = Duration::from_secs(300);
/// A clock that jumps makes every cluster look silent, so one gets this much longer by our own.
const LAST_CHANCE: Duration = Duration::from_secs(20);
/// Many objects share one look.
const RECENT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub(super) struct PeerWatch {
    member: Member,
    state: Mutex<State>,
    /// One for each kind.
    has_objects: Mutex<Vec<Box<dyn Fn() -> bool + Send>>>,
    one_at_a_time: tokio::sync::Mutex<()>,
    news: Notify,
}

#[derive(Default)]
struct State {
    peers: Peers,
    announcements: Vec<Announcement>,
    looked: Option<Instant>,
    /// Since when every look has succeeded.
    watched_since: Option<Timestamp>,
    /// The last word of a cluster that seems dead, and since when it has seemed so.
    silent: Option<(Timestamp, Instant)>,
    refused_write: Option<String>,
}

impl PeerWatch {
    pub(super) fn new(member: Member) -> Self {
        let state = State { peers: Peers { rank: Rank::Unknown, ..Peers::default() }, ..State::default() };
        Self {
            member,
            state: state.into(),
            has_objects: Mutex::default(),
            one_at_a_time: Default::default(),
            news: Notify::new(),
        }
    }

    pub(super) fn include<K: Reconciler>(&self, objects: Objects<K>) {
        let has_any = move || objects.find(|object| object.meta().deletion_timestamp.is_none()).is_some();
        self.has_objects.lock().push(Box::new(has_any));
    }

    pub(super) fn peers(&self) -> Peers {
        self.state.lock().peers.clone()
    }

    /// While looks fail, [`keep`] tries again, and nobody else waits for that.
    pub(super) fn is_worth_a_look(&self) -> bool {
        let state = self.state.lock();
        state.peers.unread.is_none() && state.looked.is_none_or(|looked| looked.elapsed() >= RECENT)
    }

    /// For before a write, since a cluster may have come or taken over after the last poll.
    pub(super) async fn refresh(&self, controller: &Controller) {
        let before = self.peers();
        let look = async {
            let _turn = self.one_at_a_time.lock().await;
            if self.is_worth_a_look() {
                self.look(controller).await;
            }
        };
        if timeout(LONGEST_WAIT, look).await.is_err() {
            self.take_in(controller, Err(ApiError::transport("Google does not answer")));
        }
        if self.peers() != before {
            self.news.notify_one();
        }
    }

    async fn look(&self, controller: &Controller) -> Option<Verdict> {
        self.take_in(controller, self.read(controller).await)
    }

    /// A list alone removes no announcement, as it may be stale or have gaps.
    async fn read(&self, controller: &Controller) -> Result<(Vec<Announcement>, bool), ApiError> {
        let google = controller.observer.google(&None);
        let listing = google.list(&self.member.announcements()).await?;
        let mut all: Vec<_> = listing.items.iter().filter_map(|item| self.member.read(item)).collect();
        let known = self.state.lock().announcements.clone();
        for Announcement { id, .. } in known {
            if all.iter().all(|listed| listed.id != id) {
                all.extend(google.get(&id).await?.and_then(|item| self.member.read(&item)));
            }
        }
        // Announcements are regional, so a zone that is away hides none.
        let is_zone = |place: &String| place.parse::<slicekeeper_wire::Zone>().is_ok();
        Ok((all, listing.complete || (!listing.unreachable.is_empty() && listing.unreachable.iter().all(is_zone))))
    }

    fn take_in(&self, controller: &Controller, read: Result<(Vec<Announcement>, bool), ApiError>) -> Option<Verdict> {
        let (now, mut state) = (controller.observer.now(), self.state.lock());
        let before = state.peers.clone();
        let unread = |error: &ApiError| {
            Blocker::from_google(
                "cannot tell whether another cluster runs this installation",
                self.member.announcements(),
                error,
            )
        };
        let mut verdict = None;
        state.looked = Some(Instant::now());
        match read {
            Ok((all, is_whole)) => {
                let watched_since = *state.watched_since.get_or_insert(now);
                let confirmed_silent =
                    state.silent.filter(|(_, since)| since.elapsed() >= LAST_CHANCE).map(|(at, _)| at);
                let has_objects = self.has_objects.lock().iter().any(|has_any| has_any());
                let circumstances = Circumstances { now, watched_since, has_objects, confirmed_silent };
                let Verdict { rank, last_in_use, silent, .. } =
                    verdict.insert(election::decide(&self.member, &all, circumstances));
                state.silent =
                    silent.map(|at| state.silent.filter(|known| known.0 == at).unwrap_or((at, Instant::now())));
                let (rank, last_in_use) = (rank.clone(), last_in_use.clone());
                let gap = (!is_whole).then(|| unread(&ApiError::transport("Google cannot reach every region")));
                state.peers = Peers { rank, last_in_use, unread: gap, warning: state.refused_write.clone() };
                state.announcements = all;
            }
            Err(error) if error.is_transient() || error.is_rate_limit() => state.peers.unread = Some(unread(&error)),
            // An operator that only impersonates may have no rights in its own project, and has to work all the same.
            Err(error) => {
                let rank = if before.rank == Rank::Unknown { Rank::Alone } else { before.rank.clone() };
                state.peers = Peers { rank, unread: None, warning: Some(unread(&error).message), ..before.clone() };
            }
        }
        if verdict.is_none() || state.peers.unread.is_some() {
            state.watched_since = None;
        }
        let after = state.peers.clone();
        drop(state);
        if after.rank != before.rank && (before.rank, &after.rank) != (Rank::Unknown, &Rank::Alone) {
            let news =
                after.conflict().map_or_else(|| "no other cluster runs this installation".into(), |it| it.message);
            tracing::warn!("{news}");
            // Another cluster may have made what our state lacks.
            controller.search_again();
        } else if after.warning != before.warning
            || (before.last_in_use.is_some() && after.last_in_use.is_none())
            || (before.unread.is_some() && after.unread.is_none())
        {
            controller.observer.lock().subscriptions.wake_all();
        }
        verdict
    }

    async fn write(
        &self,
        controller: &Controller,
        purpose: Purpose,
        write: Write,
        note: String,
    ) -> Result<(), ApiError> {
        let (google, request_id) = (controller.observer.google(&None), controller.settings.environment.uuid());
        let permit = google.permit(&write).await;
        if !controller.settings.leadership.holds() {
            return Err(ApiError::transport("the lease has run out"));
        }
        let answer = google.send(permit, &write, request_id).await;
        let step = Step::new(purpose, write, note);
        audit::write(format_args!("installation {}", self.member.installation.name), &None, request_id, &step, &answer);
        let operation = answer.map_err(|(WriteError::Refused(error) | WriteError::Unknown(error))| error)?;
        match google.wait(&operation).await? {
            Ending::Failed(error) => Err(error),
            Ending::Succeeded | Ending::Forgotten => Ok(()),
        }
    }

    /// Says whether there was anything to write.
    async fn carry_out(
        &self,
        controller: &Controller,
        announce: Option<Write>,
        obsolete: Vec<ResourceId>,
    ) -> Result<bool, ApiError> {
        let writes = announce.is_some() || !obsolete.is_empty();
        if let Some(write) = announce {
            self.write(controller, Purpose::Prepare, write, "announcing this cluster".to_owned()).await?;
        }
        for id in obsolete {
            self.write(controller, Purpose::Release, Write::delete(&id), format!("deleting the announcement {id}"))
                .await?;
        }
        Ok(writes)
    }
}

/// Runs for ever.
pub(super) async fn keep(controller: Arc<Controller>) {
    let (watch, mut clock) = (&controller.peers, controller.observer.google(&None).clock_offset());
    let (mut failures, mut next_write) = (0, Instant::now());
    loop {
        let turn = watch.one_at_a_time.lock().await;
        let verdict = watch.look(&controller).await;
        drop(turn);
        let mut pause = match watch.peers() {
            Peers { unread: Some(_), .. } => AFTER_A_FAILED_READ,
            Peers { rank: Rank::First(_) | Rank::Second(_), .. } => IN_COMPANY,
            _ => WHILE_ALONE,
        };
        if let Some(Verdict { announce, obsolete, .. }) = verdict.filter(|_| next_write <= Instant::now()) {
            match watch.carry_out(&controller, announce, obsolete).await {
                Ok(wrote) => {
                    (failures, watch.state.lock().refused_write) = (0, None);
                    pause = if wrote { AFTER_A_WRITE } else { pause };
                }
                Err(error) => {
                    let passes = error.is_transient()
                        || error.is_rate_limit()
                        || error.is_already_exists()
                        || error.is_not_found();
                    let longest = if passes { IN_COMPANY } else { AFTER_A_FAILED_WRITE };
                    failures += 1;
                    let wait = backoff(failures, longest, &controller.settings.environment);
                    (next_write, pause) = (Instant::now() + wait, pause.min(wait));
                    let mut state = watch.state.lock();
                    state.refused_write =
                        (!passes).then(|| format!("other clusters of this installation may not see this one: {error}"));
                    // Whoever could not hear us had no reason to speak.
                    state.watched_since = None;
                }
            }
        }
        // News may have cut short the pause before a write is tried again.
        let pause = next_write
            .checked_duration_since(Instant::now())
            .filter(|left| !left.is_zero())
            .map_or(pause, |left| pause.min(left));
        tokio::select! {
            biased;
            () = watch.news.notified() => {}
            Ok(()) = clock.changed() => {}
            () = sleep(pause) => {}
        }
    }
}
