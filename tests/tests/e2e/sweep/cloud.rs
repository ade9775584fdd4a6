//! The emulator's truth: what exists, what was done to it, and whether an object may call itself Ready.

use std::collections::{BTreeMap, HashSet};

use slicekeeper_e2e::{Call, Effect, Value};
use slicekeeper_sandbox::emulator::Controls;

use super::case::steady;

/// What two runs have to agree on in each resource.
const SALIENT: [&str; 13] = [
    "/status",
    "/state",
    "/targetSize",
    "/machineType",
    "/acceleratorType",
    "/labels",
    "/tags",
    "/autoscaling",
    "/config/labels",
    "/config/machineType",
    "/placementPolicy",
    "/specificReservation/count",
    "/shareSettings",
];

/// The collections whose items cost money.
const HARDWARE: [&str; 6] =
    ["instanceGroupManagers", "nodePools", "nodes", "queuedResources", "reservations", "futureReservations"];

/// Resources by path.
#[derive(Clone, Default)]
pub(super) struct Cloud(BTreeMap<String, Value>);

impl Cloud {
    /// All that exists, except what is in `given`.
    pub(super) async fn read(google: &Controls, given: &Self) -> Self {
        let mut resources = BTreeMap::new();
        for path in google.inventory().await.unwrap().into_iter().filter(|path| !given.has(path)) {
            resources.extend(google.get(&path).await.unwrap().map(|resource| (path, resource)));
        }
        Self(resources)
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    /// A sorted line for each resource, without what differs from run to run.
    pub(super) fn picture(&self) -> Vec<String> {
        let line = |(path, resource): (&String, &Value)| {
            let values = SALIENT.iter().filter_map(|field| resource.pointer(field));
            // Compute's `status` objects hold times and ids.
            let values = values.filter(|value| !(value.is_object() && **value == resource["status"]));
            let values = values.map(|value| value["state"].as_str().map_or_else(|| value.to_string(), Into::into));
            values.fold(steady(path), |line, value| format!("{line} {value}"))
        };
        sorted(self.0.iter().map(line))
    }

    /// The resources that `later` has too: the very same ones, and not others of the same name.
    pub(super) fn survivors(&self, later: &Self) -> Vec<String> {
        let is_kept = |(path, old): &(&String, &Value)| {
            later.0.get(*path).is_some_and(|new| ["id", "createTime"].iter().all(|field| old[field] == new[field]))
        };
        sorted(self.0.iter().filter(is_kept).map(|(path, _)| steady(path)))
    }

    /// The resources that are not in `later`, or are others there.
    pub(super) fn lost(&self, later: &Self) -> Vec<String> {
        without(&self.survivors(self), &self.survivors(later))
    }

    /// The paths in a collection, in any zone.
    pub(super) fn paths<'a>(&'a self, collection: &'a str) -> impl Iterator<Item = &'a String> {
        self.0.keys().filter(move |path| collection_of(path) == collection)
    }

    fn items<'a>(&'a self, collection: &'a str) -> impl Iterator<Item = &'a Value> {
        self.paths(collection).map(|path| &self.0[path])
    }

    /// Whether what the object asks for is there and works. An edit that is said to wait need not be.
    pub(super) fn bears_out(&self, object: &Value, status: &Value) -> bool {
        let spec = &object["spec"];
        let number = |value: &Value, default| value.as_u64().unwrap_or(default);
        let replicas = number(&spec["replicas"], 1);
        let names = (0..replicas).map(|index| if index == 0 { "work".to_owned() } else { format!("work-{index}") });
        let each_replica = |collection, works: &dyn Fn(&Value) -> bool| {
            names.clone().all(|name| self.items(collection).any(|it| it["name"] == name && works(it)))
        };
        let running = self.items("instances").filter(|vm| vm["status"] == "RUNNING").count() as u64;
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let edit_waits = conditions.any(|it| it["type"] == "UpToDate" && it["status"] != "True");
        let has_vms = |each: &Value| edit_waits || running >= replicas * number(each, 0);
        match object["kind"].as_str().unwrap_or_default() {
            "TpuSlice" => {
                let is_active = |group: &Value| {
                    group["status"]["appliedAcceleratorTopologies"][0]["state"] == "ACTIVE"
                        && number(&group["targetSize"], 0) > 0
                };
                each_replica("instanceGroupManagers", &is_active) && has_vms(&status["shape"]["hosts"])
            }
            "ReservedNodePool" => {
                // GKE leaves the error of a failed update on a pool that has all its nodes.
                let is_whole = running >= replicas * number(&spec["minNodes"], 0);
                let works = |pool: &Value| match pool["status"].as_str() {
                    Some("RUNNING_WITH_ERROR") => is_whole,
                    state => matches!(state, Some("RUNNING" | "RECONCILING")),
                };
                each_replica("nodePools", &works) && has_vms(&spec["minNodes"])
            }
            "TpuNode" => {
                let ready = self.items("nodes").filter(|node| node["state"] == "READY").count() as u64;
                ready >= number(&spec["queued"]["nodeCount"], 1)
            }
            "CapacityReservation" => {
                let promised = ["APPROVED", "COMMITTED", "PROCURING", "PROVISIONING", "FULFILLED"];
                let is_promised = |it: &Value| promised.iter().any(|state| it["status"]["procurementStatus"] == *state);
                self.items("reservations").any(|it| it["status"] == "READY")
                    || self.items("futureReservations").any(is_promised)
            }
            // What the one-shot kinds leave is an operation, which `deeds` counts.
            _ => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Act {
    Make,
    Destroy,
    Change,
    /// Doing it twice does harm, as with a maintenance or the report of a host.
    Disrupt,
}

/// What a write asks for, and of which resource.
pub(super) fn intention(call: &Call) -> (Act, String) {
    let path = call.path.find("projects/").map_or(call.path.as_str(), |start| &call.path[start..]);
    let (front, last) = path.rsplit_once([':', '/']).unwrap_or_default();
    let in_body = call.body["name"].as_str().or(call.body["nodePool"]["name"].as_str());
    let new_name = call.param("nodeId").or(call.param("queuedResourceId")).or(in_body);
    match (call.method.as_str(), last, new_name) {
        ("DELETE", ..) => (Act::Destroy, path.to_owned()),
        ("POST", "resize", _) if call.param("size") == Some("0") => (Act::Destroy, front.to_owned()),
        ("POST", "resize", _) if call.param("size").is_some() => (Act::Make, front.to_owned()),
        ("POST", "createInstances", _) => (Act::Make, front.to_owned()),
        ("POST", "performMaintenance" | "reportHostAsFaulty" | "reportFaulty", _) => (Act::Disrupt, front.to_owned()),
        ("POST", _, Some(name)) if !path.contains(':') => (Act::Make, format!("{path}/{name}")),
        ("POST", ..) => (Act::Change, front.to_owned()),
        _ => (Act::Change, path.to_owned()),
    }
}

/// The writes that had an effect of their own. One that only repeats the last on its resource has none, and
/// neither has the removal of what a failed create left.
pub(super) fn deeds(writes: &[Call]) -> Vec<(Act, String)> {
    let (mut deeds, mut operations) = (Vec::<(Act, String)>::new(), HashSet::new());
    let mut failed_create = None;
    for call in writes {
        let deed = intention(call);
        let acted = match call.fault {
            Some(Effect::FailOperation { .. }) => {
                failed_create = (deed.0 == Act::Make).then(|| deed.1.clone());
                false
            }
            _ => {
                let clears_up = failed_create.take_if(|it| *it == deed.1).is_some() && deed.0 == Act::Destroy;
                call.status == 200 && operations.insert(call.reply["name"].to_string()) && !clears_up
            }
        };
        let repeats = deeds.iter().rfind(|(_, target)| *target == deed.1) == Some(&deed);
        if acted && (deed.0 == Act::Disrupt || !repeats) {
            deeds.push(deed);
        }
    }
    deeds
}

/// The collection of a resource that costs money.
pub(super) fn hardware_of(path: &str) -> Option<&'static str> {
    HARDWARE.into_iter().find(|collection| *collection == collection_of(path))
}

fn collection_of(path: &str) -> &str {
    path.rsplit('/').nth(1).unwrap_or_default()
}

/// `all`, less one of each that is in `these`.
pub(super) fn without<T: Clone + PartialEq>(all: &[T], these: &[T]) -> Vec<T> {
    let mut left = all.to_vec();
    for one in these {
        if let Some(place) = left.iter().position(|it| it == one) {
            left.remove(place);
        }
    }
    left
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}
