//! Injected faults, limits and the request log.

use slicekeeper_sandbox::emulator::Service;
use slicekeeper_sandbox::emulator::control::{Effect, Fault, RateLimit, Rejection};

use super::*;

const POLICIES: &str = "projects/p/regions/us-east5/resourcePolicies";

async fn insert(google: &Google, name: &str) -> reqwest::Result<Value> {
    google.request(Method::POST, POLICIES).json(&policy(name, "4x4")).send().await?.json().await
}

async fn exists(google: &Google, name: &str) -> bool {
    google.controls().get(&format!("{POLICIES}/{name}")).await.unwrap().is_some()
}

#[tokio::test]
async fn a_rejection_strikes_only_the_chosen_call_and_changes_nothing() {
    let google = Google::start().await;
    let effect = Effect::Reject { rejection: Rejection::TooManyRequests, retry_after_seconds: Some(7) };
    google.controls().inject(Fault::once(effect).method("POST").path("resourcePolicies").nth(2)).await.unwrap();
    google.policy("a", "4x4").await;
    let refused = google.request(Method::POST, POLICIES).json(&policy("b", "4x4")).send().await.unwrap();
    assert_eq!((refused.status().as_u16(), refused.headers()["retry-after"].to_str().unwrap()), (429, "7"));
    google.policy("b", "4x4").await;
    assert_eq!(google.controls().faults().await.unwrap()[0].struck, 1);
}

#[tokio::test]
async fn a_denial_names_the_permission_and_lasts_until_it_is_removed() {
    let google = Google::start().await;
    let fault = google.controls().inject(Fault::always(Effect::reject(Rejection::PermissionDenied))).await.unwrap();
    assert!(google.get(POLICIES).await.text("error.message").contains("'compute.resourcePolicies.list'"));
    assert!(insert(&google, "a").await.unwrap().text("error.message").contains("'compute.resourcePolicies.create'"));
    google.controls().remove_fault(fault).await.unwrap();
    google.policy("a", "4x4").await;
}

#[tokio::test]
async fn a_write_takes_effect_although_its_reply_is_lost_garbled_or_an_error() {
    for effect in [Effect::LoseReply, Effect::Garble, Effect::RejectAfter(Rejection::Internal)] {
        let google = Google::start().await;
        google.controls().inject(Fault::once(effect)).await.unwrap();
        assert!(!insert(&google, "a").await.is_ok_and(|reply| reply.has("name")));
        assert!(exists(&google, "a").await);
    }
}

#[tokio::test]
async fn a_held_call_outlives_its_caller_and_acts_only_if_it_is_released() {
    for (effect, release, acted_while_held, acted) in [
        (Effect::HoldBefore, true, false, true),
        (Effect::HoldBefore, false, false, false),
        (Effect::HoldAfter, false, true, true),
    ] {
        let google = Google::start().await;
        google.controls().inject(Fault::once(effect)).await.unwrap();
        let held = tokio::select! {
            held = google.controls().wait_for_held() => held.unwrap(),
            reply = insert(&google, "a") => panic!("the call was answered: {reply:?}"),
        };
        assert_eq!(exists(&google, "a").await, acted_while_held);
        if release { google.controls().release(&held).await } else { google.controls().drop_held(&held).await }
            .unwrap();
        assert_eq!(exists(&google, "a").await, acted);
    }
}

#[tokio::test]
async fn an_operation_can_fail_after_a_200_or_be_forgotten_after_its_work() {
    let google = Google::start().await;
    google.controls().inject(Fault::once(Effect::fail_operation())).await.unwrap();
    assert_refused(google.act(POLICIES, policy("a", "4x4")).await, "Internal error");
    assert!(!exists(&google, "a").await);
    google.controls().inject(Fault::once(Effect::ForgetOperation)).await.unwrap();
    assert_eq!(google.wait(&insert(&google, "a").await.unwrap()).await["error"]["code"], 404);
    assert!(exists(&google, "a").await);
}

