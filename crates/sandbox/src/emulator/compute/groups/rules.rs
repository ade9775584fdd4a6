//! What Google refuses of a managed instance group, above all of one that forms a TPU slice.

use serde_json::Value;

use super::{Group, MemberState, template_link};
use crate::emulator::compute::kinds::{Kind, not_ready};
use crate::emulator::compute::links::{Scope, check_name, name_of, project_of};
use crate::emulator::hardware::{MachineType, Provisioning, TpuFamily, region_of, topology_chips};
use crate::emulator::{Error, Json, Result, Rpc, World};

/// The resource that a group links to, which must be ready and, unless it is global, in the group's region.
fn linked(world: &mut World, group: &str, kind: Kind, field: &str, link: &str) -> Result<Value> {
    let path = world.resolve(project_of(group), link);
    if Kind::of(&path) != Some(kind) {
        return Err(Error::invalid(field, link, "The URL is malformed."));
    }
    world.compute.check_ready(kind, &path)?;
    if ![Scope::of(group).region(), ""].contains(&Scope::of(&path).region()) {
        return Err(Error::invalid(field, link, "It must be in the same region as the instance group manager."));
    }
    Ok(world.compute.shelf(kind).json(&path).unwrap_or_default())
}

pub(crate) fn check_new(world: &mut World, path: &str, group: &Value) -> Result<()> {
    group.count("targetSize").ok_or_else(|| Error::required("resource.targetSize"))?;
    check_settings(world, path, group)
}

pub(super) fn check_settings(world: &mut World, path: &str, group: &Value) -> Result<()> {
    let refuse = |field: &str, why: &str| Err(Error::invalid(&format!("resource.{field}"), group.text(field), why));
    if template_link(group).is_empty() {
        return Err(Error::required("resource.instanceTemplate"));
    }
    if group.has("baseInstanceName") {
        check_name("resource.baseInstanceName", group.text("baseInstanceName").trim_end_matches('-'), 58)?;
    }
    let template = linked(world, path, Kind::Template, "resource.instanceTemplate", template_link(group))?;
    let properties = template.at("properties");
    let policy = match group.at("resourcePolicies.workloadPolicy").as_str() {
        Some(link) => linked(world, path, Kind::Policy, "resource.resourcePolicies.workloadPolicy", link)?,
        None => Value::Null,
    };
    let machine = MachineType::named(properties.text("machineType"));
    let tpu = machine.as_ref().filter(|machine| machine.is_tpu());
    let slice = tpu.is_some() && policy.has("workloadPolicy.acceleratorTopology");
    let bulk = group.text("targetSizePolicy.mode") == "BULK";
    let model = Provisioning::of(properties);
    let repairs = group.text("instanceLifecyclePolicy.defaultActionOnFailure") != "DO_NOTHING";
    if tpu.and_then(|tpu| TpuFamily::named(&tpu.family)).is_some_and(|family| !family.on_compute) {
        return refuse("instanceTemplate", "The machine type is not supported in managed instance groups.");
    }
    if bulk && tpu.is_none() {
        return refuse("targetSizePolicy.mode", "Bulk mode is supported only for TPU machine types.");
    }
    if slice && !bulk {
        return refuse("targetSizePolicy.mode", "An accelerator topology requires the BULK target size policy.");
    }
    if (slice || model == Provisioning::FlexStart) && repairs {
        return refuse("instanceLifecyclePolicy.defaultActionOnFailure", "The default action must be DO_NOTHING.");
    }
    if slice && model != Provisioning::Spot && !properties.is_true("scheduling.automaticRestart") {
        return refuse("instanceTemplate", "Automatic restart must be enabled for a multi-host TPU slice.");
    }
    let Scope::Region(region) = Scope::of(path) else { return Ok(()) };
    if group.items("distributionPolicy.zones").iter().any(|zone| region_of(name_of(zone.text("zone"))) != region) {
        return refuse("distributionPolicy.zones", "All zones must be in the region of the instance group manager.");
    }
    let single_zone = group.text("distributionPolicy.targetShape") == "ANY_SINGLE_ZONE";
    if tpu.is_some() && !single_zone {
        return refuse("distributionPolicy.targetShape", "The target shape must be ANY_SINGLE_ZONE.");
    }
    if single_zone && group.text("updatePolicy.instanceRedistributionType") != "NONE" {
        return refuse("updatePolicy.instanceRedistributionType", "Proactive redistribution requires the shape EVEN.");
    }
    Ok(())
}

impl Group {
    /// Whether its size can be changed to `size` now. This much is refused before an operation starts.
    pub(super) fn check_resize(&self, size: u32) -> Result<()> {
        let current = self.target_size();
        let refuse = |why| Err(Error::invalid("size", size, why));
        if !self.is_bulk() || size == 0 || size == current {
            Ok(())
        } else if size > current && current > 0 {
            refuse("A group in bulk mode can be increased only from size 0.")
        } else if size > current && !self.members.is_empty() {
            Err(not_ready(&self.path))
        } else if self.members.iter().any(|member| member.state == MemberState::Waiting) {
            refuse("While a bulk operation is in progress, the group can be decreased only to size 0.")
        } else {
            Ok(())
        }
    }

    /// Whether so many VMs make up its slice. Google finds this out only in the operation.
    pub(super) fn check_slice(&self, size: u32) -> Result<()> {
        let machine = MachineType::named(self.blueprint.properties.text("machineType")).filter(MachineType::is_tpu);
        let (Some(topology), Some(machine)) = (&self.topology, machine) else { return Ok(()) };
        let chips = topology_chips(topology).unwrap_or(0);
        let vms = chips / machine.tpu_chips;
        let known = TpuFamily::named(&machine.family);
        if vms == 0 || known.is_some_and(|family| !family.forms(topology) || vms > 1 && machine.tpu_chips != 4) {
            Err(Error::new(Rpc::FailedPrecondition, "Unsupported TPU configuration"))
        } else if size != 0 && size != vms {
            let why = format!("Target size should be {vms} for given accelerator topology but was {size}.");
            Err(Error::invalid("operation", "", why))
        } else {
            Ok(())
        }
    }

    /// Refuses what a multi-host slice does not allow.
    pub(super) fn check_not_slice(&self, what: &str) -> Result<()> {
        if self.is_bulk() && self.topology.is_some() {
            return Err(Error::bad_request(format!(
                "{what} is not supported for a group with an accelerator topology."
            )));
        }
        Ok(())
    }
}
