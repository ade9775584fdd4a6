//! What a node reports, beside where it stands.

use slicekeeper_api::{Cause, ConditionType, NetworkEndpoint, NodeStatus, TpuNode, TpuNodeStatus};
use slicekeeper_wire::tpu::{self, NodeHealth, NodeState, QueuedState};
use slicekeeper_wire::{Verb, last_segment};

use super::goal::Goal;
use super::live::Live;
use super::observe::Observed;
use super::settings::network_of;
use crate::consumer;
use crate::reconcile::{Condition, Decision, Input};

/// The largest node has 1,536 workers, and a status has to stay small.
const MOST_LISTED: usize = 256;

pub(super) fn of(input: &Input<TpuNode>, goal: &Goal, observed: &Observed) -> TpuNodeStatus {
    let live = observed.live.as_ref().filter(|_| !observed.adoptable);
    let build = live.map(|live| &live.build).or(observed.next().ok().map(|order| &order.build));
    let shape = build.and_then(|build| build.shape().ok());
    let state = live.and_then(|live| live.request.as_ref()).map(|request| &request.state.state);
    TpuNodeStatus {
        project: Some(input.project.to_string()),
        resource_name: Some(goal.id.name().to_owned()),
        shape: Some(shape.as_ref().unwrap_or(&goal.shape).into()),
        queued_state: state.filter(|state| **state != QueuedState::Unspecified).map(ToString::to_string),
        reservation: build.and_then(|build| build.purchase.reservation()).map(|path| path.whole(&input.project)),
        granted_build: match (live.filter(|live| live.was_granted()), goal.build()) {
            (Some(_), Some(wanted)) if observed.differences.is_empty() => Some(wanted.digest()),
            (Some(live), _) => Some(live.build.digest()),
            (None, _) => input.object.status.as_ref().and_then(|status| status.granted_build.clone()),
        },
        run_end_time: observed.run_end,
        nodes: live.iter().flat_map(|live| &live.nodes).take(MOST_LISTED).map(summary).collect(),
        ..live.and_then(|live| live.nodes.first()).map(details).unwrap_or_default()
    }
}

fn summary(node: &tpu::TpuNode) -> NodeStatus {
    NodeStatus {
        name: last_segment(&node.name).to_owned(),
        state: node.state.to_string(),
        health: (node.health != NodeHealth::Unspecified).then(|| node.health.to_string()),
    }
}

fn details(node: &tpu::TpuNode) -> TpuNodeStatus {
    let text = |text: &String| (!text.is_empty()).then(|| text.clone());
    let endpoint = |endpoint: &tpu::NetworkEndpoint| NetworkEndpoint {
        ip_address: endpoint.ip_address.clone(),
        port: (endpoint.port != 0).then_some(endpoint.port),
        external_ip: text(&endpoint.access_config.external_ip),
    };
    TpuNodeStatus {
        state: (node.state != NodeState::Unspecified).then(|| node.state.to_string()),
        health: summary(node).health,
        health_description: text(&node.health_description).map(|text| crate::diagnosis::steady(&text)),
        runtime_version: text(&node.runtime_version),
        network: network_of(node).and_then(|network| text(&network.network)),
        cidr_block: text(&node.cidr_block),
        network_endpoints: node.network_endpoints.iter().take(MOST_LISTED).map(endpoint).collect(),
        service_account: text(&node.service_account.email),
        effective_labels: node.labels.clone(),
        upcoming_maintenance: node.upcoming_maintenance.as_ref().map(consumer::maintenance_window),
        ..TpuNodeStatus::default()
    }
}

pub(super) fn running(live: &Live) -> String {
    match live.nodes.as_slice() {
        [node] => format!("node {} is READY", last_segment(&node.name)),
        nodes => format!("{} nodes are READY", nodes.len()),
    }
}

/// Adds the conditions and warnings that follow from the decision.
pub(super) fn explain(input: &Input<TpuNode>, goal: &Goal, observed: &Observed, decision: &mut Decision<TpuNode>) {
    // As it is on record: the repair that this reconcile decides on may yet be held back.
    decision.status.repair = input.state().repairs.status();
    decision.warnings.extend(goal.warnings.iter().cloned());
    decision.warnings.extend(observed.strays.iter().map(|id| format!("{id} is this object's too, and is billed")));
    decision.warnings.extend(observed.metadata_loss.iter().map(|loss| format!("{}; {}", loss.message, loss.remedy)));
    if let Ok(order) = observed.next() {
        decision.warnings.extend(order.warning.clone());
        order.supply.iter().for_each(|supply| supply.report(&order.preflight, input.now, decision));
    }
    if let Some(blocker) = decision.outcome.blocker().filter(|blocker| blocker.cause == Cause::RunFinished) {
        decision.conditions.push(Condition::holds(ConditionType::Finished, blocker.cause, &blocker.message));
    }
    let Some(live) = observed.live.as_ref().filter(|_| !observed.adoptable) else { return };
    decision.conditions.push(up_to_date(goal, observed, decision));
    if live.is_dead() && !decision.state.condemned {
        let message = format!("{} has no hardware, and counts against quota until it is deleted", live.id);
        decision.conditions.push(Condition::holds(ConditionType::HoldsQuota, "NotDeleted", message).warning());
    }
    if let Some((node, upcoming)) = live.nodes.iter().find_map(|node| Some((node, node.upcoming_maintenance.as_ref()?)))
    {
        let start = upcoming.window_start_time.map_or(String::new(), |start| format!(" from {start}"));
        let message = format!("Google maintains node {}{start}", last_segment(&node.name));
        decision.conditions.push(Condition::holds(ConditionType::MaintenanceScheduled, "Scheduled", message).warning());
    }
}

fn up_to_date(goal: &Goal, observed: &Observed, decision: &Decision<TpuNode>) -> Condition {
    let unread = goal.wanted.as_ref().err().or(goal.settings.metadata.as_ref().err());
    let unapplied = |node| goal.settings.update(node, &decision.state.managed, &Default::default()).is_some();
    let patching = decision.steps.iter().any(|step| step.write.verb == Verb::Update);
    match unread {
        Some(blocker) => Condition::unknown(ConditionType::UpToDate, blocker.cause, &blocker.message).warning(),
        None if observed.differences.is_empty() && observed.live.iter().flat_map(|live| &live.nodes).any(unapplied) => {
            let when = if patching { "now" } else { "once the node is READY" };
            Condition::fails(ConditionType::UpToDate, "Updating", format!("its settings are changed in place {when}"))
        }
        None => observed.differences.condition_advising(goal.update_policy, "set updatePolicy: Replace"),
    }
}