#[tokio::test]
async fn a_list_can_be_stale_or_partial() {
    let google = Google::start().await;
    google.policy("a", "4x4").await;
    google.get(POLICIES).await;
    google.controls().inject(Fault::once(Effect::StaleList)).await.unwrap();
    google.policy("b", "4x4").await;
    assert_eq!(names(&google.get(POLICIES).await), ["a"]);
    assert_eq!(names(&google.get(POLICIES).await), ["a", "b"]);

    google.controls().inject(Fault::always(Effect::PartialList)).await.unwrap();
    assert_eq!(names(&google.get(POLICIES).await), ["a"]);
    let aggregated = google.get("projects/p/aggregated/resourcePolicies").await;
    assert_eq!(aggregated["unreachables"], json!(["regions/us-east5"]));
    assert_eq!(aggregated["items"]["regions/us-east5"]["warning"]["code"], "UNREACHABLE");
}

#[tokio::test]
async fn salt_adds_unknown_fields_and_values_but_leaves_maps_alone() {
    let google = Google::start().await;
    google.template("t", json!({"labels": {"name": "x"}})).await.unwrap();
    google.controls().inject(Fault::always(Effect::Salt { enums: vec!["onHostMaintenance".into()] })).await.unwrap();
    let template = google.get(&format!("{GLOBAL}/instanceTemplates/t")).await;
    assert!(template.has("notYetInvented"));
    assert_eq!(template["properties"]["scheduling"]["onHostMaintenance"], "SOMETHING_NEW");
    assert_eq!(template["properties"]["labels"], json!({"name": "x"}));
}

#[tokio::test]
async fn writes_past_the_rate_limit_get_a_403_until_the_minute_turns() {
    let google = Google::start().await;
    google.controls().advance_to("2099-01-01T00:00:00Z".parse().unwrap()).await.unwrap();
    let limit = RateLimit { service: Service::Compute, reads_per_minute: None, writes_per_minute: Some(1) };
    google.controls().set_rate_limits(&[limit]).await.unwrap();
    google.policy("a", "4x4").await;
    let error = insert(&google, "b").await.unwrap()["error"].clone();
    assert_eq!((&error["code"], &error["errors"][0]["reason"]), (&json!(403), &json!("rateLimitExceeded")));
    google.controls().advance(HOUR / 60).await.unwrap();
    google.policy("b", "4x4").await;
}

#[tokio::test]
async fn the_log_keeps_the_latest_calls_with_their_tokens_and_tells_writes_from_reads() {
    let google = Google::start().await;
    google.controls().configure(|settings| settings.log_size = 3).await.unwrap();
    google.get(POLICIES).await;
    google.policy("a", "4x4").await;
    google.controls().configure(|settings| settings.tokens = Some(vec!["good".into()])).await.unwrap();
    google.request(Method::GET, POLICIES).bearer_auth("bad").send().await.unwrap();
    let calls = google.controls().calls().await.unwrap();
    let summary =
        Vec::from_iter(calls.iter().map(|call| (call.number, call.write, call.status, call.token.as_deref())));
    assert_eq!(summary, [(2, true, 200, None), (3, false, 200, None), (4, false, 401, Some("bad"))]);
    assert_eq!((&calls[0].body["name"], &calls[0].reply["operationType"]), (&json!("a"), &json!("insert")));
}

#[tokio::test]
async fn a_control_that_makes_no_sense_is_refused_with_the_reason() {
    let google = Google::start().await;
    let unknown = google.controls().put(&format!("{ZONE}/teapots/t"), json!({})).await.unwrap_err();
    assert!(unknown.to_string().contains("keeps no resource at"), "{unknown}");
    let no_object = google.controls().put(&format!("{ZONE}/reservations/r"), json!([1])).await.unwrap_err();
    assert!(no_object.to_string().contains("The body is not valid"), "{no_object}");
}
