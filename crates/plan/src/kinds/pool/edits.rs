//! What GKE changes in a live pool: labels, taints, tags and limits. None of these requests can carry the reservation
//! affinity, so none can lose it.

use std::collections::BTreeSet;

use slicekeeper_api::ReservedNodePoolSpec;
use slicekeeper_wire::gke::{NodePool, NodePoolUpdate, Taint};

use super::goal::{Goal, Limits};
use super::observe::Live;
use super::state::State;
use super::{compare, requests};
use crate::cluster::is_gke_taint;

/// The lists that have to change. GKE replaces each whole, so what others added to it is sent back.
pub(super) fn update(goal: &Goal, live: &Live, state: &State) -> NodePoolUpdate {
    let config = &live.pool.config;
    let mut labels = config.labels.clone();
    labels.retain(|key, _| !state.labels.contains(key));
    labels.extend(if live.made { requests::labels(goal) } else { goal.node.labels.clone() });

    let live_taints: Vec<Taint> = config.taints.iter().filter(|taint| !is_gke_taint(&taint.key)).cloned().collect();
    let mut taints = requests::taints(goal);
    let is_ours = |key: &String| state.taints.contains(key) || goal.node.taints.iter().any(|it| it.key == *key);
    taints.extend(live_taints.iter().filter(|taint| !is_ours(&taint.key)).cloned());

    let mut tags = goal.node.tags.clone();
    tags.extend(config.tags.iter().filter(|tag| !state.tags.contains(*tag) && !goal.node.tags.contains(tag)).cloned());
    // GKE re-creates the nodes for a change of their cloud labels, so a lost mark waits for the pool to be empty.
    let marks = (!live.lost_labels.is_empty() && live.groups.is_empty()).then(|| live.lost_labels.clone());
    NodePoolUpdate {
        resource_labels: marks.map(|marks| config.resource_labels.clone().into_iter().chain(marks).collect()),
        labels: (labels != config.labels).then_some(labels),
        taints: (!same_items(&taints, &live_taints)).then_some(taints),
        tags: (!same_items(&tags, &config.tags)).then_some(tags),
        ..NodePoolUpdate::default()
    }
}

/// The spec fields that an update applies.
pub(super) fn fields(update: &NodePoolUpdate) -> Vec<&'static str> {
    let changed = [
        ("node.labels", update.labels.is_some()),
        ("the ownership mark", update.resource_labels.is_some()),
        ("node.taints", update.taints.is_some()),
        ("node.tags", update.tags.is_some()),
    ];
    changed.into_iter().filter_map(|(field, changed)| changed.then_some(field)).collect()
}

fn same_items<T: PartialEq>(ours: &[T], theirs: &[T]) -> bool {
    ours.iter().all(|item| theirs.contains(item)) && theirs.iter().all(|item| ours.contains(item))
}

/// Notes the spec's keys, and forgets an earlier one once no pool has it.
pub(super) fn remember(goal: &Goal, pools: &[&NodePool], state: &mut State) {
    let keep = |keys: &mut BTreeSet<String>, has: &dyn Fn(&NodePool, &String) -> bool| {
        keys.retain(|key| pools.iter().any(|pool| has(pool, key)));
    };
    keep(&mut state.labels, &|pool, key| pool.config.labels.contains_key(key));
    keep(&mut state.taints, &|pool, key| pool.config.taints.iter().any(|taint| taint.key == *key));
    keep(&mut state.tags, &|pool, tag| pool.config.tags.contains(tag));
    state.labels.extend(goal.node.labels.keys().cloned());
    state.taints.extend(goal.node.taints.iter().map(|taint| taint.key.clone()));
    state.tags.extend(goal.node.tags.iter().cloned());
}

/// `None` where the autoscaler is off.
pub(super) fn live_limits(pool: &NodePool) -> Option<Limits> {
    let scaling = &pool.autoscaling;
    let either = |zonal: Option<u32>, total: Option<u32>| zonal.max(total).unwrap_or(0);
    scaling.enabled.then(|| Limits {
        min: either(scaling.min_node_count, scaling.total_min_node_count),
        max: either(scaling.max_node_count, scaling.total_max_node_count),
    })
}

/// The limits that a live pool should have. An adopted pool keeps those that the spec leaves out, and one that waits to
/// be rebuilt as other hardware keeps both.
pub(super) fn wanted_limits(spec: &ReservedNodePoolSpec, goal: &Goal, live: &Live) -> Option<Limits> {
    let current = live_limits(&live.pool);
    match (current, spec.min_nodes, spec.max_nodes) {
        _ if compare::is_other_hardware(&live.differences) => current,
        _ if live.made => Some(goal.limits),
        (_, None, None) => current,
        (Some(current), Some(min), None) => Some(Limits { min, max: current.max.max(min) }),
        (Some(current), None, Some(max)) => Some(Limits { min: current.min.min(max), max }),
        _ => Some(goal.limits),
    }
}
