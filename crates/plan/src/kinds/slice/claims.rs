//! What a slice tells the queue and the ledger of each reservation.
//!
//! VMs that exist are held. Those that a group lacks, while it waits or is repaired, are promised. What a new group
//! needs beyond both waits in line until the queue admits it.

use slicekeeper_api::TpuSlice;
use slicekeeper_wire::Collection;

use super::goal::Goal;
use super::health::Health;
use super::live::Live;
use super::observe::{Observed, Replica};
use super::state::{Notes, Promise, State};
use super::status::SliceState;
use crate::reconcile::{Claim, ClaimPhase, Entry, Input, Own};

pub(super) fn of(input: &Input<TpuSlice>, goal: &Goal, observed: &Observed, state: &State) -> Vec<Entry> {
    let mut claims: Vec<_> = observed.surplus.iter().flat_map(|(_, live)| of_group(live, false)).collect();
    for replica in &observed.replicas {
        let notes = state.of(replica.index);
        let present = replica.site.owned().map(|live| of_group(live, is_entitled(live, &notes))).unwrap_or_default();
        claims.extend(of_next_group(input, goal, replica, &notes, &present));
        claims.extend(present);
    }
    let mut entries: Vec<_> = goal.choices().filter_map(|choice| choice.source.as_ref().ok()?.entry()).collect();
    entries.dedup();
    entries.extend(claims.into_iter().map(Entry::Claim));
    entries.extend(super::seat::entries(input, observed, state));
    entries
}

/// A promise stands where the last status shows that Google had been asked. A slice that ran is in Google's own count.
pub(super) fn remembered(input: &Input<TpuSlice>) -> Vec<Claim> {
    let claim = |(index, promise): (usize, &Promise)| {
        let status = input.object.status.as_ref()?;
        let (slice, shape) = (status.slices.get(index)?, status.shape.as_ref()?);
        let recorded = input.stored.resources.iter().find(|id| id.name() == slice.instance_group).cloned();
        let zonal = Collection::groups(&input.project, promise.reservation.scope());
        let group = recorded.unwrap_or_else(|| zonal.id(&slice.instance_group));
        let slice_state = SliceState::reported(input, &group).filter(|slice_state| slice_state.is_asked_for())?;
        let phase = if slice_state.is_active() { ClaimPhase::Bound } else { ClaimPhase::Admitted };
        Some(Claim::new(&promise.reservation, &group, (shape.chips, shape.hosts), phase))
    };
    input.state().promises().filter_map(claim).collect()
}

/// Whether the VMs that a group lacks are still its own.
fn is_entitled(live: &Live, notes: &Notes) -> bool {
    let kept = live.supply.as_ref().is_some_and(|supply| notes.is_promised(&supply.id, live.shape.chips()));
    let expected =
        matches!(live.health, Health::Requested(_) | Health::Starting | Health::Recovering(_) | Health::Stopping(_));
    live.expiry.is_none()
        && (expected || notes.repairing.is_some() || (kept && matches!(live.health, Health::Failed(_))))
}

fn of_group(live: &Live, entitled: bool) -> Vec<Claim> {
    let Some(supply) = &live.supply else { return Vec::new() };
    let lacking = if entitled { live.shape.hosts().saturating_sub(live.vm_count()) } else { 0 };
    let parts =
        [(live.vm_count(), ClaimPhase::Bound), (lacking, ClaimPhase::Admitted)].into_iter().filter(|(vms, _)| *vms > 0);
    parts
        .map(|(vms, phase)| {
            Claim::new(&supply.id, &live.id, (vms.saturating_mul(live.shape.chips_per_host()), vms), phase)
        })
        .collect()
}

fn of_next_group(
    input: &Input<TpuSlice>,
    goal: &Goal,
    replica: &Replica,
    notes: &Notes,
    present: &[Claim],
) -> Option<Claim> {
    let (supply, holder) = (replica.offer.supply.as_ref()?, &replica.next_id);
    let promised = notes.is_promised(&supply.id, goal.shape.chips());
    let needs_one = match &replica.site {
        Own::Absent | Own::Unsettled => true,
        Own::Made(live) | Own::Adopted(live) => {
            replica.replaceable || live.health == Health::Empty || (promised && live.health == Health::Draining)
        }
        Own::Foreign(_) | Own::Adoptable(_) => false,
    };
    // A request that cannot succeed holds up nobody. A promise outlasts whatever may clear by itself.
    let parts = replica.blueprint.iter().flat_map(|blueprint| blueprint.parts().map(|part| &part.id));
    let refused = parts.chain([holder]).any(|id| input.failure(id).is_some_and(|it| it.blocker(id).cause.needs_edit()));
    if !needs_one || refused || replica.preflight().is_err_and(|blocker| !promised || blocker.cause.needs_edit()) {
        return None;
    }
    let kept = || present.iter().filter(|claim| claim.reservation == supply.id);
    let chips = kept().fold(goal.shape.chips(), |needed, claim| needed.saturating_sub(claim.chips));
    let vms = kept().fold(goal.shape.hosts(), |needed, claim| needed.saturating_sub(claim.vms));
    let phase = if promised { ClaimPhase::Admitted } else { ClaimPhase::Pending };
    (chips > 0).then(|| Claim::new(&supply.id, holder, (chips, vms), phase))
}
