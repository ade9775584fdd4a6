//! What slicekeeper made for one namespace is no other's to use, whatever a policy grants: a template holds that
//! namespace's Secrets, and a disk its data.

use std::sync::Arc;

use slicekeeper_api::Cause;
use slicekeeper_wire::compute::{Disk, Instance};
use slicekeeper_wire::{Resource, ResourceId, Typed, last_segment};

use crate::model::{Blocker, Halt};
use crate::reconcile::Context;

/// Halts if `id`, which the spec's `field` leads to, was made for another namespace. The message names nothing of it.
pub(crate) fn check(field: &str, id: &ResourceId, ctx: &Context) -> Result<(), Halt> {
    if find(id, ctx)?.is_some_and(|resource| ctx.is_of_another_namespace(&resource)) {
        let denied = Blocker::new(
            Cause::PolicyDenied,
            format!("{field} leads to something that slicekeeper made for another namespace"),
        );
        return Err(denied.remedy(format!("change {field}; no CapacityPolicy can grant this")).into());
    }
    Ok(())
}

/// The same for a disk. One that goes with its VM carries no mark, and belongs to whoever has the VM's group.
pub(crate) fn check_disk(field: &str, id: &ResourceId, ctx: &Context) -> Result<(), Halt> {
    check(field, id, ctx)?;
    let found = find(id, ctx)?;
    let Some(disk) = found.as_deref().and_then(Disk::of) else { return Ok(()) };
    let [user] = disk.users.as_slice() else { return Ok(()) };
    let vm = ResourceId::from_link(user).map(|vm| ctx.get::<Instance>(&vm)).transpose()?.flatten();
    let is_lent = |vm: &Instance| vm.disks.iter().any(|it| last_segment(&it.source) == disk.name && !it.auto_delete);
    vm.filter(|vm| !is_lent(vm)).and_then(|vm| vm.group()).map_or(Ok(()), |group| check(field, &group, ctx))
}

/// Google takes a resource's number in place of its name.
fn find(id: &ResourceId, ctx: &Context) -> Result<Option<Arc<Resource>>, Halt> {
    if id.name().starts_with(|c: char| c.is_ascii_digit()) {
        return Ok(ctx.list_shared(id.collection())?.into_iter().find(|resource| resource.is_called(id.name())));
    }
    ctx.read(id)
}
