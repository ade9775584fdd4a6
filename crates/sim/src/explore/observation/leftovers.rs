//! What objects have left running: under `Retain`, or because their finalizer was removed by force.

use std::collections::{BTreeMap, BTreeSet};

use super::{Object, Observation, Unit, name_of};
use crate::explore::scenario::Id;

#[derive(Default)]
pub(crate) struct Leftovers {
    /// The `resourceName`s under which each object has left something. `None` is its derived name.
    names: BTreeMap<Id, BTreeSet<Option<String>>>,
    /// The objects that have ever been removed by force.
    pub(crate) forced: BTreeSet<Id>,
    /// By namespace: the `limits.released` of its policy.
    pub(crate) released: BTreeMap<String, BTreeSet<String>>,
}

impl Leftovers {
    pub(crate) fn leave(&mut self, id: &Id, object: &Object) {
        self.names.entry(id.clone()).or_default().insert(object.resource_name());
    }

    /// An object with the same name and `resourceName` finds its resources again.
    pub(super) fn take_back(&mut self, id: &Id, object: &Object) {
        if let Some(names) = self.names.get_mut(id) {
            names.remove(&object.resource_name());
        }
    }
}

impl Observation {
    /// Whether the resource has the mark of `owner`, and rightly has no object.
    pub(crate) fn is_left(&self, path: &str, owner: &Id) -> bool {
        let is_named =
            |name: &str| name_of(path).strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
        let latest = self.objects.get(owner).or(self.departed.get(owner));
        self.leftovers.names.get(owner).into_iter().flatten().any(|name| match name {
            Some(name) => is_named(name),
            None => latest.and_then(Object::resource_name).is_none_or(|name| !is_named(&name)),
        })
    }

    /// Whether it is left, and an admin has taken it off the namespace's account.
    pub(crate) fn is_released(&self, path: &str, owner: &Id) -> bool {
        let released = self.leftovers.released.get(&owner.namespace);
        released.is_some_and(|it| it.contains(path) || it.contains(name_of(path))) && self.is_left(path, owner)
    }

    /// The hardware that is left and counts against the namespace.
    pub(crate) fn left_by(&self, namespace: &str) -> impl Iterator<Item = &Unit> {
        let own = self.cloud.left.iter().filter(move |unit| unit.replica.0.namespace == namespace);
        own.filter(|unit| !self.is_released(&unit.path, &unit.replica.0))
    }

    pub(super) fn set_leftovers_apart(&mut self) {
        let mut all = std::mem::take(&mut self.cloud.units);
        all.append(&mut self.cloud.left);
        (self.cloud.left, self.cloud.units) = all.into_iter().partition(|it| self.is_left(&it.path, &it.replica.0));
    }
}
