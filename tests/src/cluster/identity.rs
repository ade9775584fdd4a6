//! The service account that the operator runs as, so that a verb missing from its roles fails a test.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};
use serde_json::json;
use slicekeeper_sandbox::control_plane::ControlPlane;

use super::manifests;

/// The roles that users install, and the account that they are bound to.
const RBAC: &str = "deploy/rbac.yaml";

/// What the chart adds for `rbac.secretNamespaces: ["*"]`, so that tests can take scripts from Secrets.
const SECRETS: &str = "
kind: ClusterRoleBinding
metadata: {name: slicekeeper-secret-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slicekeeper-secret-reader}
subjects: [{kind: ServiceAccount, name: slicekeeper, namespace: slicekeeper-system}]
";

#[derive(Clone)]
pub(crate) struct Identity {
    /// Its default namespace is the account's, as it is in a pod.
    pub kubeconfig: PathBuf,
    pub user: String,
    pub token: String,
}

impl Identity {
    pub(super) async fn install(plane: &ControlPlane, client: &Client) -> Result<Self> {
        let rbac = fs::read_to_string(crate::repository().join(RBAC)).context(RBAC)?;
        let applied = manifests::apply(client, &format!("{rbac}---{SECRETS}")).await.context(RBAC)?;
        let account = applied.iter().find(|object| object["kind"] == "ServiceAccount");
        let account = account.with_context(|| format!("{RBAC} has no ServiceAccount"))?;
        let (namespace, name) = (account.text("metadata.namespace"), account.name());

        let request: TokenRequest =
            serde_json::from_value(json!({"spec": {"audiences": [], "expirationSeconds": 86_400}}))?;
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
        let granted = crate::Object::new(accounts.create_token_request(name, &Default::default(), &request).await?);
        let token = granted.text("status.token").to_owned();
        Ok(Self {
            kubeconfig: plane.write_kubeconfig("operator", &token, namespace)?,
            user: format!("system:serviceaccount:{namespace}:{name}"),
            token,
        })
    }
}
