//! Projects, regions and zones.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::{InvalidName, serde_as_text};

const MAX_LENGTH: usize = 128;

macro_rules! validated_name {
    ($(#[$meta:meta])* $name:ident, $is_valid:ident, $expected:literal) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                let valid = text.len() <= MAX_LENGTH && $is_valid(text);
                valid.then(|| Self(text.into())).ok_or_else(|| InvalidName::new(text, $expected))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        serde_as_text!($name);
    };
}

validated_name!(
    /// A project id, a domain-scoped id (`example.com:research`) or a project number.
    Project, is_project, "a project id or number, such as my-project"
);
validated_name!(Region, is_region, "a region, such as us-east5");
validated_name!(
    /// A zone. Its suffix is not always one letter: `us-central1-ai1a` lies in `us-central1`.
    Zone, is_zone, "a zone, such as us-east5-b"
);

fn is_label(text: &str) -> bool {
    text.split('-').next().is_some_and(|first| !first.is_empty())
        && !text.ends_with('-')
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_project(text: &str) -> bool {
    match text.split_once(':') {
        Some((domain, id)) => domain.split('.').all(is_label) && is_label(id),
        None => is_label(text),
    }
}

fn is_region(text: &str) -> bool {
    let words = text.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    words.len() < text.len() && words.contains('-') && words.split('-').all(is_word)
}

fn is_zone(text: &str) -> bool {
    text.rsplit_once('-').is_some_and(|(region, suffix)| {
        is_region(region) && is_label(suffix) && suffix.starts_with(|c: char| c.is_ascii_lowercase())
    })
}

impl Project {
    /// Whether this is a project number, which only Google can relate to an id.
    pub fn is_number(&self) -> bool {
        self.0.bytes().all(|byte| byte.is_ascii_digit())
    }
}

impl Zone {
    pub fn region(&self) -> Region {
        Region(self.0.rsplit_once('-').map_or(&*self.0, |(region, _)| region).into())
    }
}

/// Where a resource lives. As text it is `global` or the bare name of the region or zone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Global,
    Region(Region),
    Zone(Zone),
}

impl Scope {
    pub fn zone(&self) -> Option<&Zone> {
        if let Self::Zone(zone) = self { Some(zone) } else { None }
    }

    /// The region itself, or the one that the zone lies in.
    pub fn region(&self) -> Option<Region> {
        match self {
            Self::Global => None,
            Self::Region(region) => Some(region.clone()),
            Self::Zone(zone) => Some(zone.region()),
        }
    }
}

impl FromStr for Scope {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        if text == "global" {
            return Ok(Self::Global);
        }
        let scope = text.parse().map(Self::Zone).or_else(|_| text.parse().map(Self::Region));
        scope.map_err(|_| InvalidName::new(text, "a region or zone, such as us-east5 or us-east5-b"))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Global => f.pad("global"),
            Self::Region(region) => region.fmt(f),
            Self::Zone(zone) => zone.fmt(f),
        }
    }
}

serde_as_text!(Scope);

impl From<Zone> for Scope {
    fn from(zone: Zone) -> Self {
        Self::Zone(zone)
    }
}

impl From<Region> for Scope {
    fn from(region: Region) -> Self {
        Self::Region(region)
    }
}

impl<T: Clone + Into<Scope>> From<&T> for Scope {
    fn from(place: &T) -> Self {
        place.clone().into()
    }
}
