//! What exists: the request, the reservation and its holders.

use std::sync::Arc;

use slicekeeper_api::{CapacityReservation, Cause, ReservationSource};
use slicekeeper_wire::compute::{FutureReservation, Reservation};
use slicekeeper_wire::{Collection, ResourceId, ResourceKind, Typed, last_segment};

use super::advice::Advice;
use super::goal::{self, Goal, Origin};
use super::numbers::Numbers;
use crate::allocation::placement::Layout;
use crate::capacity::{Ledger, Period, Reading, read_layout, wrong_zone, zone_elsewhere};
use crate::cloud::Stage;
use crate::model::{Blocker, Halt};
use crate::reconcile::{Context, Input, Own};

pub struct Observed {
    /// The resource that the spec names, in the zone where it really is.
    pub(super) id: ResourceId,
    /// This object's right to it. An `existing` reservation has none.
    pub(super) own: Option<Own<()>>,
    /// `None` until Google says what a request's reservation is called.
    pub(super) reservation_id: Option<ResourceId>,
    pub(super) reservation: Option<Reservation>,
    pub(super) request: Option<FutureReservation>,
    /// Why a shared reservation cannot be read.
    pub(super) unverified: Option<Blocker>,
    pub(super) ledger: Option<Ledger>,
    /// Its blocks, if it is in All Capacity mode.
    pub(super) layout: Result<Option<Arc<Layout>>, Blocker>,
    pub(super) numbers: Numbers,
    /// For a calendar request that is yet to be sent.
    pub(super) advice: Advice,
    pub(super) offline: bool,
    pub(super) over: bool,
}

impl Observed {
    pub(super) fn read(input: &Input<CapacityReservation>, goal: &Goal, ctx: &Context) -> Result<Self, Halt> {
        let mut observed = Self {
            id: goal.id.clone(),
            own: None,
            reservation_id: None,
            reservation: None,
            request: None,
            unverified: None,
            ledger: None,
            layout: Ok(None),
            numbers: Numbers::default(),
            advice: Advice::default(),
            offline: ctx.cache().is_offline(),
            over: false,
        };
        match &goal.origin {
            Origin::Existing => observed.track(input, ctx)?,
            Origin::Immediate(_) => {
                observed.reservation = observed.claim(input, ctx)?;
                observed.reservation_id = Some(observed.id.clone());
            }
            Origin::Calendar(_) | Origin::Future { .. } => observed.follow(input, goal, ctx)?,
        }
        observed.over = observed.period().check_not_ended(input.now).is_err();
        observed.numbers = Numbers::read(goal, observed.shared_with().count(), input.state(), ctx)?;
        if let Some((id, reservation)) = observed.reservation_id.as_ref().zip(observed.reservation.as_ref()) {
            let layout = Halt::tolerate(read_layout(id, reservation, ctx));
            let ledger = Ledger::read(id, reservation, &input.project, ctx)?;
            if input.object.status.as_ref().is_none_or(|status| status.holders != ledger.holders()) {
                ledger.recheck(ctx);
            }
            (observed.ledger, observed.layout) = (Some(ledger), layout?);
        }
        Ok(observed)
    }

    fn track(&mut self, input: &Input<CapacityReservation>, ctx: &Context) -> Result<(), Halt> {
        let (reading, request) = Reading::take(&self.id, ctx)?;
        match reading {
            Reading::Found(reservation) => self.reservation = Some(*reservation),
            Reading::Missing { elsewhere: Some(zone) } if request.is_none() => {
                return Err(wrong_zone(&self.id, &zone).into());
            }
            Reading::Forbidden(blocker) if *self.id.project() != input.project => self.unverified = Some(blocker),
            Reading::Forbidden(blocker) | Reading::Failed(blocker) => return Err(Halt::Unobserved(blocker)),
            Reading::Missing { .. } | Reading::Assumed => {}
        }
        (self.reservation_id, self.request) = (Some(self.id.clone()), request);
        Ok(())
    }

