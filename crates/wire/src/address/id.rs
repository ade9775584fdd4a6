//! The identity of one resource.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use strum::IntoEnumIterator;

use super::{Collection, InvalidName, Project, Scope, serde_as_text};
use crate::ResourceKind;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// One resource, written `projects/P/zones/Z/instanceGroupManagers/N`. Cheap to clone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceId {
    collection: Collection,
    name: Arc<str>,
}

impl ResourceId {
    pub(super) fn new(collection: Collection, name: &str) -> Self {
        Self { collection, name: name.into() }
    }

    /// Reads a link of any origin and API version, or a bare path, in each spelling that Google uses: GKE writes
    /// `zones/` for `locations/`, Cloud TPU does the reverse, and the autoscaler names a group by its `instanceGroups` twin.
    pub fn from_link(link: &str) -> Option<Self> {
        let mut segments = link.split('/').skip_while(|segment| *segment != "projects").skip(1);
        let project: Project = segments.next()?.replace("%3A", ":").parse().ok()?;
        let scope = match segments.next()? {
            "global" => Scope::Global,
            "regions" => Scope::Region(segments.next()?.parse().ok()?),
            "zones" | "locations" => segments.next()?.parse().ok()?,
            _ => return None,
        };
        let mut id: Option<Self> = None;
        while let Some(segment) = segments.next() {
            let segment = if segment == "instanceGroups" { "instanceGroupManagers" } else { segment };
            let parent_kind = id.as_ref().map(Self::kind);
            let kind = ResourceKind::iter().find(|kind| kind.segment() == segment && kind.parent() == parent_kind)?;
            let collection = match &id {
                Some(parent) => Collection::children(kind, parent),
                None => Collection::of(kind, &project, &scope),
            };
            id = Some(collection.id(segments.next().filter(|name| is_plain(name))?));
        }
        id
    }

    pub fn collection(&self) -> &Collection {
        &self.collection
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn kind(&self) -> ResourceKind {
        self.collection.kind()
    }

    pub fn project(&self) -> &Project {
        self.collection.project()
    }

    pub fn scope(&self) -> &Scope {
        self.collection.scope()
    }

    /// A pool's cluster, a block's reservation, a sub-block's block.
    pub fn parent(&self) -> Option<&Self> {
        self.collection.parent()
    }

    /// Whether both name the same resource, given that Google answers for a project's id with its number. A number
    /// is taken to be the project of the other side, so ask only about links that came from that project.
    pub fn same_as(&self, other: &Self) -> bool {
        let same_project =
            self.project() == other.project() || self.project().is_number() != other.project().is_number();
        same_project
            && (self.kind(), self.scope(), self.name()) == (other.kind(), other.scope(), other.name())
            && self.parent().zip(other.parent()).is_none_or(|(ours, theirs)| ours.same_as(theirs))
    }

    /// The name as exactly one path segment.
    pub(crate) fn segment(&self) -> String {
        // URL parsers drop "", "." and "..", even when escaped. With a space in front they stay, and name nothing.
        let guard = if is_dots(&self.name) { "%20" } else { "" };
        format!("{guard}{}", utf8_percent_encode(&self.name, ESCAPED))
    }
}

fn is_dots(name: &str) -> bool {
    name.bytes().all(|byte| byte == b'.')
}

fn is_plain(name: &str) -> bool {
    !is_dots(name) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

impl FromStr for ResourceId {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        Self::from_link(text)
            .ok_or_else(|| InvalidName::new(text, "a resource path, such as projects/P/zones/Z/reservations/NAME"))
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.collection.path(), self.segment())
    }
}

impl fmt::Debug for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

serde_as_text!(ResourceId);
