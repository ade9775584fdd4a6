//! Logs, and the HTTP endpoints for probes.

use std::io::IsTerminal;
use std::net::SocketAddr;

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Json,
    Text,
}

pub(crate) fn start_logging(format: LogFormat) {
    // The audit lines are written whatever level is asked for.
    let level = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_else(|_| "info,kube_runtime=warn".to_owned());
    let filter = EnvFilter::new(format!("{level},audit=info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match format {
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
    }
}

pub(crate) async fn serve(address: SocketAddr) -> anyhow::Result<()> {
    let listener =
        tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let routes = Router::new().route("/healthz", get(|| async { "ok" })).route("/readyz", get(|| async { "ok" }));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
