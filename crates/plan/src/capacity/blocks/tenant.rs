//! One replica of a slice or pool on an All Capacity reservation: the hosts that it has, and those that it asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slicekeeper_wire::ResourceId;
use slicekeeper_wire::compute::Instance;

use super::notices::under_maintenance;
use super::room::Room;
use super::{Ask, Layout, Outages, Part, SubBlock, Tenure, Yields};
use crate::capacity::{Queue, ReservationPath, Supply};
use crate::catalog;
use crate::pass::{Blocker, Board, Notice};

/// What the cloud cannot hold about a replica's place. Without it, the replica is placed anew and queues like any other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Seating {
    /// The place and the chips that its next group or pool has been given. Once that exists, its affinity says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    given: Option<(Part, u32)>,
    /// The sub-blocks that it has left for their maintenance, until it runs again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    released: Vec<Part>,
}

impl Seating {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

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
    fn keep(&self, part: &Part, chips: u32, starting: bool) -> Vec<Tenure> {
        let is_vacated = self.released.iter().any(|it| part.contains(it));
        let kept = (part.block.is_some() && !is_vacated).then(|| Tenure::Kept { part: part.clone(), chips, starting });
        kept.into_iter().chain(self.release(chips)).collect()
    }

    fn release(&self, chips: u32) -> Option<Tenure> {
        self.is_released().then(|| Tenure::Released { from: self.released.clone(), chips })
    }

    /// Whether VMs may be asked for on `part`, as far as maintenance goes.
    fn check_open(&self, layout: &Layout, part: &Part, board: &dyn Board) -> Result<(), Blocker> {
        let outages = Outages::read(&layout.reservation, board);
        let is_down = |part: &&Part| layout.sub_block(part).is_some_and(|it| outages.is_down(it));
        let awaited = self.released.iter().filter(|part| is_down(part) || outages.is_planned(part));
        let mut awaited: Vec<_> = awaited.chain([part].into_iter().filter(is_down)).collect();
        awaited.dedup();
        if awaited.is_empty() { Ok(()) } else { Err(under_maintenance(awaited)) }
    }
}

/// A group or pool that exists.
pub(crate) struct Occupant {
    layout: Arc<Layout>,
    holder: ResourceId,
    /// What its affinity names.
    part: Part,
    ask: Ask,
    /// The chips that it runs, by sub-block.
    on: BTreeMap<Part, u32>,
}

impl Occupant {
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
    pub(crate) fn notices(&self, seating: &Seating, yields: Yields, starting: Option<bool>) -> Vec<Notice> {
        let lacking = self.on.values().fold(self.ask.chips, |chips, used| chips.saturating_sub(*used));
        let mut tenures = match starting.filter(|_| lacking > 0) {
            Some(starting) => seating.keep(&self.part, lacking, starting),
            None => seating.release(lacking).into_iter().collect(),
        };
        tenures.extend((!self.on.is_empty()).then(|| Tenure::Taken { on: self.on.clone(), yields }));
        tenures.into_iter().map(|tenure| self.layout.seat(&self.holder, tenure)).collect()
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
        Room::reported(&self.layout).holds(&self.ask, &self.part)
    }

    /// If a rollout asks it to leave, notes where from and says why it is down.
    pub(crate) fn evict(&self, seating: &mut Seating, board: &dyn Board) -> Option<Blocker> {
        let outages = Outages::read(&self.layout.reservation, board);
        if !self.on.keys().any(|part| outages.evicts(part)) {
            return None;
        }
        // Fewer and fewer of them show while its VMs are deleted.
        if !self.on.keys().all(|part| seating.released.contains(part)) {
            seating.released = self.on.keys().cloned().collect();
        }
        Some(under_maintenance(&seating.released))
    }

    /// Keeps its place for a successor, since a pool is deleted to release it.
    pub(crate) fn bequeath(&self, seating: &mut Seating) {
        seating.given = Some((self.part.clone(), self.ask.chips));
    }

    /// Whether its successor has been given the very place that it has.
    pub(crate) fn stays(&self, seating: &Seating) -> bool {
        seating.given.as_ref().is_some_and(|(part, _)| *part == self.part)
    }

    pub(crate) fn check_open(&self, seating: &Seating, board: &dyn Board) -> Result<(), Blocker> {
        seating.check_open(&self.layout, &self.part, board)
    }

    /// Why it is down, if Google is maintaining the hosts under it.
    pub(crate) fn maintenance(&self) -> Option<Blocker> {
        let down: Vec<_> = self.sub_blocks().filter(|it| it.is_in_maintenance()).map(|it| &it.part).collect();
        (!down.is_empty()).then(|| under_maintenance(down))
    }

    /// What to do about a fault while the host of one of these groups' VMs is being reported.
    pub(crate) fn await_report(&self, is_own: impl Fn(&ResourceId) -> bool, board: &dyn Board) -> Option<String> {
        let outages = Outages::read(&self.layout.reservation, board);
        let (by, _) = outages.reports().find(|(_, report)| report.group.as_ref().is_some_and(&is_own))?;
        Some(format!("wait for {}, which deleting the VM would void", board.name(by)))
    }
}

/// A group or pool that is yet to be built.
pub(crate) struct Applicant {
    layout: Arc<Layout>,
    holder: ResourceId,
    /// What the spec names.
    path: ReservationPath,
    /// The spec leaves the choice to placement.
    placed: bool,
    ask: Ask,
    /// The place that was remembered when the pass began, which is the one that its requests name.
    place: Option<Part>,
}

impl Applicant {
    /// `None` unless the reservation is in All Capacity mode.
    pub(crate) fn new(supply: &Supply, holder: &ResourceId, ask: Ask, seating: &Seating) -> Option<Self> {
        let (layout, binding) = (supply.layout()?.clone(), &supply.binding);
        let (holder, path, placed) = (holder.clone(), binding.path.clone(), binding.placement.is_some());
        let mut applicant = Self { layout, holder, path, placed, ask, place: None };
        applicant.place = applicant.place_in(seating);
        Some(applicant)
    }

    /// A remembered place lapses when the spec or the health of the hosts changes.
    fn place_in(&self, seating: &Seating) -> Option<Part> {
        let named = Part::named_by(&self.path);
        if !self.placed {
            return Some(named);
        }
        let (part, chips) = seating.given.as_ref()?;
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
    pub(crate) fn notices(&self, seating: &Seating, may_ask: bool, moving: bool) -> Vec<Notice> {
        let wanted = || Tenure::Wanted { ask: self.ask.clone(), within: Part::named_by(&self.path), moving };
        let tenures = match self.place_in(seating) {
            _ if !may_ask => Vec::new(),
            Some(part) => seating.keep(&part, self.ask.chips, false),
            None => seating.release(self.ask.chips).into_iter().chain([wanted()]).collect(),
        };
        tenures.into_iter().map(|tenure| self.layout.seat(&self.holder, tenure)).collect()
    }

    /// Whether it can be built now. False where it takes its place in this pass, and is built in the next, once the
    /// place is on record.
    pub(crate) fn settle(&self, queue: &Queue, seating: &mut Seating, board: &dyn Board) -> Result<bool, Blocker> {
        match &self.place {
            Some(part) => seating.check_open(&self.layout, part, board).map(|()| true),
            None => {
                seating.given = Some((queue.seat(&self.holder)?, self.ask.chips));
                Ok(false)
            }
        }
    }
}
