//! The entries that objects have posted for each other.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use slicekeeper_plan::reconcile::{Claimant, Entry, Indexed, ObjectKey, Topic};

use super::{Caches, Subscription};

#[derive(Default)]
pub(crate) struct Entries {
    /// Each sorted by object.
    by_topic: HashMap<Topic, Vec<Arc<Indexed>>>,
    by_object: HashMap<ObjectKey, Vec<Arc<Indexed>>>,
}

impl Entries {
    pub(super) fn on(&self, topic: &Topic) -> &[Arc<Indexed>] {
        self.by_topic.get(topic).map_or(&[], Vec::as_slice)
    }

    pub(super) fn of(&self, object: &ObjectKey) -> &[Arc<Indexed>] {
        self.by_object.get(object).map_or(&[], Vec::as_slice)
    }

    /// Replaces an object's entries, and returns the topics on which they changed.
    fn replace(&mut self, object: &ObjectKey, new: Vec<Arc<Indexed>>) -> Vec<Topic> {
        let old = self.by_object.remove(object).unwrap_or_default();
        let mut by_topic = BTreeMap::<Topic, Vec<Arc<Indexed>>>::new();
        by_topic.extend(old.iter().map(|indexed| (indexed.entry.topic(object), Vec::new())));
        for indexed in &new {
            by_topic.entry(indexed.entry.topic(object)).or_default().push(indexed.clone());
        }
        let mut changed = Vec::new();
        for (topic, own) in by_topic {
            let all = self.by_topic.entry(topic.clone()).or_default();
            let range = all.partition_point(|it| it.by.key < *object)..all.partition_point(|it| it.by.key <= *object);
            let differs = all.get(range.clone()) != Some(&own);
            all.splice(range, own);
            if all.is_empty() {
                self.by_topic.remove(&topic);
            }
            changed.extend(differs.then_some(topic));
        }
        if !new.is_empty() {
            self.by_object.insert(object.clone(), new);
        }
        changed
    }
}

impl Caches {
    pub(crate) fn post(&mut self, by: &Claimant, entries: &[Entry]) {
        let indexed = self.entries.of(&by.key);
        if indexed.len() != entries.len()
            || indexed.iter().zip(entries).any(|(old, new)| (&old.by, &old.entry) != (by, new))
        {
            let new = entries.iter().map(|entry| Arc::new(Indexed { by: by.clone(), entry: entry.clone() }));
            self.replace_entries(&by.key, new.collect());
        }
    }

    /// Drops all that concerns an object that no longer exists.
    pub(crate) fn forget(&mut self, object: &ObjectKey) {
        self.subscriptions.remove(object);
        self.replace_entries(object, Vec::new());
    }

    fn replace_entries(&mut self, object: &ObjectKey, new: Vec<Arc<Indexed>>) {
        for topic in self.entries.replace(object, new) {
            self.subscriptions.notify(&Subscription::Topic(topic));
        }
    }
}
