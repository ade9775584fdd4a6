//! All Capacity reservations, where the hosts are ours to place on, maintain and recover.
//!
//! | Module | Job |
//! |---|---|
//! | [`layout`], [`upkeep`] | what Google says of blocks and sub-blocks |
//! | [`notices`] | what objects tell each other about them |
//! | [`room`] | placement, as arithmetic |
//! | [`floor`] | placement for everyone in a reservation's queue |
//! | [`tenant`] | the part that each replica of a slice or pool plays |
//! | [`status`] | the bounded report |

#[cfg(test)]
pub(crate) mod fixtures;
mod floor;
mod layout;
mod notices;
mod part;
mod room;
mod status;
mod tenant;
#[cfg(test)]
mod tests;
mod upkeep;

pub(super) use floor::Floor;
pub(crate) use layout::{Layout, SubBlock, degraded_hosts, not_all_capacity};
pub(crate) use notices::{Outage, OutageKind, Report, Seat, Tenure, Yields};
pub(crate) use notices::{Outages, Seats};
pub(crate) use part::Part;
pub(crate) use room::Ask;
pub(crate) use tenant::{Applicant, Occupant, Seating};
pub(crate) use upkeep::Upkeep;
