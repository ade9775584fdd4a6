//! Node pools: reading, creating and deleting them, and their status.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::groups::{self, ZonalGroup};
use super::shape::{self, Hardware};
use super::{Names, cluster_of, clusters, defaults, operations, rules};
use crate::emulator::compute::link;
use crate::emulator::{Error, Json, Render, Result, Rpc, World};

#[derive(Clone)]
pub(super) struct Pool {
    pub(super) json: Value,
    pub(super) hardware: Hardware,
    pub(super) groups: Vec<ZonalGroup>,
    /// Its create failed for want of VMs, which its groups still try to get.
    short_of_vms: bool,
}

impl Render for Pool {
    fn render(&self) -> Cow<'_, Value> {
        Cow::Borrowed(&self.json)
    }
}

impl Pool {
    /// The pool that `given` describes, with GKE's defaults and no groups yet.
    pub(super) fn new(world: &World, path: &str, given: &Value) -> Result<Self> {
        let cluster = clusters::find(world, cluster_of(path))?;
        let hardware = Hardware::of(world, path, given)?;
        let mut json = given.clone();
        json.unset("instanceGroupUrls");
        json.set("name", Names::of(path).pool);
        defaults::complete(&mut json, path, cluster, &hardware);
        Ok(Self { json, hardware, groups: Vec::new(), short_of_vms: false })
    }

    pub(super) fn running(&self, world: &World) -> usize {
        self.groups.iter().filter_map(|group| world.group(&group.mig)).map(|group| group.running().count()).sum()
    }

    pub(super) fn set_status(&mut self, status: &str, error: Option<&Error>) {
        self.json.unset("statusMessage");
        self.json.unset("conditions");
        self.json.set("status", status);
        self.json.set_some("statusMessage", error.map(|error| error.message.as_str()));
        self.json.set_some("conditions", error.map(operations::conditions));
        self.short_of_vms = false;
    }

    fn show(&self, world: &World) -> Value {
        let mut json = self.json.clone();
        let urls: Vec<_> = self.groups.iter().map(|group| link(&group.mig)).collect();
        json.set_some("instanceGroupUrls", (!urls.is_empty()).then_some(urls));
        // The message outlives its cause.
        if self.short_of_vms && groups::shortfall(world, self).is_none() {
            json.set("status", "RUNNING_WITH_ERROR");
        }
        json
    }
}

pub(super) fn find<'a>(world: &'a World, path: &str) -> Result<&'a Pool> {
    clusters::find(world, cluster_of(path))?;
    let missing = || Error::new(Rpc::NotFound, format!("Not found: node pool \"{}\" not found.", Names::of(path).pool));
    world.gke.pools.get(path).ok_or_else(missing)
}

pub(super) fn of_cluster<'a>(world: &'a World, cluster: &str) -> impl Iterator<Item = &'a Pool> + use<'a> {
    world.gke.pools.list(&format!("{cluster}/nodePools"))
}

pub(super) fn get(world: &World, path: &str) -> Result<Value> {
    find(world, path).map(|pool| pool.show(world))
}

pub(super) fn list(world: &World, cluster: &str) -> Result<Vec<Value>> {
    clusters::find(world, cluster)?;
    Ok(of_cluster(world, cluster).map(|pool| pool.show(world)).collect())
}

pub(super) fn create(world: &mut World, cluster: &str, body: &Value) -> Result<Value> {
    let given = body.at("nodePool");
    rules::name(given.text("name"))?;
    let path = format!("{cluster}/nodePools/{}", given.text("name"));
    if world.gke.pools.contains(&path) {
        return Err(Error::new(Rpc::AlreadyExists, format!("Already exists: {path}.")));
    }
    let size = rules::size(given, "initialNodeCount")?;
    let mut pool = Pool::new(world, &path, given)?;
    rules::pool(&pool.json, &path, &pool.hardware)?;
    rules::taints(&[given.items("config.taints"), &defaults::own_taints(given, &pool.hardware)].concat())?;
    groups::preflight(world, &path, &pool, size)?;
    operations::admit(world, &path)?;

    pool.set_status("PROVISIONING", None);
    // What Compute refuses shows only when the operation ends.
    let built = replace(world, &path, pool, size);
    let (sound, checked, finished) = (built.is_ok(), path.clone(), path.clone());
    let work = move |world: &mut World| built.and_then(|()| groups::require_full(world, &checked));
    Ok(operations::start(world, ("CREATE_NODE_POOL", &path), work, move |world, result| {
        let short = world.gke.pools.get(&finished).is_some_and(|pool| groups::shortfall(world, pool).is_some());
        if let Some(pool) = world.gke.pools.get_mut(&finished) {
            pool.set_status(if result.is_ok() { "RUNNING" } else { "ERROR" }, result.as_ref().err());
            pool.short_of_vms = result.is_err() && sound && short;
        }
    }))
}

pub(super) fn delete(world: &mut World, path: &str) -> Result<Value> {
    find(world, path)?;
    operations::admit(world, path)?;
    if let Some(pool) = world.gke.pools.get_mut(path) {
        pool.set_status("STOPPING", None);
    }
    let (doomed, survivor) = (path.to_owned(), path.to_owned());
    let work = move |world: &mut World| {
        remove(world, &doomed);
        Ok(())
    };
    Ok(operations::start(world, ("DELETE_NODE_POOL", path), work, move |world, result| {
        if let Some(pool) = world.gke.pools.get_mut(&survivor) {
            pool.set_status("ERROR", result.as_ref().err());
        }
    }))
}

/// Stores a pool that someone else made, or changed. Its status is kept as given, and so are nodes that still suit it.
pub(super) fn put(world: &mut World, path: &str, given: &Value) -> Result<()> {
    rules::name(Names::of(path).pool)?;
    let size = rules::size(given, "initialNodeCount")?;
    let mut pool = Pool::new(world, path, given)?;
    pool.json.fill("status", json!("RUNNING"));
    replace(world, path, pool, size)
}

/// Puts `pool` in the place of what is at `path`. A zone that is new to it starts with `size` nodes.
pub(super) fn replace(world: &mut World, path: &str, mut pool: Pool, size: u32) -> Result<()> {
    pool.groups = world.gke.pools.remove(path).map(|before| before.groups).unwrap_or_default();
    world.compute.note_uses(path, shape::policy(path, &pool.json).as_slice());
    world.gke.pools.insert(path, pool);
    groups::build(world, path, size)
}

pub(super) fn remove(world: &mut World, path: &str) -> bool {
    let Some(pool) = world.gke.pools.remove(path) else { return false };
    world.compute.forget_uses(path, shape::policy(path, &pool.json).as_slice());
    for group in pool.groups {
        world.delete_group(&group.mig);
    }
    true
}
