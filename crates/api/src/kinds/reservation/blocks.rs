//! What a `CapacityReservation` reports about the blocks of an All Capacity reservation.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::MaintenanceWindow;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BlockStatus {
    /// The name of the block.
    pub name: String,
    /// HEALTHY or DEGRADED.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<String>,
    /// Its hosts. A host has 8 chips on v6e and 4 on TPU7x.
    pub hosts: u32,
    /// The hosts in use.
    pub used_hosts: u32,
    /// The number of its sub-blocks.
    pub sub_block_count: u32,
    /// How many of them are degraded.
    pub degraded_sub_blocks: u32,
    /// A character for each sub-block, in order of name: `.` free, `+` partly used, `#` full, `!` degraded, `M` in
    /// maintenance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map: Option<String>,
    /// Its sub-blocks. Of a large block, only 16: the degraded ones first, then those with maintenance.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sub_blocks: Vec<SubBlockStatus>,
    /// The next maintenance of the block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upcoming_maintenance: Option<MaintenanceWindow>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SubBlockStatus {
    /// The name of the sub-block.
    pub name: String,
    /// HEALTHY or DEGRADED.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<String>,
    /// Its hosts.
    pub hosts: u32,
    /// The hosts in use.
    pub used_hosts: u32,
    /// The hosts that are out for repair.
    pub degraded_hosts: u32,
    /// PENDING or ONGOING, where maintenance is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintenance: Option<String>,
}

/// One cell of a block's `map`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum SubBlockState {
    Free,
    #[strum(to_string = "partly used")]
    PartlyUsed,
    Full,
    Degraded,
    #[strum(to_string = "in maintenance")]
    InMaintenance,
}

impl SubBlockState {
    pub const ALL: [Self; 5] = [Self::Free, Self::PartlyUsed, Self::Full, Self::Degraded, Self::InMaintenance];

    pub fn symbol(self) -> char {
        match self {
            Self::Free => '.',
            Self::PartlyUsed => '+',
            Self::Full => '#',
            Self::Degraded => '!',
            Self::InMaintenance => 'M',
        }
    }
}
