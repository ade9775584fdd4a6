//! Cloud TPU's long-running operations, and the request ids that make a repeated call harmless.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::version::Version;
use super::{bad_field, place};
use crate::emulator::{Error, Json, Request, Result, Store, World};

#[derive(Default)]
pub(super) struct Operations {
    pub(super) records: Store<Value>,
    /// By project and request id: the operation's path.
    requests: HashMap<(String, String), String>,
}

/// GKE's names end in a UUID, which has two more hyphens.
pub(super) fn is_ours(name: &str) -> bool {
    name.matches('-').count() == 4
}

/// Runs a write unless its request id has been seen, in which case the first operation is the answer.
pub(super) fn once(
    world: &mut World,
    request: &Request,
    write: fn(&mut World, &Request) -> Result<Value>,
) -> Result<Value> {
    let Some(id) = request.param("requestId") else { return write(world, request) };
    let queued = request.segments().get(4) == Some(&"queuedResources");
    if !queued && (Version::of(request) != Version::V2Alpha1 || request.method == axum::http::Method::PATCH) {
        return Err(Error::unknown_field("requestId"));
    }
    if !uuid::Uuid::parse_str(id).is_ok_and(|id| !id.is_nil()) {
        return Err(bad_field("RequestId", id, "it must be a UUID other than zero"));
    }
    let key = (request.project().to_owned(), id.to_owned());
    let Operations { records, requests } = &world.tpu.operations;
    if let Some(first) = requests.get(&key).and_then(|path| records.json(path)) {
        return Ok(first);
    }
    let operation = write(world, request)?;
    world.tpu.operations.requests.insert(key, operation.text("name").to_owned());
    Ok(operation)
}

/// What an operation does to which resource, and the state that the resource has meanwhile.
pub(super) struct Job<'a> {
    pub(super) verb: &'static str,
    pub(super) target: &'a str,
    pub(super) state: &'static str,
}

/// Starts an operation. `work` always runs: it is handed an injected failure, so that it can undo the call.
pub(super) fn start(
    world: &mut World,
    version: Version,
    Job { verb, target, state }: Job<'_>,
    work: impl FnOnce(&mut World, Result<()>) -> Result<()> + Send + 'static,
) -> Value {
    let ((project, zone), now) = (place(target), world.now());
    let id = format!("{:013x}-{:08x}-{:08x}", now.as_microsecond(), fastrand::u32(..), fastrand::u32(..));
    let path = format!("projects/{project}/locations/{zone}/operations/operation-{}-{id}", now.as_millisecond());
    let metadata = json!({
        "@type": "type.googleapis.com/google.cloud.common.OperationMetadata",
        "createTime": now,
        "target": target,
        "verb": verb,
        "apiVersion": version.name(),
    });
    let operation = json!({"name": path, "metadata": metadata});
    world.tpu.operations.records.insert(&path, operation.clone());
    let target = target.to_owned();
    world.operate(
        |_| Ok(()),
        move |world, ending| {
            world.once_released(state, move |world| {
                let outcome = work(world, ending.result).map(|()| response(world, version, verb, &target));
                close(world, &path, outcome);
                if ending.forgotten {
                    world.tpu.operations.records.remove(&path);
                }
            });
        },
    );
    operation
}

fn response(world: &World, version: Version, verb: &str, target: &str) -> Value {
    let (mut response, kind) = match (world.tpu.nodes.get(target), world.tpu.queued.get(target)) {
        (Some(node), _) if verb != "delete" => (version.node(&node.json), "Node"),
        (_, Some(queued)) if verb != "delete" => (version.queued(&queued.json), "QueuedResource"),
        _ => return json!({"@type": "type.googleapis.com/google.protobuf.Empty"}),
    };
    // A node's health shows only in a later GET.
    response.unset("health");
    response.set("@type", format!("type.googleapis.com/google.cloud.tpu.{}.{kind}", version.name()));
    response
}

fn close(world: &mut World, path: &str, outcome: Result<Value>) {
    let now = world.now();
    let Some(operation) = world.tpu.operations.records.get_mut(path) else { return };
    operation.set("done", true);
    operation.set("metadata.endTime", json!(now));
    match outcome {
        Ok(response) => operation.set("response", response),
        Err(error) => operation.set("error", error.rpc_status()),
    }
}
