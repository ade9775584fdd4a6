//! What an object asks for and what it says, read from its JSON.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::Value;
use slicekeeper_api::names::REBUILD_AT_ANNOTATION;
use slicekeeper_api::{Kind, names};
use slicekeeper_sandbox::emulator::Json;

use super::cloud::{GPUS_PER_VM, chips_in};
use crate::api_server;
use crate::explore::scenario::CHIPS_PER_VM;

pub(crate) struct Object {
    stored: Arc<api_server::Object>,
    pub(crate) replicas: u32,
    /// The chips of one slice or node.
    pub(crate) chips: u32,
    /// The chips that a replica must have, and those that it may have. They differ only for a pool.
    pub(crate) least: u32,
    pub(crate) most: u32,
    pub(crate) reservation: Option<String>,
    pub(crate) priority: i64,
}

impl Object {
    pub(super) fn read(kind: Kind, stored: Arc<api_server::Object>) -> Self {
        let spec = stored.json().at("spec");
        let chips = chips_in(spec.text("accelerator"));
        let nodes = |field| spec.count(field).unwrap_or(0) * CHIPS_PER_VM;
        let (replicas, least, most) = match kind {
            Kind::ReservedNodePool => (spec.count("replicas").unwrap_or(1), nodes("minNodes"), nodes("maxNodes")),
            Kind::TpuSlice | Kind::TpuNode => (spec.count("replicas").unwrap_or(1), chips, chips),
            _ => (0, 0, 0),
        };
        let reservation = spec.at("capacity.reservation").as_str().or(spec.at("capacity.reservationRef.name").as_str());
        let (reservation, priority) = (reservation.map(str::to_owned), spec["priority"].as_i64().unwrap_or(0));
        Self { stored, replicas, chips, least, most, reservation, priority }
    }

    pub(crate) fn spec(&self) -> &Value {
        self.stored.json().at("spec")
    }

    pub(crate) fn status(&self) -> &Value {
        self.stored.json().at("status")
    }

    /// `True`, `False`, `Unknown`, or empty where the status lacks the condition.
    pub(crate) fn condition(&self, name: &str) -> &str {
        self.status().items("conditions").iter().find(|it| it["type"] == name).map_or("", |it| it.text("status"))
    }

    pub(crate) fn cause(&self) -> &str {
        self.status().text("pending.cause")
    }

    /// Whether the status describes the latest spec.
    pub(crate) fn is_current(&self) -> bool {
        self.status().at("observedGeneration") == self.stored.json().at("metadata.generation")
    }

    /// It is suspended, or says that it is denied.
    pub(crate) fn is_held_back(&self) -> bool {
        self.is_suspended() || self.cause() == "PolicyDenied"
    }

    pub(crate) fn is_never_repaired(&self) -> bool {
        self.spec().text("repair.policy") == "None"
    }

    /// How long its first choice may wait.
    pub(crate) fn falls_back_after(&self) -> Option<Duration> {
        Some(self.spec().items("fallback").first()?.text("after").parse::<SignedDuration>().ok()?.unsigned_abs())
    }

    pub(crate) fn resource_name(&self) -> Option<String> {
        self.spec()["resourceName"].as_str().map(str::to_owned)
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self.stored.json()["metadata"]["annotations"][name].as_str()
    }

    pub(crate) fn has_record(&self) -> bool {
        self.annotation(names::RECORD_ANNOTATION).is_some()
    }

    pub(crate) fn has_unhandled_rebuild(&self) -> bool {
        self.annotation(REBUILD_AT_ANNOTATION).is_some_and(|value| value != self.status().text("lastHandledRebuildAt"))
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.stored.is_terminating()
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.spec().is_true("suspend")
    }

    /// A calendar request is kept unless the spec says otherwise.
    pub(crate) fn retains(&self) -> bool {
        self.spec()["deletionPolicy"].as_str().map_or(self.spec().has("calendar"), |policy| policy == "Retain")
    }

    /// Google refuses it, however many chips are free.
    pub(crate) fn names_a_missing_network(&self) -> bool {
        self.spec().has("network")
    }

    /// The GPUs that it reserves.
    pub(crate) fn gpus(&self) -> Option<u32> {
        Some(self.spec().count("immediate.vmCount")? * GPUS_PER_VM)
    }

    pub(crate) fn wants(&self, index: u32) -> bool {
        index < self.replicas && !self.is_terminating()
    }
}
