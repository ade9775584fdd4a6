//! What is to be said of pools alone.

use std::collections::BTreeSet;

use slicekeeper_api::{ConditionType, ReservedNodePool, UpdatePolicy, names};

use super::pool::{Drift, Live};
use super::{caps, status};
use crate::cluster::NODE_POOL_LABEL;
use crate::model::{Condition, Outcome};
use crate::reconcile::{Decision, Input};
use crate::replica::{Goal, Observed, Overview, Replica};

pub(super) fn add(
    input: &Input<ReservedNodePool>,
    goal: &Goal<ReservedNodePool>,
    observed: &Observed<ReservedNodePool>,
    decision: &mut Decision<ReservedNodePool>,
) {
    let wanted = || observed.replicas.iter().filter_map(Replica::hardware);
    if let Outcome::Ready(message) = &mut decision.outcome {
        let accelerator =
            Vec::from_iter(wanted().map(|it| it.shape.accelerator()).collect::<BTreeSet<_>>()).join(" or ");
        *message = match goal.replicas {
            0 => "scaled to 0 pools".to_owned(),
            1 => format!("the pool is ready for {accelerator} pods"),
            replicas => format!("{replicas} pools are ready for {accelerator} pods"),
        };
    }
    if let Some((reason, message)) = observed.replicas.iter().find_map(|replica| drift(goal, replica)) {
        decision.conditions.push(Condition::fails(ConditionType::UpToDate, "Drifted", &message));
        decision.conditions.push(Condition::holds(ConditionType::Drifted, reason, message).warning());
    }
    let status = status::of(input, goal, observed, Overview::default());
    decision
        .conditions
        .extend(coverage(goal, observed, status.max_nodes.unwrap_or(0)).into_iter().chain(caps::condition(observed)));

    let (shape, warnings) = (&goal.first.shape, &mut decision.warnings);
    if observed.replicas.iter().any(|replica| replica.pending.is_some())
        && shape.all_capacity().is_some_and(|mode| !mode.on_gke)
    {
        warnings.push(format!("Google does not list All Capacity mode on GKE for {}", shape.accelerator()));
    }
    if let Some(unread) = wanted().find_map(|live| live.details.groups.unread.as_ref()) {
        warnings.push(format!("the nodes cannot be counted ({}), so status.nodeCount may be too low", unread.cause));
    }
    let surges =
        |live: &&Live| live.terms.path().is_some() && live.details.pool.upgrade_settings.max_surge.unwrap_or(0) > 0;
    if let Some(name) = wanted().find(surges).map(|live| live.id.name()) {
        warnings.push(format!(
            "pool {name} upgrades with surge nodes, which fails on a full reservation; set its maxSurge to 0"
        ));
    }
    if !status.node_selector.contains_key(names::POOL_LABEL) && !status.node_selector.contains_key(NODE_POOL_LABEL) {
        warnings.push(
            "the adopted pools share no label of their own, so status.nodeSelector also fits look-alike pools"
                .to_owned(),
        );
    }
}

fn drift(goal: &Goal<ReservedNodePool>, replica: &Replica<ReservedNodePool>) -> Option<(&'static str, String)> {
    let live = replica.hardware()?;
    let remedy = match (live.details.drift?, goal.update_policy) {
        (Drift::LostAffinity, UpdatePolicy::Replace) => "it is rebuilt",
        (Drift::LostAffinity, UpdatePolicy::WhenEmpty) => "set slicekeeper.dev/rebuild-at, or updatePolicy: Replace",
        (Drift::Other, _) => "make the spec match, or set slicekeeper.dev/rebuild-at",
    };
    let (reason, problem) = match live.details.drift? {
        Drift::LostAffinity => ("AffinityMissing", "has no reservation affinity, so its nodes are not reserved ones"),
        Drift::Other => ("ChangedElsewhere", "is not as it was made"),
    };
    Some((reason, format!("pool {} {problem}: {}; {remedy}", live.id.name(), replica.differences)))
}

fn coverage(goal: &Goal<ReservedNodePool>, observed: &Observed<ReservedNodePool>, max_nodes: u32) -> Option<Condition> {
    let supply = observed.candidates.first().filter(|it| it.preflight.is_ok())?.supply.as_ref()?;
    let (stock, name) = (supply.stock()?, supply.id.name());
    let nodes = max_nodes.saturating_mul(goal.replicas as u32);
    let needed = stock.either(nodes.saturating_mul(goal.first.shape.chips_per_host()), nodes);
    let message = format!("the maximum needs {}, and {name} holds {}", stock.show(needed), stock.total);
    Some(if needed <= stock.total {
        Condition::holds(ConditionType::CoversMaximum, "Covered", message)
    } else {
        Condition::fails(
            ConditionType::CoversMaximum,
            "ReservationTooSmall",
            format!("{message}; lower maxNodes or replicas"),
        )
        .warning()
    })
}
