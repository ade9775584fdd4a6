//! Sends one write, follows its operation, and finds out what became of one that got no answer.

use std::sync::Arc;
use std::time::Duration;

use slicekeeper_gcp::{Ending, Environment, Permit, WriteError};
use slicekeeper_plan::model::{ObjectKey, Step};
use slicekeeper_plan::reconcile::Intent;
use slicekeeper_wire::{Api, ApiError, Operation, Verb};

use super::{Controller, audit, backoff};
use crate::observe::Identity;

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// An operation that cannot be read this often in a row, for a lasting reason, leaves the outcome of its write unknown.
const MOST_REFUSED_POLLS: u32 = 3;

pub(super) async fn send(
    controller: Arc<Controller>,
    object: ObjectKey,
    identity: Identity,
    intent: Intent,
    step: Step,
    permit: Permit,
) {
    if !controller.settings.leadership.holds() {
        // The state says that the write may have been sent, so whoever leads next takes it from there.
        tracing::warn!(%object, "not sending a write, since the lease has run out");
        controller.update_object_state(&object, |object_state| object_state.writes.withhold(&intent));
        return;
    }
    let answer = controller.observer.google(&identity).send(permit, &step.write, intent.request_id).await;
    audit::write(&object, &identity, intent.request_id, &step, &answer);
    let repeat =
        controller.object_states.lock().get(&object).is_some_and(|object_state| object_state.writes.is_repeat(&intent));
    let write = Sent { controller, object, identity, intent };
    match answer {
        Ok(operation) => write.see_through(Some(operation)).await,
        Err(WriteError::Refused(error)) if !repeat && !write.meets_unseen_create(&error).await => {
            write.finish(Err(error)).await;
        }
        Err(WriteError::Refused(error) | WriteError::Unknown(error)) => {
            write.mark_unknown(error);
            write.see_through(None).await;
        }
    }
}

/// For a write that an earlier process recorded.
pub(super) async fn settle(controller: Arc<Controller>, object: ObjectKey, identity: Identity, intent: Intent) {
    Sent { controller, object, identity, intent }.see_through(None).await;
}

struct Sent {
    controller: Arc<Controller>,
    object: ObjectKey,
    identity: Identity,
    intent: Intent,
}

impl Sent {
    fn environment(&self) -> &Environment {
        &self.controller.settings.environment
    }

    async fn see_through(&self, mut operation: Option<Operation>) {
        loop {
            if operation.is_none() {
                operation = self.search().await;
            }
            let Some(operation) = operation.take() else { return };
            match self.follow(&operation).await {
                Ok(result) => return self.finish(result).await,
                Err(refusal) => self.mark_unknown(refusal),
            }
        }
    }

    /// The name is taken, and nothing shows under it: an earlier create, perhaps our own, is still on its way.
    async fn meets_unseen_create(&self, error: &ApiError) -> bool {
        error.is_already_exists()
            && self.controller.observer.read(&self.identity, &self.intent.target).await != Some(true)
    }

    fn mark_unknown(&self, error: ApiError) {
        let now = self.controller.observer.now();
        self.controller.update_object_state(&self.object, |object_state| {
            object_state.writes.mark_unknown(&self.intent, error, now, self.environment())
        });
    }

    /// How the operation ended, or else why we may not know.
    async fn follow(&self, operation: &Operation) -> Result<Result<(), ApiError>, ApiError> {
        let google = self.controller.observer.google(&self.identity);
        let mut failures = 0;
        loop {
            match google.wait(operation).await {
                Ok(Ending::Succeeded | Ending::Forgotten) => return Ok(Ok(())),
                Ok(Ending::Failed(error)) => return Ok(Err(error)),
                Err(error) if failures >= MOST_REFUSED_POLLS && error.is_permission_denied() => return Err(error),
                Err(error) => tracing::warn!(object = %self.object, %error, "cannot follow {}", operation.id),
            }
            failures += 1;
            tokio::time::sleep(backoff(failures, LONGEST_PAUSE, self.environment())).await;
        }
    }

    /// The target is read before the write counts as over, so that no reconcile sees it over and the cache as it was.
    async fn finish(&self, result: Result<(), ApiError>) {
        let exists = self.controller.observer.read(&self.identity, &self.intent.target).await;
        let needless =
            |error: &ApiError| self.has_effect(exists) && (error.is_already_exists() || error.is_not_found());
        let result = result.or_else(|error| if needless(&error) { Ok(()) } else { Err(error) });
        let now = self.controller.observer.now();
        self.controller.update_object_state(&self.object, |object_state| {
            object_state.writes.finish(&self.intent, result, now, self.environment())
        });
    }

    /// Looks for the write's operation, until it turns up or the write can no longer be on its way. Meanwhile a reconcile
    /// may send it again, which settles its outcome sooner.
    async fn search(&self) -> Option<Operation> {
        let observer = &self.controller.observer;
        let sent = self.intent.at.min(observer.now());
        let deadline = sent.checked_add(self.controller.settings.unknown_for).unwrap_or(sent);
        for attempt in 0.. {
            let overdue = observer.now() > deadline;
            let operations = observer.google(&self.identity).operations_on(&self.intent.target).await;
            let found = operations.iter().flatten().rfind(|operation| self.started(operation));
            let exists = if found.is_none() { observer.read(&self.identity, &self.intent.target).await } else { None };
            // Without leave to list operations, the target is all that there is to go by.
            let searched =
                operations.as_ref().err().is_none_or(|error| !error.is_transient() && !error.is_rate_limit());
            let over = found.is_none() && searched && exists.is_some() && (overdue || self.has_effect(exists));
            let taken_up =
                self.controller.object_states.lock().get_mut(&self.object).is_some_and(|object_state| match found {
                    None if !over => object_state.writes.is_unknown_attempt(&self.intent),
                    _ => object_state.writes.take_up(&self.intent),
                });
            match found {
                _ if !taken_up => {}
                Some(operation) => return Some(operation.clone()),
                None if over && self.has_effect(exists) => self.finish(Ok(())).await,
                None if over => {
                    _ = self
                        .controller
                        .update_object_state(&self.object, |object_state| object_state.writes.expire(&self.intent))
                }
                None => {
                    tokio::time::sleep(backoff(attempt, LONGEST_PAUSE, self.environment())).await;
                    continue;
                }
            }
            break;
        }
        None
    }

    /// Whether this write may have started an operation on its target. Only Compute says for sure.
    fn started(&self, operation: &Operation) -> bool {
        if operation.api == Api::Compute {
            return operation.client_operation_id.as_ref().is_some_and(|id| id.parse() == Ok(self.intent.request_id));
        }
        !operation.done
    }

    fn has_effect(&self, exists: Option<bool>) -> bool {
        matches!((self.intent.verb, exists), (Verb::Create, Some(true)) | (Verb::Delete, Some(false)))
    }
}
