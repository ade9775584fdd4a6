//! Every decision of slicekeeper as a pure function: no I/O and no clock.
//!
//! Start at [`reconcile`], the contract between the controller and the kinds.

mod capacity;
mod catalog;
pub mod cluster;
mod consumer;
pub mod diagnosis;
pub mod import;
pub mod installation;
mod kinds;
mod ownership;
pub mod policy;
pub mod reconcile;
#[cfg(test)]
mod testing;
