//! What the operator does for every kind, shown on the simplest objects that will do.

mod failed_reads;
mod failover;
mod guards;
mod limits;
mod lost_state;
mod main_job;
mod metrics;
mod odd_values;
mod ownership;
mod rebuild;
mod renames;
mod tenants;
mod trouble;
mod two_clusters;
mod uninstall;
mod unstored;

use slicekeeper_e2e::{Value, World, json};

const GROUPS: &str = "projects/demo-project/zones/us-east5-b/instanceGroupManagers";

/// A four-host slice whose group is called `name`. `object` is `NAME` or `NAMESPACE/NAME`; `spec` overrides fields.
fn slice(object: &str, spec: Value) -> String {
    let (namespace, name) = object.split_once('/').unwrap_or(("default", object));
    let mut whole =
        json!({"resourceName": name, "zone": "us-east5-b", "accelerator": "tpu-v6e-16", "capacity": {"spot": {}}});
    whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    json!({"kind": "TpuSlice", "metadata": {"namespace": namespace, "name": name}, "spec": whole}).to_string()
}

/// Applies a slice and waits until it is Ready.
async fn run_slice(world: &World, object: &str, spec: Value) {
    world.apply(&slice(object, spec)).await;
    world.until_ready(&format!("tpuslice/{object}")).await;
}

/// The path of one VM of a group.
async fn vm_of(world: &World, group: &str) -> String {
    let prefix = format!("projects/demo-project/zones/us-east5-b/instances/{group}-");
    world.google.inventory().await.into_iter().find(|path| path.starts_with(&prefix)).unwrap()
}

async fn write_count(world: &World) -> usize {
    world.google.writes().await.len()
}

/// Removes an object and leaves its resources, as the loss of a cluster does.
async fn lose(world: &World, object: &str) {
    world.operator().kill().await;
    world.patch(object, json!({"metadata": {"finalizers": null}})).await;
    world.delete(object).await;
}

/// An object of each kind that owns hardware, as its kind and spec. Each takes its name in Google Cloud from its own.
fn each_kind() -> [(&'static str, Value); 4] {
    let consumer = |accelerator| json!({"zone": "us-east5-b", "accelerator": accelerator, "capacity": {"spot": {}}});
    let immediate = json!({"zone": "us-east5-b", "immediate": {"accelerator": "gpu-h100x8", "vmCount": 1}});
    [
        ("TpuSlice", consumer("tpu-v6e-16")),
        ("ReservedNodePool", consumer("tpu-v6e-16")),
        ("TpuNode", consumer("v6e-4")),
        ("CapacityReservation", immediate),
    ]
}

/// Applies [`each_kind`] under one name, after `change` has had each manifest, and returns the objects.
async fn apply_each_kind(world: &World, name: &str, change: impl Fn(&mut Value)) -> Vec<String> {
    let mut objects = Vec::new();
    for (kind, spec) in each_kind() {
        let mut manifest = json!({"kind": kind, "metadata": {"name": name}, "spec": spec});
        change(&mut manifest);
        objects.push(world.apply(&manifest.to_string()).await[0].reference());
    }
    objects
}

async fn until_all_ready(world: &World, objects: &[String]) {
    for object in objects {
        world.until_ready(object).await;
    }
}

async fn delete_all(world: &World, objects: &[String]) {
    for object in objects {
        world.delete(object).await;
    }
    for object in objects {
        world.until_gone(object).await;
    }
}
