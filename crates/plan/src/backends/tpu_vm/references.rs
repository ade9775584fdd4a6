//! The cloud resources that a node would use without having made them.

use slicekeeper_api::Cause;
use slicekeeper_wire::{Collection, Project, ResourceId};

use super::build::Build;
use super::node::{self, Live};
use crate::backends::references::{check, check_disk};
use crate::model::{Blocker, Halt};
use crate::reconcile::Context;

/// Why the object may not have what it refers to, if so: the node that it would adopt, and the disks of a new one.
pub(super) fn refusal(
    project: &Project,
    build: Option<&Build>,
    adoptable: Option<&Live>,
    ctx: &Context,
) -> Result<Option<Blocker>, Halt> {
    // A node that its namespace left behind may change hands, unless it would bring a Secret along.
    let has_metadata = |live: &&Live| {
        live.details
            .nodes
            .iter()
            .chain(live.details.request.as_ref().and_then(node::template))
            .any(|node| !node.metadata.is_empty())
    };
    if let Some(Err(blocker)) =
        adoptable.filter(has_metadata).map(|live| Halt::tolerate(check("adopt", &live.id, ctx))).transpose()?
    {
        return Ok(Some(blocker));
    }
    let Some(build) = build else { return Ok(None) };
    for source in build.disks.iter().map(|disk| &disk.source) {
        let name = source.rsplit('/').find(|segment| !segment.is_empty()).unwrap_or_default();
        let home = Collection::disks(project, &build.zone);
        let id = ResourceId::from_link(source).unwrap_or_else(|| home.id(name));
        if id.scope().zone().is_none() {
            continue;
        }
        match Halt::tolerate(check_disk("dataDisks", &id, ctx))? {
            // Another project may lend a disk without letting us list its disks.
            Err(blocker) if blocker.cause == Cause::PermissionDenied && !id.same_as(&home.id(name)) => {}
            Err(blocker) => return Ok(Some(blocker)),
            Ok(()) => {}
        }
    }
    Ok(None)
}
