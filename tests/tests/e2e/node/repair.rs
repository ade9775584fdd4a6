//! Nodes that Google takes back or breaks.

use slicekeeper_e2e::{TpuIncident, json};

use super::{NODE, OBJECT, apply, last_create, running, strike, until_rebuilt, writes};

fn state(state: &str) -> TpuIncident {
    TpuIncident::State { state: state.to_owned() }
}

#[tokio::test]
async fn a_preempted_node_is_deleted_seen_gone_and_made_again() {
    let world = running("spot: {}", "").await;
    world.google.hold_tpu_state("DELETING", true).await;

    strike(&world, NODE, TpuIncident::Preempt).await;
    world.eventually("it is being deleted", || async { world.google.get(NODE).await["state"] == "DELETING" }).await;
    let object = world.reconcile(OBJECT).await;
    assert_eq!((object.is_ready(), writes(&world).await.as_str()), (false, "POST DELETE"));

    world.google.hold_tpu_state("DELETING", false).await;
    assert_eq!(until_rebuilt(&world, "POST DELETE POST").await.at("status.repair.attempts"), 1);
    world.until_event(OBJECT, "Preempted").await;
}

#[tokio::test]
async fn repairs_back_off_and_run_out_and_the_dead_node_is_said_to_hold_quota() {
    let world = running("preemptible: {}", "repair: {maxAttempts: 2}").await;
    strike(&world, NODE, state("TERMINATED")).await;
    until_rebuilt(&world, "POST DELETE POST").await;

    let object = strike(&world, NODE, TpuIncident::Preempt).await;
    assert!(object.text("status.pending.remedy").contains("asked for again at"), "{object:?}");
    world.google.advance("1m").await;
    until_rebuilt(&world, "POST DELETE POST DELETE POST").await;

    let object = strike(&world, NODE, TpuIncident::Preempt).await;
    assert_eq!((object.cause(), object.is("HoldsQuota")), (Some("RepairExhausted"), true));
}

#[tokio::test]
async fn with_repair_off_a_preemption_is_only_reported() {
    let world = running("spot: {}", "repair: {policy: None}").await;

    let object = strike(&world, NODE, TpuIncident::Preempt).await;

    assert_eq!((object.cause(), object.is("HoldsQuota")), (Some("Preempted"), true));
    assert_eq!(writes(&world).await, "POST");
    apply(&world, "spot: {}", "repair: {policy: Rebuild}").await;
    until_rebuilt(&world, "POST DELETE POST").await;
}

#[tokio::test]
async fn a_node_in_a_state_that_may_pass_is_neither_ready_nor_replaced() {
    let world = running("spot: {}", "").await;

    for name in ["REPAIRING", "STOPPED", "DELETING", "SOMETHING_NEW"] {
        if name == "SOMETHING_NEW" {
            world.waive(slicekeeper_e2e::Check::Discovery);
        }
        let object = strike(&world, NODE, state(name)).await;
        assert_eq!((object.is_ready(), object.text("status.state")), (false, name));
    }

    assert!(strike(&world, NODE, state("READY")).await.is_ready());
    assert_eq!(writes(&world).await, "POST");
}

#[tokio::test]
async fn a_repair_brings_back_what_ran_while_an_edit_waits_and_a_policy_does_not_stop_it() {
    let world = running("spot: {}", "").await;
    world.apply("{kind: CapacityPolicy, metadata: {name: none}, spec: {namespaces: [other]}}").await;
    world.patch(OBJECT, json!({"spec": {"accelerator": "v6e-64"}})).await;
    world.until_condition(OBJECT, "UpToDate", "False").await;

    strike(&world, NODE, TpuIncident::Preempt).await;

    assert!(!until_rebuilt(&world, "POST DELETE POST").await.is("UpToDate"));
    assert_eq!(last_create(&world).await.body["acceleratorType"], "v6e-16");
}

