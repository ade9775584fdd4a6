//! `TpuNode`, from a manifest to the emulator's Cloud TPU API.

mod capacity;
mod direct;
mod edits;
mod fallback;
mod queued;
mod repair;
mod replicas;

use slicekeeper_e2e::{Call, Object, TpuIncident, Value, World, json};

const OBJECT: &str = "tpunode/one";
const NODE: &str = "projects/demo-project/locations/us-east5-b/nodes/one";
const REQUEST: &str = "projects/demo-project/locations/us-east5-b/queuedResources/one";

/// A v6e-16 in the usual zone, named alike in Kubernetes and at Google. `fields` replace those of the spec.
fn manifest(name: &str, capacity: &str, fields: &str) -> String {
    let mut spec = json!({"zone": "us-east5-b", "accelerator": "v6e-16", "resourceName": name});
    let more: Value = serde_saphyr::from_str(&format!("{{capacity: {{{capacity}}}, {fields}}}")).unwrap();
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"kind": "TpuNode", "metadata": {"name": name}, "spec": spec}).to_string()
}

async fn apply(world: &World, capacity: &str, fields: &str) {
    world.apply(&manifest("one", capacity, fields)).await;
}

async fn running(capacity: &str, fields: &str) -> World {
    let world = World::start().await;
    apply(&world, capacity, fields).await;
    world.until_ready(OBJECT).await;
    world
}

/// The methods of the writes so far, such as `POST DELETE`.
async fn writes(world: &World) -> String {
    world.google.writes().await.iter().map(|call| call.method.as_str()).collect::<Vec<_>>().join(" ")
}

async fn last_create(world: &World) -> Call {
    world.google.writes().await.into_iter().rfind(|call| call.method == "POST").unwrap()
}

/// Waits until the writes are these, and the object is Ready after them.
async fn until_rebuilt(world: &World, methods: &str) -> Object {
    world.eventually(methods, || async { writes(world).await == methods }).await;
    world.reconcile(OBJECT).await;
    world.until_ready(OBJECT).await
}

async fn strike(world: &World, path: &str, incident: TpuIncident) -> Object {
    world.google.strike_tpu(path, incident).await;
    world.reconcile(OBJECT).await
}
