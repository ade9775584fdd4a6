//! What a namespace has, counted for the limits of its policies.

use std::collections::BTreeMap;

use slicekeeper_wire::ResourceId;

use crate::model::{Claimant, ObjectKey};

/// Chips and committed chip-hours.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    running: u64,
    chip_hours: u64,
    /// By reservation: how many of the running chips are on it, and how many the namespace has reserved itself.
    reservations: BTreeMap<ResourceId, (u64, u64)>,
}

impl Tally {
    pub(crate) fn run(&mut self, chips: u64, on: Option<&ResourceId>) {
        self.running = self.running.saturating_add(chips);
        on.into_iter().for_each(|reservation| self.note(reservation, (chips, 0)));
    }

    pub(crate) fn reserve(&mut self, chips: u64, reservation: &ResourceId) {
        self.note(reservation, (0, chips));
    }

    pub(crate) fn commit(&mut self, chip_hours: u64) {
        self.chip_hours = self.chip_hours.saturating_add(chip_hours);
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.run(other.running, None);
        self.commit(other.chip_hours);
        other.reservations.iter().for_each(|(reservation, chips)| self.note(reservation, *chips));
    }

    fn remove(&mut self, part: &Self) {
        self.running = self.running.saturating_sub(part.running);
        self.chip_hours = self.chip_hours.saturating_sub(part.chip_hours);
        for (reservation, (running, reserved)) in &part.reservations {
            if let Some(sum) = self.reservations.get_mut(reservation) {
                *sum = (sum.0.saturating_sub(*running), sum.1.saturating_sub(*reserved));
            }
        }
    }

    fn note(&mut self, reservation: &ResourceId, (running, reserved): (u64, u64)) {
        let sum = self.reservations.entry(reservation.clone()).or_default();
        *sum = (sum.0.saturating_add(running), sum.1.saturating_add(reserved));
    }

    /// Chips that run on the namespace's own reservation are paid for once, and so count once.
    pub(crate) fn chips(&self) -> u64 {
        let idle = self.reservations.values().map(|(running, reserved)| reserved.saturating_sub(*running));
        idle.fold(self.running, u64::saturating_add)
    }

    pub(crate) fn chip_hours(&self) -> u64 {
        self.chip_hours
    }
}

/// What one object counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// What exists or has been granted. A limit never takes it away.
    pub(crate) held: Tally,
    /// What it would have with all that its spec asks for, if that is anything else.
    pub(crate) wanted: Option<Tally>,
    /// The resources that `held` stands for.
    pub(crate) resources: Vec<ResourceId>,
}

impl Usage {
    pub(crate) fn new(held: Tally, wanted: Tally) -> Self {
        Self { wanted: Some(wanted).filter(|wanted| *wanted != held), held, resources: Vec::new() }
    }
}

/// By how much an object would pass a limit.
#[derive(Debug, PartialEq)]
pub(crate) struct Excess {
    pub(crate) taken: u64,
    pub(crate) more: u64,
}

/// What is held, or was left running, counts first. The rest of the limit goes to the oldest objects that it covers in
/// full. `measure` reads the limit's own figure from a tally.
pub(crate) fn check_limit(
    (limit, measure): (u64, fn(&Tally) -> u64),
    mut usages: Vec<(&Claimant, &Usage)>,
    left_running: &Tally,
    object: &ObjectKey,
) -> Result<(), Excess> {
    let mut total = left_running.clone();
    usages.iter().for_each(|(_, usage)| total.add(&usage.held));
    usages.sort_by_key(|(by, _)| (by.created, &by.key));
    for (by, usage) in usages {
        let Some(wanted) = &usage.wanted else { continue };
        let mut grown = total.clone();
        grown.remove(&usage.held);
        grown.add(wanted);
        let (taken, after) = (measure(&total), measure(&grown));
        let fits = after <= limit.max(taken);
        if by.key == *object {
            return if fits { Ok(()) } else { Err(Excess { taken, more: after - taken }) };
        }
        // What an object would give up is not free until it has.
        if fits && after > taken {
            total = grown;
        }
    }
    Ok(())
}
