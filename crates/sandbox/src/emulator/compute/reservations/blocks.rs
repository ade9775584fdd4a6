//! The blocks and sub-blocks of an All Capacity reservation as resources: reading them, storing them, acting on them.

use serde_json::{Value, json};

use super::Reservation;
use super::api::reservation;
use super::layout::{Block, Host, Layout, Maintenance, Part, SubBlock};
use crate::emulator::compute::filter::Filter;
use crate::emulator::compute::instances::render::place_hash;
use crate::emulator::compute::links::{link, locate, name_of, parent_of};
use crate::emulator::compute::routes::{Call, change};
use crate::emulator::projects::digest;
use crate::emulator::{Error, Json, Page, Reply, Result, World};

const MAX_STORED_HOSTS: u32 = 1_024;

/// Splits a path into that of a reservation and the segments after it.
pub(crate) fn split(path: &str) -> (String, Vec<&str>) {
    let mut segments = path.split('/');
    (segments.by_ref().take(6).collect::<Vec<_>>().join("/"), segments.collect())
}

impl Reservation {
    pub(crate) fn part(&self, segments: &[&str]) -> Result<(&Layout, Part)> {
        let found = self.layout.as_ref().and_then(|layout| Some((layout, layout.part(segments)?)));
        found.ok_or_else(|| Error::not_found(&[&[self.path.as_str()], segments].concat().join("/")))
    }
}

pub(super) fn call(world: &mut World, call: Call) -> Result<Reply> {
    let Call { request, path, .. } = call;
    let found = reservation(world, path)?;
    match call.route() {
        ("GET", ["reservationBlocks"]) if found.layout.is_none() => Ok(Page::whole("items", []).into()),
        ("GET", [parent @ .., "reservationBlocks" | "reservationSubBlocks"]) if parent.len() <= 2 => {
            let (layout, part) = found.part(parent)?;
            let parts: Vec<Part> = match part.block {
                None => (0..layout.blocks.len()).map(|block| Part { block: Some(block), sub_block: None }).collect(),
                Some(_) => layout.sub_blocks(part).map(|(block, index, _)| Part::sub_block(block, index)).collect(),
            };
            let filter = request.param("filter").map(Filter::parse).transpose()?;
            let show = |part| show(found, layout, part).unwrap_or_default();
            let parts = parts.into_iter().filter(|part| filter.as_ref().is_none_or(|one| one.accepts(&show(*part))));
            let page = Page::sliced("items", parts, (request, &world.settings), show)?;
            Ok(page.with("selfLink", link(&request.path)).into())
        }
        ("GET", segments) => {
            let (layout, part) = found.part(segments)?;
            Ok(json!({"resource": show(found, layout, part)}).into())
        }
        ("POST", [segments @ .., "performMaintenance"]) => {
            let part = found.part(segments)?.1;
            let scope = request.body.text("maintenanceScope").to_owned();
            world.due_for_maintenance(path, part, &scope)?;
            let operation_type = match segments.len() {
                0 => "performMaintenance",
                2 => "ReservationBlocks.performMaintenance",
                _ => "ReservationSubBlocks.performMaintenance",
            };
            change(world, call, operation_type, move |world, path| world.perform_maintenance(path, part, &scope))
        }
        ("POST", [segments @ .., "reportFaulty"]) if segments.len() == 4 => {
            let part = found.part(segments)?.1;
            change(world, call, "ReservationSubBlocks.reportFaulty", move |world, path| {
                world.degrade(path, part, 0, true);
                Ok(())
            })
        }
        _ => Err(request.unserved()),
    }
}

pub(crate) fn get(world: &World, path: &str) -> Option<Value> {
    let (path, segments) = split(path);
    let found = world.compute.reservations.get(&path)?;
    let (layout, part) = found.part(&segments).ok()?;
    show(found, layout, part)
}

