//! The custom resources of slicekeeper: types, validation rules, conditions and causes.

mod cause;

pub use cause::Cause;
