//! Resource policies, of which only workload policies have an effect.

use serde_json::Value;

use crate::emulator::hardware::topology_chips;
use crate::emulator::{Error, Json, Result, World};

pub(super) fn check(policy: &Value) -> Result<()> {
    let Some(topology) = policy.at("workloadPolicy.acceleratorTopology").as_str() else { return Ok(()) };
    let refuse = |why| Err(Error::invalid("resource.workloadPolicy.acceleratorTopology", topology, why));
    if topology_chips(topology).is_none() {
        refuse("The accelerator topology is not supported.")
    } else if policy.text("workloadPolicy.type") != "HIGH_THROUGHPUT" {
        refuse("An accelerator topology requires the type HIGH_THROUGHPUT.")
    } else if policy.has("workloadPolicy.maxTopologyDistance") {
        refuse("Only one of acceleratorTopology and maxTopologyDistance can be specified.")
    } else {
        Ok(())
    }
}

pub(super) fn make(world: &mut World, path: &str, policy: Value) -> Result<()> {
    store(world, path, policy);
    Ok(())
}

pub(super) fn store(world: &mut World, path: &str, mut policy: Value) {
    world.identify(&mut policy, "resourcePolicy", path);
    policy.fill("status", "READY");
    world.compute.policies.insert(path, policy);
}
