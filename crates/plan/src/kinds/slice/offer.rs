//! What one choice offers now: its terms, its zones, and whether its reservation could serve a request.

use std::fmt;

use jiff::SignedDuration;
use slicekeeper_api::{CapacityType, Cause, Duration, TpuSlice};
use slicekeeper_wire::compute::{FutureReservation, InstanceProperties, ProvisioningModel, Reservation};
use slicekeeper_wire::{Collection, Project, ResourceId, ResourceKind, Zone, last_segment};

use super::goal::{Choice, Goal};
use super::template;
use crate::capacity::blocks::PendingReplica;
use crate::capacity::{Binding, ReservationPath, Source, Supply};
use crate::catalog::{Api, Shape};
use crate::reconcile::{Blocker, Context, Halt, Input};

/// How VMs are bought, as far as a template says it.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Terms {
    Reservation(ReservationPath),
    Spot,
    FlexStart(SignedDuration),
    OnDemand,
}

impl Terms {
    pub(super) fn asked(source: &Source) -> Self {
        match source {
            Source::Reservation(binding) => Self::Reservation(binding.path.clone()),
            Source::Spot | Source::Preemptible => Self::Spot,
            Source::FlexStart { max_run, .. } => Self::FlexStart(max_run.unwrap_or_default()),
            Source::OnDemand | Source::AnyReservation => Self::OnDemand,
        }
    }

    pub(super) fn in_template(properties: &InstanceProperties, project: &Project) -> Self {
        let scheduling = &properties.scheduling;
        let seconds = scheduling.max_run_duration.as_ref().map_or(0, |run| run.seconds.count());
        match ReservationPath::in_affinity(properties.reservation_affinity.as_ref()) {
            _ if scheduling.preemptible || scheduling.provisioning_model == ProvisioningModel::Spot => Self::Spot,
            _ if scheduling.provisioning_model == ProvisioningModel::FlexStart => {
                Self::FlexStart(SignedDuration::from_secs(seconds.into()))
            }
            Some(path) => Self::Reservation(path.seen_from(project)),
            None => Self::OnDemand,
        }
    }

    pub(super) fn path(&self) -> Option<&ReservationPath> {
        if let Self::Reservation(path) = self { Some(path) } else { None }
    }

    pub(super) fn max_run(&self) -> Option<SignedDuration> {
        if let Self::FlexStart(run) = self { Some(*run) } else { None }
    }

    pub(super) fn capacity_type(&self) -> CapacityType {
        match self {
            Self::Reservation(_) => CapacityType::Reservation,
            Self::Spot => CapacityType::Spot,
            Self::FlexStart(_) => CapacityType::FlexStart,
            Self::OnDemand => CapacityType::OnDemand,
        }
    }

    /// Whether VMs bought like this are what `source` asks for. Under `placement`, any sub-block that it allows is.
    pub(super) fn satisfy(&self, source: &Source) -> bool {
        match (self, source.binding()) {
            (Self::Reservation(path), Some(binding)) => binding.allows(path),
            _ => *self == Self::asked(source),
        }
    }
}

impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reservation(path) => write!(f, "reservation {path}"),
            Self::Spot => f.write_str("spot"),
            Self::FlexStart(run) => write!(f, "flexStart for {}", Duration(*run)),
            Self::OnDemand => f.write_str("onDemand"),
        }
    }
}

#[derive(Clone)]
pub(super) struct Offer {
    /// The VM that the spec describes, in this choice's region.
    pub(super) machine: InstanceProperties,
    /// The zones of a regional group: the reservation's, or else the spec's.
    pub(super) zones: Vec<Zone>,
    pub(super) supply: Option<Supply>,
    /// All that can be checked before a request, except room.
    pub(super) preflight: Result<(), Blocker>,
}

