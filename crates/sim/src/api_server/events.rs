//! `events.k8s.io`, which is another view of the core group's Events. Only a create is served.

use axum::http::StatusCode;
use serde_json::Value;
use slicekeeper_sandbox::emulator::Json;

use super::resource::EVENTS;
use super::store::Store;
use super::{Reply, Status};

pub(super) const GROUP: &str = "events.k8s.io";
/// Each field's name in this group, and in the core group.
const RENAMED: [(&str, &str); 3] =
    [("regarding", "involvedObject"), ("note", "message"), ("reportingController", "reportingComponent")];
const REQUIRED: [&str; 6] = ["eventTime", "type", "action", "reason", "reportingController", "reportingInstance"];
const MAX_NOTE_BYTES: usize = 1024;

impl Store {
    pub(super) fn record_event(&mut self, namespace: &str, mut event: Value) -> Result<Reply, Status> {
        let refuse = |why: &str| Err(Status::invalid(&EVENTS, event.text("metadata.name"), why));
        if let Some(field) = REQUIRED.iter().find(|field| event.text(field).is_empty()) {
            return refuse(&format!("{field}: Required value"));
        }
        if event.text("note").len() > MAX_NOTE_BYTES {
            return refuse(&format!("message: can have at most {MAX_NOTE_BYTES} characters"));
        }
        let mut core = event.clone();
        for (ours, theirs) in RENAMED {
            let value = core.unset(ours);
            core.set_some(theirs, value);
        }
        event.set("metadata", self.create(&EVENTS, namespace, core, None)?.json().at("metadata").clone());
        Ok(Reply::Json(StatusCode::CREATED, event.to_string()))
    }
}
