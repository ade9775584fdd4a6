//! A reservation as its consumer sees it.

use jiff::{SignedDuration, Timestamp};
use slicekeeper_api::{Cause, ConditionType};
use slicekeeper_wire::compute::{FutureReservation, ProjectInfo, Reservation};
use slicekeeper_wire::{Collection, Project, ResourceId, ResourceKind, Zone, last_segment};

use super::{Binding, Queue, Stock};
use crate::catalog::Shape;
use crate::pass::{Blocker, Board, Claim, Decision, Fact, Halt, Look, Notice, Reconciled, Stand};

/// How long before a reservation's end its consumers are warned.
const WARNING_BEFORE_END: SignedDuration = SignedDuration::from_hours(72);

#[derive(Clone, Debug)]
pub struct Supply {
    pub id: ResourceId,
    pub(super) binding: Binding,
    /// The consumer's project: its id, and its number where that could be read.
    pub(super) consumer: (Project, Option<Project>),
    pub(super) reading: Reading,
    /// The future reservation that delivers it.
    pub(super) request: Option<FutureReservation>,
}

#[derive(Clone, Debug)]
pub(super) enum Reading {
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

impl Supply {
    /// Reads the reservation that a consumer in `project` and `zone` names. It halts only to wait for the answer.
    pub fn observe(binding: &Binding, project: &Project, zone: &Zone, look: &Look) -> Result<Self, Halt> {
        let id = binding.path.id(project, zone);
        let consumer = (project.clone(), None);
        let mut supply = Self { id, binding: binding.clone(), consumer, reading: Reading::Assumed, request: None };
        if look.world().is_offline() {
            return Ok(supply);
        }
        let (id, owner) = (&supply.id, supply.id.project());
        let requests = Halt::tolerate(look.list::<FutureReservation>(&Collection::future_reservations(owner, zone)));
        supply.reading = match Halt::tolerate(look.get::<Reservation>(id))? {
            Ok(Some(reservation)) => Reading::Found(Box::new(reservation)),
            Ok(None) => Reading::Missing { elsewhere: zone_elsewhere(id, look)? },
            Err(blocker) if blocker.cause == Cause::PermissionDenied => Reading::Forbidden(blocker),
            Err(blocker) => Reading::Failed(blocker),
        };
        let requests = requests?.unwrap_or_default().into_iter().filter(|request| delivers(request, id.name()));
        supply.request = requests.max_by_key(|request| request.time_window.end());
        if owner != project {
            let info = Halt::tolerate(look.list::<ProjectInfo>(&Collection::project_info(project)))?;
            supply.consumer.1 = info.unwrap_or_default().first().and_then(ProjectInfo::number);
        }
        Ok(supply)
    }

    pub fn reservation(&self) -> Option<&Reservation> {
        if let Reading::Found(reservation) = &self.reading { Some(reservation) } else { None }
    }

    pub fn request(&self) -> Option<&FutureReservation> {
        self.request.as_ref()
    }

    pub fn stock(&self) -> Option<Stock> {
        self.reservation().map(Stock::of)
    }

    pub fn end(&self) -> Option<Timestamp> {
        let requested = self.request.as_ref().and_then(|request| request.time_window.end());
        match self.reservation() {
            Some(reservation) => reservation.delete_at_time.or(requested),
            None => requested,
        }
    }

    /// The notice for one replica. Claim `Waiting` only for a request that passes [`preflight`](Self::preflight), so that
    /// one that can never be sent holds up nobody.
    pub fn claim(&self, holder: &ResourceId, shape: &Shape, stand: Stand) -> Notice {
        let (chips, vms) = (shape.chips(), shape.hosts());
        Notice::Claim(Claim { reservation: self.id.clone(), holder: holder.clone(), chips, vms, stand })
    }

    /// The line of everyone who waits for this reservation.
    pub fn queue<'a>(&self, board: &'a dyn Board, now: Timestamp) -> Queue<'a> {
        Queue::new(&self.id, self.stock(), board, now)
    }

    /// Adds `ReservationVerified`, the warning ahead of the end, and wake-ups for the start and the end.
    pub fn report<K: Reconciled>(&self, preflight: &Result<(), Blocker>, now: Timestamp, decision: &mut Decision<K>) {
        let (verified, name) = (ConditionType::ReservationVerified, self.id.name());
        decision.facts.push(match (&self.reading, preflight) {
            (Reading::Forbidden(blocker) | Reading::Failed(blocker), _) => {
                Fact::unknown(verified, blocker.cause, &blocker.message)
            }
            (_, Err(blocker)) => Fact::fails(verified, blocker.cause, &blocker.message),
            (_, Ok(())) => Fact::holds(verified, "Verified", format!("{name} exists and fits")),
        });
        let warning = self.end().and_then(|end| end.checked_sub(WARNING_BEFORE_END).ok());
        if let Some((end, _)) = self.end().zip(warning).filter(|(end, warning)| (*warning..*end).contains(&now)) {
            let message = format!("{name} ends at {end}, and Google then takes the hardware back");
            decision.facts.push(Fact::holds(ConditionType::ExpiringSoon, "ReservationEnding", message).warning());
        }
        let start = self.request.as_ref().and_then(|request| request.time_window.start_time);
        [start, warning, self.end()]
            .into_iter()
            .flatten()
            .filter(|time| *time > now)
            .for_each(|time| decision.wake_at(time));
    }
}

fn delivers(request: &FutureReservation, name: &str) -> bool {
    request.reservation_name == name
        || request.status.auto_created_reservations.iter().any(|link| last_segment(link) == name)
}

/// Google gives one error for a missing reservation and for one in another zone.
fn zone_elsewhere(id: &ResourceId, look: &Look) -> Result<Option<Zone>, Halt> {
    let everywhere = Collection::everywhere(id.project(), ResourceKind::Reservation);
    let all = Halt::tolerate(look.list::<Reservation>(&everywhere))?.unwrap_or_default();
    let namesakes = all.iter().filter(|it| it.name == id.name()).filter_map(|it| ResourceId::from_link(&it.self_link));
    Ok(namesakes.filter(|other| other.scope() != id.scope()).find_map(|other| other.scope().zone().cloned()))
}
