//! The `TpuNode` kind.

mod spec;
mod status;

pub use spec::*;
pub use status::*;
