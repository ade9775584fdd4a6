//! The networks that nodes attach to, and the address ranges that they may use.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{bad_field, bad_request};
use crate::emulator::hardware::region_of;
use crate::emulator::{Json, Result, World};

/// A VPC network, as far as the Cloud TPU API looks at it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct TpuNetwork {
    pub name: String,
    /// Whether it is peered with Service Networking.
    pub peered: bool,
    /// The ranges of its subnetworks, such as `10.128.0.0/9`.
    pub ranges: Vec<String>,
}

/// A range of addresses: its first address and the length of its prefix.
#[derive(Clone, Copy)]
pub(super) struct Range(u32, u32);

impl Range {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (address, length) = text.split_once('/')?;
        Some(Self(address.parse::<Ipv4Addr>().ok()?.into(), length.parse().ok().filter(|it| (1..=32).contains(it))?))
    }

    fn overlaps(self, other: Self) -> bool {
        (self.0 ^ other.0).leading_zeros() >= self.1.min(other.1)
    }

    pub(super) fn address(self, index: u32) -> String {
        Ipv4Addr::from(self.0.wrapping_add(index)).to_string()
    }
}

/// Writes a node's network and subnetwork out in full.
pub(super) fn expand(node: &mut Value, project: &str, zone: &str) {
    let region = region_of(zone);
    for (field, collection) in
        [("network", "global/networks".to_owned()), ("subnetwork", format!("regions/{region}/subnetworks"))]
    {
        let field = format!("networkConfig.{field}");
        let given = node.at(&field).as_str().unwrap_or("default");
        let full = match given.find("projects/") {
            Some(start) => given.split_at(start).1.to_owned(),
            None => format!("projects/{project}/{collection}/{}", last(given)),
        };
        node.set(&field, full);
    }
}

fn last(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Checks a node whose network is written out in full.
pub(super) fn check(world: &World, node: &Value, project: &str) -> Result<()> {
    let path = node.text("networkConfig.network");
    let name = last(path);
    let known = world.settings.tpu.networks.as_ref().map(|all| all.iter().find(|it| it.name == name));
    let known = known
        .map(|found| found.ok_or_else(|| bad_field("Network", name, "requested resource not found")))
        .transpose()?;
    let block = node.text("cidrBlock");
    if node.is_true("useServiceNetworking") {
        if !block.is_empty() {
            return Err(bad_field("CidrBlock", block, "it must be empty when UseServiceNetworking is set"));
        }
        if known.is_some_and(|network| !network.peered) {
            return Err(bad_request(format!(
                "The network \"{name}\" is not peered with Service Networking; create a private services connection first"
            )));
        }
    }
    if block.is_empty() {
        return Ok(());
    }
    let range = Range::parse(block).filter(|Range(first, length)| *length == 29 && first % 8 == 0);
    let range = range.ok_or_else(|| bad_field("CidrBlock", block, "it must be a /29 block"))?;
    let clashes = |other: &str| Range::parse(other).is_some_and(|other| other.overlaps(range));
    if let Some(subnet) = known.into_iter().flat_map(|network| &network.ranges).find(|subnet| clashes(subnet)) {
        return Err(bad_field(
            "CidrBlock",
            block,
            format!("it overlaps with the subnetwork range {subnet} of network \"{name}\""),
        ));
    }
    let mut neighbours = world.tpu.nodes.in_location(project, "-").into_iter().map(|it| &it.json);
    let owns_block =
        |other: &Value| other.text("cidrBlock").ends_with("/29") && other.text("networkConfig.network") == path;
    match neighbours.find(|other| owns_block(other) && clashes(other.text("cidrBlock"))) {
        Some(other) => Err(bad_field(
            "CidrBlock",
            block,
            format!("it overlaps with the range of node \"{}\"", last(other.text("name"))),
        )),
        None => Ok(()),
    }
}
