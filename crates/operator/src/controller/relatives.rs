//! Finds the objects that may succeed one another, without a scan of their namespace.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use kube::core::DeserializeGuard;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use slicekeeper_plan::model::ObjectKey;
use slicekeeper_plan::reconcile::{Reconciler, links};

use crate::observe::Objects;

/// Each object's name under a hash of each of its links. It may name too many, since a reconcile checks each.
#[derive(Default)]
pub(super) struct Relatives(Mutex<BTreeSet<(u64, Box<str>)>>);

impl Relatives {
    pub(super) fn update<K: Reconciler>(&self, key: &ObjectKey, before: Option<&K>, after: Option<&K>) {
        let entries = |object: Option<&K>| {
            object.into_iter().flat_map(hashes).map(|hash| (hash, key.name.as_str().into())).collect::<Vec<_>>()
        };
        let (before, after, mut index) = (entries(before), entries(after), self.0.lock());
        before.iter().for_each(|entry| _ = index.remove(entry));
        index.extend(after);
    }

    pub(super) fn keys<K: Reconciler>(&self, object: &K) -> BTreeSet<ObjectKey> {
        let (key, hashes, index) = (ObjectKey::of(object), hashes(object), self.0.lock());
        let linked =
            hashes.into_iter().flat_map(|hash| index.range((hash, "".into())..).take_while(move |it| it.0 == hash));
        linked
            .filter(|(_, name)| **name != *key.name)
            .map(|(_, name)| ObjectKey { name: name.to_string(), ..key.clone() })
            .collect()
    }

    pub(super) fn of<K: Reconciler>(&self, object: &K, store: &Objects<K>) -> Vec<Arc<DeserializeGuard<K>>> {
        self.keys(object)
            .iter()
            .filter_map(|key| store.get(&ObjectRef::new(&key.name).within(&key.namespace)))
            .collect()
    }
}

fn hashes<K: Reconciler>(object: &K) -> Vec<u64> {
    let hash =
        |link| BuildHasherDefault::<DefaultHasher>::default().hash_one((K::KIND, &object.meta().namespace, link));
    links(object).into_iter().map(hash).collect()
}
