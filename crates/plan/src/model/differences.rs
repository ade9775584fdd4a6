//! Where a live resource is not what the spec asks for.

use std::fmt::{self, Display};

use slicekeeper_api::Cause;
use slicekeeper_wire::ResourceId;

use super::blocker::Blocker;

/// The spec fields in which a live resource is not what the spec asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Differences(Vec<(String, String)>);

impl Differences {
    /// Notes a field with both of its values. Normalise them first, since Google rewrites what it stores.
    pub(crate) fn compare<T: PartialEq + Display>(&mut self, field: &str, wanted: T, live: T) {
        if wanted != live {
            let show = |value: T| Some(value.to_string()).filter(|text| !text.is_empty()).unwrap_or("unset".to_owned());
            self.0.push((field.to_owned(), format!(" (spec: {}, live: {})", show(wanted), show(live))));
        }
    }

    /// Notes a field by name alone, because its values may be secret or long.
    pub(crate) fn compare_quietly<T: PartialEq>(&mut self, field: &str, wanted: T, live: T) {
        self.note_if(wanted != live, field);
    }

    /// The same, where the caller has made the comparison.
    pub(crate) fn note_if(&mut self, differs: bool, field: &str) {
        self.0.extend(differs.then(|| (field.to_owned(), String::new())));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, field: &str) -> bool {
        self.0.iter().any(|(name, _)| name == field)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for difference in &other.0 {
            if !self.has(&difference.0) {
                self.0.push(difference.clone());
            }
        }
    }

    pub(crate) fn against_adoption(&self, id: &ResourceId) -> Blocker {
        Blocker::new(Cause::AdoptionMismatch, format!("{id} does not match the spec: {self}"))
    }
}

impl Display for Differences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<_> = self.0.iter().map(|(field, values)| format!("{field}{values}")).collect();
        f.write_str(&fields.join(", "))
    }
}
