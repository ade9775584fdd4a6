//! Decides which node groups grow for the waiting pods, by packing the pods onto present and imagined nodes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodSpec;

use super::fit::{Resources, obstacle};
use crate::emulator::gke::NodeGroup;

/// A node group, with the room that is left on each of its nodes.
pub(super) struct Bin<'a> {
    pub(super) group: &'a NodeGroup,
    /// The size that the group needs for the pods packed so far.
    pub(super) size: u32,
    backed_off: bool,
    running: Vec<Resources>,
    upcoming: Vec<Resources>,
}

/// What becomes of one waiting pod.
#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    /// A running node of this MIG has room, so the scheduler is about to bind the pod.
    HasRoom(String),
    /// The pod waits for a new node in the group of this MIG.
    Awaits(String),
    /// No group can help: how many groups gave each reason.
    Stuck(BTreeMap<String, u32>),
}

impl<'a> Bin<'a> {
    /// `running` is the room on the group's schedulable nodes.
    pub(super) fn new(group: &'a NodeGroup, running: Vec<Resources>, backed_off: bool) -> Self {
        let promised = if group.failure.is_some() { 0 } else { group.missing() };
        let upcoming = (0..promised).map(|_| Resources::of_node(&group.shape)).collect();
        Self { group, size: group.target, backed_off, running, upcoming }
    }
}

/// Finds room for the pod, growing a bin if it must. A slice grows whole, so the rest of a Job fits beside its first pod.
pub(super) fn pack(pod: &PodSpec, bins: &mut [Bin<'_>]) -> Outcome {
    let wanted = Resources::of_pod(pod);
    let suits = |bin: &&mut Bin<'_>| obstacle(pod, &bin.group.shape).is_none();
    for bin in bins.iter_mut().filter(suits) {
        if place(&wanted, &mut bin.running) {
            return Outcome::HasRoom(bin.group.mig.clone());
        }
    }
    for bin in bins.iter_mut().filter(suits) {
        if place(&wanted, &mut bin.upcoming) {
            return Outcome::Awaits(bin.group.mig.clone());
        }
    }
    let pool_sizes = NodeGroup::pool_sizes(bins.iter().map(|bin| (bin.group, bin.size)));
    let mut reasons = BTreeMap::new();
    for bin in bins {
        let Some(limits) = bin.group.limits else { continue };
        let pool_size = pool_sizes.get(&bin.group.pool).copied().unwrap_or(0);
        let step = bin.group.slice.unwrap_or(1);
        let reason = if bin.size + step > limits.max || pool_size + step > limits.pool_max {
            Some("max node group size reached".to_owned())
        } else if bin.backed_off {
            Some("in backoff after failed scale-up".to_owned())
        } else {
            obstacle(pod, &bin.group.shape)
        };
        if let Some(reason) = reason {
            *reasons.entry(reason).or_default() += 1;
            continue;
        }
        bin.size += step;
        bin.upcoming.extend((0..step).map(|_| Resources::of_node(&bin.group.shape)));
        place(&wanted, &mut bin.upcoming);
        return Outcome::Awaits(bin.group.mig.clone());
    }
    Outcome::Stuck(reasons)
}

/// Grows the bins that are below their own minimum, or whose pool is below its total minimum.
pub(super) fn raise_to_minimum(bins: &mut [Bin<'_>]) {
    let mut pool_sizes = NodeGroup::pool_sizes(bins.iter().map(|bin| (bin.group, bin.size)));
    for bin in bins.iter_mut().filter(|bin| !bin.backed_off) {
        let (Some(limits), Some(pool_size)) = (bin.group.limits, pool_sizes.get_mut(&bin.group.pool)) else { continue };
        let short = limits.min.saturating_sub(bin.size).max(limits.pool_min.saturating_sub(*pool_size));
        let more = short.next_multiple_of(bin.group.slice.unwrap_or(1));
        bin.size += more;
        *pool_size += more;
    }
}

fn place(wanted: &Resources, nodes: &mut [Resources]) -> bool {
    nodes.iter_mut().find(|room| room.lacks(wanted).is_none()).map(|room| room.take(wanted)).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::autoscaler::fixtures::{group, pod_spec};

    fn sizes_after(pods: u32, chips: u32, bins: &mut [Bin<'_>]) -> Vec<u32> {
        for _ in 0..pods {
            pack(&pod_spec(chips, json!({})), bins);
        }
        bins.iter().map(|bin| bin.size).collect()
    }

    fn empty(groups: &[NodeGroup]) -> Vec<Bin<'_>> {
        groups.iter().map(|group| Bin::new(group, Vec::new(), false)).collect()
    }

    #[test]
    fn the_pods_of_one_job_share_one_whole_slice() {
        let groups = [group("a", 4, Some(4)), group("b", 4, Some(4))];
        assert_eq!(sizes_after(1, 4, &mut empty(&groups)), [4, 0]);
        assert_eq!(sizes_after(4, 4, &mut empty(&groups)), [4, 0]);
        assert_eq!(sizes_after(5, 4, &mut empty(&groups)), [4, 4]);
    }

    #[test]
    fn small_pods_share_nodes_and_a_pool_stops_at_its_total_maximum() {
        assert_eq!(sizes_after(3, 2, &mut empty(&[group("a", 9, None)])), [2]);
        assert_eq!(sizes_after(9, 4, &mut empty(&[group("a", 3, None), group("a", 3, None)])), [3, 0]);
    }

    #[test]
    fn a_group_in_backoff_gives_way_to_another_and_is_counted_when_none_is_left() {
        let groups = [group("a", 1, None), group("b", 1, None)];
        let mut bins = [Bin::new(&groups[0], Vec::new(), true), Bin::new(&groups[1], Vec::new(), false)];
        assert_eq!(sizes_after(1, 4, &mut bins), [0, 1]);
        let reasons = ["in backoff after failed scale-up", "max node group size reached"].map(|it| (it.to_owned(), 1));
        assert_eq!(pack(&pod_spec(4, json!({})), &mut bins), Outcome::Stuck(reasons.into()));
    }

    #[test]
    fn a_pod_that_fits_a_running_node_grows_nothing() {
        let group = group("a", 5, None);
        let mut bins = [Bin::new(&group, vec![Resources::of_node(&group.shape)], false)];
        assert_eq!(pack(&pod_spec(4, json!({})), &mut bins), Outcome::HasRoom(group.mig.clone()));
        assert_eq!(bins[0].size, 0);
    }
}
