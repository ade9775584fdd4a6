//! What we made is found again when the state is old, or the mark is gone.

use slicekeeper_e2e::{Value, World, json};

use super::{apply_each_kind, delete_all, run_slice, until_all_ready};

/// Scales a slice of one replica to three, and returns its state from before.
async fn outgrow_a_backup(world: &World) -> Value {
    run_slice(world, "a", json!({})).await;
    world.reconcile("tpuslice/a").await;
    let backup = world.until_state("tpuslice/a").await;
    world.patch("tpuslice/a", json!({"spec": {"replicas": 3}})).await;
    world.until_ready("tpuslice/a").await;
    backup
}

async fn restore(world: &World, backup: &Value) {
    world.put_state("tpuslice/a", backup).await;
    world.patch("tpuslice/a", json!({"spec": {"replicas": 1}})).await;
}

async fn until_one_group(world: &World) {
    world
        .eventually("one group is left", || async { world.google.list("instanceGroupManagers").await.len() == 1 })
        .await;
}

#[tokio::test]
async fn groups_that_an_old_state_lacks_are_found() {
    let world = World::start().await;
    let backup = outgrow_a_backup(&world).await;
    world.operator().pause();
    restore(&world, &backup).await;
    world.operator().resume();
    until_one_group(&world).await;

    world.patch("tpuslice/a", json!({"spec": {"replicas": 3}})).await;
    world.until_ready("tpuslice/a").await;
    world.operator().kill().await;
    restore(&world, &backup).await;
    world.start_operator(&[]);
    until_one_group(&world).await;
}

#[tokio::test]
async fn nothing_outlives_an_object_that_is_deleted_with_an_old_state() {
    let world = World::start().await;
    let backup = outgrow_a_backup(&world).await;
    world.operator().pause();
    restore(&world, &backup).await;
    world.delete("tpuslice/a").await;
    world.operator().resume();

    world.until_gone("tpuslice/a").await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn a_resource_whose_mark_a_tool_removed_is_still_ours() {
    let world = World::start().await;
    let objects = apply_each_kind(&world, "a", |it| it["spec"]["resourceName"] = "a".into()).await;
    until_all_ready(&world, &objects).await;
    let inventory = world.google.inventory().await;
    let path = |collection: &str| inventory.iter().find(|path| path.ends_with(&format!("/{collection}/a"))).unwrap();
    let (node, pool) = (path("nodes"), path("nodePools"));
    let before = [world.google.get(node).await, world.google.get(pool).await];

    for (path, labels) in [(node, &before[0]["labels"]), (pool, &before[1]["config"]["resourceLabels"])] {
        let mut replaced: Value = labels.as_object().unwrap().keys().map(|key| (key, Value::Null)).collect();
        replaced["cost-center"] = "7".into();
        let patch =
            if path == node { json!({"labels": replaced}) } else { json!({"config": {"resourceLabels": replaced}}) };
        world.google.patch(path, patch).await;
    }
    for collection in ["instanceGroupManagers", "reservations"] {
        world.google.patch(path(collection), json!({"description": "tidied"})).await;
    }
    world.restart_operator(&[]).await;

    let has = |now: &Value, then: &Value| {
        let mut ours = then.as_object().unwrap().iter().filter(|(key, _)| key.starts_with("slicekeeper-"));
        now["cost-center"] == "7" && ours.all(|(key, value)| now[key] == *value)
    };
    let is_marked = || async {
        has(&world.google.get(node).await["labels"], &before[0]["labels"])
            && has(&world.google.get(pool).await["config"]["resourceLabels"], &before[1]["config"]["resourceLabels"])
    };
    world.eventually("the labels are back", is_marked).await;
    for object in &objects {
        world.reconcile(object).await;
    }
    until_all_ready(&world, &objects).await;
    assert_eq!(world.google.inventory().await, inventory);

    delete_all(&world, &objects).await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn a_node_that_someone_else_made_under_our_name_is_not_taken_for_ours() {
    let world = World::start().await;
    let spec = "{resourceName: a, zone: us-east5-b, accelerator: v6e-4, capacity: {spot: {}}}";
    world.apply(&format!("{{kind: TpuNode, metadata: {{name: a}}, spec: {spec}}}")).await;
    world.until_ready("tpunode/a").await;
    let path = "projects/demo-project/locations/us-east5-b/nodes/a";

    world.operator().kill().await;
    world.google.delete(path).await;
    world.google.put(path, json!({"acceleratorType": "v6e-4", "runtimeVersion": "v2-alpha-tpuv6e"})).await;
    world.start_operator(&[]);

    world.until_cause("tpunode/a", "NameConflict").await;
    delete_all(&world, &["tpunode/a".to_owned()]).await;
    assert_eq!(world.google.get(path).await["labels"], Value::Null);
}
