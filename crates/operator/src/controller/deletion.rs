//! Whether the deletion of an object is an order to destroy its hardware, and from when.

use std::time::Duration;

use jiff::Timestamp;
use slicekeeper_api::Cause;
use slicekeeper_plan::model::{Blocker, ObjectKey};
use slicekeeper_plan::reconcile::{Deletion, Reconciler};
use tokio::time::Instant;

use super::Controller;
use super::store::ObjectWriter;
use crate::observe::crd;

const AFTER_A_FAILED_READ: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct Noticed {
    pub(super) at: Instant,
    /// It is read once: a CRD that goes later did not cause this deletion.
    goes_with_crd: Option<bool>,
}

/// Also says when to ask again.
pub(super) async fn of<K: Reconciler>(
    controller: &Controller,
    key: &ObjectKey,
    object: &K,
) -> (Deletion, Option<Duration>) {
    let Some(deleted) = object.meta().deletion_timestamp.as_ref().filter(|_| object.cloud().is_some()) else {
        return (Deletion::Ordered, None);
    };
    let mut noticed =
        *controller.object_state(key).deletion.get_or_insert(Noticed { at: Instant::now(), goes_with_crd: None });
    if noticed.goes_with_crd.is_none() {
        noticed.goes_with_crd = match crd::state::<K>(&controller.kube).await {
            Ok(crd::State::Stays) => Some(false),
            Ok(crd::State::GoesSince(time)) => Some(time <= deleted.0),
            Ok(crd::State::Gone) => Some(true),
            Err(error) => return (Deletion::Unverified(unread(&error)), Some(AFTER_A_FAILED_READ)),
        };
        controller.object_state(key).deletion = Some(noticed);
    }
    match controller.settings.deletion_delay.saturating_sub(noticed.at.elapsed()) {
        _ if noticed.goes_with_crd == Some(true) => (Deletion::WithCrd, None),
        Duration::ZERO => (Deletion::Ordered, None),
        left => (Deletion::Delayed, Some(left)),
    }
}

/// The first state is stored right after the finalizer, so an object that has it without one has lost what it knew of its
/// writes. Those of this process are known all the same.
pub(super) fn unknown_writes_until<K: Reconciler>(
    controller: &Controller,
    writer: &ObjectWriter<K>,
) -> Option<Timestamp> {
    let (now, mut object_state) = (controller.observer.now(), controller.object_state(writer.key));
    let is_lost = writer.has_finalizer()
        && writer.state.is_none()
        && !writer.has_annotation()
        && !object_state.added_finalizer
        && !object_state.has_state
        && object_state.unstored.is_none();
    if is_lost && object_state.unknown_writes_until.is_none() {
        object_state.unknown_writes_until = now.checked_add(controller.settings.unknown_for).ok();
    }
    object_state.unknown_writes_until
}

fn unread(error: &kube::Error) -> Blocker {
    let problem = "cannot tell whether the object goes only because its CRD does";
    match error {
        kube::Error::Api(status) if status.code == 403 => {
            Blocker::new(Cause::PermissionDenied, format!("{problem}: {}", status.message))
                .remedy("apply this release's RBAC, which lets the operator get its own CRDs")
        }
        _ => Blocker::new(Cause::Transient, format!("{problem}: the API server does not answer")),
    }
}
