//! Compute Engine v1.

mod groups;
mod instances;
mod links;
mod reservations;

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

pub use self::groups::{Group, GroupSpec, Patience};
pub use self::instances::{Vm, VmStatus};
pub use self::links::link;
use self::reservations::Reservation;
pub(crate) use self::reservations::layout::HostId;
use super::hardware::Lease;
use super::{Api, Reply, Request, Result, Service, Store, World};

/// Compute Engine's resources.
#[derive(Default)]
pub struct State {
    templates: Store<Value>,
    policies: Store<Value>,
    groups: Store<Group>,
    vms: Store<Vm>,
    reservations: Store<Reservation>,
    paths_by_id: HashMap<u64, String>,
    /// The groups that use a template or a policy.
    users: HashMap<String, BTreeSet<String>>,
    /// The VMs on a reservation.
    holders: HashMap<String, BTreeSet<String>>,
    vms_made: u32,
}

impl State {
    /// The resource policy at `projects/P/regions/R/resourcePolicies/NAME`.
    pub fn policy(&self, path: &str) -> Option<&Value> {
        self.policies.get(path)
    }

    /// Keeps the resources in `used` from being deleted while `user` exists.
    pub fn note_uses(&mut self, user: &str, used: &[String]) {
        for path in used {
            self.users.entry(path.clone()).or_default().insert(user.to_owned());
        }
    }

    pub fn forget_uses(&mut self, user: &str, used: &[String]) {
        for path in used {
            self.users.get_mut(path).map(|users| users.remove(user));
        }
    }

    fn user_of(&self, path: &str) -> Option<&String> {
        self.users.get(path)?.first()
    }

    fn has_broken_switch(&self, lease: &Lease) -> bool {
        let sub_block = || {
            let (layout, host) = (self.reservations.get(lease.reservation()?)?.layout.as_ref()?, lease.host()?);
            layout.blocks.get(host.block)?.sub_blocks.get(host.sub_block)
        };
        sub_block().is_some_and(|sub_block| sub_block.infra_degraded)
    }
}

impl World {
    fn store_template(&mut self, path: &str, mut template: Value) {
        self.identify(&mut template, "instanceTemplate", path);
        self.compute.templates.insert(path, template);
    }

    fn record_system_event(&mut self, _kind: &str, _path: &str, _id: u64) {}
}

pub(super) struct Compute;

impl Api for Compute {
    fn service(&self) -> Service {
        Service::Compute
    }

    fn prefixes(&self) -> &'static [&'static str] {
        &["/compute/v1/"]
    }

    fn call(&self, _world: &mut World, request: &Request) -> Result<Reply> {
        Err(request.unserved())
    }

    fn put(&self, _world: &mut World, _path: &str, _resource: &Value) -> Option<Result<()>> {
        None
    }

    fn get(&self, world: &World, path: &str) -> Option<Value> {
        world.compute.groups.json(path)
    }

    fn remove(&self, world: &mut World, path: &str) -> bool {
        world.remove_group(path).is_some()
    }

    fn inventory(&self, world: &World) -> Vec<String> {
        world.compute.groups.paths().collect()
    }
}
