//! The Cloud TPU API, as a client sees it.

use jiff::SignedDuration;
use serde_json::{Value, json};
use slicekeeper_sandbox::emulator::control::Stock;
use slicekeeper_sandbox::emulator::tpu::{TpuIncident, TpuNetwork, TpuQuota};
use slicekeeper_sandbox::emulator::{Json, Rpc, merge};

use crate::stepped::{Stepped, ZONE, reservation};

const PARENT: &str = "projects/demo-project/locations/us-east5-b";
const REQUEST_ID: &str = "7b0c3c1e-5f4a-4a57-9d0e-2f6b1c8a9e11";

fn with(mut base: Value, changes: Value) -> Value {
    merge(&mut base, &changes);
    base
}

fn node(changes: Value) -> Value {
    with(json!({"acceleratorType": "v6e-16", "runtimeVersion": "v2-alpha-tpuv6e"}), changes)
}

fn request(changes: Value) -> Value {
    with(json!({"tpu": {"nodeSpec": [{"parent": PARENT, "node": node(json!({}))}]}}), changes)
}

async fn ask_node(cloud: &Stepped, version: &str, id: &str, node: Value) -> (u16, Value) {
    cloud.call("POST", &format!("/{version}/{PARENT}/nodes?nodeId={id}"), node).await
}

async fn ask_queued(cloud: &Stepped, version: &str, id: &str, request: Value) -> (u16, Value) {
    cloud.call("POST", &format!("/{version}/{PARENT}/queuedResources?queuedResourceId={id}"), request).await
}

async fn finish(cloud: &Stepped, (status, operation): (u16, Value)) -> Value {
    assert!(status == 200 && !operation.has("done"), "{operation}");
    cloud.steps(1);
    let done = cloud.get(&format!("/{}/{}", operation.text("metadata.apiVersion"), operation.text("name"))).await;
    assert!(done.is_true("done"), "{done}");
    done
}

async fn read(cloud: &Stepped, rest: &str) -> Value {
    cloud.call("GET", &format!("/v2/{PARENT}/{rest}"), Value::Null).await.1
}

async fn state(cloud: &Stepped, id: &str) -> String {
    read(cloud, &format!("queuedResources/{id}")).await.text("state.state").to_owned()
}

async fn delete(cloud: &Stepped, rest: &str) -> (u16, Value) {
    cloud.call("DELETE", &format!("/v2/{PARENT}/{rest}"), Value::Null).await
}

async fn strike(cloud: &Stepped, rest: &str, incident: TpuIncident) {
    cloud.controls().strike_tpu(&format!("{PARENT}/{rest}"), incident).await.unwrap();
}

async fn limit_cores(cloud: &Stepped, cores: u32) {
    let quota = TpuQuota { zone: ZONE.to_owned(), generation: "v6e".to_owned(), preemptible: false, cores };
    cloud.controls().configure(|it| it.tpu.quotas = vec![quota]).await.unwrap();
}

#[tokio::test]
async fn a_node_comes_back_filled_in_and_without_its_false_booleans() {
    let cloud = Stepped::start().await;
    let given = node(json!({"schedulingConfig": {"spot": false}, "networkConfig": {"network": "default"}}));
    let created = finish(&cloud, ask_node(&cloud, "v2", "n", given).await).await;
    assert!(created.text("response.state") == "READY" && !created.has("response.health"), "{created}");
    let node = read(&cloud, "nodes/n").await;
    assert_eq!((&node["schedulingConfig"], node.text("health")), (&json!({}), "HEALTHY"));
    assert_eq!(node.text("networkConfig.network"), "projects/demo-project/global/networks/default");
    assert_eq!((node.text("acceleratorConfig.topology"), node.items("networkEndpoints").len()), ("4x4", 4));
    assert_eq!(read(&cloud, "operations").await["operations"][0], created);
}

