//! Object names for resources, whose own names repeat between zones and may not be valid in Kubernetes.

use std::collections::BTreeMap;

use slicekeeper_wire::ResourceId;

use crate::ownership::digest;

/// A name for each, in order: its own where that is unique, else with its cluster and place, else with a digest.
pub(super) fn of(ids: &[&ResourceId]) -> Vec<String> {
    let mut names: Vec<_> = ids.iter().map(|id| valid(id.name())).collect();
    let place = |id: &ResourceId| id.parent().map_or(id.scope().to_string(), |cluster| valid(cluster.name()));
    for suffix in [place, |id: &ResourceId| digest(id, 8)] {
        let mut uses = BTreeMap::<String, usize>::new();
        names.iter().for_each(|name| *uses.entry(name.clone()).or_default() += 1);
        for (name, id) in names.iter_mut().zip(ids).filter(|(name, _)| uses.get(*name) != Some(&1)) {
            *name = format!("{name}-{}", suffix(id));
        }
    }
    names
}

fn valid(name: &str) -> String {
    let name = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("unnamed").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_would_collide_are_told_apart() {
        let ids = [
            "us-east5-a/nodes/only",
            "us-east5-a/nodes/a",
            "us-east5-b/nodes/a",
            "us-east5-a/nodes/B_",
            "us-east5-a/nodes/b",
        ]
        .map(|path| format!("projects/p/locations/{path}").parse::<ResourceId>().unwrap());

        let names = of(&ids.iter().collect::<Vec<_>>());

        assert_eq!(names[..3], ["only", "a-us-east5-a", "a-us-east5-b"]);
        assert!(names[3] != names[4] && names[3].starts_with("b-us-east5-a-"), "{names:?}");
    }
}
