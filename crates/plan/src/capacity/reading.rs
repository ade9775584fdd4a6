//! Reads a reservation that may be someone else's, and the request that delivers it.

use slicekeeper_api::Cause;
use slicekeeper_wire::compute::{FutureReservation, Reservation};
use slicekeeper_wire::{Collection, ResourceId, ResourceKind, Zone, last_segment};

use crate::cloud::Stage;
use crate::model::{Blocker, Halt};
use crate::reconcile::Context;

#[derive(Clone, Debug)]
pub(crate) enum Reading {
    Found(Box<Reservation>),
    Missing {
        elsewhere: Option<Zone>,
    },
    /// A consumer may use a shared reservation that it may not read, so this blocks nobody.
    Forbidden(Blocker),
    Failed(Blocker),
    /// Offline, a named reservation is taken to be sound.
    Assumed,
}

impl Reading {
    /// Halts only to wait for the answer.
    pub(crate) fn take(id: &ResourceId, ctx: &Context) -> Result<(Self, Option<FutureReservation>), Halt> {
        if ctx.cache().is_offline() {
            return Ok((Self::Assumed, None));
        }
        let requests = Collection::of(ResourceKind::FutureReservation, id.project(), id.scope());
        let requests = Halt::tolerate(ctx.list::<FutureReservation>(&requests));
        let reading = match Halt::tolerate(ctx.get::<Reservation>(id))? {
            Ok(Some(reservation)) => Self::Found(Box::new(reservation)),
            Ok(None) => Self::Missing { elsewhere: zone_elsewhere(id, ctx)? },
            Err(blocker) if blocker.cause == Cause::PermissionDenied => Self::Forbidden(blocker),
            Err(blocker) => Self::Failed(blocker),
        };
        // A name can be asked for again after a refusal, and an expansion is a further request.
        let requests = requests?.unwrap_or_default().into_iter().filter(|request| delivers(request, id.name()));
        Ok((reading, requests.max_by_key(|request| (Stage::of(request), request.time_window.end()))))
    }

    pub(crate) fn reservation(&self) -> Option<&Reservation> {
        if let Self::Found(reservation) = self { Some(reservation) } else { None }
    }
}

pub(crate) fn wrong_zone(id: &ResourceId, zone: &Zone) -> Blocker {
    Blocker::new(Cause::ReservationWrongZone, format!("{} is in {zone}, not in {}", id.name(), id.scope()))
        .remedy(format!("set zone: {zone}, or name another reservation"))
}

fn delivers(request: &FutureReservation, name: &str) -> bool {
    request.reservation_name == name
        || request.status.auto_created_reservations.iter().any(|link| last_segment(link) == name)
}

/// Google gives one error for a missing reservation and for one in another zone.
pub(crate) fn zone_elsewhere(id: &ResourceId, ctx: &Context) -> Result<Option<Zone>, Halt> {
    let all = Halt::tolerate(ctx.list_shared(&Collection::everywhere(id.project(), id.kind())))?.unwrap_or_default();
    let namesakes = all.iter().filter(|it| it.name() == id.name()).filter_map(|it| it.id());
    Ok(namesakes.filter(|other| other.scope() != id.scope()).find_map(|other| other.scope().zone().cloned()))
}
