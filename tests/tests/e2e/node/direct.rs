//! A node that is asked for directly: what is sent, what is reported, and what stands in its way.

use slicekeeper_e2e::{Effect, Fault, Settings, TpuIncident, TpuNetwork, Value, World, json};
use slicekeeper_sandbox::emulator::Rpc;

use super::{NODE, OBJECT, apply, last_create, manifest, running, strike, writes};

#[tokio::test]
async fn a_node_is_made_through_v2_reported_and_deleted() {
    let world =
        running("onDemand: {}", "description: mine, serviceAccount: run@demo-project.iam.gserviceaccount.com").await;

    let (object, node) = (world.get(OBJECT).await, world.google.get(NODE).await);
    let addresses = |endpoints: &Value| -> Vec<_> {
        endpoints.as_array().unwrap().iter().map(|endpoint| endpoint["ipAddress"].clone()).collect()
    };
    assert_eq!(addresses(object.at("status.networkEndpoints")), addresses(&node["networkEndpoints"]));
    assert_eq!(object.items("status.networkEndpoints").len(), 4);
    assert_eq!((object.text("status.state"), object.text("status.runtimeVersion")), ("READY", "v2-alpha-tpuv6e"));
    assert_eq!(object.text("status.serviceAccount"), "run@demo-project.iam.gserviceaccount.com");
    assert_eq!((&node["description"], &node["labels"]["slicekeeper-name"]), (&json!("mine"), &json!("one")));
    world.reconcile(OBJECT).await;
    world.assert_quiet().await;

    world.delete(OBJECT).await;
    world.until_gone(OBJECT).await;
    assert_eq!((writes(&world).await.as_str(), world.google.inventory().await), ("POST DELETE", vec![]));
    assert!(world.google.calls().await.iter().all(|call| call.path.starts_with("/v2/")));
}

#[tokio::test]
async fn legacy_fields_go_through_v1_with_a_warning() {
    let world = World::start().await;
    for name in ["legacy", "legacy-peered"] {
        world.kubectl(&["apply", "-f", &format!("examples/tpu-node-{name}.yaml")]).await;
        let object = world.until_ready(&format!("tpunode/{name}")).await;
        assert!(object.at("status.warnings").to_string().contains("replace it with runtimeVersion"), "{object:?}");
        assert!(last_create(&world).await.path.starts_with("/v1/"));
    }

    let sent = last_create(&world).await.body;
    assert_eq!((&sent["useServiceNetworking"], &sent["schedulingConfig"]["preemptible"]), (&json!(true), &json!(true)));
    assert_eq!(world.get("tpunode/legacy").await.text("status.cidrBlock"), "10.6.0.0/29");
    world.patch("tpunode/legacy-peered", json!({"spec": {"useServiceNetworking": false}})).await;
    world.until_condition("tpunode/legacy-peered", "UpToDate", "False").await;
    assert_eq!(writes(&world).await, "POST POST");
}

#[tokio::test]
async fn a_runtime_version_that_the_zone_lacks_is_reported_with_those_that_it_has() {
    let world = World::start().await;
    apply(&world, "onDemand: {}", "runtimeVersion: v2-alpha-tpu6e").await;

    let object = world.until_cause(OBJECT, "RuntimeVersionUnavailable").await;

    assert!(object.is("Stalled") && object.text("status.pending.message").contains("it offers v2-alpha-tpuv6e, "));
    assert_eq!(writes(&world).await, "");
    apply(&world, "onDemand: {}", "").await;
    world.until_ready(OBJECT).await;
}

#[tokio::test]
async fn a_missing_network_or_peering_is_waited_for() {
    let world = World::start().await;
    let network = |peered| Some(vec![TpuNetwork { name: "late".into(), peered, ranges: Vec::new() }]);
    world.google.configure(|settings| settings.tpu.networks = Some(Vec::new())).await;
    apply(
        &world,
        "onDemand: {}",
        "accelerator: v3-8, tensorflowVersion: 2.12.0, useServiceNetworking: true, network: late",
    )
    .await;
    world.until_cause(OBJECT, "NetworkNotFound").await;

    world.google.configure(|settings| settings.tpu.networks = network(false)).await;
    world.reconcile(OBJECT).await;
    let object = world.until(OBJECT, "lacks peering", |it| it.text("status.pending.message").contains("peered")).await;
    assert_eq!(object.cause(), Some("NetworkNotFound"));

    world.google.configure(|settings| settings.tpu.networks = network(true)).await;
    world.until_ready(OBJECT).await;
    assert!(world.history(OBJECT).await.iter().all(|version| !version.is("Stalled")));
}

