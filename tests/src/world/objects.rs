//! Reading and writing Kubernetes objects, as an administrator.
//!
//! An object is named `KIND/NAME` in the default namespace and `KIND/NAMESPACE/NAME` elsewhere. A kind is spelt as for
//! kubectl, and its short names work for slicekeeper's own kinds.

use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::World;
use crate::Object;
use crate::cluster::kinds::Kind;
use crate::cluster::manifests;

impl World {
    /// Applies YAML documents on the server side. `apiVersion` can be left out, and missing namespaces are made.
    pub async fn apply(&self, yaml: &str) -> Vec<Object> {
        self.try_apply(yaml).await.unwrap_or_else(|refusal| panic!("{refusal}\n{yaml}"))
    }

    /// Like [`Self::apply`], but returns the API server's words if it refuses.
    pub async fn try_apply(&self, yaml: &str) -> Result<Vec<Object>, String> {
        manifests::apply(&self.client, yaml).await.map_err(|error| format!("{error:#}"))
    }

    /// Sends a JSON merge patch, in which null removes a field.
    pub async fn patch(&self, object: &str, patch: Value) -> Object {
        self.try_patch(object, patch).await.unwrap_or_else(|refusal| panic!("cannot patch {object}: {refusal}"))
    }

    /// Like [`Self::patch`], but returns the API server's words if it refuses.
    pub async fn try_patch(&self, object: &str, patch: Value) -> Result<Object, String> {
        let (api, name) = self.locate(object);
        let patched = api.patch(name, &PatchParams::default().validation_strict(), &Patch::Merge(patch)).await;
        patched.map(Object::new).map_err(words)
    }

    /// Merges `status` into the object's status. Null wipes it, as a restore does.
    pub async fn patch_status(&self, object: &str, status: Value) -> Object {
        let (api, name) = self.locate(object);
        let patched = api.patch_status(name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await;
        Object::new(patched.unwrap_or_else(|error| panic!("cannot patch the status of {object}: {error}")))
    }

    /// Asks for deletion, and does not wait for it: see [`Self::until_gone`].
    pub async fn delete(&self, object: &str) {
        self.try_delete(object).await.unwrap_or_else(|refusal| panic!("cannot delete {object}: {refusal}"));
    }

    /// Like [`Self::delete`], but returns the API server's words if it refuses.
    pub async fn try_delete(&self, object: &str) -> Result<(), String> {
        let (api, name) = self.locate(object);
        api.delete(name, &DeleteParams::background()).await.map(drop).map_err(words)
    }

    /// The object, which must exist.
    pub async fn get(&self, object: &str) -> Object {
        self.find(object).await.unwrap_or_else(|| panic!("{object} does not exist"))
    }

    /// The object, if it exists.
    pub async fn find(&self, object: &str) -> Option<Object> {
        let (api, name) = self.locate(object);
        api.get_opt(name).await.unwrap_or_else(|error| panic!("cannot get {object}: {error}")).map(Object::new)
    }

    /// All objects of a kind, in every namespace.
    pub async fn list(&self, kind: &str) -> Vec<Object> {
        Kind::named(kind).list(&self.client).await.unwrap()
    }

    /// The Events about an object, oldest first. Their fields include `type`, `reason` and `message`.
    pub async fn events(&self, object: &str) -> Vec<Object> {
        let (kind, namespace, name) = parse(object);
        let about = format!("involvedObject.kind={},involvedObject.name={name}", kind.resource.kind);
        let event = Kind::named("event");
        let list = event.api(&self.client, Some(namespace)).list(&ListParams::default().fields(&about)).await.unwrap();
        let mut events: Vec<_> = list.items.into_iter().map(|item| event.object(item)).collect();
        events.sort_by_key(Object::version);
        events
    }

    /// Every version that one of slicekeeper's objects has had in this test, oldest first. It shows states too brief
    /// to wait for, and that a state never occurred.
    pub async fn history(&self, object: &str) -> Vec<Object> {
        let (kind, namespace, name) = parse(object);
        self.statuses.catch_up(&self.client).await.unwrap();
        let wanted = (kind.resource.kind.as_str(), namespace, name);
        self.statuses.history(|seen| (seen.text("kind"), seen.text("metadata.namespace"), seen.name()) == wanted)
    }

    fn locate<'a>(&self, object: &'a str) -> (Api<DynamicObject>, &'a str) {
        let (kind, namespace, name) = parse(object);
        (kind.api(&self.client, Some(namespace)), name)
    }
}

fn parse(object: &str) -> (&'static Kind, &str, &str) {
    match object.split('/').collect::<Vec<_>>()[..] {
        [kind, name] => (Kind::named(kind), "default", name),
        [kind, namespace, name] => (Kind::named(kind), namespace, name),
        _ => panic!("`{object}` is neither KIND/NAME nor KIND/NAMESPACE/NAME"),
    }
}

fn words(error: kube::Error) -> String {
    match error {
        kube::Error::Api(refusal) => refusal.message,
        other => panic!("the API server does not answer: {other}"),
    }
}
