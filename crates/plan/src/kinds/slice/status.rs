//! The kind's own fields of the status, and its conditions.

use std::collections::BTreeSet;

use jiff::Timestamp;
use slicekeeper_api::{Cause, ConditionType, HostStatus, SliceStatus, TpuSlice, TpuSliceStatus, UpdatePolicy};
use slicekeeper_wire::ResourceId;
use slicekeeper_wire::compute::{Instance, TopologyState};
use strum::{Display, EnumString};

use super::goal::Goal;
use super::live::Live;
use super::observe::{Observed, Replica};
use super::offer::{self, Terms};
use crate::capacity::Queue;
use crate::capacity::blocks::{BoundReplica, Maintenance};
use crate::consumer::{Differences, Repairs, VmCounts};
use crate::ownership::NameRule;
use crate::reconcile::{Blocker, Condition, Decision, Input, Outcome};

const MOST_HOSTS_OF_A_SLICE: usize = 64;
const MOST_HOSTS: usize = 256;

/// `status.slices[].slice_state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum SliceState {
    /// Google has not been asked for VMs.
    Waiting,
    /// Google has been asked, and the slice is not usable yet.
    Provisioning,
    Active,
    ActiveDegraded,
    Reactivating,
    Stopping,
    Stopped,
    Failed,
    Rebuilding,
    /// It has given up its VMs for the maintenance of their hosts.
    Released,
    Replacing,
    Finished,
}

impl SliceState {
    /// What the last status said of a group. Unlike the state, only the operator can have written it.
    pub(super) fn reported(input: &Input<TpuSlice>, group: &ResourceId) -> Option<Self> {
        reported(input, group)?.state.parse().ok()
    }

    pub(super) fn active(live: &Live) -> Self {
        let mut topologies = live.group.status.applied_accelerator_topologies.iter();
        if topologies.any(|it| it.state == TopologyState::ActiveDegraded) { Self::ActiveDegraded } else { Self::Active }
    }

    pub(super) fn is_active(self) -> bool {
        matches!(self, Self::Active | Self::ActiveDegraded)
    }

    pub(super) fn is_asked_for(self) -> bool {
        !matches!(self, Self::Waiting | Self::Finished)
    }

    pub(super) fn had_vms(self) -> bool {
        self.is_active() || matches!(self, Self::Reactivating | Self::Stopping | Self::Stopped | Self::Failed)
    }

    pub(super) fn was_granted(self) -> bool {
        self.had_vms() || matches!(self, Self::Rebuilding | Self::Released)
    }
}

/// Where one replica stands after its step.
pub(super) struct Standing<'a> {
    pub(super) replica: &'a Replica,
    pub(super) state: SliceState,
    pub(super) outcome: Outcome,
    pub(super) place: Option<u32>,
    pub(super) edit_waits: Option<Blocker>,
    pub(super) repairs: Repairs,
    pub(super) run_end: Option<Timestamp>,
}

pub(super) fn ready_message(goal: &Goal) -> String {
    match goal.replicas {
        0 => "scaled to 0".to_owned(),
        1 => "the slice is active".to_owned(),
        count => format!("all {count} slices are active"),
    }
}

