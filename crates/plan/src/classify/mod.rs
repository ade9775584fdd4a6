//! From what Google and the autoscaler say to one [`Cause`].
//!
//! Statuses and most codes mislead: a 403 can be a rate limit and a 429 a full reservation. So [`classify`] trusts
//! the few codes that mean one thing, then the wording, and only then a general code or the status. It answers what
//! the text alone supports; callers correct that with what they observe.

pub mod autoscaler;
mod codes;
mod concepts;
mod network;
mod quota;
mod reading;
mod steady;
#[cfg(test)]
mod tests;
mod wording;

use slicekeeper_api::Cause;

pub(crate) use network::lacks_network;
pub use quota::{Quota, QuotaScope, quota};
pub use steady::steady;

use reading::Reading;

/// An error as it was reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Symptom<'a> {
    pub surface: Option<Surface>,
    pub http_status: Option<u16>,
    /// A legacy reason, an operation's error code, a gRPC name or number, a resource's state or an event's reason.
    pub code: Option<&'a str>,
    /// Google's text, bare or wrapped by a client.
    pub message: &'a str,
}

/// Where an error was seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Surface {
    ComputeHttp,
    ComputeOperation,
    MigStatus,
    GkeHttp,
    GkeOperation,
    GkeCondition,
    TpuHttp,
    TpuOperation,
    QueuedResourceState,
    K8sEvent,
}

impl<'a> From<&'a str> for Symptom<'a> {
    fn from(message: &'a str) -> Self {
        Self { message, ..Self::default() }
    }
}

/// The cause that an error names, or `Unknown`. It is never one of the causes that only slicekeeper can find.
pub fn classify(symptom: &Symptom) -> Cause {
    autoscaler::cause_of_event(symptom).unwrap_or_else(|| interpret(symptom))
}

fn interpret(symptom: &Symptom) -> Cause {
    let reading = Reading::of(symptom);
    // In an event, "Internal error" is the autoscaler's word for whatever it has no word for.
    let is_event = symptom.surface == Some(Surface::K8sEvent);
    let worded = wording::cause(&reading.sentences).filter(|&cause| !(is_event && cause == Cause::Transient));
    let named = codes::specific(&reading, worded).or(worded);
    named.or_else(|| weigh(wording::hint(&reading.sentences), codes::general(&reading))).unwrap_or(Cause::Unknown)
}

/// Settles between two weak witnesses: everyday words, and a vague code or status.
fn weigh(hint: Option<Cause>, general: Option<Cause>) -> Option<Cause> {
    match (hint, general) {
        // Google asks for a retry under a 400 and a 409 too.
        (Some(Cause::Transient), Some(Cause::InvalidConfiguration | Cause::AlreadyExists)) | (_, None) => hint,
        _ => general,
    }
}
