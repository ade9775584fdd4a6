//! Our writes to one object: its finalizer, its status with the state in it, and Events about it. The spec is never written.
//!
//! Each write carries the `resourceVersion` that the reconcile saw, so a reconcile over a stale copy changes nothing.

use std::marker::PhantomData;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::{Api, Resource};
use serde_json::{Value, json};
use slicekeeper_api::{Summary, names};
use slicekeeper_plan::model::{Event, ObjectKey, Purpose, Step};
use slicekeeper_plan::reconcile::Reconciler;

use super::Controller;
use crate::deadline::in_time;

pub(super) struct ObjectWriter<'a, K> {
    controller: &'a Controller,
    pub(super) key: &'a ObjectKey,
    pub(super) meta: &'a ObjectMeta,
    /// `status.operatorState`, as the reconcile saw it.
    pub(super) state: Option<&'a str>,
    /// The reconcile runs on a predecessor's status and state, so neither is stored yet.
    pub(super) inherits: bool,
    version: Option<String>,
    kind: PhantomData<K>,
}

impl<'a, K: Reconciler> ObjectWriter<'a, K> {
    pub(super) fn new(controller: &'a Controller, key: &'a ObjectKey, object: &'a DeserializeGuard<K>) -> Self {
        let (meta, summary) = (object.meta(), object.0.as_ref().ok().and_then(K::summary));
        let state = summary.and_then(|summary| summary.operator_state.as_deref());
        let mut object_state = controller.object_state(key);
        if object_state.seen.0 != meta.uid {
            (object_state.written, object_state.events, object_state.unstored, object_state.deletion) =
                (None, Vec::new(), None, None);
            (object_state.searched, object_state.added_finalizer) = Default::default();
        }
        if (&object_state.seen.0, object_state.seen.1) != (&meta.uid, meta.generation) {
            object_state.seen = (meta.uid.clone(), meta.generation);
            object_state.writes.rest();
        }
        Self {
            controller,
            key,
            meta,
            state,
            inherits: false,
            version: meta.resource_version.clone(),
            kind: PhantomData,
        }
    }

    /// The watch has not yet brought back our own last write.
    pub(super) fn is_outdated(&self) -> bool {
        self.controller
            .object_state(self.key)
            .written
            .zip(number(&self.version))
            .is_some_and(|(written, seen)| seen < written)
    }

    /// Nothing has changed since our own last write.
    pub(super) fn is_reported(&self) -> bool {
        self.controller.object_state(self.key).written.is_some_and(|written| Some(written) == number(&self.version))
    }

    /// Whether it carries the state of release 0.1.0, or something that poses as that.
    pub(super) fn has_annotation(&self) -> bool {
        self.meta.annotations.as_ref().is_some_and(|all| all.contains_key(names::RECORD_ANNOTATION))
    }

    pub(super) fn has_finalizer(&self) -> bool {
        self.meta.finalizers.iter().flatten().any(|finalizer| finalizer == names::FINALIZER)
    }

    /// Deleted, and held only by someone else's finalizer.
    pub(super) fn is_released(&self) -> bool {
        self.meta.deletion_timestamp.is_some() && !self.has_finalizer()
    }

    pub(super) async fn remove_annotation(&mut self) -> kube::Result<()> {
        self.patch_metadata(json!({"annotations": {names::RECORD_ANNOTATION: null}})).await
    }

    pub(super) async fn add_finalizer(&mut self) -> kube::Result<()> {
        self.patch_metadata(json!({"finalizers": self.with_finalizer()})).await?;
        self.controller.object_state(self.key).added_finalizer = true;
        Ok(())
    }

    /// Whether the object is still as the reconcile saw it, for when no write can show that.
    pub(super) async fn is_current(&self) -> kube::Result<bool> {
        Ok(in_time(self.api().get(&self.key.name)).await?.metadata.resource_version == self.version)
    }

    pub(super) async fn release(&mut self) -> kube::Result<()> {
        self.patch_metadata(json!({"finalizers": self.other_finalizers().collect::<Value>()})).await
    }

    /// Like [`report`](Self::report), and fails under a CRD that would drop the state.
    pub(super) async fn store(&mut self, status: &K::Status) -> kube::Result<()> {
        let params = if self.state.is_none() { params().validation_strict() } else { params() };
        self.replace_status(status, params).await
    }

    /// Replaces the status whole, so that nothing of an earlier one is left.
    pub(super) async fn report(&mut self, status: &K::Status) -> kube::Result<()> {
        self.replace_status(status, params()).await
    }

    /// For an object that cannot be parsed, and so has a status that we could not write back.
    pub(super) async fn report_beside_the_rest(&mut self, summary: &Summary) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": self.version}, "status": summary}));
        self.note(in_time(self.api().patch_status(&self.key.name, &params(), &patch)).await?);
        Ok(())
    }

    async fn replace_status(&mut self, status: &K::Status, params: PatchParams) -> kube::Result<()> {
        let operations = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
        self.note(in_time(self.api().patch_status(&self.key.name, &params, &patch)).await?);
        Ok(())
    }

    pub(super) fn publish(&self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.controller.events.publish(self.reference(), event));
    }

    /// Publishes those that the last reconcile did not have.
    pub(super) fn publish_new(&self, events: Vec<Event>) {
        let mut object_states = self.controller.object_states.lock();
        let before = object_states
            .get_mut(self.key)
            .map(|object_state| std::mem::replace(&mut object_state.events, events.clone()));
        drop(object_states);
        self.publish(events.into_iter().filter(|event| !before.iter().flatten().any(|old| old == event)));
    }

    pub(super) fn publish_step(&self, step: &Step) {
        if step.purpose != Purpose::Prepare {
            self.publish([Event::normal(step.write.verb, &step.note)]);
        }
    }

    async fn patch_metadata(&mut self, mut metadata: Value) -> kube::Result<()> {
        metadata["resourceVersion"] = json!(self.version);
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let written = in_time(self.api().patch(&self.key.name, &params(), &patch)).await?;
        self.note(written);
        Ok(())
    }

    fn note(&mut self, written: PartialObjectMeta<K>) {
        self.version = written.metadata.resource_version;
        if let Some(object_state) = self.controller.object_states.lock().get_mut(self.key) {
            object_state.written = number(&self.version);
        }
    }

    fn with_finalizer(&self) -> Value {
        self.other_finalizers().chain([names::FINALIZER]).collect()
    }

    fn other_finalizers(&self) -> impl Iterator<Item = &str> {
        self.meta.finalizers.iter().flatten().map(String::as_str).filter(|finalizer| *finalizer != names::FINALIZER)
    }

    fn api(&self) -> Api<PartialObjectMeta<K>> {
        Api::namespaced(self.controller.kube.clone(), &self.key.namespace)
    }

    fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some(names::API_VERSION.to_owned()),
            kind: Some(K::KIND.to_string()),
            namespace: self.meta.namespace.clone(),
            name: self.meta.name.clone(),
            uid: self.meta.uid.clone(),
            ..ObjectReference::default()
        }
    }
}

/// To look for unknown fields costs the API server time, and nobody would read its warnings.
fn params() -> PatchParams {
    PatchParams { field_manager: Some("slicekeeper".to_owned()), ..PatchParams::default() }.validation_ignore()
}

fn number(version: &Option<String>) -> Option<u64> {
    version.as_ref()?.parse().ok()
}
