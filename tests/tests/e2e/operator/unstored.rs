//! Objects on which Kubernetes refuses to store the state, the finalizer or the status.

use slicekeeper_e2e::{Check, Event, Value, World, has_no_open_write, json};

use super::{GROUPS, run_slice, slice, write_count};

const SAME_STATE: &str = "object.status.?operatorState == oldObject.status.?operatorState";
const BINDING: &str = "validatingadmissionpolicybinding/freeze";

async fn at_rest(world: &World) {
    run_slice(world, "a", json!({})).await;
    world.until("tpuslice/a", "has no write in flight", has_no_open_write).await;
}

/// Has the API server refuse the updates of slices where `allowed` is false, and dry runs, which show that it does.
async fn refuse(world: &World, resource: &str, allowed: &str) {
    world.waive(Check::Permissions);
    let rule = json!({"apiGroups": ["slicekeeper.dev"], "apiVersions": ["*"], "resources": [resource], "operations": ["UPDATE"]});
    // A policy stays in force for a moment after it is wiped, when the cluster may serve the next test.
    let uids: Value = world.list("tpuslice").await.iter().map(|it| it.uid()).collect();
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "of-this-test", "expression": format!("object.metadata.uid in {uids}")}],
        "validations": [{"expression": format!("!request.dryRun && ({allowed})"), "message": "frozen by the platform team"}],
    });
    let binding = json!({"policyName": "freeze", "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)] {
        world.apply(&json!({"kind": kind, "metadata": {"name": "freeze"}, "spec": spec}).to_string()).await;
    }
    let mut probe =
        vec!["patch", "tpuslice/a", "--dry-run=server", "--type=merge", "-p", r#"{"status":{"replicas":9}}"#];
    probe.extend(resource.ends_with("/status").then_some("--subresource=status"));
    let is_refused = || async { world.kubectl(&probe).output().await.stderr.contains("frozen") };
    world.eventually("the policy is in force", is_refused).await;
}

#[tokio::test]
async fn a_new_object_whose_finalizer_or_state_is_refused_says_so_buys_nothing_and_goes_on_afterwards() {
    for (resource, allowed) in [("tpuslices", "!has(object.metadata.finalizers)"), ("tpuslices/status", SAME_STATE)] {
        let world = World::builder().no_operator().start().await;
        for name in ["a", "b"] {
            world.apply(&slice(name, json!({}))).await;
        }
        refuse(&world, resource, allowed).await;
        world.start_operator(&[]);

        let held = world.until_cause("tpuslice/a", "StateNotStored").await;
        assert!(!held.is("Ready") && held.text("status.pending.message").contains("frozen"), "{held:?}");
        world.until_cause("tpuslice/b", "StateNotStored").await;
        world.delete("tpuslice/b").await;
        world.until_gone_in_time("tpuslice/b").await;
        assert_eq!(write_count(&world).await, 0);

        world.delete(BINDING).await;
        world.google.advance("30s").await;
        assert_eq!(world.until_ready("tpuslice/a").await.cause(), None);
    }
}

#[tokio::test]
async fn under_a_crd_that_drops_the_state_nothing_is_bought_until_it_is_upgraded() {
    const CRD: &str = "customresourcedefinition/tpuslices.slicekeeper.dev";
    let world = World::builder().no_operator().start().await;
    world.discard_cluster().await;
    let current = world.get(CRD).await["spec"].clone();
    let mut old = current.clone();
    let status = old.pointer_mut("/versions/0/schema/openAPIV3Schema/properties/status/properties").unwrap();
    status.as_object_mut().unwrap().remove("operatorState");
    world.patch(CRD, json!({"spec": old})).await;
    world.apply(&slice("a", json!({}))).await;
    let state = r#"--patch={"status":{"operatorState":"probe"}}"#;
    let probe = ["patch", "tpuslice/a", "--dry-run=server", "--subresource=status", "--type=merge", "-oyaml", state];
    world.eventually("the field is dropped", || async { !world.kubectl(&probe).await.contains("probe") }).await;

    world.start_operator(&[]);

    world.until_cause("tpuslice/a", "StateNotStored").await;
    world.reconcile("tpuslice/a").await;
    assert_eq!(write_count(&world).await, 0);

    world.patch(CRD, json!({"spec": current})).await;
    world.google.advance("30s").await;
    world.until_ready("tpuslice/a").await;
}

#[tokio::test]
async fn a_slice_whose_state_is_refused_is_repaired_and_deleted_and_does_not_scale_up() {
    let world = World::start().await;
    at_rest(&world).await;
    let before = world.get("tpuslice/a").await;
    refuse(&world, "tpuslices/status", SAME_STATE).await;

    world.google.happen(Event::Preemption { vm: format!("{GROUPS}/a") }).await;

    world
        .until("tpuslice/a", "is repaired", |it| it.is_ready() && it.at("status.slices") != before.at("status.slices"))
        .await;
    assert!(world.history("tpuslice/a").await.iter().any(|it| it.cause() == Some("Preempted")));
    world.patch("tpuslice/a", json!({"spec": {"replicas": 2}})).await;
    assert!(!world.until_cause("tpuslice/a", "StateNotStored").await.is("Ready"));
    assert_eq!(world.google.list("instanceGroupManagers").await.len(), 1);

    world.delete("tpuslice/a").await;
    world.until_gone("tpuslice/a").await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn under_a_policy_that_refuses_every_patch_the_hardware_goes_and_the_status_says_why_the_object_stays() {
    let world = World::start().await;
    at_rest(&world).await;
    refuse(&world, "tpuslices", "false").await;

    world.delete("tpuslice/a").await;

    let held = world.until_cause("tpuslice/a", "StateNotStored").await;
    assert!(held.text("status.pending.message").contains("frozen"), "{held:?}");
    assert_eq!(world.google.inventory().await, [""; 0]);
    world.delete(BINDING).await;
    world.until_gone("tpuslice/a").await;
}

#[tokio::test]
async fn where_the_details_of_a_status_are_refused_its_conditions_stay_true() {
    let world = World::start().await;
    at_rest(&world).await;
    world.patch("tpuslice/a", json!({"spec": {"repair": {"policy": "None"}}})).await;
    world.until_ready("tpuslice/a").await;
    let same = "object.status.replicas == oldObject.status.replicas && object.status.slices == oldObject.status.slices";
    refuse(&world, "tpuslices/status", same).await;

    world.google.happen(Event::Preemption { vm: format!("{GROUPS}/a") }).await;

    let slice = world.until_cause("tpuslice/a", "Preempted").await;
    assert!(slice.text("status.warnings.0").contains("frozen"), "{slice:?}");
    world.until_event("tpuslice/a", "StateNotStored").await;
}