/// Stores a block or a sub-block. The first one replaces those that followed from the reservation's size.
pub(crate) fn put(world: &mut World, path: &str, resource: &Value) -> Option<Result<()>> {
    let (owner, segments) = split(path);
    let (block, sub_block) = match segments[..] {
        ["reservationBlocks", block] => (block, None),
        ["reservationBlocks", block, "reservationSubBlocks", sub_block] => (block, Some(sub_block)),
        _ => return None,
    };
    world.capacity_changed();
    let Some(found) = world.compute.reservations.get_mut(&owner) else { return Some(Err(Error::not_found(&owner))) };
    let fresh = Layout { stored: true, ..Layout::new(found.tpu_family().unwrap_or_default()) };
    let layout = found.layout.take().filter(|layout| layout.stored).unwrap_or(fresh);
    let layout = found.layout.insert(layout);
    let usual = layout.hosts_per_sub_block;
    let block =
        named(&mut layout.blocks, |one| one.name == block, Block { name: block.to_owned(), sub_blocks: vec![] })?;
    let Some(name) = sub_block else { return Some(Ok(())) };
    let sub_block =
        named(&mut block.sub_blocks, |one| one.name == name, SubBlock { name: name.into(), ..SubBlock::default() })?;
    let resource = resource.get("resource").unwrap_or(resource);
    let count = |field| resource.count(field).map(|count| count.min(MAX_STORED_HOSTS) as usize);
    let hosts = count("count").unwrap_or(usual);
    let foreign = count("inUseHostCount").or(count("inUseCount")).unwrap_or(0);
    sub_block.infra_degraded = count("healthInfo.degradedInfraCount").is_some_and(|count| count > 0);
    let degraded = resource.text("healthInfo.healthStatus") == "DEGRADED" && !sub_block.infra_degraded;
    let faulty = count("healthInfo.degradedHostCount").unwrap_or(degraded.into());
    sub_block.hosts.resize(hosts, Host::default());
    for (index, host) in sub_block.hosts.iter_mut().enumerate() {
        (host.foreign, host.faulty) = (index < foreign, hosts - index <= faulty);
    }
    Some(Ok(()))
}

fn named<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: T) -> Option<&mut T> {
    if !items.iter().any(&is_it) {
        items.push(new);
    }
    items.iter_mut().find(|item| is_it(item))
}

fn health(degraded: usize) -> &'static str {
    if degraded == 0 { "HEALTHY" } else { "DEGRADED" }
}

/// Adds to a reservation what it says of its blocks.
pub(super) fn summarize(layout: &Layout, reservation: &mut Value) {
    let degraded = layout.blocks.iter().filter(|block| !block.sub_blocks.iter().all(SubBlock::is_healthy)).count();
    let info = json!({
        "healthStatus": health(degraded),
        "healthyBlockCount": layout.blocks.len() - degraded,
        "degradedBlockCount": degraded,
    });
    reservation.set("resourceStatus.healthInfo", info);
    reservation.set("resourceStatus.reservationBlockCount", layout.blocks.len());
    if layout.window.is_some() || !reservation.has("resourceStatus.reservationMaintenance") {
        reservation.set("resourceStatus.reservationMaintenance", maintenance(layout, Part::default()));
    }
}

fn show(reservation: &Reservation, layout: &Layout, part: Part) -> Option<Value> {
    let block = layout.blocks.get(part.block?)?;
    let block_path = format!("{}/reservationBlocks/{}", reservation.path, block.name);
    let sum = |count: &dyn Fn(&SubBlock) -> usize| layout.sub_blocks(part).map(|(_, _, one)| count(one)).sum::<usize>();
    let hosts = sum(&|one| one.hosts.len());
    let mut shown = json!({
        "count": hosts,
        "inUseCount": sum(&|one| one.hosts.iter().map(|host| host.vms as usize + usize::from(host.foreign)).sum()),
        "inUseHostCount": sum(&SubBlock::hosts_in_use),
        "status": "READY",
        "creationTimestamp": reservation.resource.at("creationTimestamp"),
        "physicalTopology": {"cluster": place_hash(&reservation.path), "block": place_hash(&block_path)},
    });
    let unhealthy = sum(&|one| usize::from(!one.is_healthy()));
    shown.set("healthInfo.healthStatus", health(unhealthy));
    let (kind, path) = if let Some(sub_block) = part.sub_block.and_then(|index| block.sub_blocks.get(index)) {
        let path = format!("{block_path}/reservationSubBlocks/{}", sub_block.name);
        let faulty = sub_block.hosts.iter().filter(|host| host.faulty).count();
        shown.set("healthInfo.healthyHostCount", hosts - faulty);
        shown.set("healthInfo.degradedHostCount", faulty);
        shown.set("healthInfo.healthyInfraCount", u8::from(!sub_block.infra_degraded));
        shown.set("healthInfo.degradedInfraCount", u8::from(sub_block.infra_degraded));
        shown.set("physicalTopology.subBlock", place_hash(&path));
        shown.set("reservationSubBlockMaintenance", maintenance(layout, part));
        shown.set("acceleratorTopologiesInfo.acceleratorTopologyInfos", topologies(layout, sub_block));
        ("reservationSubBlock", path)
    } else {
        shown.set("healthInfo.healthySubBlockCount", block.sub_blocks.len() - unhealthy);
        shown.set("healthInfo.degradedSubBlockCount", unhealthy);
        shown.set("reservationSubBlockCount", block.sub_blocks.len());
        shown.set("reservationSubBlockInUseCount", sum(&|one| usize::from(one.hosts_in_use() > 0)));
        shown.set("reservationMaintenance", maintenance(layout, part));
        ("reservationBlock", block_path)
    };
    locate(&mut shown, kind, &path);
    let id = digest(name_of(&path)) >> 1;
    shown.set("id", id.to_string());
    shown.set("selfLinkWithId", link(&format!("{}/{id}", parent_of(&path))));
    Some(shown)
}

