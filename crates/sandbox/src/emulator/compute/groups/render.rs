//! A group, its members, its errors and its resize requests as Google's JSON.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{Failure, Group, Member, MemberState, RequestState, ResizeRequest};
use crate::emulator::compute::links::{Scope, link, locate, name_of, project_of, stamp};
use crate::emulator::hardware::Shortage;
use crate::emulator::projects::digest;
use crate::emulator::{Error, Json, Render};

const ACTIONS: &str = "abandoning creating creatingWithoutRetries deleting none recreating refreshing restarting \
                       resuming starting stopping suspending verifying";

/// Rewrites links and adds what Google adds to a new group.
pub(super) fn add_defaults(resource: &mut Value, path: &str, template: &str, zones: &[String]) {
    for derived in ["status", "currentActions", "targetSize", "fingerprint"] {
        resource.unset(derived);
    }
    resource.set("instanceTemplate", link(template));
    resource.set("versions", json!([{"instanceTemplate": link(template), "targetSize": {}}]));
    resource.set("instanceGroup", link(&path.replacen("/instanceGroupManagers/", "/instanceGroups/", 1)));
    let name = name_of(path);
    resource.fill("baseInstanceName", name.get(..58).unwrap_or(name));
    resource.fill("targetSizePolicy.mode", "INDIVIDUAL");
    resource.fill("listManagedInstancesResults", "PAGELESS");
    resource.fill("instanceLifecyclePolicy.defaultActionOnFailure", "REPAIR");
    resource.fill("instanceLifecyclePolicy.forceUpdateOnRepair", "NO");
    resource.fill("updatePolicy.type", "OPPORTUNISTIC");
    resource.fill("updatePolicy.minimalAction", "REPLACE");
    resource.fill("targetStoppedSize", 0);
    resource.fill("targetSuspendedSize", 0);
    if let Scope::Region(_) = Scope::of(path) {
        let zones = zones.iter().map(|zone| json!({"zone": link(&Scope::Zone(zone).path(project_of(path)))}));
        resource.set("distributionPolicy.zones", zones.collect::<Value>());
        resource.fill("distributionPolicy.targetShape", "EVEN");
        resource.fill("updatePolicy.instanceRedistributionType", "PROACTIVE");
    }
    resource.set("fingerprint", format!("{:011x}=", digest(&resource.to_string()) >> 20));
}

impl Render for Group {
    fn render(&self) -> Cow<'_, Value> {
        let mut group = self.resource.clone();
        let size = self.target_size();
        group.set("targetSize", size);
        group.each("versions", |_, version| version.set("targetSize.calculated", size));
        let mut actions: Value = ACTIONS.split(' ').map(|action| (action, 0)).collect();
        let mut statuses = json!({});
        for member in &self.members {
            add_one(&mut actions, member.action());
            add_one(&mut statuses, self.status_of(member).as_str().unwrap_or("nonExistent"));
        }
        let mut status = json!({
            "isStable": self.is_stable(),
            "versionTarget": {"isReached": self.members.iter().all(|member| self.template_of(member) == self.template())},
            "allInstancesConfig": {"effective": true},
            "stateful": {"hasStatefulConfig": false, "perInstanceConfigs": {"allEffective": true}},
        });
        status.set("currentInstanceStatuses", statuses);
        status.set_some("bulkInstanceOperation", self.is_bulk().then(|| self.bulk_operation()));
        status.set_some("appliedAcceleratorTopologies", self.applied_topology().map(|applied| vec![applied]));
        group.set("currentActions", actions);
        group.set("status", status);
        Cow::Owned(group)
    }
}

/// Counts one more under an enum value's name.
fn add_one(counts: &mut Value, name: &str) {
    let key = if name.contains(char::is_lowercase) { name.to_owned() } else { name.to_lowercase() };
    counts.set(&key, counts.count(&key).unwrap_or(0) + 1);
}

impl Group {
    fn template_of<'a>(&'a self, member: &'a Member) -> &'a str {
        member.template.as_deref().unwrap_or(self.template())
    }

    fn status_of(&self, member: &Member) -> Value {
        match member.state {
            MemberState::Waiting if self.is_bulk() => json!("PENDING"),
            MemberState::Waiting | MemberState::Missing => Value::Null,
            MemberState::Vm { status, .. } => json!(status),
            MemberState::Deleting { .. } => json!("STOPPING"),
        }
    }

    fn bulk_operation(&self) -> Value {
        let mut operation = json!({"inProgress": self.members.iter().any(|member| member.action() == "CREATING")});
        if let Some(refusal) = &self.refusal {
            let mut error = refusal.error.clone();
            if refusal.shortage == Shortage::Stock {
                error.message = "Waiting for resources. Currently there are not enough resources available to fulfill \
                                 the request."
                    .into();
            }
            operation.set("lastProgressCheck.error", error.compute_errors());
            operation.set_some("lastProgressCheck.timestamp", self.errors.front().map(|last| stamp(last.time)));
        }
        operation
    }

    fn applied_topology(&self) -> Option<Value> {
        let slice = self.slice.as_ref().filter(|_| self.resource.has("resourcePolicies") && !self.provision_only)?;
        let mut applied = json!({"acceleratorTopology": self.topology, "state": slice.state});
        applied.set("stateDetails.timestamp", stamp(slice.since));
        applied.set_some("stateDetails.error", slice.error.as_ref().map(Error::compute_errors));
        Some(applied)
    }

    pub(super) fn managed_instance(&self, member: &Member) -> Value {
        let mut instance = json!({
            "name": member.name,
            "instance": link(&self.vm_path(&member.name)),
            "currentAction": member.action(),
            "version": {"instanceTemplate": link(self.template_of(member))},
        });
        instance.set_some("instanceStatus", self.status_of(member).as_str());
        match (member.state, &self.refusal) {
            (MemberState::Vm { id, .. } | MemberState::Deleting { id }, _) => instance.set("id", id.to_string()),
            (MemberState::Waiting, Some(refusal)) if member.request.is_none() => {
                instance.set("lastAttempt.errors", member.creation_error(&refusal.error).compute_errors());
            }
            _ => {}
        }
        instance
    }

    pub(super) fn listed_error(&self, failure: &Failure) -> Value {
        json!({
            "error": {"code": failure.error.code, "message": failure.error.message},
            "timestamp": stamp(failure.time),
            "instanceActionDetails": {
                "action": "CREATING",
                "instance": link(&self.vm_path(&failure.member)),
                "version": {"instanceTemplate": link(self.template())},
            },
        })
    }

    pub(super) fn resize_request(&self, request: &ResizeRequest) -> Value {
        let mut shown = json!({
            "id": request.id.to_string(),
            "creationTimestamp": stamp(request.created),
            "resizeBy": request.count,
            "state": request.state,
            "status": {},
        });
        locate(
            &mut shown,
            "instanceGroupManagerResizeRequest",
            &format!("{}/resizeRequests/{}", self.path, request.name),
        );
        let place = if request.state == RequestState::Failed { "status.error" } else { "status.lastAttempt.error" };
        shown.set_some(place, request.error.as_ref().map(Error::compute_errors));
        shown
    }
}
