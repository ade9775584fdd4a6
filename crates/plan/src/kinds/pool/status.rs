//! What a pool reports. It describes the pools that exist, and the spec only where there are none yet.

use std::collections::BTreeSet;

use slicekeeper_api::{
    ConditionType, PoolStatus, ReservedNodePool, ReservedNodePoolStatus, Taint, TaintEffect, UpdatePolicy, names,
};
use slicekeeper_wire::gke::{self, NodePool};
use slicekeeper_wire::{Labels, last_segment};

use super::goal::Goal;
use super::observe::{Drift, Live, Observed, Replica};
use super::{PoolInput, requests};
use crate::capacity::blocks::{BoundReplica, Maintenance};
use crate::catalog::Shape;
use crate::cluster::{NODE_POOL_LABEL, PLACEMENT_POLICY_LABEL, QUEUED_TAINT, is_gke_taint};
use crate::consumer::Differences;
use crate::reconcile::{Condition, Decision};

pub(super) fn of(input: &PoolInput, goal: &Goal, observed: &Observed, ready: usize) -> ReservedNodePoolStatus {
    let pools: Vec<_> = observed.owned().map(|(replica, live)| pool_status(replica, live)).collect();
    let first = observed.replicas.iter().find_map(Replica::owned);
    let planned = requests::pool(goal, &input.mark(), None, goal.limits);
    let (pool, shape) = first.map_or((&planned, &goal.shape), |live| (&live.pool, &live.shape));
    let reservation = first.map_or(goal.source.binding().map(|binding| &binding.path), |live| live.bound.as_ref());
    let cluster = &goal.names.cluster;
    ReservedNodePoolStatus {
        project: Some(input.project.to_string()),
        resource_name: Some(goal.names.name.clone()),
        cluster: Some(format!("{}/{}", cluster.scope(), cluster.name())),
        zone: Some(first.and_then(Live::zone).as_ref().unwrap_or(&goal.zone).to_string()),
        shape: Some(shape.into()),
        replicas: pools.len() as u32,
        ready_replicas: ready as u32,
        node_count: pools.iter().map(|pool| pool.node_count).fold(0, u32::saturating_add),
        max_nodes: Some(first.map_or(goal.limits.max, Live::maximum)),
        reservation: reservation.map(|path| path.whole(&input.project)),
        node_selector: node_selector(goal, observed, &planned),
        node_labels: pool.config.labels.clone(),
        taints: taints(pool, shape),
        pools,
        ..ReservedNodePoolStatus::default()
    }
}

fn pool_status(replica: &Replica, live: &Live) -> PoolStatus {
    PoolStatus {
        name: replica.id.name().to_owned(),
        state: live.pool.status.to_string(),
        node_count: live.groups.nodes(),
        block: live.bound.as_ref().and_then(|path| path.block.clone()),
        sub_block: live.bound.as_ref().and_then(|path| path.sub_block.clone()),
        upcoming_maintenance: live
            .bound_replica
            .as_ref()
            .and_then(|it| Maintenance::next(it.sub_blocks()))
            .map(Maintenance::window),
    }
}

/// The labels that the nodes of every replica carry. An adopted pool lacks ours, so GKE's own stands in for it.
fn node_selector(goal: &Goal, observed: &Observed, planned: &NodePool) -> Labels {
    let selector = |pool: &NodePool, shape: &Shape| {
        let mut labels = shape.node_selector();
        let policy = last_segment(&pool.placement_policy.policy_name);
        if shape.is_tpu() && !policy.is_empty() {
            labels.insert(PLACEMENT_POLICY_LABEL.to_owned(), policy.to_owned());
        }
        match pool.config.labels.get(names::POOL_LABEL) {
            Some(name) => labels.insert(names::POOL_LABEL.to_owned(), name.clone()),
            None => labels.insert(NODE_POOL_LABEL.to_owned(), pool.name.clone()),
        };
        labels
    };
    let each = observed.replicas.iter().map(|replica| match replica.site.ours_or_offered() {
        Some(live) => selector(&live.pool, &live.shape),
        None => selector(planned, &goal.shape),
    });
    let common = each.reduce(|mut common, other| {
        common.retain(|key, value| other.get(key) == Some(value));
        common
    });
    common.unwrap_or_else(|| selector(planned, &goal.shape))
}

fn taints(pool: &NodePool, shape: &Shape) -> Vec<Taint> {
    let own = |key: &str, value: &str| Taint {
        key: key.to_owned(),
        value: Some(value.to_owned()),
        effect: TaintEffect::NoSchedule,
    };
    let added = pool.config.taints.iter().filter(|taint| !is_gke_taint(&taint.key)).map(|taint| Taint {
        key: taint.key.clone(),
        value: Some(taint.value.clone()).filter(|value| !value.is_empty()),
        effect: match taint.effect {
            gke::TaintEffect::PreferNoSchedule => TaintEffect::PreferNoSchedule,
            gke::TaintEffect::NoExecute => TaintEffect::NoExecute,
            _ => TaintEffect::NoSchedule,
        },
    });
    let queued = pool.queued_provisioning.enabled.then(|| own(QUEUED_TAINT, "true"));
    [own(shape.taint_key(), "present")].into_iter().chain(queued).chain(added).collect()
}

