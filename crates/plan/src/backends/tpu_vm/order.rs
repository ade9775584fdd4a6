//! A build that could be asked for, and whether anything stands in its way.

use jiff::Timestamp;
use slicekeeper_api::{Cause, Moment, TpuNode};
use slicekeeper_wire::compute::{DeploymentType, ReservationMode};
use slicekeeper_wire::tpu::{RuntimeVersion, TensorflowVersion};
use slicekeeper_wire::{Collection, Project, ResourceId, last_segment};

use super::build::{Build, Purchase};
use super::health::deadline_passed;
use super::node::{Live, nodes_of};
use crate::capacity::{Supply, project_number};
use crate::catalog::Shape;
use crate::model::{Blocker, Halt};
use crate::reconcile::{Context, Input};

const MOST_VERSIONS_NAMED: usize = 24;

pub struct Order {
    pub(super) id: ResourceId,
    pub(super) build: Build,
    pub(super) shape: Shape,
    /// The reservation as a request names it.
    pub(super) reservation_link: String,
    pub(super) reservation_bound: bool,
}

impl Order {
    pub(super) fn new(
        input: &Input<TpuNode>,
        name: &str,
        build: Build,
        supply: Option<&Supply>,
        ctx: &Context,
    ) -> Result<Self, Halt> {
        let is_bound = input.object.spec.reservation_bound.unwrap_or(supply.is_some_and(is_bound));
        Ok(Self {
            id: build.id(&input.project, name),
            shape: build.shape()?,
            reservation_link: reservation_link(&input.project, &build, ctx)?,
            reservation_bound: build.purchase.is_reserved() && !build.legacy && is_bound,
            build,
        })
    }

    pub(super) fn check_deadline(&self, now: Timestamp) -> Result<(), Blocker> {
        match self.build.terms.valid_until {
            Some(Moment::At(until)) if until <= now => Err(deadline_passed(until)),
            _ => Ok(()),
        }
    }

    pub(super) fn version(&self) -> &str {
        self.build.version.as_deref().or(self.shape.default_runtime_version()).unwrap_or_default()
    }
}

/// A reservation does not say that it was bought in calendar mode, but its request does.
fn is_bound(supply: &Supply) -> bool {
    supply.binding.referenced.as_ref().is_some_and(|object| object.calendar)
        || supply.request().is_some_and(|request| request.reservation_mode == ReservationMode::Calendar)
        || supply.reservation().is_some_and(|reservation| reservation.deployment_type == DeploymentType::Dense)
}

fn reservation_link(project: &Project, build: &Build, ctx: &Context) -> Result<String, Halt> {
    let (owner, name) = match &build.purchase {
        // gcloud spells the project of a direct node's reservation as its number.
        Purchase::Reservation(None, name) if build.queue.is_none() => (project_number(project, ctx)?, name.as_str()),
        Purchase::Reservation(owner, name) => (owner.clone(), name.as_str()),
        Purchase::AnyReservation(owner) if build.queue.is_some() => (owner.clone(), "-"),
        _ => return Ok(String::new()),
    };
    Ok(format!("projects/{}/locations/{}/reservations/{name}", owner.as_ref().unwrap_or(project), build.zone))
}

/// What has to hold for a build that has never run. `live` is what it would replace.
pub(super) fn check_new(order: &Order, live: Option<&Live>, ctx: &Context) -> Result<Result<(), Blocker>, Halt> {
    let is_replaced = |name: &str| live.is_some_and(|live| live.details.nodes.iter().any(|node| node.name == name));
    let taken = nodes_of(order.id.project(), &order.build, ctx)?.into_iter().find(|node| !is_replaced(&node.name));
    Ok(match taken {
        // One that a request of this name made is ours, and on its way out.
        Some(node) if last_segment(&node.queued_resource) != order.id.name() => {
            Err(Blocker::new(Cause::NameConflict, format!("{} already exists", node.name))
                .remedy("choose another queued.nodeName"))
        }
        _ => check_version(order, offered_versions(order, ctx)?),
    })
}

/// Empty where they cannot be read, and Google alone decides.
fn offered_versions(order: &Order, ctx: &Context) -> Result<Vec<String>, Halt> {
    let (project, zone) = (order.id.project(), &order.build.zone);
    let versions = if order.build.legacy {
        let all = ctx.list::<TensorflowVersion>(&Collection::tensorflow_versions(project, zone));
        all.map(|all| all.into_iter().map(|it| it.version).collect())
    } else {
        let all = ctx.list::<RuntimeVersion>(&Collection::runtime_versions(project, zone));
        all.map(|all| all.into_iter().map(|it| it.version).collect())
    };
    Ok(Halt::tolerate(versions)?.unwrap_or_default())
}

fn check_version(order: &Order, mut offered: Vec<String>) -> Result<(), Blocker> {
    let wanted = order.version();
    if offered.is_empty() || offered.iter().any(|version| version == wanted) {
        return Ok(());
    }
    offered.sort_by_cached_key(|version| (strsim::levenshtein(version, wanted), version.clone()));
    let more = offered.len().saturating_sub(MOST_VERSIONS_NAMED);
    offered.truncate(MOST_VERSIONS_NAMED);
    offered.extend((more > 0).then(|| format!("and {more} more")));
    let field = if order.build.legacy { "tensorflowVersion" } else { "runtimeVersion" };
    let message = format!("{} does not offer {field} {wanted}; it offers {}", order.build.zone, offered.join(", "));
    Err(Blocker::new(Cause::RuntimeVersionUnavailable, message).remedy(format!("set {field} to one of these")))
}
