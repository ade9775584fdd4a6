//! Errors and operations, in the forms of all three APIs.

use serde_json::{Value, json};
use slicekeeper_wire::compute::ErrorReport;
use slicekeeper_wire::{Api, ApiError, Operation, Request};

use crate::id;

fn http(status: u16, reason: &str, canonical: &str, message: &str) -> ApiError {
    let body = json!({ "error": { "message": message, "status": canonical, "errors": [{ "reason": reason }] } });
    ApiError::from_http(status, body.to_string().as_bytes())
}

fn operation(api: Api, target: &str, reply: Value) -> Operation {
    Operation::parse(api, id(target).collection(), reply).unwrap()
}

#[test]
fn only_googles_own_404_says_that_something_is_absent() {
    assert!(http(404, "notFound", "", "gone").is_not_found());
    assert!(http(404, "", "NOT_FOUND", "gone").is_not_found());
    let page = ApiError::from_http(404, b"<html>secret</html>");
    assert_eq!((page.is_not_found(), page.message.as_str()), (false, "HTTP 404"));
}

#[test]
fn a_409_is_not_always_a_duplicate() {
    assert!(http(409, "alreadyExists", "", "exists").is_already_exists());
    assert!(!http(409, "aborted", "ABORTED", "stale etag").is_already_exists());
}

#[test]
fn rate_limits_are_told_from_other_403s_and_429s() {
    let exhausted = |message| http(429, "rateLimitExceeded", "RESOURCE_EXHAUSTED", message);
    for (error, rate_limit, denied) in [
        (http(403, "rateLimitExceeded", "", "slow down"), true, false),
        (http(403, "", "PERMISSION_DENIED", "limit 'Writes per minute' exceeded"), true, false),
        (ApiError::from_http(429, b""), true, false),
        (exhausted("limit 'Creates per minute' exceeded"), true, false),
        (exhausted("reservation r is short of 2 VMs"), false, false),
        (exhausted("no more capacity in the zone"), false, false),
        (http(403, "forbidden", "", "needs compute.reservations.get"), false, true),
        (http(403, "accessNotConfigured", "PERMISSION_DENIED", "API is off"), false, false),
        (http(403, "forbidden", "PERMISSION_DENIED", "Insufficient regional quota for GPUS"), false, false),
    ] {
        assert_eq!((error.is_rate_limit(), error.is_permission_denied()), (rate_limit, denied), "{error:?}");
    }
}

#[test]
fn a_stockout_is_not_transient_even_with_the_status_503() {
    let errors = json!({ "errors": [{ "code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": "none left" }] });
    let reply = json!({ "name": "op", "status": "DONE", "httpErrorStatusCode": 503, "error": errors });
    let error = operation(Api::Compute, "zones/us-east5-b/reservations/r", reply).error.unwrap();
    assert_eq!((error.http_status, error.is_transient()), (Some(503), false));
    assert!(http(503, "backendError", "", "later").is_transient() && ApiError::from_http(502, b"").is_transient());
}

#[test]
fn a_bulk_report_keeps_every_error_and_its_quota_in_either_shape() {
    let quota = json!({ "quotaInfo": { "metricName": "tpus", "limit": 8, "dimensions": { "region": "us-east5" } } });
    let errors = json!([{ "code": "A", "message": "no stock" }, { "code": "B", "message": "no quota", "errorDetails": [quota] }]);
    for report in [json!({ "errors": errors }), json!({ "error": { "errors": errors } })] {
        let error = serde_json::from_value::<ErrorReport>(report).unwrap().api_error().unwrap();
        assert_eq!(error.to_string(), "no stock; no quota");
        let quota = error.all().find_map(|error| error.details.quota.clone()).unwrap();
        assert_eq!((quota.metric.as_str(), quota.limit, quota.dimensions.len()), ("tpus", Some(8.0), 1));
    }
}

#[test]
fn error_info_gives_the_reason_and_the_quota() {
    let info =
        json!({ "reason": "RATE_LIMIT_EXCEEDED", "metadata": { "quota_metric": "reads", "quota_limit_value": "90" } });
    let error = ApiError::from_http(403, json!({ "error": { "details": [info] } }).to_string().as_bytes());
    assert!(error.is_rate_limit());
    assert_eq!(error.details.quota.unwrap().limit, Some(90.0));
}

#[test]
fn a_gke_operation_is_polled_under_the_project_id_and_keeps_its_conditions() {
    let reply = json!({
        "name": "op-1",
        "status": "DONE",
        "selfLink": "https://container.googleapis.com/v1/projects/42/zones/us-east5-b/operations/op-1",
        "progress": { "metrics": [] },
        "error": { "code": 8, "message": "not all nodes came up" },
        "nodepoolConditions": [{ "code": "GCE_STOCKOUT", "message": "none left" }],
    });
    let operation = operation(Api::Gke, "locations/us-east5-b/clusters/c/nodePools/p", reply);
    assert_eq!(Request::poll(&operation).path, "/v1/projects/lab/locations/us-east5-b/operations/op-1");
    let error = operation.error.unwrap();
    assert_eq!(error.all().flat_map(ApiError::codes).collect::<Vec<_>>(), ["8", "RESOURCE_EXHAUSTED", "GCE_STOCKOUT"]);
}

#[test]
fn a_tpu_operation_runs_until_it_says_done() {
    let node = "locations/us-east5-b/nodes/n";
    let metadata = json!({ "target": id(node), "verb": "create" });
    let reply = json!({ "name": "projects/lab/locations/us-east5-b/operations/op-2", "metadata": metadata });
    let operation = operation(Api::TpuV2Alpha1, node, reply);
    assert_eq!(Request::poll(&operation).path, "/v2alpha1/projects/lab/locations/us-east5-b/operations/op-2");
    assert_eq!((operation.done, operation.target, &*operation.operation_type), (false, Some(id(node)), "create"));
}

#[test]
fn an_operation_that_reports_a_failure_in_no_known_words_has_still_failed() {
    for (api, error) in [
        (Api::Compute, json!({ "errors": [] })),
        (Api::Compute, json!({ "code": 13, "message": "broke" })),
        (Api::TpuV2, json!({ "code": 13 })),
    ] {
        let reply = json!({ "name": "op", "status": "DONE", "error": error });
        assert!(operation(api, "zones/us-east5-b/reservations/r", reply).error.is_some(), "{error}");
    }
}
