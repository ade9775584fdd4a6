//! Pods and node groups for the autoscaler's unit tests.

use k8s_openapi::api::core::v1::PodSpec;
use serde_json::{Value, from_value, json};

use crate::emulator::gke::{Limits, NodeGroup, NodeShape};

/// A pod that asks for `chips`, with the top-level fields of `overrides` replaced.
pub(super) fn pod_spec(chips: u32, overrides: Value) -> PodSpec {
    let mut spec = json!({
        "containers": [{"name": "main", "resources": {"requests": {"google.com/tpu": chips.to_string()}}}],
        "tolerations": [{"key": "google.com/tpu", "operator": "Exists"}],
    });
    spec.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    from_value(spec).unwrap()
}

/// A node of four chips, labelled with its pool.
pub(super) fn shape(pool: &str) -> NodeShape {
    NodeShape {
        labels: [("pool".to_owned(), pool.to_owned())].into(),
        taints: from_value(json!([{"key": "google.com/tpu", "value": "present", "effect": "NoSchedule"}])).unwrap(),
        capacity: from_value(json!({"google.com/tpu": "4", "pods": "110"})).unwrap(),
    }
}

/// An empty autoscaled group.
pub(super) fn group(pool: &str, max: u32, slice: Option<u32>) -> NodeGroup {
    NodeGroup {
        pool: pool.to_owned(),
        mig: format!("projects/p/zones/us-east5-b/instanceGroupManagers/gke-ml-{pool}-0a1b2c3d-grp"),
        zone: "us-east5-b".to_owned(),
        limits: Some(Limits { min: 0, max, pool_min: 0, pool_max: max }),
        slice,
        flex_start: false,
        target: 0,
        shape: shape(pool),
        vms: Vec::new(),
        lost: false,
        failure: None,
    }
}
