//! Values from ConfigMaps and Secrets. Each is read by name, so that the operator needs no right to list or watch them.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use slicekeeper_plan::cache::{TextRef, TextSource};
use slicekeeper_plan::model::Unread;
use slicekeeper_wire::ApiError;

use super::cluster::api_error;
use super::{Caches, Observer, Subscription};
use crate::deadline::in_time;

const WHILE_MISSING: Duration = Duration::from_secs(2);
const WHILE_PRESENT: Duration = Duration::from_secs(30);

pub(super) struct Text {
    pub(super) value: Result<Option<String>, Unread>,
    /// Why the last read got no answer.
    pub(super) failure: Option<ApiError>,
}

impl Observer {
    pub(super) fn start_text(self: &Arc<Self>, caches: &mut Caches, reference: TextRef) {
        caches.texts.insert(reference.clone(), Text { value: Err(Unread::NotYet), failure: None });
        self.tasks.spawn(self.clone().poll_text(reference));
    }

    async fn poll_text(self: Arc<Self>, reference: TextRef) {
        loop {
            let found = self.read_text(&reference).await;
            tokio::time::sleep(if found { WHILE_PRESENT } else { WHILE_MISSING }).await;
            let mut caches = self.lock();
            if !caches.subscriptions.has_readers(&Subscription::Text(reference.clone())) {
                caches.texts.remove(&reference);
                return;
            }
        }
    }

    /// Reads a value into the cache, and says whether there is one.
    pub(crate) async fn read_text(&self, reference: &TextRef) -> bool {
        let answer = in_time(fetch(&self.kube, reference)).await;
        let caches = &mut *self.lock();
        let Some(text) = caches.texts.get_mut(reference) else { return false };
        let answer = answer.map_err(|error| api_error(&error));
        text.failure = answer.clone().err().filter(ApiError::is_passing);
        let new = answer.map_err(Unread::Failed);
        // While the API server is away, nobody can edit the value.
        if text.value != new && !(text.failure.is_some() && text.value.is_ok()) {
            text.value = new;
            caches.subscriptions.notify(&Subscription::Text(reference.clone()));
        }
        text.failure.is_none() && matches!(text.value, Ok(Some(_)))
    }
}

async fn fetch(kube: &kube::Client, reference: &TextRef) -> kube::Result<Option<String>> {
    let TextRef { source, namespace, name, key } = reference;
    Ok(match source {
        TextSource::ConfigMap => {
            let map = Api::<ConfigMap>::namespaced(kube.clone(), namespace).get_opt(name).await?;
            map.and_then(|map| map.data?.remove(key))
        }
        TextSource::Secret => {
            let secret = Api::<Secret>::namespaced(kube.clone(), namespace).get_opt(name).await?;
            secret.and_then(|secret| String::from_utf8(secret.data?.remove(key)?.0).ok())
        }
    })
}
