//! The three versions of the API. Resources are stored as v2alpha1 has them, with the two fields that only v1 has.

use serde_json::{Value, json};

use crate::emulator::{Error, Json, Request, Result};

const V1_ONLY: [&str; 2] = ["tensorflowVersion", "useServiceNetworking"];
const V1_NODE: [&str; 15] = [
    "acceleratorType",
    "apiVersion",
    "cidrBlock",
    "createTime",
    "description",
    "health",
    "healthDescription",
    "labels",
    "name",
    "networkEndpoints",
    "schedulingConfig",
    "state",
    "symptoms",
    "tensorflowVersion",
    "useServiceNetworking",
];
const ALPHA_NODE: [&str; 7] = [
    "autocheckpointEnabled",
    "bootDiskConfig.diskSizeGb",
    "bootDiskConfig.enableConfidentialCompute",
    "bootDiskConfig.sourceImage",
    "schedulingConfig.provisioningModel",
    "schedulingConfig.reservationName",
    "schedulingConfig.terminationTimestamp",
];
const ALPHA_QUEUED: [&str; 4] = ["bestEffort", "guaranteed.reserved", "provisioningModel", "runDuration"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    V1,
    V2,
    V2Alpha1,
}

impl Version {
    pub(super) fn of(request: &Request) -> Self {
        match request.prefix {
            "/v1/" => Self::V1,
            "/v2/" => Self::V2,
            _ => Self::V2Alpha1,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::V1 => "v1",
            Self::V2 => "v2",
            Self::V2Alpha1 => "v2alpha1",
        }
    }

    /// A stored node as this version shows it.
    pub(super) fn node(self, stored: &Value) -> Value {
        let mut node = stored.clone();
        if self != Self::V2 && node.text("apiVersion") == "V2" {
            node.set("apiVersion", "V2_ALPHA1");
        }
        if self != Self::V2Alpha1 {
            unset_all(&mut node, &ALPHA_NODE);
        }
        if self != Self::V1 {
            unset_all(&mut node, &V1_ONLY);
            return node;
        }
        if let Some(members) = node.as_object_mut() {
            members.retain(|key, _| V1_NODE.contains(&key.as_str()));
        }
        node.unset("schedulingConfig.spot");
        node.each("networkEndpoints", |_, endpoint| drop(endpoint.unset("accessConfig")));
        node.set_some("network", stored.at("networkConfig.network").as_str());
        node.set_some("serviceAccount", stored.at("serviceAccount.email").as_str());
        if let Some(first) = stored.items("networkEndpoints").first() {
            node.set("ipAddress", first.text("ipAddress"));
            node.set("port", first.at("port").to_string());
        }
        node
    }

    /// A node that was sent in this version, as it is stored.
    pub(super) fn read_node(self, given: &Value) -> Result<Value> {
        let mut node = given.clone();
        if self != Self::V2Alpha1 {
            refuse(&node, &ALPHA_NODE)?;
        }
        if self == Self::V1 {
            let known = |key: &&String| V1_NODE.contains(&key.as_str()) || *key == "network";
            let unknown = given.as_object().into_iter().flat_map(|members| members.keys()).find(|key| !known(key));
            unknown.map_or(Ok(()), |key| Err(Error::unknown_field(key)))?;
            refuse(&node, &["schedulingConfig.spot"])?;
            let network = node.unset("network");
            node.set_some("networkConfig.network", network);
        } else {
            refuse(&node, &V1_ONLY)?;
            refuse(&node, &["network"])?;
        }
        node.set("apiVersion", self.name().replace("alpha", "_alpha").to_uppercase());
        Ok(node)
    }

    pub(super) fn queued(self, stored: &Value) -> Value {
        let mut queued = stored.clone();
        queued.each("tpu.nodeSpec", |_, spec| {
            spec.set("node", self.node(spec.at("node")));
            if self == Self::V2 {
                spec.unset("multiNodeParams.workloadType");
                let several = spec.unset("multiNodeParams");
                spec.set_some("multisliceParams", several);
            }
        });
        if self == Self::V2 {
            unset_all(&mut queued, &ALPHA_QUEUED);
        }
        queued
    }

    pub(super) fn read_queued(self, given: &Value) -> Result<Value> {
        if self == Self::V2 {
            refuse(given, &ALPHA_QUEUED)?;
        }
        let read = |given: &Value| {
            refuse(given, &[if self == Self::V2 { "multiNodeParams" } else { "multisliceParams" }])?;
            let mut spec = given.clone();
            let several = spec.unset("multisliceParams");
            spec.set_some("multiNodeParams", several);
            spec.set("node", self.read_node(given.at("node"))?);
            Ok(spec)
        };
        let mut queued = given.clone();
        queued.set("tpu.nodeSpec", json!(given.items("tpu.nodeSpec").iter().map(read).collect::<Result<Vec<_>>>()?));
        Ok(queued)
    }
}

fn unset_all(value: &mut Value, fields: &[&str]) {
    fields.iter().for_each(|field| drop(value.unset(field)));
}

fn refuse(given: &Value, fields: &[&str]) -> Result<()> {
    fields.iter().find(|field| given.has(field)).map_or(Ok(()), |field| Err(Error::unknown_field(field)))
}
