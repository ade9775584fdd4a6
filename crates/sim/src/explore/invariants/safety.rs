//! Nothing leaks, is duplicated or is needlessly deleted, and nothing foreign is touched.

use std::time::Duration;

use slicekeeper_api::Kind;

use super::{Invariant, Stopwatch, Violation};
use crate::explore::observation::{Observation, Unit, name_of};
use crate::explore::scenario::ALL_CAPACITY;
use crate::world::{Act, Cloud, Write};

/// A delete that was decided for a good reason can arrive this long after the reason has passed.
const LATEST_WRITE: Duration = Duration::from_secs(90);
/// How long the removal of something may take when nothing is in its way.
const REMOVAL: Duration = Duration::from_secs(180);

#[derive(Default)]
pub(super) struct Safety {
    writes_checked: usize,
    /// By path: hardware that nothing gives a reason to delete.
    needed: Stopwatch<String>,
    /// By path or by object: what ought to go.
    unwanted: Stopwatch<String>,
}

fn violation(message: String) -> Violation {
    Violation::new(Invariant::Safety, message)
}

impl Safety {
    pub(super) fn check_writes(&mut self, writes: &[Write], seen: &Observation) -> Vec<Violation> {
        let new = &writes[std::mem::replace(&mut self.writes_checked, writes.len())..];
        new.iter().filter_map(|write| self.check_write(write, seen)).collect()
    }

    fn check_write(&self, Write { act, target, .. }: &Write, seen: &Observation) -> Option<Violation> {
        if *act != Act::Disrupt && seen.foreign.contains(target) {
            return Some(violation(format!("foreign resource touched: {act:?} {target}")));
        }
        let is_request = Cloud::collection_of(target) == "queuedResources";
        let is_hit =
            |unit: &&Unit| unit.path == *target || (is_request && unit.request.as_deref() == Some(name_of(target)));
        let unit = seen.cloud.units.iter().chain(&seen.cloud.left).find(is_hit).filter(|_| *act == Act::Destroy)?;
        let needed = self.needed.0.get(&unit.path)?.elapsed();
        (needed > LATEST_WRITE).then(|| {
            violation(format!("needless delete: {target} has worked, and been wanted, for {} s", needed.as_secs()))
        })
    }

    pub(super) fn check(&mut self, seen: &Observation) -> Vec<Violation> {
        let units = &seen.cloud.units;
        let left = seen.cloud.left.iter().filter(|unit| unit.works && unit.held > 0);
        let needed = units.iter().filter(|unit| is_needed(unit, seen)).chain(left);
        self.needed.time(needed.map(|unit| (unit.path.clone(), ())));

        let mut violations = Vec::new();
        for (path, owner) in seen.cloud.marked.iter().filter(|(_, owner)| !seen.objects.contains_key(owner)) {
            if !seen.is_left(path, owner) {
                violations.push(violation(format!("leak: {owner} is gone, and Google has {path}")));
            }
        }
        for unit in units {
            if let Some(first) = seen.cloud.unit(&unit.replica).filter(|first| first.path != unit.path) {
                violations.push(violation(format!("duplicate: {} and {}", first.path, unit.path)));
            }
        }
        for (what, since) in self.unwanted.time(unwanted(seen).map(|what| (what.clone(), what))) {
            if seen.trouble.recovered(since) > REMOVAL {
                violations.push(violation(format!("not removed: {what} is no longer wanted, and stays")));
            }
        }
        violations
    }
}

fn is_needed(unit: &Unit, seen: &Observation) -> bool {
    let acts_once = |kind| matches!(kind, Kind::ReservationMaintenance | Kind::FaultyHostReport);
    let may_be_evicted =
        unit.reservation.as_deref() == Some(ALL_CAPACITY) && seen.objects.keys().any(|id| acts_once(id.kind));
    let Some(object) = seen.objects.get(&unit.replica.0).filter(|_| unit.works && unit.held > 0) else { return false };
    let may_be_replaced = seen.replicas.get(&unit.replica).is_some_and(|replica| replica.may_be_replaced(object));
    let is_wanted = object.wants(unit.replica.1) && !may_be_replaced && !may_be_evicted;
    is_wanted || seen.is_busy(unit) || (object.is_terminating() && object.retains())
}

/// Forged records, and surplus replicas and deleted objects unless a documented reason keeps them.
fn unwanted(seen: &Observation) -> impl Iterator<Item = String> {
    let is_kept = |id| {
        seen.objects.get(id).is_none_or(|object| object.is_suspended())
            || seen.cloud.units.iter().any(|unit| unit.replica.0 == *id && seen.is_busy(unit))
    };
    let surplus =
        seen.cloud.units.iter().filter(move |it| seen.wanting(&it.replica).is_none() && !is_kept(&it.replica.0));
    let deleted = seen.objects.iter().filter(move |(id, it)| id.is_consumer() && it.is_terminating() && !is_kept(id));
    let has_record = |id: &&_| seen.objects.get(*id).is_some_and(|it| it.has_record() && !it.is_terminating());
    let records = seen.forged.iter().filter(has_record).map(|id| format!("the record annotation of {id}"));
    surplus.map(|unit| unit.path.clone()).chain(deleted.map(|(id, _)| id.to_string())).chain(records)
}
