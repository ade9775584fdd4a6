//! The blocks, sub-blocks and hosts of an All Capacity reservation, and where VMs fit on them.

use jiff::Timestamp;

use crate::emulator::hardware::Demand;

/// A host's position: indexes of its block, its sub-block and itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HostId {
    pub(crate) block: usize,
    pub(crate) sub_block: usize,
    pub(crate) host: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Host {
    /// Chips under the emulator's own VMs.
    pub(crate) used: u32,
    pub(crate) vms: u32,
    /// Someone else's VM takes the whole host.
    pub(crate) foreign: bool,
    pub(crate) faulty: bool,
    /// Google is working on its fault, which shows as maintenance of that one host.
    pub(crate) in_repair: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Maintenance {
    #[default]
    None,
    Pending,
    Ongoing,
}

#[derive(Clone, Default)]
pub(crate) struct SubBlock {
    pub(crate) name: String,
    pub(crate) hosts: Vec<Host>,
    /// The switch between its hosts is impaired.
    pub(crate) infra_degraded: bool,
    pub(crate) maintenance: Maintenance,
    /// Its next maintenance leaves a host faulty.
    pub(crate) returns_unhealthy: bool,
}

impl SubBlock {
    pub(crate) fn is_healthy(&self) -> bool {
        !self.infra_degraded && self.hosts.iter().all(|host| !host.faulty)
    }

    pub(crate) fn hosts_in_use(&self) -> usize {
        self.hosts.iter().filter(|host| host.foreign || host.vms > 0).count()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Block {
    pub(crate) name: String,
    pub(crate) sub_blocks: Vec<SubBlock>,
}

/// The part of a reservation that a path names.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Part {
    pub(crate) block: Option<usize>,
    pub(crate) sub_block: Option<usize>,
}

impl Part {
    pub(crate) fn sub_block(block: usize, sub_block: usize) -> Self {
        Self { block: Some(block), sub_block: Some(sub_block) }
    }

    pub(crate) fn holds(self, block: usize, sub_block: usize) -> bool {
        self.block.is_none_or(|own| own == block) && self.sub_block.is_none_or(|own| own == sub_block)
    }
}

#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) chips_per_host: u32,
    pub(crate) hosts_per_sub_block: usize,
    pub(crate) sub_blocks_per_block: usize,
    pub(crate) blocks: Vec<Block>,
    /// Its blocks were stored one by one, and do not follow from the reservation's size.
    pub(crate) stored: bool,
    /// The start and end of the announced maintenance window.
    pub(crate) window: Option<(Timestamp, Timestamp)>,
}

impl Layout {
    /// No hosts yet. A sub-block is a pod on v6e and a cube otherwise.
    pub(crate) fn new(family: &str) -> Self {
        let (chips_per_host, hosts_per_sub_block, sub_blocks_per_block) =
            if family == "ct6e" { (8, 32, 16) } else { (4, 16, 144) };
        Self { chips_per_host, hosts_per_sub_block, sub_blocks_per_block, blocks: vec![], stored: false, window: None }
    }

    /// Adds hosts until there are `chips`, and gives the first free ones to someone else's `foreign_chips`.
    pub(crate) fn grow(&mut self, reservation: &str, chips: u32, foreign_chips: u32) {
        if self.stored {
            return;
        }
        let present: usize = self.sub_blocks(Part::default()).map(|(_, _, sub_block)| sub_block.hosts.len()).sum();
        for index in present..chips.div_ceil(self.chips_per_host) as usize {
            let sub_block = index / self.hosts_per_sub_block;
            let (block, sub_block) = (sub_block / self.sub_blocks_per_block, sub_block % self.sub_blocks_per_block);
            if block == self.blocks.len() {
                self.blocks.push(Block { name: format!("{reservation}-block-{:04}", block + 1), sub_blocks: vec![] });
            }
            let Some(Block { name, sub_blocks }) = self.blocks.last_mut() else { return };
            if sub_block == sub_blocks.len() {
                sub_blocks
                    .push(SubBlock { name: format!("{name}-subblock-{:04}", sub_block + 1), ..SubBlock::default() });
            }
            sub_blocks.last_mut().into_iter().for_each(|last| last.hosts.push(Host::default()));
        }
        let foreign_hosts = foreign_chips.div_ceil(self.chips_per_host) as usize;
        let hosts = self.sub_blocks_mut(Part::default()).flat_map(|sub_block| &mut sub_block.hosts);
        hosts.filter(|host| host.vms == 0).enumerate().for_each(|(index, host)| host.foreign = index < foreign_hosts);
    }

    /// Finds `[]`, `["reservationBlocks", B]` or that with `"reservationSubBlocks", S`.
    pub(crate) fn part(&self, segments: &[&str]) -> Option<Part> {
        let find = |name: &str| self.blocks.iter().enumerate().find(|(_, block)| block.name == name);
        match *segments {
            [] => Some(Part::default()),
            ["reservationBlocks", block] => Some(Part { block: Some(find(block)?.0), sub_block: None }),
            ["reservationBlocks", block, "reservationSubBlocks", name] => {
                let (index, block) = find(block)?;
                Some(Part::sub_block(index, block.sub_blocks.iter().position(|sub_block| sub_block.name == name)?))
            }
            _ => None,
        }
    }

    /// The sub-blocks in a part, each with the index of its block and its own.
    pub(crate) fn sub_blocks(&self, part: Part) -> impl Iterator<Item = (usize, usize, &SubBlock)> {
        within(self.blocks.iter(), part.block).flat_map(move |(b, block)| {
            within(block.sub_blocks.iter(), part.sub_block).map(move |(s, sub_block)| (b, s, sub_block))
        })
    }

    pub(crate) fn sub_blocks_mut(&mut self, part: Part) -> impl Iterator<Item = &mut SubBlock> {
        within(self.blocks.iter_mut(), part.block)
            .flat_map(move |(_, block)| within(block.sub_blocks.iter_mut(), part.sub_block))
            .map(|(_, sub_block)| sub_block)
    }

    pub(crate) fn host_mut(&mut self, id: HostId) -> Option<&mut Host> {
        self.blocks.get_mut(id.block)?.sub_blocks.get_mut(id.sub_block)?.hosts.get_mut(id.host)
    }

    /// A host for each VM. A slice lies in one sub-block, or on whole sub-blocks of one block.
    pub(crate) fn place(&self, part: Part, demand: &Demand) -> Option<Vec<HostId>> {
        let wanted = demand.vms as usize;
        let per_sub_block = self.hosts_per_sub_block * (self.chips_per_host / demand.machine.tpu_chips.max(1)) as usize;
        // A broken switch is used only where nothing else is left, and the slice then fails on it.
        let mut rooms = [false, true].into_iter().flat_map(|degraded| {
            let usable =
                self.sub_blocks(part).filter(|(_, _, sub_block)| sub_block.maintenance != Maintenance::Ongoing);
            usable.filter(move |(_, _, sub_block)| sub_block.infra_degraded == degraded).map(|at| self.room(at, demand))
        });
        let mut hosts: Vec<HostId> = if !demand.multi_host {
            rooms.flatten().take(wanted).collect()
        } else if wanted <= per_sub_block {
            rooms.find(|room| room.len() >= wanted)?
        } else {
            let whole: Vec<HostId> = rooms.filter(|room| room.len() == per_sub_block).flatten().collect();
            let in_block = |block| whole.iter().filter(|host| host.block == block).copied().collect::<Vec<_>>();
            (0..self.blocks.len()).map(in_block).find(|room| room.len() >= wanted)?
        };
        hosts.truncate(wanted);
        (hosts.len() == wanted).then_some(hosts)
    }

    /// Each host once for every further VM of the demand that it can carry.
    fn room(&self, (block, sub_block, found): (usize, usize, &SubBlock), demand: &Demand) -> Vec<HostId> {
        let mut room = Vec::new();
        for (host, state) in found.hosts.iter().enumerate() {
            if !state.foreign && (demand.provision_only || !state.faulty) {
                let vms = self.chips_per_host.saturating_sub(state.used) / demand.machine.tpu_chips.max(1);
                room.resize(room.len() + vms as usize, HostId { block, sub_block, host });
            }
        }
        room
    }
}

/// All items with their indexes, or only the one at `only`.
fn within<T>(items: impl Iterator<Item = T>, only: Option<usize>) -> impl Iterator<Item = (usize, T)> {
    items.enumerate().skip(only.unwrap_or(0)).take(only.map_or(usize::MAX, |_| 1))
}
