//! What a namespace may use, and the ways round it that must not work.

use slicekeeper_e2e::{Event, RECORD, Value, World, json};

use super::{GROUPS, run_slice, slice, vm_of, write_count};

const TRAINER: &str = "trainer@demo-project.iam.gserviceaccount.com";

/// A policy for one namespace that allows a plain Spot slice, with `spec` overriding fields.
pub(super) async fn grant(world: &World, namespace: &str, spec: Value) {
    let mut whole = json!({
        "namespaces": [namespace],
        "projects": ["demo-project"],
        "capacityTypes": ["Spot"],
        "serviceAccounts": ["default"],
        "networks": ["default"],
    });
    whole.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    world.apply(&json!({"kind": "CapacityPolicy", "metadata": {"name": namespace}, "spec": whole}).to_string()).await;
}

/// Starts the operator only once the policies are stored, so that no object is seen before them.
pub(super) async fn world_with(policies: &[(&str, Value)]) -> World {
    let world = World::builder().no_operator().start().await;
    for (namespace, spec) in policies {
        grant(&world, namespace, spec.clone()).await;
    }
    world.start_operator(&[]);
    world
}

pub(super) async fn assert_denied(world: &World, object: &str, rule: &str) {
    let denied = world.until_cause(object, "PolicyDenied").await;
    assert!(denied.is("Stalled") && denied.text("status.pending.message").contains(rule), "{rule}: {denied:?}");
}

#[tokio::test]
async fn with_no_policy_only_the_operators_project_and_ones_own_namespace_are_usable() {
    let world = World::start().await;
    world.google.add_v6e_reservation("chips", 32).await;
    world.apply("kind: CapacityReservation\nmetadata: {name: v6e, namespace: capacity}\nspec: {zone: us-east5-b, existing: {name: chips}}").await;
    let reference = json!({"reservationRef": {"name": "v6e", "namespace": "capacity"}});

    world.apply(&slice("elsewhere", json!({"project": "other-project"}))).await;
    world.apply(&slice("borrower", json!({"capacity": reference}))).await;

    assert_denied(&world, "tpuslice/elsewhere", "other-project").await;
    assert_denied(&world, "tpuslice/borrower", "another namespace").await;
    assert_eq!(write_count(&world).await, 0);
    assert!(world.google.calls().await.iter().all(|call| !call.path.contains("other-project")));
}

#[tokio::test]
async fn require_policy_allows_nothing_until_a_policy_does() {
    let world = World::builder().operator_args(&["--require-policy"]).start().await;
    world.apply(&slice("team/a", json!({}))).await;
    assert_denied(&world, "tpuslice/team/a", "--require-policy").await;

    grant(&world, "team", json!({})).await;

    world.until_ready("tpuslice/team/a").await;
}

