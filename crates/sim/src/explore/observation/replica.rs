//! The past of each replica, as far as the invariants need it.

use std::time::Duration;

use slicekeeper_sandbox::emulator::Json;
use tokio::time::Instant;

use super::cloud::Unit;
use super::wait::Wait;
use super::{Object, Observation, ReplicaId};
use crate::explore::scenario::Id;

/// The removal of a replica can arrive this long after it is wanted again.
const LATEST_REMOVAL: Duration = Duration::from_secs(90);

/// Hardware that has worked.
pub(crate) struct Build {
    /// Of one slice or node. A pool's maximum is no part of its build, since it changes in place.
    pub(crate) chips: u32,
    pub(crate) reservation: Option<String>,
    is_spot: bool,
}

/// The operator has released hardware that worked and is still wanted.
pub(crate) struct Rebuild {
    pub(crate) since: Instant,
    pub(crate) reservation: Option<String>,
    /// The chips released, as far as the spec needs them.
    pub(crate) chips: u32,
    /// It was for `Replace` or `rebuild-at`, and nothing has since ended the claim.
    pub(crate) is_promised: bool,
    /// What the spec needed then.
    needed: u32,
}

#[derive(Default)]
pub(crate) struct Replica {
    pub(crate) built: Option<Build>,
    /// The chips that it has been let to have. Neither a fault nor a cap lowers that.
    pub(crate) footprint: u32,
    /// While it lacks chips that it must have.
    pub(crate) wait: Option<Wait>,
    pub(crate) is_broken: bool,
    pub(crate) faults: Vec<Instant>,
    pub(crate) held_at_last_fault: u32,
    pub(crate) rebuild: Option<Rebuild>,
    /// It has worked without a break since `rebuild-at` was set.
    pub(crate) awaits_rebuild: bool,
    /// The values of `rebuild-at` that may still cost it its hardware.
    rebuilds_asked: u32,
    /// What it held at the last look, if it worked.
    running: u32,
    unwanted_at: Option<Instant>,
}

impl Build {
    fn of(unit: &Unit) -> Self {
        Self { chips: unit.shape, reservation: unit.reservation.clone(), is_spot: unit.is_spot }
    }

    /// Whether it is what the spec asks for, or one of its fallbacks.
    pub(crate) fn fits(&self, object: &Object) -> bool {
        self.is_first_choice(object) || (self.chips == object.chips && self.is_spot && object.spec().has("fallback"))
    }

    pub(crate) fn is_first_choice(&self, object: &Object) -> bool {
        self.chips == object.chips
            && self.reservation == object.reservation
            && self.is_spot == object.spec().has("capacity.spot")
    }
}

impl Replica {
    pub(crate) fn fits(&self, object: &Object) -> bool {
        self.built.as_ref().is_some_and(|built| built.fits(object))
    }

    /// Whether the user has given leave to rebuild it.
    pub(crate) fn may_be_replaced(&self, object: &Object) -> bool {
        let has_edit = object.spec()["updatePolicy"] == "Replace" && !self.fits(object);
        has_edit || self.rebuilds_asked > 0 || object.has_unhandled_rebuild()
    }

    fn follow(&mut self, owner: Option<&Object>, index: u32, unit: Option<&Unit>) {
        let object = owner.filter(|object| object.wants(index));
        self.follow_footprint(owner, unit);
        self.follow_rebuild(object, unit);
        if let Some(unit) = unit.filter(|unit| unit.works) {
            (self.built, self.is_broken) = (Some(Build::of(unit)), false);
        }
        self.is_broken &= object.is_some();
        match object {
            Some(object) if unit.map_or(0, |unit| unit.held) < object.least => {
                self.wait.get_or_insert_with(|| Wait::begin(object)).follow(object);
            }
            // If it is wanted again before the operator has noticed, it keeps its place.
            None if owner.is_some_and(|owner| !owner.is_current()) => {
                self.wait.iter_mut().for_each(|wait| wait.latest = None);
            }
            _ => self.wait = None,
        }
    }

