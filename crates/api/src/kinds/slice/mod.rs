//! The `TpuSlice` kind.

mod spec;
mod status;
mod vm;

pub use spec::*;
pub use status::*;
pub use vm::*;
