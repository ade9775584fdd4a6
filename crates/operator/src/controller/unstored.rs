//! Going on while Kubernetes refuses to store an object's state. The state is kept in memory meanwhile, and the object
//! only repairs and gives up what it has.

use std::time::Duration;

use slicekeeper_api::Cause;
use slicekeeper_plan::model::Blocker;
use slicekeeper_plan::reconcile::{Input, Reconciler};
use tokio::time::Instant;

use super::store::ObjectWriter;
use super::{Controller, backoff};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Unstored {
    refusal: Blocker,
    /// The state as it is stored.
    stored: Option<String>,
    /// What it would be by now.
    pub(super) kept: Option<String>,
    /// The `resourceVersion` at the refusal.
    version: Option<String>,
    refusals: u32,
    pub(super) retry_at: Instant,
}

/// Gives a reconcile the state that is kept in memory. Returns the refusal, unless it is time to try again.
pub(super) fn recall<K: Reconciler>(
    controller: &Controller,
    input: &mut Input<K>,
    writer: &ObjectWriter<K>,
) -> Option<Blocker> {
    let is_untouched = writer.is_reported();
    let mut object_state = controller.object_state(&input.key);
    // Whoever changes the stored state knows better.
    object_state.unstored.take_if(|unstored| unstored.stored.as_deref() != writer.state);
    let unstored = object_state.unstored.as_ref()?;
    if let Some(stored) = unstored.kept.as_deref().and_then(|text| serde_json::from_str(text).ok()) {
        input.stored = stored;
    }
    let is_unchanged = is_untouched || unstored.version == writer.meta.resource_version;
    (is_unchanged && Instant::now() < unstored.retry_at).then(|| unstored.refusal.clone())
}

pub(super) fn note<K: Reconciler>(controller: &Controller, writer: &ObjectWriter<K>, refusal: Blocker) {
    let mut object_state = controller.object_state(writer.key);
    let (kept, refusals) =
        object_state.unstored.take().map_or((None, 1), |last| (last.kept, last.refusals.saturating_add(1)));
    object_state.unstored = Some(Box::new(Unstored {
        refusal,
        stored: writer.state.map(str::to_owned),
        kept,
        version: writer.meta.resource_version.clone(),
        refusals,
        retry_at: Instant::now() + backoff(refusals.saturating_add(2), LONGEST_PAUSE, &controller.settings.environment),
    }));
}

/// Passes on an error that the next try may not meet. Any other is a reason to report, after what it `prevents`.
pub(super) fn refusal<K: Reconciler>(
    controller: &Controller,
    writer: &ObjectWriter<K>,
    prevents: &str,
    error: kube::Error,
) -> kube::Result<Blocker> {
    let object_state = controller.object_state(writer.key);
    let is_lasting = object_state.errors > 1 || object_state.unstored.is_some();
    let why = match &error {
        kube::Error::Api(status) if matches!(status.code, 404 | 409) => return Err(error),
        kube::Error::Api(status) if is_lasting || (status.code < 500 && status.code != 429) => &status.message,
        _ if is_lasting => "the API server does not answer",
        _ => return Err(error),
    };
    Ok(Blocker::new(Cause::StateNotStored, format!("{prevents}: {why}")))
}
