//! Logs, on standard error.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Json,
    Text,
}

pub(crate) fn start_logging(format: LogFormat) {
    let level = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_else(|_| "info,kube_runtime=warn".to_owned());
    // Whatever level is asked for, the audit lines are written, and the client's dumps of objects and Secrets are not.
    let filter = EnvFilter::new(format!("{level},audit=info,kube_client=error"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match format {
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
    }
}
