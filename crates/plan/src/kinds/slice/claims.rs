//! What a slice tells the queue and the ledger of each reservation.
//!
//! VMs that exist are held. Those that a group lacks, while it waits or is repaired, are promised. What a new group
//! needs beyond both waits in line until the queue admits it.

use slicekeeper_api::TpuSlice;
use slicekeeper_wire::ResourceId;

use super::goal::Goal;
use super::health::Health;
use super::live::Live;
use super::memory::{Memory, Notes};
use super::observe::{Observed, Replica, Site};
use super::status::State;
use crate::capacity::Source;
use crate::ownership::NameRule;
use crate::pass::{Claim, Notice, Pass, Stand};

pub(super) fn of(pass: &Pass<TpuSlice>, goal: &Goal, observed: &Observed, memory: &Memory) -> Vec<Notice> {
    let mut claims: Vec<_> = observed.surplus.iter().flat_map(|(_, live)| of_group(live, false)).collect();
    for replica in &observed.replicas {
        let notes = memory.of(replica.index);
        let present = match &replica.site {
            Site::Owned(live) => of_group(live, is_entitled(live, &notes)),
            _ => Vec::new(),
        };
        claims.extend(of_next_group(pass, goal, replica, &notes, &present));
        claims.extend(present);
    }
    let mut notices: Vec<_> = goal.choices().filter_map(|choice| choice.source.as_ref().ok()?.notice()).collect();
    notices.dedup();
    notices.extend(claims.into_iter().map(Notice::Claim));
    notices.extend(super::seat::notices(pass, observed, memory));
    notices
}

/// Without a look at the cloud, a promise stands where the last status shows a slice that had been granted and was not
/// running. One that was running is in Google's own count.
pub(super) fn remembered(pass: &Pass<TpuSlice>) -> Vec<Notice> {
    let shape = pass.object.status.as_ref().and_then(|status| status.shape.as_ref());
    let promised = pass.memory().promises().filter_map(|(index, promise)| {
        let name = NameRule::COMPUTE.replica(&pass.resource_name(NameRule::COMPUTE).ok()?, index);
        let group = pass.record.resources.iter().find(|id| id.name() == name)?;
        State::reported(pass, group).filter(|state| state.was_granted() && !state.is_active())?;
        Some(Notice::Claim(claim(&promise.reservation, group, shape?.chips, shape?.hosts, Stand::Promised)))
    });
    promised.chain(Source::reference_in(&pass.object.spec.consumer.capacity, &pass.key)).collect()
}

/// Whether the VMs that a group lacks are still its own.
fn is_entitled(live: &Live, notes: &Notes) -> bool {
    let kept = live.supply.as_ref().is_some_and(|supply| notes.is_promised(&supply.id, live.chips()));
    let expected = matches!(live.health, Health::Requested(_) | Health::Starting | Health::Recovering(_));
    live.lapse.is_none()
        && (expected || notes.repairing.is_some() || (kept && matches!(live.health, Health::Failed(_))))
}

fn of_group(live: &Live, entitled: bool) -> Vec<Claim> {
    let Some(supply) = &live.supply else { return Vec::new() };
    let lacking = if entitled { live.hosts.saturating_sub(live.vm_count()) } else { 0 };
    let parts = [(live.vm_count(), Stand::Holding), (lacking, Stand::Promised)].into_iter().filter(|(vms, _)| *vms > 0);
    parts.map(|(vms, stand)| claim(&supply.id, &live.id, vms.saturating_mul(live.chips_per_host), vms, stand)).collect()
}

fn of_next_group(
    pass: &Pass<TpuSlice>,
    goal: &Goal,
    replica: &Replica,
    notes: &Notes,
    present: &[Claim],
) -> Option<Claim> {
    let (supply, holder) = (replica.offer.supply.as_ref()?, &replica.next_id);
    let promised = notes.is_promised(&supply.id, goal.shape.chips());
    let needs_one = match &replica.site {
        Site::Vacant | Site::Unsettled => true,
        Site::Owned(live) => {
            replica.replaceable || live.health == Health::Empty || (promised && live.health == Health::Draining)
        }
        Site::Foreign(_) | Site::Adoptable(_) => false,
    };
    // A request that cannot succeed holds up nobody. A promise outlasts whatever may clear by itself.
    let parts = replica.blueprint.iter().flat_map(|blueprint| blueprint.parts().map(|part| &part.id));
    let refused = parts.chain([holder]).any(|id| pass.failure(id).is_some_and(|it| it.blocker(id).cause.needs_edit()));
    if !needs_one || refused || replica.preflight().is_err_and(|blocker| !promised || blocker.cause.needs_edit()) {
        return None;
    }
    let kept = || present.iter().filter(|claim| claim.reservation == supply.id);
    let chips = kept().fold(goal.shape.chips(), |needed, claim| needed.saturating_sub(claim.chips));
    let vms = kept().fold(goal.shape.hosts(), |needed, claim| needed.saturating_sub(claim.vms));
    let stand = if promised { Stand::Promised } else { Stand::Waiting };
    (chips > 0).then(|| claim(&supply.id, holder, chips, vms, stand))
}

fn claim(reservation: &ResourceId, holder: &ResourceId, chips: u32, vms: u32, stand: Stand) -> Claim {
    Claim { reservation: reservation.clone(), holder: holder.clone(), chips, vms, stand }
}
