//! Several slices that want the same chips.

use super::*;

#[tokio::test]
async fn freed_chips_go_by_priority_and_the_line_survives_a_restart() {
    let world = World::start().await;
    world.google.add_v6e_reservation("v6e", 20).await;
    start_vm(&world, "old-notebook", "ct6e-standard-4t", "v6e").await;
    world.apply(&manifest("held", json!({"existing": {"name": "v6e"}}))).await;
    world.apply(&slice("first", 16, 0)).await;
    world.until_ready("tpuslice/first").await;

    world.apply(&slice("patient", 16, 0)).await;
    let waiting = world.until_cause("tpuslice/patient", "ReservationExhausted").await;
    let why = "needs 16 chips; v6e has 0 of 20 free; held by TpuSlice default/first (16) and VM old-notebook (4)";
    assert_eq!(waiting.text("status.pending.message"), why);
    world.apply(&slice("urgent", 16, 5)).await;
    let in_order =
        |it: &Object| it.items("status.queue").iter().map(|it| &it["name"]).eq(&[json!("urgent"), json!("patient")]);
    world.until(OBJECT, "shows the line", in_order).await;
    world
        .until("tpuslice/patient", "is second", |it| it.text("status.pending.message").ends_with("number 2 in line"))
        .await;

    world.restart_operator(&[]).await;
    world.assert_quiet().await;
    world.delete("tpuslice/first").await;
    world.until_ready("tpuslice/urgent").await;
    assert_eq!(world.reconcile("tpuslice/patient").await.cause(), Some("ReservationExhausted"));
    let groups = world.google.list("instanceGroupManagers").await;
    assert_eq!(groups.iter().filter(|group| group["targetSize"] != 0).count(), 1);
}
