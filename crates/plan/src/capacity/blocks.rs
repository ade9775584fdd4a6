//! Reads the blocks of an All Capacity reservation: one list of blocks, and one list for each.

use std::sync::Arc;

use slicekeeper_api::Cause;
use slicekeeper_wire::compute::{OperationalMode, Reservation, ReservationBlock};
use slicekeeper_wire::{Collection, ResourceId};

use crate::allocation::placement::Layout;
use crate::model::{Blocker, Halt};
use crate::reconcile::Context;

/// Each block costs a list of its own.
const MOST_BLOCKS: usize = 64;

/// `None`, at no cost, unless the reservation is in All Capacity mode.
pub(crate) fn read_layout(
    id: &ResourceId,
    reservation: &Reservation,
    ctx: &Context,
) -> Result<Option<Arc<Layout>>, Halt> {
    if reservation.advanced_deployment_control.reservation_operational_mode != OperationalMode::AllCapacity {
        return Ok(None);
    }
    ctx.layout(id, || list(id, reservation, ctx)).map(Some)
}

fn list(id: &ResourceId, reservation: &Reservation, ctx: &Context) -> Result<Layout, Halt> {
    let mut blocks = ctx.list::<ReservationBlock>(&Collection::blocks(id))?;
    if blocks.len() > MOST_BLOCKS {
        let message = format!("{} has {} blocks, and slicekeeper reads up to {MOST_BLOCKS}", id.name(), blocks.len());
        return Err(Blocker::new(Cause::Unknown, message).remedy("name a block in place of placement").into());
    }
    blocks.sort_by(|a, b| a.name.cmp(&b.name));
    // Every list is asked for before the first can halt the reconcile.
    let homes = blocks.iter().map(|block| Collection::sub_blocks(&Collection::blocks(id).id(&block.name)));
    let lists: Vec<_> = homes.map(|home| ctx.list_shared(&home)).collect();
    let lists = lists.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(Layout::new(id, reservation, blocks.into_iter().zip(lists).collect()))
}