pub(super) fn report(
    input: &Input<TpuSlice>,
    goal: &Goal,
    observed: &Observed,
    standings: &[Standing],
    queues: &[Option<Queue>],
    decision: &mut Decision<TpuSlice>,
) {
    let count = |counts: fn(&Standing) -> bool| standings.iter().filter(|it| counts(it)).count() as u32;
    let mut hosts_left = MOST_HOSTS;
    decision.status = TpuSliceStatus {
        project: Some(goal.project.to_string()),
        resource_name: Some(goal.name.clone()),
        shape: Some(
            standings.iter().find_map(|it| it.replica.site.owned()).map_or(&goal.shape, |live| &live.shape).into(),
        ),
        replicas: count(|it| it.state.is_asked_for()),
        ready_replicas: count(|it| it.state.is_active()),
        reservation: standings.iter().find_map(|it| Some(terms(goal, it.replica)?.path()?.whole(&goal.project))),
        queue_position: standings.iter().filter_map(|it| it.place).min(),
        slices: standings.iter().map(|it| slice(input, goal, it, &mut hosts_left)).collect(),
        ..TpuSliceStatus::default()
    };
    decision.warnings.extend(goal.warnings.iter().cloned());
    decision.conditions.push(up_to_date(goal, standings));
    let bound_replicas = observed.groups().filter_map(|live| live.bound_replica.as_ref());
    decision.conditions.extend(Maintenance::condition(bound_replicas.flat_map(BoundReplica::sub_blocks)));
    decision.conditions.extend(on_fallback(goal, observed, standings, queues));
    if !standings.is_empty() && standings.iter().all(|it| it.state == SliceState::Finished) {
        decision.conditions.push(Condition::holds(
            ConditionType::Finished,
            Cause::RunFinished,
            "the flex-start run has ended",
        ));
    }
    report_reservations(input, observed, decision);
}

/// The reservations of the choices in use set the conditions. Those that older groups are still on add their end.
fn report_reservations(input: &Input<TpuSlice>, observed: &Observed, decision: &mut Decision<TpuSlice>) {
    let offered =
        observed.replicas.iter().filter_map(|it| Some((it.offer.supply.as_ref()?, it.offer.preflight.clone())));
    let held =
        observed.groups().filter_map(|live| Some((live.supply.as_ref()?, live.expiry.clone().map_or(Ok(()), Err))));
    let mut seen = BTreeSet::new();
    for (supply, preflight) in offered.chain(held).filter(|(supply, _)| seen.insert(&supply.id)) {
        supply.report(&preflight, input.now, decision);
    }
}

pub(super) fn reported<'a>(input: &'a Input<TpuSlice>, group: &ResourceId) -> Option<&'a SliceStatus> {
    let status = input.object.status.as_ref()?;
    let slice = status.slices.get(NameRule::COMPUTE.replica_index(status.resource_name.as_deref()?, group.name())?)?;
    group.scope().zone().is_none_or(|zone| slice.zone.as_deref() == Some(zone.as_str())).then_some(slice)
}

/// How a replica is bought, or will be.
fn terms(goal: &Goal, replica: &Replica) -> Option<Terms> {
    match replica.site.owned() {
        Some(live) => Some(live.terms.clone()),
        None => offer::terms_for_new_group(goal.choice(replica.position), replica.pending.as_ref(), None).ok(),
    }
}

fn slice(input: &Input<TpuSlice>, goal: &Goal, standing: &Standing, hosts_left: &mut usize) -> SliceStatus {
    let (replica, terms) = (standing.replica, terms(goal, standing.replica));
    let live = replica.live().filter(|_| standing.state != SliceState::Waiting || replica.site.owned().is_some());
    let before = live.and_then(|live| reported(input, &live.id)).filter(|_| standing.state.had_vms());
    let zone = live.map_or(replica.next_id.scope().zone(), |live| live.zone.as_ref());
    // What VMs do on their way up is not worth a write.
    let usable = live.filter(|_| standing.state.had_vms());
    let mut hosts = match (usable, before) {
        (Some(live), Some(before)) if live.vm_count() > 0 && (live.vms_lag || live.vms.is_empty()) => {
            before.hosts.clone()
        }
        (Some(live), _) => hosts(&live.vms),
        (None, _) => Vec::new(),
    };
    hosts.truncate(MOST_HOSTS_OF_A_SLICE.min(*hosts_left));
    *hosts_left -= hosts.len();
    let path = terms.as_ref().and_then(Terms::path);
    SliceStatus {
        zone: zone.map(ToString::to_string).or_else(|| before?.zone.clone()),
        instance_group: replica.next_id.name().to_owned(),
        state: standing.state.to_string(),
        capacity_type: terms.as_ref().map(|terms| terms.capacity_type().to_string()),
        fallback: replica.position.checked_sub(1).map(|entry| entry as u32),
        block: path.and_then(|path| path.block.clone()),
        sub_block: path.and_then(|path| path.sub_block.clone()),
        running_hosts: usable.map_or(0, |live| VmCounts::of(&live.group).running),
        hosts,
        repair: standing.repairs.status(),
        run_end_time: standing.run_end,
        upcoming_maintenance: live
            .and_then(|live| Maintenance::next(live.bound_replica.as_ref()?.sub_blocks()))
            .map(Maintenance::window),
    }
}

