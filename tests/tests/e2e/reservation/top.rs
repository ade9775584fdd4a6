//! `slicekeeper top`.

use std::process::Command;

use slicekeeper_e2e::built;
use slicekeeper_sandbox::process::Process;

use super::*;

async fn world_with_a_forgotten_vm() -> World {
    let world = World::start().await;
    world.google.add_v6e_reservation("v6e", 32).await;
    start_vm(&world, "forgotten", "ct6e-standard-4t", "v6e").await;
    world.apply(&manifest("held", json!({"existing": {"name": "v6e"}}))).await;
    world.until_ready(OBJECT).await;
    world
}

#[tokio::test]
async fn top_shows_use_and_holders_from_kubernetes_alone() {
    let world = world_with_a_forgotten_vm().await;
    world.operator().stop().await;
    let calls = world.google.calls().await.len();

    let text = world.slicekeeper(&["top"]).await;
    assert!(text.contains("[####............................]  4 of 32 chips used, 28 free"), "{text}");
    assert!(text.contains("VM forgotten  4") && !text.contains('\x1b'), "{text}");
    let rows: Value = serde_json::from_str(&world.slicekeeper(&["top", "held", "-A", "-o", "json"]).await).unwrap();
    assert_eq!(rows[0]["holders"], json!([{"kind": "VM", "name": "forgotten", "amount": 4}]));
    assert_eq!(world.slicekeeper(&["top", "-n", "elsewhere", "-o", "json"]).await, "[]\n");
    assert_eq!(world.slicekeeper(&["top", "absent"]).output().await.code, Some(1));
    assert_eq!(world.google.calls().await.len(), calls);
}

#[tokio::test]
async fn top_watches_for_changes() {
    let world = world_with_a_forgotten_vm().await;
    let mut command = Command::new(built("slicekeeper"));
    world.access().confine(command.args(["top", "--watch"]));
    let top = Process::spawn(&command, &world.dir().join("top.log")).unwrap();
    world.eventually("the first frame is shown", || async { top.log().contains("4 of 32") }).await;

    world.google.delete(&path("instances", "forgotten")).await;
    world.reconcile(OBJECT).await;
    world.eventually("the change is shown", || async { top.log().contains("0 of 32") }).await;
}
