//! What all of Compute's collections have in common: operations, paging, filters and partial responses.

use super::*;

const POLICIES: &str = "projects/p/regions/us-east5/resourcePolicies";
const REQUEST_ID: &str = "7b1f6f5e-2c1d-4c55-9f0e-3d8a1b2c4d5e";

async fn query(google: &Google, path: &str, parameters: &[(&str, &str)]) -> Value {
    google.request(Method::GET, path).query(parameters).send().await.unwrap().json().await.unwrap()
}

#[tokio::test]
async fn a_resource_appears_when_its_operation_ends_which_a_long_poll_waits_for() {
    let google = Google::start().await;
    google.controls().configure(|settings| settings.operation_ms = 3_600_000).await.unwrap();
    let operation = google.post(POLICIES, policy("a", "4x4")).await;
    assert_eq!(google.get(path_of(&operation)).await["status"], "RUNNING");
    let missing = google.get(&format!("{POLICIES}/a")).await;
    assert_eq!((&missing["error"]["errors"][0]["reason"], missing.has("error.status")), (&json!("notFound"), false));
    assert_eq!(google.post(POLICIES, policy("a", "4x4")).await["error"]["code"], 409);

    let (done, _) = tokio::join!(google.wait(&operation), google.controls().advance(HOUR));
    assert_eq!(done["status"], "DONE");
    assert_eq!(google.get(&format!("{POLICIES}/{}", done.text("targetId"))).await["name"], "a");
    google.controls().advance(HOUR * 24 * 14).await.unwrap();
    assert_eq!(google.get(path_of(&operation)).await["error"]["code"], 404);
}

#[tokio::test]
async fn an_operation_that_takes_no_time_is_done_in_the_first_reply() {
    assert_eq!(Google::start().await.post(POLICIES, policy("a", "4x4")).await["status"], "DONE");
}

#[tokio::test]
async fn a_repeated_request_id_gives_the_first_operation_whatever_is_asked() {
    let google = Google::start().await;
    let url = format!("{POLICIES}?requestId={REQUEST_ID}");
    let first = google.post(&url, policy("a", "4x4")).await;
    assert_eq!(google.post(&url, policy("b", "4x4")).await["name"], first["name"]);
    assert_eq!(names(&google.get(POLICIES).await), ["a"]);
    assert_eq!(google.post(&format!("{POLICIES}?requestId=1"), policy("b", "4x4")).await["error"]["code"], 400);

    google.policy("ab", "4x4").await;
    for filter in [
        format!("clientOperationId={REQUEST_ID}"),
        format!("(targetId = {}) AND (status = DONE)", first.text("targetId")),
        format!("targetLink=\"{}\"", first.text("targetLink")),
        "targetLink eq \".*/resourcePolicies/a\"".to_owned(),
        "targetLink eq \".*/(a|c)\"".to_owned(),
    ] {
        let found = query(&google, &format!("{REGION}/operations"), &[("filter", &filter)]).await;
        assert_eq!(names(&found), [first.text("name")], "{filter}");
    }
}

#[tokio::test]
async fn aggregated_lists_page_across_scopes_and_lose_nothing() {
    let google = Google::start().await;
    google.controls().configure(|settings| settings.page_size = 2).await.unwrap();
    let paths = ["a/reservations/x", "a/reservations/y", "b/reservations/x", "c/reservations/x", "c/reservations/y"];
    let paths = paths.map(|rest| format!("projects/p/zones/us-east5-{rest}"));
    for path in &paths {
        google.controls().put(path, json!({"aggregateReservation": aggregate(4)})).await.unwrap();
    }
    let (mut seen, mut token, mut pages) = (Vec::new(), String::new(), 0);
    while pages == 0 || !token.is_empty() {
        let page = query(&google, "projects/p/aggregated/reservations", &[("pageToken", &token)]).await;
        let scopes = page["items"].as_object().unwrap().values();
        seen.extend(scopes.flat_map(|scope| scope.items("reservations")).map(|one| path_of(one).to_owned()));
        token = page.text("nextPageToken").to_owned();
        pages += 1;
    }
    assert_eq!((seen, pages), (paths.to_vec(), 3));
}

#[tokio::test]
async fn lists_obey_filters_and_field_masks_and_refuse_broken_ones() {
    let google = Google::start().await;
    assert!(!google.get(POLICIES).await.has("items"));
    for (name, topology) in [("a", "4x4"), ("b", "4x8"), ("c", "4x8")] {
        google.policy(name, topology).await;
    }
    let filter = "(name = a OR name = b) workloadPolicy.acceleratorTopology != 4x4";
    let found = query(&google, POLICIES, &[("filter", filter), ("fields", "items(name,workloadPolicy/type)")]).await;
    assert_eq!(found, json!({"items": [{"name": "b", "workloadPolicy": {"type": "HIGH_THROUGHPUT"}}]}));
    for broken in [("filter", "name = a name eq b"), ("filter", "(name"), ("fields", "items(name"), ("pageToken", "x")]
    {
        assert_eq!(query(&google, POLICIES, &[broken]).await["error"]["code"], 400, "{broken:?}");
    }
}

#[tokio::test]
async fn a_project_answers_to_its_number_too() {
    let google = Google::start().await;
    google.policy("a", "4x4").await;
    let project = google.get("projects/p").await;
    let number = project.text("defaultServiceAccount").split('-').next().unwrap();
    assert_eq!(names(&google.get(&format!("projects/{number}/regions/us-east5/resourcePolicies")).await), ["a"]);
}

#[tokio::test]
async fn the_date_of_a_reply_follows_the_clock() {
    let google = Google::start().await;
    google.controls().advance_to("2099-03-01T12:00:00Z".parse().unwrap()).await.unwrap();
    let response = google.request(Method::GET, POLICIES).send().await.unwrap();
    assert!(response.headers()["date"].to_str().unwrap().starts_with("Sun, 01 Mar 2099 12:"));
}
