//! One replica of a slice or pool on an All Capacity reservation: the hosts that it has, and those that it asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slicekeeper_wire::ResourceId;
use slicekeeper_wire::compute::Instance;

use crate::allocation::placement::{
    Ask, FreeCapacity, Layout, Part, PlacementPhase, SubBlock, Yields, under_maintenance,
};
use crate::allocation::{ClaimIndex, Entry};
use crate::capacity::{Queue, Supply};
use crate::catalog;
use crate::cloud::ReservationPath;
use crate::model::Blocker;

/// What the cloud cannot hold about a replica's place. Without it, the replica is placed anew and queues like any other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PlacementState {
    /// The place and the chips that its next group or pool has been given. Once that exists, its affinity says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    given: Option<(Part, u32)>,
    /// The sub-blocks that it has left for their maintenance, until it runs again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    released: Vec<Part>,
}

impl PlacementState {
    pub(crate) fn is_released(&self) -> bool {
        !self.released.is_empty()
    }

    pub(crate) fn restored(&mut self) {
        self.released.clear();
    }

    /// The replica has no further group or pool to build.
    pub(crate) fn built(&mut self) {
        self.given = None;
    }

    /// Hosts that stay a replica's own while it has no VMs on them.
    fn keep(&self, part: &Part, chips: u32, starting: bool) -> Vec<PlacementPhase> {
        let is_vacated = self.released.iter().any(|it| part.contains(it));
        let kept =
            (part.block.is_some() && !is_vacated).then(|| PlacementPhase::Kept { part: part.clone(), chips, starting });
        kept.into_iter().chain(self.release(chips)).collect()
    }

    fn release(&self, chips: u32) -> Option<PlacementPhase> {
        self.is_released().then(|| PlacementPhase::Released { from: self.released.clone(), chips })
    }

    /// Whether VMs may be asked for on `part`, as far as maintenance goes.
    fn check_open(&self, layout: &Layout, part: &Part, claim_index: &dyn ClaimIndex) -> Result<(), Blocker> {
        let outages = claim_index.outages(&layout.reservation);
        let is_down = |part: &&Part| layout.sub_block(part).is_some_and(|it| outages.is_down(it));
        let awaited = self.released.iter().filter(|part| is_down(part) || outages.is_planned(part));
        let mut awaited: Vec<_> = awaited.chain([part].into_iter().filter(is_down)).collect();
        awaited.dedup();
        if awaited.is_empty() { Ok(()) } else { Err(under_maintenance(awaited)) }
    }
}

/// A group or pool that exists.
pub(crate) struct BoundReplica {
    layout: Arc<Layout>,
    holder: ResourceId,
    /// What its affinity names.
    part: Part,
    ask: Ask,
    /// The chips that it runs, by sub-block.
    on: BTreeMap<Part, u32>,
}

impl BoundReplica {
    /// `running` is its chips. The VMs matter only where the affinity names no sub-block.
    pub(crate) fn new(
        layout: &Arc<Layout>,
        holder: &ResourceId,
        path: &ReservationPath,
        ask: Ask,
        running: u32,
        vms: &[Instance],
    ) -> Self {
        let (part, mut on) = (Part::named_by(path), BTreeMap::<Part, u32>::new());
        if running > 0 && part.is_sub_block() {
            on.insert(part.clone(), running);
        } else if running > 0 {
            for (vm, sub_block) in vms.iter().filter_map(|vm| Some((vm, layout.locate(vm)?))) {
                let chips = on.entry(sub_block.part.clone()).or_default();
                *chips = chips.saturating_add(catalog::chips_per_vm(&vm.machine_type).unwrap_or(layout.chips_per_host));
            }
        }
        Self { layout: layout.clone(), holder: holder.clone(), part, ask, on }
    }

    /// `starting` is `None` where the hosts that it does not use are not its own.
    pub(crate) fn entries(&self, state: &PlacementState, yields: Yields, starting: Option<bool>) -> Vec<Entry> {
        let lacking = self.on.values().fold(self.ask.chips, |chips, used| chips.saturating_sub(*used));
        let mut phases = match starting.filter(|_| lacking > 0) {
            Some(starting) => state.keep(&self.part, lacking, starting),
            None => state.release(lacking).into_iter().collect(),
        };
        phases.extend((!self.on.is_empty()).then(|| PlacementPhase::Taken { on: self.on.clone(), yields }));
        phases.into_iter().map(|phase| Entry::placement(&self.layout.reservation, &self.holder, phase)).collect()
    }

    /// The sub-blocks that it runs on, or else is bound to.
    pub(crate) fn sub_blocks(&self) -> impl Iterator<Item = &SubBlock> {
        let bound = self.on.is_empty().then_some(&self.part);
        self.on.keys().chain(bound).filter_map(|part| self.layout.sub_block(part))
    }

    pub(crate) fn is_on_broken_hosts(&self) -> bool {
        self.sub_blocks().any(SubBlock::is_broken)
    }

    /// Whether Google has healthy, free hosts for it where it is bound.
    pub(crate) fn has_room(&self) -> bool {
        FreeCapacity::reported(&self.layout).holds(&self.ask, &self.part)
    }

