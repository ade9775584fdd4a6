//! The calls on a managed instance group.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Group, MemberState, Patience, RequestState, SliceState, rules};
use crate::emulator::compute::instances::VmStatus;
use crate::emulator::compute::links::{check_name, name_of};
use crate::emulator::compute::routes::{Call, change};
use crate::emulator::{Error, Json, Page, Reply, Request, Result, World, merge};

fn group<'a>(world: &'a World, path: &str) -> Result<&'a Group> {
    world.group(path).ok_or_else(|| Error::not_found(path))
}

pub(crate) fn call(world: &mut World, call: Call) -> Result<Reply> {
    let Call { request, path, .. } = call;
    let found = group(world, path)?;
    let paging = (request, &world.settings);
    match call.route() {
        ("POST", ["listManagedInstances"]) => {
            let show = |member| found.managed_instance(member);
            Ok(Reply::Page(match found.resource.text("listManagedInstancesResults") {
                "PAGINATED" => Page::sliced("managedInstances", &found.members, paging, show)?,
                _ => Page::whole("managedInstances", found.members.iter().map(show)),
            }))
        }
        ("GET", ["listErrors"]) => {
            Ok(Page::sliced("items", &found.errors, paging, |one| found.listed_error(one))?.into())
        }
        ("POST", ["listPerInstanceConfigs"]) => Ok(json!({}).into()),
        ("GET", ["resizeRequests"]) => {
            let page = Page::sliced("items", &found.requests, paging, |one| found.resize_request(one))?;
            Ok(page.with("kind", "compute#instanceGroupManagerResizeRequestList").into())
        }
        ("GET", ["resizeRequests", name]) => {
            let one = found.requests.iter().find(|one| one.name == *name);
            Ok(found.resize_request(one.ok_or_else(|| Error::not_found(&request.path))?).into())
        }
        ("POST", ["resizeRequests"]) => request_vms(world, call),
        ("POST", ["resizeRequests", name, "cancel"]) => cancel_request(world, call, name),
        ("POST", ["resize"]) => {
            let size = request.count("size")?.ok_or_else(|| Error::required("size"))?;
            found.check_resize(size)?;
            change(world, call, "compute.instanceGroupManagers.resize", move |world, path| resize(world, path, size))
        }
        ("POST", ["createInstances"]) => create_instances(world, call),
        ("POST", ["deleteInstances"]) => {
            found.check_not_slice("Deleting single instances")?;
            let links = request.body.items("instances").iter().filter_map(Value::as_str);
            let names: Vec<String> = links.map(|link| name_of(link).to_owned()).collect();
            change(world, call, "compute.instanceGroupManagers.deleteInstances", move |world, path| {
                world.delete_members(path, &names);
                Ok(())
            })
        }
        ("POST", ["setInstanceTemplate"]) => {
            let patch = json!({"instanceTemplate": request.body.at("instanceTemplate")});
            update(world, call, "compute.instanceGroupManagers.setInstanceTemplate", &patch)
        }
        ("PATCH", []) => update(world, call, "patch", &request.body),
        _ => Err(request.unserved()),
    }
}

fn resize(world: &mut World, path: &str, size: u32) -> Result<()> {
    let found = group(world, path)?;
    found.check_slice(size)?;
    found.check_resize(size)?;
    world.resize_group(path, size)
}

pub(crate) fn make(world: &mut World, path: &str, resource: Value) -> Result<()> {
    rules::check_settings(world, path, &resource)?;
    let size = resource.count("targetSize").unwrap_or(0);
    world.store_group(path, resource);
    resize(world, path, size).inspect_err(|_| drop(world.remove_group(path)))
}

/// Stores a group whose VMs, where they can be had, are running already.
pub(crate) fn put(world: &mut World, path: &str, resource: Value) -> Result<()> {
    let size = resource.count("targetSize").unwrap_or(0);
    let template = world.resolve(super::project_of(path), super::template_link(&resource));
    if size > 0 && !world.compute.templates.contains(&template) {
        return Err(Error::bad_request(format!(
            "A group with VMs needs its instance template: store '{template}' first"
        )));
    }
    let state = resource.items("status.appliedAcceleratorTopologies").first().map(|one| one.at("state").clone());
    world.store_group(path, resource);
    world.resize_group(path, size)?;
    let found = group(world, path)?;
    let activating = found.slice.as_ref().map(|slice| slice.state == SliceState::Activating);
    let vms = world.with_ids(&found.vms());
    world.move_vms(&vms, VmStatus::Staging, VmStatus::Running);
    let given = state.and_then(|state| serde_json::from_value(state).ok()).filter(|_| activating.is_some());
    if let Some(state) = given.or((activating == Some(true)).then_some(SliceState::Active)) {
        world.set_slice(path, state, None);
    }
    Ok(())
}