#[tokio::test]
async fn a_node_that_breaks_a_rule_is_refused_in_the_reply() {
    let cloud = Stepped::start().await;
    let network = TpuNetwork { name: "default".to_owned(), peered: false, ranges: vec!["10.128.0.0/9".to_owned()] };
    cloud.controls().configure(|it| it.tpu.networks = Some(vec![network])).await.unwrap();
    finish(&cloud, ask_node(&cloud, "v2", "first", node(json!({"cidrBlock": "10.9.0.0/29"}))).await).await;
    let legacy = json!({"acceleratorType": "v2-8", "tensorflowVersion": "2.12.0", "useServiceNetworking": true});
    let cases = [
        ("v2", node(json!({"acceleratorType": "tpu7x-8"})), "AcceleratorType"),
        ("v2", node(json!({"runtimeVersion": "newest"})), "RuntimeVersion"),
        ("v2", node(json!({"description": "x".repeat(513)})), "512"),
        ("v2", node(json!({"labels": {"Team": "x"}})), "Labels"),
        ("v2", node(json!({"networkConfig": {"network": "lost"}})), "\"Network\" cannot be \"lost\""),
        ("v2", node(json!({"cidrBlock": "10.9.0.0/24"})), "/29"),
        ("v2", node(json!({"cidrBlock": "10.9.0.0/29"})), "node \"first\""),
        ("v2", node(json!({"cidrBlock": "10.130.0.0/29"})), "subnetwork"),
        ("v2", node(json!({"schedulingConfig": {"spot": true, "reserved": true}})), "cannot use a reservation"),
        ("v2", node(json!({"schedulingConfig": {"provisioningModel": "SPOT"}})), "Unknown name"),
        ("v2", legacy.clone(), "Unknown name"),
        ("v1", legacy.clone(), "not peered"),
        ("v1", with(legacy, json!({"cidrBlock": "10.8.0.0/29"})), "UseServiceNetworking"),
    ];
    for (version, node, words) in cases {
        let (status, reply) = ask_node(&cloud, version, "n", node).await;
        assert!(status == 400 && reply.text("error.message").contains(words), "{words}: {reply}");
    }
    assert_eq!(ask_node(&cloud, "v2", "first", node(json!({}))).await.0, 409);
}

#[tokio::test]
async fn a_legacy_node_is_served_beside_gke_under_v1() {
    let cloud = Stepped::start().await;
    let offered = cloud.get(&format!("/v1/{PARENT}/tensorflowVersions")).await;
    let version = &offered["tensorflowVersions"][0]["version"];
    let given = json!({"acceleratorType": "v3-8", "tensorflowVersion": version, "useServiceNetworking": true, "network": "any"});
    finish(&cloud, ask_node(&cloud, "v1", "old", given).await).await;
    let old = cloud.get(&format!("/v1/{PARENT}/nodes/old")).await;
    assert!(old.is_true("useServiceNetworking") && old.text("serviceAccount").contains("cloud-tpu"), "{old}");
    let new = read(&cloud, "nodes/old").await;
    assert_eq!(
        (&new["runtimeVersion"], new.text("apiVersion"), new.has("useServiceNetworking")),
        (version, "V1", false)
    );
    assert_eq!(read(&cloud, "acceleratorTypes/v5p-8").await["acceleratorConfigs"][0]["topology"], "2x2x1");
}

#[tokio::test]
async fn lists_are_paged_and_can_span_zones() {
    let cloud = Stepped::start().await;
    for path in ["us-east5-a/nodes/a", "us-east5-b/nodes/b", "us-east5-b/nodes/c"] {
        cloud.store(&format!("projects/demo-project/locations/{path}"), node(json!({}))).await;
    }
    let all = "/v2/projects/demo-project/locations/-/nodes?pageSize=2";
    let first = cloud.get(all).await;
    let second = cloud.get(&format!("{all}&pageToken={}", first.text("nextPageToken").replace('+', "%2B"))).await;
    assert_eq!((first.items("nodes").len(), second.items("nodes").len(), second.has("nextPageToken")), (2, 1, false));
    assert_eq!(read(&cloud, "nodes").await.items("nodes").len(), 2);
}