#[tokio::test]
async fn insufficient_reserved_capacity_is_a_stockout_unless_the_node_is_reserved() {
    let world = World::start().await;
    world.google.add_v6e_reservation("chips", 16).await;
    let message = "Insufficient reserved capacity. Contact customer support to increase your reservation.".to_owned();
    let effect = Effect::FailOperation { rpc: Rpc::ResourceExhausted, code: String::new(), message };
    world.google.inject(Fault::always(effect).method("POST").path("/nodes")).await;

    apply(&world, "onDemand: {}", "").await;
    world.apply(&manifest("reserved", "anyReservation: {}", "")).await;

    let object = world.until_cause(OBJECT, "Stockout").await;
    assert!(object.text("status.pending.message").contains("Insufficient reserved capacity"));
    world.until_cause("tpunode/reserved", "ReservationExhausted").await;
    world.google.clear_faults().await;
    world.until_ready(OBJECT).await;
    assert!(world.history(OBJECT).await.iter().all(|version| version.cause() != Some("ReservationExhausted")));
}

#[tokio::test]
async fn bad_health_and_coming_maintenance_are_reported_and_destroy_nothing() {
    let world = running("onDemand: {}", "").await;
    let start = "2031-03-01T08:00:00Z";

    let object = strike(&world, NODE, TpuIncident::Maintenance { start: Some(start.parse().unwrap()) }).await;
    assert!(object.is_ready() && object.is("MaintenanceScheduled"));
    assert_eq!(object.text("status.upcomingMaintenance.startTime"), start);

    let object =
        strike(&world, NODE, TpuIncident::Health { health: "TIMEOUT".into(), description: "no answer".into() }).await;
    let reported = ["status.phase", "status.health", "status.healthDescription"].map(|path| object.text(path));
    assert_eq!(reported, ["Degraded", "TIMEOUT", "no answer"]);
    assert_eq!(writes(&world).await, "POST");
}

#[tokio::test]
async fn someone_elses_node_is_a_conflict_until_it_is_adopted_and_then_outlives_the_object() {
    let world = World::start().await;
    world.google.put(NODE, json!({"acceleratorType": "v6e-16", "runtimeVersion": "v2-alpha-tpuv6e"})).await;

    apply(&world, "onDemand: {}", "").await;
    world.until_cause(OBJECT, "NameConflict").await;
    apply(&world, "spot: {}", "adopt: true, updatePolicy: Replace").await;
    let object = world.until_cause(OBJECT, "AdoptionMismatch").await;
    assert!(object.text("status.pending.message").contains("capacity (spec: spot, live: onDemand)"));
    apply(&world, "onDemand: {}", "adopt: true").await;
    world.until_ready(OBJECT).await;
    world.delete(OBJECT).await;
    world.until_gone(OBJECT).await;

    assert_eq!((writes(&world).await.as_str(), world.google.inventory().await), ("", vec![NODE.to_owned()]));
}

#[tokio::test]
async fn a_restore_from_git_with_another_zone_finds_the_node_and_makes_no_second() {
    let world = running("onDemand: {}", "queued: {}").await;
    world.operator().kill().await;
    let restored = json!({"zone": "us-east5-a", "queued": null});
    world.patch(OBJECT, json!({"spec": restored})).await;
    world.patch_status(OBJECT, json!(null)).await;
    world.start_operator(&[]);

    assert!(!world.until_ready(OBJECT).await.is("UpToDate"));
    world.google.advance("2m").await;
    world.delete(OBJECT).await;
    world.until_gone(OBJECT).await;
    assert_eq!((writes(&world).await.as_str(), world.google.inventory().await), ("POST DELETE", vec![]));
}

#[tokio::test]
async fn all_objects_of_a_project_share_one_limit_on_creates() {
    let world = World::builder().settings(Settings::instant()).start().await;
    let kinds = ["accelerator: v6e-1", "accelerator: v6e-1, zone: us-east5-a, queued: {}"];
    let nodes: Vec<_> = (0..64).map(|index| manifest(&format!("n{index}"), "spot: {}", kinds[index % 2])).collect();

    world.apply(&nodes.join("\n---\n")).await;

    let ready = || async { world.list("tpunodes").await.iter().filter(|node| node.is_ready()).count() };
    world.eventually("a minute's worth is Ready", || async { ready().await >= 60 }).await;
    let sent = world.google.writes().await;
    let minute = sent[0].time + jiff::SignedDuration::from_secs(58);
    assert_eq!(sent.iter().filter(|call| call.time < minute).count(), 60);
}
