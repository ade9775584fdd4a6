//! The GKE API, as a client sees it.

use serde_json::{Value, json};
use slicekeeper_sandbox::emulator::control::Stock;
use slicekeeper_sandbox::emulator::{Json, merge, projects};

use crate::stepped::{Stepped, ZONE, slice_pool};

const CLUSTER: &str = "/v1/projects/demo-project/locations/us-east5/clusters/ml";

fn url(pool: &str) -> String {
    format!("{CLUSTER}/nodePools/{pool}")
}

fn gpu_pool(name: &str, changes: Value) -> Value {
    let mut pool = json!({"name": name, "locations": [ZONE], "config": {"machineType": "a3-highgpu-8g"}});
    merge(&mut pool, &changes);
    pool
}

async fn ask(cloud: &Stepped, pool: Value) -> (u16, Value) {
    cloud.call("POST", &format!("{CLUSTER}/nodePools"), json!({"nodePool": pool})).await
}

async fn finish(cloud: &Stepped, (status, operation): (u16, Value)) -> Value {
    assert_eq!(status, 200, "{operation}");
    cloud.steps(1);
    let done = cloud.get(operation.text("selfLink")).await;
    assert_eq!(done.text("status"), "DONE");
    done
}

async fn create(cloud: &Stepped, pool: Value) -> Value {
    finish(cloud, ask(cloud, pool).await).await
}

async fn group_of(cloud: &Stepped, pool: &str) -> Value {
    cloud.get(cloud.get(&url(pool)).await["instanceGroupUrls"][0].as_str().unwrap()).await
}

#[tokio::test]
async fn a_world_starts_with_one_cluster_and_others_are_stored() {
    let cloud = Stepped::start().await;
    assert_eq!(cloud.get(CLUSTER).await["nodePools"][0]["name"], "default-pool");
    let other = "projects/demo-project/locations/us-west4-a/clusters/lab";
    let (_, missing) = cloud.call("GET", &format!("/v1/{other}/nodePools/x"), Value::Null).await;
    assert_eq!(missing.text("error.message"), "Not found: projects/demo-project/zones/us-west4-a/clusters/lab.");

    cloud.store(other, json!({})).await;
    cloud.store(&format!("{other}/nodePools/theirs"), json!({"status": "ERROR"})).await;
    let clusters = cloud.get("/v1/projects/demo-project/locations/-/clusters").await;
    let pool = &clusters["clusters"][1]["nodePools"][0];
    assert_eq!((&pool["locations"], pool.text("status")), (&json!(["us-west4-a"]), "ERROR"));
    let (_, missing) = cloud.call("GET", &format!("/v1/{other}/nodePools/x"), Value::Null).await;
    assert!(missing.text("error.message").contains("node pool \"x\""));
}

#[tokio::test]
async fn a_pool_comes_back_with_what_gke_adds_and_rewrites() {
    let cloud = Stepped::start().await;
    let name = "a-pool-whose-name-is-forty-letters-long0";
    let given = json!({
        "config": {"imageType": "cos_containerd", "spot": false},
        "autoscaling": {"enabled": true, "minNodeCount": 0, "maxNodeCount": 2},
    });
    let (status, operation) = ask(&cloud, gpu_pool(name, given)).await;
    let base = format!("/projects/{}/zones/us-east5/", projects::number("demo-project"));
    assert!(operation.text("targetLink").contains(&base) && operation.text("status") == "PENDING", "{operation}");
    assert_eq!(cloud.get(&url(name)).await.text("status"), "PROVISIONING");
    finish(&cloud, (status, operation)).await;

    let pool = cloud.get(&url(name)).await;
    assert_eq!((pool.text("status"), pool.text("config.imageType")), ("RUNNING", "COS_CONTAINERD"));
    assert_eq!(pool["autoscaling"], json!({"enabled": true, "maxNodeCount": 2, "locationPolicy": "BALANCED"}));
    assert_eq!(
        pool["config"]["taints"],
        json!([{"key": "nvidia.com/gpu", "value": "present", "effect": "NO_SCHEDULE"}])
    );
    assert_eq!(pool["upgradeSettings"], json!({"maxSurge": 1, "strategy": "SURGE"}));
    assert!(!pool.has("config.spot") && pool.has("config.resourceLabels.goog-gke-node-pool-provisioning-model"));
    let group = group_of(&cloud, name).await;
    assert!(group.text("name").starts_with("gke-ml-a-pool") && !group.text("name").contains(name), "{group}");
    assert_eq!(cloud.get(group.text("instanceTemplate")).await.text("properties.machineType"), "a3-highgpu-8g");
}

