//! Long-running operations of the three APIs, in one form.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::gke::StatusCondition;
use crate::{Api, ApiError, Collection, ErrorList, Int64, ResourceId, ResourceKind, RpcStatus, last_segment};

/// Work that Google has accepted. It can still fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// With `id`, how to poll it.
    pub api: Api,
    pub id: ResourceId,
    pub done: bool,
    /// Why it failed, once it is done.
    pub error: Option<ApiError>,
    pub target: Option<ResourceId>,
    /// Which incarnation of the target it acted on. Compute only.
    pub target_id: Option<Int64>,
    /// The `requestId` of the write that started it. Compute only.
    pub client_operation_id: Option<String>,
    /// In the API's own words: `insert`, `CREATE_NODE_POOL`, `create`.
    pub operation_type: String,
    pub started: Option<Timestamp>,
}

/// The fields of all three APIs' operations, which clash only in `error`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reply {
    name: String,
    self_link: String,
    status: String,
    done: bool,
    error: Option<Value>,
    http_error_status_code: Option<u16>,
    http_error_message: String,
    status_message: String,
    cluster_conditions: Vec<StatusCondition>,
    nodepool_conditions: Vec<StatusCondition>,
    operation_type: String,
    target_link: String,
    target_id: Option<Int64>,
    client_operation_id: Option<String>,
    insert_time: String,
    start_time: String,
    metadata: Value,
}

impl Operation {
    /// An operation that is still running.
    pub fn new(api: Api, id: ResourceId) -> Self {
        Self {
            api,
            id,
            done: false,
            error: None,
            target: None,
            target_id: None,
            client_operation_id: None,
            operation_type: String::new(),
            started: None,
        }
    }

    /// Reads an operation that `api` returned for a call on something in the collection `near`.
    pub fn parse(api: Api, near: &Collection, json: Value) -> serde_json::Result<Self> {
        let reply: Reply = serde_json::from_value(json)?;
        if reply.name.is_empty() {
            return Err(serde::de::Error::missing_field("name"));
        }
        // The project stays as it was asked for, since links may spell it as a number.
        let link = ResourceId::from_link(&reply.self_link).or_else(|| ResourceId::from_link(&reply.name));
        let scope = link.as_ref().map_or(near.scope(), ResourceId::scope);
        let done = reply.done || reply.status == "DONE";
        let either = |own: &str, key: &str| reply.metadata[key].as_str().unwrap_or(own).to_owned();
        let started = if reply.insert_time.is_empty() { &reply.start_time } else { &reply.insert_time };
        Ok(Self {
            api,
            id: Collection::of(ResourceKind::Operation, near.project(), scope).id(last_segment(&reply.name)),
            done,
            error: if done { reply.failure(api)? } else { None },
            target: ResourceId::from_link(&either(&reply.target_link, "target")),
            operation_type: either(&reply.operation_type, "verb"),
            started: either(started, "createTime").parse().ok(),
            target_id: reply.target_id,
            client_operation_id: reply.client_operation_id,
        })
    }
}

impl Reply {
    fn failure(&self, api: Api) -> serde_json::Result<Option<ApiError>> {
        if api == Api::Compute {
            let errors = self.error.as_ref().map(ErrorList::deserialize).transpose()?.unwrap_or_default();
            let http_status = self.http_error_status_code.filter(|status| *status >= 400);
            let failed = self.error.is_some() || http_status.is_some();
            let unexplained = || ApiError::new(format!("the operation failed {}", self.http_error_message).trim_end());
            let error = errors.api_error().or_else(|| failed.then(unexplained));
            return Ok(error.map(|error| ApiError { http_status, ..error }));
        }
        let status = self.error.as_ref().map(RpcStatus::deserialize).transpose()?;
        let error = status.filter(|status| status.code != 0 || !status.message.is_empty()).map(|it| it.api_error());
        // Before it had `error`, GKE reported a failure by `statusMessage` alone.
        let error = error.or_else(|| Some(ApiError::new(&self.status_message)).filter(|it| !it.message.is_empty()));
        let conditions =
            self.nodepool_conditions.iter().chain(&self.cluster_conditions).map(StatusCondition::api_error);
        Ok(error.and_then(|error| ApiError::several(std::iter::once(error).chain(conditions))))
    }
}
