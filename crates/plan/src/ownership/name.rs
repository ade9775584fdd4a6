//! Names in Google Cloud: stable, unique, and valid for the API that takes them.

use slicekeeper_api::{Cause, Kind};

use super::digest;
use crate::model::{Blocker, ObjectKey};

const DIGEST_LENGTH: usize = 8;

/// The names that one API accepts: a lower-case letter, then letters, digits and hyphens, not ending in a hyphen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NameRule {
    longest: usize,
    /// The longest derived name, which leaves room for a replica's index and for what Google appends.
    longest_derived: usize,
}

impl NameRule {
    /// Compute Engine and Cloud TPU.
    pub(crate) const COMPUTE: Self = Self { longest: 63, longest_derived: 48 };
    pub(crate) const NODE_POOL: Self = Self { longest: 40, longest_derived: 35 };

    pub(crate) fn of(kind: Kind) -> Self {
        if kind == Kind::ReservedNodePool { Self::NODE_POOL } else { Self::COMPUTE }
    }

    /// A readable stem, and a digest that keeps `a-b/c` apart from `a/b-c` and one kind from another.
    pub(crate) fn derive(self, key: &ObjectKey) -> String {
        let unique = digest(&(key.kind.to_string(), &key.namespace, &key.name), DIGEST_LENGTH);
        let stem = format!("{}-{}", key.namespace, key.name).replace(|c: char| !is_name_char(c), "-");
        let stem = if stem.starts_with(|c: char| c.is_ascii_lowercase()) { stem } else { format!("sk-{stem}") };
        join(&stem, &unique, self.longest_derived)
    }

    pub(crate) fn check(self, name: &str) -> Result<(), Blocker> {
        let well_formed = name.starts_with(|c: char| c.is_ascii_lowercase())
            && !name.ends_with('-')
            && name.chars().all(is_name_char);
        if well_formed && name.len() <= self.longest {
            return Ok(());
        }
        let fix = format!(
            "use at most {} lower-case letters, digits and hyphens, starting with a letter and not ending in a hyphen",
            self.longest
        );
        Err(Blocker::new(Cause::InvalidSpec, format!("spec.resourceName: Google does not accept {name:?}; {fix}"))
            .remedy(fix))
    }

    /// Replica 0 has the name itself, so that scaling renames nothing.
    pub(crate) fn replica(self, name: &str, index: usize) -> String {
        if index == 0 { name.to_owned() } else { self.suffixed(name, &index.to_string()) }
    }

    /// The index that [`replica`](Self::replica) gave this name, if it did.
    pub(crate) fn replica_index(self, name: &str, replica: &str) -> Option<usize> {
        let index = if replica == name { 0 } else { replica.rsplit('-').next()?.parse().ok()? };
        (self.replica(name, index) == replica).then_some(index)
    }

    /// Whether [`suffixed`](Self::suffixed) gives `whole` for this name and a suffix without hyphens.
    pub(crate) fn is_suffixed(self, name: &str, whole: &str) -> bool {
        whole.rsplit_once('-').is_some_and(|(_, suffix)| self.suffixed(name, suffix) == whole)
    }

    /// `name-suffix`. Where that is too long, a digest stands in for the end of the name.
    pub(crate) fn suffixed(self, name: &str, suffix: &str) -> String {
        let whole = format!("{name}-{suffix}");
        if whole.len() <= self.longest {
            return whole;
        }
        join(name, &format!("{}-{suffix}", digest(&name, DIGEST_LENGTH)), self.longest)
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'
}

fn join(stem: &str, end: &str, longest: usize) -> String {
    let stem: String = stem.chars().take(longest.saturating_sub(end.len() + 1)).collect();
    format!("{}-{end}", stem.trim_end_matches('-'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use slicekeeper_api::Kind;

    use super::*;

    fn key(namespace: &str, name: &str) -> ObjectKey {
        ObjectKey { kind: Kind::TpuSlice, namespace: namespace.into(), name: name.into() }
    }

    /// If this fails, an upgrade would lose every resource that an earlier release named.
    #[test]
    fn derived_names_never_change() {
        assert_eq!(NameRule::COMPUTE.derive(&key("ml", "trainer")), "ml-trainer-a1d00fe1");
    }

    #[test]
    fn names_that_read_alike_stay_apart() {
        let names = [key("a-b", "c"), key("a", "b-c"), key("a", "b.c")].map(|key| NameRule::COMPUTE.derive(&key));
        assert!(names[0] != names[1] && names[1] != names[2], "{names:?}");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_object_and_replica_gets_a_valid_name(namespace in "[a-z0-9][a-z0-9-]{0,62}", name in "[a-z0-9][a-z0-9.-]{0,252}", index in 0..1000_usize) {
            for rule in [NameRule::COMPUTE, NameRule::NODE_POOL] {
                let derived = rule.derive(&key(&namespace, &name));
                prop_assert_eq!(rule.check(&rule.replica(&derived, index)), Ok(()));
            }
        }

        #[test]
        fn a_replica_of_the_longest_name_is_found_again(name in "[a-z][a-z0-9-]{38}[a-z0-9]", index in 0..1000_usize) {
            let replica = NameRule::NODE_POOL.replica(&name, index);
            prop_assert_eq!(NameRule::NODE_POOL.check(&replica), Ok(()));
            prop_assert_eq!(NameRule::NODE_POOL.replica_index(&name, &replica), Some(index));
        }
    }
}
