//! Blocks and sub-blocks, their faults and their maintenance.

use slicekeeper_sandbox::emulator::control::Event;

use super::*;

const BLOCK: &str = "projects/p/zones/us-east5-b/reservations/r/reservationBlocks/r-block-0001";

fn sub_block(number: u32) -> String {
    format!("{BLOCK}/reservationSubBlocks/r-block-0001-subblock-{number:04}")
}

/// Two cubes of TPU7x, with a slice of four hosts on the second.
async fn two_cubes() -> (Google, String) {
    let google = Google::start().await;
    let all_capacity = json!({
        "aggregateReservation": {"vmFamily": "VM_FAMILY_CLOUD_TPU_POD_SLICE_TPU7X"},
        "advancedDeploymentControl": {"reservationOperationalMode": "ALL_CAPACITY"},
    });
    google.reserve(128, all_capacity).await;
    let mut properties = bound_to(sub_block(2).rsplit_once("/reservations/").unwrap().1);
    properties.set("machineType", "tpu7x-standard-4t");
    let slice = google.slice("s", "2x2x4", properties).await;
    (google, slice)
}

async fn read(google: &Google, part: &str, field: &str) -> Value {
    google.get(part).await["resource"].at(field).clone()
}

#[tokio::test]
async fn blocks_count_hosts_and_a_slice_lands_on_the_sub_block_that_it_names() {
    let (google, _) = two_cubes().await;
    assert_eq!(read(&google, BLOCK, "count").await, 32);
    let listed = google.get(&format!("{BLOCK}/reservationSubBlocks")).await;
    assert_eq!(Vec::from_iter(listed.items("items").iter().map(|one| &one["inUseHostCount"])), [0, 4]);
    let vm = google.get(&format!("{ZONE}/instances")).await["items"][0]["resourceStatus"].clone();
    assert_eq!(vm["physicalHostTopology"]["subblock"], listed["items"][1]["physicalTopology"]["subBlock"]);
    assert!(vm.text("reservationConsumptionInfo.consumedReservationSubBlock").ends_with(&sub_block(2)));
}

#[tokio::test]
async fn two_v6e_vms_share_a_host_on_stored_sub_blocks_with_names_of_their_own() {
    let google = Google::start().await;
    let reservation = google.reserve(256, json!({})).await;
    let pod = format!("{reservation}/reservationBlocks/east/reservationSubBlocks/pod");
    google.controls().put(&pod, json!({"count": 32, "inUseHostCount": 1})).await.unwrap();
    google.slice("s", "4x4", bound_to("r/reservationBlocks/east")).await;
    assert_eq!(
        (read(&google, &pod, "inUseCount").await, read(&google, &pod, "inUseHostCount").await),
        (json!(5), json!(3))
    );
}

#[tokio::test]
async fn a_broken_switch_fails_the_slice_under_running_vms_until_it_is_healed_and_rebuilt() {
    let (google, slice) = two_cubes().await;
    google.controls().happen(Event::Degrade { part: sub_block(2), hosts: 0, switch: true }).await.unwrap();
    assert_eq!(read(&google, BLOCK, "healthInfo.degradedSubBlockCount").await, 1);
    for healed in [false, true] {
        assert_eq!(google.state(&slice).await, is("FAILED", 4));
        if healed {
            google.controls().happen(Event::Heal { part: sub_block(2) }).await.unwrap();
        }
        google.resize(&slice, 0).await.unwrap();
        google.resize(&slice, 4).await.unwrap();
    }
    assert_eq!(google.state(&slice).await, is("ACTIVE", 4));
}

#[tokio::test]
async fn maintenance_can_start_early_is_forced_when_due_and_recovers_no_slice() {
    let (google, slice) = two_cubes().await;
    let early = format!("{}/performMaintenance", sub_block(1));
    assert_refused(google.act(&early, json!({})).await, "no pending maintenance");
    let start = google.controls().now().await.unwrap() + HOUR * 10;
    google.controls().happen(Event::AnnounceMaintenance { part: BLOCK.into(), start }).await.unwrap();
    google.controls().happen(Event::SpoilMaintenance { part: sub_block(1) }).await.unwrap();
    let status = "reservationSubBlockMaintenance.upcomingGroupMaintenance.maintenanceStatus";

    google.act(&format!("{BLOCK}/performMaintenance"), json!({"maintenanceScope": "UNUSED_CAPACITY"})).await.unwrap();
    assert_eq!(read(&google, &sub_block(1), status).await, "ONGOING");
    assert_eq!(read(&google, &sub_block(2), status).await, "PENDING");
    google.controls().advance(HOUR).await.unwrap();
    assert_eq!(read(&google, &sub_block(1), status).await, Value::Null);
    assert_eq!(read(&google, &sub_block(1), "healthInfo.healthStatus").await, "DEGRADED");

    google.controls().advance_to(start).await.unwrap();
    assert_eq!(google.state(&slice).await, is("FAILED", 0));
    google.controls().advance(HOUR).await.unwrap();
    assert_eq!(google.state(&slice).await, is("FAILED", 4));
}

#[tokio::test]
async fn a_reported_host_is_away_for_days_unless_its_vm_is_deleted_during_the_report() {
    for (deleted, hosts_out) in [(false, 1), (true, 0)] {
        let (google, slice) = two_cubes().await;
        let vm = google.get(&format!("{ZONE}/instances")).await["items"][0].clone();
        let report = json!({"disruptionSchedule": "IMMEDIATE", "faultReasons": [{"behavior": "CHIP_ERROR"}]});
        let operation = google.post(&format!("{}/reportHostAsFaulty", path_of(&vm)), report).await;
        if deleted {
            google.resize(&slice, 0).await.unwrap();
        }
        google.controls().advance(HOUR * 24).await.unwrap();
        assert_eq!(google.wait(&operation).await.has("error"), deleted);
        assert_eq!(read(&google, &sub_block(2), "healthInfo.degradedHostCount").await, hosts_out);
        google.controls().advance(HOUR * 72).await.unwrap();
        assert_eq!(read(&google, &sub_block(2), "healthInfo.degradedHostCount").await, 0);
    }
}
