//! The MIG that a text of the autoscaler is about.

use regex::regex;

/// A node group. GKE shortens pool names inside MIG names, so only zone and name tie a group to its pool.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    /// Absent where the autoscaler prints a bare name.
    pub zone: Option<String>,
    pub name: String,
    /// The text was cut here, so `name` may be only the start of the name.
    pub cut: bool,
}

impl Group {
    /// Reads a bare name, or the first link in a text: events say `instanceGroups`, pools `instanceGroupManagers`.
    pub fn parse(text: &str) -> Option<Self> {
        let link = regex!(r"zones/([a-z0-9-]+)/instanceGroup(?:s|Managers)/([a-z0-9-]+)|^([a-z][a-z0-9-]*)$");
        let found = link.captures(text)?;
        let name = found.get(2).or(found.get(3))?.as_str().to_owned();
        Some(Self { zone: found.get(1).map(|zone| zone.as_str().to_owned()), name, cut: false })
    }

    /// Whether this can be the MIG at `url`, one of a pool's `instanceGroupUrls`. A cut name can fit several.
    pub fn matches(&self, url: &str) -> bool {
        Self::parse(url).is_some_and(|other| {
            let same_name = if self.cut { other.name.starts_with(&self.name) } else { other.name == self.name };
            same_name && (self.zone.is_none() || self.zone == other.zone)
        })
    }
}
