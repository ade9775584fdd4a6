//! A server that gives prepared replies in order, and records what it was asked.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Query;
use axum::http::{HeaderMap, Method, Response, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use slicekeeper_gcp::{Client, Config, Credentials};
use slicekeeper_wire::ResourceId;
use tempfile::TempDir;
use tokio::net::TcpListener;

pub(crate) const GROUP: &str = "zones/us-east5-b/instanceGroupManagers/g";
pub(crate) const POOL: &str = "locations/us-east5/clusters/c/nodePools/p";
pub(crate) const NODE: &str = "locations/us-east5-b/nodes/n";

pub(crate) fn id(path: &str) -> ResourceId {
    format!("projects/lab/{path}").parse().unwrap()
}

#[derive(Clone)]
pub(crate) enum Reply {
    Now { status: u16, header: Option<(&'static str, String)>, body: String },
    Never,
}

pub(crate) fn raw(status: u16, body: impl Into<String>) -> Reply {
    Reply::Now { status, header: None, body: body.into() }
}

pub(crate) fn ok(body: Value) -> Reply {
    raw(200, body.to_string())
}

pub(crate) fn error(status: u16, reason: &str) -> Reply {
    raw(status, json!({ "error": { "code": status, "message": reason, "errors": [{ "reason": reason }] } }).to_string())
}

impl Reply {
    pub(crate) fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        if let Self::Now { header, .. } = &mut self {
            *header = Some((name, value.into()));
        }
        self
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    /// The method and the path.
    pub(crate) line: String,
    pub(crate) query: BTreeMap<String, String>,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

pub(crate) struct Mock {
    pub(crate) origin: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    files: TempDir,
}

impl Mock {
    /// Serves until the test's runtime ends. A call beyond the script gets a 418.
    pub(crate) async fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Arc::new(Mutex::new(VecDeque::from_iter(replies)));
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let log = seen.clone();
        let serve = async move |method: Method, uri: Uri, Query(query), headers: HeaderMap, body: String| {
            log.lock().push(Seen { line: format!("{method} {}", uri.path()), query, headers, body });
            let reply = replies.lock().pop_front().unwrap_or(raw(418, ""));
            let Reply::Now { status, header, body } = reply else { return std::future::pending().await };
            let response = header.into_iter().fold(Response::builder(), |it, (name, value)| it.header(name, value));
            response.status(status).body(Body::from(body)).unwrap()
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(serve)).into_future());
        Self { origin, seen, files: TempDir::new().unwrap() }
    }

    pub(crate) fn file(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.files.path().join(name);
        std::fs::write(&path, text).unwrap();
        path
    }

    pub(crate) fn config(&self) -> Config {
        let credentials = Credentials::TokenFile(self.file("token", "first\n"));
        Config { endpoint: Some(self.origin.parse().unwrap()), credentials, ..Config::default() }
    }

    pub(crate) fn client(&self) -> Client {
        Client::new(self.config()).unwrap()
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    /// A header of each call so far, or "" where it had none.
    pub(crate) fn headers(&self, name: &str) -> Vec<String> {
        self.seen().iter().map(|it| it.headers.get(name).map_or("", |value| value.to_str().unwrap()).into()).collect()
    }

    /// A query parameter of each call so far, or "" where it had none.
    pub(crate) fn parameters(&self, name: &str) -> Vec<String> {
        self.seen().iter().map(|it| it.query.get(name).cloned().unwrap_or_default()).collect()
    }
}
