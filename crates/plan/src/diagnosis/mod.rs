//! Why a pod, a workload or a pool waits, from all that the cluster and Google say about it.

pub(crate) mod scale_up;
pub mod why;