#[tokio::test]
async fn a_pool_that_breaks_a_rule_is_refused_in_the_reply_and_leaves_nothing() {
    let cloud = Stepped::start().await;
    let slice = |changes: Value| {
        let mut pool = slice_pool("p", "r");
        merge(&mut pool, &changes);
        pool
    };
    let taint = json!({"key": "nvidia.com/gpu", "value": "present", "effect": "NO_SCHEDULE"});
    let scaled = json!({"enabled": true, "maxNodeCount": 2});
    let flex = json!({"flexStart": true, "reservationAffinity": {"consumeReservationType": "NO_RESERVATION"}});
    let cases = [
        (gpu_pool("9lives", json!({})), "node_pool.name"),
        (gpu_pool(&"p".repeat(41), json!({})), "node_pool.name"),
        (gpu_pool("p", json!({"config": {"taints": [taint]}})), "more than one taint"),
        (gpu_pool("p", json!({"config": {"labels": {"kubernetes.io/role": "x"}}})), "managed by GKE"),
        (gpu_pool("p", json!({"config": {"resourceLabels": {"Team": "x"}}})), "resource_labels"),
        (gpu_pool("p", json!({"locations": ["us-west4-a"]})), "cluster's region"),
        (gpu_pool("p", json!({"initialNodeCount": -1})), "initialNodeCount"),
        (gpu_pool("p", json!({"upgradeSettings": {"maxSurge": 0}})), "max_unavailable"),
        (gpu_pool("p", json!({"config": flex})), "require autoscaling"),
        (gpu_pool("p", json!({"config": flex, "autoscaling": scaled, "initialNodeCount": 1})), "initial node count"),
        (gpu_pool("p", json!({"config": {"flexStart": true}, "autoscaling": scaled})), "don't support reservations"),
        (slice(json!({"placementPolicy": {"tpuTopology": "2x2"}})), "single-host"),
        (slice(json!({"placementPolicy": {"tpuTopology": "2x2x4"}})), "not compatible"),
        (slice(json!({"autoscaling": {"maxNodeCount": null, "totalMaxNodeCount": 4}})), "Maximum node count 0"),
        (slice(json!({"autoscaling": {"maxNodeCount": 8}})), "Maximum node count 8"),
        (slice(json!({"locations": null})), "exactly one zone"),
        (slice(json!({"config": {"spot": true}})), "cannot consume reservations"),
    ];
    for (pool, words) in cases {
        let (status, reply) = ask(&cloud, pool).await;
        assert!(status == 400 && reply.text("error.message").contains(words), "{words}: {reply}");
    }
    assert_eq!(cloud.get(CLUSTER).await.items("nodePools").len(), 1);
}

#[tokio::test]
async fn what_compute_refuses_fails_only_in_the_operation_and_leaves_the_pool_in_error() {
    let cloud = Stepped::start().await;
    let pool = |name: &str, machine: &str, topology: &str, nodes: u32| {
        let placement = json!({"type": "COMPACT", "tpuTopology": topology});
        gpu_pool(
            name,
            json!({"config": {"machineType": machine}, "placementPolicy": placement, "initialNodeCount": nodes}),
        )
    };
    let cases = [
        (pool("compact", "tpu7x-standard-4t", "2x2x2", 2), "Use workload policy instead"),
        (pool("miscounted", "ct6e-standard-4t", "4x4", 3), "gang mode of size '4'"),
    ];
    for (pool, words) in cases {
        let operation = create(&cloud, pool.clone()).await;
        assert!(operation.text("error.message").contains(words), "{operation}");
        assert_eq!(operation["clusterConditions"][0]["message"], operation["detail"]);
        assert_eq!(cloud.get(&url(pool.text("name"))).await.text("status"), "ERROR");
    }
}

