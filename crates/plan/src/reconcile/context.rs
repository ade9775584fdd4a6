//! Typed reads of the cache, with a note of whose each resource turned out to be.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use slicekeeper_api::Cause;
use slicekeeper_wire::{Collection, Project, Resource, ResourceId, ResourceKind, Typed};

use super::owner::Claimer;
use super::{Input, Naming, Operations, Reconciler};
use crate::allocation::ClaimIndex;
use crate::allocation::placement::Layout;
use crate::cache::{Cache, TextRef};
use crate::model::{Blocker, Halt};
use crate::ownership::Mark;

/// A resource under a name that this object claims.
#[derive(Clone, Debug, PartialEq)]
pub enum Own<T> {
    Absent,
    /// Not there, but Google is still working on a write of ours. It may yet appear, so this is not absence.
    Unsettled,
    /// It carries our mark.
    Made(T),
    Adopted(T),
    /// Made elsewhere, and free to adopt if it matches the spec: see [`Decision::adopt`](super::Decision::adopt).
    Adoptable(T),
    /// Someone else's. It is never written to.
    Foreign(Blocker),
}

impl<T> Own<T> {
    /// The resource, if this object may change it.
    pub(crate) fn owned(&self) -> Option<&T> {
        match self {
            Self::Made(resource) | Self::Adopted(resource) => Some(resource),
            _ => None,
        }
    }

    /// The resource, if it is this object's or is there to be adopted.
    pub(crate) fn ours_or_offered(&self) -> Option<&T> {
        if let Self::Adoptable(resource) = self { Some(resource) } else { self.owned() }
    }

    pub(crate) fn conflict(&self) -> Option<&Blocker> {
        if let Self::Foreign(conflict) = self { Some(conflict) } else { None }
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    /// Reads more about the resource, where there is one.
    pub(crate) fn try_map<U>(self, read: impl FnOnce(T) -> Result<U, Halt>) -> Result<Own<U>, Halt> {
        let mut halt = None;
        let own = self.and_then(|resource| read(resource).map_err(|error| halt = Some(error)).ok());
        halt.map_or(Ok(own), Err)
    }

    fn and_then<U>(self, narrow: impl FnOnce(T) -> Option<U>) -> Own<U> {
        match self {
            Self::Absent => Own::Absent,
            Self::Unsettled => Own::Unsettled,
            Self::Foreign(blocker) => Own::Foreign(blocker),
            Self::Made(resource) => narrow(resource).map_or(Own::Absent, Own::Made),
            Self::Adopted(resource) => narrow(resource).map_or(Own::Absent, Own::Adopted),
            Self::Adoptable(resource) => narrow(resource).map_or(Own::Absent, Own::Adoptable),
        }
    }
}

/// What a reconcile learnt about the names that it claims; the state is brought in line with it.
pub(super) type Findings = BTreeMap<ResourceId, Own<()>>;

/// A reconcile's window on the cache.
pub struct Context<'a> {
    cache: &'a dyn Cache,
    claim_index: &'a dyn ClaimIndex,
    claimer: Claimer<'a>,
    deleted: bool,
    adopts: bool,
    /// The state listed all that the object had when it was written, so a search only makes sure.
    discovered: bool,
    operations: &'a Operations,
    findings: RefCell<Findings>,
    /// Google's ids of what we made.
    uids: RefCell<BTreeMap<ResourceId, String>>,
    /// The names of a predecessor that is gone.
    suggested: RefCell<Option<Naming>>,
    rechecks: Cell<bool>,
    layouts: RefCell<BTreeMap<ResourceId, Arc<Layout>>>,
    /// A search for the object's mark could not reach every zone.
    gaps: Cell<bool>,
}

impl<'a> Context<'a> {
    pub(crate) fn new<K: Reconciler>(
        input: &'a Input<K>,
        cache: &'a dyn Cache,
        claim_index: &'a dyn ClaimIndex,
    ) -> Self {
        Self {
            cache,
            claim_index,
            claimer: Claimer::new(input, claim_index),
            deleted: input.is_deleted(),
            adopts: input.object.adopts(),
            discovered: input.stored.discovered,
            operations: &input.operations,
            findings: RefCell::default(),
            uids: RefCell::default(),
            suggested: RefCell::default(),
            rechecks: Cell::default(),
            layouts: RefCell::default(),
            gaps: Cell::default(),
        }
    }

