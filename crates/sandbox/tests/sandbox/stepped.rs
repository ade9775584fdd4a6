//! An emulator whose operations end only when a test moves the clock, for the tests of GKE and Cloud TPU.

use jiff::SignedDuration;
use serde_json::{Value, json};
use slicekeeper_sandbox::emulator::{Controls, Emulator, Json, Settings};

pub(crate) const ZONE: &str = "us-east5-b";
const STEP: SignedDuration = SignedDuration::from_hours(1);

pub(crate) struct Stepped {
    pub(crate) emulator: Emulator,
    http: reqwest::Client,
}

impl Stepped {
    pub(crate) async fn start() -> Self {
        Self::with(Settings { operation_ms: STEP.as_millis().try_into().unwrap(), ..Settings::default() }).await
    }

    pub(crate) async fn with(settings: Settings) -> Self {
        Self {
            emulator: Emulator::start(settings).await.unwrap(),
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
        }
    }

    pub(crate) fn controls(&self) -> &Controls {
        self.emulator.controls()
    }

    /// Lets the time of so many operations pass.
    pub(crate) fn steps(&self, count: i32) {
        self.emulator.world().lock().advance(STEP * count);
    }

    /// Takes a path, or a link with Google's origin.
    pub(crate) async fn call(&self, method: &str, target: &str, body: Value) -> (u16, Value) {
        let path = target.split_once(".googleapis.com").map_or(target, |(_, path)| path);
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.emulator.endpoint()));
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        (reply.status().as_u16(), reply.json().await.unwrap())
    }

    pub(crate) async fn get(&self, target: &str) -> Value {
        let (status, reply) = self.call("GET", target, Value::Null).await;
        assert_eq!(status, 200, "{target}: {reply}");
        reply
    }

    pub(crate) async fn store(&self, path: &str, resource: Value) {
        self.controls().put(path, resource).await.unwrap();
    }

    /// Stores a reservation of which someone else uses `taken` chips.
    pub(crate) async fn reserve_v6e(&self, name: &str, chips: u32, taken: u32) {
        let kind = format!("projects/demo-project/zones/{ZONE}/acceleratorTypes/ct6e");
        let amount = |chips: u32| json!([{"accelerator": {"acceleratorType": kind, "acceleratorCount": chips}}]);
        let aggregate = json!({
            "vmFamily": "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E",
            "reservedResources": amount(chips),
            "inUseResources": amount(taken),
        });
        self.store(&reservation(name), json!({"specificReservationRequired": true, "aggregateReservation": aggregate}))
            .await;
    }

    pub(crate) async fn chips_in_use(&self, name: &str) -> u32 {
        let reservation = self.get(&format!("/compute/v1/{}", reservation(name))).await;
        reservation.at("aggregateReservation.inUseResources")[0].count("accelerator.acceleratorCount").unwrap_or(0)
    }
}

pub(crate) fn reservation(name: &str) -> String {
    format!("projects/demo-project/zones/{ZONE}/reservations/{name}")
}

/// An autoscaled pool of one 4x4 slice of v6e, on a reservation.
pub(crate) fn slice_pool(name: &str, reservation: &str) -> Value {
    let affinity = json!({
        "consumeReservationType": "SPECIFIC_RESERVATION",
        "key": "compute.googleapis.com/reservation-name",
        "values": [reservation],
    });
    json!({
        "name": name,
        "locations": [ZONE],
        "config": {"machineType": "ct6e-standard-4t", "reservationAffinity": affinity},
        "placementPolicy": {"type": "COMPACT", "tpuTopology": "4x4"},
        "autoscaling": {"enabled": true, "maxNodeCount": 4},
    })
}
