//! Google's own client as a witness: the commands of Google's guides work against the emulator, and gcloud reads what
//! the operator makes as what the manifest asked for.

use jiff::{SignedDuration, Timestamp, Unit};
use slicekeeper_e2e::{Value, World, json};

const ZONE: &str = "--zone=us-east5-b";
const V6E: &str = "--accelerator-type=v6e-16";
const POLICY: &str = "projects/demo-project/regions/us-east5/resourcePolicies/square";

async fn google_alone() -> World {
    World::builder().no_operator().start().await
}

async fn create_template(world: &World, name: &str, flags: &str) -> Value {
    let create = format!(
        "compute instance-templates create {name} --machine-type=ct6e-standard-4t --maintenance-policy=TERMINATE {flags} \
         --image-family=ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e --image-project=ubuntu-os-accelerator-images"
    );
    world.gcloud(&create).await[0]["properties"].take()
}

async fn used_chips(world: &World, reservation: &str) -> Value {
    world.google.get(reservation).await["aggregateReservation"]["inUseResources"][0]["accelerator"]["acceleratorCount"]
        .take()
}

/// Applies one object, named `made` here and in Google Cloud, and waits until it is Ready.
async fn make(world: &World, kind: &str, mut spec: Value) {
    (spec["zone"], spec["resourceName"]) = (slicekeeper_e2e::ZONE.into(), "made".into());
    let applied = world.apply(&json!({"kind": kind, "metadata": {"name": "made"}, "spec": spec}).to_string()).await;
    world.until_ready(&applied[0].reference()).await;
}

/// Asserts that `found` has all that `wanted` has.
#[track_caller]
fn assert_includes(found: &Value, wanted: &Value) {
    fn includes(found: &Value, wanted: &Value) -> bool {
        match wanted {
            Value::Object(fields) => fields.iter().all(|(name, value)| includes(&found[name], value)),
            Value::Array(items) => items.iter().enumerate().all(|(index, item)| includes(&found[index], item)),
            scalar => found == scalar,
        }
    }
    assert!(includes(found, wanted), "wanted {wanted:#}\nfound {found:#}");
}

#[tokio::test]
async fn gcloud_builds_zonal_and_regional_slices_by_each_way_of_buying() {
    let world = google_alone().await;
    let reservation = world.google.add_v6e_reservation("v6e", 16).await;
    let bound = "--reservation-affinity=specific --provisioning-model=reservation-bound --reservation=v6e";
    for (name, action, flags, model) in [
        ("spot", "STOP", "--provisioning-model=SPOT", "SPOT"),
        ("bound", "DELETE", bound, "RESERVATION_BOUND"),
        ("flex", "DELETE", "--provisioning-model=FLEX_START --max-run-duration=6h", "FLEX_START"),
    ] {
        let properties =
            create_template(&world, name, &format!("--instance-termination-action={action} {flags}")).await;
        assert_eq!(properties["scheduling"]["provisioningModel"], model);
    }
    assert_eq!(create_template(&world, "plain", "").await["machineType"], "ct6e-standard-4t");
    let policy = "workload-policy square --type=high-throughput --accelerator-topology=4x4 --region=us-east5";
    world.gcloud(&format!("compute resource-policies create {policy}")).await;

    let regional = "--region=us-east5 --target-distribution-shape=any-single-zone --instance-redistribution-type=none";
    for (template, place) in [("bound", ZONE), ("plain", regional)] {
        let create = format!(
            "compute instance-groups managed create {template} --size=4 --target-size-policy-mode=bulk {place} \
             --template={template} --default-action-on-vm-failure=do-nothing --workload-policy={POLICY}"
        );
        world.gcloud(&create).await;
    }
    let is_active = |group: &Value| group["status"]["appliedAcceleratorTopologies"][0]["state"] == "ACTIVE";
    let active = || async { world.google.list("instanceGroupManagers").await.into_iter().filter(is_active).count() };
    world.eventually("both slices are active", || async { active().await == 2 }).await;
    assert_eq!(used_chips(&world, &reservation).await, 16);
}

#[tokio::test]
async fn gcloud_creates_lists_describes_and_deletes_gpu_reservations() {
    let world = google_alone().await;
    let create = "compute reservations create --vm-count=1 --zone=us-central1-a";
    world.gcloud(&format!("{create} h100 --machine-type=a3-highgpu-1g --require-specific-reservation")).await;
    world.gcloud(&format!("{create} t4 --machine-type=n1-standard-4 --accelerator=type=nvidia-tesla-t4,count=1")).await;

    let described = world.gcloud("compute reservations describe h100 --zone=us-central1-a").await;
    let counts = json!({"count": "1", "inUseCount": "0", "instanceProperties": {"machineType": "a3-highgpu-1g"}});
    assert_includes(&described, &json!({"status": "READY", "specificReservation": counts}));

    world.gcloud("compute reservations delete h100 --zone=us-central1-a").await;
    let listed = world.gcloud("compute reservations list").await;
    assert_eq!(listed.as_array().unwrap().iter().map(|it| &it["name"]).collect::<Vec<_>>(), ["t4"]);
}

