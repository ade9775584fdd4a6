//! The invariants.

mod caps;
mod claims;
mod idleness;
mod limits;
mod order;
mod queue;
mod readiness;
mod rebuilds;
mod safety;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use self::queue::Queue;
use super::observation::{Observation, Unit};
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Invariant {
    /// Nothing leaks, is duplicated or is needlessly deleted, and nothing foreign is touched.
    Safety,
    /// No Ready is false for longer than the documented delay.
    Readiness,
    /// No namespace gains chips beyond its limit.
    Limits,
    /// Every claim belongs to a live object, and chips released for a repair or a rebuild go back to it.
    Claims,
    /// Nobody passes a request of higher priority, or one of their own that is out of patience.
    Order,
    /// No pool stays capped once nothing justifies it.
    Caps,
    /// Once faults stop, no chips stay free while a request that fits them waits beyond the documented rules.
    Idleness,
    /// No task panics, no step is refused, the operator does not write in a loop, and `rebuild-at` rebuilds.
    Progress,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub invariant: Invariant,
    /// Up to the first colon it names the kind of violation, and nothing of this world.
    pub message: String,
}

impl Violation {
    fn new(invariant: Invariant, message: String) -> Self {
        Self { invariant, message }
    }

    pub(super) fn broke_down(error: &anyhow::Error) -> Self {
        Self::new(Invariant::Progress, format!("{error:#}"))
    }

    pub(super) fn kind(&self) -> &str {
        self.message.split(':').next().unwrap_or_default()
    }
}

/// Chips that a replica has got since the last check.
struct Gain<'a> {
    unit: &'a Unit,
    chips: u32,
}

#[derive(Default)]
pub(super) struct Invariants {
    /// The first.
    pub(super) violation: Option<Violation>,
    safety: safety::Safety,
    readiness: readiness::Readiness,
    limits: limits::Limits,
    claims: claims::Claims,
    caps: caps::Caps,
    order: order::Order,
    idleness: idleness::Idleness,
    rebuilds: rebuilds::Rebuilds,
    /// By path: what all hardware held at the last check.
    held: BTreeMap<String, u32>,
    /// The revision of the observation that was checked last, and when.
    checked: Option<(u64, Instant)>,
}

impl Invariants {
    /// Whether something is amiss that becomes a violation if it lasts.
    pub(super) fn is_undecided(&self) -> bool {
        self.idleness.is_undecided()
    }

    /// Judges the operator's latest writes by the world as it was before them.
    pub(super) fn check_writes(&mut self, world: &World, seen: &Observation) {
        let violations = self.safety.check_writes(&world.writes(), seen);
        self.add(violations);
    }

    pub(super) fn check(&mut self, seen: &Observation) {
        const WHILE_UNCHANGED: Duration = Duration::from_secs(10);
        let violations = self.readiness.check(seen);
        self.add(violations);
        if self.checked.is_some_and(|(revision, at)| revision == seen.revision && at.elapsed() < WHILE_UNCHANGED) {
            return;
        }
        self.checked = Some((seen.revision, Instant::now()));
        let (queues, gains) = (Queue::of_reservations(seen), self.gains(seen));
        let violations = [
            self.safety.check(seen),
            self.limits.check(seen),
            // A theft is judged by the pools' circumstances before it, so this comes before the caps.
            self.claims.check(seen, &queues, &gains, &self.caps),
            self.caps.check(seen, &queues),
            self.order.check(seen, &queues, &gains, &self.caps),
            self.idleness.check(seen, &queues),
            self.rebuilds.check(seen),
        ];
        self.add(violations.into_iter().flatten());
    }

    fn gains<'a>(&mut self, seen: &'a Observation) -> Vec<Gain<'a>> {
        let all = seen.cloud.units.iter().chain(&seen.cloud.left);
        let before = std::mem::replace(&mut self.held, all.map(|unit| (unit.path.clone(), unit.held)).collect());
        let gain =
            |unit: &'a Unit| Gain { unit, chips: unit.held.saturating_sub(*before.get(&unit.path).unwrap_or(&0)) };
        seen.cloud.units.iter().map(gain).filter(|gain| gain.chips > 0).collect()
    }

    fn add(&mut self, violations: impl IntoIterator<Item = Violation>) {
        self.violation = self.violation.take().or(violations.into_iter().next());
    }
}

/// Since when each of some conditions has held without a break.
struct Stopwatch<K>(BTreeMap<K, Instant>);

impl<K> Default for Stopwatch<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Stopwatch<K> {
    /// Takes those that hold now, and gives each one's value with its start.
    fn time<T>(&mut self, holding: impl IntoIterator<Item = (K, T)>) -> Vec<(T, Instant)> {
        let before = std::mem::take(&mut self.0);
        let timed = holding.into_iter().map(|(key, value)| {
            let since = before.get(&key).copied().unwrap_or_else(Instant::now);
            self.0.insert(key, since);
            (value, since)
        });
        timed.collect()
    }
}
