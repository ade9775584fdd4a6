//! Resources by path, in name order, each with its JSON text cached until it changes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::fields::Mask;

/// A resource that can show itself as Google's JSON.
pub trait Render: Clone + Send + Sync + 'static {
    fn render(&self) -> Cow<'_, Value>;
}

impl Render for Value {
    fn render(&self) -> Cow<'_, Value> {
        Cow::Borrowed(self)
    }
}

/// A snapshot of a resource of any type, which a reply can render after the world's lock is released.
pub(super) trait Document: Send + Sync {
    fn text(&self, mask: &Mask) -> Arc<str>;
}

pub(super) struct Entry<T> {
    pub(super) resource: T,
    texts: Mutex<Vec<(Mask, Arc<str>)>>,
}

impl<T> Entry<T> {
    pub(super) fn new(resource: T) -> Arc<Self> {
        Arc::new(Self { resource, texts: Mutex::default() })
    }
}

impl<T: Clone> Clone for Entry<T> {
    fn clone(&self) -> Self {
        Self { resource: self.resource.clone(), texts: Mutex::default() }
    }
}

impl<T: Render> Document for Entry<T> {
    fn text(&self, mask: &Mask) -> Arc<str> {
        /// A client reads one type of resource through one or two masks.
        const MASKS_KEPT: usize = 2;
        let mut texts = self.texts.lock();
        if let Some((_, text)) = texts.iter().find(|(known, _)| known == mask) {
            return text.clone();
        }
        let text = Arc::<str>::from(mask.apply(&self.resource.render()).to_string());
        texts.insert(0, (mask.clone(), text.clone()));
        texts.truncate(MASKS_KEPT);
        text
    }
}

/// The resources of one type. A path is a collection, a slash and a name.
pub struct Store<T> {
    collections: BTreeMap<String, BTreeMap<String, Arc<Entry<T>>>>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { collections: BTreeMap::new() }
    }
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

impl<T: Render> Store<T> {
    pub fn get(&self, path: &str) -> Option<&T> {
        self.entry(path).map(|entry| &entry.resource)
    }

    pub fn contains(&self, path: &str) -> bool {
        self.entry(path).is_some()
    }

    pub fn get_mut(&mut self, path: &str) -> Option<&mut T> {
        let (collection, name) = split(path);
        let entry = Arc::make_mut(self.collections.get_mut(collection)?.get_mut(name)?);
        entry.texts.get_mut().clear();
        Some(&mut entry.resource)
    }

    /// Adds or replaces a resource.
    pub fn insert(&mut self, path: &str, resource: T) {
        let (collection, name) = split(path);
        self.collections.entry(collection.to_owned()).or_default().insert(name.to_owned(), Entry::new(resource));
    }

    pub fn remove(&mut self, path: &str) -> Option<T> {
        let (collection, name) = split(path);
        Some(Arc::unwrap_or_clone(self.collections.get_mut(collection)?.remove(name)?).resource)
    }

    /// A resource's JSON.
    pub fn json(&self, path: &str) -> Option<Value> {
        self.get(path).map(|resource| resource.render().into_owned())
    }

    /// The resources of one collection.
    pub fn list<'a>(&'a self, collection: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.entries_after(collection, "").map(|(_, entry)| &entry.resource)
    }

    /// The collections whose paths start with `prefix`.
    pub fn collections<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let from = self.collections.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.map(|(collection, _)| collection.as_str()).take_while(move |collection| collection.starts_with(prefix))
    }

    /// A project's resources in one of GKE's or Cloud TPU's locations, or in all for `-`.
    pub fn in_location(&self, project: &str, location: &str) -> Vec<&T> {
        let location = if location == "-" { String::new() } else { format!("{location}/") };
        self.collections(&format!("projects/{project}/locations/{location}")).flat_map(|it| self.list(it)).collect()
    }

    /// Every resource's path.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.collections.iter().flat_map(|(parent, names)| names.keys().map(move |name| format!("{parent}/{name}")))
    }

    pub(super) fn entry(&self, path: &str) -> Option<&Arc<Entry<T>>> {
        let (collection, name) = split(path);
        self.collections.get(collection)?.get(name)
    }

    pub(super) fn entries_after<'a>(
        &'a self,
        collection: &str,
        name: &str,
    ) -> impl Iterator<Item = (&'a String, &'a Arc<Entry<T>>)> + use<'a, T> {
        let bounds = (Bound::Excluded(name), Bound::Unbounded);
        self.collections.get(collection).map(|names| names.range::<str, _>(bounds)).into_iter().flatten()
    }
}
