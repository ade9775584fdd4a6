//! All Capacity reservations, where the hosts are ours to place on, maintain and recover.
//!
//! | Module | Job |
//! |---|---|
//! | [`layout`], [`maintenance`] | what Google says of blocks and sub-blocks |
//! | [`entries`] | what objects tell each other about them |
//! | [`room`] | placement, as arithmetic |
//! | [`placer`] | placement for everyone in a reservation's queue |
//! | [`tenant`] | the part that each replica of a slice or pool plays |
//! | [`status`] | the bounded report |

mod entries;
#[cfg(test)]
pub(crate) mod fixtures;
mod layout;
mod maintenance;
mod part;
mod placer;
mod room;
mod status;
mod tenant;
#[cfg(test)]
mod tests;

pub(crate) use entries::{Outage, OutageKind, Placement, PlacementPhase, Report, Yields};
pub(crate) use entries::{Outages, Placements};
pub(crate) use layout::{Layout, SubBlock, degraded_hosts, not_all_capacity};
pub(crate) use maintenance::Maintenance;
pub(crate) use part::Part;
pub(super) use placer::Placer;
pub(crate) use room::Ask;
pub(crate) use tenant::{BoundReplica, PendingReplica, PlacementState};
