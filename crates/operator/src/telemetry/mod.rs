//! Logs, metrics, and the HTTP endpoints for probes and scrapes.

mod gauges;
mod logs;
mod metrics;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

pub(crate) use logs::{LogFormat, start_logging};
pub(crate) use metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn serve(address: SocketAddr, metrics: Arc<Metrics>) -> anyhow::Result<()> {
    let listener =
        tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let probed = metrics.clone();
    let ready = move || async move {
        if probed.is_ready() { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, "starting") }
    };
    let scrape = move || async move {
        metrics.text().map(|text| ([(CONTENT_TYPE, OPEN_METRICS)], text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let routes =
        Router::new().route("/healthz", get(async || "ok")).route("/readyz", get(ready)).route("/metrics", get(scrape));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