pub(super) fn ready_message(goal: &Goal, observed: &Observed) -> String {
    let shapes: BTreeSet<_> =
        observed.replicas.iter().filter_map(Replica::owned).map(|it| it.shape.accelerator()).collect();
    let accelerator = Vec::from_iter(shapes).join(" or ");
    match goal.replicas {
        0 => "scaled to 0 pools".to_owned(),
        1 => format!("the pool is ready for {accelerator} pods"),
        replicas => format!("{replicas} pools are ready for {accelerator} pods"),
    }
}

pub(super) fn add_conditions(
    input: &PoolInput,
    goal: &Goal,
    observed: &Observed,
    decision: &mut Decision<ReservedNodePool>,
) {
    let wanted = || observed.replicas.iter().filter_map(|replica| Some((replica.id.name(), replica.owned()?)));
    let mut differences = Differences::default();
    wanted().for_each(|(_, live)| differences.merge(&live.differences));
    if let Some((reason, message)) = wanted().find_map(|(name, live)| drift(goal, name, live)) {
        decision.conditions.push(Condition::fails(ConditionType::UpToDate, "Drifted", &message));
        decision.conditions.push(Condition::holds(ConditionType::Drifted, reason, message).warning());
    }
    decision.conditions.push(differences.condition(goal.update_policy));
    if let Some(supply) = &observed.supply {
        supply.report(&observed.preflight, input.now, decision);
    }
    let bound_replicas = observed.owned().filter_map(|(_, live)| live.bound_replica.as_ref());
    decision.conditions.extend(Maintenance::condition(bound_replicas.flat_map(BoundReplica::sub_blocks)));
    decision.conditions.extend(coverage(goal, observed, decision.status.max_nodes.unwrap_or(0)));

    decision.warnings.clone_from(&goal.warnings);
    let is_all_capacity = observed.replicas.iter().any(|replica| replica.pending.is_some());
    if is_all_capacity && goal.shape.all_capacity().is_some_and(|mode| !mode.on_gke) {
        decision
            .warnings
            .push(format!("Google does not list All Capacity mode on GKE for {}", goal.shape.accelerator()));
    }
    decision.warnings.extend(
        wanted().find_map(|(_, live)| live.groups.unread.as_ref()).map(|blocker| {
            format!("the nodes cannot be counted ({}), so status.nodeCount may be too low", blocker.cause)
        }),
    );
    let surges = |live: &Live| live.bound.is_some() && live.pool.upgrade_settings.max_surge.unwrap_or(0) > 0;
    decision.warnings.extend(wanted().find(|(_, live)| surges(live)).map(|(name, _)| {
        format!("pool {name} upgrades with surge nodes, which fails on a full reservation; set its maxSurge to 0")
    }));
    let selector = &decision.status.node_selector;
    if !selector.contains_key(names::POOL_LABEL) && !selector.contains_key(NODE_POOL_LABEL) {
        let warning =
            "the adopted pools share no label of their own, so status.nodeSelector also fits look-alike pools";
        decision.warnings.push(warning.to_owned());
    }
}

fn drift(goal: &Goal, name: &str, live: &Live) -> Option<(&'static str, String)> {
    let remedy = match (live.drift?, goal.update_policy) {
        (Drift::LostAffinity, UpdatePolicy::Replace) => "it is rebuilt",
        (Drift::LostAffinity, UpdatePolicy::WhenEmpty) => "set updatePolicy: Replace, or scale to 0 and back",
        (Drift::Other, _) => "make the spec match, or scale to 0 and back",
    };
    let (reason, problem) = match live.drift? {
        Drift::LostAffinity => ("AffinityMissing", "has no reservation affinity, so its nodes are not reserved ones"),
        Drift::Other => ("ChangedElsewhere", "is not as it was made"),
    };
    Some((reason, format!("pool {name} {problem}: {}; {remedy}", live.differences)))
}

fn coverage(goal: &Goal, observed: &Observed, max_nodes: u32) -> Option<Condition> {
    let supply = observed.supply.as_ref().filter(|_| observed.preflight.is_ok())?;
    let (stock, name) = (supply.stock()?, supply.id.name());
    let nodes = max_nodes.saturating_mul(goal.replicas as u32);
    let needed = stock.either(nodes.saturating_mul(goal.shape.chips_per_host()), nodes);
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
