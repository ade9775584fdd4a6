//! The `capacity` of a spec, with its reference followed.

use jiff::SignedDuration;
use slicekeeper_api::{
    Capacity, CapacityChoice, CapacityReservation, Cause, Kind, Managed, Pending, Placement, ReservationRef,
    ReservationSource,
};
use slicekeeper_wire::{Project, Zone};

use crate::allocation::Entry;
use crate::catalog::Purchase;
use crate::cloud::ReservationPath;
use crate::model::{Blocker, Invalid, ObjectKey};
use crate::policy::RequiredGrant;
use crate::reconcile::{Context, Input, Naming, Reconciler, StoredState};

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Reservation(Box<Binding>),
    Spot,
    FlexStart { max_run: Option<SignedDuration>, renew: bool },
    OnDemand,
    AnyReservation,
    Preemptible,
}

/// A named reservation.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// In its shortest spelling.
    pub(crate) path: ReservationPath,
    pub(crate) placement: Option<Placement>,
    pub(crate) referenced: Option<Referenced>,
}

/// The `CapacityReservation` that a `reservationRef` names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Referenced {
    pub(crate) key: ObjectKey,
    pub(crate) zone: Zone,
    /// What that object waits for, which explains a reservation that does not exist yet.
    pub(crate) pending: Option<Pending>,
    /// What it holds, or will.
    pub(crate) chips: Option<u32>,
    /// Bought in calendar mode.
    pub(crate) calendar: bool,
    /// The object brings the reservation into being, and does not merely track it.
    pub(crate) makes_it: bool,
}

impl Source {
    /// A failure here need not halt the reconcile: a slice that runs is still reported and repaired when the object that it
    /// refers to has gone.
    pub(crate) fn resolve<K: Reconciler>(
        input: &Input<K>,
        capacity: &Capacity,
        ctx: &Context,
    ) -> Result<Self, Blocker> {
        Ok(match capacity.choice().ok_or("set exactly one way to buy").in_field("capacity")? {
            CapacityChoice::ReservationRef(reference) => {
                Self::Reservation(Box::new(Binding::follow(input, reference, ctx)?))
            }
            CapacityChoice::Reservation(text) => {
                let path = text.parse::<ReservationPath>().in_field("capacity.reservation")?.seen_from(&input.project);
                Self::Reservation(Box::new(Binding::to(path)))
            }
            CapacityChoice::Spot => Self::Spot,
            CapacityChoice::FlexStart(flex) => {
                Self::FlexStart { max_run: flex.max_run_duration.as_ref().map(|run| run.0), renew: flex.renew }
            }
            CapacityChoice::OnDemand => Self::OnDemand,
            CapacityChoice::AnyReservation => Self::AnyReservation,
            CapacityChoice::Preemptible => Self::Preemptible,
        })
    }

    pub(crate) fn binding(&self) -> Option<&Binding> {
        if let Self::Reservation(binding) = self { Some(binding) } else { None }
    }

    /// For the catalog's warning about ways to buy that Google does not list.
    pub(crate) fn purchase(&self) -> Purchase {
        match self {
            Self::Reservation(_) | Self::AnyReservation => Purchase::Reservation,
            Self::Spot | Self::Preemptible => Purchase::Spot,
            Self::FlexStart { .. } => Purchase::FlexStart,
            Self::OnDemand => Purchase::OnDemand,
        }
    }

    /// The object that `reservationRef` names.
    pub(crate) fn reference(&self) -> Option<&ObjectKey> {
        Some(&self.binding()?.referenced.as_ref()?.key)
    }

    /// Keeps the referenced object from deleting its reservation.
    pub(crate) fn reference_in(capacity: &Capacity, consumer: &ObjectKey) -> Option<Entry> {
        Some(Entry::Refers(key_of(capacity.reservation_ref.as_ref()?, consumer)))
    }
}

impl Binding {
    pub(crate) fn to(path: ReservationPath) -> Self {
        Self { path, placement: None, referenced: None }
    }

    pub(crate) fn follow<K: Reconciler>(
        input: &Input<K>,
        reference: &ReservationRef,
        ctx: &Context,
    ) -> Result<Self, Blocker> {
        let key = key_of(reference, &input.key);
        let (path, referenced) = match ctx.cache().reservation_object(&key.namespace, &key.name) {
            Some(object) => {
                let referenced = Referenced {
                    zone: zone_of(&object).parse().in_field(&format!("spec.zone of {key}"))?,
                    pending: object.summary().and_then(|summary| summary.pending.clone()),
                    chips: object.status.as_ref().and_then(|status| status.chips),
                    calendar: object.spec.calendar.is_some(),
                    makes_it: object.spec.existing.is_none(),
                    key,
                };
                (reservation_of(&object, &referenced, &input.installation.project, ctx)?, Some(referenced))
            }
            None if ctx.cache().is_offline() => (ReservationPath::named(None, key.name.replace('.', "-")), None),
            None => return Err(Blocker::new(Cause::ReferenceNotFound, format!("{key} does not exist")).remedy(
                "create it, or correct the reference; for a reservation's name in Google Cloud, write capacity.reservation",
            )),
        };
        let path = ReservationPath { block: reference.block.clone(), sub_block: reference.sub_block.clone(), ..path };
        Ok(Self { path: path.seen_from(&input.project), placement: reference.placement, referenced })
    }

