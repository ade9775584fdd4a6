//! Placement for everyone who waits for a reservation.
//!
//! Each reader of the queue works out the same places from the same entries, and a replica posts the one that it takes
//! before any other object decides. So places follow the order of the queue, and no hosts are promised twice.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slicekeeper_api::Cause;
use slicekeeper_wire::ResourceId;

use super::room::{FreeCapacity, Siblings};
use super::{Ask, Layout, Outages, Part, PlacementPhase, Placements, SubBlock};
use crate::reconcile::{Blocker, ClaimIndex, ObjectKey};

pub(in crate::capacity) struct Placer {
    layout: Arc<Layout>,
    room: FreeCapacity,
    /// The sub-blocks that are in maintenance, or about to be.
    down: BTreeSet<Part>,
    /// Their free chips, less those that the queue counts as promised already.
    kept: u32,
    /// In the order of the queue.
    line: Vec<ResourceId>,
    wishes: BTreeMap<ResourceId, Wish>,
    siblings: BTreeMap<ObjectKey, Siblings>,
    places: BTreeMap<ResourceId, Option<Part>>,
    /// Those whose turn had come, and who found no hosts.
    refused: BTreeSet<ResourceId>,
}

struct Wish {
    by: ObjectKey,
    ask: Ask,
    within: Part,
    /// Where its predecessor runs, which goes first.
    vacates: BTreeMap<Part, u32>,
}

impl Placer {
    /// `is_promised` says whether the queue keeps chips for a holder.
    pub(in crate::capacity) fn new(
        layout: &Arc<Layout>,
        claim_index: &dyn ClaimIndex,
        is_promised: impl Fn(&ResourceId) -> bool,
    ) -> Self {
        let (seats, outages) =
            (Placements::read(&layout.reservation, claim_index), Outages::read(&layout.reservation, claim_index));
        let down: Vec<_> = layout.sub_blocks.iter().filter(|it| outages.is_down(it)).collect();
        let idle =
            down.iter().map(|it| layout.chips(it.hosts.saturating_sub(it.used_hosts))).fold(0, u32::saturating_add);
        let down = down.into_iter().map(|it| it.part.clone()).collect();
        let mut placer = Self {
            layout: layout.clone(),
            room: unused(layout, &seats, &down),
            down,
            kept: idle,
            line: Vec::new(),
            wishes: BTreeMap::new(),
            siblings: BTreeMap::new(),
            places: BTreeMap::new(),
            refused: BTreeSet::new(),
        };
        placer.set_aside(&seats, is_promised);
        placer.line_up(&seats);
        placer
    }

    /// Takes out what is promised and does not run yet.
    fn set_aside(&mut self, seats: &Placements, is_promised: impl Fn(&ResourceId) -> bool) {
        let mut in_blocks = Vec::new();
        for (by, seat) in seats.iter() {
            let home = match &seat.phase {
                PlacementPhase::Wanted { .. } => None,
                PlacementPhase::Taken { on, .. } => on.keys().next(),
                PlacementPhase::Kept { part, chips, .. } => {
                    if part.is_sub_block() {
                        self.room.take(part, *chips)
                    } else {
                        in_blocks.push((part, *chips))
                    }
                    Some(part)
                }
                PlacementPhase::Released { from, chips } => {
                    let each = chips.div_ceil(from.len().max(1) as u32);
                    for part in from {
                        self.room.take(part, each);
                        if self.down.contains(part) && is_promised(&seat.holder) {
                            self.kept = self.kept.saturating_sub(each);
                        }
                    }
                    from.first()
                }
            };
            self.siblings.entry(by.key.clone()).or_default().blocks.extend(home.and_then(|it| it.block.clone()));
        }
        // These get the whole sub-blocks that the others leave.
        in_blocks.into_iter().for_each(|(block, chips)| self.room.take(block, chips));
    }

    fn line_up(&mut self, seats: &Placements) {
        let mut line = Vec::new();
        for (by, seat) in seats.iter() {
            let PlacementPhase::Wanted { ask, within, moving } = &seat.phase else { continue };
            let wish = Wish { by: by.key.clone(), ask: ask.clone(), within: within.clone(), vacates: BTreeMap::new() };
            self.wishes.insert(seat.holder.clone(), wish);
            self.siblings.entry(by.key.clone()).or_default().waiting += 1;
            line.push((Reverse(by.priority), by.created, &by.key, seat.holder.name().len(), &seat.holder, *moving));
        }
        for (_, seat) in seats.iter() {
            if let (PlacementPhase::Taken { on, .. }, Some(wish)) = (&seat.phase, self.wishes.get_mut(&seat.holder)) {
                wish.vacates.extend(on.clone().into_iter().filter(|(part, _)| !self.down.contains(part)));
            }
        }
        line.sort();
        line.iter().filter(|(.., moving)| *moving).for_each(|(.., holder, _)| self.place(holder));
        self.line = line.into_iter().map(|(.., holder, _)| holder.clone()).collect();
    }

