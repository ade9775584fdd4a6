//! What Google changes in a running node. Others may set these too, so only what the spec names, or once named, is ours.

use std::collections::{BTreeMap, BTreeSet};

use slicekeeper_api::TpuNode;
use slicekeeper_wire::tpu::{self, NodeUpdate};
use slicekeeper_wire::{Labels, Secret};

use crate::consumer;
use crate::pass::{Blocker, Halt, Look, Pass};

pub(super) struct Settings {
    pub(super) description: Option<String>,
    pub(super) labels: Labels,
    pub(super) tags: Vec<String>,
    pub(super) external_ip: Option<bool>,
    /// An error, which leaves a running node's metadata alone, while a Secret or ConfigMap cannot be read.
    pub(super) metadata: Result<BTreeMap<String, Secret>, Blocker>,
    /// All that the spec sets: `tags`, `labels.team`.
    pub(super) paths: BTreeSet<String>,
}

impl Settings {
    pub(super) fn resolve(pass: &Pass<TpuNode>, look: &Look) -> Result<Self, Halt> {
        let spec = &pass.object.spec;
        let whole = [
            ("description", spec.description.is_some()),
            ("tags", !spec.tags.is_empty()),
            ("externalIp", spec.external_ip.is_some()),
        ];
        let paths = (whole.into_iter().filter(|(_, set)| *set).map(|(path, _)| path.to_owned()))
            .chain(spec.labels.keys().map(|key| format!("labels.{key}")))
            .chain(spec.metadata.keys().chain(spec.metadata_from.keys()).map(|key| format!("metadata.{key}")));
        Ok(Self {
            description: spec.description.clone(),
            labels: spec.labels.clone(),
            tags: spec.tags.clone(),
            external_ip: spec.external_ip,
            metadata: Halt::tolerate(metadata(pass, look))?,
            paths: paths.collect(),
        })
    }

    /// The change that a node needs, if any. `managed` are the paths that are ours, set now or earlier.
    pub(super) fn update(&self, node: &tpu::TpuNode, managed: &BTreeSet<String>) -> Option<NodeUpdate> {
        let sorted = |tags: &[String]| tags.iter().cloned().collect::<BTreeSet<_>>();
        let (description, external_ip) =
            (self.description.clone().unwrap_or_default(), self.external_ip.unwrap_or(true));
        let update = NodeUpdate {
            description: (managed.contains("description") && description != node.description).then_some(description),
            tags: (managed.contains("tags") && sorted(&self.tags) != sorted(&node.tags)).then(|| self.tags.clone()),
            external_ips: (managed.contains("externalIp") && external_ip != has_external_ip(node))
                .then_some(external_ip),
            labels: merged("labels", &self.labels, &node.labels, managed),
            metadata: self.metadata.as_ref().ok().and_then(|ours| merged("metadata", ours, &node.metadata, managed)),
        };
        (update != NodeUpdate::default()).then_some(update)
    }
}

fn metadata(pass: &Pass<TpuNode>, look: &Look) -> Result<BTreeMap<String, Secret>, Halt> {
    let spec = &pass.object.spec;
    let written = spec.metadata.iter().map(|(key, value)| (key, Ok(value.clone())));
    let read = |(key, source)| (key, consumer::read_value(source, "metadataFrom", &pass.key.namespace, look));
    let all = written.chain(spec.metadata_from.iter().map(read));
    all.map(|(key, value)| Ok((key.clone(), value?.expose().into()))).collect()
}

pub(super) fn network_of(node: &tpu::TpuNode) -> Option<&tpu::NetworkConfig> {
    node.network_config.as_ref().or(node.network_configs.first())
}

pub(super) fn has_external_ip(node: &tpu::TpuNode) -> bool {
    network_of(node).and_then(|network| network.enable_external_ips).unwrap_or_default()
}

/// Google replaces a map whole, so everyone else's entries are sent back with ours. `None` if nothing changes.
fn merged<V: Clone + PartialEq>(
    field: &str,
    ours: &BTreeMap<String, V>,
    live: &BTreeMap<String, V>,
    managed: &BTreeSet<String>,
) -> Option<BTreeMap<String, V>> {
    let mut all = live.clone();
    all.retain(|key, _| !managed.contains(&format!("{field}.{key}")));
    all.extend(ours.clone());
    (all != *live).then_some(all)
}
