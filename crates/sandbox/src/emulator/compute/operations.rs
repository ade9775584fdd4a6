//! Compute Engine's operations: their records, waiting for them, finding them, and `requestId`.

use std::borrow::Cow;
use std::collections::HashMap;

use axum::http::{Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use uuid::Uuid;

use super::filter::Filter;
use super::kinds::Shelf;
use super::links::{Scope, link, locate, name_of, project_of, stamp};
use super::routes::Call;
use crate::emulator::{Error, Json, Page, Render, Reply, Request, Result, Settings, Store, World};

/// How long a finished operation, and its `requestId`, is remembered.
const RETENTION: SignedDuration = SignedDuration::from_hours(14 * 24);

#[derive(Clone)]
struct Operation {
    path: String,
    id: u64,
    operation_type: &'static str,
    target: String,
    target_id: u64,
    request_id: Option<String>,
    start: Timestamp,
    end: Timestamp,
    result: Option<Result<()>>,
    /// It answers 404, although its `requestId` still counts.
    forgotten: bool,
}

impl Operation {
    /// The fields by which it is found without a scan, with their values.
    fn marks(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        let request = self.request_id.clone().map(|id| ("clientOperationId", id));
        [("targetLink", link(&self.target)), ("targetId", self.target_id.to_string())].into_iter().chain(request)
    }

    fn keys(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        self.marks().map(|(field, value)| (field, name_of(&value).to_owned()))
    }
}

impl Render for Operation {
    fn render(&self) -> Cow<'_, Value> {
        let done = self.result.is_some();
        let mut operation = json!({
            "id": self.id.to_string(),
            "operationType": self.operation_type,
            "status": if done { "DONE" } else { "RUNNING" },
            "progress": if done { 100 } else { 0 },
            "insertTime": stamp(self.start),
            "startTime": stamp(self.start),
        });
        locate(&mut operation, "operation", &self.path);
        self.marks().for_each(|(key, value)| operation.set(key, value));
        operation.set_some("endTime", done.then(|| stamp(self.end)));
        if let Some(Err(error)) = &self.result {
            let words = StatusCode::from_u16(error.status).ok().and_then(|status| status.canonical_reason());
            operation.set("error", error.compute_errors());
            operation.set("httpErrorStatusCode", error.status);
            operation.set_some("httpErrorMessage", words.map(str::to_uppercase));
        }
        Cow::Owned(operation)
    }
}

#[derive(Default)]
pub(super) struct Operations {
    store: Store<Operation>,
    index: HashMap<(&'static str, String), Vec<String>>,
}

impl Operations {
    fn add(&mut self, operation: Operation) {
        operation.keys().for_each(|key| self.index.entry(key).or_default().push(operation.path.clone()));
        self.store.insert(&operation.path.clone(), operation);
    }

    pub(super) fn remove(&mut self, path: &str) {
        for key in self.store.remove(path).iter().flat_map(Operation::keys) {
            let paths = self.index.entry(key.clone()).or_default();
            paths.retain(|known| known != path);
            if paths.is_empty() {
                self.index.remove(&key);
            }
        }
    }

    pub(super) fn forget_finished(&mut self) {
        let finished = |path: &String| self.store.get(path).is_some_and(|operation| operation.result.is_some());
        let paths: Vec<String> = self.store.paths().filter(finished).collect();
        paths.iter().for_each(|path| self.remove(path));
    }

    fn visible(&self, path: &str) -> Option<&Operation> {
        self.store.get(path).filter(|operation| !operation.forgotten)
    }

    fn with(&self, field: &'static str, value: &str) -> impl Iterator<Item = &Operation> {
        self.index.get(&(field, value.to_owned())).into_iter().flatten().filter_map(|path| self.store.get(path))
    }
}

impl Shelf for Operations {
    fn contains(&self, path: &str) -> bool {
        self.visible(path).is_some()
    }

    fn json(&self, path: &str) -> Option<Value> {
        self.visible(path).map(|operation| operation.render().into_owned())
    }

    fn paths(&self) -> Vec<String> {
        self.store.paths().collect()
    }

