//! What a namespace may use.
//!
//! A kind lists the grants that it requires, and [`Policy::check`] holds them against the `CapacityPolicy` objects. With
//! none, a namespace may use the operator's own project and refer to its own objects. Once any exists, it gets only what
//! they grant.

mod check;
mod grants;
mod required;

pub(crate) use check::Policy;
pub use grants::Grants;
pub use required::RequiredGrant;