#[tokio::test]
async fn each_rule_denies_by_name_however_the_spec_goes_about_it() {
    let granted = json!({
        "capacityTypes": ["Spot", "Reservation"],
        "reservations": ["projects/demo-project/reservations/mine"],
        "limits": {"chips": 1024, "priority": 5},
    });
    let world = world_with(&[("team", granted)]).await;
    for name in ["mine", "theirs"] {
        world.google.add_v6e_reservation(name, 256).await;
    }
    let scheduling = json!({"provisioningModel": "SPOT", "automaticRestart": false, "onHostMaintenance": "TERMINATE"});
    let properties = json!({
        "machineType": "ct6e-standard-4t",
        "scheduling": scheduling,
        "networkInterfaces": [{"network": "global/networks/default"}],
        "serviceAccounts": [{"email": TRAINER}],
    });
    world.google.put("projects/demo-project/global/instanceTemplates/own", json!({"properties": properties})).await;
    let theirs = "projects/demo-project/reservations/theirs/reservationBlocks/b";
    let cases = [
        ("projects", json!({"project": "other-project"})),
        ("capacityTypes", json!({"capacity": {"onDemand": {}}})),
        ("capacityTypes", json!({"fallback": [{"after": "1h", "capacity": {"onDemand": {}}}]})),
        ("reservations", json!({"capacity": {"reservation": "theirs"}})),
        ("reservations", json!({"capacity": {"reservation": theirs}})),
        ("reservations", json!({"fallback": [{"after": "1h", "capacity": {"reservation": "theirs"}}]})),
        ("serviceAccounts", json!({"vm": {"serviceAccount": TRAINER}})),
        ("serviceAccounts", json!({"instanceTemplate": "own"})),
        ("networks", json!({"vm": {"network": "projects/host-project/global/networks/default"}})),
        ("networks", json!({"vm": {"additionalNetworks": [{"network": "secret-net"}]}})),
        ("actions", json!({"adopt": true})),
        ("limits.priority", json!({"priority": 6})),
        ("limits.chips", json!({"replicas": 65})),
    ];
    for (index, (_, spec)) in cases.iter().enumerate() {
        world.apply(&slice(&format!("team/case-{index}"), spec.clone())).await;
    }
    world.apply(&slice("stranger/a", json!({}))).await;
    let others = "
kind: ReservedNodePool
metadata: {name: pool, namespace: team}
spec: {zone: us-east5-b, accelerator: tpu-v6e-16, capacity: {spot: {}}}
---
kind: TpuNode
metadata: {name: node, namespace: team}
spec: {zone: us-east5-b, accelerator: v6e-8, capacity: {anyReservation: {}}}
---
kind: CapacityReservation
metadata: {name: gpus, namespace: team}
spec: {zone: us-east5-b, resourceName: gpus, immediate: {accelerator: gpu-h100x8, vmCount: 1}}";
    world.apply(others).await;

    for (index, (rule, _)) in cases.iter().enumerate() {
        assert_denied(&world, &format!("tpuslice/team/case-{index}"), rule).await;
    }
    assert_denied(&world, "tpuslice/stranger/a", "no CapacityPolicy applies").await;
    assert_denied(&world, "reservednodepool/team/pool", "clusters").await;
    assert_denied(&world, "tpunode/team/node", "capacityTypes").await;
    assert_denied(&world, "capacityreservation/team/gpus", "actions").await;
    assert_eq!(write_count(&world).await, 0);

    run_slice(&world, "team/allowed", json!({"capacity": {"reservation": "mine"}, "priority": 5})).await;
}

#[tokio::test]
async fn the_chip_limit_adds_up_over_the_namespace_and_counts_pools_at_their_maximum() {
    let world = world_with(&[("team", json!({"clusters": ["us-east5/ml"], "limits": {"chips": 32}}))]).await;
    let pool = "
kind: ReservedNodePool
metadata: {name: pool, namespace: team}
spec: {zone: us-east5-b, accelerator: tpu-v6e-16, capacity: {spot: {}}}";
    world.apply(pool).await;
    world.until_ready("reservednodepool/team/pool").await;
    run_slice(&world, "team/a", json!({})).await;

    world.apply(&slice("team/b", json!({}))).await;
    assert_denied(&world, "tpuslice/team/b", "limits.chips is 32, 32 are taken").await;

    world.delete("reservednodepool/team/pool").await;
    world.until_ready("tpuslice/team/b").await;
}

#[tokio::test]
async fn a_commitment_needs_its_chip_hours_granted() {
    let granted =
        json!({"actions": ["CreateReservation"], "reservations": ["*"], "limits": {"committedChipHours": 100}});
    let world = world_with(&[("team", granted)]).await;
    let start = world.google.now().await + jiff::SignedDuration::from_hours(240);
    let start = start.round(jiff::Unit::Hour).unwrap();
    let end = start + jiff::SignedDuration::from_hours(48);
    let calendar = json!({"accelerator": "tpu-v6e-16", "startTime": start, "endTime": end, "approvedChipHours": 768});
    let spec = json!({"zone": "us-east5-b", "resourceName": "two-days", "calendar": calendar});

    world
        .apply(
            &json!({"kind": "CapacityReservation", "metadata": {"name": "a", "namespace": "team"}, "spec": spec})
                .to_string(),
        )
        .await;

    assert_denied(&world, "capacityreservation/team/a", "limits.committedChipHours is 100").await;
    assert_eq!(write_count(&world).await, 0);
}