/// How many slices of each shape a sub-block could hold, by the state of their hosts.
fn topologies(layout: &Layout, sub_block: &SubBlock) -> Value {
    let shapes: &[(&str, usize)] = match layout.chips_per_host {
        8 => &[("2x4", 1), ("4x4", 2), ("4x8", 4), ("8x8", 8), ("8x16", 16), ("16x16", 32)],
        _ => &[("2x2x1", 1), ("2x2x2", 2), ("2x2x4", 4), ("2x4x4", 8), ("4x4x4", 16)],
    };
    let state = |hosts: &[Host]| match hosts {
        _ if hosts.iter().any(|host| host.foreign || host.vms > 0) => "RUNNING",
        _ if sub_block.infra_degraded || hosts.iter().any(|host| host.faulty) => "DEGRADED",
        _ => "AVAILABLE",
    };
    let info = |&(topology, hosts): &(&str, usize)| {
        let states = ["AVAILABLE", "RUNNING", "DEGRADED"].into_iter().filter_map(|wanted| {
            let count = sub_block.hosts.chunks_exact(hosts).filter(|hosts| state(hosts) == wanted).count();
            (count > 0).then(|| json!({"state": wanted, "count": count}))
        });
        json!({"acceleratorTopology": topology, "infoPerTopologyStates": states.collect::<Value>()})
    };
    shapes.iter().map(info).collect()
}

fn maintenance(layout: &Layout, part: Part) -> Value {
    let hosts = |state| -> usize {
        layout.sub_blocks(part).filter(|(_, _, one)| one.maintenance == state).map(|(_, _, one)| one.hosts.len()).sum()
    };
    let (pending, ongoing) = (hosts(Maintenance::Pending), hosts(Maintenance::Ongoing));
    let others = layout.sub_blocks(part).filter(|(_, _, one)| one.maintenance != Maintenance::Ongoing);
    let in_repair = others.flat_map(|(_, _, one)| &one.hosts).filter(|host| host.faulty && host.in_repair).count();
    let mut shown = json!({"schedulingType": "GROUPED", "maintenancePendingCount": pending});
    shown.set("maintenanceOngoingCount", ongoing + in_repair);
    if let Some((start, end)) = layout.window.filter(|_| pending + ongoing > 0) {
        let upcoming = json!({
            "type": "SCHEDULED",
            "maintenanceStatus": if ongoing > 0 { "ONGOING" } else { "PENDING" },
            "canReschedule": pending > 0,
            "windowStartTime": format!("{start:.0}"),
            "latestWindowStartTime": format!("{start:.0}"),
            "windowEndTime": format!("{end:.0}"),
        });
        shown.set("upcomingGroupMaintenance", upcoming);
    } else if in_repair > 0 {
        let repair =
            json!({"type": "UNSCHEDULED", "maintenanceStatus": "ONGOING", "maintenanceReasons": ["FAILURE_TPU"]});
        shown.set("upcomingGroupMaintenance", repair);
    }
    shown
}