    /// If a rollout asks it to leave, notes where from and says why it is down.
    pub(crate) fn evict(&self, state: &mut PlacementState, claim_index: &dyn ClaimIndex) -> Option<Blocker> {
        let outages = claim_index.outages(&self.layout.reservation);
        if !self.on.keys().any(|part| outages.evicts(part)) {
            return None;
        }
        // Fewer and fewer of them show while its VMs are deleted.
        if !self.on.keys().all(|part| state.released.contains(part)) {
            state.released = self.on.keys().cloned().collect();
        }
        Some(under_maintenance(&state.released))
    }

    /// Keeps its place for a successor, since a pool is deleted to release it.
    pub(crate) fn hand_over(&self, state: &mut PlacementState) {
        state.given = Some((self.part.clone(), self.ask.chips));
    }

    /// Whether its successor has been given the very place that it has.
    pub(crate) fn stays(&self, state: &PlacementState) -> bool {
        state.given.as_ref().is_some_and(|(part, _)| *part == self.part)
    }

    pub(crate) fn check_open(&self, state: &PlacementState, claim_index: &dyn ClaimIndex) -> Result<(), Blocker> {
        state.check_open(&self.layout, &self.part, claim_index)
    }

    /// Why it is down, if Google is maintaining the hosts under it.
    pub(crate) fn maintenance(&self) -> Option<Blocker> {
        let down: Vec<_> = self.sub_blocks().filter(|it| it.is_in_maintenance()).map(|it| &it.part).collect();
        (!down.is_empty()).then(|| under_maintenance(down))
    }

    /// What to do about a fault while the host of one of these groups' VMs is being reported.
    pub(crate) fn await_report(
        &self,
        is_own: impl Fn(&ResourceId) -> bool,
        claim_index: &dyn ClaimIndex,
    ) -> Option<String> {
        let outages = claim_index.outages(&self.layout.reservation);
        let (by, _) = outages.reports().find(|(_, report)| report.group.as_ref().is_some_and(&is_own))?;
        Some(format!("wait for {}, which deleting the VM would void", claim_index.name(by)))
    }
}

/// A group or pool that is yet to be built.
pub(crate) struct PendingReplica {
    layout: Arc<Layout>,
    holder: ResourceId,
    /// What the spec names.
    path: ReservationPath,
    /// The spec leaves the choice to placement.
    placed: bool,
    ask: Ask,
    /// The place that was remembered when the reconcile began, which is the one that its requests name.
    place: Option<Part>,
}

impl PendingReplica {
    /// `None` unless the reservation is in All Capacity mode.
    pub(crate) fn new(supply: &Supply, holder: &ResourceId, ask: Ask, state: &PlacementState) -> Option<Self> {
        let (layout, binding) = (supply.layout()?.clone(), &supply.binding);
        let (holder, path, placed) = (holder.clone(), binding.path.clone(), binding.placement.is_some());
        let mut pending = Self { layout, holder, path, placed, ask, place: None };
        pending.place = pending.place_in(state);
        Some(pending)
    }

    /// A remembered place expires when the spec or the health of the hosts changes.
    fn place_in(&self, state: &PlacementState) -> Option<Part> {
        let named = Part::named_by(&self.path);
        if !self.placed {
            return Some(named);
        }
        let (part, chips) = state.given.as_ref()?;
        let exists = part.block.is_some() && !self.layout.within(part).is_empty();
        let is_broken = self.layout.sub_block(part).is_some_and(SubBlock::is_broken);
        (*chips == self.ask.chips && named.contains(part) && exists && !is_broken).then(|| part.clone())
    }

    pub(crate) fn is_placed(&self) -> bool {
        self.placed
    }

    /// What its affinity names. `None` until it has been placed.
    pub(crate) fn path(&self) -> Option<ReservationPath> {
        Some(self.place.as_ref()?.in_path(&self.path))
    }

    /// `may_ask` is false for a request that could not be sent, which holds up nobody.
    pub(crate) fn entries(&self, state: &PlacementState, may_ask: bool, moving: bool) -> Vec<Entry> {
        let wanted = || PlacementPhase::Wanted { ask: self.ask.clone(), within: Part::named_by(&self.path), moving };
        let phases = match self.place_in(state) {
            _ if !may_ask => Vec::new(),
            Some(part) => state.keep(&part, self.ask.chips, false),
            None => state.release(self.ask.chips).into_iter().chain([wanted()]).collect(),
        };
        phases.into_iter().map(|phase| Entry::placement(&self.layout.reservation, &self.holder, phase)).collect()
    }

    /// Whether it can be built now. False where it takes its place in this reconcile, and is built in the next, once the
    /// place has been stored.
    pub(crate) fn settle(
        &self,
        queue: Option<&Queue>,
        state: &mut PlacementState,
        claim_index: &dyn ClaimIndex,
    ) -> Result<bool, Blocker> {
        match &self.place {
            Some(part) => state.check_open(&self.layout, part, claim_index).map(|()| true),
            None => {
                state.given =
                    queue.map(|it| it.placement(&self.holder)).transpose()?.map(|part| (part, self.ask.chips));
                Ok(false)
            }
        }
    }
}
