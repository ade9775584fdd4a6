//! Why an object of ours waits, and who holds the reservation behind it.

use serde::Deserialize;
use slicekeeper_api::{CapacityReservation, Cause, ConditionStatus, ConditionType, Holder, Kind, Summary, UsageUnit};

use super::{Answer, Sight};
use crate::model::{Blocker, ObjectKey};

const MOST_HOLDERS: usize = 5;

/// The part of a status that every kind has, or lacks harmlessly.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reported {
    #[serde(flatten)]
    summary: Summary,
    reservation: Option<String>,
    zone: Option<String>,
}

impl Sight {
    pub fn object(&self, key: &ObjectKey, generation: i64, status: &Reported) -> Answer {
        let summary = &status.summary;
        let ready = summary.condition(ConditionType::Ready).map(|ready| ready.message.as_str());
        let mut answer = match (&summary.pending, ready) {
            (Some(pending), _) => Blocker::from(pending).into(),
            (None, None) => Answer::underway("the operator has not reported on it; is it running?"),
            (None, Some(message)) if summary.is_true(ConditionType::Ready) => {
                Answer::settled(format!("Ready: {message}"))
            }
            (None, Some(message)) => Answer::underway(message),
        };
        if ready.is_some() && summary.observed_generation < generation {
            answer.notes.push("this is about an earlier spec; the operator has yet to see the last edit".to_owned());
        }
        let deferred = summary.condition(ConditionType::UpToDate).filter(|_| !summary.is_true(ConditionType::UpToDate));
        let suspended = summary.condition(ConditionType::Suspended);
        let known = deferred.into_iter().chain(suspended).filter(|it| it.status != ConditionStatus::Unknown);
        answer.notes.extend(known.map(|it| it.message.clone()).filter(|note| *note != answer.message));
        let answer = answer.about(key);
        match self.reservations.iter().find(|it| key.kind == Kind::CapacityReservation && ObjectKey::of(*it) == *key) {
            Some(itself) => describe(itself, answer),
            None => self.with_reservation(answer, status.reservation.as_deref(), status.zone.as_deref()),
        }
    }

    /// Adds the reservation that a status names as `projects/OWNER/reservations/NAME`, and its holders if they matter.
    pub(super) fn with_reservation(&self, answer: Answer, path: Option<&str>, zone: Option<&str>) -> Answer {
        let tracks = |object: &&CapacityReservation| {
            let Some(status) = &object.status else { return false };
            let parts = status.owner_project.as_ref().or(status.project.as_ref()).zip(status.reservation_name.as_ref());
            parts.is_some_and(|(owner, name)| path == Some(&format!("projects/{owner}/reservations/{name}")))
                && zone.is_none_or(|zone| zone == object.spec.zone)
        };
        match self.reservations.iter().find(tracks) {
            Some(object) => describe(object, answer),
            None => Answer { reservation: path.map(str::to_owned), ..answer },
        }
    }
}

fn describe(object: &CapacityReservation, answer: Answer) -> Answer {
    let status = object.status.clone().unwrap_or_default();
    let usage = status.usage.map(|usage| {
        let unit = if usage.unit == UsageUnit::Chips { "chips" } else { "VMs" };
        format!(", {} of {} {unit} free", usage.free, usage.total)
    });
    let is_contested = matches!(answer.cause, Some(Cause::ReservationExhausted | Cause::Queued | Cause::ResourceInUse));
    let holders = status.holders.iter().filter(|_| is_contested).take(MOST_HOLDERS).map(mention).collect();
    Answer { reservation: Some(format!("{}{}", ObjectKey::of(object), usage.unwrap_or_default())), holders, ..answer }
}

fn mention(Holder { kind, namespace, name, amount, .. }: &Holder) -> String {
    let path: Vec<_> = [namespace, name].into_iter().flatten().map(String::as_str).collect();
    if path.is_empty() { format!("{kind} ({amount})") } else { format!("{kind} {} ({amount})", path.join("/")) }
}
