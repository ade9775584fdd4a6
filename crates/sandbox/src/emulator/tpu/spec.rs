//! A node as it is asked for, directly or in a queued resource: what is refused and what is filled in.

use serde_json::{Value, json};

use super::catalog::{self, Accelerator};
use super::{bad_field, bad_request, network, place};
use crate::emulator::json::drop_defaults;
use crate::emulator::names::{is_name, require_labels};
use crate::emulator::{Json, Result, World, projects};

const MAX_DESCRIPTION: usize = 512;
const OUTPUT_ONLY: [&str; 6] = ["createTime", "health", "id", "name", "networkEndpoints", "state"];

pub(super) fn check_id(field: &str, id: &str) -> Result<()> {
    if is_name(id, 63) { Ok(()) } else { Err(bad_field(field, id, "it must match [a-z]([-a-z0-9]{0,61}[a-z0-9])?")) }
}

/// Checks a node that is asked for under `parent`, and fills in its defaults.
pub(super) fn admit(world: &World, parent: &str, given: &Value) -> Result<(Value, Accelerator)> {
    let mut node = given.clone();
    OUTPUT_ONLY.iter().for_each(|field| drop(node.unset(field)));
    drop_defaults(&mut node);
    if node.has("acceleratorType") && node.has("acceleratorConfig") {
        return Err(bad_request("Only one of AcceleratorType and AcceleratorConfig can be set"));
    }
    let (field, version, offered) = match node.text("apiVersion") {
        "V1" => ("TensorflowVersion", node.text("tensorflowVersion"), catalog::tensorflow_versions()),
        _ => ("RuntimeVersion", node.text("runtimeVersion"), catalog::runtime_versions(world)),
    };
    if !offered.iter().any(|it| it == version) {
        return Err(bad_field(field, version, "requested resource not found"));
    }
    check_editable(&node)?;
    let accelerator = complete(&mut node, parent)?;
    if node.text("apiVersion") == "V1" && !["v2", "v3"].contains(&accelerator.generation.name) {
        return Err(bad_field("AcceleratorType", &accelerator.name(), "it is offered only as a TPU VM"));
    }
    network::check(world, &node, place(parent).0)?;
    Ok((node, accelerator))
}

/// The rules for the fields that a patch can change.
pub(super) fn check_editable(node: &Value) -> Result<()> {
    if node.text("description").chars().count() > MAX_DESCRIPTION {
        return Err(bad_request(format!(
            "The field \"Description\" cannot be longer than {MAX_DESCRIPTION} characters"
        )));
    }
    require_labels(node.at("labels"), "Labels").map_err(bad_request)
}

pub(super) fn complete(node: &mut Value, parent: &str) -> Result<Accelerator> {
    let (accelerator, (project, zone)) = (Accelerator::of(node)?, place(parent));
    node.set("acceleratorType", accelerator.name());
    node.set("acceleratorConfig", accelerator.config());
    node.fill("schedulingConfig", json!({}));
    node.fill("shieldedInstanceConfig", json!({}));
    network::expand(node, project, zone);
    let number = projects::number(project);
    if let Some(version) = node.at("tensorflowVersion").as_str().map(str::to_owned) {
        node.fill("runtimeVersion", version);
        node.fill("serviceAccount.email", format!("service-{number}@cloud-tpu.iam.gserviceaccount.com"));
    }
    node.fill("serviceAccount.email", format!("{number}-compute@developer.gserviceaccount.com"));
    let scopes =
        ["devstorage.read_write", "logging.write", "service.management", "servicecontrol", "cloud-platform", "pubsub"];
    node.fill("serviceAccount.scope", json!(scopes.map(|scope| format!("https://www.googleapis.com/auth/{scope}"))));
    Ok(accelerator)
}
