//! What objects tell each other. The claim index lives in memory, and every entry can be derived again from the cloud and
//! the state, so it is whole after a restart as soon as each object has had one reconcile.

use std::sync::Arc;

use jiff::Timestamp;
use slicekeeper_wire::ResourceId;

use super::ObjectKey;
use crate::capacity::blocks::{Outage, Placement};
use crate::policy::Usage;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    /// Claims on a reservation, or the objects that name any other resource.
    Resource(ResourceId),
    /// What the objects of a namespace use, for a policy's limits.
    Namespace(String),
    /// The consumers whose `reservationRef` names a `CapacityReservation`.
    Object(ObjectKey),
    /// The objects that buy the same hardware for the same period, by a digest of those terms.
    Order(String),
    /// Who sits where in an All Capacity reservation.
    Placements(ResourceId),
    /// The hosts that are being taken out of one.
    Outages(ResourceId),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// The object owns this resource, or wants to adopt it.
    Names {
        resource: ResourceId,
        adopts: bool,
    },
    /// The name is the object's. `made` says that a resource which it made has that name now.
    NameClaim {
        resource: ResourceId,
        made: bool,
    },
    /// The object's spec refers to this `CapacityReservation`.
    Refers(ObjectKey),
    Claim(Claim),
    Placement(Placement),
    Outage(Outage),
    /// The object has sent a calendar request on these terms, or is about to.
    Orders(String),
    /// What the object counts against its namespace's limits.
    Uses(Usage),
}

impl Entry {
    pub fn topic(&self, by: &ObjectKey) -> Topic {
        match self {
            Self::Names { resource, .. } | Self::NameClaim { resource, .. } => Topic::Resource(resource.clone()),
            Self::Refers(object) => Topic::Object(object.clone()),
            Self::Claim(claim) => Topic::Resource(claim.reservation.clone()),
            Self::Placement(seat) => Topic::Placements(seat.reservation.clone()),
            Self::Outage(outage) => Topic::Outages(outage.reservation.clone()),
            Self::Orders(terms) => Topic::Order(terms.clone()),
            Self::Uses(_) => Topic::Namespace(by.namespace.clone()),
        }
    }

    pub fn claim(&self) -> Option<&Claim> {
        match self {
            Self::Claim(claim) => Some(claim),
            _ => None,
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        match self {
            Self::Claim(claim) => claim.phase == ClaimPhase::Pending,
            Self::Placement(seat) => seat.is_waiting(),
            Self::Outage(outage) => outage.is_waiting(),
            _ => false,
        }
    }
}

/// One replica's interest in a reservation.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub reservation: ResourceId,
    /// The group, pool or node that has the hardware, or will.
    pub holder: ResourceId,
    pub chips: u32,
    pub vms: u32,
    pub phase: ClaimPhase,
}

impl Claim {
    pub fn new(reservation: &ResourceId, holder: &ResourceId, (chips, vms): (u32, u32), phase: ClaimPhase) -> Self {
        Self { reservation: reservation.clone(), holder: holder.clone(), chips, vms, phase }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimPhase {
    /// In the queue.
    Pending,
    /// Requested from Google and not yet delivered, or released for a repair or rebuild. Nobody else gets it.
    Admitted,
    /// Running, and so part of Google's own count of use.
    Bound,
    /// Bound to the reservation and asking for nothing now, as an autoscaled pool at zero nodes is.
    Standby,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Claimant {
    pub key: ObjectKey,
    pub priority: i32,
    pub created: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Indexed {
    pub by: Claimant,
    pub entry: Entry,
}

pub trait ClaimIndex {
    /// Every entry on a topic, the reader's own included, in a stable order. The reader is woken when they change.
    fn read(&self, topic: &Topic) -> Vec<Arc<Indexed>>;

    /// What the reader posted in its last reconcile.
    fn own(&self) -> Vec<Entry>;

    /// Whether the reader's status may name this object. Under policies, tenants do not learn each other's names.
    fn may_name(&self, object: &ObjectKey) -> bool;

    fn name(&self, object: &ObjectKey) -> String {
        if self.may_name(object) { object.to_string() } else { "an object in another namespace".to_owned() }
    }
}

/// The claim index as it would be with the reader's newest entries on it.
pub(super) struct Overlay<'a> {
    pub(super) claim_index: &'a dyn ClaimIndex,
    pub(super) by: Claimant,
    pub(super) entries: &'a [Entry],
}

impl ClaimIndex for Overlay<'_> {
    fn read(&self, topic: &Topic) -> Vec<Arc<Indexed>> {
        let mut all = self.claim_index.read(topic);
        all.retain(|indexed| indexed.by.key != self.by.key);
        let own = self.entries.iter().filter(|entry| entry.topic(&self.by.key) == *topic);
        all.extend(own.map(|entry| Arc::new(Indexed { by: self.by.clone(), entry: entry.clone() })));
        all
    }

    fn own(&self) -> Vec<Entry> {
        self.entries.to_vec()
    }

    fn may_name(&self, object: &ObjectKey) -> bool {
        self.claim_index.may_name(object)
    }
}

/// The claim index without the entries of one object.
pub(super) struct Without<'a> {
    pub(super) claim_index: &'a dyn ClaimIndex,
    pub(super) object: Option<&'a ObjectKey>,
}

impl ClaimIndex for Without<'_> {
    fn read(&self, topic: &Topic) -> Vec<Arc<Indexed>> {
        let mut all = self.claim_index.read(topic);
        all.retain(|indexed| Some(&indexed.by.key) != self.object);
        all
    }

    fn own(&self) -> Vec<Entry> {
        self.claim_index.own()
    }

    fn may_name(&self, object: &ObjectKey) -> bool {
        self.claim_index.may_name(object)
    }
}
