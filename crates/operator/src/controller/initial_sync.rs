//! After a start, every object announces what it holds and was promised before any of them decides. Otherwise the
//! first to have its reconcile would find the claim index empty, and take chips that are another's.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use slicekeeper_plan::model::ObjectKey;

use super::Controller;
use crate::observe::Observer;

/// An object whose reads hang does not hold up the others for longer than this.
const LONGEST: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct InitialSync {
    unanswered: Mutex<BTreeSet<ObjectKey>>,
}

impl InitialSync {
    pub(super) fn begin(&self, objects: impl Iterator<Item = ObjectKey>, controller: &Arc<Controller>) {
        let mut unanswered = self.unanswered.lock();
        unanswered.extend(objects);
        tracing::info!(objects = unanswered.len(), "started");
        let (tasks, controller) = (&controller.settings.tasks, controller.clone());
        tasks.spawn(async move {
            tokio::time::sleep(LONGEST).await;
            let silent = controller.initial_sync.unanswered.lock().clone();
            for object in silent {
                tracing::warn!(%object, "still cannot read what it holds; the others go ahead");
                controller.initial_sync.answer(&object, &controller.observer);
            }
        });
    }

    pub(super) fn is_over(&self) -> bool {
        self.unanswered.lock().is_empty()
    }

    pub(super) fn answer(&self, object: &ObjectKey, observer: &Observer) {
        let mut unanswered = self.unanswered.lock();
        if unanswered.remove(object) && unanswered.is_empty() {
            drop(unanswered);
            observer.lock().subscriptions.wake_all();
        }
    }
}
