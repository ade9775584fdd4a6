//! The handover between two objects that both exist. Each step is one status write, so a crash loses none:
//!
//! 1. The predecessor stops, and names its successor.
//! 2. The successor copies the predecessor's status and state, and names it.
//! 3. The predecessor forgets what it had, or goes if it is deleted.

use std::collections::BTreeSet;

use slicekeeper_api::{Cause, DeletionPolicy, Ownership, names};

use super::naming::{Naming, is_new, moved_from, ownership};
use crate::model::{Blocker, ObjectKey, Outcome};
use crate::reconcile::{Reconciler, StoredState};

/// Where an object stands among its relatives.
#[derive(Clone, Debug, Default)]
pub struct Succession {
    pub(in crate::reconcile) role: Role,
    /// Whom it took over from. That one's claims are its own by now.
    pub(in crate::reconcile) predecessor: Option<ObjectKey>,
    /// The other objects that have the same name in Google Cloud.
    pub(in crate::reconcile) namesakes: Vec<ObjectKey>,
    pub(in crate::reconcile) warning: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(in crate::reconcile) enum Role {
    #[default]
    Owner,
    /// It does nothing, and this says why.
    Waiting(Outcome),
    Predecessor {
        successor: ObjectKey,
        uid: String,
        is_done: bool,
    },
}

/// Objects of one kind and namespace are relatives if they share one of these.
pub fn links<K: Reconciler>(object: &K) -> BTreeSet<String> {
    let names = [object.meta().name.clone(), moved_from(object).ok().flatten().map(str::to_owned)];
    let all = names.into_iter().flatten().chain([Naming::of(object).resource_name]);
    all.filter(|_| object.cloud().is_some()).collect()
}

/// The object with its predecessor's status and state, if that one has just made way for it.
pub fn inherit<K: Reconciler>(object: &K, relatives: &[&K]) -> Option<K> {
    let has_made_way = |it: &&&K| is(&ownership(**it).successor, object) && !is(&ownership(object).predecessor, **it);
    let predecessor = *relatives.iter().find(has_made_way).filter(|_| !is_deleted(object))?;
    let mut heir = object.clone();
    let stored = StoredState::of(predecessor).ok()?.given_to(object);
    let mut status = predecessor.status().cloned().unwrap_or_default();
    let summary = K::summary_mut(&mut status);
    *summary = object.summary().cloned().unwrap_or_default();
    let (resources, uid) = (ownership(predecessor).resources.clone(), predecessor.meta().uid.clone());
    summary.ownership = Ownership { resources, predecessor: uid, ..Ownership::default() };
    summary.operator_state = stored.to_text().ok();
    Naming::of(predecessor).store(object, &mut summary.ownership);
    *heir.status_mut() = Some(status);
    Some(heir)
}

impl Succession {
    pub fn of<K: Reconciler>(object: &K, relatives: &[&K]) -> Self {
        let (stored, naming) = (ownership(object), Naming::of(object));
        let keys = |wanted: &dyn Fn(&K) -> bool| -> Vec<_> {
            relatives.iter().filter(|it| wanted(it)).map(|it| ObjectKey::of(*it)).collect()
        };
        let is_ignored = |name: &&str| *name != naming.marked_as && stored.predecessor.is_none() && !is_new(object);
        let ignored = |name| {
            format!("{} is ignored: this object had its own names before it named {name}", names::MOVED_FROM_ANNOTATION)
        };
        Self {
            role: role(object, relatives),
            predecessor: keys(&|it| is(&stored.predecessor, it)).pop(),
            namesakes: keys(&|it| Naming::of(it).resource_name == naming.resource_name),
            warning: moved_from(object).map_or_else(|it| Some(it.message), |name| name.filter(is_ignored).map(ignored)),
        }
    }
}

fn role<K: Reconciler>(object: &K, relatives: &[&K]) -> Role {
    let has_taken_over = |it: &K| is(&ownership(it).predecessor, object);
    let named =
        relatives.iter().find(|it| is(&ownership(object).successor, **it) && (!is_deleted(**it) || has_taken_over(it)));
    let make_way = |successor: &K, is_done| Role::Predecessor {
        successor: ObjectKey::of(successor),
        uid: successor.meta().uid.clone().unwrap_or_default(),
        is_done,
    };
    if let Some(successor) = named {
        return make_way(successor, has_taken_over(successor));
    }
    // An object that came back under an old name shares its successor's marks, and has nothing of its own to delete.
    let is_heir = |it: &&&K| !is_new(**it) && Naming::of(**it) == Naming::of(object);
    if let Some(heir) = relatives.iter().find(is_heir).filter(|_| is_deleted(object) && is_new(object)) {
        return make_way(heir, true);
    }
    if let Some(outcome) = wait_as_successor(object, relatives) {
        return Role::Waiting(outcome);
    }
    let order = |it: &&&K| (!asks_for(**it, object), it.meta().creation_timestamp.clone(), it.meta().name.clone());
    if let Some(successor) = relatives.iter().filter(|it| succeeds(**it, object)).min_by_key(order) {
        return make_way(successor, false);
    }
    match relatives.iter().find(|it| is_deleted(object) && asks_for(**it, object)) {
        Some(claimant) => {
            let message = format!("{} says that it succeeds this object, and cannot", ObjectKey::of(*claimant));
            let remedy = "follow the remedy in that object's status; until then, nothing is deleted";
            Role::Waiting(Outcome::Blocked(Blocker::new(Cause::ResourceInUse, message).remedy(remedy)))
        }
        None => Role::Owner,
    }
}

fn wait_as_successor<K: Reconciler>(object: &K, relatives: &[&K]) -> Option<Outcome> {
    if !is_new(object) || is_deleted(object) {
        return None;
    }
    if let Err(invalid_spec) = moved_from(object) {
        return Some(Outcome::Blocked(invalid_spec));
    }
    let mut others = relatives.iter().filter(|it| !is(&ownership(object).predecessor, **it));
    let predecessor = *others.find(|it| asks_for(object, it) || succeeds(object, it))?;
    let (key, name) = (ObjectKey::of(predecessor), Naming::of(predecessor).resource_name);
    if succeeds(object, predecessor) {
        return Some(Outcome::Working(format!("taking over from {key}")));
    }
    let message =
        format!("it is to succeed {key}, whose hardware is called {name}, but names another project or resource");
    let remedy = format!(
        "apply it anew with that object's project and resourceName, or remove {}",
        names::MOVED_FROM_ANNOTATION
    );
    Some(Outcome::Blocked(Blocker::new(Cause::InvalidSpec, message).remedy(remedy)))
}

/// By the annotation. One that has handed over itself does not, or two that name each other would never rest.
fn asks_for<K: Reconciler>(successor: &K, predecessor: &K) -> bool {
    moved_from(successor).ok().flatten().is_some_and(|name| predecessor.meta().name.as_deref() == Some(name))
        && is_new(successor)
        && !is_deleted(successor)
        && ownership(successor).successor.is_none()
}

fn succeeds<K: Reconciler>(successor: &K, predecessor: &K) -> bool {
    let name = Naming::of(predecessor).resource_name;
    let stated_project = |object: &K| object.cloud().and_then(|cloud| cloud.project.clone());
    let project = stated_project(predecessor).or_else(|| predecessor.reported_project().map(str::to_owned));
    if stated_project(successor).zip(project).is_some_and(|(ours, theirs)| ours != theirs) {
        return false;
    }
    // What is retained stays where it is, and is found by its name.
    let is_retained = predecessor.cloud().is_none_or(|cloud| cloud.deletion_policy == Some(DeletionPolicy::Retain));
    let has_nothing = is_new(successor) || is(&ownership(predecessor).predecessor, successor);
    let is_namesake = !is_deleted(successor) && has_nothing && Naming::of(successor).resource_name == name;
    (asks_for(successor, predecessor) && successor.stated_name().is_none_or(|stated| stated == name))
        || (is_namesake && is_deleted(predecessor) && !is_retained && !is_new(predecessor))
}

fn is<K: Reconciler>(uid: &Option<String>, object: &K) -> bool {
    uid.is_some() && *uid == object.meta().uid
}

fn is_deleted<K: Reconciler>(object: &K) -> bool {
    object.meta().deletion_timestamp.is_some()
}
