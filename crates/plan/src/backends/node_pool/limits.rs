//! The limits within which the autoscaler sizes a pool.

use serde::{Deserialize, Serialize};
use slicekeeper_wire::gke::NodePool;

/// The autoscaler's limits for one pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub(super) min: u32,
    pub(super) max: u32,
}

impl Limits {
    /// `None` where the autoscaler is off.
    pub(super) fn of_pool(pool: &NodePool) -> Option<Self> {
        let scaling = &pool.autoscaling;
        let either = |zonal: Option<u32>, total: Option<u32>| zonal.max(total).unwrap_or(0);
        scaling.enabled.then(|| Self {
            min: either(scaling.min_node_count, scaling.total_min_node_count),
            max: either(scaling.max_node_count, scaling.total_max_node_count),
        })
    }

    /// With no room above `most` nodes. A maximum of 0 stands for an autoscaler that is off.
    pub(super) fn capped(self, most: Option<u32>) -> Self {
        let max = self.max.min(most.unwrap_or(u32::MAX));
        Self { min: self.min.min(max), max }
    }
}
