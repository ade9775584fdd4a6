//! Clusters. They are never created through the API: a world starts with one, and a control stores others.

use serde_json::{Value, json};

use super::{CLUSTER, Names, ORIGIN, VERSION, operations, pools};
use crate::emulator::hardware::{is_zone, region_of, zones_of};
use crate::emulator::json::drop_defaults;
use crate::emulator::{Error, Json, Result, Rpc, World};

pub(super) fn seed(world: &mut World) {
    let pool = json!({
        "name": "default-pool",
        "initialNodeCount": 1,
        "locations": ["us-east5-a"],
        "config": {"machineType": "e2-standard-8"},
    });
    if let Err(error) = put(world, CLUSTER, &json!({"nodePools": [pool]})) {
        tracing::error!(%error, "the default cluster has no node pool");
    }
}

/// The cluster as it is stored, without its node pools.
pub(super) fn find<'a>(world: &'a World, path: &str) -> Result<&'a Value> {
    let missing = || Error::new(Rpc::NotFound, format!("Not found: {}.", path.replacen("/locations/", "/zones/", 1)));
    world.gke.clusters.get(path).ok_or_else(missing)
}

pub(super) fn get(world: &World, path: &str) -> Result<Value> {
    let mut cluster = find(world, path)?.clone();
    let pools = pools::list(world, path)?;
    let nodes: usize = pools::of_cluster(world, path).map(|pool| pool.running(world)).sum();
    let groups: Vec<_> = pools.iter().flat_map(|pool| pool.items("instanceGroupUrls")).cloned().collect();
    cluster.set("currentNodeCount", nodes);
    cluster.set("instanceGroupUrls", groups);
    cluster.set("nodePools", pools);
    if operations::holds_cluster(world, path) {
        cluster.set("status", "RECONCILING");
    }
    drop_defaults(&mut cluster);
    Ok(cluster)
}

pub(super) fn list(world: &World, project: &str, location: &str) -> Vec<Value> {
    let path =
        |it: &Value| format!("projects/{project}/locations/{}/clusters/{}", it.text("location"), it.text("name"));
    world.gke.clusters.in_location(project, location).into_iter().filter_map(|it| get(world, &path(it)).ok()).collect()
}

pub(super) fn put(world: &mut World, path: &str, given: &Value) -> Result<()> {
    let Names { project, location, cluster: name, .. } = Names::of(path);
    let region = region(location);
    let zones = if region == location { zones_of(region) } else { vec![location.to_owned()] };
    let mut cluster = given.clone();
    cluster.unset("nodePools");
    cluster.set("name", name);
    cluster.set("location", location);
    cluster.set("zone", location);
    cluster.set("selfLink", format!("{ORIGIN}/{path}"));
    cluster.fill("locations", zones);
    cluster.fill("status", "RUNNING");
    cluster.fill("createTime", format!("{:.0}", world.now()));
    cluster.fill("currentMasterVersion", VERSION);
    cluster.fill("currentNodeVersion", VERSION);
    cluster.fill("network", "default");
    cluster.fill("subnetwork", "default");
    cluster.fill("networkConfig.network", format!("projects/{project}/global/networks/default"));
    cluster.fill("networkConfig.subnetwork", format!("projects/{project}/regions/{region}/subnetworks/default"));
    world.gke.clusters.insert(path, cluster);
    given
        .items("nodePools")
        .iter()
        .try_for_each(|pool| pools::put(world, &format!("{path}/nodePools/{}", pool.text("name")), pool))
}

pub(super) fn remove(world: &mut World, path: &str) -> bool {
    let names: Vec<_> = pools::of_cluster(world, path).map(|pool| pool.json.text("name").to_owned()).collect();
    for name in names {
        pools::remove(world, &format!("{path}/nodePools/{name}"));
    }
    world.gke.clusters.remove(path).is_some()
}

/// The region of a location that is a region or a zone.
pub(super) fn region(location: &str) -> &str {
    if is_zone(location) { region_of(location) } else { location }
}
