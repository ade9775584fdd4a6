//! A namespace's ceilings on chips, committed chip-hours and priority.

use std::ops::Add;

use super::Grants;
use crate::reconcile::{Blocker, ClaimIndex, Entry, Input, Reconciler, Topic};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// What the spec asks for.
    pub wanted: u64,
    /// What exists or has been requested already. A limit never takes it away.
    pub held: u64,
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { wanted: self.wanted.saturating_add(other.wanted), held: self.held.saturating_add(other.held) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub chips: Amount,
    pub chip_hours: Amount,
}

pub(super) fn check<K: Reconciler>(
    input: &Input<K>,
    grants: &Grants,
    claim_index: &dyn ClaimIndex,
) -> Result<(), Blocker> {
    let highest = grants.limits(|limits| limits.priority).flatten().max().unwrap_or(0);
    if input.object.consumer().is_some() && input.priority() > highest {
        return Err(grants.deny("limits.priority", format_args!("is {highest}, below {}", input.priority())));
    }
    // Chips are bought under `capacityTypes`, so without a limit they are not capped. Commitments need a figure.
    if let Some(chips) = grants.limits(|limits| limits.chips).flatten().map(u64::from).reduce(u64::saturating_add) {
        within(input, claim_index, chips, |usage| usage.chips).map_err(|excess| grants.deny("limits.chips", excess))?;
    }
    let hours = grants.limits(|limits| limits.committed_chip_hours).flatten().fold(0, u64::saturating_add);
    within(input, claim_index, hours, |usage| usage.chip_hours)
        .map_err(|excess| grants.deny("limits.committedChipHours", excess))
}

/// What is held counts first. The rest of the limit goes to the oldest objects that it covers in full.
fn within<K: Reconciler>(
    input: &Input<K>,
    claim_index: &dyn ClaimIndex,
    limit: u64,
    amount: impl Fn(&Usage) -> Amount,
) -> Result<(), String> {
    let amount_of = |entry: &Entry| if let Entry::Uses(usage) = entry { amount(usage) } else { Amount::default() };
    if claim_index.own().iter().all(|entry| amount_of(entry).wanted == 0) {
        return Ok(());
    }
    let mut all = claim_index.read(&Topic::Namespace(input.key.namespace.clone()));
    all.sort_by(|a, b| (a.by.created, &a.by.key).cmp(&(b.by.created, &b.by.key)));
    let mut taken = all.iter().map(|indexed| amount_of(&indexed.entry).held).fold(0, u64::saturating_add);
    for indexed in all {
        let Amount { wanted, held } = amount_of(&indexed.entry);
        let more = wanted.saturating_sub(held);
        let fits = more == 0 || taken.saturating_add(more) <= limit;
        if indexed.by.key == input.key {
            return if fits {
                Ok(())
            } else {
                Err(format!("is {limit}, {taken} are taken, and this needs {more} more"))
            };
        }
        taken = taken.saturating_add(if fits { more } else { 0 });
    }
    Ok(())
}
