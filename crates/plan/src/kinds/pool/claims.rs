//! What a pool takes from a reservation and from its namespace's allowance.

use slicekeeper_wire::ResourceId;

use super::goal::{Goal, Names};
use super::observe::{Live, Observed, Replica};
use super::state::State;
use super::{PoolInput, compare};
use crate::capacity::ReservationPath;
use crate::catalog::Shape;
use crate::policy::{Amount, RequiredGrant};
use crate::reconcile::{Claim, ClaimPhase, Entry, Own};

/// A limit counts the chips that the autoscaler may buy, since nothing stops it later.
pub(super) fn required_grants(goal: &Goal, observed: &Observed) -> Vec<RequiredGrant> {
    let chips = |nodes: u32, shape: &Shape| u64::from(nodes) * u64::from(shape.chips_per_host());
    let maximum = |replica: &Replica| match replica.owned() {
        Some(live) if !compare::is_other_hardware(&live.differences) => live.limits.map_or(live.maximum(), |it| it.max),
        _ => goal.limits.max,
    };
    // A pool that waits to be removed can still grow, so its share is not there to be given to the others.
    let leaving = observed.surplus.iter().filter_map(Replica::owned).map(|live| chips(live.maximum(), &live.shape));
    let wanted = observed.replicas.iter().map(|replica| chips(maximum(replica), &goal.shape)).chain(leaving).sum();
    let held = observed.owned().map(|(_, live)| chips(live.maximum(), &live.shape)).sum();
    let account = goal.node.service_account.clone().unwrap_or_else(|| "default".to_owned());
    let networks = goal.node.additional_networks.iter().flat_map(|it| [it.network.clone(), it.subnetwork.clone()]);

    let mut required_grants = goal.source.required_grants(goal.names.cluster.project());
    required_grants
        .extend([RequiredGrant::Cluster(goal.names.cluster.clone()), RequiredGrant::ServiceAccount(account)]);
    required_grants.extend(networks.flatten().map(RequiredGrant::Network));
    // An adopted pool keeps what the spec leaves out.
    for replica in &observed.replicas {
        if let Some(live) = replica.site.ours_or_offered() {
            let account = Some(&live.pool.config.service_account).filter(|account| !account.is_empty());
            let networks = live.pool.network_config.additional_node_network_configs.iter();
            let links = networks.flat_map(|it| [&it.network, &it.subnetwork]).filter(|link| !link.is_empty());
            required_grants.extend(
                account
                    .cloned()
                    .map(RequiredGrant::ServiceAccount)
                    .into_iter()
                    .chain(links.cloned().map(RequiredGrant::Network)),
            );
        }
    }
    required_grants.push(RequiredGrant::Chips(Amount { wanted, held }));
    required_grants
}

pub(super) fn entries(goal: &Goal, observed: &Observed, state: &State) -> Vec<Entry> {
    let held = observed.owned().filter_map(|(replica, live)| held(goal, replica, live));
    let needed = observed.replicas.iter().filter_map(|replica| needed(goal, observed, replica, state));
    held.chain(needed).chain(goal.source.entry()).collect()
}

/// The minimums that have had their turn, for the pools that the last status counted and the next one.
pub(super) fn remembered(input: &PoolInput) -> Vec<Claim> {
    let claim = |&index: &usize| {
        let status = input.object.status.as_ref().filter(|status| index <= status.replicas as usize)?;
        let (shape, zone) = (status.shape.as_ref()?, status.zone.as_ref()?.parse().ok()?);
        let reservation = status.reservation.as_ref()?.parse::<ReservationPath>().ok()?.id(&input.project, &zone);
        let vms = input.object.spec.min_nodes?.min(status.max_nodes?);
        let chips = vms.saturating_mul(shape.chips.checked_div(shape.hosts)?);
        Some(Claim::new(
            &reservation,
            &Names::resolve(input, false).ok()?.pool(index),
            (chips, vms),
            ClaimPhase::Admitted,
        ))
    };
    input.state().promised.iter().filter_map(claim).collect()
}

fn claim(reservation: ResourceId, replica: &Replica, shape: &Shape, vms: u32, phase: ClaimPhase) -> Entry {
    Entry::Claim(Claim::new(&reservation, &replica.id, (vms.saturating_mul(shape.chips_per_host()), vms), phase))
}

fn held(goal: &Goal, replica: &Replica, live: &Live) -> Option<Entry> {
    let (vms, phase) = match live.groups.nodes() {
        0 => (live.shape.hosts(), ClaimPhase::Standby),
        nodes => (nodes, ClaimPhase::Bound),
    };
    Some(claim(live.reservation_id(goal)?, replica, &live.shape, vms, phase))
}

/// Only a minimum is ours to ask for. Above it the autoscaler grows a pool without asking anybody.
fn needed(goal: &Goal, observed: &Observed, replica: &Replica, state: &State) -> Option<Entry> {
    let supply = observed.supply.as_ref()?;
    let (missing, is_requested) = match &replica.site {
        Own::Absent => (goal.limits.min, false),
        Own::Unsettled => (goal.limits.min, true),
        Own::Made(live) | Own::Adopted(live) if live.is_stopping() && state.promised.contains(&replica.index) => {
            let kept = if live.reservation_id(goal).as_ref() == Some(&supply.id) { live.groups.nodes() } else { 0 };
            (goal.limits.min.saturating_sub(kept), true)
        }
        Own::Made(live) | Own::Adopted(live)
            if live.reservation_id(goal).as_ref() == Some(&supply.id) && live.groups.unread.is_none() =>
        {
            (live.minimum().saturating_sub(live.groups.nodes()), live.groups.target() >= live.minimum())
        }
        _ => return None,
    };
    let (vms, phase) = match missing {
        0 if replica.owned().is_some() => return None,
        0 => (goal.shape.hosts(), ClaimPhase::Standby),
        _ if is_requested || state.promised.contains(&replica.index) => (missing, ClaimPhase::Admitted),
        _ if observed.preflight.is_ok() => (missing, ClaimPhase::Pending),
        _ => (goal.shape.hosts(), ClaimPhase::Standby),
    };
    Some(claim(supply.id.clone(), replica, &goal.shape, vms, phase))
}
