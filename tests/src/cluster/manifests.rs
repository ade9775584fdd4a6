//! Applies YAML as `kubectl apply --server-side` does, without the cost of starting kubectl.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::Value;

use super::kinds::Kind;
use crate::Object;

/// Applies each document in turn, first making its namespace if that is missing.
pub(crate) async fn apply(client: &Client, yaml: &str) -> Result<Vec<Object>> {
    let mut applied = Vec::new();
    for mut document in serde_saphyr::from_multiple::<Value>(yaml).context("the manifest is not YAML")? {
        let kind = Kind::named(document["kind"].as_str().context("a manifest has no kind")?);
        if document["apiVersion"].is_null() {
            document["apiVersion"] = kind.resource.api_version.clone().into();
        }
        let name = document["metadata"]["name"].as_str().context("a manifest has no name")?;
        let namespace = document["metadata"]["namespace"].as_str().unwrap_or("default");
        if namespace != "default" {
            ensure_namespace(client, namespace).await?;
        }
        let params = PatchParams::apply("test").force().validation_strict();
        applied.push(match kind.api(client, Some(namespace)).patch(name, &params, &Patch::Apply(&document)).await {
            Ok(object) => Object::new(object),
            Err(kube::Error::Api(refusal)) => anyhow::bail!("{}", refusal.message),
            Err(error) => return Err(error.into()),
        });
    }
    Ok(applied)
}

async fn ensure_namespace(client: &Client, name: &str) -> kube::Result<()> {
    let api = Api::<Namespace>::all(client.clone());
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..Default::default() };
    match api.create(&Default::default(), &Namespace { metadata, ..Default::default() }).await {
        Err(kube::Error::Api(refusal)) if refusal.code == 409 => Ok(()),
        outcome => outcome.map(drop),
    }
}
