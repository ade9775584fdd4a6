//! Whose a resource is, across restores, renames and other installations.

use slicekeeper_e2e::{RECORD, World, json};

use super::{GROUPS, lose, run_slice, slice, write_count};

#[tokio::test]
async fn a_cluster_rebuilt_from_git_takes_everything_up_again_with_no_write() {
    let world = World::start().await;
    run_slice(&world, "a", json!({"replicas": 2})).await;
    let writes = write_count(&world).await;
    lose(&world, "tpuslice/a").await;

    world.start_operator(&[]);
    run_slice(&world, "a", json!({"replicas": 2})).await;
    assert_eq!(write_count(&world).await, writes);

    world.delete("tpuslice/a").await;
    world.until_gone("tpuslice/a").await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn another_installation_gets_a_conflict_that_shows_the_owner_and_deletes_nothing() {
    let world = World::start().await;
    run_slice(&world, "a", json!({})).await;
    let (writes, inventory) = (write_count(&world).await, world.google.inventory().await);
    lose(&world, "tpuslice/a").await;

    world.start_operator(&["--installation", "other"]);
    world.apply(&slice("a", json!({}))).await;
    let conflict = world.until_cause("tpuslice/a", "NameConflict").await;
    assert!(conflict.is("Stalled") && conflict.text("status.pending.message").contains("of installation test"));

    world.delete("tpuslice/a").await;
    world.until_gone("tpuslice/a").await;
    assert_eq!((write_count(&world).await, world.google.inventory().await), (writes, inventory));
}

#[tokio::test]
async fn a_live_objects_resource_cannot_be_adopted_until_it_is_retained_and_let_go() {
    let world = World::start().await;
    run_slice(&world, "old", json!({"deletionPolicy": "Retain"})).await;
    let writes = write_count(&world).await;

    world.apply(&slice("new", json!({"resourceName": "old", "adopt": true}))).await;
    world.until_cause("tpuslice/new", "NameConflict").await;

    world.delete("tpuslice/old").await;
    world.until_ready("tpuslice/new").await;
    world
        .eventually("a warning says that billing goes on", || async {
            world.list("events").await.iter().any(|event| event.text("message").contains("billing for it goes on"))
        })
        .await;
    assert_eq!(write_count(&world).await, writes);
}

#[tokio::test]
async fn a_forged_record_deletes_nothing_of_another_objects() {
    let world = World::start().await;
    run_slice(&world, "victim", json!({})).await;
    let inventory = world.google.inventory().await;
    world.apply(&slice("forger", json!({"replicas": 0, "adopt": true, "deletionPolicy": "Delete"}))).await;
    world.until_ready("tpuslice/forger").await;

    world.operator().kill().await;
    let group = format!("{GROUPS}/victim");
    let record = json!({"version": 1, "object": "default/forger", "project": "demo-project", "resources": [group], "adopted": [group]});
    // Only an object with no state reads the annotation at all.
    world.lose_state("tpuslice/forger").await;
    world.patch("tpuslice/forger", json!({"metadata": {"annotations": {RECORD: record.to_string()}}})).await;
    world.delete("tpuslice/forger").await;
    world.start_operator(&[]);

    world.until_gone_in_time("tpuslice/forger").await;
    let after = world.google.inventory().await;
    assert!(inventory.iter().all(|path| after.contains(path)), "{after:?}");
}

#[tokio::test]
async fn changing_the_operators_project_moves_nothing() {
    let world = World::start().await;
    run_slice(&world, "a", json!({})).await;
    let writes = write_count(&world).await;

    world.restart_operator(&["--project", "next-project"]).await;
    let seen = world.reconcile("tpuslice/a").await;

    assert!(seen.is_ready() && seen.text("status.project") == "demo-project");
    assert_eq!(write_count(&world).await, writes);
}

#[tokio::test]
async fn deleting_a_namespace_finishes_and_leaves_nothing() {
    let world = World::start().await;
    world.apply("kind: Secret\nmetadata: {name: boot, namespace: team}\nstringData: {script: echo hello}").await;
    let vm = json!({"startupScriptFrom": {"secretKeyRef": {"name": "boot", "key": "script"}}});
    run_slice(&world, "team/a", json!({"vm": vm})).await;

    world.delete("namespace/team").await;

    world.until_gone("namespace/team").await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn a_name_stays_its_objects_while_it_has_no_resource_and_across_a_restart() {
    let world = World::start().await;
    let replace = json!({"resourceName": "shared", "updatePolicy": "Replace"});
    run_slice(&world, "z/owner", replace).await;
    world.apply(&slice("a/squatter", json!({"resourceName": "shared"}))).await;
    world.until_cause("tpuslice/a/squatter", "NameConflict").await;

    world.patch("tpuslice/z/owner", json!({"spec": {"vm": {"startupScript": "echo new"}}})).await;
    world.until("tpuslice/z/owner", "is rebuilt", |it| it.is_ready() && it.is("UpToDate")).await;
    world.patch("tpuslice/z/owner", json!({"spec": {"replicas": 0}})).await;
    world
        .eventually("its group is gone", || async { world.google.list("instanceGroupManagers").await.is_empty() })
        .await;
    world.until_ready("tpuslice/z/owner").await;
    world.restart_operator(&[]).await;
    assert_eq!(world.reconcile("tpuslice/a/squatter").await.cause(), Some("NameConflict"));

    world.patch("tpuslice/z/owner", json!({"spec": {"replicas": 1}})).await;
    world.until_ready("tpuslice/z/owner").await;
    let made =
        world.google.writes().await.into_iter().filter_map(|it| it.body["description"].as_str().map(str::to_owned));
    assert!(made.clone().count() > 0 && made.clone().all(|mark| mark.contains("/z/owner")));

    world.delete("tpuslice/z/owner").await;
    world.until_ready("tpuslice/a/squatter").await;
}

#[tokio::test]
async fn a_slice_is_not_given_up_for_a_zone_in_which_its_name_is_taken() {
    let world = World::start().await;
    run_slice(&world, "a/owner", json!({"resourceName": "shared", "updatePolicy": "Replace"})).await;
    run_slice(&world, "b/other", json!({"resourceName": "shared", "zone": "us-east5-a", "replicas": 0})).await;
    let inventory = world.google.inventory().await;

    world.patch("tpuslice/a/owner", json!({"spec": {"zone": "us-east5-a"}})).await;

    let owner = world.until_condition("tpuslice/a/owner", "UpToDate", "False").await;
    assert!(owner.is_ready() && owner.condition("UpToDate")["reason"] == "NameConflict", "{owner:?}");
    assert_eq!(world.google.inventory().await, inventory);
}

#[tokio::test]
async fn another_namespace_can_adopt_what_was_retained_unless_it_has_metadata() {
    let world = World::start().await;
    for (name, vm) in [("plain", json!({})), ("scripted", json!({"startupScript": "echo hello"}))] {
        run_slice(&world, &format!("a/{name}"), json!({"deletionPolicy": "Retain", "vm": vm})).await;
        super::delete_all(&world, &[format!("tpuslice/a/{name}")]).await;
        world.apply(&slice(&format!("b/{name}"), json!({"adopt": true}))).await;
    }
    world.until_ready("tpuslice/b/plain").await;
    world.until_cause("tpuslice/b/scripted", "PolicyDenied").await;
}

#[tokio::test]
async fn a_name_is_free_once_its_object_has_gone() {
    let world = World::start().await;
    // Each round races the object's last pass against its going.
    for round in 0..8 {
        let object = format!("team-{round}/a");
        run_slice(&world, &object, json!({"adopt": true, "deletionPolicy": "Retain"})).await;
        super::delete_all(&world, &[format!("tpuslice/{object}")]).await;
    }
}
