//! `TpuSlice`, and what its tests share.

mod adoption;
mod building;
mod disks;
mod edits;
mod fallback;
mod flex_start;
mod references;
mod repair;
mod reservations;
mod stops;

use slicekeeper_e2e::{Object, Stock, Value, World, ZONE, json};

const SLICE: &str = "tpuslice/s";
const GROUP: &str = "projects/demo-project/zones/us-east5-b/instanceGroupManagers/s";
const MACHINE: &str = "ct6e-standard-4t";

/// Applies a slice of four VMs, on demand, named `name` in Google Cloud too. `fields` replace or, with null, remove.
async fn apply_named(world: &World, name: &str, fields: Value) {
    let mut spec =
        json!({"resourceName": name, "zone": ZONE, "accelerator": "tpu-v6e-16", "capacity": {"onDemand": {}}});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    spec.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    world.apply(&json!({"kind": "TpuSlice", "metadata": {"name": name}, "spec": spec}).to_string()).await;
}

async fn apply(world: &World, fields: Value) {
    apply_named(world, "s", fields).await;
}

async fn running(world: &World, fields: Value) -> Object {
    apply(world, fields).await;
    world.until_ready(SLICE).await
}

async fn edit(world: &World, spec: Value) {
    world.patch(SLICE, json!({"spec": spec})).await;
}

async fn stock(world: &World, zone: &str, stock: Stock) {
    world.google.set_stock(zone, MACHINE, stock).await;
}

/// Moves Google's clock, and lets the operator notice.
async fn pass_time(world: &World, time: &str) -> Object {
    world.google.advance(time).await;
    world.reconcile(SLICE).await
}

/// Waits until the slice is Ready on other VMs than it had in `before`.
async fn until_rebuilt(world: &World, before: &Object) -> Object {
    world.until(SLICE, "has new VMs", |it| it.is_ready() && hosts(it) != hosts(before)).await
}

/// Takes the status away, and the state with it, while no operator runs, as a restore from Git does.
async fn restore(world: &World) {
    world.operator().kill().await;
    world.patch_status(SLICE, json!(null)).await;
    world.start_operator(&[]);
}

/// The writes to Google so far, such as `POST instanceTemplates`, `POST resize` and `DELETE s`.
async fn writes(world: &World) -> Vec<String> {
    let calls = world.google.writes().await;
    calls.iter().map(|call| format!("{} {}", call.method, call.path.rsplit('/').next().unwrap())).collect()
}

async fn group_writes(world: &World) -> Vec<String> {
    let calls = world.google.writes().await;
    let on_groups = writes(world).await.into_iter().zip(calls).filter(|(_, call)| call.path.contains("GroupManagers"));
    on_groups.map(|(write, _)| write.replace("POST instanceGroupManagers", "insert").replace("POST ", "")).collect()
}

async fn count(world: &World, collection: &str) -> usize {
    world.google.list(collection).await.len()
}

/// The ids of all VMs, which change with every rebuild.
async fn vm_ids(world: &World) -> Vec<Value> {
    world.google.list("instances").await.iter().map(|vm| vm["id"].clone()).collect()
}

fn hosts(slice: &Object) -> Vec<&str> {
    slice.items("status.slices.0.hosts").iter().map(|host| host["name"].as_str().unwrap()).collect()
}

fn message<'a>(slice: &'a Object, condition: &str) -> &'a str {
    slice.condition(condition)["message"].as_str().unwrap_or_default()
}

/// A template as someone would write it for gcloud or Terraform. Returns its path.
async fn put_template(world: &World, name: &str, machine_type: &str) -> String {
    let path = format!("projects/demo-project/global/instanceTemplates/{name}");
    let properties = json!({
        "machineType": machine_type,
        "scheduling": {"onHostMaintenance": "TERMINATE"},
        "disks": [{"boot": true, "initializeParams": {"sourceImage": "projects/demo-project/global/images/custom"}}],
        "networkInterfaces": [{"network": "projects/demo-project/global/networks/default"}],
        "serviceAccounts": [{"email": "theirs@demo-project.iam.gserviceaccount.com"}],
        "labels": {"team": "ml", "goog-terraform-provisioned": "true"},
    });
    world.google.put(&path, json!({"properties": properties})).await;
    path
}

async fn put_policy(world: &World, name: &str, topology: &str) -> String {
    let path = format!("projects/demo-project/regions/us-east5/resourcePolicies/{name}");
    world
        .google
        .put(&path, json!({"workloadPolicy": {"type": "HIGH_THROUGHPUT", "acceleratorTopology": topology}}))
        .await;
    path
}