#[tokio::test]
async fn gcloud_puts_a_node_and_a_queued_resource_on_any_matching_reservation() {
    let world = google_alone().await;
    let reservation = world.google.add_v6e_reservation("v6e", 32).await;
    world.gcloud(&format!("compute tpus tpu-vm create direct {ZONE} {V6E} --version=v2-alpha-tpuv6e --reserved")).await;
    let queued = format!("request --node-id=queued {ZONE} {V6E} --runtime-version=v2-alpha-tpuv6e --reserved");
    world.gcloud(&format!("compute tpus queued-resources create {queued}")).await;
    world.eventually("both use the reservation", || async { used_chips(&world, &reservation).await == 32 }).await;
}

#[tokio::test]
async fn gcloud_describes_the_template_policy_and_group_of_a_slice() {
    let world = World::start().await;
    world.google.add_v6e_reservation("v6e", 16).await;
    make(&world, "TpuSlice", json!({"accelerator": "tpu-v6e-16", "capacity": {"reservation": "v6e"}})).await;

    let group = world.gcloud(&format!("compute instance-groups managed describe made {ZONE}")).await;
    let status =
        json!({"appliedAcceleratorTopologies": [{"state": "ACTIVE"}], "currentInstanceStatuses": {"running": 4}});
    assert_includes(&group, &json!({"targetSize": 4, "targetSizePolicy": {"mode": "BULK"}, "status": status}));

    let name = |link: &Value| link.as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    let (template, policy) = (name(&group["instanceTemplate"]), name(&group["resourcePolicies"]["workloadPolicy"]));
    let properties = json!({
        "machineType": "ct6e-standard-4t",
        "scheduling": {"provisioningModel": "RESERVATION_BOUND", "instanceTerminationAction": "DELETE"},
        "reservationAffinity": {"consumeReservationType": "SPECIFIC_RESERVATION", "values": ["v6e"]},
    });
    let template = world.gcloud(&format!("compute instance-templates describe {template}")).await;
    assert_includes(&template["properties"], &properties);
    let policy = world.gcloud(&format!("compute resource-policies describe {policy} --region=us-east5")).await;
    assert_includes(&policy["workloadPolicy"], &json!({"type": "HIGH_THROUGHPUT", "acceleratorTopology": "4x4"}));
}

#[tokio::test]
async fn gcloud_describes_a_reservation_and_the_pool_on_it() {
    let world = World::start().await;
    make(&world, "CapacityReservation", json!({"immediate": {"accelerator": "gpu-h100x8", "vmCount": 2}})).await;
    let capacity = json!({"reservationRef": {"name": "made"}});
    make(&world, "ReservedNodePool", json!({"accelerator": "gpu-h100x8", "capacity": capacity, "maxNodes": 2})).await;

    let vms = json!({"count": "2", "instanceProperties": {"machineType": "a3-highgpu-8g"}});
    let reservation = world.gcloud(&format!("compute reservations describe made {ZONE}")).await;
    assert_includes(&reservation, &json!({"specificReservation": vms, "specificReservationRequired": true}));

    let wanted = json!({
        "status": "RUNNING",
        "locations": ["us-east5-b"],
        "autoscaling": {"enabled": true, "maxNodeCount": 2},
        "config": {
            "machineType": "a3-highgpu-8g",
            "accelerators": [{"acceleratorType": "nvidia-h100-80gb", "acceleratorCount": "8"}],
            "reservationAffinity": {"key": "compute.googleapis.com/reservation-name", "values": ["made"]},
        },
    });
    assert_includes(
        &world.gcloud("container node-pools describe made --cluster=ml --location=us-east5").await,
        &wanted,
    );
}

#[tokio::test]
async fn gcloud_describes_a_calendar_request() {
    let world = World::start().await;
    let today = world.google.now().await.round(Unit::Hour).unwrap();
    let [start, end] = [10, 12].map(|days| today + SignedDuration::from_hours(24 * days));
    let calendar = json!({"accelerator": "tpu-v6e-16", "startTime": start, "endTime": end, "approvedChipHours": 768});
    make(&world, "CapacityReservation", json!({"calendar": calendar})).await;

    let request = world.gcloud(&format!("compute future-reservations describe made {ZONE}")).await;
    let chips = json!({"reservedResources": [{"accelerator": {"acceleratorCount": 16}}]});
    let wanted = json!({"reservationMode": "CALENDAR", "planningStatus": "SUBMITTED", "aggregateReservation": chips});
    assert_includes(&request, &wanted);
    let time = |field: &str| request["timeWindow"][field].as_str().unwrap().parse::<Timestamp>().unwrap();
    assert_eq!([time("startTime"), time("endTime")], [start, end]);
}

#[tokio::test]
async fn gcloud_describes_a_queued_resource_and_its_node() {
    let world = World::start().await;
    let spec = json!({"accelerator": "v6e-16", "capacity": {"spot": {}}, "queued": {"nodeName": "worker"}});
    make(&world, "TpuNode", spec).await;

    let request = world.gcloud(&format!("compute tpus queued-resources describe made {ZONE}")).await;
    assert_includes(&request, &json!({"state": {"state": "ACTIVE"}, "tpu": {"nodeSpec": [{"nodeId": "worker"}]}}));
    let node = world.gcloud(&format!("compute tpus tpu-vm describe worker {ZONE}")).await;
    assert_includes(&node, &json!({"state": "READY", "acceleratorType": "v6e-16", "schedulingConfig": {"spot": true}}));
}
