//! The claim index. It lives in memory, and every entry can be derived again from the cloud and the objects' state, so
//! it is whole after a restart as soon as each object has been reconciled once.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use slicekeeper_wire::ResourceId;

use super::allocator::{Allocation, Capacity, allocate};
use super::entry::{Entry, Indexed, Topic, outages_in, placements_in};
use super::placement::{Outages, Placements};
use crate::model::{Claimant, ObjectKey};

/// The entries on one topic. A list that is shared is never changed, so the same list means the same entries.
pub type Entries = Arc<Vec<Arc<Indexed>>>;

pub trait ClaimIndex {
    /// Every entry on a topic, the reader's own included, in a stable order. The reader is woken when they change.
    fn read(&self, topic: &Topic) -> Entries;

    /// What the reader posted in its last reconcile.
    fn own(&self) -> Vec<Entry>;

    /// Whether the reader's status may name this object. Under policies, tenants do not learn each other's names.
    fn may_name(&self, object: &ObjectKey) -> bool;

    /// Where all readers share the last allocation of each reservation.
    fn allocations(&self) -> Option<&Allocations> {
        None
    }
}

impl dyn ClaimIndex + '_ {
    pub(crate) fn name(&self, object: &ObjectKey) -> String {
        if self.may_name(object) { object.to_string() } else { "an object in another namespace".to_owned() }
    }

    pub(crate) fn placements(&self, reservation: &ResourceId) -> Placements {
        placements_in(&self.read(&Topic::Placements(reservation.clone())))
    }

    pub(crate) fn outages(&self, reservation: &ResourceId) -> Outages {
        outages_in(&self.read(&Topic::Outages(reservation.clone())))
    }

    /// Who gets what of a reservation. It is worked out once for each change, however many ask.
    pub(crate) fn allocation(&self, reservation: &ResourceId, capacity: Capacity, now: Timestamp) -> Arc<Allocation> {
        let mut entries = vec![self.read(&Topic::Resource(reservation.clone()))];
        if capacity.layout.is_some() {
            entries.extend([Topic::Placements, Topic::Outages].map(|topic| self.read(&topic(reservation.clone()))));
        }
        match self.allocations() {
            Some(shared) => shared.get(reservation, capacity, entries, now),
            None => Arc::new(allocate(&capacity, &joined(&entries), now)),
        }
    }
}

fn joined(entries: &[Entries]) -> Vec<Arc<Indexed>> {
    entries.iter().flat_map(|list| list.iter().cloned()).collect()
}

/// The last allocation of each reservation, with what it was made from.
#[derive(Default)]
pub struct Allocations(RefCell<BTreeMap<ResourceId, Allocated>>);

type Allocated = (Capacity, Vec<Entries>, Arc<Allocation>);

impl Allocations {
    fn get(
        &self,
        reservation: &ResourceId,
        capacity: Capacity,
        entries: Vec<Entries>,
        now: Timestamp,
    ) -> Arc<Allocation> {
        let is_same = |(a, b): (&Entries, &Entries)| Arc::ptr_eq(a, b) || (a.is_empty() && b.is_empty());
        let mut all = self.0.borrow_mut();
        match all.get(reservation) {
            Some((before, lists, allocation))
                if *before == capacity && lists.iter().zip(&entries).all(is_same) && allocation.holds_at(now) =>
            {
                allocation.clone()
            }
            _ => {
                let allocation = Arc::new(allocate(&capacity, &joined(&entries), now));
                all.insert(reservation.clone(), (capacity, entries, allocation.clone()));
                allocation
            }
        }
    }

    /// For when the entries on a topic have changed.
    pub fn forget(&mut self, topic: &Topic) {
        if let Topic::Resource(reservation) = topic {
            self.0.get_mut().remove(reservation);
        }
    }
}

/// An index as it would be with other entries of one object.
pub(crate) struct Overlay<'a> {
    pub(crate) base: &'a dyn ClaimIndex,
    pub(crate) by: Arc<Claimant>,
    pub(crate) entries: &'a [Entry],
}

impl ClaimIndex for Overlay<'_> {
    fn read(&self, topic: &Topic) -> Entries {
        let (all, key) = (self.base.read(topic), &self.by.key);
        let own = || self.entries.iter().filter(|entry| entry.topic(key) == *topic);
        let posted = all.iter().filter(|it| it.by.key == *key).map(|it| (&it.by, &it.entry));
        if posted.eq(own().map(|entry| (&self.by, entry))) {
            return all;
        }
        let own = own().map(|entry| Arc::new(Indexed { by: self.by.clone(), entry: entry.clone() }));
        Arc::new(all.iter().filter(|it| it.by.key != *key).cloned().chain(own).collect())
    }

    fn own(&self) -> Vec<Entry> {
        self.entries.to_vec()
    }

    fn may_name(&self, object: &ObjectKey) -> bool {
        self.base.may_name(object)
    }

    fn allocations(&self) -> Option<&Allocations> {
        self.base.allocations()
    }
}

/// An index without the entries of one object.
pub(crate) struct Without<'a> {
    pub(crate) base: &'a dyn ClaimIndex,
    pub(crate) object: Option<&'a ObjectKey>,
}

impl ClaimIndex for Without<'_> {
    fn read(&self, topic: &Topic) -> Entries {
        let all = self.base.read(topic);
        match self.object {
            Some(object) => Arc::new(all.iter().filter(|it| it.by.key != *object).cloned().collect()),
            None => all,
        }
    }

    fn own(&self) -> Vec<Entry> {
        self.base.own()
    }

    fn may_name(&self, object: &ObjectKey) -> bool {
        self.base.may_name(object)
    }

    fn allocations(&self) -> Option<&Allocations> {
        self.base.allocations()
    }
}
