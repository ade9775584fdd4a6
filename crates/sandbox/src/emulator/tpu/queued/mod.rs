//! Queued resources: what a request may say, and its creation and deletion.

mod life;

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub(super) use self::life::{fail, suspend};
use super::capacity::{self, Claim};
use super::operations::{self, Job};
use super::version::Version;
use super::{bad_field, bad_request, error, find, nodes, spec};
use crate::emulator::json::drop_defaults;
use crate::emulator::{Json, Render, Request, Result, Rpc, World};

const MAX_NODES: u32 = 256;
const MAX_FLEX_START: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone)]
pub(super) struct Queued {
    pub(super) json: Value,
    pub(super) claim: Claim,
    /// Tells it from an earlier request of the same name, whose timers may still be set.
    serial: u64,
    /// What each of its nodes will be, and their paths.
    node: Value,
    node_paths: Vec<String>,
    valid_after: Option<Timestamp>,
    valid_until: Option<Timestamp>,
    run_for: Option<SignedDuration>,
}

impl Render for Queued {
    fn render(&self) -> Cow<'_, Value> {
        Cow::Borrowed(&self.json)
    }
}

impl Queued {
    fn new(world: &mut World, path: &str, mut json: Value) -> Result<Self> {
        drop_defaults(&mut json);
        let [node_spec] = json.items("tpu.nodeSpec") else {
            return Err(bad_request("Exactly one NodeSpec is required"));
        };
        let node_paths = node_paths(path, node_spec)?;
        let (mut node, accelerator) = spec::admit(world, path, node_spec.at("node"))?;
        let terms = json!({
            "reservationName": json.at("reservationName"),
            "provisioningModel": json.at("provisioningModel"),
            "reserved": json.at("guaranteed.reserved"),
            "spot": json.has("spot"),
            "preemptible": json.has("bestEffort"),
        });
        let claim = Claim::new(path, accelerator, node_paths.len() as u32, &terms)?;
        // The request, not its node spec, says how the nodes are paid for.
        let reserved = json.has("reservationName") || json.is_true("guaranteed.reserved");
        let spot = json.has("spot") || json.text("provisioningModel") == "SPOT";
        node.set(
            "schedulingConfig",
            json!({"reserved": reserved, "spot": spot, "preemptible": json.has("bestEffort")}),
        );
        node.set("queuedResource", path);
        node.set("multisliceNode", node_paths.len() > 1);
        drop_defaults(&mut node);

        let run_for = duration(&json, "runDuration.maxRunDuration")?;
        let flex_start = json.text("provisioningModel") == "FLEX_START";
        if flex_start && run_for.is_some_and(|it| it > MAX_FLEX_START) {
            return Err(bad_field(
                "MaxRunDuration",
                json.text("runDuration.maxRunDuration"),
                "it must be at most 7 days",
            ));
        }
        let valid_after = deadline(world, &mut json, "validAfter", "validInterval.startTime")?;
        let valid_until = deadline(world, &mut json, "validUntil", "validInterval.endTime")?;
        json.each("tpu.nodeSpec", |_, it| {
            it.set("node.queuedResource", path);
            it.unset("node.apiVersion");
        });
        json.set("name", path);
        json.fill("createTime", json!(world.now()));
        let run_for = run_for.or(flex_start.then_some(MAX_FLEX_START));
        Ok(Self { json, claim, serial: world.serial(), node, node_paths, valid_after, valid_until, run_for })
    }

    pub(super) fn state(&self) -> &str {
        self.json.text("state.state")
    }
}

fn node_paths(path: &str, node_spec: &Value) -> Result<Vec<String>> {
    let (parent, id) = path.split_once("/queuedResources/").unwrap_or_default();
    let several = node_spec.at("multiNodeParams");
    let ids = match (node_spec.at("nodeId").as_str(), several.count("nodeCount")) {
        (Some(_), _) if !several.is_null() => {
            return Err(bad_request("Only one of NodeId and MultiNodeParams can be set"));
        }
        (node_id, _) if several.is_null() => vec![node_id.unwrap_or(id).to_owned()],
        (_, Some(count @ 2..=MAX_NODES)) => {
            (0..count).map(|index| format!("{}-{index}", several.at("nodeIdPrefix").as_str().unwrap_or(id))).collect()
        }
        (_, count) => {
            return Err(bad_field(
                "NodeCount",
                &count.unwrap_or(0).to_string(),
                format!("it must be from 2 to {MAX_NODES}"),
            ));
        }
    };
    ids.into_iter().map(|id| spec::check_id("NodeId", &id).map(|()| format!("{parent}/nodes/{id}"))).collect()
}

