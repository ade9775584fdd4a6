//! All Capacity reservations, where the hosts are ours to place on, maintain and recover.
//!
//! | Module | Job |
//! |---|---|
//! | [`layout`], [`maintenance`] | what Google says of blocks and sub-blocks |
//! | [`entries`] | what objects tell each other about them |
//! | [`free_capacity`] | placement, as arithmetic |
//! | [`placer`] | placement for everyone in a reservation's queue |
//! | [`status`] | the bounded report |

mod entries;
mod free_capacity;
mod layout;
mod maintenance;
mod part;
mod placer;
mod status;

pub(crate) use entries::under_maintenance;
pub(crate) use entries::{Outage, OutageKind, Outages, Placement, PlacementPhase, Placements, Report, Yields};
#[cfg(test)]
pub(crate) use free_capacity::Siblings;
pub(crate) use free_capacity::{Ask, FreeCapacity};
pub(crate) use layout::{Layout, SubBlock, degraded_hosts, not_all_capacity};
pub(crate) use maintenance::Maintenance;
pub(crate) use part::Part;
pub(crate) use placer::Placer;
