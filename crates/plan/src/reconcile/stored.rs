//! The state annotation: what the cloud cannot hold, stored on the object before the write that it describes.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use slicekeeper_api::{Cause, Managed, names};
use slicekeeper_wire::{Project, ResourceId, Verb, Write};

use super::invalid_spec::LastSpec;
use super::{Blocker, ObjectKey};
use crate::ownership::digest;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "M: Serialize + DeserializeOwned + Default + PartialEq")]
pub struct StoredState<M> {
    version: u32,
    /// The object that the state was written for, since annotations travel with a copied manifest.
    object: String,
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
    #[serde(rename = "hardware", skip_serializing_if = "Option::is_none")]
    pub(super) last_spec: Option<LastSpec>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "or_default")]
    pub state: M,
}

/// One intended write. It holds no request, so editing it cannot make the operator send anything.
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

impl<M: Default + PartialEq + Serialize + DeserializeOwned> StoredState<M> {
    /// Reads an object's record. One that is missing, garbled or another object's counts as empty, which is always safe.
    pub(crate) fn stored_in<K: Managed>(object: &K) -> Result<Self, Blocker> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }

        let key = ObjectKey::of(object);
        let empty = Self { version: VERSION, object: format!("{}/{}", key.namespace, key.name), ..Self::default() };
        let Some(text) = object.meta().annotations.as_ref().and_then(|all| all.get(names::RECORD_ANNOTATION)) else {
            return Ok(empty);
        };
        match serde_json::from_str(text) {
            Ok(Header { version }) if version > VERSION => {
                let message =
                    format!("{} has version {version}, and this release reads {VERSION}", names::RECORD_ANNOTATION);
                Err(Blocker::new(Cause::InvalidSpec, message).remedy("upgrade slicekeeper, or remove the annotation"))
            }
            _ => {
                let stored = serde_json::from_str::<Self>(text).ok();
                Ok(stored
                    .filter(|stored| (stored.version, &stored.object) == (VERSION, &empty.object))
                    .unwrap_or(empty))
            }
        }
    }

    /// For the object that succeeds this record's own.
    pub(super) fn given_to(self, key: &ObjectKey) -> Self {
        Self { object: format!("{}/{}", key.namespace, key.name), ..self }
    }

    /// For an object that has handed all that it had to its successor.
    pub(super) fn emptied(&self) -> Self {
        Self { version: VERSION, object: self.object.clone(), project: self.project.clone(), ..Self::default() }
    }

    pub fn to_annotation(&self) -> serde_json::Result<String> {
        serde_json::to_string(self)
    }
}

fn is_default<M: Default + PartialEq>(state: &M) -> bool {
    *state == M::default()
}

/// A memory that cannot be read must not take the project and the writes of unknown outcome with it.
fn or_default<'de, M: Default + DeserializeOwned, D: Deserializer<'de>>(input: D) -> Result<M, D::Error> {
    Ok(M::deserialize(serde_json::Value::deserialize(input)?).unwrap_or_default())
}
