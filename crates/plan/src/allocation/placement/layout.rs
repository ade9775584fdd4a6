//! The blocks and sub-blocks of a reservation, from one list of blocks and one list for each block.

use std::ops::Range;
use std::sync::Arc;

use slicekeeper_api::Cause;
use slicekeeper_wire::compute::{
    HealthStatus, Instance, Reservation, ReservationBlock, ReservationSubBlock, ResourceState, TopologyAvailability,
    TopologyInfo,
};
use slicekeeper_wire::{Collection, Resource, ResourceId, Typed};

use super::{Maintenance, Part};
use crate::catalog::{self, Generation};
use crate::cloud::Stock;
use crate::model::Blocker;

#[derive(Debug, PartialEq)]
pub(crate) struct Layout {
    pub(crate) reservation: ResourceId,
    pub(super) generation: Option<&'static Generation>,
    /// A reservation counts chips, and its blocks count physical hosts.
    pub(crate) chips_per_host: u32,
    /// The chips of a whole sub-block. A larger slice takes several.
    pub(super) sub_block_chips: u32,
    /// Both in order of name.
    pub(super) blocks: Vec<Block>,
    pub(crate) sub_blocks: Vec<SubBlock>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Block {
    pub(super) name: String,
    pub(super) health: HealthStatus,
    pub(super) maintenance: Option<Maintenance>,
    /// Its place in [`Layout::sub_blocks`].
    pub(super) range: Range<usize>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct SubBlock {
    pub(crate) part: Part,
    pub(crate) id: ResourceId,
    pub(crate) hosts: u32,
    pub(crate) used_hosts: u32,
    pub(crate) degraded_hosts: u32,
    pub(crate) degraded: bool,
    pub(crate) maintenance: Option<Maintenance>,
    /// Not being made or deleted.
    pub(super) ready: bool,
    /// The topologies that Google says it has no room for, whatever its number of free hosts.
    pub(super) lacks: Vec<String>,
    /// What VMs call it.
    hash: String,
}

impl Layout {
    /// Each block comes with the list of its sub-blocks, in order of name.
    pub(crate) fn new(
        id: &ResourceId,
        reservation: &Reservation,
        listed: Vec<(ReservationBlock, Vec<Arc<Resource>>)>,
    ) -> Self {
        let (mut blocks, mut sub_blocks) = (Vec::new(), Vec::new());
        for (block, list) in listed {
            let (home, first) = (Collection::sub_blocks(&Collection::blocks(id).id(&block.name)), sub_blocks.len());
            let mut items: Vec<_> = list.iter().filter_map(|it| ReservationSubBlock::of(it)).collect();
            items.sort_by_key(|item| &item.name);
            sub_blocks.extend(items.into_iter().map(|item| SubBlock::new(&block.name, &home, item)));
            blocks.push(Block {
                maintenance: Maintenance::of(
                    &block.reservation_maintenance,
                    degraded_hosts(sub_blocks.iter().skip(first)),
                ),
                name: block.name,
                health: block.health_info.health_status,
                range: first..sub_blocks.len(),
            });
        }

        let aggregate = reservation.aggregate_reservation.as_ref();
        let generation = aggregate.and_then(|it| catalog::generation_of_vm_family(&it.vm_family));
        let (chips_per_host, sub_block_chips) = match generation.and_then(Generation::all_capacity) {
            Some(known) => (known.chips_per_physical_host, known.chips_per_sub_block()),
            None => measure(reservation, &sub_blocks),
        };
        Self { reservation: id.clone(), generation, chips_per_host, sub_block_chips, blocks, sub_blocks }
    }

    /// The indexes of the sub-blocks in a part. Empty if there is no such part.
    pub(super) fn range(&self, part: &Part) -> Range<usize> {
        if part.block.is_none() {
            return 0..self.sub_blocks.len();
        }
        let start = self.sub_blocks.partition_point(|it| it.part < *part);
        start..self.sub_blocks.partition_point(|it| it.part < *part || part.contains(&it.part))
    }

    pub(crate) fn within(&self, part: &Part) -> &[SubBlock] {
        self.sub_blocks.get(self.range(part)).unwrap_or_default()
    }

    /// `None` for a block too.
    pub(crate) fn sub_block(&self, part: &Part) -> Option<&SubBlock> {
        self.within(part).first().filter(|_| part.is_sub_block())
    }

    /// Where a VM runs, by the name that it gives or else by the hash.
    pub(crate) fn locate(&self, vm: &Instance) -> Option<&SubBlock> {
        let status = &vm.resource_status;
        let link = &status.reservation_consumption_info.consumed_reservation_sub_block;
        let named = |kind| link.split('/').skip_while(|segment| *segment != kind).nth(1).map(str::to_owned);
        if named("reservations").is_some_and(|name| name != self.reservation.name()) {
            return None;
        }
        let part = Part { block: named("reservationBlocks"), sub_block: named("reservationSubBlocks") };
        self.sub_block(&part).filter(|it| it.part == part).or_else(|| {
            let hash = status.physical_host_topology.as_ref().map(|it| &it.subblock).filter(|it| !it.is_empty())?;
            self.sub_blocks.iter().find(|it| it.hash == *hash)
        })
    }

    pub(crate) fn chips(&self, hosts: u32) -> u32 {
        hosts.saturating_mul(self.chips_per_host)
    }
}

pub(crate) fn degraded_hosts<'a>(sub_blocks: impl IntoIterator<Item = &'a SubBlock>) -> u32 {
    sub_blocks.into_iter().map(|it| it.degraded_hosts).fold(0, u32::saturating_add)
}

/// The chips of a host and of a sub-block, for hardware that is newer than the catalog.
fn measure(reservation: &Reservation, sub_blocks: &[SubBlock]) -> (u32, u32) {
    let hosts = || sub_blocks.iter().map(|it| it.hosts);
    let per_host = match &reservation.specific_reservation {
        Some(vms) => catalog::chips_per_vm(&vms.instance_properties.machine_type),
        None => Stock::of(reservation).total.checked_div(hosts().fold(0, u32::saturating_add)),
    };
    let per_host = per_host.unwrap_or(1).max(1);
    (per_host, hosts().max().unwrap_or(1).max(1).saturating_mul(per_host))
}

impl SubBlock {
    fn new(block: &str, home: &Collection, item: &ReservationSubBlock) -> Self {
        let health = &item.health_info;
        let is_lacking = |info: &&TopologyInfo| {
            info.info_per_topology_states.iter().all(|it| it.state != TopologyAvailability::Available || it.count == 0)
        };
        let topologies = &item.accelerator_topologies_info.accelerator_topology_infos;
        Self {
            part: Part { block: Some(block.to_owned()), sub_block: Some(item.name.clone()) },
            id: home.id(&item.name),
            hosts: item.count,
            // `inUseCount` may count VMs, of which a v6e host has two.
            used_hosts: item.in_use_host_count.unwrap_or(item.in_use_count).min(item.count),
            degraded_hosts: health.degraded_host_count,
            degraded: health.health_status == HealthStatus::Degraded
                || health.degraded_host_count > 0
                || health.degraded_infra_count > 0,
            // Where all hosts are down at once, it is no repair.
            maintenance: Maintenance::of(
                &item.reservation_sub_block_maintenance,
                health.degraded_host_count.min(item.count.saturating_sub(1)),
            ),
            ready: !matches!(item.status, ResourceState::Creating | ResourceState::Deleting | ResourceState::Invalid),
            lacks: topologies.iter().filter(is_lacking).map(|info| info.accelerator_topology.clone()).collect(),
            hash: item.physical_topology.sub_block.clone(),
        }
    }

    pub(crate) fn is_in_maintenance(&self) -> bool {
        self.maintenance.is_some_and(|it| it.ongoing)
    }

    /// Degraded, and not merely for the length of its maintenance.
    pub(crate) fn is_broken(&self) -> bool {
        self.degraded && !self.is_in_maintenance()
    }
}

/// `needing` is what cannot do without the mode.
pub(crate) fn not_all_capacity(reservation: &ResourceId, needing: &str) -> Blocker {
    let message = format!("{} is not in All Capacity mode, which {needing} needs", reservation.name());
    Blocker::new(Cause::ReservationMismatch, message).remedy("name an All Capacity reservation")
}
