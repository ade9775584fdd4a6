//! The budget and the backoff for rebuilding hardware that Google does not repair.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use slicekeeper_api::{Cause, Repair, RepairPolicy, RepairStatus};

use crate::model::Blocker;

const HEALTH_THAT_RESETS: SignedDuration = SignedDuration::from_hours(1);
const FIRST_BACKOFF: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(15);

/// The repairs of one replica, kept in the state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Repairs {
    attempts: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    healthy_since: Option<Timestamp>,
}

pub(crate) enum Verdict {
    /// Rebuild now, and remember this.
    Rebuild(Repairs),
    WaitUntil(Timestamp),
    Refused(Blocker),
}

impl Repairs {
    /// What to do about a fault. The first rebuild is at once; each further one waits twice as long.
    pub(crate) fn on_fault(self, spec: Option<&Repair>, fault: &Blocker, now: Timestamp) -> Verdict {
        let spec = spec.cloned().unwrap_or_default();
        if spec.policy() == RepairPolicy::None {
            return Verdict::Refused(
                fault.clone().remedy("set repair.policy: Rebuild, or slicekeeper.dev/rebuild-at, to have it rebuilt"),
            );
        }
        if self.attempts >= spec.max_attempts() {
            let message = format!("{}; gave up after {} repairs", fault.message, self.attempts);
            return Verdict::Refused(Blocker {
                evidence: fault.evidence.clone(),
                ..Blocker::new(Cause::RepairExhausted, message)
            });
        }
        let backoff = FIRST_BACKOFF.saturating_mul(1 << self.attempts.saturating_sub(1).min(16)).min(LONGEST_BACKOFF);
        match self.last_at.and_then(|last| last.checked_add(backoff).ok()) {
            Some(due) if due > now => Verdict::WaitUntil(due),
            _ => Verdict::Rebuild(Self { attempts: self.attempts + 1, last_at: Some(now), healthy_since: None }),
        }
    }

    /// Notes that the replica is healthy. Also gives the time at which the count will reset, for a wake-up.
    pub(crate) fn on_health(self, now: Timestamp) -> (Self, Option<Timestamp>) {
        let since = self.healthy_since.unwrap_or(now);
        match since.checked_add(HEALTH_THAT_RESETS) {
            Ok(reset) if self.attempts > 0 && reset > now => (Self { healthy_since: Some(since), ..self }, Some(reset)),
            _ => (Self::default(), None),
        }
    }

    pub(crate) fn status(self) -> Option<RepairStatus> {
        (self.attempts > 0).then_some(RepairStatus { attempts: self.attempts, last_attempt_time: self.last_at })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    fn fault(repairs: Repairs, max_attempts: u32, seconds: i64) -> Verdict {
        let spec = Repair { max_attempts: Some(max_attempts), ..Repair::default() };
        repairs.on_fault(Some(&spec), &Blocker::new(Cause::Preempted, "preempted"), at(seconds))
    }

    #[test]
    fn repairs_back_off_and_then_run_out() {
        let Verdict::Rebuild(once) = fault(Repairs::default(), 3, 0) else { panic!("the first repair is at once") };
        assert!(matches!(fault(once, 3, 10), Verdict::WaitUntil(due) if due == at(30)));
        let Verdict::Rebuild(twice) = fault(once, 3, 30) else { panic!("the backoff is over") };
        assert!(matches!(fault(twice, 3, 31), Verdict::WaitUntil(due) if due == at(90)));
        assert!(matches!(fault(twice, 2, 9000), Verdict::Refused(blocker) if blocker.cause == Cause::RepairExhausted));
    }

    #[test]
    fn an_hour_of_health_resets_the_count() {
        let Verdict::Rebuild(once) = fault(Repairs::default(), 1, 0) else { panic!("the first repair is at once") };
        let (healthy, reset) = once.on_health(at(100));
        assert_eq!(reset, Some(at(3700)));
        assert_eq!(healthy.on_health(at(3699)).0, healthy);
        assert!(healthy.on_health(at(3700)).0 == Repairs::default());
    }
}
