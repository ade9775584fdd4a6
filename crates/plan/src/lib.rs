//! Every decision of slicekeeper as a pure function: no I/O and no clock.

pub mod catalog;
pub mod diagnosis;
