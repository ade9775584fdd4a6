//! What a node tells the reservation's queue and the namespace's policy.

use slicekeeper_api::TpuNode;

use super::build::Purchase;
use super::course::{Course, Grounds};
use super::goal::{self, Goal};
use super::observe::Observed;
use super::stage::Stage;
use super::state::State;
use crate::capacity::{ReservationPath, Source};
use crate::policy::{Amount, RequiredGrant};
use crate::reconcile::{Claim, ClaimPhase, Entry, Input};

pub(super) fn required_grants(goal: &Goal, observed: &Observed) -> Vec<RequiredGrant> {
    let held = observed.live.as_ref().filter(|live| !observed.adoptable && !live.is_dead());
    let held = held.map_or(0, |live| live.build.size().0).into();
    let Ok((source, build)) = &goal.wanted else { return vec![RequiredGrant::Chips(Amount { wanted: held, held })] };
    let mut required_grants = source.required_grants(goal.id.project());
    if let Purchase::AnyReservation(Some(owner)) = &build.purchase {
        required_grants.push(RequiredGrant::Reservation { owner: owner.clone(), name: "-".to_owned() });
    }
    required_grants.extend(observed.refusal.clone().map(RequiredGrant::Refused));
    required_grants
        .push(RequiredGrant::ServiceAccount(build.service_account.clone().unwrap_or_else(|| "default".to_owned())));
    required_grants.extend([&build.network].into_iter().chain(&build.subnetwork).cloned().map(RequiredGrant::Network));
    required_grants.push(RequiredGrant::Chips(Amount { wanted: build.size().0.into(), held }));
    required_grants
}

pub(super) fn entries(input: &Input<TpuNode>, goal: &Goal, observed: &Observed, state: &State) -> Vec<Entry> {
    let (mut present, mut next) = (present(observed), next(input, goal, observed, state));
    if let Some((old, new)) =
        present.as_ref().zip(next.as_mut()).filter(|(old, new)| old.reservation == new.reservation)
    {
        // A rebuild takes over the chips that it gives up, so it queues only for what it needs beyond them.
        if new.phase == ClaimPhase::Pending {
            (new.chips, new.vms) = (new.chips.saturating_sub(old.chips), new.vms.saturating_sub(old.vms));
        } else {
            present = None;
        }
    }
    present.into_iter().chain(next).map(Entry::Claim).chain(goal.source().and_then(Source::entry)).collect()
}

/// The claim of what exists.
fn present(observed: &Observed) -> Option<Claim> {
    let live = observed.live.as_ref().filter(|_| !observed.adoptable)?;
    let phase = match live.stage {
        Stage::Waiting(_) | Stage::Arriving(_) => ClaimPhase::Admitted,
        Stage::Running | Stage::Ailing(_) | Stage::Leaving(_) => ClaimPhase::Bound,
        Stage::Lost(_) | Stage::Failed(_) => return None,
    };
    Some(Claim::new(&observed.held.as_ref()?.id, &live.id, live.build.size(), phase))
}

/// The claim of what is to be asked for.
fn next(input: &Input<TpuNode>, goal: &Goal, observed: &Observed, state: &State) -> Option<Claim> {
    let (order, phase) = match Course::choose(input, goal, observed) {
        _ if observed.adoptable => return None,
        Course::Build(order, Grounds::Repair(..)) => (order, ClaimPhase::Admitted),
        Course::Pause(order, ..) if state.ran.is_some() || state.repairing => (order, ClaimPhase::Admitted),
        Course::Build(order, _) if !state.is_promised(&order.build) => (order, ClaimPhase::Pending),
        Course::Build(order, _) => (order, ClaimPhase::Admitted),
        Course::Keep | Course::Stop(_) => {
            let mut orders = observed.former.iter().chain(&observed.wanted);
            (orders.find(|order| state.is_promised(&order.build))?, ClaimPhase::Admitted)
        }
        Course::Pause(..) => return None,
    };
    // A request that Google will refuse until it is edited keeps nobody else from the chips.
    let hopeless = input.failure(&order.id).is_some_and(|failure| failure.blocker(&order.id).cause.needs_edit());
    order
        .supply
        .as_ref()
        .filter(|_| !hopeless)
        .map(|supply| Claim::new(&supply.id, &order.id, order.build.size(), phase))
}

/// The chips of a repair or a rebuild, where the last status shows that the hardware had been granted.
pub(super) fn remembered(input: &Input<TpuNode>) -> Option<Claim> {
    let is_returning = input.state().repairing || input.state().promised.is_some();
    let status = input.object.status.as_ref().filter(|status| is_returning && status.granted_build.is_some())?;
    let (id, shape, nodes) = (goal::id(input).ok()?, status.shape.as_ref()?, status.nodes.len().max(1) as u32);
    let reservation =
        status.reservation.as_ref()?.parse::<ReservationPath>().ok()?.id(&input.project, id.scope().zone()?);
    let size = (shape.chips.saturating_mul(nodes), shape.hosts.saturating_mul(nodes));
    Some(Claim::new(&reservation, &id, size, ClaimPhase::Admitted))
}
