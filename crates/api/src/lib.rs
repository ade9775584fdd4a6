//! The custom resources of slicekeeper: types, validation rules, conditions and causes.
