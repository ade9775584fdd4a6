//! The HTTP server: hands each call to its API.

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{Method, StatusCode, Uri};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::fields::Mask;
use super::{APIS, Error, Request, Service, Shared};

pub(super) async fn serve(listener: TcpListener, world: Shared, stop: CancellationToken) {
    let router = Router::new().fallback(answer).with_state(world);
    stop.run_until_cancelled(axum::serve(listener, router).into_future()).await;
}

async fn answer(
    State(world): State<Shared>,
    method: Method,
    uri: Uri,
    Query(query): Query<Vec<(String, String)>>,
    body: Bytes,
) -> (StatusCode, String) {
    let mut prefixes = APIS.iter().flat_map(|api| api.prefixes().iter().map(move |prefix| (api, *prefix)));
    let Some((api, prefix, path)) = prefixes.find_map(|(api, prefix)| {
        Some((api, prefix, uri.path().strip_prefix(prefix).filter(|path| api.claims(prefix, path))?))
    }) else {
        return (StatusCode::NOT_FOUND, Error::no_such_method(method, uri.path()).body(Service::Compute).to_string());
    };
    let mut world = world.lock();
    let mut body = serde_json::from_slice(&body).unwrap_or(json!({}));
    super::json::drop_nulls(&mut body);
    let request = Request { method, prefix, path: world.projects.with_id(&path.replace("%3A", ":")), query, body };
    match api.call(&mut world, &request) {
        Ok(reply) => (StatusCode::OK, reply.text(&Mask::default())),
        Err(error) => (StatusCode::from_u16(error.status).unwrap_or_default(), error.body(api.service()).to_string()),
    }
}