impl Offer {
    pub(super) fn observe(input: &Input<TpuSlice>, goal: &Goal, choice: &Choice, ctx: &Context) -> Result<Self, Halt> {
        let mut offer = Self {
            machine: template::machine(goal, &choice.region),
            zones: choice.zones.clone(),
            supply: None,
            preflight: choice.source.as_ref().map(drop).map_err(Blocker::clone),
        };
        let Some(binding) = choice.source.as_ref().ok().and_then(Source::binding) else { return Ok(offer) };
        match Halt::tolerate(zone_for(binding, choice, &goal.project, ctx))? {
            Ok(Some(zone)) => {
                let supply = Supply::observe(binding, &goal.project, &zone, ctx)?;
                offer.preflight = preflight(input, &supply, &goal.shape);
                (offer.zones, offer.supply) = (vec![zone], Some(supply));
            }
            Ok(None) => {}
            Err(blocker) => offer.preflight = Err(blocker),
        }
        Ok(offer)
    }
}

/// The terms of a replica's next group: on the place that it has been given, or else where its present group is.
pub(super) fn terms_for_new_group(
    choice: &Choice,
    pending: Option<&PendingReplica>,
    live: Option<&Terms>,
) -> Result<Terms, Blocker> {
    let source = choice.source.as_ref().map_err(Blocker::clone)?;
    let present = live.filter(|terms| terms.satisfy(source)).cloned();
    Ok(pending
        .and_then(PendingReplica::path)
        .map(Terms::Reservation)
        .or(present)
        .unwrap_or_else(|| Terms::asked(source)))
}

pub(super) fn preflight(input: &Input<TpuSlice>, supply: &Supply, shape: &Shape) -> Result<(), Blocker> {
    let ended = input.state().ends.get(&supply.id).filter(|end| **end <= input.now);
    supply.preflight(shape, 0, Api::ComputeEngine, input.now).map_err(|blocker| match ended {
        Some(end) if blocker.cause == Cause::ReservationNotFound => {
            Blocker::new(Cause::ReservationExpired, format!("{} ended at {end}", supply.id.name()))
        }
        _ => blocker,
    })
}

/// The zone in which a choice uses its reservation. `None` where a regional choice may not find out.
fn zone_for(binding: &Binding, choice: &Choice, project: &Project, ctx: &Context) -> Result<Option<Zone>, Halt> {
    if let (Some(zone), _) | (None, [zone]) = (choice.scope.zone(), choice.zones.as_slice()) {
        return Ok(Some(zone.clone()));
    }
    let found = match &binding.referenced {
        Some(referenced) => vec![referenced.zone.clone()],
        None if ctx.cache().is_offline() => return Ok(None),
        None => match zones_with(&binding.path, project, ctx) {
            Err(Halt::Unobserved(blocker)) if blocker.cause == Cause::PermissionDenied => return Ok(None),
            other => other?,
        },
    };
    let allowed =
        |zone: &&Zone| zone.region() == choice.region && (choice.zones.is_empty() || choice.zones.contains(zone));
    let (name, region) = (&binding.path.name, &choice.region);
    match (found.iter().find(allowed), found.first()) {
        (Some(zone), _) => Ok(Some(zone.clone())),
        (None, Some(zone)) => {
            let message = format!("{name} is in {zone}, which is not among the slice's zones in {region}");
            Err(Blocker::new(Cause::ReservationWrongZone, message).into())
        }
        (None, None) => {
            Err(Blocker::new(Cause::ReservationNotFound, format!("{region} has no reservation {name}")).into())
        }
    }
}

/// The zones that have a reservation of this name, or else a request for one.
fn zones_with(path: &ReservationPath, project: &Project, ctx: &Context) -> Result<Vec<Zone>, Halt> {
    let everywhere = |kind| Collection::everywhere(path.owner_or(project), kind);
    let reservations = ctx.list::<Reservation>(&everywhere(ResourceKind::Reservation))?;
    let mut links: Vec<_> = reservations.into_iter().filter(|it| it.name == path.name).map(|it| it.self_link).collect();
    if links.is_empty() {
        let delivers = |it: &FutureReservation| {
            let made = it.status.auto_created_reservations.iter().map(|link| last_segment(link));
            made.chain([it.reservation_name.as_str()]).any(|name| name == path.name)
        };
        let requests = Halt::tolerate(ctx.list::<FutureReservation>(&everywhere(ResourceKind::FutureReservation)))?;
        links.extend(requests.unwrap_or_default().into_iter().filter(delivers).map(|it| it.self_link));
    }
    Ok(links.iter().filter_map(|link| ResourceId::from_link(link)?.scope().zone().cloned()).collect())
}
