//! The Kubernetes side of a node pool, as plain data: the pods that run on it, those that wait, and what they fit.

mod occupancy;

pub use occupancy::{Occupancy, PodName, is_workload};

/// GKE's label on every node, with the name of its pool.
pub const NODE_POOL_LABEL: &str = "cloud.google.com/gke-nodepool";
pub(crate) const PLACEMENT_POLICY_LABEL: &str = "cloud.google.com/placement-policy-name";
pub(crate) const QUEUED_TAINT: &str = "cloud.google.com/gke-queued";
/// The extended resources of accelerators, which are also the keys of their taints.
const ACCELERATORS: [&str; 2] = ["google.com/tpu", "nvidia.com/gpu"];

/// Whether GKE puts a taint of this key on nodes by itself.
pub(crate) fn is_gke_taint(key: &str) -> bool {
    ACCELERATORS.contains(&key) || key == QUEUED_TAINT || key == "kubernetes.io/arch"
}
