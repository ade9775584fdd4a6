//! `CapacityReservation`: its four sources, its ledger and queue, and `slicekeeper top`.

mod calendar;
mod existing;
mod future;
mod immediate;
mod queue;
mod top;

use jiff::{SignedDuration, Timestamp};
use slicekeeper_e2e::{Event, Object, Value, World, ZONE, json};
use slicekeeper_sandbox::emulator::control::Decision;

const OBJECT: &str = "capacityreservation/held";

fn path(collection: &str, name: &str) -> String {
    format!("projects/demo-project/zones/{ZONE}/{collection}/{name}")
}

fn manifest(name: &str, mut spec: Value) -> String {
    spec["zone"] = ZONE.into();
    json!({"kind": "CapacityReservation", "metadata": {"name": name}, "spec": spec}).to_string()
}

/// A slice on the reservation of [`OBJECT`].
fn slice(name: &str, chips: u32, priority: i32) -> String {
    let (accelerator, capacity) = (format!("tpu-v6e-{chips}"), json!({"reservationRef": {"name": "held"}}));
    let spec = json!({"zone": ZONE, "accelerator": accelerator, "priority": priority, "capacity": capacity});
    json!({"kind": "TpuSlice", "metadata": {"name": name}, "spec": spec}).to_string()
}

/// A week that starts in 40 days, which is early enough for Google to allow cancelling.
async fn week(world: &World) -> (Timestamp, Timestamp) {
    let today = Timestamp::from_second(world.google.now().await.as_second()).unwrap();
    (today + SignedDuration::from_hours(40 * 24), today + SignedDuration::from_hours(47 * 24))
}

fn affinity(reservation: &str) -> Value {
    let key = "compute.googleapis.com/reservation-name";
    json!({"consumeReservationType": "SPECIFIC_RESERVATION", "key": key, "values": [reservation]})
}

/// Starts a VM that slicekeeper does not manage, and returns its path.
async fn start_vm(world: &World, name: &str, machine_type: &str, reservation: &str) -> String {
    let consumed = json!({"reservationConsumptionInfo": {"consumedReservation": path("reservations", reservation)}});
    let vm =
        json!({"machineType": machine_type, "reservationAffinity": affinity(reservation), "resourceStatus": consumed});
    world.google.put(&path("instances", name), vm).await;
    path("instances", name)
}

async fn google_decides(world: &World, request: &str, decision: Decision) {
    world.google.happen(Event::FutureReservation { path: path("futureReservations", request), decision }).await;
}

/// The method and the last path segment of each write to Google.
async fn writes(world: &World) -> Vec<String> {
    let calls = world.google.writes().await;
    calls.iter().map(|call| format!("{} {}", call.method, call.path.rsplit('/').next().unwrap())).collect()
}

/// Removes the object as a lost cluster does, with no clean-up, and starts the operator again.
async fn lose(world: &World) {
    world.operator().kill().await;
    world.patch(OBJECT, json!({"metadata": {"finalizers": null}})).await;
    world.delete(OBJECT).await;
    world.start_operator(&[]);
}

fn up_to_date(object: &Object) -> &str {
    object.condition("UpToDate")["message"].as_str().unwrap_or_default()
}