#[tokio::test]
async fn a_patch_changes_only_what_its_mask_names_and_fails_on_a_preempted_node_that_still_holds_quota() {
    let cloud = Stepped::start().await;
    limit_cores(&cloud, 16).await;
    finish(&cloud, ask_node(&cloud, "v2", "n", node(json!({"labels": {"old": "1"}, "tags": ["kept"]}))).await).await;
    let patch = async |mask: &str| {
        let body = json!({"labels": {"new": "2"}, "networkConfig": {"enableExternalIps": true}});
        cloud.call("PATCH", &format!("/v2/{PARENT}/nodes/n?updateMask={mask}"), body).await
    };
    let patched = &finish(&cloud, patch("labels").await).await["response"];
    assert_eq!((&patched["labels"], &patched["tags"]), (&json!({"new": "2"}), &json!(["kept"])));
    assert!(!patched.has("networkConfig.enableExternalIps"));
    assert_eq!(patch("acceleratorType").await.0, 400);

    strike(&cloud, "nodes/n", TpuIncident::Preempt).await;
    let refused = finish(&cloud, patch("labels").await).await;
    assert!(refused.text("error.message").contains("while in state PREEMPTED [EID: 0x"), "{refused}");
    assert_eq!(ask_node(&cloud, "v2", "next", node(json!({}))).await.0, 429);
    let deleting = delete(&cloud, "nodes/n").await;
    assert_eq!(read(&cloud, "nodes/n").await.text("state"), "DELETING");
    finish(&cloud, deleting).await;
    assert_eq!(ask_node(&cloud, "v2", "next", node(json!({}))).await.0, 200);
}

#[tokio::test]
async fn a_node_without_capacity_fails_in_its_operation_and_is_gone() {
    let cloud = Stepped::start().await;
    cloud.controls().set_stock(ZONE, "ct6e-standard-4t", Stock::Vms(0)).await.unwrap();
    cloud.reserve_v6e("r", 16, 0).await;
    let reserved = node(json!({"schedulingConfig": {"reserved": true}}));
    assert!(!finish(&cloud, ask_node(&cloud, "v2", "fits", reserved.clone()).await).await.has("error"));
    assert_eq!(cloud.chips_in_use("r").await, 16);
    for (node, words) in [(reserved, "Insufficient reserved capacity"), (node(json!({})), "no more capacity")] {
        let failed = finish(&cloud, ask_node(&cloud, "v2", "n", node).await).await;
        assert!(failed["error"]["code"] == 8 && failed.text("error.message").contains(words), "{failed}");
        assert_eq!(read(&cloud, "nodes/n").await["error"]["code"], 404);
    }
}

#[tokio::test]
async fn request_ids_work_where_they_exist_and_creates_are_limited_by_the_minute() {
    let cloud = Stepped::start().await;
    let id = format!("x&requestId={REQUEST_ID}");
    assert_eq!(ask_node(&cloud, "v2", &id, node(json!({}))).await.0, 400);
    let first = ask_queued(&cloud, "v2", &id, request(json!({}))).await;
    assert_eq!((first.0, ask_queued(&cloud, "v2", &id, request(json!({}))).await), (200, first));

    cloud.controls().configure(|it| it.tpu.creates_per_minute = Some(1)).await.unwrap();
    // Three calls cannot each fall in a minute of their own.
    let mut statuses = Vec::new();
    for id in ["a", "b", "c"] {
        statuses.push(ask_node(&cloud, "v2", id, node(json!({}))).await.0);
    }
    assert!(statuses.contains(&429), "{statuses:?}");
    cloud.steps(1);
    assert_eq!(ask_node(&cloud, "v2", "d", node(json!({}))).await.0, 200);
}