    fn claim<T: Typed + Clone>(
        &mut self,
        input: &Input<CapacityReservation>,
        ctx: &Context,
    ) -> Result<Option<T>, Halt> {
        let (id, own) = locate::<T>(input, &self.id, ctx)?;
        let (own, resource) = match own {
            Own::Foreign(conflict) => return Err(conflict.into()),
            Own::Absent => (Own::Absent, None),
            Own::Unsettled => (Own::Unsettled, None),
            Own::Made(resource) => (Own::Made(()), Some(resource)),
            Own::Adopted(resource) => (Own::Adopted(()), Some(resource)),
            Own::Adoptable(resource) => (Own::Adoptable(()), Some(resource)),
        };
        (self.id, self.own) = (id, Some(own));
        Ok(resource)
    }

    fn follow(&mut self, input: &Input<CapacityReservation>, goal: &Goal, ctx: &Context) -> Result<(), Halt> {
        self.request = self.claim(input, ctx)?;
        let reservations = Collection::of(ResourceKind::Reservation, self.id.project(), self.id.scope());
        match (&self.request, &goal.origin) {
            (Some(request), _) => {
                self.reservation_id = reservation_name(request).map(|name| reservations.id(name));
                // A void request delivers nothing, so a reservation of its name is someone else's.
                if let Some(id) = self.reservation_id.as_ref().filter(|_| Stage::of(request) != Stage::Void) {
                    self.reservation = ctx.get(id)?;
                }
            }
            (None, Origin::Calendar(booking)) => {
                let id = reservations.id(self.id.name());
                ctx.claim(&id)?;
                self.advice = Advice::read(input, goal, booking, &id, ctx)?;
                self.reservation_id = Some(id);
            }
            (None, _) => {
                zone_elsewhere(&self.id, ctx)?.map_or(Ok(()), |zone| Err(wrong_zone(&self.id, &zone)))?;
            }
        }
        Ok(())
    }

    pub(super) fn period(&self) -> Period<'_> {
        let name = self.reservation_id.as_ref().unwrap_or(&self.id).name();
        Period { name, reservation: self.reservation.as_ref(), request: self.request.as_ref() }
    }

    /// The other projects that may use the reservation, as Google lists them.
    pub(super) fn shared_with(&self) -> impl Iterator<Item = &String> {
        let requested = self.request.as_ref().and_then(|request| request.share_settings.as_ref());
        let settings = self.reservation.as_ref().and_then(|it| it.share_settings.as_ref()).or(requested);
        settings.into_iter().flat_map(|settings| settings.project_map.keys())
    }

    pub(super) fn missing(&self) -> Blocker {
        let id = self.reservation_id.as_ref().unwrap_or(&self.id);
        Blocker::new(Cause::ReservationNotFound, format!("{id} does not exist"))
            .remedy("create it, or check the zone; for another name or project, delete this object and apply it anew")
    }
}

pub(super) fn reservation_name(request: &FutureReservation) -> Option<&str> {
    let created = request.status.auto_created_reservations.first().map(|link| last_segment(link));
    Some(request.reservation_name.as_str()).filter(|name| !name.is_empty()).or(created)
}

/// Finds our resource of this name in whichever zone it is, so that an edit of the zone buys nothing, even when the
/// state is lost as well.
fn locate<T: Typed + Clone>(
    input: &Input<CapacityReservation>,
    named: &ResourceId,
    ctx: &Context,
) -> Result<(ResourceId, Own<T>), Halt> {
    let is_moved = |id: &&ResourceId| {
        *id != named && (id.kind(), id.project(), id.name()) == (named.kind(), named.project(), named.name())
    };
    for id in input.stored.resources.iter().filter(is_moved) {
        let own = ctx.own(id)?;
        if own.owned().is_some() || matches!(own, Own::Unsettled) {
            return Ok((id.clone(), own));
        }
    }
    let own = ctx.own(named)?;
    if own.is_absent()
        && let Some(id) = ctx.marked(named.project(), &[named.kind()])?.iter().find(is_moved)
        && let moved @ Own::Made(_) = ctx.own(id)?
    {
        return Ok((id.clone(), moved));
    }
    Ok((named.clone(), own))
}

pub(super) fn remains(input: &Input<CapacityReservation>, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
    let (named, _, source) = goal::named(input)?;
    Ok(match source {
        ReservationSource::Existing(_) => Vec::new(),
        ReservationSource::Immediate(_) => vec![locate::<Reservation>(input, &named, ctx)?.0],
        _ => vec![locate::<FutureReservation>(input, &named, ctx)?.0],
    })
}