fn hosts(vms: &[Instance]) -> Vec<HostStatus> {
    let host = |vm: &Instance| HostStatus {
        name: vm.name.clone(),
        internal_ip: vm.internal_ip().map(str::to_owned),
        external_ip: vm.external_ip().map(str::to_owned),
        worker_id: vm.worker_id(),
    };
    let mut hosts: Vec<_> = vms.iter().map(host).collect();
    hosts.sort_by(|a, b| (a.worker_id, &a.name).cmp(&(b.worker_id, &b.name)));
    hosts
}

fn up_to_date(goal: &Goal, standings: &[Standing]) -> Condition {
    let mut differences = Differences::default();
    let mut obstacle = None;
    let owned = || standings.iter().filter(|it| it.replica.site.owned().is_some());
    for Standing { replica, edit_waits, .. } in owned().filter(|it| !it.replica.differences.is_empty()) {
        differences.merge(&replica.differences);
        obstacle = obstacle.or_else(|| edit_waits.clone()).or_else(|| replica.preflight().err());
    }
    let unresolved = owned().find_map(|it| it.replica.blueprint.as_ref().err());
    let all_going = owned().all(|it| it.replica.differences.is_empty() || it.state == SliceState::Replacing);
    match (obstacle, unresolved) {
        (Some(blocker), _) if !all_going => {
            let message = format!("needs new hardware: {differences}; that cannot be built: {}", blocker.message);
            Condition::fails(ConditionType::UpToDate, blocker.cause, message).warning()
        }
        (_, Some(blocker)) if differences.is_empty() => {
            Condition::unknown(ConditionType::UpToDate, blocker.cause, &blocker.message).warning()
        }
        _ if all_going => differences.condition(UpdatePolicy::Replace),
        _ => differences.condition(goal.update_policy),
    }
}

fn on_fallback(goal: &Goal, observed: &Observed, standings: &[Standing], queues: &[Option<Queue>]) -> Vec<Condition> {
    let Some(replica) = standings.iter().map(|it| it.replica).find(|replica| replica.position > 0) else {
        return Vec::new();
    };
    let bought = terms(goal, replica).map(|terms| format!("{terms} ")).unwrap_or_default();
    let (name, entry) = (replica.next_id.name(), replica.position - 1);
    let message = format!("{name} uses fallback[{entry}]: {bought}in {}", replica.next_id.scope());
    let mut conditions = vec![Condition::holds(ConditionType::OnFallback, "FallbackInUse", message)];

    let paying =
        |it: &&Standing| it.state.is_active() && it.replica.live().is_some_and(|live| live.terms.path().is_none());
    let furthest = standings.iter().filter(paying).map(|it| it.replica.position).max().unwrap_or(0);
    let mut earlier = observed.offers.iter().zip(queues).take(furthest).filter(|(offer, _)| offer.preflight.is_ok());
    let idle = earlier.find_map(|(offer, queue)| {
        offer.supply.as_ref().filter(|supply| {
            supply.stock().is_some() && queue.as_ref().is_some_and(|it| it.shortage(&goal.shape).is_none())
        })
    });
    conditions.extend(idle.map(|supply| {
        let message =
            format!("{} has room for a slice that runs on a fallback; scale to 0 and back to move", supply.id.name());
        Condition::holds(ConditionType::ReservedCapacityIdle, "ReservationHasRoom", message).warning()
    }));
    conditions
}
