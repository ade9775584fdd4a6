//! The API server's own record of what the operator asked of it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use jiff::Timestamp;

use crate::Object;

/// One request of the operator to the API server.
#[derive(Clone, Debug, PartialEq)]
pub struct KubernetesCall {
    pub received: Timestamp,
    /// As in RBAC: `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// As in RBAC: `events`, or `tpuslices/status`.
    pub resource: String,
    pub uri: String,
    pub code: u64,
    /// Whether RBAC refused it.
    pub forbidden: bool,
}

impl KubernetesCall {
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
    }
}

/// One test's part of a cluster's audit log.
pub(crate) struct Audit {
    path: PathBuf,
    user: String,
    offset: u64,
    start: Timestamp,
}

impl Audit {
    pub(crate) fn from_now(path: PathBuf, user: String) -> Self {
        Self { offset: fs::metadata(&path).map_or(0, |file| file.len()), start: Timestamp::now(), path, user }
    }

    /// The calls that have been answered.
    pub(crate) fn calls(&self) -> Vec<KubernetesCall> {
        let mut file = File::open(&self.path).expect("the API server keeps an audit log");
        file.seek(SeekFrom::Start(self.offset)).unwrap();
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        // The last line may be half written.
        let entries = lines.filter_map(|line| serde_json::from_str::<serde_json::Value>(&line).ok()).map(Object::new);
        let calls = entries.filter(|entry| entry.text("user.username") == self.user).map(|entry| KubernetesCall {
            received: entry.text("requestReceivedTimestamp").parse().unwrap(),
            verb: entry.text("verb").to_owned(),
            resource: format!("{}/{}", entry.text("objectRef.resource"), entry.text("objectRef.subresource"))
                .trim_end_matches('/')
                .to_owned(),
            uri: entry.text("requestURI").to_owned(),
            code: entry.at("responseStatus.code").as_u64().unwrap_or_default(),
            forbidden: entry["annotations"]["authorization.k8s.io/decision"] == "forbid",
        });
        calls.filter(|call| call.received >= self.start).collect()
    }
}
