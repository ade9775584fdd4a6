//! The names under which an object is known in Google Cloud.

use std::sync::LazyLock;

use slicekeeper_api::{Managed, Ownership, names};

use crate::model::{Blocker, Invalid, ObjectKey};
use crate::ownership::NameRule;
use crate::reconcile::Reconciler;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Naming {
    /// The object's name in its marks.
    pub(crate) marked_as: String,
    /// What the names of its resources are made from.
    pub(crate) resource_name: String,
}

impl Naming {
    pub(crate) fn of<K: Reconciler>(object: &K) -> Self {
        let stored = ownership(object);
        // One that is deleted while it still waits for its predecessor's hardware has no right to that.
        let gave_up =
            object.meta().deletion_timestamp.is_some() && object.summary().is_some_and(|it| it.phase.is_some());
        let annotated = moved_from(object).ok().flatten().filter(|_| is_new(object) && !gave_up);
        Self::under(object, stored.marked_as.as_deref().or(annotated), stored.resource_name.as_deref())
    }

    /// What a cluster that has nothing but the manifest would take them to be.
    pub(super) fn by_manifest<K: Reconciler>(object: &K) -> Self {
        Self::under(object, moved_from(object).ok().flatten(), None)
    }

    fn under<K: Reconciler>(object: &K, marked_as: Option<&str>, inherited: Option<&str>) -> Self {
        let mut key = ObjectKey::of(object);
        key.name = marked_as.map_or(key.name, str::to_owned);
        let stated = object.stated_name().or(inherited).map(str::to_owned);
        Self { resource_name: stated.unwrap_or_else(|| NameRule::of(K::KIND).derive(&key)), marked_as: key.name }
    }

    /// Notes what does not follow from the object's own name and spec.
    pub(crate) fn store<K: Reconciler>(&self, object: &K, ownership: &mut Ownership) {
        let derived = Self::under(object, Some(&self.marked_as), None).resource_name;
        ownership.marked_as = Some(self.marked_as.clone()).filter(|name| Some(name) != object.meta().name.as_ref());
        ownership.resource_name = Some(self.resource_name.clone()).filter(|name| *name != derived);
    }
}

pub(in crate::reconcile) fn ownership<K: Managed>(object: &K) -> &Ownership {
    static NONE: LazyLock<Ownership> = LazyLock::new(Ownership::default);
    object.summary().map_or(&NONE, |summary| &summary.ownership)
}

/// It has claimed no name. The first release stored no claims, but reported a project for each object that it served.
pub(super) fn is_new<K: Managed>(object: &K) -> bool {
    let stored = ownership(object);
    stored.resources.is_empty() && (!stored.is_empty() || object.reported_project().is_none())
}

/// The annotation, unless it names the object itself.
pub(super) fn moved_from<K: Managed>(object: &K) -> Result<Option<&str>, Blocker> {
    let meta = object.meta();
    let name = meta.annotations.as_ref().and_then(|all| all.get(names::MOVED_FROM_ANNOTATION)).map(|name| name.trim());
    let name = name.filter(|name| object.cloud().is_some() && !name.is_empty() && meta.name.as_deref() != Some(name));
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
    if name.is_some_and(|name| name.len() > 253 || !name.chars().all(is_plain)) {
        let problem = "write only the name of an object of the same kind and namespace";
        return Err(problem).in_field(&format!("the annotation {}", names::MOVED_FROM_ANNOTATION));
    }
    Ok(name)
}
