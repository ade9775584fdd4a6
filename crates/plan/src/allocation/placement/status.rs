//! What a `CapacityReservation` reports of its blocks: a character for each sub-block, and details for only a few.

use slicekeeper_api::{BlockStatus, SubBlockState, SubBlockStatus};
use slicekeeper_wire::compute::HealthStatus;

use super::layout::Block;
use super::{Layout, Maintenance, SubBlock};

const MOST_DETAILS_OF_A_BLOCK: usize = 16;
const MOST_DETAILS: usize = 160;

impl Layout {
    pub(crate) fn status(&self) -> Vec<BlockStatus> {
        let details = MOST_DETAILS_OF_A_BLOCK.min(MOST_DETAILS / self.blocks.len().max(1));
        self.blocks.iter().map(|block| self.block_status(block, details)).collect()
    }

    fn block_status(&self, block: &Block, details: usize) -> BlockStatus {
        let all = self.sub_blocks.get(block.range.clone()).unwrap_or_default();
        let sum = |count: fn(&SubBlock) -> u32| all.iter().map(count).fold(0, u32::saturating_add);
        let mut shown: Vec<_> = all.iter().collect();
        shown.sort_by_key(|it| (!it.degraded, !it.is_in_maintenance(), it.maintenance.is_none()));
        shown.truncate(details);
        shown.sort_by_key(|it| &it.part);
        let degraded = sum(|it| it.degraded.into());
        BlockStatus {
            name: block.name.clone(),
            health: Some(health(degraded > 0 || block.health == HealthStatus::Degraded)),
            hosts: sum(|it| it.hosts),
            used_hosts: sum(|it| it.used_hosts),
            sub_block_count: all.len() as u32,
            degraded_sub_blocks: degraded,
            map: Some(all.iter().map(|it| state(it).symbol()).collect()),
            sub_blocks: shown.into_iter().map(sub_block_status).collect(),
            upcoming_maintenance: Maintenance::next(all).or(block.maintenance).map(Maintenance::window),
        }
    }
}

fn sub_block_status(it: &SubBlock) -> SubBlockStatus {
    SubBlockStatus {
        name: it.part.to_string(),
        health: Some(health(it.degraded)),
        hosts: it.hosts,
        used_hosts: it.used_hosts,
        degraded_hosts: it.degraded_hosts,
        maintenance: it.maintenance.map(Maintenance::state),
    }
}

fn health(degraded: bool) -> String {
    if degraded { HealthStatus::Degraded } else { HealthStatus::Healthy }.to_string()
}

fn state(it: &SubBlock) -> SubBlockState {
    match it.used_hosts {
        _ if it.is_in_maintenance() => SubBlockState::InMaintenance,
        _ if it.degraded => SubBlockState::Degraded,
        0 => SubBlockState::Free,
        used if used < it.hosts => SubBlockState::PartlyUsed,
        _ => SubBlockState::Full,
    }
}