#[tokio::test]
async fn a_queued_resource_waits_for_all_its_nodes_and_can_be_deleted_only_in_some_states() {
    let cloud = Stepped::start().await;
    cloud.reserve_v6e("r", 32, 16).await;
    let spec = json!({"node": node(json!({})), "multisliceParams": {"nodeCount": 2, "nodeIdPrefix": "part"}});
    let given = json!({"tpu": {"nodeSpec": [spec]}, "reservationName": format!("{PARENT}/reservations/-")});
    assert_eq!(ask_queued(&cloud, "v2", "q", given).await.0, 200);
    for expected in ["CREATING", "ACCEPTED", "WAITING_FOR_RESOURCES", "WAITING_FOR_RESOURCES"] {
        assert_eq!(state(&cloud, "q").await, expected);
        cloud.steps(1);
    }
    cloud.controls().hold_tpu_state("PROVISIONING", true).await.unwrap();
    cloud.reserve_v6e("r", 32, 0).await;
    cloud.steps(5);
    let (status, reply) = delete(&cloud, "queuedResources/q?force=true").await;
    assert!(status == 400 && reply.text("error.message").contains("state is PROVISIONING"), "{reply}");

    cloud.controls().hold_tpu_state("PROVISIONING", false).await.unwrap();
    assert_eq!((state(&cloud, "q").await.as_str(), cloud.chips_in_use("r").await), ("ACTIVE", 32));
    assert_eq!(read(&cloud, "nodes/part-1").await.text("queuedResource"), format!("{PARENT}/queuedResources/q"));
    assert_eq!(delete(&cloud, "queuedResources/q").await.0, 400);
    finish(&cloud, delete(&cloud, "queuedResources/q?force=True").await).await;
    assert_eq!((read(&cloud, "nodes").await, cloud.chips_in_use("r").await), (json!({}), 0));
}

#[tokio::test]
async fn a_cancelled_request_yields_no_node_and_an_expired_one_fails() {
    let cloud = Stepped::start().await;
    cloud.controls().set_stock(ZONE, "ct6e-standard-4t", Stock::Vms(0)).await.unwrap();
    ask_queued(&cloud, "v2", "cancelled", request(json!({}))).await;
    ask_queued(&cloud, "v2", "expired", request(json!({"queueingPolicy": {"validUntilDuration": "36000s"}}))).await;
    cloud.steps(11);
    finish(&cloud, delete(&cloud, "queuedResources/cancelled").await).await;
    cloud.controls().set_stock(ZONE, "ct6e-standard-4t", Stock::Ample).await.unwrap();
    cloud.steps(5);
    let expired = read(&cloud, "queuedResources/expired").await;
    assert!(expired.text("state.state") == "FAILED" && expired.has("state.failedData.error.message"), "{expired}");
    assert_eq!(read(&cloud, "nodes").await, json!({}));
}

#[tokio::test]
async fn a_dead_request_has_no_nodes_but_holds_quota_until_it_is_deleted() {
    let cloud = Stepped::start().await;
    limit_cores(&cloud, 48).await;
    for id in ["preempted", "failed", "emptied"] {
        cloud.store(&format!("{PARENT}/queuedResources/{id}"), request(json!({}))).await;
    }
    strike(&cloud, "nodes/preempted", TpuIncident::Preempt).await;
    strike(&cloud, "queuedResources/failed", TpuIncident::Fail { code: Rpc::Internal, message: "oh".to_owned() }).await;
    assert_eq!(state(&cloud, "failed").await, "SUSPENDING");
    finish(&cloud, delete(&cloud, "nodes/emptied").await).await;
    cloud.steps(1);
    let all = read(&cloud, "queuedResources").await;
    let ends = all.items("queuedResources").iter().map(|it| (it.text("state.state"), it.text("state.stateInitiator")));
    assert_eq!(ends.collect::<Vec<_>>(), [("SUSPENDED", "USER"), ("FAILED", "SERVICE"), ("SUSPENDED", "SERVICE")]);
    assert_eq!(read(&cloud, "nodes").await, json!({}));
    assert_eq!(ask_queued(&cloud, "v2", "again", request(json!({}))).await.0, 429);
    finish(&cloud, delete(&cloud, "queuedResources/failed").await).await;
    assert_eq!(ask_queued(&cloud, "v2", "again", request(json!({}))).await.0, 200);
}

