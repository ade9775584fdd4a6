//! What runs on the nodes of one pool.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::model::PodName;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    /// One of the cluster's nodes that carry the pool's name.
    pub node: Option<String>,
    /// In order. On a large pool, only the first few.
    pub workloads: Vec<PodName>,
}

/// Whether a pod that has not finished is somebody's work, and not part of the node or of GKE.
pub fn is_workload(pod: &ObjectMeta) -> bool {
    let comes_with_node = pod.owner_references.iter().flatten().any(|it| matches!(&*it.kind, "DaemonSet" | "Node"));
    let namespace = pod.namespace.as_deref().unwrap_or_default();
    let is_system = matches!(namespace, "kube-system" | "gmp-system") || namespace.starts_with("gke-managed-");
    !comes_with_node && !is_system && pod.deletion_timestamp.is_none()
}