fn update(world: &mut World, call: Call, operation_type: &'static str, patch: &Value) -> Result<Reply> {
    let found = group(world, call.path)?;
    found.check_not_slice("Updating")?;
    let mut resource = found.resource.clone();
    if patch.has("fingerprint") && patch.at("fingerprint") != resource.at("fingerprint") {
        return Err(Error::bad_request("Invalid fingerprint.").status(412).reason("conditionNotMet"));
    }
    resource.unset("versions");
    merge(&mut resource, patch);
    if resource.at("targetSizePolicy") != found.resource.at("targetSizePolicy") {
        let mode = resource.text("targetSizePolicy.mode");
        return Err(Error::invalid("resource.targetSizePolicy.mode", mode, "The mode cannot be changed."));
    }
    let size = patch.count("targetSize");
    rules::check_settings(world, call.path, &resource)?;
    change(world, call, operation_type, move |world, path| {
        world.store_group(path, resource);
        size.map_or(Ok(()), |size| resize(world, path, size))
    })
}

/// The names in a body's `instances`, which must be valid and new to the group.
fn new_names(group: &Group, request: &Request) -> Result<Vec<String>> {
    let mut taken: BTreeSet<&str> = group.members.iter().map(|member| member.name.as_str()).collect();
    let mut names = Vec::new();
    for name in request.body.items("instances").iter().map(|instance| instance.text("name")) {
        check_name("resource.instances.name", name, 63)?;
        if !taken.insert(name) {
            return Err(Error::already_exists(&group.vm_path(name)));
        }
        names.push(name.to_owned());
    }
    if names.is_empty() { Err(Error::required("resource.instances")) } else { Ok(names) }
}

fn create_instances(world: &mut World, call: Call) -> Result<Reply> {
    let request = call.request.clone();
    let check = move |group: &Group| {
        let count = u32::try_from(request.body.items("instances").len()).unwrap_or(u32::MAX);
        group.check_room(count)?;
        group.check_resize(group.target_size() + count)?;
        Result::Ok((new_names(group, &request)?, group.target_size() + count))
    };
    check(group(world, call.path)?)?;
    change(world, call, "compute.instanceGroupManagers.createInstances", move |world, path| {
        let (names, size) = check(group(world, path)?)?;
        group(world, path)?.check_slice(size)?;
        world.add_members(path, names, None);
        Ok(())
    })
}

fn request_vms(world: &mut World, call: Call) -> Result<Reply> {
    let name = call.request.body.text("name").to_owned();
    check_name("resource.name", &name, 63)?;
    let count = call.request.body.count("resizeBy").filter(|count| *count > 0);
    let count = count.ok_or_else(|| Error::required("resource.resizeBy"))?;
    if group(world, call.path)?.is_bulk() {
        return Err(Error::bad_request("Resize requests are not supported for a group in bulk mode."));
    }
    let rest = ["resizeRequests", call.request.body.text("name"), "insert"];
    change(world, Call { rest: &rest, ..call }, "insert", move |world, path| {
        world.request_vms(path, &name, count, Patience::Wait)
    })
}

fn cancel_request(world: &mut World, call: Call, name: &str) -> Result<Reply> {
    let found = group(world, call.path)?;
    if !found.requests.iter().any(|request| request.name == name && request.state == RequestState::Accepted) {
        return Err(Error::bad_request("Only a resize request in the state ACCEPTED can be cancelled."));
    }
    let name = name.to_owned();
    change(world, call, "compute.instanceGroupManagerResizeRequests.cancel", move |world, path| {
        let members = group(world, path)?.members.iter().filter(|member| member.state == MemberState::Waiting);
        let waiting = members.filter(|member| member.request.as_ref() == Some(&name));
        world.delete_members(path, &waiting.map(|member| member.name.clone()).collect::<Vec<_>>());
        Ok(())
    })
}
