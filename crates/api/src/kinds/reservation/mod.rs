//! The `CapacityReservation` kind.

mod blocks;
mod request;
mod spec;
mod status;

pub use blocks::*;
pub use request::*;
pub use spec::*;
pub use status::*;
