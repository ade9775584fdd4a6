//! A name in Google Cloud is its object's for as long as that object exists, also while no resource has it. The claims
//! are in the status, which users cannot write, with the ids of what we made.

use std::collections::BTreeMap;

use slicekeeper_api::{ClaimedResource, Managed};
use slicekeeper_wire::{ResourceId, ResourceKind};

use super::Own;
use super::context::Findings;
use super::rename::ownership;
use crate::allocation::Entry;

/// Twice the most replicas. Past it, only names that have a resource are added.
const MOST: usize = 2_000;

/// Each name, with Google's id of what we made under it.
#[derive(Clone, Debug, Default)]
pub(super) struct NameClaims(BTreeMap<ResourceId, Option<String>>);

/// The kinds whose names users choose.
pub(super) fn is_claimable(id: &ResourceId) -> bool {
    use ResourceKind::{FutureReservation, InstanceGroupManager, NodePool, QueuedResource, Reservation, TpuNode};
    matches!(id.kind(), InstanceGroupManager | NodePool | TpuNode | QueuedResource | Reservation | FutureReservation)
}

impl NameClaims {
    pub(super) fn reported<K: Managed>(object: &K) -> Self {
        Self(ownership(object).resources.iter().filter_map(|it| Some((it.path.parse().ok()?, it.id.clone()))).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, id: &ResourceId) -> bool {
        self.0.contains_key(id)
    }

    pub(super) fn uid(&self, id: &ResourceId) -> Option<&String> {
        self.0.get(id)?.as_ref()
    }

    pub(super) fn made(&self) -> impl Iterator<Item = &ResourceId> {
        self.0.iter().filter(|(_, uid)| uid.is_some()).map(|(id, _)| id)
    }

    /// Takes in what a reconcile found. `uid` gives the id to keep of a resource that we made.
    pub(super) fn update(
        &mut self,
        findings: &Findings,
        may_add: impl Fn(&ResourceId) -> bool,
        uid: impl Fn(&ResourceId) -> Option<String>,
    ) {
        for (id, own) in findings.iter().filter(|(id, _)| is_claimable(id)) {
            match own {
                Own::Foreign(_) => _ = self.0.remove(id),
                Own::Made(()) => _ = self.0.insert(id.clone(), uid(id).or_else(|| self.uid(id).cloned())),
                _ if self.contains(id) || (may_add(id) && self.0.len() < MOST) => _ = self.0.insert(id.clone(), None),
                _ => {}
            }
        }
    }

    pub(super) fn entries<'a>(&'a self, findings: &'a Findings) -> impl Iterator<Item = Entry> + 'a {
        self.0.iter().map(|(id, uid)| Entry::NameClaim {
            resource: id.clone(),
            made: findings.get(id).map_or(uid.is_some(), |own| *own == Own::Made(())),
        })
    }

    pub(super) fn to_status(&self) -> Vec<ClaimedResource> {
        self.0.iter().map(|(id, uid)| ClaimedResource { path: id.to_string(), id: uid.clone() }).collect()
    }
}
