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

#[cfg(test)]
mod tests {
    use slicekeeper_wire::Write;

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn intent(request_id: u8) -> Intent {
        let target = "projects/demo-project/zones/us-east5-b/instanceGroupManagers/a".parse().unwrap();
        Intent::new(&Write::delete(&target), format!("{request_id:032}").parse().unwrap(), NOW)
    }

    fn finish(writes: &mut Writes, request_id: u8, result: Result<(), ApiError>) -> Option<Failure> {
        writes.start(&intent(request_id));
        writes.finish(&intent(request_id), result, NOW, &Environment::new(|| NOW, 1));
        writes.operations(&[], false).0.failures.into_values().next()
    }

    #[test]
    fn a_stored_write_of_an_earlier_process_is_unknown_and_is_looked_up_once() {
        let (mut writes, mut stored) = (Writes::default(), vec![intent(1)]);
        let (operations, to_look_up) = writes.operations(&stored, false);
        assert_eq!((operations.unknown.len(), &to_look_up), (1, &stored));
        assert_eq!(writes.operations(&stored, false).1, []);

        assert!(writes.take_up(&intent(1)) && !writes.take_up(&intent(1)));
        writes.drop_settled(&mut stored);
        assert_eq!(writes.operations(&stored, false).0.running.len(), 1);
        writes.expire(&intent(1));
        writes.drop_settled(&mut stored);
        assert_eq!(stored, []);
    }

    #[test]
    fn failures_back_off_until_one_write_succeeds_or_someone_asks_for_a_retry() {
        let mut writes = Writes::default();
        let failures: Vec<_> = (0..4).filter_map(|id| finish(&mut writes, id, Err(ApiError::new("no")))).collect();
        assert!(failures[3].attempts == 4 && failures[3].retry_at > failures[0].retry_at && failures[0].retry_at > NOW);
        assert!(writes.operations(&[], true).0.failures.values().all(|failure| failure.retry_at < NOW));
        assert!(finish(&mut writes, 4, Ok(())).is_none());
    }

    #[test]
    fn a_write_that_succeeds_again_and_again_counts_as_failing() {
        let mut writes = Writes::default();
        assert_eq!([0, 1, 2].map(|id| finish(&mut writes, id, Ok(())).is_some()), [false, false, true]);
    }
}
