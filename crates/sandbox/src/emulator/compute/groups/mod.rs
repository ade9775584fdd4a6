//! Managed instance groups: their state, and the calls by which GKE keeps a node pool's groups.

pub(super) mod api;
mod engine;
mod events;
mod render;
pub(super) mod rules;

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(super) use self::events::Loss;
use super::instances::{Blueprint, VmStatus};
use super::links::{Scope, id_of, link, name_of, project_of};
use crate::emulator::hardware::{Demand, Refusal, region_of, zones_of};
use crate::emulator::{Error, Json, Result, World};

/// A managed instance group.
#[derive(Clone)]
pub struct Group {
    pub path: String,
    pub(super) id: u64,
    /// What its owner has set.
    resource: Value,
    blueprint: Arc<Blueprint>,
    /// The shape of the slice that its VMs form.
    topology: Option<String>,
    provision_only: bool,
    /// Where its VMs may run, and where they do. They share one zone.
    zones: Vec<String>,
    zone: String,
    members: Vec<Member>,
    slice: Option<Slice>,
    requests: Vec<ResizeRequest>,
    refusal: Option<Refusal>,
    /// Failures to make a VM, the newest first.
    errors: VecDeque<Failure>,
    /// Changes with every attempt to make VMs, which makes older retries void.
    attempt: u64,
}

#[derive(Clone)]
struct Member {
    name: String,
    state: MemberState,
    /// The resize request that it waits in.
    request: Option<String>,
    /// The template that its VM was made from, which a later change of the group's leaves alone.
    template: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MemberState {
    Waiting,
    Vm {
        id: u64,
        status: VmStatus,
    },
    Deleting {
        id: u64,
    },
    /// Its VM is gone, and the group does not replace it.
    Missing,
}

#[derive(Clone)]
struct Slice {
    state: SliceState,
    since: Timestamp,
    error: Option<Error>,
    /// Changes with the state, which makes the steps planned in an earlier one void.
    turn: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum SliceState {
    Activating,
    Active,
    ActiveDegraded,
    Incomplete,
    Reactivating,
    Deactivating,
    Failed,
}

#[derive(Clone)]
struct Failure {
    time: Timestamp,
    member: String,
    error: Error,
}

/// What a resize request does when its VMs cannot all be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    Wait,
    Fail,
}

#[derive(Clone)]
struct ResizeRequest {
    name: String,
    id: u64,
    created: Timestamp,
    count: u32,
    patience: Patience,
    state: RequestState,
    error: Option<Error>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum RequestState {
    Accepted,
    Succeeded,
    Failed,
    Cancelled,
}

impl Group {
    pub fn target_size(&self) -> u32 {
        let kept = self.members.iter().filter(|member| !matches!(member.state, MemberState::Deleting { .. }));
        kept.count().try_into().unwrap_or(u32::MAX)
    }

    /// The names of its running VMs.
    pub fn running(&self) -> impl Iterator<Item = &str> {
        let runs = |member: &&Member| matches!(member.state, MemberState::Vm { status: VmStatus::Running, .. });
        self.members.iter().filter(runs).map(|member| member.name.as_str())
    }

    /// Why the last attempt to make VMs failed, until the next attempt or resize.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    /// Whether it is doing nothing to any of its VMs.
    pub fn is_stable(&self) -> bool {
        self.members.iter().all(|member| member.action() == "NONE")
    }

    /// The path of one of its VMs.
    pub fn vm_path(&self, name: &str) -> String {
        format!("projects/{}/zones/{}/instances/{name}", project_of(&self.path), self.zone)
    }

    fn is_bulk(&self) -> bool {
        self.resource.text("targetSizePolicy.mode") == "BULK"
    }

    fn repairs(&self) -> bool {
        self.resource.text("instanceLifecyclePolicy.defaultActionOnFailure") != "DO_NOTHING"
    }

    fn template(&self) -> &str {
        self.blueprint.managed.as_ref().map_or("", |(template, _)| template)
    }

    /// The paths of the VMs that it has and means to keep.
    fn vms(&self) -> Vec<String> {
        let made = self.members.iter().filter(|member| matches!(member.state, MemberState::Vm { .. }));
        made.map(|member| self.vm_path(&member.name)).collect()
    }

    fn member_mut(&mut self, name: &str) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.name == name)
    }

    pub(super) fn note_status(&mut self, name: &str, new: VmStatus) {
        if let Some(MemberState::Vm { status, .. }) = self.member_mut(name).map(|member| &mut member.state) {
            *status = new;
        }
    }
}

impl Member {
    fn action(&self) -> &'static str {
        match self.state {
            MemberState::Waiting | MemberState::Vm { status: VmStatus::Staging, .. } => "CREATING",
            MemberState::Deleting { .. } => "DELETING",
            MemberState::Vm { .. } | MemberState::Missing => "NONE",
        }
    }
}

/// A group that GKE makes for a node pool.
pub struct GroupSpec {
    pub project: String,
    pub zone: String,
    pub name: String,
    /// The `properties` of its instance template.
    pub properties: Value,
    /// The shape of a multi-host slice, whose VMs are granted all together.
    pub topology: Option<String>,
}

