//! What users see while Google refuses or is away.

use slicekeeper_e2e::{Effect, Fault, Rejection, Rpc, Settings, World, json};

use super::{run_slice, slice, write_count};

#[tokio::test]
async fn a_refused_write_is_explained_and_goes_through_once_it_is_allowed() {
    let world = World::start().await;
    world.google.inject(Fault::always(Effect::reject(Rejection::PermissionDenied)).writes()).await;
    world.apply(&slice("a", json!({}))).await;

    let denied = world.until_cause("tpuslice/a", "PermissionDenied").await;
    assert!(!denied.is("Stalled") && !denied.text("status.pending.evidence.0.message").is_empty());
    world.until_event("tpuslice/a", "PermissionDenied").await;

    world.google.clear_faults().await;
    world.until_ready("tpuslice/a").await;
}

#[tokio::test]
async fn kubectl_describes_the_events_of_an_object_with_a_dotted_name_or_the_longest() {
    let world = World::start().await;
    world.google.inject(Fault::always(Effect::reject(Rejection::PermissionDenied)).writes()).await;
    for name in ["v1.2-a".to_owned(), "a".repeat(253)] {
        let object = format!("tpuslice/{name}");
        world.apply(&slice(&name, json!({"resourceName": format!("r{}", name.len())}))).await;
        world.until_event(&object, "PermissionDenied").await;

        let described = world.kubectl(&["describe", &object]).await;
        let events = described.split_once("\nEvents:").unwrap().1;
        assert!(events.contains("PermissionDenied") && events.contains("slicekeeper"), "{events}");
    }
}

#[tokio::test]
async fn an_object_that_never_got_into_its_project_can_be_deleted() {
    let world = World::start().await;
    world.google.inject(Fault::always(Effect::reject(Rejection::ApiDisabled))).await;
    world.apply(&slice("a", json!({}))).await;
    world.until_cause("tpuslice/a", "ApiDisabled").await;

    world.delete("tpuslice/a").await;

    world.until_gone("tpuslice/a").await;
    world.until_event("tpuslice/a", "Retained").await;
}

#[tokio::test]
async fn while_google_cannot_be_read_ready_is_unknown_and_the_finalizer_stays() {
    let world = World::start().await;
    run_slice(&world, "a", json!({})).await;
    let writes = write_count(&world).await;

    world.google.inject(Fault::always(Effect::reject(Rejection::PermissionDenied))).await;
    assert_eq!(world.reconcile("tpuslice/a").await.condition("Ready")["status"], "Unknown");
    world.delete("tpuslice/a").await;
    let held = world.until("tpuslice/a", "is held", |it| it.text("status.phase") == "Deleting").await;
    assert_eq!((held.cause(), write_count(&world).await), (Some("PermissionDenied"), writes));

    world.google.clear_faults().await;
    world.until_gone("tpuslice/a").await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn a_create_that_arrives_after_its_object_was_deleted_is_not_leaked() {
    let world = World::builder().operator_args(&["--gcp-timeout-seconds", "600"]).start().await;
    world.google.inject(Fault::once(Effect::HoldBefore).writes().path("instanceGroupManagers")).await;
    world.apply(&slice("a", json!({}))).await;
    let on_its_way = world.google.wait_for_held().await;
    world.operator().kill().await;
    world.delete("tpuslice/a").await;

    world.start_operator(&["--gcp-timeout-seconds", "600"]);
    world.until("tpuslice/a", "is held", |it| it.text("status.phase") == "Deleting").await;
    world.google.release(&on_its_way).await;

    world.until_gone("tpuslice/a").await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn a_name_that_is_taken_by_a_create_that_does_not_show_yet_is_not_taken_to_be_absent() {
    let world = World::builder().operator_args(&["--gcp-timeout-seconds", "600"]).start().await;
    world.google.inject(Fault::once(Effect::HoldBefore).writes().path("instanceGroupManagers")).await;
    world.apply(&slice("a", json!({}))).await;
    let on_its_way = world.google.wait_for_held().await;
    world.operator().kill().await;
    world.lose_state("tpuslice/a").await;
    let taken = Rejection::Other { rpc: Rpc::AlreadyExists, message: "The resource 'a' already exists".to_owned() };
    world.google.inject(Fault::always(Effect::reject(taken)).method("POST").path("instanceGroupManagers")).await;
    world.start_operator(&["--gcp-timeout-seconds", "600"]);
    world.until_cause("tpuslice/a", "AlreadyExists").await;

    world.delete("tpuslice/a").await;
    world.reconcile("tpuslice/a").await;
    assert!(world.google.writes().await.iter().all(|write| write.method != "DELETE"));

    world.google.release(&on_its_way).await;
    world.eventually("all that it made has gone", || async { world.google.inventory().await.is_empty() }).await;
    // Without its state, it waits for as long as any other write could take.
    world.google.advance("21m").await;
    world.until_gone("tpuslice/a").await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn a_create_whose_operation_may_not_be_read_is_not_taken_to_have_failed() {
    let settings = Settings { operation_ms: 600_000, ..Settings::instant() };
    let world = World::builder().settings(settings).operator_args(&["--gcp-timeout-seconds", "600"]).start().await;
    world.google.inject(Fault::always(Effect::reject(Rejection::PermissionDenied)).path("/operations")).await;
    world.google.inject(Fault::always(Effect::StaleList)).await;
    let hidden = Rejection::Other { rpc: Rpc::NotFound, message: "The resource was not found".to_owned() };
    world.google.inject(Fault::always(Effect::reject(hidden)).method("GET").path("instanceTemplates/")).await;
    world.apply(&slice("a", json!({"accelerator": "v6e-4"}))).await;
    world.until_cause("tpuslice/a", "PermissionDenied").await;

    world.delete("tpuslice/a").await;
    assert_eq!(world.reconcile("tpuslice/a").await.text("status.phase"), "Deleting");
    let creates = world.google.writes().await;
    assert!(creates.iter().all(|create| create.param("requestId") == creates[0].param("requestId")), "{creates:#?}");

    world.google.configure(|settings| settings.operation_ms = 0).await;
    world.google.clear_faults().await;
    world.google.advance("10m").await;
    world.until_gone("tpuslice/a").await;
    assert_eq!(world.google.inventory().await, [""; 0]);
}

#[tokio::test]
async fn a_token_file_is_read_again_when_it_changes() {
    let world = World::builder().settings(Settings::instant()).start().await;
    run_slice(&world, "a", json!({})).await;

    std::fs::write(&world.access().gcp_token_file, "rotated-token\n").unwrap();
    world.google.configure(|settings| settings.tokens = Some(vec!["rotated-token".to_owned()])).await;
    world.keep_secret("rotated-token");

    run_slice(&world, "b", json!({})).await;
}

#[tokio::test]
async fn objects_wait_their_turn_at_the_rate_limit_and_a_deleted_one_sends_nothing() {
    // The cluster's announcement takes the first.
    let world = World::builder().operator_args(&["--compute-writes-per-minute", "4"]).start().await;
    run_slice(&world, "first", json!({})).await;

    world.apply(&slice("second", json!({}))).await;
    world.until_condition("tpuslice/second", "Reconciling", "True").await;
    world.delete("tpuslice/second").await;

    world.until_gone("tpuslice/second").await;
    assert_eq!(write_count(&world).await, 3);
}
