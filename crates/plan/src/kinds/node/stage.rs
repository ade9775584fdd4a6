//! Where a node or a queued resource is in its life, from the many states that Google reports.

use jiff::Timestamp;
use slicekeeper_api::Cause;
use slicekeeper_wire::ResourceId;
use slicekeeper_wire::tpu::{NodeHealth, NodeState, QueuedResource, QueuedState, StateInitiator, TpuNode};

use super::build::{Build, Purchase};
use super::live::window;
use crate::reconcile::Blocker;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Stage {
    /// In Google's queue, with no hardware.
    Waiting(Blocker),
    /// The request ended without hardware.
    Failed(Blocker),
    Arriving(String),
    Running,
    /// It has its hardware and cannot be used. Google or a person may bring it back, so it is never rebuilt.
    Ailing(Blocker),
    /// Its hardware is gone for good, and what is left holds quota.
    Lost(Blocker),
    /// Neither usable nor absent.
    Leaving(String),
}

pub(super) fn node_stage(name: &str, node: &TpuNode, purchase: &Purchase) -> Stage {
    let is = format!("node {name} is {}", node.state);
    let fault = |cause, message: &str| {
        let blocker = Blocker::new(cause, message);
        let described = (!node.health_description.is_empty()).then_some(("Health", node.health_description.as_str()));
        let symptoms = node.symptoms.iter().map(|symptom| (symptom.symptom_type.as_str(), symptom.details.as_str()));
        let reports = described.into_iter().chain(symptoms);
        reports.fold(blocker, |blocker, (reason, text)| blocker.evidence(format_args!("node {name}"), reason, text))
    };
    let ailing = |cause, message: &str, remedy| Stage::Ailing(fault(cause, message).remedy(remedy));
    let preemptible = matches!(purchase, Purchase::Spot | Purchase::Preemptible);
    match &node.state {
        NodeState::Ready => match node.health {
            NodeHealth::UnhealthyMaintenance => {
                Stage::Ailing(fault(Cause::UnderMaintenance, &format!("node {name} is under maintenance")))
            }
            NodeHealth::Timeout | NodeHealth::UnhealthyTensorflow => ailing(
                Cause::SliceFailed,
                &format!("the health of node {name} is {}", node.health),
                "look at its workers; to have it replaced, delete the node with gcloud",
            ),
            // Google leaves the health out until it has a verdict.
            NodeHealth::Healthy | NodeHealth::Unspecified | NodeHealth::Other(_) => Stage::Running,
        },
        NodeState::Creating | NodeState::Unspecified => Stage::Arriving(format!("node {name} is being created")),
        NodeState::Deleting => Stage::Leaving(is),
        NodeState::Preempted => Stage::Lost(fault(Cause::Preempted, &is)),
        NodeState::Terminated | NodeState::Hidden if preemptible => Stage::Lost(fault(Cause::Preempted, &is)),
        NodeState::Terminated => Stage::Lost(fault(Cause::SliceFailed, &is)),
        NodeState::Stopped | NodeState::Stopping => {
            ailing(Cause::Stopped, &is, "start it with `gcloud compute tpus tpu-vm start`; its disk is kept until then")
        }
        NodeState::Repairing | NodeState::Restarting | NodeState::Reimaging | NodeState::Starting => {
            ailing(Cause::UnderMaintenance, &is, "wait for Google to bring it back")
        }
        NodeState::Hiding | NodeState::Hidden | NodeState::Unhiding | NodeState::Other(_) => {
            ailing(Cause::Unknown, &is, "wait, or delete the node with gcloud to have it replaced")
        }
    }
}

/// The nodes of one request stand and fall together, so the worst speaks for all.
pub(super) fn active_stage(id: &ResourceId, build: &Build, nodes: &[TpuNode], ran: bool) -> Stage {
    let missing = (nodes.len() < build.node_count() as usize).then(|| match ran {
        true => Stage::Lost(Blocker::new(Cause::NotFound, format!("a node of {} has been deleted", id.name()))),
        false => Stage::Arriving(format!("{} is ACTIVE, and its nodes are on their way", id.name())),
    });
    let stages = nodes.iter().map(|node| node_stage(slicekeeper_wire::last_segment(&node.name), node, &build.purchase));
    let worst = stages.chain(missing).min_by_key(|stage| match stage {
        Stage::Leaving(_) => 0,
        Stage::Lost(_) | Stage::Failed(_) => 1,
        Stage::Ailing(_) => 2,
        Stage::Arriving(_) | Stage::Waiting(_) => 3,
        Stage::Running => 4,
    });
    worst.unwrap_or(Stage::Running)
}

pub(super) fn request_stage(id: &ResourceId, request: &QueuedResource, purchase: &Purchase, now: Timestamp) -> Stage {
    let (name, status) = (id.name(), &request.state);
    let is = format!("queued resource {name} is {}", status.state);
    let [after, until] = window(request);
    match &status.state {
        QueuedState::Accepted | QueuedState::WaitingForResources => {
            Stage::Waiting(match after.filter(|after| *after > now) {
                Some(after) => {
                    Blocker::new(Cause::Queued, format!("queued resource {name} starts no earlier than {after}"))
                        .remedy("wait, or change queued.validAfter")
                }
                None if status.state == QueuedState::Accepted => {
                    Blocker::new(Cause::Queued, is).remedy("wait for Google")
                }
                None if purchase.is_reserved() => Blocker::new(Cause::ReservationExhausted, is),
                None => Blocker::new(Cause::Stockout, is).remedy("wait in Google's queue, or try another zone"),
            })
        }
        QueuedState::Failed => {
            let error = status.failed_data.error.as_ref().map(|error| error.api_error());
            let failure = match &error {
                Some(error) => purchase.explain(Blocker::from_google(&is, id, error)),
                None => Blocker::new(Cause::Unknown, is),
            };
            match until.filter(|until| *until <= now && !failure.cause.needs_edit()) {
                Some(until) => Stage::Failed(Blocker { evidence: failure.evidence, ..deadline_passed(until) }),
                None => Stage::Failed(failure),
            }
        }
        QueuedState::Suspended => Stage::Lost(match (&status.state_initiator, purchase) {
            (StateInitiator::User, _) => Blocker::new(Cause::NotFound, format!("{is}: someone deleted its nodes")),
            (_, Purchase::Spot | Purchase::Preemptible) => Blocker::new(Cause::Preempted, is),
            _ => Blocker::new(Cause::SliceFailed, format!("{is}: Google deleted its nodes")),
        }),
        QueuedState::Suspending | QueuedState::Deleting => Stage::Leaving(is),
        _ => Stage::Arriving(is),
    }
}

pub(super) fn deadline_passed(until: Timestamp) -> Blocker {
    Blocker::new(Cause::DeadlinePassed, format!("queued.validUntil passed at {until}, so nothing more is asked for"))
        .remedy("change queued.validUntil, or remove it")
}