    pub(super) fn findings(&self) -> std::cell::Ref<'_, Findings> {
        self.findings.borrow()
    }

    pub(super) fn into_findings(self) -> Findings {
        self.findings.into_inner()
    }

    pub(super) fn uid(&self, id: &ResourceId) -> Option<String> {
        self.uids.borrow().get(id).cloned()
    }

    /// Has the reconcile run again under these names.
    pub(super) fn suggest(&self, naming: Naming) {
        self.suggested.borrow_mut().get_or_insert(naming);
    }

    pub(super) fn suggested(&self) -> Option<Naming> {
        self.suggested.borrow().clone()
    }

    pub fn cache(&self) -> &'a dyn Cache {
        self.cache
    }

    pub(crate) fn claim_index(&self) -> &'a dyn ClaimIndex {
        self.claim_index
    }

    /// Expects a change that may never come. Another reconcile follows soon, which need not expect it again.
    pub(crate) fn recheck(&self, collection: &Collection) {
        self.cache.expect_change(collection);
        self.rechecks.set(true);
    }

    pub(super) fn rechecks(&self) -> bool {
        self.rechecks.get()
    }

    /// Reads the blocks of a reservation once, however many replicas ask.
    pub(crate) fn layout(
        &self,
        id: &ResourceId,
        read: impl FnOnce() -> Result<Layout, Halt>,
    ) -> Result<Arc<Layout>, Halt> {
        if let Some(layout) = self.layouts.borrow().get(id) {
            return Ok(layout.clone());
        }
        let layout = Arc::new(read()?);
        self.layouts.borrow_mut().insert(id.clone(), layout.clone());
        Ok(layout)
    }

    pub(super) fn has_gaps(&self) -> bool {
        self.gaps.get()
    }

    /// Reads a resource that this object uses and does not own.
    pub fn get<T: Typed + Clone>(&self, id: &ResourceId) -> Result<Option<T>, Halt> {
        Ok(self.read(id)?.as_deref().and_then(T::of).cloned())
    }

    pub fn list<T: Typed + Clone>(&self, collection: &Collection) -> Result<Vec<T>, Halt> {
        self.list_shared(collection).map(narrow)
    }

    /// Like [`list`](Self::list), without copying the items.
    pub(crate) fn list_shared(&self, collection: &Collection) -> Result<Vec<Arc<Resource>>, Halt> {
        self.cache.list(collection).map_err(|unread| Halt::unread(collection, unread))
    }

    /// The VMs that the group `parent` made.
    pub fn children<T: Typed + Clone>(&self, collection: &Collection, parent: &str) -> Result<Vec<T>, Halt> {
        self.cache.children(collection, parent).map(narrow).map_err(|unread| Halt::unread(collection, unread))
    }

    pub fn text(&self, reference: &TextRef) -> Result<String, Halt> {
        let (what, key) = (reference, &reference.key);
        let text = self.cache.text(reference).map_err(|unread| Halt::unread(what, unread))?;
        let missing = || Blocker::new(Cause::ReferenceNotFound, format!("{what} does not exist or has no key {key}"));
        Ok(text.ok_or_else(missing)?)
    }

    /// Reads a resource that this object makes or adopts. From then on the state lists it until it is seen gone, and
    /// deleting the object removes it.
    pub fn own<T: Typed + Clone>(&self, id: &ResourceId) -> Result<Own<T>, Halt> {
        Ok(self.own_any(id, self.adopts)?.and_then(|resource| T::of(&resource).cloned()))
    }

    /// Like [`own`](Self::own), for a part that we name ourselves and never adopt, such as a template.
    pub(crate) fn own_part<T: Typed + Clone>(&self, id: &ResourceId) -> Result<Own<T>, Halt> {
        Ok(self.own_any(id, false)?.and_then(|resource| T::of(&resource).cloned()))
    }

    /// Whether a part of any kind exists and is ours.
    pub(crate) fn owns_part(&self, id: &ResourceId) -> Result<bool, Halt> {
        Ok(self.own_any(id, false)?.owned().is_some())
    }

    /// Claims the name of something that Google makes for this object, such as the node of a queued resource.
    pub(crate) fn claim(&self, id: &ResourceId) -> Result<(), Blocker> {
        let conflict = self.claimer.conflict_over_name(id);
        self.findings.borrow_mut().entry(id.clone()).or_insert(conflict.clone().map_or(Own::Absent, Own::Foreign));
        conflict.map_or(Ok(()), Err)
    }

    /// Searches a whole project for what carries this object's mark. It is for when the state is lost or old.
    pub fn marked(&self, project: &Project, kinds: &[ResourceKind]) -> Result<Vec<ResourceId>, Halt> {
        let read = |all: &Collection| match all.is_filed_by_description() {
            true => self.cache.children(all, &self.claimer.mark.description()),
            false => self.cache.list(all),
        };
        // Every list is asked for before the first can halt the reconcile.
        let lists = kinds.iter().map(|kind| Collection::everywhere(project, *kind));
        for all in lists.clone().filter(|all| !self.cache.is_complete(all)) {
            self.gaps.set(true);
            if self.deleted {
                self.cache.expect_change(&all);
            }
        }
        let lists: Vec<_> = lists.map(|all| read(&all).map_err(|unread| Halt::unread(&all, unread))).collect();
        let mut ids = Vec::new();
        for list in lists {
            let list = match list {
                // What the state lists is looked after meanwhile.
                Err(Halt::Unobserved(blocker)) if self.discovered => {
                    self.gaps.set(self.gaps.get() || blocker.is_passing());
                    continue;
                }
                list => list?,
            };
            let ours = list.into_iter().filter(|resource| self.bears_mark(resource));
            // Links may spell the project as a number.
            ids.extend(
                ours.filter_map(|it| it.id()).map(|id| Collection::of(id.kind(), project, id.scope()).id(id.name())),
            );
        }
        Ok(ids)
    }

    /// Whether a listed resource was made for this object. Unlike [`own`](Self::own), it puts nothing in the state.
    pub(crate) fn bears_mark(&self, resource: &Resource) -> bool {
        self.look_for_predecessor(resource, None);
        self.claimer.has_marked(resource)
    }

    pub(crate) fn is_of_another_namespace(&self, resource: &Resource) -> bool {
        Mark::on(resource).is_some_and(|mark| mark.namespace != self.claimer.mark.namespace)
    }

    pub(super) fn own_any(&self, id: &ResourceId, adopts: bool) -> Result<Own<Arc<Resource>>, Halt> {
        let own = match self.read(id)? {
            Some(resource) => self.judge(id, resource, adopts),
            None if self.operations.running.contains_key(id) => Own::Unsettled,
            None => self.claimer.conflict_over_name(id).map_or(Own::Absent, Own::Foreign),
        };
        self.findings.borrow_mut().insert(id.clone(), own.clone().and_then(|_| Some(())));
        Ok(own)
    }

    pub(crate) fn read(&self, id: &ResourceId) -> Result<Option<Arc<Resource>>, Halt> {
        self.cache.get(id).map_err(|unread| Halt::unread(id, unread))
    }

    fn look_for_predecessor(&self, resource: &Resource, named: Option<&ResourceId>) {
        if !self.adopts && !self.deleted {
            self.claimer.predecessor(resource, named).into_iter().for_each(|naming| self.suggest(naming));
        }
    }

    fn judge(&self, id: &ResourceId, resource: Arc<Resource>, adopts: bool) -> Own<Arc<Resource>> {
        let own = self.claimer.judge(id, &resource, adopts);
        if own == Own::Made(()) {
            self.uids.borrow_mut().extend(resource.uid().map(|uid| (id.clone(), uid)));
        } else {
            self.look_for_predecessor(&resource, Some(id));
        }
        own.and_then(|()| Some(resource))
    }
}

fn narrow<T: Typed + Clone>(items: Vec<Arc<Resource>>) -> Vec<T> {
    items.iter().filter_map(|item| T::of(item)).cloned().collect()
}
