//! A VM that stops is replaced only if Google stopped it and will not bring it back.

use slicekeeper_e2e::Event;

use super::*;

fn spot(accelerator: &str) -> Value {
    json!({"accelerator": accelerator, "capacity": {"spot": {}}})
}

#[tokio::test]
async fn a_single_host_that_stops_on_a_host_error_is_left_to_google() {
    let world = World::start().await;
    running(&world, json!({"accelerator": "v6e-8"})).await;
    let before = vm_ids(&world).await;
    world.google.configure(|settings| settings.boot_ms = Some(600_000)).await;

    world.google.happen(Event::HostFault { vm: GROUP.into() }).await;

    assert_eq!(world.google.list("instances").await[0]["status"], "STOPPING");
    assert!(!world.reconcile(SLICE).await.is_ready());
    assert_eq!(world.reconcile(SLICE).await.text("status.slices.0.state"), "STOPPING");
    pass_time(&world, "11m").await;
    world.until_ready(SLICE).await;
    assert_eq!((vm_ids(&world).await, group_writes(&world).await), (before, vec!["insert".to_owned()]));
}

#[tokio::test]
async fn a_vm_that_shuts_down_is_reported_and_left_alone_until_the_remedy_is_followed() {
    for fields in [json!({}), spot("v6e-8")] {
        let world = World::start().await;
        let before = running(&world, fields).await;

        world.google.happen(Event::VmStopped { vm: GROUP.into() }).await;

        let is_told = |it: &Object| it.text("status.pending.message").contains("shut down from inside");
        let slice = world.until(SLICE, "says why it stopped", is_told).await;
        assert_eq!((slice.cause(), slice.text("status.slices.0.state")), (Some("Stopped"), "STOPPED"));
        world.google.happen(Event::OperationsForgotten).await;
        world.google.advance("24h").await;
        restore(&world).await;
        world.until_cause(SLICE, "Stopped").await;
        assert_eq!(group_writes(&world).await, ["insert"]);

        assert!(slice.text("status.pending.remedy").contains("rebuild-at"), "{slice:?}");
        world.rebuild(SLICE).await;
        until_rebuilt(&world, &before).await;
    }
}

#[tokio::test]
async fn a_single_spot_host_that_google_stops_for_good_is_rebuilt() {
    let events: [fn(String) -> Event; 2] = [|vm| Event::Preemption { vm }, |vm| Event::HostFault { vm }];
    for (event, cause) in events.into_iter().zip(["Preempted", "SliceFailed"]) {
        let world = World::start().await;
        let before = running(&world, spot("v6e-8")).await;

        world.google.happen(event(GROUP.into())).await;

        until_rebuilt(&world, &before).await;
        let history = world.history(SLICE).await;
        assert_eq!(history.iter().rev().find_map(Object::cause), Some(cause));
    }
}
