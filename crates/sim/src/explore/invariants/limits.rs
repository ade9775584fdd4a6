//! No namespace gains chips beyond its limit, as the emulator counts them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::{Invariant, Violation};
use crate::explore::observation::{Observation, Purchase, Unit, name_of};
use crate::explore::scenario::{CHIP_HOURS, Id};
use crate::world::Cloud;

/// What was granted under the old limit can arrive this long after a new one.
const LATEST_GRANT: Duration = Duration::from_secs(90);

#[derive(Default)]
pub(super) struct Limits {
    accounts: BTreeMap<String, Account>,
}

struct Account {
    limit: u32,
    changed: Instant,
    /// Above the limit after that was lowered, since what runs stays, is repaired and, as a pool, grows.
    ceiling: u32,
    usage: Usage,
}

/// What a namespace has, with or without an object.
struct Usage {
    /// A pool counts with all that the autoscaler may give it.
    chips: u32,
    /// The same, with what is under repair or capped.
    footprint: u32,
    chip_hours: u32,
    /// The paths of what does not count, since an admin has released it.
    released: BTreeSet<String>,
}

fn purchases<'a>(seen: &'a Observation, namespace: &'a str) -> impl Iterator<Item = &'a Purchase> {
    let own = seen.cloud.purchases.iter().filter(move |it| it.owner.namespace == namespace);
    own.filter(|it| !seen.is_released(&it.path, &it.owner))
}

impl Usage {
    fn of(seen: &Observation, namespace: &str) -> Self {
        let gpus: u32 = purchases(seen, namespace).map(|it| it.gpus).sum();
        let units = seen.cloud.units.iter().filter(|unit| unit.replica.0.namespace == namespace);
        let chips = |unit: &Unit| if unit.is_pool() && unit.works { unit.size } else { unit.held };
        let replicas = seen.replicas.iter().filter(|((id, _), _)| id.namespace == namespace);
        let left = seen.left_by(namespace).map(|unit| unit.size.max(unit.held));
        let marked = seen.cloud.marked.iter().filter(|(_, owner)| owner.namespace == namespace);
        Self {
            chips: gpus + units.chain(seen.left_by(namespace)).map(chips).sum::<u32>(),
            footprint: gpus + replicas.map(|(_, replica)| replica.footprint).chain(left).sum::<u32>(),
            chip_hours: purchases(seen, namespace).map(|it| it.chip_hours).sum(),
            released: marked.filter(|(path, id)| seen.is_released(path, id)).map(|(path, _)| path.clone()).collect(),
        }
    }
}

impl Limits {
    pub(super) fn check(&mut self, seen: &Observation) -> Vec<Violation> {
        let mut violations = Vec::new();
        for (namespace, limit) in &seen.policies {
            let limit = limit.unwrap_or(u32::MAX);
            let account = self.accounts.entry(namespace.clone()).or_insert_with(|| {
                let is_new = !seen.objects.keys().chain(seen.departed.keys()).any(|id| id.namespace == *namespace);
                let ceiling = if is_new { limit } else { u32::MAX };
                Account { limit, changed: Instant::now(), ceiling, usage: Usage::of(seen, namespace) }
            });
            let before = std::mem::replace(&mut account.usage, Usage::of(seen, namespace));
            let Usage { chips, footprint, chip_hours, ref released } = account.usage;
            if std::mem::replace(&mut account.limit, limit) != limit {
                account.changed = Instant::now();
            }
            // What was released counts again once an object takes it back, and nothing has grown.
            if before.released.difference(released).any(|path| seen.cloud.marked.contains_key(path)) {
                let regained = footprint.saturating_sub(before.footprint);
                (account.ceiling, account.changed) = (account.ceiling.saturating_add(regained), Instant::now());
                continue;
            }
            if account.changed.elapsed() > LATEST_GRANT {
                account.ceiling = account.ceiling.min(footprint);
            }
            account.ceiling = account.ceiling.max(limit);

            if chips > before.chips.max(account.ceiling) {
                let message =
                    format!("too many chips: {namespace} has grown to {chips}, and may have {}", account.ceiling);
                violations.push(Violation::new(Invariant::Limits, message));
            }
            if chip_hours > before.chip_hours.max(CHIP_HOURS) {
                let message = format!("too many chip-hours: {namespace} has {chip_hours}, and may have {CHIP_HOURS}");
                violations.push(Violation::new(Invariant::Limits, message));
            }
        }
        violations
    }
}

/// Whether the limit has room for all that the namespace has and asks for, so that nothing can be denied over it. An
/// object that breaks another rule counts only with what it has.
pub(super) fn has_room_for_all(seen: &Observation, namespace: &str) -> bool {
    let Some(Some(limit)) = seen.policies.get(namespace) else { return true };
    let replicas = seen.replicas.iter().filter(|((id, _), _)| id.namespace == namespace);
    let chips = replicas.map(|((id, index), replica)| {
        let counted = seen.objects.get(id).filter(|it| *index < it.replicas && !seen.breaks_a_rule(id, it));
        replica.footprint.max(counted.map_or(0, |object| object.most))
    });
    let left = seen.left_by(namespace).map(|unit| unit.size.max(unit.held));
    let bought = purchases(seen, namespace).map(|it| it.gpus);
    let to_buy = seen.objects.iter().filter(|(id, _)| id.namespace == namespace).filter_map(|(id, object)| {
        let own = purchases(seen, namespace).filter(|it| it.owner == *id && !seen.is_left(&it.path, id));
        Some(object.gpus()?.saturating_sub(own.map(|it| it.gpus).sum()))
    });
    // A request that was left may get its node at any time.
    let is_open_request = |(path, owner): (&String, &Id)| {
        owner.namespace == namespace
            && Cloud::collection_of(path) == "queuedResources"
            && seen.is_left(path, owner)
            && !seen.is_released(path, owner)
            && seen.cloud.left.iter().all(|unit| unit.request.as_deref() != Some(name_of(path)))
    };
    chips.chain(left).chain(bought).chain(to_buy).sum::<u32>() <= *limit
        && !seen.cloud.marked.iter().any(is_open_request)
}
