//! The ways to name one resource on the command line.

use std::fmt;
use std::str::FromStr;

use slicekeeper_api::Kind;
use slicekeeper_wire::{Project, ResourceId, ResourceKind, Scope};

/// A whole path or link, `PROJECT/ZONE/NAME`, `ZONE/NAME` or `NAME`.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub project: Option<Project>,
    scope: Option<Scope>,
    name: String,
    path: Option<ResourceId>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("write NAME, ZONE/NAME, PROJECT/ZONE/NAME, or a path such as projects/PROJECT/locations/ZONE/nodes/NAME")]
pub struct InvalidTarget;

impl Target {
    /// The kind that a whole path calls for.
    pub fn kind(&self) -> Option<Kind> {
        match self.path.as_ref()?.kind() {
            ResourceKind::Reservation | ResourceKind::FutureReservation => Some(Kind::CapacityReservation),
            ResourceKind::InstanceGroupManager => Some(Kind::TpuSlice),
            ResourceKind::NodePool => Some(Kind::ReservedNodePool),
            ResourceKind::TpuNode | ResourceKind::QueuedResource => Some(Kind::TpuNode),
            _ => None,
        }
    }

    pub(super) fn matches(&self, id: &ResourceId) -> bool {
        // A pool of a regional cluster is in one of the region's zones.
        let is_near = |scope: &Scope| {
            scope == id.scope() || (id.scope().zone().is_none() && scope.region() == id.scope().region())
        };
        match &self.path {
            Some(path) => path.same_as(id),
            None => self.name == id.name() && self.scope.as_ref().is_none_or(is_near),
        }
    }
}

impl FromStr for Target {
    type Err = InvalidTarget;

    fn from_str(text: &str) -> Result<Self, InvalidTarget> {
        if let Some(id) = ResourceId::from_link(text) {
            let (project, scope) = (Some(id.project().clone()), Some(id.scope().clone()));
            return Ok(Self { project, scope, name: id.name().to_owned(), path: Some(id) });
        }
        let mut parts = text.rsplit('/');
        let name = parts.next().filter(|name| !name.is_empty()).ok_or(InvalidTarget)?.to_owned();
        let scope = parts.next().map(str::parse).transpose().map_err(|_| InvalidTarget)?;
        let project = parts.next().map(str::parse).transpose().map_err(|_| InvalidTarget)?;
        parts.next().map_or(Ok(Self { project, scope, name, path: None }), |_| Err(InvalidTarget))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name.escape_debug())?;
        self.scope.iter().try_for_each(|scope| write!(f, " in {scope}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_names_the_node_and_no_namesake_elsewhere() {
        let node = |zone| format!("projects/acme/locations/{zone}/nodes/n").parse::<ResourceId>().unwrap();
        for text in ["projects/acme/locations/us-east5-b/nodes/n", "acme/us-east5-b/n", "us-east5-b/n", "n"] {
            let target: Target = text.parse().unwrap();
            assert_eq!((target.matches(&node("us-east5-b")), target.matches(&node("us-east5-a"))), (true, text == "n"));
        }
    }

    #[test]
    fn what_names_nothing_is_refused() {
        for text in ["", "us-east5-b/", "zone/n", "a/acme/us-east5-b/n", "projects/acme/nodes/n"] {
            assert_eq!(text.parse::<Target>(), Err(InvalidTarget), "{text}");
        }
    }
}
