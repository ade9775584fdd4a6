//! When an object searches the cloud for its mark. A state can be put back from a backup, so it is believed only if
//! this process has checked it, and nobody else has changed it since.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Controller;

/// For what arrives after all hope of it has gone. All objects search together, so that they share the lists.
const SEARCH_EVERY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Searched {
    /// The round in which the object last searched.
    round: Option<u64>,
    /// A hash of the state as we last wrote or saw it.
    stored: Option<u64>,
    /// Someone else has changed it, so lists from before may lack what it lacks.
    pub(super) is_edited: bool,
}

impl Searched {
    pub(super) fn is_due(&mut self, state: Option<&str>, round: u64) -> bool {
        let before = self.stored;
        self.wrote(state);
        self.is_edited |= before.is_some() && before != self.stored && self.round.is_some();
        self.is_edited || self.round != Some(round)
    }

    pub(super) fn wrote(&mut self, state: Option<&str>) {
        self.stored = Some(BuildHasherDefault::<DefaultHasher>::default().hash_one(state));
    }

    pub(super) fn done(&mut self, round: u64) {
        (self.round, self.is_edited) = (Some(round), false);
    }
}

impl Controller {
    pub(super) fn search_round(&self) -> u64 {
        self.search_round.load(Ordering::Relaxed)
    }

    pub(super) fn search_again(&self) {
        self.search_round.fetch_add(1, Ordering::Relaxed);
        self.observer.lock().subscriptions.wake_all();
    }
}

pub(super) async fn repeat(controller: Arc<Controller>) {
    loop {
        tokio::time::sleep(SEARCH_EVERY).await;
        controller.search_again();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_searches_once_a_round_and_after_a_change_of_its_state_that_is_not_ours() {
        let mut searched = Searched::default();
        assert!(searched.is_due(Some("first"), 0));
        searched.done(0);
        searched.wrote(Some("ours"));
        assert!(!searched.is_due(Some("ours"), 0));
        assert!(searched.is_due(Some("ours"), 1));
        searched.done(1);
        assert!(searched.is_due(Some("restored"), 1) && searched.is_due(Some("restored"), 1));
    }
}
