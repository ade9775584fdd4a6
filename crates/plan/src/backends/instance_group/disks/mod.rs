//! Data disks that outlive their VMs.
//!
//! Google allows a group of TPU VMs no stateful configuration, and a template cannot give each VM a disk of its own
//! that exists already. So these disks stay out of the template: they are made once Google has granted the VMs, and
//! attached to each new set of them.
//!
//! | Module | Job |
//! |---|---|
//! | [`layout`] | Which disks a spec or a template calls for |
//! | [`inventory`] | Which disks the object has, and whose worker each is |
//! | [`attachments`] | What the VMs of one group lack, and what they would take with them |
//! | [`steps`] | Fits those writes into the decision |
//! | [`report`] | What is billed, and what is not as the spec says |

mod attachments;
mod inventory;
pub(super) mod layout;
mod report;
mod steps;
#[cfg(test)]
mod tests;

pub(super) use attachments::Attachments;
pub(super) use inventory::{Disks, remains, removal};
pub(super) use report::report;
pub(super) use steps::{add_steps, update};
