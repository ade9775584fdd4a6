//! The requests and resources of the Google Cloud APIs that slicekeeper uses, as plain data.
//!
//! A [`Collection`] can be listed, a [`ResourceId`] can be read, and both give [`Resource`]s. A [`Write`] changes
//! something and gives an [`Operation`]. Whatever goes wrong is an [`ApiError`]. Nothing here does I/O.

mod address;
mod call;
pub mod compute;
mod error;
pub mod gke;
mod json;
mod operation;
mod resource;
pub mod tpu;

pub use address::{Collection, InvalidName, Project, Region, ResourceId, Scope, Zone, last_segment};
pub use call::{Api, Call, HttpMethod, Request, Verb, Write, calls, permissions};
pub use error::{ApiError, ErrorDetails, ErrorEntry, ErrorList, Quota, RpcStatus};
pub use json::{Empty, Int64, Labels, OtherFields, Seconds, Secret};
pub use operation::Operation;
pub use resource::{Resource, ResourceKind, Typed};
