//! IAM Credentials: anyone may act as any service account, and the request log shows which by its token.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::server::Server;

pub(super) const ROUTE: &str = "/v1/projects/-/serviceAccounts/{call}";

pub(super) async fn generate_access_token(
    State(server): State<Arc<Server>>,
    Path(call): Path<String>,
) -> Result<Json<Value>, StatusCode> {
    let account = call.strip_suffix(":generateAccessToken").ok_or(StatusCode::NOT_FOUND)?;
    let expiry = server.world.lock().now().checked_add(SignedDuration::from_hours(1));
    let expiry = expiry.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(Json(json!({"accessToken": format!("token-of-{account}"), "expireTime": expiry})))
}
