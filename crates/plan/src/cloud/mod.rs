//! Google's resources, read in chips.

mod path;
mod reserved;
mod shapes;
mod stock;
mod vms;

pub(crate) use path::ReservationPath;
pub(crate) use reserved::{ReservedHardware, Stage, chip_hours, committed_by};
pub(crate) use shapes::{is_lost, shape_of_node, shape_of_pool};
pub(crate) use stock::Amount;
pub(crate) use stock::{Stock, reserved_family};
pub(crate) use vms::VmCounts;
