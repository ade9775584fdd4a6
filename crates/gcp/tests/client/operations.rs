//! Following operations, and finding them again.

use serde_json::{Value, json};
use slicekeeper_gcp::Ending;
use slicekeeper_wire::Operation;

use crate::mock::*;

/// The outcome of an operation on `target` that began as `first`, and the calls that it took to learn it.
async fn wait(target: &str, first: Value, replies: impl IntoIterator<Item = Reply>) -> (Ending, Vec<String>) {
    let (mock, collection) = (Mock::start(replies).await, id(target).collection().clone());
    let outcome = mock.client().wait(&Operation::parse(collection.api(), &collection, first).unwrap()).await;
    (outcome.unwrap(), mock.seen().into_iter().map(|call| call.line).collect())
}

fn status(status: &str) -> Value {
    json!({ "name": "op", "status": status })
}

const WAIT: &str = "POST /compute/v1/projects/lab/zones/us-east5-b/operations/op/wait";
const GET: &str = "GET /compute/v1/projects/lab/zones/us-east5-b/operations/op";

#[tokio::test]
async fn an_operation_that_is_done_already_costs_no_call() {
    assert_eq!(wait(GROUP, status("DONE"), []).await, (Ending::Succeeded, vec![]));
}

#[tokio::test]
async fn a_long_poll_that_returns_early_is_made_again() {
    let (outcome, calls) = wait(GROUP, status("PENDING"), [ok(status("RUNNING")), ok(status("DONE"))]).await;
    assert_eq!((outcome, calls), (Ending::Succeeded, vec![WAIT.into(), WAIT.into()]));
}

#[tokio::test]
async fn a_long_poll_that_fails_gives_way_to_a_plain_one() {
    let (outcome, calls) = wait(GROUP, status("RUNNING"), [raw(502, ""), ok(status("DONE"))]).await;
    assert_eq!((outcome, calls), (Ending::Succeeded, vec![WAIT.into(), GET.into()]));
}

#[tokio::test]
async fn an_operation_that_google_no_longer_knows_is_forgotten() {
    assert_eq!(wait(GROUP, status("RUNNING"), vec![error(404, "notFound"); 2]).await.0, Ending::Forgotten);
    assert_eq!(wait(POOL, status("RUNNING"), [error(404, "notFound")]).await.0, Ending::Forgotten);
}

#[tokio::test]
async fn a_tpu_operation_is_polled_until_it_fails() {
    let running = json!({ "name": "projects/42/locations/us-east5-b/operations/op" });
    let failed = json!({ "name": running["name"], "done": true, "error": { "code": 8, "message": "none left" } });
    let (outcome, calls) = wait(NODE, running.clone(), [ok(running), ok(failed)]).await;
    assert!(matches!(outcome, Ending::Failed(error) if error.message == "none left"));
    assert_eq!(calls, ["GET /v2/projects/lab/locations/us-east5-b/operations/op"; 2]);
}

#[tokio::test]
async fn operations_on_a_target_leave_out_all_others_and_come_oldest_first() {
    for (target, key) in [(GROUP, "items"), (POOL, "operations"), (NODE, "operations")] {
        let operation = |name: &str, link: String, year: u32| {
            let time = format!("{year}-01-01T00:00:00Z");
            match target {
                NODE => json!({ "name": name, "metadata": { "target": link, "createTime": time } }),
                _ => json!({ "name": name, "targetLink": link, "startTime": time }),
            }
        };
        let reply = json!({ key: [
            operation("new", format!("https://example.test/v1/projects/42/{target}"), 2027),
            operation("other", format!("projects/lab/{target}2"), 2027),
            operation("old", format!("projects/lab/{target}"), 2026),
        ] });
        let operations = Mock::start([ok(reply)]).await.client().operations_on(&id(target)).await.unwrap();
        assert_eq!(operations.iter().map(|it| it.id.name()).collect::<Vec<_>>(), ["old", "new"], "{target}");
    }
}

#[tokio::test]
async fn a_partial_list_of_operations_settles_nothing() {
    let mock = Mock::start([ok(json!({ "missingZones": ["us-east5-b"] }))]).await;
    assert!(mock.client().operations_on(&id(POOL)).await.unwrap_err().is_transient());
}
