//! What runs on the nodes of one pool.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::reconcile::{ClaimIndex, ObjectKey};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    /// One of the cluster's nodes that carry the pool's name.
    pub node: Option<String>,
    /// In order. On a large pool, only the first few.
    pub workloads: Vec<PodName>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodName {
    pub namespace: String,
    pub name: String,
}

impl PodName {
    pub fn of(pod: &ObjectMeta) -> Self {
        Self { namespace: pod.namespace.clone().unwrap_or_default(), name: pod.name.clone().unwrap_or_default() }
    }

    /// The pod as the status of `reader` may name it.
    pub(crate) fn shown_to(&self, reader: &ObjectKey, claim_index: &dyn ClaimIndex) -> String {
        let neighbour = ObjectKey { namespace: self.namespace.clone(), ..reader.clone() };
        let may_name = self.namespace == reader.namespace || claim_index.may_name(&neighbour);
        if may_name { self.to_string() } else { "a pod in another namespace".to_owned() }
    }
}

impl fmt::Display for PodName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pod {}/{}", self.namespace, self.name)
    }
}

/// Whether a pod that has not finished is somebody's work, and not part of the node or of GKE.
pub fn is_workload(pod: &ObjectMeta) -> bool {
    let comes_with_node = pod.owner_references.iter().flatten().any(|it| matches!(&*it.kind, "DaemonSet" | "Node"));
    let namespace = pod.namespace.as_deref().unwrap_or_default();
    let is_system = matches!(namespace, "kube-system" | "gmp-system") || namespace.starts_with("gke-managed-");
    !comes_with_node && !is_system && pod.deletion_timestamp.is_none()
}