#[tokio::test]
async fn a_workload_policy_gives_a_pool_its_topology_and_no_placement_type() {
    let cloud = Stepped::start().await;
    let changes = json!({"config": {"machineType": "tpu7x-standard-4t"}, "placementPolicy": {"policyName": "cube"}});
    assert_eq!(ask(&cloud, gpu_pool("p", changes.clone())).await.0, 404);
    let policy = "projects/demo-project/regions/us-east5/resourcePolicies/cube";
    cloud.store(policy, json!({"workloadPolicy": {"type": "HIGH_THROUGHPUT", "acceleratorTopology": "2x2x4"}})).await;
    assert!(!create(&cloud, gpu_pool("p", changes)).await.has("error"));
    assert_eq!(cloud.get(&url("p")).await["placementPolicy"], json!({"policyName": "cube", "tpuTopology": "2x2x4"}));
    assert_eq!(cloud.call("DELETE", &format!("/compute/v1/{policy}"), Value::Null).await.0, 400);
}

#[tokio::test]
async fn a_reservation_is_looked_at_only_when_nodes_are_asked_for() {
    let cloud = Stepped::start().await;
    let full = |name| {
        let mut pool = slice_pool(name, "r");
        pool.set("initialNodeCount", 4);
        pool
    };
    assert!(!create(&cloud, slice_pool("empty", "r")).await.has("error"));
    assert_eq!(ask(&cloud, full("first")).await.0, 404);
    cloud.reserve_v6e("r", 24, 0).await;
    assert!(!create(&cloud, full("first")).await.has("error"));
    assert_eq!(cloud.chips_in_use("r").await, 16);
    let (status, reply) = ask(&cloud, full("second")).await;
    assert!(status == 429 && reply.text("error.message").contains("required 4 and short of 2"), "{reply}");

    let group = group_of(&cloud, "first").await;
    finish(&cloud, cloud.call("DELETE", &url("first"), Value::Null).await).await;
    assert_eq!(cloud.chips_in_use("r").await, 0);
    for gone in [&url("first"), group.text("selfLink"), group.text("instanceTemplate")] {
        assert_eq!(cloud.call("GET", gone, Value::Null).await.0, 404, "{gone}");
    }
}

#[tokio::test]
async fn a_create_that_stocks_out_leaves_a_pool_that_keeps_trying_and_an_error_that_goes_stale() {
    let cloud = Stepped::start().await;
    cloud.controls().set_stock(ZONE, "a3-highgpu-8g", Stock::Vms(1)).await.unwrap();
    let operation = create(&cloud, gpu_pool("p", json!({"initialNodeCount": 2}))).await;
    assert!(operation.text("error.message").contains("Expected 2, running 1"), "{operation}");
    let pool = cloud.get(&url("p")).await;
    assert_eq!((pool.text("status"), pool["conditions"][0].text("code")), ("ERROR", "GCE_STOCKOUT"));

    cloud.controls().set_stock(ZONE, "a3-highgpu-8g", Stock::Ample).await.unwrap();
    cloud.steps(1);
    assert!(group_of(&cloud, "p").await.is_true("status.isStable"));
    let stale = cloud.get(&url("p")).await;
    assert_eq!((stale.text("status"), &stale["statusMessage"]), ("RUNNING_WITH_ERROR", &pool["statusMessage"]));
}

#[tokio::test]
async fn a_busy_cluster_a_busy_pool_and_too_many_operations_each_refuse_a_write() {
    let cloud = Stepped::start().await;
    let path = CLUSTER.trim_start_matches("/v1/");
    cloud.controls().set_cluster_busy(path, true).await.unwrap();
    let (status, reply) = cloud.call("DELETE", &url("default-pool"), Value::Null).await;
    assert_eq!((status, reply["error"]["details"][0].text("reason")), (400, "CLUSTER_ALREADY_HAS_OPERATION"));
    assert_eq!(cloud.get(CLUSTER).await.text("status"), "RECONCILING");
    cloud.controls().set_cluster_busy(path, false).await.unwrap();

    cloud.controls().configure(|it| it.gke.concurrent_operations = 2).await.unwrap();
    for (name, expected) in [("a", 200), ("b", 200), ("c", 429), ("a", 409)] {
        assert_eq!(ask(&cloud, gpu_pool(name, json!({}))).await.0, expected, "{name}");
    }
    assert_eq!(cloud.call("DELETE", &url("a"), Value::Null).await.0, 400);
    cloud.steps(1);
    assert_eq!(ask(&cloud, gpu_pool("c", json!({}))).await.0, 200);
    assert_eq!(cloud.get("/v1/projects/demo-project/locations/us-east5/operations").await.items("operations").len(), 4);
}