    /// Whether a live affinity, in its shortest spelling, is what this asks for. Under `placement`, any sub-block of
    /// the named reservation or block is.
    pub(crate) fn allows(&self, live: &ReservationPath) -> bool {
        let block = self.path.block.as_ref().and(live.block.clone());
        self.path == *live
            || (self.placement.is_some() && self.path == ReservationPath { block, sub_block: None, ..live.clone() })
    }

    pub(crate) fn required_grants(&self, project: &Project) -> Vec<RequiredGrant> {
        let reservation =
            RequiredGrant::Reservation { owner: self.path.owner_or(project).clone(), name: self.path.name.clone() };
        [reservation]
            .into_iter()
            .chain(self.referenced.iter().map(|it| RequiredGrant::Reference(it.key.clone())))
            .collect()
    }
}

/// A reservation that an object has made stays where it is, whatever the spec says later.
fn zone_of(object: &CapacityReservation) -> &str {
    let reported = object.status.as_ref().and_then(|status| status.zone.as_deref());
    reported.filter(|_| object.spec.existing.is_none()).unwrap_or(&object.spec.zone)
}

fn key_of(reference: &ReservationRef, consumer: &ObjectKey) -> ObjectKey {
    let namespace = reference.namespace.clone().unwrap_or_else(|| consumer.namespace.clone());
    ObjectKey { kind: Kind::CapacityReservation, namespace, name: reference.name.clone() }
}

/// The reservation that an object makes or tracks. It follows from the spec wherever it can, so that consumers do not
/// depend on a status.
fn reservation_of(
    object: &CapacityReservation,
    referenced: &Referenced,
    default_project: &Project,
    ctx: &Context,
) -> Result<ReservationPath, Blocker> {
    let key = &referenced.key;
    let recorded = StoredState::of(object)?.project;
    let project = match &object.spec.cloud.project {
        Some(project) => project.parse().in_field(&format!("spec.project of {key}"))?,
        None => recorded.unwrap_or_else(|| default_project.clone()),
    };
    let name = match object.spec.source() {
        Some(ReservationSource::Existing(existing)) => {
            let path: ReservationPath = existing.name.parse().in_field(&format!("spec.existing.name of {key}"))?;
            return Ok(ReservationPath::named(path.owner.or(Some(project)), path.name));
        }
        // Only Google knows what a drafted request calls its reservation.
        Some(ReservationSource::Future(future)) => {
            let reported = object.status.as_ref().and_then(|status| status.reservation_name.clone());
            reported.or_else(|| ctx.cache().is_offline().then(|| future.name.clone()))
        }
        _ => Some(Naming::of(object).resource_name),
    };
    let contested = referenced
        .pending
        .as_ref()
        .is_some_and(|pending| matches!(pending.cause, Cause::NameConflict | Cause::AdoptionMismatch));
    name.filter(|_| !contested).map(|name| ReservationPath::named(Some(project), name)).ok_or_else(|| referenced.wait())
}

impl Referenced {
    /// Whether an object has changed in anything that its consumers read.
    pub(crate) fn differs(before: &CapacityReservation, after: &CapacityReservation) -> bool {
        let read = |object: &CapacityReservation| {
            let status = object.status.as_ref();
            status.map(|it| (it.summary.pending.clone(), it.reservation_name.clone(), it.project.clone(), it.chips))
        };
        before.spec != after.spec || read(before) != read(after)
    }

    /// Why a consumer waits for an object whose reservation does not exist.
    pub(super) fn wait(&self) -> Blocker {
        let key = &self.key;
        let Some(pending) = &self.pending else {
            return Blocker::new(Cause::ReservationNotReady, format!("{key} has no reservation yet"));
        };
        let cause = match pending.cause {
            cause @ (Cause::AwaitingApproval | Cause::ReservationExpired | Cause::ReservationNotFound) => cause,
            _ => Cause::ReservationNotReady,
        };
        Blocker::new(cause, format!("{key} is not usable: {}", pending.message)).remedy(&pending.remedy)
    }
}
