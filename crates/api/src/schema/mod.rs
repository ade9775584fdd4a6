//! The vocabulary in which the kinds state their bounds and rules.

pub(crate) mod cel;
pub(crate) mod text;
