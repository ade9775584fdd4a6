//! A new value of `rebuild-at` is followed by a rebuild.

use std::time::Duration;

use slicekeeper_sandbox::emulator::Json;

use super::limits::has_room_for_all;
use super::{Invariant, Stopwatch, Violation};
use crate::explore::observation::{Object, Observation};
use crate::explore::scenario::{ALL_CAPACITY, Id};

/// From nothing in its way to the release of the next replica.
const DELAY: Duration = Duration::from_secs(180);

#[derive(Default)]
pub(super) struct Rebuilds {
    due: Stopwatch<Id>,
}

impl Rebuilds {
    pub(super) fn check(&mut self, seen: &Observation) -> Vec<Violation> {
        let awaiting = seen.replicas.iter().filter(|(_, replica)| replica.awaits_rebuild).map(|((id, _), _)| id);
        let due = awaiting.filter(|id| seen.objects.get(id).is_some_and(|object| is_unhindered(seen, id, object)));
        let timed = self.due.time(due.map(|id| (id.clone(), id))).into_iter();
        let violation = |id| Violation::new(Invariant::Progress, format!("rebuild ignored: {id} keeps its hardware"));
        timed.filter(|(_, since)| seen.trouble.recovered(*since) > DELAY).map(|(id, _)| violation(id)).collect()
    }
}

/// All of its replicas run as the spec asks, so each needs only the chips that it has.
fn is_unhindered(seen: &Observation, id: &Id, object: &Object) -> bool {
    let is_sound = |index| {
        let id = (id.clone(), index);
        let built = seen.replicas.get(&id).and_then(|replica| replica.built.as_ref());
        seen.cloud.unit(&id).is_some_and(|unit| unit.works && unit.held >= object.least && !seen.is_busy(unit))
            && built.is_some_and(|built| built.is_first_choice(object))
    };
    (0..object.replicas).all(is_sound)
        && !object.is_suspended()
        && !object.spec().has("capacity.flexStart")
        && object.reservation.as_deref() != Some(ALL_CAPACITY)
        && !seen.breaks_a_rule(id, object)
        && has_room_for_all(seen, &id.namespace)
}
