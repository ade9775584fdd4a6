//! Placement as arithmetic: the free chips of each healthy sub-block, and where a slice goes.
//!
//! A slice that fits a sub-block takes the fullest one that holds it, so that whole sub-blocks stay whole. A larger one
//! takes whole sub-blocks of one block, and Google picks which.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::layout::Block;
use super::{Layout, Part, SubBlock};
use crate::catalog::Shape;

/// The hardware of one replica.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ask {
    pub(crate) chips: u32,
    /// Of a slice whose hosts have to lie together.
    pub(crate) topology: Option<String>,
}

impl Ask {
    pub(crate) fn new(shape: &Shape, vms: u32) -> Self {
        let topology = shape.topology().filter(|_| shape.is_multi_host()).map(|it| it.to_string());
        Self { chips: vms.saturating_mul(shape.chips_per_host()), topology }
    }
}

/// What is known of the other replicas of an object.
#[derive(Clone, Debug, Default)]
pub(crate) struct Siblings {
    /// The block of each one that has a place.
    pub(super) blocks: Vec<String>,
    /// Those that need one, this one included.
    pub(super) waiting: u32,
}

#[derive(Clone)]
pub(crate) struct FreeCapacity {
    layout: Arc<Layout>,
    /// For each sub-block of the layout. None are free on one that cannot be used.
    free: Vec<u32>,
}

impl FreeCapacity {
    pub(super) fn new(layout: &Arc<Layout>, free: impl Fn(&SubBlock) -> u32) -> Self {
        let free = layout.sub_blocks.iter().map(|it| if it.ready && !it.is_broken() { free(it) } else { 0 }).collect();
        Self { layout: layout.clone(), free }
    }

    /// The room by Google's figures alone.
    pub(crate) fn reported(layout: &Arc<Layout>) -> Self {
        Self::new(layout, |it| layout.chips(it.hosts.saturating_sub(it.used_hosts)))
    }

    /// Replicas stay in the block of their siblings. The first takes a block that holds them all, or else the most.
    pub(crate) fn find(&self, ask: &Ask, within: &Part, siblings: &Siblings) -> Option<Part> {
        let blocks = self.layout.blocks.iter().filter(|it| within.block.as_ref().is_none_or(|name| *name == it.name));
        let offers = blocks.filter_map(|block| {
            let (fits, tightest) = self.offer(block, ask);
            let home = siblings.blocks.iter().filter(|name| **name == block.name).count();
            let rank =
                (Reverse(home), Reverse(fits.min(siblings.waiting.max(1))), tightest.map(|(free, _)| free), fits);
            (fits > 0).then_some((rank, block, tightest))
        });
        let (_, block, tightest) = offers.min_by_key(|(rank, ..)| *rank)?;
        Some(match tightest {
            Some((_, sub_block)) => sub_block.part.clone(),
            None => Part { block: Some(block.name.clone()), sub_block: None },
        })
    }

    /// How many such slices a block holds, and for a small one the sub-block that fits it best, with its free chips.
    fn offer(&self, block: &Block, ask: &Ask) -> (u32, Option<(u32, &SubBlock)>) {
        let size = self.layout.sub_block_chips;
        if ask.chips > size {
            let whole = self.each(block.range.clone()).filter(|(free, _)| *free >= size).count() as u32;
            return (whole / ask.chips.div_ceil(size), None);
        }
        let fitting = || self.each(block.range.clone()).filter(|(free, it)| self.fits(ask, *free, it));
        let fits = fitting().map(|(free, _)| free / ask.chips.max(1)).fold(0, u32::saturating_add);
        (fits, fitting().min_by_key(|(free, _)| *free))
    }

    pub(crate) fn holds(&self, ask: &Ask, part: &Part) -> bool {
        match part.is_sub_block() {
            true => self.each(self.layout.range(part)).any(|(free, it)| self.fits(ask, free, it)),
            false => self.find(ask, part, &Siblings::default()).is_some(),
        }
    }

    fn fits(&self, ask: &Ask, free: u32, sub_block: &SubBlock) -> bool {
        // Google's word on topologies does not count hosts that are about to be vacated.
        let vacates = free > self.layout.chips(sub_block.hosts.saturating_sub(sub_block.used_hosts));
        free >= ask.chips.max(1) && (vacates || ask.topology.as_ref().is_none_or(|it| !sub_block.lacks.contains(it)))
    }

    fn each(&self, range: Range<usize>) -> impl Iterator<Item = (u32, &SubBlock)> {
        let free = self.free.get(range.clone()).unwrap_or_default();
        free.iter().copied().zip(self.layout.sub_blocks.get(range).unwrap_or_default())
    }

    /// In a block, a large slice is taken to get the first whole sub-blocks. Where a small one lands is not known.
    pub(crate) fn take(&mut self, part: &Part, chips: u32) {
        let size = self.layout.sub_block_chips;
        let free = self.free.get_mut(self.layout.range(part)).unwrap_or_default().iter_mut();
        if part.is_sub_block() {
            free.for_each(|free| *free = free.saturating_sub(chips));
        } else if part.block.is_some() && chips >= size {
            free.filter(|free| **free >= size).take(chips.div_ceil(size) as usize).for_each(|free| *free = 0);
        }
    }

    /// Counts chips as free that their holder gives up in order to be built anew.
    pub(super) fn vacate(&mut self, part: &Part, chips: u32) {
        let range = self.layout.range(part);
        let sub_blocks = self.layout.sub_blocks.get(range.clone()).unwrap_or_default();
        for (free, it) in self.free.get_mut(range).unwrap_or_default().iter_mut().zip(sub_blocks) {
            *free = if it.degraded { 0 } else { free.saturating_add(chips).min(self.layout.chips(it.hosts)) };
        }
    }

    /// The chips of the largest slice that fits, of the topologies that the hardware has.
    pub(crate) fn largest(&self, within: &Part) -> u32 {
        let size = self.layout.sub_block_chips;
        let most_in = |block: &Block| {
            let free = || self.each(block.range.clone()).map(|(free, _)| free);
            let whole = (free().filter(|free| *free >= size).count() as u32).saturating_mul(size);
            whole.max(free().max().unwrap_or(0))
        };
        let blocks = self.layout.blocks.iter().filter(|it| within.block.as_ref().is_none_or(|name| *name == it.name));
        let most = blocks.map(most_in).max().unwrap_or(0);
        let Some(generation) = self.layout.generation else { return most };
        let mut topologies: Vec<_> = generation.all_topologies().filter(|it| it.chips() <= most).collect();
        topologies.sort_by_key(|it| Reverse(it.chips()));
        let asks = topologies.into_iter().map(|it| Ask { chips: it.chips(), topology: Some(it.to_string()) });
        asks.filter(|ask| self.holds(ask, within)).map(|ask| ask.chips).next().unwrap_or(0)
    }
}
