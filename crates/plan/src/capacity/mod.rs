//! How a consumer gets its hardware.
//!
//! A [`Source`] is the spec's way to buy. For a reservation, a [`Supply`] is what Google says of it now: it checks
//! that a request would fit, and its [`Queue`] says whose turn it is. These gate new requests only; nothing here
//! takes hardware away.

mod path;
mod preflight;
mod queue;
mod source;
mod stock;
mod supply;

pub use path::ReservationPath;
pub use queue::Queue;
pub use source::{Binding, Referenced, Source};
pub use stock::Stock;
pub use supply::Supply;