#[tokio::test]
async fn tightening_a_policy_destroys_nothing_and_stops_growth_but_not_repair() {
    let world = world_with(&[("team", json!({}))]).await;
    run_slice(&world, "team/a", json!({})).await;
    let writes = write_count(&world).await;

    grant(&world, "team", json!({"projects": [], "capacityTypes": []})).await;
    assert!(world.until_condition("tpuslice/team/a", "WithinPolicy", "False").await.is_ready());
    assert_eq!(write_count(&world).await, writes);

    world.google.happen(Event::Preemption { vm: vm_of(&world, "a").await }).await;
    world.reconcile("tpuslice/team/a").await;
    world
        .until("tpuslice/team/a", "is repaired", |it| it.is_ready() && it.at("status.slices.0.repair.attempts") == 1)
        .await;

    let writes = write_count(&world).await;
    for edit in [json!({"replicas": 2}), json!({"replicas": 1, "updatePolicy": "Replace", "vm": {"diskSizeGb": 200}})] {
        world.patch("tpuslice/team/a", json!({"spec": edit})).await;
        assert_denied(&world, "tpuslice/team/a", "projects").await;
        assert_eq!(write_count(&world).await, writes);
    }
    world.delete("tpuslice/team/a").await;
    world.until_gone("tpuslice/team/a").await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn a_tenant_neither_takes_nor_learns_the_name_of_what_another_holds() {
    let shared = json!({"capacityTypes": ["*"], "reservations": ["*"], "actions": ["Adopt"]});
    let world = world_with(&[("alpha", shared.clone()), ("beta", shared)]).await;
    world.google.add_v6e_reservation("chips", 16).await;
    let reserved = json!({"reservation": "chips"});
    run_slice(&world, "alpha/moonshot", json!({"resourceName": "first", "capacity": reserved})).await;

    world.apply(&slice("beta/waits", json!({"capacity": reserved}))).await;
    world.apply(&slice("beta/aims", json!({"resourceName": "first", "capacity": reserved}))).await;
    world
        .apply(&slice(
            "beta/adopts",
            json!({"resourceName": "first", "capacity": reserved, "adopt": true, "deletionPolicy": "Delete"}),
        ))
        .await;
    world.apply("kind: CapacityReservation\nmetadata: {name: v6e, namespace: beta}\nspec: {zone: us-east5-b, existing: {name: chips}}").await;

    let seen = [
        world.until_cause("tpuslice/beta/waits", "ReservationExhausted").await,
        world.until_cause("tpuslice/beta/aims", "NameConflict").await,
        world.until_cause("tpuslice/beta/adopts", "NameConflict").await,
        world.until("capacityreservation/beta/v6e", "sums the use", |it| it.at("status.holders.0.amount") == 16).await,
    ];
    for status in seen.iter().map(|object| object.at("status").to_string()) {
        assert!(!status.contains("moonshot") && !status.contains("alpha"), "{status}");
    }
    world.kubectl(&["delete", "slicekeeper", "--all", "--namespace", "beta"]).await;
    assert!(world.reconcile("tpuslice/alpha/moonshot").await.is_ready());
}

#[tokio::test]
async fn a_forged_record_or_mark_grants_nothing() {
    let world = world_with(&[("team", json!({}))]).await;
    let record = |project: &str| {
        let resources = [format!("{GROUPS}/forger").replace("demo-project", project)];
        json!({"version": 1, "object": "team/forger", "project": project, "surveyed": true, "resources": resources})
            .to_string()
    };
    let mut forger: Value = serde_json::from_str(&slice("team/forger", json!({}))).unwrap();
    forger["metadata"]["annotations"] = json!({RECORD: record("other-project")});
    world.apply(&forger.to_string()).await;
    let marked = "
kind: TpuNode
metadata: {name: marked, namespace: team}
spec: {zone: us-east5-b, accelerator: v6e-8, capacity: {spot: {}}, labels: {slicekeeper-namespace: victim}}";

    if world.try_apply(marked).await.is_ok() {
        world.until_cause("tpunode/team/marked", "InvalidSpec").await;
    }
    world.until_state("tpuslice/team/forger").await;
    world.reconcile("tpuslice/team/forger").await;
    world.delete("tpuslice/team/forger").await;
    world.until_gone_in_time("tpuslice/team/forger").await;
    assert!(world.google.calls().await.iter().all(|call| !call.path.contains("other-project")));
    assert!(world.google.writes().await.iter().all(|call| !call.path.contains("/nodes")));
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn a_namespace_acts_as_the_service_account_of_its_policy() {
    let world = world_with(&[("alpha", json!({"impersonate": TRAINER})), ("beta", json!({}))]).await;
    run_slice(&world, "alpha/a", json!({})).await;
    let theirs = Some(format!("token-of-{TRAINER}"));
    assert!(world.google.calls().await.iter().all(|call| call.token == theirs));

    run_slice(&world, "beta/b", json!({})).await;
    let own: Vec<_> = world.google.writes().await.iter().map(|call| call.token != theirs).collect();
    assert_eq!(own, [false, false, false, true, true, true]);
}
