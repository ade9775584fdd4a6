//! How a consumer gets its hardware.
//!
//! A [`Source`] is the spec's way to buy. For a reservation, a [`Supply`] is what Google says of it now: it checks
//! that a request would fit, and its [`Queue`] says whose turn it is. These gate new requests only; nothing here
//! takes hardware away. The ledger says who holds it.

pub(crate) mod blocks;
#[cfg(test)]
pub(crate) mod fixtures;
mod ledger;
mod path;
mod preflight;
mod queue;
mod reading;
mod source;
mod stock;
mod supply;
mod term;
#[cfg(test)]
mod tests;
mod usage_scan;

pub(crate) use ledger::Ledger;
pub(crate) use path::ReservationPath;
pub(crate) use queue::Queue;
pub(crate) use reading::{Reading, wrong_zone, zone_elsewhere};
pub(crate) use source::{Binding, Referenced, Source};
pub(crate) use stock::Stock;
pub(crate) use stock::reserved_family;
pub(crate) use supply::Supply;
pub(crate) use supply::project_number;
pub(crate) use term::{Stage, Term, ended};
