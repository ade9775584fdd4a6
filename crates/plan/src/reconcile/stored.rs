//! What the cloud cannot hold. It is stored in `status.operatorState`, which tenants cannot write, before the calls that
//! it announces.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use slicekeeper_api::{Cause, names};
use slicekeeper_wire::{Project, ResourceId, Verb, Write};

use super::invalid_spec::LastSpec;
use super::reconciler::Reconciler;
use crate::model::{Blocker, ObjectKey, is_default};
use crate::ownership::digest;

const VERSION: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "S: Serialize + DeserializeOwned + Default + PartialEq")]
pub struct StoredState<S> {
    version: u32,
    /// Of the object that it was written for.
    uid: String,
    /// `None` until the first state is stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<Project>,
    /// The cloud had been searched for this object's resources when the state was written.
    pub discovered: bool,
    /// Made or adopted, and not yet seen gone.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub resources: BTreeSet<ResourceId>,
    /// Those of `resources` that matched the spec when they were adopted. Later differences are edits.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub adopted: BTreeSet<ResourceId>,
    /// Writes that were about to be sent and are not known to have ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<Intent>,
    /// What the hardware was built from.
    #[serde(alias = "hardware", skip_serializing_if = "Option::is_none")]
    pub(super) last_spec: Option<LastSpec>,
    #[serde(rename = "kind", alias = "memory", skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub state: S,
    /// The object has no state of its own, and this one was pieced together.
    #[serde(skip)]
    pub(crate) is_recovered: bool,
}

/// One intended write. It holds no request, which could have a secret in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    pub target: ResourceId,
    pub verb: Verb,
    /// Of the request, to recognise a repeat of it.
    pub digest: String,
    pub request_id: uuid::Uuid,
    pub at: Timestamp,
}

impl Intent {
    pub fn new(write: &Write, request_id: uuid::Uuid, at: Timestamp) -> Self {
        Self { target: write.target.clone(), verb: write.verb, digest: digest(&write.request, 8), request_id, at }
    }

    pub fn is_for(&self, write: &Write) -> bool {
        self.target == write.target && self.verb == write.verb && self.digest == digest(&write.request, 8)
    }
}

/// A kind's state that cannot be read must not take the project and the writes of unknown outcome with it.
fn or_default<'de, M: Default + DeserializeOwned, D: Deserializer<'de>>(input: D) -> Result<M, D::Error> {
    Ok(M::deserialize(serde_json::Value::deserialize(input)?).unwrap_or_default())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    version: u32,
    /// Version 1 was bound to a name.
    object: String,
}

impl<S: Default + PartialEq + Serialize + DeserializeOwned> StoredState<S> {
    pub(crate) fn of<K: Reconciler<State = S>>(object: &K) -> Result<Self, Blocker> {
        let text = object.summary().and_then(|summary| summary.operator_state.as_deref());
        match text.and_then(|text| serde_json::from_str::<Self>(text).ok()) {
            Some(stored) if (stored.version, &stored.uid) == (VERSION, &uid(object)) => return Ok(stored),
            _ => {}
        }
        let version = text.map_or(0, |text| header(text).version);
        if version > VERSION {
            let message = format!("status.operatorState has version {version}, and this release reads {VERSION}");
            return Err(Blocker::new(Cause::InvalidSpec, message).remedy("upgrade slicekeeper"));
        }
        Ok(Self::recover(object, text.or_else(|| annotation(object))))
    }

    /// A state of another object, or an annotation, only hints at where to look. The cloud is searched all the same.
    fn recover<K: Reconciler<State = S>>(object: &K, hints: Option<&str>) -> Self {
        let hints: StoredState<Value> = hints.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let StoredState { project, resources, adopted, writes, last_spec, state, .. } = hints;
        // Only the operator's own status shows that anything was ever adopted.
        let adopted = if object.reported_project().is_some() { adopted } else { BTreeSet::new() };
        let state = object.recover(state);
        let empty = Self { version: VERSION, uid: uid(object), is_recovered: true, ..Self::default() };
        Self { project, resources, adopted, writes, last_spec, state, ..empty }
    }

    /// For the object that succeeds this state's own.
    pub(super) fn given_to<K: Reconciler>(self, successor: &K) -> Self {
        Self { uid: uid(successor), ..self }
    }

    /// For an object that has handed all that it had to its successor.
    pub(super) fn emptied(&self) -> Self {
        Self { version: VERSION, uid: self.uid.clone(), project: self.project.clone(), ..Self::default() }
    }

    pub fn with_writes(&self, writes: &[Intent]) -> Self
    where
        S: Clone,
    {
        Self { writes: writes.to_vec(), ..self.clone() }
    }

    pub fn to_text(&self) -> serde_json::Result<String> {
        serde_json::to_string(self)
    }
}

fn uid<K: Reconciler>(object: &K) -> String {
    object.meta().uid.clone().unwrap_or_default()
}

fn header(text: &str) -> Header {
    serde_json::from_str(text).unwrap_or_default()
}

/// The state of release 0.1.0, unless it came along with a copied manifest.
fn annotation<K: Reconciler>(object: &K) -> Option<&str> {
    let text = object.meta().annotations.as_ref()?.get(names::RECORD_ANNOTATION)?;
    let (header, key) = (header(text), ObjectKey::of(object));
    (header.version == 1 && header.object == format!("{}/{}", key.namespace, key.name)).then_some(text)
}