#[tokio::test]
async fn an_update_replaces_whole_blocks_keeps_the_nodes_and_honours_the_etag() {
    let cloud = Stepped::start().await;
    let scaled = json!({"enabled": true, "minNodeCount": 1, "maxNodeCount": 3});
    create(&cloud, gpu_pool("p", json!({"config": {"labels": {"old": "1"}}, "autoscaling": scaled}))).await;
    finish(&cloud, cloud.call("POST", &url("p:setSize"), json!({"nodeCount": 2})).await).await;
    let (before, group) = (cloud.get(&url("p")).await, group_of(&cloud, "p").await);
    assert_eq!((&before["initialNodeCount"], &group["targetSize"]), (&json!(2), &json!(2)));

    let update = json!({"etag": before["etag"], "labels": {"labels": {"new": "2"}}, "taints": {}});
    let operation = finish(&cloud, cloud.call("PUT", &url("p"), update.clone()).await).await;
    assert_eq!(operation.text("operationType"), "UPGRADE_NODES");
    assert_eq!(cloud.call("PUT", &url("p"), update).await.1.text("error.status"), "ABORTED");
    assert_eq!(cloud.call("PUT", &url("p"), json!({"reservationAffinity": {}})).await.0, 400);
    let only_policy = json!({"desiredNodePoolId": "p", "desiredNodePoolAutoscaling": {"locationPolicy": "ANY"}});
    finish(&cloud, cloud.call("PUT", CLUSTER, json!({"update": only_policy})).await).await;
    finish(&cloud, cloud.call("POST", &url("p:setManagement"), json!({"management": {"autoRepair": false}})).await)
        .await;

    let after = cloud.get(&url("p")).await;
    assert_eq!(
        (after.at("config.labels"), after.at("config.taints")),
        (&json!({"new": "2"}), before.at("config.taints"))
    );
    assert_eq!((&after["autoscaling"], &after["management"]), (&json!({"locationPolicy": "ANY"}), &json!({})));
    assert_eq!(group_of(&cloud, "p").await, group);
    finish(&cloud, cloud.call("POST", &url("p:setAutoscaling"), json!({"autoscaling": scaled})).await).await;
    assert_eq!(cloud.get(&url("p")).await["autoscaling"], before["autoscaling"]);
}

#[tokio::test]
async fn an_upgrade_needs_a_spare_vm_only_if_it_surges() {
    let cloud = Stepped::start().await;
    cloud.controls().set_stock(ZONE, "a3-highgpu-8g", Stock::Vms(1)).await.unwrap();
    create(&cloud, gpu_pool("p", json!({"initialNodeCount": 1}))).await;
    let upgrade = async |body| finish(&cloud, cloud.call("PUT", &url("p"), body).await).await;
    assert!(upgrade(json!({"diskSizeGb": "200"})).await.has("error"));
    assert!(!upgrade(json!({"diskSizeGb": "200", "upgradeSettings": {"maxUnavailable": 1}})).await.has("error"));
    cloud.steps(1);
    assert_eq!(cloud.get(&url("p")).await["config"]["diskSizeGb"], 200);
    assert!(group_of(&cloud, "p").await.is_true("status.isStable"));
}

#[tokio::test]
async fn counts_are_per_zone_and_a_pool_outlives_a_group_that_was_deleted_by_hand() {
    let cloud = Stepped::start().await;
    create(&cloud, gpu_pool("p", json!({"locations": null, "initialNodeCount": 2}))).await;
    assert_eq!(cloud.get(CLUSTER).await["currentNodeCount"], 1 + 3 * 2);
    let group = group_of(&cloud, "p").await;
    assert_eq!(cloud.call("DELETE", group.text("selfLink"), Value::Null).await.0, 200);
    cloud.steps(3);
    assert_eq!(cloud.get(&url("p")).await.items("instanceGroupUrls").len(), 3);
    assert!(!finish(&cloud, cloud.call("DELETE", &url("p"), Value::Null).await).await.has("error"));
}