    /// Whether a request whose turn has come has hosts to go to. `spare` is what would be left of the free chips.
    pub(in crate::capacity) fn admit(&mut self, holder: &ResourceId, spare: u32) -> bool {
        self.place(holder);
        let has_hosts = self.places.get(holder).map_or(spare >= self.kept, Option::is_some);
        self.refused.extend((!has_hosts).then(|| holder.clone()));
        has_hosts
    }

    pub(in crate::capacity) fn has_refused(&self, holder: &ResourceId) -> bool {
        self.refused.contains(holder)
    }

    /// Places those that ask the queue for no chips, such as a pool at zero nodes.
    pub(in crate::capacity) fn place_rest(&mut self, is_held_back: impl Fn(&ResourceId) -> bool) {
        std::mem::take(&mut self.line).iter().filter(|holder| !is_held_back(holder)).for_each(|it| self.place(it));
    }

    fn place(&mut self, holder: &ResourceId) {
        let Some(wish) = self.wishes.get(holder).filter(|_| !self.places.contains_key(holder)) else { return };
        let siblings = self.siblings.entry(wish.by.clone()).or_default();
        let part = match wish.vacates.is_empty() {
            true => self.room.find(&wish.ask, &wish.within, siblings),
            false => {
                let mut room = self.room.clone();
                wish.vacates.iter().for_each(|(part, chips)| room.vacate(part, *chips));
                room.find(&wish.ask, &wish.within, siblings)
            }
        };
        if let Some(part) = &part {
            self.room.take(part, wish.ask.chips);
            siblings.blocks.extend(part.block.clone());
            siblings.waiting = siblings.waiting.saturating_sub(1);
        }
        self.places.insert(holder.clone(), part);
    }

    pub(in crate::capacity) fn place_of(&self, holder: &ResourceId) -> Option<&Part> {
        self.places.get(holder)?.as_ref()
    }

    /// Why a request has no hosts, although the reservation may have `free` chips.
    pub(in crate::capacity) fn explain(&self, holder: &ResourceId, free: u32) -> Blocker {
        let name = self.layout.reservation.name();
        let Some(Wish { ask, within, .. }) = self.wishes.get(holder) else {
            let message =
                format!("the free chips of {name} are kept for the maintenance of {}", Part::list(&self.down));
            return Blocker::new(Cause::UnderMaintenance, message);
        };
        let count =
            |counts: &dyn Fn(&SubBlock) -> bool| self.layout.within(within).iter().filter(|it| counts(it)).count();
        let out =
            [(count(&SubBlock::is_broken), "degraded"), (count(&|it| self.down.contains(&it.part)), "in maintenance")];
        let out: String =
            out.iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!("; {count} {why}")).collect();
        let place = match ask.chips > self.layout.sub_block_chips {
            true => {
                format!("{} whole healthy sub-blocks of one block", ask.chips.div_ceil(self.layout.sub_block_chips))
            }
            false => "one healthy sub-block".to_owned(),
        };
        let (chips, scope) = (ask.chips, within.block.as_deref().unwrap_or(name));
        let (largest, all) = (self.room.largest(within), count(&|_| true));
        let message = format!(
            "needs {chips} chips on {place}; {name} has {free} chips free, but the largest slice that fits has \
             {largest}; {scope} has {all} sub-blocks{out}"
        );
        Blocker::new(Cause::NoHealthySubBlock, message)
    }

    pub(in crate::capacity) fn largest(&self) -> u32 {
        self.room.largest(&Part::default())
    }
}

/// What neither Google nor our own running replicas count as used. Either may lag behind the other.
fn unused(layout: &Arc<Layout>, seats: &Placements, down: &BTreeSet<Part>) -> FreeCapacity {
    let mut ours = BTreeMap::<&Part, u32>::new();
    for (_, seat) in seats.iter() {
        let PlacementPhase::Taken { on, .. } = &seat.phase else { continue };
        for (part, chips) in on {
            let sum = ours.entry(part).or_default();
            *sum = sum.saturating_add(*chips);
        }
    }
    FreeCapacity::new(layout, |it| {
        let ours = ours.get(&it.part).copied().unwrap_or(0);
        // Google counts a host as used for one small VM, and only our own figure shows what is left on it.
        let used =
            if ours.div_ceil(layout.chips_per_host) >= it.used_hosts { ours } else { layout.chips(it.used_hosts) };
        if down.contains(&it.part) { 0 } else { layout.chips(it.hosts).saturating_sub(used) }
    })
}
