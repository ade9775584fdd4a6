//! How hardware that exists was bought.

use std::fmt;

use jiff::SignedDuration;
use slicekeeper_api::{CapacityType, Duration};
use slicekeeper_wire::Project;
use slicekeeper_wire::compute::{InstanceProperties, ProvisioningModel};

use super::source::Source;
use crate::cloud::ReservationPath;
use crate::model::Blocker;
use crate::policy::RequiredGrant;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Terms {
    /// In its shortest spelling.
    Reservation(ReservationPath),
    Spot,
    /// Zero where the length of a run is left to Google.
    FlexStart(SignedDuration),
    OnDemand,
    AnyReservation,
    Preemptible,
}

impl Terms {
    pub(crate) fn asked(source: &Source) -> Self {
        match source {
            Source::Reservation(binding) => Self::Reservation(binding.path.clone()),
            Source::Spot => Self::Spot,
            Source::FlexStart { max_run, .. } => Self::FlexStart(max_run.unwrap_or_default()),
            Source::OnDemand => Self::OnDemand,
            Source::AnyReservation => Self::AnyReservation,
            Source::Preemptible => Self::Preemptible,
        }
    }

    pub(crate) fn in_template(properties: &InstanceProperties, project: &Project) -> Self {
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

    pub(crate) fn path(&self) -> Option<&ReservationPath> {
        if let Self::Reservation(path) = self { Some(path) } else { None }
    }

    pub(crate) fn max_run(&self) -> Option<SignedDuration> {
        if let Self::FlexStart(run) = self { Some(*run) } else { None }
    }

    pub(crate) fn capacity_type(&self) -> CapacityType {
        match self {
            Self::Reservation(_) => CapacityType::Reservation,
            Self::Spot => CapacityType::Spot,
            Self::FlexStart(_) => CapacityType::FlexStart,
            Self::OnDemand => CapacityType::OnDemand,
            Self::AnyReservation => CapacityType::AnyReservation,
            Self::Preemptible => CapacityType::Preemptible,
        }
    }

    /// Whether hardware bought like this is what `source` asks for. Under `placement`, any sub-block that it allows is.
    pub(crate) fn satisfy(&self, source: &Source) -> bool {
        match (self, source.binding()) {
            (Self::Reservation(path), Some(binding)) => binding.allows(path),
            _ => *self == Self::asked(source),
        }
    }

    /// Google blames a reservation for a plain stockout too.
    pub(crate) fn explain(&self, failure: Blocker) -> Blocker {
        if matches!(self, Self::Reservation(_) | Self::AnyReservation) {
            failure
        } else {
            failure.without_reservation()
        }
    }

    pub(crate) fn required_grants(&self, project: &Project) -> impl Iterator<Item = RequiredGrant> + use<> {
        let named = |path: &ReservationPath| RequiredGrant::Reservation {
            owner: path.owner_or(project).clone(),
            name: path.name.clone(),
        };
        [RequiredGrant::CapacityType(self.capacity_type())].into_iter().chain(self.path().map(named))
    }
}

impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reservation(path) => write!(f, "reservation {path}"),
            Self::Spot => f.write_str("spot"),
            Self::FlexStart(run) if run.is_zero() => f.write_str("flexStart"),
            Self::FlexStart(run) => write!(f, "flexStart for {}", Duration(*run)),
            Self::OnDemand => f.write_str("onDemand"),
            Self::AnyReservation => f.write_str("anyReservation"),
            Self::Preemptible => f.write_str("preemptible"),
        }
    }
}
