//! A renamed object keeps its hardware. The successor goes on under its predecessor's marks and names, so nothing in
//! Google Cloud has to change.
//!
//! | The predecessor | The successor learns of it from |
//! |---|---|
//! | still exists | its status and state, by [`succession`] |
//! | is gone | the annotation, the mark on a resource of its own name, or a [`forwarding`] note |

pub(super) mod forwarding;
mod naming;
mod succession;

pub(crate) use naming::Naming;
pub(super) use naming::ownership;
pub(super) use succession::Role;
pub use succession::{Succession, inherit, links};