impl World {
    pub fn group(&self, path: &str) -> Option<&Group> {
        self.compute.groups.get(path)
    }

    /// Makes an empty group with a regional template of its own, and returns the group's path.
    pub fn create_group(&mut self, spec: GroupSpec) -> Result<String> {
        let GroupSpec { project, zone, name, properties, topology } = spec;
        let path = format!("projects/{project}/zones/{zone}/instanceGroupManagers/{name}");
        if self.compute.groups.contains(&path) {
            return Err(Error::already_exists(&path));
        }
        Demand::of(&project, &zone, &properties, 1)?;
        let stem = name.strip_suffix("-grp").unwrap_or(&name);
        let template = format!("projects/{project}/regions/{}/instanceTemplates/{stem}", region_of(&zone));
        self.store_template(&template, json!({"properties": properties}));
        let resource = json!({
            "baseInstanceName": stem,
            "instanceTemplate": link(&template),
            "listManagedInstancesResults": "PAGINATED",
        });
        self.store_group(&path, resource);
        self.compute.groups.get_mut(&path).into_iter().for_each(|group| group.topology.clone_from(&topology));
        Ok(path)
    }

    /// Removes at once a group that [`World::create_group`] made, with its VMs and its template.
    pub fn delete_group(&mut self, path: &str) {
        if let Some(group) = self.remove_group(path)
            && self.compute.user_of(group.template()).is_none()
        {
            self.compute.templates.remove(group.template());
        }
    }

    /// Adds a group, or replaces its settings and keeps its VMs.
    fn store_group(&mut self, path: &str, mut resource: Value) {
        let project = project_of(path);
        let previous = self.compute.groups.remove(path);
        if let Some(previous) = &previous {
            self.compute.forget_uses(path, &previous.uses());
            ["id", "creationTimestamp"]
                .into_iter()
                .for_each(|key| resource.set(key, previous.resource.at(key).clone()));
        }
        self.identify(&mut resource, "instanceGroupManager", path);
        let template = self.resolve(project, template_link(&resource));
        let policy = resource.has("resourcePolicies.workloadPolicy").then(|| {
            let policy = self.resolve(project, resource.text("resourcePolicies.workloadPolicy"));
            resource.set("resourcePolicies.workloadPolicy", link(&policy));
            self.compute.policies.get(&policy).map_or(Value::Null, |policy| policy.at("workloadPolicy").clone())
        });
        let zones = match (Scope::of(path), resource.items("distributionPolicy.zones")) {
            (Scope::Zone(zone), _) => vec![zone.to_owned()],
            (scope, []) => zones_of(scope.region()),
            (_, given) => given.iter().map(|zone| name_of(zone.text("zone")).to_owned()).collect(),
        };
        render::add_defaults(&mut resource, path, &template, &zones);
        let mut properties =
            self.compute.templates.get(&template).map_or(json!({}), |one| one.at("properties").clone());
        for (key, value) in resource.at("allInstancesConfig.properties.labels").as_object().into_iter().flatten() {
            crate::emulator::merge(&mut properties, &json!({"labels": {key: value}}));
        }
        let policy = policy.unwrap_or_default();
        let fresh = Group {
            path: path.to_owned(),
            id: id_of(&resource),
            resource,
            blueprint: Arc::new(Blueprint { properties, managed: Some((template, path.to_owned())) }),
            topology: policy.at("acceleratorTopology").as_str().map(str::to_owned),
            provision_only: policy.text("acceleratorTopologyMode") == "PROVISION_ONLY",
            zone: zones.first().cloned().unwrap_or_default(),
            zones,
            members: Vec::new(),
            slice: None,
            requests: Vec::new(),
            refusal: None,
            errors: VecDeque::new(),
            attempt: 0,
        };
        let group = match previous {
            Some(previous) => {
                Group { resource: fresh.resource, blueprint: fresh.blueprint, zones: fresh.zones, ..previous }
            }
            None => fresh,
        };
        self.compute.note_uses(path, &group.uses());
        self.compute.groups.insert(path, group);
    }

    /// Removes a group and its VMs at once.
    pub(super) fn remove_group(&mut self, path: &str) -> Option<Group> {
        let group = self.compute.groups.remove(path)?;
        self.compute.forget_uses(path, &group.uses());
        for member in &group.members {
            if matches!(member.state, MemberState::Vm { .. } | MemberState::Deleting { .. }) {
                self.remove_vm(&group.vm_path(&member.name));
            }
        }
        Some(group)
    }
}

impl Group {
    /// The template and the policy that cannot be deleted while it exists.
    fn uses(&self) -> Vec<String> {
        let policy = self.resource.at("resourcePolicies.workloadPolicy").as_str();
        let policy = policy.map(|policy| super::links::path_in("", policy));
        policy.into_iter().chain([self.template().to_owned()]).collect()
    }
}

/// `versions` overrides `instanceTemplate`.
fn template_link(resource: &Value) -> &str {
    let versioned = resource.items("versions").first().and_then(|version| version.at("instanceTemplate").as_str());
    versioned.unwrap_or(resource.text("instanceTemplate"))
}
