//! Edits that need new hardware: what differs, and when it may be applied.

use std::fmt::{self, Display};

use slicekeeper_api::{Cause, ConditionType, UpdatePolicy};
use slicekeeper_wire::ResourceId;

use crate::reconcile::{Blocker, Condition};

/// The spec fields in which a live resource is not what the spec asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Differences(Vec<(String, String)>);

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

    /// The `UpToDate` condition of an object whose replicas differ in these fields.
    pub(crate) fn condition(&self, policy: UpdatePolicy) -> Condition {
        self.condition_advising(policy, "scale to 0 and back, or set updatePolicy: Replace")
    }

    /// The same, for a kind that has another way to apply an edit that waits.
    pub(crate) fn condition_advising(&self, policy: UpdatePolicy, advice: &str) -> Condition {
        let up_to_date = ConditionType::UpToDate;
        match policy {
            _ if self.is_empty() => Condition::holds(up_to_date, "Applied", "no edit is waiting"),
            UpdatePolicy::Replace => Condition::fails(up_to_date, "Replacing", format!("rebuilding for: {self}")),
            UpdatePolicy::WhenEmpty => {
                let message = format!("needs new hardware: {self}; {advice}");
                Condition::fails(up_to_date, "WaitingUntilEmpty", message).warning()
            }
        }
    }
}

impl Display for Differences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<_> = self.0.iter().map(|(field, values)| format!("{field}{values}")).collect();
        f.write_str(&fields.join(", "))
    }
}

/// Decides, replica by replica, which outdated ones may be torn down in this reconcile.
pub(crate) struct Rollout {
    may_replace_one: bool,
}

impl Rollout {
    /// `rebuilding` says that a replica is between its old hardware and its new.
    pub(crate) fn new(policy: UpdatePolicy, rebuilding: bool) -> Self {
        Self { may_replace_one: policy == UpdatePolicy::Replace && !rebuilding }
    }

    /// Call it only once the new spec has passed preflight, so that hardware is never given up for a spec that cannot
    /// be built. `empty` is having no VMs for a reason other than repair.
    pub(crate) fn may_replace(&mut self, empty: bool) -> bool {
        empty || std::mem::take(&mut self.may_replace_one)
    }
}