    fn follow_footprint(&mut self, owner: Option<&Object>, unit: Option<&Unit>) {
        match unit {
            // A maximum below both the spec's and the earlier one is a cap.
            Some(unit) if unit.is_pool() => {
                let most = owner.map_or(0, |owner| owner.most);
                self.footprint = unit.size.max(if self.footprint == 0 { most } else { most.min(self.footprint) });
            }
            Some(unit) if unit.size > 0 => self.footprint = unit.size,
            _ => {}
        }
    }

    fn follow_rebuild(&mut self, object: Option<&Object>, unit: Option<&Unit>) {
        let (now, working) = (Instant::now(), unit.filter(|unit| unit.works));
        let ran = std::mem::replace(&mut self.running, working.map_or(0, |unit| unit.held));
        self.awaits_rebuild &= self.running > 0;
        let Some(object) = object else {
            (self.rebuild, self.awaits_rebuild, self.unwanted_at) = (None, false, Some(now));
            return;
        };
        if ran > 0 && working.is_none() && !self.is_broken {
            let was_scaled_away = self.unwanted_at.is_some_and(|at| at.elapsed() < LATEST_REMOVAL);
            self.rebuild = Some(Rebuild {
                since: now,
                reservation: self.built.as_ref().and_then(|built| built.reservation.clone()),
                chips: ran.min(object.least),
                is_promised: self.may_be_replaced(object) && !was_scaled_away,
                needed: object.least,
            });
        }
        if let Some(rebuild) = &mut self.rebuild {
            rebuild.is_promised &=
                !object.is_held_back() && object.least == rebuild.needed && object.reservation == rebuild.reservation;
        }
        if self.rebuild.take_if(|_| working.is_some_and(|unit| unit.held >= object.least)).is_some() {
            self.rebuilds_asked = self.rebuilds_asked.saturating_sub(1);
        }
    }
}

impl Observation {
    pub(super) fn follow_replicas(&mut self) {
        let mut before = std::mem::take(&mut self.replicas);
        let wanted = self.objects.iter().flat_map(|(id, object)| (0..object.replicas).map(|index| (id.clone(), index)));
        let is_unnoticed = |id: &&ReplicaId| self.objects.get(&id.0).is_some_and(|object| !object.is_current());
        let unnoticed: Vec<_> = before.keys().filter(is_unnoticed).cloned().collect();
        for id in wanted.chain(self.cloud.units.iter().map(|unit| unit.replica.clone())).chain(unnoticed) {
            if !self.replicas.contains_key(&id) {
                let unit = self.cloud.unit(&id);
                // Hardware that is there before its replica has been taken back.
                let inherited = || Replica { built: unit.map(Build::of), ..Replica::default() };
                let mut replica = before.remove(&id).unwrap_or_else(inherited);
                replica.follow(self.objects.get(&id.0), id.1, unit);
                self.replicas.insert(id, replica);
            }
        }
    }

    pub(crate) fn damaged(&mut self, id: &ReplicaId) {
        if let Some(replica) = self.replicas.get_mut(id) {
            (replica.is_broken, replica.held_at_last_fault) = (true, self.cloud.held(id));
            replica.faults.push(Instant::now());
        }
    }

    pub(crate) fn rebuild_asked(&mut self, id: &Id) {
        // A value that is there when the operator first sees the object rebuilds nothing.
        let is_known = self.objects.get(id).is_some_and(|object| object.condition("Ready") == "True");
        for (_, replica) in self.replicas.iter_mut().filter(|((owner, _), _)| owner == id) {
            replica.rebuilds_asked += 1;
            replica.awaits_rebuild = is_known && replica.running > 0;
        }
    }

    /// The object that wants this replica.
    pub(crate) fn wanting(&self, (id, index): &ReplicaId) -> Option<&Object> {
        self.objects.get(id).filter(|object| object.wants(*index))
    }
}