#[tokio::test]
async fn a_stopped_node_is_said_to_be_stopped() {
    let world = running("spot: {}", "").await;
    assert_eq!(strike(&world, NODE, state("STOPPED")).await.cause(), Some("Stopped"));
}

#[tokio::test]
async fn a_flex_start_repair_buys_the_time_that_is_left_even_without_its_state() {
    let world = running("flexStart: {maxRunDuration: 6h, renew: true}", "").await;
    let minutes_bought = || async {
        let run = last_create(&world).await.body["runDuration"]["maxRunDuration"].clone();
        run.as_str().unwrap().trim_end_matches('s').parse::<u64>().unwrap() / 60
    };
    world.operator().kill().await;
    world.google.advance("5h").await;
    world.google.strike_tpu(NODE, TpuIncident::Preempt).await;
    world.patch_status(OBJECT, json!(null)).await;
    world.start_operator(&[]);

    assert!(until_rebuilt(&world, "POST DELETE POST").await.is("UpToDate"));
    assert!((55..=60).contains(&minutes_bought().await));

    world.google.advance("61m").await;
    until_rebuilt(&world, "POST DELETE POST DELETE POST").await;
    assert_eq!(minutes_bought().await, 360);
}

#[tokio::test]
async fn a_flex_start_node_is_repaired_until_too_little_of_its_run_is_left() {
    let world = running("flexStart: {maxRunDuration: 6h}", "").await;
    world.google.advance("1h").await;
    strike(&world, NODE, TpuIncident::Preempt).await;
    until_rebuilt(&world, "POST DELETE POST").await;

    world.google.advance("4h52m").await;
    strike(&world, NODE, TpuIncident::Preempt).await;

    world.until_cause(OBJECT, "RunFinished").await;
    assert_eq!(writes(&world).await, "POST DELETE POST");
}

#[tokio::test]
async fn a_node_is_repaired_through_a_mistake_in_any_field() {
    let missing = json!({"token": {"secretKeyRef": {"name": "typo", "key": "k"}}});
    for mistake in [
        json!({"labels": {"slicekeeper-team": "ml"}}),
        json!({"runtimeVersion": "typo", "updatePolicy": "Replace"}),
        json!({"metadataFrom": missing}),
    ] {
        let world = running("spot: {}", "metadata: {startup-script: train}").await;
        world.patch(OBJECT, json!({"spec": mistake})).await;
        world.reconcile(OBJECT).await;

        strike(&world, NODE, TpuIncident::Preempt).await;

        world.eventually("it is asked for again", || async { writes(&world).await == "POST DELETE POST" }).await;
        assert_eq!(last_create(&world).await.body["metadata"], json!({"startup-script": "train"}), "{mistake}");
    }
}

#[tokio::test]
async fn an_adopted_node_is_not_replaced_by_one_that_lacks_its_script_or_its_settings() {
    let world = slicekeeper_e2e::World::start().await;
    let node = json!({
        "acceleratorType": "v6e-16", "runtimeVersion": "v2-alpha-tpuv6e", "schedulingConfig": {"spot": true},
        "metadata": {"startup-script": "train", "ssh-keys": "key"}, "tags": ["iap"], "labels": {"team": "ml"},
    });
    world.google.put(NODE, node).await;
    apply(&world, "spot: {}", "adopt: true").await;
    let adopted = world.until_ready(OBJECT).await;

    let object = strike(&world, NODE, TpuIncident::Preempt).await;

    assert_eq!((object.cause(), writes(&world).await.as_str()), (Some("AdoptionMismatch"), ""));
    assert!(adopted.text("status.warnings.0").contains("startup-script"), "{adopted:?}");
    apply(&world, "spot: {}", "adopt: true, metadata: {startup-script: train}").await;
    until_rebuilt(&world, "DELETE POST").await;
    let sent = last_create(&world).await.body;
    assert_eq!((&sent["tags"], &sent["labels"]["team"]), (&json!(["iap"]), &json!("ml")));
    assert_ne!(sent["networkConfig"]["enableExternalIps"], true);
}
