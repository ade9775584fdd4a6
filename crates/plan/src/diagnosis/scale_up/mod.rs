//! Why a pool does not grow: many reports, each of them partial, joined into one cause.
//!
//! [`cluster`] and [`google`] turn what each side says into [`Report`]s, and [`conclude`] weighs them against what we
//! observe ourselves.

pub(crate) mod cluster;
pub(crate) mod google;

use slicekeeper_api::{Cause, Evidence, Pending};

use crate::classify::{quota, steady};
use crate::model::Blocker;

const FAILED: &str = "the scale-up failed";

/// One source's account of a failure.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub(crate) blocker: Blocker,
    /// It shows that a scale-up is failing now. Other reports only explain one that is.
    pub(crate) is_current: bool,
}

impl Report {
    pub(crate) fn new(cause: Cause, what: &str, source: &str, reason: &str, text: &str) -> Self {
        let quota = quota(text).filter(|_| cause == Cause::QuotaExceeded);
        let what = quota.as_ref().map_or_else(|| steady(what), |quota| format!("{quota} is exceeded"));
        let blocker = Blocker::new(cause, format!("{FAILED}: {what}")).evidence(source, reason, text);
        Self { blocker: with_quota_remedy(blocker), is_current: true }
    }

    fn past(self) -> Self {
        Self { is_current: false, ..self }
    }

    pub(crate) fn names_a_cause(&self) -> bool {
        !matches!(self.blocker.cause, Cause::Unknown | Cause::Transient | Cause::ScaleUpBackoff)
    }

    /// GKE's own word for every fault of a reservation, and for a stockout.
    fn says_invalid_reservation(&self) -> bool {
        let says = |text: &str| text.to_lowercase().replace('_', " ").contains("invalid reservation");
        self.blocker.evidence.iter().any(|it| says(&it.reason) || says(&it.message))
    }
}

fn with_quota_remedy(blocker: Blocker) -> Blocker {
    match blocker.evidence.iter().find_map(|it| quota(&it.message)).filter(|_| blocker.cause == Cause::QuotaExceeded) {
        Some(quota) => blocker.remedy(quota.remedy()),
        None => blocker,
    }
}

/// What we see of the pool's reservation now.
pub(crate) enum Reserved {
    No,
    /// It cannot be read.
    Unverified,
    /// It is missing, or cannot serve this pool.
    Unfit(Blocker),
    /// It has no room for one more slice or node.
    Full(Blocker),
    Sound,
}

/// `reports` has the freshest first. `earlier` is the conclusion that was last reported, if the failure has lasted.
pub(crate) fn conclude(reports: &[Report], reserved: Reserved, earlier: Option<&Pending>) -> Option<Blocker> {
    let first = reports.iter().find(|report| report.is_current)?;
    let told = chief(reports).map(|report| report.blocker.clone());
    let is_about_capacity = told.as_ref().is_none_or(|told| is_about_capacity(told.cause));
    let is_sound = matches!(reserved, Reserved::Sound);
    let mut blocker = match (reserved, told) {
        (Reserved::Unfit(observed), _) => observed,
        (Reserved::Full(observed), _) if is_about_capacity => observed,
        (Reserved::No, Some(told)) if is_about_capacity => stockout(told),
        (_, Some(told)) => told,
        (Reserved::No, None) if reports.iter().any(Report::says_invalid_reservation) => stockout(first.blocker.clone()),
        (_, None) => match earlier.filter(|earlier| earlier.cause != Cause::Unknown) {
            // In backoff the autoscaler no longer says what went wrong.
            Some(earlier) => Blocker::from(earlier),
            None => first.blocker.clone(),
        },
    };
    let said = reports.iter().flat_map(|report| &report.blocker.evidence);
    blocker = build_on(earlier, blocker, said);
    let is_told = blocker.message.starts_with(FAILED);
    Some(match blocker.cause {
        Cause::ReservationExhausted if is_sound => recovered(blocker, "on a full reservation, which has room now"),
        _ if is_sound && !is_told => {
            recovered(Blocker { cause: Cause::ScaleUpBackoff, ..blocker }, "on the reservation, which is sound now")
        }
        _ => blocker,
    })
}

fn recovered(blocker: Blocker, how: &str) -> Blocker {
    Blocker { message: format!("{FAILED} {how}"), ..blocker }
        .remedy("wait for the autoscaler to retry, which can take 30 minutes")
}

/// Sources come and go with each retry, so while the cause lasts, the report changes only when one says something new.
fn build_on<'a>(earlier: Option<&Pending>, blocker: Blocker, said: impl Iterator<Item = &'a Evidence>) -> Blocker {
    let earlier = earlier.filter(|earlier| earlier.cause == blocker.cause);
    let said: Vec<_> = blocker.evidence.iter().cloned().chain(said.cloned()).collect();
    let mut evidence = earlier.map(|earlier| earlier.evidence.clone()).unwrap_or_default();
    // What the same kind of source said before is outdated once it says something else.
    evidence
        .retain(|old| said.contains(old) || said.iter().all(|new| new.reason != old.reason || kind(new) != kind(old)));
    let kept = evidence.len();
    for new in said {
        if !evidence.iter().any(|known| (&known.reason, &known.message) == (&new.reason, &new.message)) {
            evidence.push(new);
        }
    }
    let is_repeat = |earlier: &&Pending| {
        [&earlier.message, &blocker.message].iter().all(|message| message.starts_with(FAILED)) && evidence.len() == kept
    };
    Blocker { evidence: evidence.clone(), ..earlier.filter(is_repeat).map_or(blocker.clone(), Blocker::from) }
}

/// `Pod`, `ConfigMap` or `group`.
fn kind(evidence: &Evidence) -> Option<&str> {
    evidence.source.split(' ').next()
}

/// The freshest report that names a cause settles it. Of those that agree, the one with figures or most words speaks.
fn chief(reports: &[Report]) -> Option<&Report> {
    let telling = || reports.iter().filter(|report| report.names_a_cause());
    let cause = telling().find(|report| report.is_current).or_else(|| telling().next())?.blocker.cause;
    let has_figures = |report: &Report| report.blocker.evidence.iter().any(|it| quota(&it.message).is_some());
    let alike = telling().filter(|report| report.blocker.cause == cause);
    alike.max_by_key(|report| (has_figures(report), report.blocker.message.len()))
}

/// The causes that Google gives for each other.
fn is_about_capacity(cause: Cause) -> bool {
    matches!(
        cause,
        Cause::Stockout | Cause::ReservationExhausted | Cause::ReservationMismatch | Cause::ReservationNotFound
    )
}

fn stockout(told: Blocker) -> Blocker {
    if told.cause == Cause::Stockout {
        return told;
    }
    let message = format!("{FAILED}: the zone is out of stock; Google blames a reservation, but the pool names none");
    Blocker { evidence: told.evidence, ..Blocker::new(Cause::Stockout, message) }
}