    fn page(&self, prefix: &str, filter: Option<&Filter>, call: (&Request, &Settings)) -> Result<Page> {
        let fields = ["clientOperationId", "targetId", "targetLink"];
        let key = fields.into_iter().find_map(|field| Some((field, filter?.required_ending(field)?)));
        let mut found = Store::default();
        for operation in key.iter().flat_map(|(field, value)| self.with(field, value)) {
            found.insert(&operation.path, operation.clone());
        }
        let store = if key.is_some() { &found } else { &self.store };
        let collections: Vec<&str> = store.collections(prefix).collect();
        Page::of("items", store, &collections, call, |operation| {
            !operation.forgotten && filter.is_none_or(|filter| filter.accepts(&operation.render()))
        })
    }
}

/// The operation that an earlier write with the same `requestId` started, whatever that write was.
pub(super) fn repeat_of(world: &World, request: &Request) -> Result<Option<Reply>> {
    let Some(id) = request.param("requestId").filter(|_| request.method != Method::GET) else { return Ok(None) };
    if !Uuid::try_parse(id).is_ok_and(|id| !id.is_nil()) {
        return Err(Error::invalid("requestId", id, "Must be a valid UUID, other than the zero UUID."));
    }
    let mut earlier = world.compute.operations.with("clientOperationId", id);
    let earlier = earlier.find(|operation| project_of(&operation.path) == request.project());
    Ok(earlier.map(|operation| operation.render().into_owned().into()))
}

pub(super) fn wait(world: &World, path: &str) -> Result<Reply> {
    let operation = world.compute.operations.visible(path).ok_or_else(|| Error::not_found(path))?;
    let shown = operation.render().into_owned();
    Ok(if operation.result.is_some() { shown.into() } else { Reply::NotYet { until: operation.end, meanwhile: shown } })
}

/// An operation about to start.
pub(super) struct Start<'a> {
    call: Call<'a>,
    operation_type: &'static str,
    target_id: u64,
    duration: Option<SignedDuration>,
    exclusive: bool,
}

impl<'a> Start<'a> {
    pub(super) fn new(call: Call<'a>, operation_type: &'static str, target_id: u64) -> Self {
        Self { call, operation_type, target_id, duration: None, exclusive: false }
    }

    /// No other change of the target can start while it runs.
    pub(super) fn exclusive(self) -> Self {
        Self { exclusive: true, ..self }
    }

    pub(super) fn lasting(self, duration: SignedDuration) -> Self {
        Self { duration: Some(duration), ..self }
    }

    /// Starts it. `work` gets the resource's path when the operation's time is up.
    pub(super) fn run(
        self,
        world: &mut World,
        work: impl FnOnce(&mut World, &str) -> Result<()> + Send + 'static,
    ) -> Reply {
        let Self { call, exclusive, .. } = self;
        let duration = self.duration.unwrap_or(world.settings.operation_time());
        // What lies between the resource and the verb is a part of it, such as a sub-block.
        let part = call.rest.split_last().map_or(&[][..], |(_, part)| part);
        let mut operation =
            world.new_operation(self.operation_type, &[&[call.path], part].concat().join("/"), self.target_id);
        operation.request_id = call.request.param("requestId").map(str::to_owned);
        operation.end = world.time_in(duration);
        let (path, resource, target) = (operation.path.clone(), call.path.to_owned(), call.path.to_owned());
        world.compute.operations.add(operation.clone());
        if exclusive {
            world.compute.busy.insert(resource.clone());
        }
        world.operate_for(
            duration,
            move |world| work(world, &target),
            move |world, ending| {
                if exclusive {
                    world.compute.busy.remove(&resource);
                }
                if let Some(operation) = world.compute.operations.store.get_mut(&path) {
                    operation.result = Some(ending.result);
                    operation.forgotten = ending.forgotten;
                }
                world.after(RETENTION, move |world| world.compute.operations.remove(&path));
            },
        );
        // One that takes no time is done in the first reply. Clients such as OpenTofu would otherwise sleep and poll.
        world.advance(SignedDuration::ZERO);
        world.compute.operations.visible(&operation.path).unwrap_or(&operation).render().into_owned().into()
    }
}

impl World {
    fn new_operation(&mut self, operation_type: &'static str, target: &str, target_id: u64) -> Operation {
        let (id, now) = (self.new_id(), self.now());
        let scope = Scope::of(target).path(project_of(target));
        Operation {
            path: format!("{scope}/operations/operation-{}-{id:016x}", now.as_millisecond()),
            id,
            operation_type,
            target: target.to_owned(),
            target_id,
            request_id: None,
            start: now,
            end: now,
            result: None,
            forgotten: false,
        }
    }

    /// Records something that Google did to a VM of its own accord.
    pub(super) fn record_system_event(&mut self, operation_type: &'static str, target: &str, target_id: u64) {
        let operation = self.new_operation(operation_type, target, target_id);
        self.compute.operations.add(Operation { result: Some(Ok(())), ..operation });
    }
}
