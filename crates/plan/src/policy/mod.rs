//! What a namespace may use.
//!
//! A kind lists what it wants, and [`check`] holds that against the `CapacityPolicy` objects. With none, a namespace may
//! use the operator's own project and refer to its own objects. Once any exists, it gets only what they grant.

mod grants;
mod limits;
pub(crate) mod references;

use slicekeeper_api::{CapacityType, Cause, PolicyAction};
use slicekeeper_wire::{Project, ResourceId};

pub use grants::Grants;
pub use limits::{Amount, Usage};

use crate::reconcile::{Blocker, Cache, ClaimIndex, Entry, Input, ObjectKey, Reconciler};

const NO_POLICY: &str = "ask an admin for a CapacityPolicy that grants it";

/// Something that an object needs leave for.
#[derive(Clone, Debug, PartialEq)]
pub enum RequiredGrant {
    /// For a kind that has no project of its own.
    Project(Project),
    Cluster(ResourceId),
    Reservation {
        owner: Project,
        name: String,
    },
    /// A reference to an object, which may be in another namespace.
    Reference(ObjectKey),
    CapacityType(CapacityType),
    /// An email address, or `default`.
    ServiceAccount(String),
    /// A network or subnetwork, as a name or a path.
    Network(String),
    Action(PolicyAction),
    Chips(Amount),
    ChipHours(Amount),
    /// A [reference](references) that no policy can grant, or that could not be checked.
    Refused(Blocker),
}

pub(crate) fn check<K: Reconciler>(
    input: &Input<K>,
    required_grants: &[RequiredGrant],
    cache: &dyn Cache,
    claim_index: &dyn ClaimIndex,
) -> Result<(), Blocker> {
    check_project(input, cache)?;
    for want in required_grants {
        match want {
            RequiredGrant::Project(project) => check_use_of(project, input, cache)?,
            RequiredGrant::Refused(blocker) => return Err(blocker.clone()),
            _ => {}
        }
    }
    let namespace = &input.key.namespace;
    match Grants::of(namespace, cache) {
        _ if cache.is_offline() => Ok(()),
        Some(grants) => {
            required_grants.iter().try_for_each(|want| grants.check(want, &input.project))?;
            limits::check(input, &grants, claim_index)
        }
        None => match required_grants.iter().find_map(|want| foreign_reference(want, namespace)) {
            Some(object) => {
                Err(denial(format!("a reference to {object}, in another namespace, needs a CapacityPolicy"))
                    .remedy(NO_POLICY))
            }
            None => Ok(()),
        },
    }
}

pub(crate) fn check_project<K: Reconciler>(input: &Input<K>, cache: &dyn Cache) -> Result<(), Blocker> {
    if K::ACTS_ONCE { Ok(()) } else { check_use_of(&input.project, input, cache) }
}

fn check_use_of<K: Reconciler>(project: &Project, input: &Input<K>, cache: &dyn Cache) -> Result<(), Blocker> {
    // An object that took the operator's project stays there when the operator's flag changes.
    let admitted = input.object.reported_project() == Some(project.as_str());
    let defaulted = admitted && input.object.cloud().is_none_or(|cloud| cloud.project.is_none());
    match Grants::of(&input.key.namespace, cache) {
        _ if cache.is_offline() => Ok(()),
        Some(grants) => grants.check_project(project),
        None if input.installation.require_policy => {
            Err(denial("the operator runs with --require-policy and no CapacityPolicy exists").remedy(NO_POLICY))
        }
        None if *project == input.installation.project || defaulted => Ok(()),
        None => Err(denial(format!("project {project} is not the operator's own, so it needs a CapacityPolicy"))
            .remedy(NO_POLICY)),
    }
}

/// The entry that counts these wants against the namespace's limits.
pub(crate) fn usage(required_grants: &[RequiredGrant]) -> Option<Entry> {
    let usage = required_grants.iter().fold(Usage::default(), |usage, want| match want {
        RequiredGrant::Chips(chips) => Usage { chips: usage.chips + *chips, ..usage },
        RequiredGrant::ChipHours(hours) => Usage { chip_hours: usage.chip_hours + *hours, ..usage },
        _ => usage,
    });
    (usage != Usage::default()).then_some(Entry::Uses(usage))
}

fn foreign_reference<'a>(want: &'a RequiredGrant, namespace: &str) -> Option<&'a ObjectKey> {
    match want {
        RequiredGrant::Reference(object) if object.namespace != namespace => Some(object),
        _ => None,
    }
}

fn denial(message: impl Into<String>) -> Blocker {
    Blocker::new(Cause::PolicyDenied, message)
}
