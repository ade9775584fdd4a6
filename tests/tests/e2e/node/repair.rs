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
