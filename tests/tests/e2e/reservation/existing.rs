//! Tracking a reservation, and naming who holds it.

use slicekeeper_e2e::{Effect, Fault, Rejection};

use super::*;

fn tracking(name: &str) -> String {
    manifest("held", json!({"existing": {"name": name}, "deletionPolicy": "Delete"}))
}

#[tokio::test]
async fn a_reservation_is_tracked_once_it_appears_and_outlives_the_object() {
    let world = World::start().await;
    world.apply(&tracking("v6e")).await;
    assert!(!world.until_cause(OBJECT, "ReservationNotFound").await.is("Stalled"));

    let reservation = world.google.add_v6e_reservation("v6e", 32).await;
    let ready = world.until_ready(OBJECT).await;
    let usage = ready.at("status.usage");
    assert_eq!(json!([usage["unit"], usage["total"], usage["used"], usage["free"]]), json!(["Chips", 32, 0, 32]));
    assert!(ready.is("Active") && usage["idleSince"].is_string());
    world.assert_quiet().await;
    assert!(world.google.calls().await.iter().all(|call| !call.path.ends_with("/instances")), "no VM list while idle");

    world.delete(OBJECT).await;
    world.until_gone(OBJECT).await;
    assert_eq!((world.google.inventory().await, writes(&world).await), (vec![reservation], vec![]));
}

#[tokio::test]
async fn a_reservation_in_another_zone_is_pointed_out() {
    let world = World::start().await;
    world.google.add_h100x8_reservation("gpus", 2).await;
    world.apply(&tracking("gpus").replace(ZONE, "us-east5-a")).await;
    assert!(world.until_cause(OBJECT, "ReservationWrongZone").await.text("status.pending.message").contains(ZONE));

    world.patch(OBJECT, json!({"spec": {"zone": ZONE}})).await;
    let ready = world.until_ready(OBJECT).await;
    assert_eq!((ready.text("status.usage.unit"), ready.at("status.chips")), ("VMs", &json!(16)));
}

#[tokio::test]
async fn a_shared_reservation_that_cannot_be_read_is_unverified_until_it_can() {
    let world = World::start().await;
    let reservation =
        json!({"specificReservation": {"count": "3", "instanceProperties": {"machineType": "a3-highgpu-8g"}}});
    world.google.put(&format!("projects/owner-project/zones/{ZONE}/reservations/gpus"), reservation).await;
    world.google.inject(Fault::always(Effect::reject(Rejection::PermissionDenied)).path("owner-project")).await;

    world.apply(&tracking("projects/owner-project/reservations/gpus")).await;
    assert_eq!(world.until_ready(OBJECT).await.condition("ReservationVerified")["status"], "Unknown");

    world.google.clear_faults().await;
    let read = world.until_condition(OBJECT, "Active", "True").await;
    assert_eq!((read.text("status.ownerProject"), read.at("status.usage.total")), ("owner-project", &json!(3)));
}

#[tokio::test]
async fn unmanaged_vms_and_tpu_nodes_are_named_with_a_few_lists() {
    let world = World::start().await;
    world.google.add_v6e_reservation("v6e", 256).await;
    let node = json!({"acceleratorType": "v6e-8", "runtimeVersion": "v2-alpha-tpuv6e", "schedulingConfig": {"reserved": true}});
    world.google.put(&format!("projects/demo-project/locations/{ZONE}/nodes/lab"), node).await;
    for index in 0..30 {
        start_vm(&world, &format!("notebook-{index:02}"), "ct6e-standard-4t", "v6e").await;
    }

    world.apply(&tracking("v6e")).await;
    let ready = world.until_ready(OBJECT).await;

    let holders = ready.items("status.holders");
    assert_eq!((holders.len(), ready.at("status.usage.used")), (31, &json!(128)));
    assert_eq!(holders[0], json!({"kind": "CloudTpuNode", "name": "lab", "amount": 8}));
    assert_eq!(holders[1], json!({"kind": "VM", "name": "notebook-00", "amount": 4}));
    assert!(world.google.calls().await.iter().all(|call| !call.path.contains("/instances/")));

    world.google.delete(&path("instances", "notebook-00")).await;
    world.reconcile(OBJECT).await;
    world.until(OBJECT, "drops the VM", |it| it.text("status.holders.1.name") == "notebook-01").await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn the_nodes_of_an_unmanaged_pool_count_as_that_pool() {
    let world = World::start().await;
    world.google.add_h100x8_reservation("gpus", 4).await;
    let config = json!({"machineType": "a3-highgpu-8g", "reservationAffinity": affinity("gpus")});
    let pool = json!({"initialNodeCount": 2, "locations": [ZONE], "config": config});
    world.google.put("projects/demo-project/locations/us-east5/clusters/ml/nodePools/theirs", pool).await;

    world.apply(&tracking("gpus")).await;

    let holders = json!([{"kind": "NodePool", "name": "ml/theirs", "amount": 2}]);
    world.until(OBJECT, "names the pool", |it| *it.at("status.holders") == holders).await;
}
