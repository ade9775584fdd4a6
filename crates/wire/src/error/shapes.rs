//! The shapes in which Google's APIs write errors.

use serde::Deserialize;
use serde_json::Value;

use super::{ApiError, ErrorDetails, Quota};
use crate::json::messages;

/// gRPC's codes, by number.
const CANONICAL_CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

messages! {
    /// Compute's errors, in operations and in the status of groups.
    pub struct ErrorList {
        pub errors: Vec<ErrorEntry>,
    }

    pub struct ErrorEntry {
        pub code: String,
        pub message: String,
        pub error_details: Vec<Value>,
    }

    /// The error of a GKE or Cloud TPU operation, or of a queued resource.
    pub struct RpcStatus {
        pub code: usize,
        pub message: String,
        pub details: Vec<Value>,
    }
}

impl ErrorList {
    pub fn api_error(&self) -> Option<ApiError> {
        ApiError::several(self.errors.iter().map(ErrorEntry::api_error))
    }
}

impl ErrorEntry {
    pub fn api_error(&self) -> ApiError {
        let code = Some(self.code.clone()).filter(|code| !code.is_empty());
        ApiError { code, details: details(&self.error_details), ..ApiError::new(&self.message) }
    }
}

impl RpcStatus {
    pub fn api_error(&self) -> ApiError {
        let mut details = details(&self.details);
        details.status = CANONICAL_CODES.get(self.code).map(|name| (*name).to_owned());
        ApiError { details, ..ApiError::with_code(self.code.to_string(), &self.message) }
    }
}

impl ApiError {
    /// Reads the body of an HTTP error. One that is not Google's JSON, such as a proxy's page, is not quoted.
    pub fn from_http(status: u16, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let error = &body["error"];
        let mut details = details(error["details"].as_array().map_or(&[], Vec::as_slice));
        details.status = text(&error["status"]);
        let first = &error["errors"][0];
        let code = text(&first["reason"]).or_else(|| details.reason.clone()).or_else(|| details.status.clone());
        let message = text(&error["message"]).or_else(|| text(&first["message"]));
        Self { http_status: Some(status), code, message: message.unwrap_or_else(|| format!("HTTP {status}")), details }
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// Picks the reason and the quota out of details in Compute's wrapped form or in `google.rpc`'s flat one.
fn details(entries: &[Value]) -> Box<ErrorDetails> {
    let infos = || entries.iter().map(|entry| entry.get("errorInfo").unwrap_or(entry));
    let reported = entries.iter().find_map(|entry| quota_info(entry.get("quotaInfo").unwrap_or(entry)));
    let quota = reported.or_else(|| infos().find_map(quota_metadata));
    Box::new(ErrorDetails { reason: infos().find_map(|info| text(&info["reason"])), quota, ..ErrorDetails::default() })
}

fn quota_info(info: &Value) -> Option<Quota> {
    Some(Quota {
        metric: text(&info["metricName"])?,
        limit_name: text(&info["limitName"]).unwrap_or_default(),
        limit: info["limit"].as_f64(),
        dimensions: Deserialize::deserialize(&info["dimensions"]).unwrap_or_default(),
    })
}

fn quota_metadata(info: &Value) -> Option<Quota> {
    let metadata = info.get("metadata").or_else(|| info.get("metadatas"))?;
    Some(Quota {
        metric: text(&metadata["quota_metric"])?,
        limit_name: text(&metadata["quota_limit"]).unwrap_or_default(),
        limit: metadata["quota_limit_value"].as_str().and_then(|limit| limit.parse().ok()),
        dimensions: text(&metadata["quota_location"]).map(|place| ("location".to_owned(), place)).into_iter().collect(),
    })
}
