//! How far the cached answer to a read can be relied on. A reconcile gets that answer for a while even if it cannot.

use slicekeeper_plan::model::{Blocker, Unread};

use super::{Caches, PollerKey, Subscription};

/// What Google's last list of a collection left out.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Gaps {
    /// Google said that the list is not whole.
    pub(crate) partial: bool,
    /// The places that it named as not reached.
    pub(crate) unreachable: Vec<String>,
    /// The name of an item that could not be read.
    pub(crate) unreadable: Option<String>,
}

impl Caches {
    /// Why the last read failed, if it may succeed when tried again. A lasting refusal is an answer, which the kind has
    /// seen and either stopped at or done without.
    pub(crate) fn failure(&self, subscription: &Subscription) -> Option<Blocker> {
        let (what, error) = match subscription {
            Subscription::List(key) | Subscription::Children(key, _) => {
                (key.collection.to_string(), self.pollers.get(key)?.trouble.error()?.clone())
            }
            Subscription::Item(key, name) => match self.pollers.get(key)?.get(name) {
                Err(Unread::Failed(error)) => (key.collection.id(name).to_string(), error),
                _ => return None,
            },
            Subscription::Text(reference) => (reference.to_string(), self.texts.get(reference)?.failure.clone()?),
            _ => return None,
        };
        error.is_passing().then(|| Blocker::unread(what, &error))
    }

    pub(crate) fn gaps(&self, key: &PollerKey) -> Option<&Gaps> {
        self.pollers.get(key).filter(|poller| poller.check().is_ok()).map(|poller| &poller.gaps)
    }
}
