//! A reference to what slicekeeper made for another namespace.

use super::*;

const INTRUDER: &str = "tpuslice/b/intruder";

async fn assert_denied(world: &World, kind: &str, fields: Value, field: &str) {
    let mut spec = json!({"zone": ZONE, "accelerator": "tpu-v6e-16", "capacity": {"onDemand": {}}});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let writes = writes(world).await;
    world
        .apply(&json!({"kind": kind, "metadata": {"name": "intruder", "namespace": "b"}, "spec": spec}).to_string())
        .await;

    let object = INTRUDER.replace("tpuslice", &kind.to_lowercase());
    let denied = world.until(&object, "is decided", |it| it.is_ready() || it.cause().is_some()).await;

    assert_eq!(denied.cause(), Some("PolicyDenied"), "{fields}: {denied:?}");
    assert!(denied.text("status.pending.message").contains(field), "{denied:?}");
    // The state holds the object's own spec.
    assert!(!slicekeeper_e2e::report(&denied).to_string().contains("victim"), "{denied:?}");
    assert_eq!(super::writes(world).await, writes);
    world.delete(&object).await;
    world.until_gone(&object).await;
}

#[tokio::test]
async fn what_was_made_for_another_namespace_is_denied_however_it_is_named_with_or_without_policies() {
    let world = World::start().await;
    apply_named(&world, "victim", json!({"vm": {"dataDisks": [{"sizeGb": 10}]}})).await;
    world.until_ready("tpuslice/victim").await;
    let one = async |collection| world.google.list(collection).await.remove(0);
    let (template, policy, disk) = (one("instanceTemplates").await, one("resourcePolicies").await, one("disks").await);
    let name = template["name"].as_str().unwrap();
    let project = world.google.list("instances").await[0]["metadata"]["items"][0]["value"].clone();

    let by_number = project.as_str().unwrap();
    assert!(by_number.ends_with(name) && !by_number.contains("demo-project"), "{by_number}");
    let partial = format!("global/instanceTemplates/{name}");
    let by_id = format!("global/instanceTemplates/{}", template["id"].as_str().unwrap());
    for link in [name, &partial, template["selfLink"].as_str().unwrap(), by_number, &by_id] {
        assert_denied(&world, "TpuSlice", json!({"instanceTemplate": link}), "instanceTemplate").await;
    }
    assert_denied(&world, "TpuSlice", json!({"workloadPolicy": policy["name"]}), "workloadPolicy").await;
    for source in [&disk["name"], &disk["selfLink"]] {
        let disks = json!([{"source": source, "readOnly": true}]);
        assert_denied(&world, "TpuSlice", json!({"vm": {"dataDisks": disks}}), "dataDisks").await;
        assert_denied(&world, "TpuNode", json!({"accelerator": "v6e-4", "dataDisks": disks}), "dataDisks").await;
    }

    let mut group = one("instanceGroupManagers").await;
    (group["description"], group["id"]) = (json!(""), json!(null));
    world.google.put(&GROUP.replace("Managers/s", "Managers/copy"), group).await;
    // Once this is refused, the operator has seen the group.
    apply_named(&world, "scout", json!({"resourceName": "copy", "suspend": true})).await;
    world.until_cause("tpuslice/scout", "NameConflict").await;
    assert_denied(&world, "TpuSlice", json!({"resourceName": "copy", "adopt": true}), "adopt").await;

    let all = "['*']";
    let grants = format!("projects: {all}, capacityTypes: {all}, serviceAccounts: {all}, networks: {all}");
    world
        .apply(&format!("{{kind: CapacityPolicy, metadata: {{name: all}}, spec: {{namespaces: {all}, {grants}}}}}"))
        .await;
    assert_denied(&world, "TpuSlice", json!({"instanceTemplate": name}), "instanceTemplate").await;

    apply_named(&world, "neighbour", json!({"workloadPolicy": policy["name"]})).await;
    world.until_ready("tpuslice/neighbour").await;
}
