//! The custom resources of slicekeeper: types, validation rules, conditions and causes.
//!
//! The doc comments on fields are the users' reference: they become `kubectl explain`.

mod crd;
mod kinds;
mod managed;
pub mod names;
mod schema;
mod spec;
mod status;
mod validation;

pub use crd::crds;
pub use kinds::*;
pub use managed::{Kind, Managed};
pub use spec::*;
pub use status::*;
pub use validation::{FieldPath, Step, Violation, nearest, validate, validate_edit};