fn duration(json: &Value, field: &str) -> Result<Option<SignedDuration>> {
    let parse = |text: &str| {
        let seconds = text.strip_suffix('s').and_then(|it| it.parse().ok()).filter(|seconds| *seconds > 0.0);
        let duration = seconds.and_then(|seconds| SignedDuration::try_from_secs_f64(seconds).ok());
        duration.ok_or_else(|| bad_field(field, text, "it must be a positive number of seconds that ends with 's'"))
    };
    json.at(field).as_str().map(parse).transpose()
}

/// Reads one end of the time in which the request may start. A duration is stored as the time that it leads to.
fn deadline(world: &World, json: &mut Value, end: &str, in_interval: &str) -> Result<Option<Timestamp>> {
    let (as_time, as_duration) = (format!("queueingPolicy.{end}Time"), format!("queueingPolicy.{end}Duration"));
    if let Some(delay) = duration(json, &as_duration)? {
        json.unset(&as_duration);
        json.set(&as_time, json!(world.time_in(delay)));
    }
    let text = json.at(&as_time).as_str().or(json.at("queueingPolicy").at(in_interval).as_str());
    text.map(|text| text.parse().map_err(|_| bad_field(&as_time, text, "it is not a time"))).transpose()
}

pub(super) fn create(world: &mut World, request: &Request) -> Result<Value> {
    capacity::count_create(world, request.project())?;
    let (version, id) = (Version::of(request), request.param("queuedResourceId").unwrap_or_default());
    spec::check_id("QueuedResourceId", id)?;
    let path = format!("{}/{id}", request.path);
    if world.tpu.queued.contains(&path) {
        return Err(nodes::already_exists(&path));
    }
    let queued = Queued::new(world, &path, version.read_queued(&request.body)?)?;
    if let Some(taken) = queued.node_paths.iter().find(|node| world.tpu.nodes.contains(node)) {
        return Err(nodes::already_exists(taken));
    }
    if let Some(past) = queued.valid_until.filter(|until| *until <= world.now()) {
        return Err(bad_field("ValidUntilTime", &past.to_string(), "it must be in the future"));
    }
    queued.claim.admit(world)?;
    let this = life::Handle::insert(world, &path, queued, "CREATING");
    let job = Job { verb: "create", target: &path, state: "CREATING" };
    Ok(operations::start(world, version, job, move |world, injected| {
        match injected {
            Ok(()) => this.accept(world),
            Err(_) => this.discard(world),
        }
        injected
    }))
}

pub(super) fn delete(world: &mut World, request: &Request) -> Result<Value> {
    let queued = find(&world.tpu.queued, &request.path)?;
    let (before, this) = (queued.state().to_owned(), life::Handle::of(&request.path, queued));
    let allowed = match before.as_str() {
        "ACCEPTED" | "WAITING_FOR_RESOURCES" | "SUSPENDED" | "FAILED" => true,
        "ACTIVE" => request.flag("force"),
        _ => false,
    };
    if !allowed {
        let why = format!(
            "DeleteQueuedResource is not supported when state is {before} \
             (must be one of [ACCEPTED WAITING_FOR_RESOURCES SUSPENDED FAILED])"
        );
        return Err(error(Rpc::FailedPrecondition, why));
    }
    let restore = queued.json.at("state").clone();
    this.enter(world, "DELETING");
    let job = Job { verb: "delete", target: &request.path, state: "DELETING" };
    Ok(operations::start(world, Version::of(request), job, move |world, injected| {
        match injected {
            Ok(()) => this.discard(world),
            Err(_) => this.resume(world, restore),
        }
        injected
    }))
}

/// Stores a request that someone else made. It goes on from the state that it gives, or else is ACTIVE at once.
pub(super) fn put(world: &mut World, path: &str, given: &Value) -> Result<()> {
    let version = if given.items("tpu.nodeSpec").iter().any(|it| it.has("multisliceParams")) {
        Version::V2
    } else {
        Version::V2Alpha1
    };
    let queued = Queued::new(world, path, version.read_queued(given)?)?;
    remove(world, path);
    let this = life::Handle::insert(world, path, queued, "WAITING_FOR_RESOURCES");
    match given.text("state.state") {
        "" | "ACTIVE" => this.activate_now(world),
        _ => this.resume(world, given.at("state").clone()),
    }
    Ok(())
}

pub(super) fn remove(world: &mut World, path: &str) -> bool {
    let this = world.tpu.queued.get(path).map(|queued| life::Handle::of(path, queued));
    this.map(|this| this.discard(world)).is_some()
}
