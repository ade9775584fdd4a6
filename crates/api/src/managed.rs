//! What the namespaced kinds have in common, so that one driver serves them all.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::status::lenient;
use crate::*;

/// The kinds of the API.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    EnumIter,
    IntoStaticStr,
)]
pub enum Kind {
    CapacityReservation,
    TpuSlice,
    ReservedNodePool,
    TpuNode,
    ReservationMaintenance,
    FaultyHostReport,
    CapacityPolicy,
}

/// A kind that the operator reconciles and reports on.
pub trait Managed:
    kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    type Status: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static;

    const KIND: Kind;

    fn status(&self) -> Option<&Self::Status>;

    fn summary(&self) -> Option<&Summary>;

    fn summary_mut(status: &mut Self::Status) -> &mut Summary;

    /// `None` for the one-shot kinds, which own nothing in Google Cloud.
    fn cloud(&self) -> Option<&CloudSpec>;

    /// Whether the user asked that nothing be changed for now.
    fn suspended(&self) -> bool;
}

/// Implements [`Managed`] for a kind, and lenient reading for its status. The status derives
/// serde with `remote = "Self"`, which leaves the traits themselves to be written here.
macro_rules! managed {
    ($kind:ident, $status:ident) => {
        managed!($kind, $status, |spec| Some(&spec.cloud), spec.cloud.suspend);
    };
    ($kind:ident, $status:ident, one_shot) => {
        managed!($kind, $status, |spec| None, spec.suspend);
    };
    ($kind:ident, $status:ident, |$spec:ident| $cloud:expr, $suspended:expr) => {
        impl Managed for $kind {
            type Status = $status;

            const KIND: Kind = Kind::$kind;

            fn status(&self) -> Option<&$status> {
                self.status.as_ref()
            }

            fn summary(&self) -> Option<&Summary> {
                self.status.as_ref().map(|status| &status.summary)
            }

            fn summary_mut(status: &mut $status) -> &mut Summary {
                &mut status.summary
            }

            #[allow(unused_variables)]
            fn cloud(&self) -> Option<&CloudSpec> {
                let $spec = &self.spec;
                $cloud
            }

            fn suspended(&self) -> bool {
                let $spec = &self.spec;
                $suspended
            }
        }

        impl Serialize for $status {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $status::serialize(self, serializer)
            }
        }

        impl<'de> Deserialize<'de> for $status {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                lenient::fields(deserializer, |value| $status::deserialize(value))
            }
        }
    };
}

managed!(CapacityReservation, CapacityReservationStatus);
managed!(TpuSlice, TpuSliceStatus);
managed!(ReservedNodePool, ReservedNodePoolStatus);
managed!(TpuNode, TpuNodeStatus);
managed!(ReservationMaintenance, ReservationMaintenanceStatus, one_shot);
managed!(FaultyHostReport, FaultyHostReportStatus, one_shot);
