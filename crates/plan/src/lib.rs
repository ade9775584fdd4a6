//! Every decision of slicekeeper as a pure function: no I/O and no clock.
//!
//! Start at [`pass`], the contract between the driver and the kinds.

pub mod capacity;
pub mod catalog;
pub mod cluster;
pub mod consumer;
pub mod diagnosis;
pub mod import;
mod kinds;
pub mod ownership;
pub mod pass;
pub mod policy;
#[cfg(test)]
mod testing;