#[tokio::test]
async fn flex_start_exists_only_in_alpha_and_runs_out() {
    let cloud = Stepped::start().await;
    let flex = request(json!({"provisioningModel": "FLEX_START", "runDuration": {"maxRunDuration": "86400s"}}));
    assert_eq!(ask_queued(&cloud, "v2", "q", flex.clone()).await.0, 400);
    assert_eq!(ask_queued(&cloud, "v2alpha1", "q", flex).await.0, 200);
    cloud.steps(5);
    assert_eq!(state(&cloud, "q").await, "ACTIVE");
    assert!(!read(&cloud, "queuedResources/q").await.has("provisioningModel"));
    cloud.emulator.world().lock().advance(SignedDuration::from_hours(25));
    assert_eq!((state(&cloud, "q").await.as_str(), read(&cloud, "nodes").await), ("SUSPENDED", json!({})));
}

#[tokio::test]
async fn a_calendar_reservation_takes_only_reservation_bound_requests_in_any_spelling() {
    let cloud = Stepped::start().await;
    cloud.reserve_v6e("cal", 64, 0).await;
    let path = reservation("cal");
    cloud.controls().patch(&path, json!({"deploymentType": "DENSE"})).await.unwrap();
    let names =
        [path.clone(), format!("{PARENT}/reservations/cal"), "projects/demo-project/reservations/cal".to_owned()];
    for (id, name) in ["a", "b", "c"].into_iter().zip(names) {
        let (status, reply) = ask_queued(&cloud, "v2", id, request(json!({"reservationName": name}))).await;
        assert!(status == 400 && reply.text("error.message").contains("RESERVATION_BOUND"), "{reply}");
        let bound = request(json!({"reservationName": name, "provisioningModel": "RESERVATION_BOUND"}));
        assert_eq!(ask_queued(&cloud, "v2alpha1", id, bound).await.0, 200);
    }
    let any = node(json!({"schedulingConfig": {"reserved": true}}));
    assert!(ask_node(&cloud, "v2", "n", any).await.1.text("error.message").contains("RESERVATION_BOUND"));
    cloud.steps(5);
    assert_eq!(cloud.chips_in_use("cal").await, 48);
}

#[tokio::test]
async fn a_node_shows_the_health_maintenance_and_state_that_it_is_given() {
    let cloud = Stepped::start().await;
    cloud.store(&format!("{PARENT}/nodes/n"), node(json!({}))).await;
    strike(&cloud, "nodes/n", TpuIncident::Health { health: "TIMEOUT".to_owned(), description: "slow".to_owned() })
        .await;
    strike(&cloud, "nodes/n", TpuIncident::Maintenance { start: "2030-01-01T00:00:00Z".parse().ok() }).await;
    strike(&cloud, "nodes/n", TpuIncident::State { state: "REPAIRING".to_owned() }).await;
    let node = read(&cloud, "nodes/n").await;
    let shown = ["health", "healthDescription", "upcomingMaintenance.windowEndTime", "state"].map(|it| node.text(it));
    assert_eq!(shown, ["TIMEOUT", "slow", "2030-01-01T04:00:00Z", "REPAIRING"]);
}

#[tokio::test]
async fn the_end_of_a_reservation_terminates_its_nodes_and_suspends_its_requests() {
    let cloud = Stepped::start().await;
    cloud.reserve_v6e("r", 32, 0).await;
    let end = cloud.controls().now().await.unwrap() + SignedDuration::from_hours(10);
    cloud.controls().patch(&reservation("r"), json!({"deleteAtTime": end})).await.unwrap();
    ask_node(&cloud, "v2", "n", node(json!({"schedulingConfig": {"reserved": true}}))).await;
    ask_queued(&cloud, "v2alpha1", "q", request(json!({"guaranteed": {"reserved": true}}))).await;
    cloud.steps(5);
    assert_eq!(cloud.chips_in_use("r").await, 32);
    cloud.steps(7);
    assert_eq!(
        (read(&cloud, "nodes/n").await.text("state"), state(&cloud, "q").await.as_str()),
        ("TERMINATED", "SUSPENDED")
    );
}
