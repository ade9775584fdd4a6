//! What is known of one object's writes to Google, from being sent until their effect has been seen.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use slicekeeper_api::Cause;
use slicekeeper_gcp::Environment;
use slicekeeper_plan::reconcile::{Failure, Intent, Operations};
use slicekeeper_wire::{ApiError, ResourceId};

use super::backoff;

/// The same write succeeding this often in a row means that it does not stick.
const SUSPICIOUS_REPEATS: u32 = 3;

#[derive(Default)]
pub(super) struct Writes {
    /// One for each request id.
    sent: Vec<(Intent, State)>,
    failures: BTreeMap<ResourceId, Failure>,
    /// The digest of the last write that succeeded on a target, and how often in a row it has.
    successes: BTreeMap<ResourceId, (String, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Being sent, or its operation is being followed.
    Running,
    /// Being sent again. If Google turns the repeat down, the first attempt is as unknown as it was.
    Repeating,
    Unknown,
    /// Over, and still to be struck from the state.
    Settled,
}

impl Writes {
    /// The state for a reconcile. Also returns the recorded writes that this process has not heard of: an earlier one may
    /// have sent them, so their outcome is unknown until it is looked up.
    pub(super) fn operations(&mut self, recorded: &[Intent], retry_now: bool) -> (Operations, Vec<Intent>) {
        let strangers: Vec<_> = recorded.iter().filter(|it| self.state(it).is_none()).cloned().collect();
        strangers.iter().for_each(|intent| self.set(intent, State::Unknown));
        let is_recorded = |intent: &Intent| recorded.iter().any(|it| it.request_id == intent.request_id);
        self.sent.retain(|(intent, state)| *state != State::Settled || is_recorded(intent));
        self.sent.shrink_to_fit();
        if retry_now {
            self.failures.values_mut().for_each(|failure| failure.retry_at = Timestamp::MIN);
        }
        let mut operations = Operations { failures: self.failures.clone(), ..Operations::default() };
        for (intent, state) in &self.sent {
            match state {
                State::Running | State::Repeating => _ = operations.running.insert(intent.target.clone(), intent.verb),
                State::Unknown => _ = operations.unknown.insert(intent.target.clone()),
                State::Settled => {}
            }
        }
        (operations, strangers)
    }

    pub(super) fn drop_settled(&self, recorded: &mut Vec<Intent>) {
        recorded.retain(|intent| self.state(intent) != Some(State::Settled));
    }

    pub(super) fn start(&mut self, intent: &Intent) {
        let state = if self.is_unknown(intent) { State::Repeating } else { State::Running };
        self.set(intent, state);
    }

    pub(super) fn is_repeat(&self, intent: &Intent) -> bool {
        self.state(intent) == Some(State::Repeating)
    }

    /// Whether this very attempt is still of unknown outcome. A repeat has its own time, and takes over.
    pub(super) fn is_unknown_attempt(&self, intent: &Intent) -> bool {
        self.sent.iter().any(|(known, state)| known == intent && *state == State::Unknown)
    }

    /// Its operation has been found. Returns whether the caller is the one to follow it.
    pub(super) fn take_up(&mut self, intent: &Intent) -> bool {
        let ours = self.is_unknown_attempt(intent);
        if ours {
            self.set(intent, State::Running);
        }
        ours
    }

    pub(super) fn mark_unknown(&mut self, intent: &Intent, error: ApiError, now: Timestamp, environment: &Environment) {
        self.set(intent, State::Unknown);
        self.fail(intent, error, now, environment);
    }

    /// It was not sent after all. The next reconcile finds it in the state, as a new leader would.
    pub(super) fn withhold(&mut self, intent: &Intent) {
        self.sent.retain(|(known, _)| known.request_id != intent.request_id);
    }

    /// It is over, and nothing is known of how it went.
    pub(super) fn expire(&mut self, intent: &Intent) {
        self.set(intent, State::Settled);
    }

    pub(super) fn finish(
        &mut self,
        intent: &Intent,
        result: Result<(), ApiError>,
        now: Timestamp,
        environment: &Environment,
    ) {
        self.set(intent, State::Settled);
        if let Err(error) = result {
            return self.fail(intent, error, now, environment);
        }
        let (digest, repeats) = self.successes.entry(intent.target.clone()).or_default();
        *repeats = if *digest == intent.digest { *repeats + 1 } else { 1 };
        digest.clone_from(&intent.digest);
        if *repeats < SUSPICIOUS_REPEATS {
            self.failures.remove(&intent.target);
        } else {
            self.fail(
                intent,
                ApiError::new("Google accepts the request, and its effect does not last"),
                now,
                environment,
            );
        }
    }

    /// The object is as it should be, or has been edited: the past says nothing about what comes next.
    pub(super) fn rest(&mut self) {
        self.failures.clear();
        self.successes.clear();
    }

    fn fail(&mut self, intent: &Intent, error: ApiError, now: Timestamp, environment: &Environment) {
        let earlier = self.failures.get(&intent.target).filter(|failure| failure.verb == intent.verb);
        let attempts = earlier.map_or(0, |failure| failure.attempts).saturating_add(1);
        let mut failure = Failure { verb: intent.verb, error, attempts, retry_at: now };
        let pause = backoff(attempts, longest_pause(failure.blocker(&intent.target).cause), environment);
        failure.retry_at = now.checked_add(pause).unwrap_or(now);
        self.failures.insert(intent.target.clone(), failure);
    }

    fn is_unknown(&self, intent: &Intent) -> bool {
        self.state(intent) == Some(State::Unknown)
    }

    fn state(&self, intent: &Intent) -> Option<State> {
        self.sent.iter().find(|(known, _)| known.request_id == intent.request_id).map(|(_, state)| *state)
    }

    fn set(&mut self, intent: &Intent, state: State) {
        match self.sent.iter_mut().find(|(known, _)| known.request_id == intent.request_id) {
            Some(known) => *known = (intent.clone(), state),
            None => self.sent.push((intent.clone(), state)),
        }
    }
}

fn longest_pause(cause: Cause) -> Duration {
    Duration::from_secs(match cause {
        Cause::ClusterBusy | Cause::ResourceInUse => 15,
        Cause::Stockout | Cause::Unknown => 300,
        _ if cause.needs_edit() => 900,
        _ => 60,
    })
}
