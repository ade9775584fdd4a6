//! The disks that an object has. Each says itself whose it is and which worker's, so the state lists none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slicekeeper_api::{Cause, TpuSlice};
use slicekeeper_wire::compute::Disk;
use slicekeeper_wire::{Collection, Int64, Labels, Resource, ResourceId, ResourceKind, Typed, Write, Zone};

use super::layout::{self, DiskEntry};
use crate::backends::instance_group::config::Config;
use crate::catalog::Shape;
use crate::model::{Blocker, Halt};
use crate::ownership::{Mark, NameRule, digest, note};
use crate::reconcile::{Context, Input, Removal};
use crate::replica::Choice;

const LABEL_PREFIX: &str = "slicekeeper-";
const SLOT_KEYS: [&str; 3] = ["replica", "worker", "device"];
/// On a disk that came with an adopted group.
const ADOPTED_LABEL: &str = "slicekeeper-adopted";

/// The place of a disk in a slice. Each zone has disks of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub(super) replica: usize,
    pub(super) worker: u32,
    pub(super) device: String,
}

impl Slot {
    /// Labels can be added to a disk that exists, and a description outlasts a tool that replaces the labels.
    pub(super) fn of(disk: &Disk) -> Option<Self> {
        let [replica, worker, device] = SLOT_KEYS.map(|key| {
            let label = disk.labels.get(&format!("{LABEL_PREFIX}{key}")).map(String::as_str);
            label.or_else(|| note::value(&disk.description, &format!("{key}=")))
        });
        Some(Self { replica: replica?.parse().ok()?, worker: worker?.parse().ok()?, device: device?.to_owned() })
    }

    fn fields(&self) -> impl Iterator<Item = (&'static str, String)> {
        SLOT_KEYS.into_iter().zip([self.replica.to_string(), self.worker.to_string(), self.device.clone()])
    }

    fn labels(&self) -> impl Iterator<Item = (String, String)> {
        self.fields().map(|(key, value)| (format!("{LABEL_PREFIX}{key}"), value))
    }

    /// The write that makes this slot's disk.
    pub(super) fn insert(
        &self,
        input: &Input<TpuSlice>,
        choice: &Choice<Config>,
        entry: &DiskEntry,
        shape: &Shape,
        zone: &Zone,
    ) -> Write {
        // An object that takes over the name of a group must not meet the disks that another left behind.
        let unique = digest(&(&input.key.namespace, &input.key.name, &self.device), 8);
        let group = NameRule::COMPUTE.replica(&choice.name, self.replica);
        let name = NameRule::COMPUTE.suffixed(&group, &format!("w{}-{unique}", self.worker));
        let disk_type = if entry.disk_type.is_empty() { shape.default_disk_type() } else { &entry.disk_type };
        let slice = Mark::slice_note(&choice.name);
        let notes: String = self.fields().chain([slice]).map(|(key, value)| format!(" {key}={value}")).collect();
        let disk = Disk {
            description: format!("{}{notes}", input.mark().description()),
            labels: marks(input).into_iter().chain(self.labels()).collect(),
            size_gb: Int64::from(entry.size_gb),
            r#type: format!("projects/{}/zones/{zone}/diskTypes/{disk_type}", choice.project),
            ..Disk::default()
        };
        Write::insert_disk(&Collection::disks(&choice.project, zone).id(name), &disk)
    }
}

fn marks(input: &Input<TpuSlice>) -> Labels {
    let (mut labels, (key, slice)) = (input.mark().labels(), Mark::slice_note(&input.naming.resource_name));
    labels.insert(format!("{LABEL_PREFIX}{key}"), slice);
    labels
}

/// The labels with which a disk that was made otherwise becomes this object's. Without a slot it is only a spare.
pub(super) fn labels_to_own(input: &Input<TpuSlice>, disk: &Disk, slot: Option<&Slot>, adopted: bool) -> Labels {
    let mut labels = disk.labels.clone();
    labels.extend(marks(input));
    labels.extend(slot.into_iter().flat_map(Slot::labels));
    labels.extend(adopted.then(|| (ADOPTED_LABEL.to_owned(), "true".to_owned())));
    labels
}

/// The disks of one zone.
#[derive(Default)]
pub(super) struct ZoneDisks {
    /// Everyone's, in the order of their names.
    all: Vec<Arc<Resource>>,
    /// By name.
    pub(super) ours: BTreeMap<String, Disk>,
    /// Of two disks for one slot, the older has it.
    pub(super) slots: BTreeMap<Slot, Disk>,
}

impl ZoneDisks {
    fn read(collection: &Collection, ctx: &Context) -> Result<Self, Halt> {
        let mut all = ctx.list_shared(collection)?;
        all.sort_by(|a, b| a.name().cmp(b.name()));
        let mut ours: Vec<_> = all.iter().filter(|it| ctx.bears_mark(it)).filter_map(|it| Disk::of(it)).collect();
        ours.sort_by_key(|disk| std::cmp::Reverse(disk.creation_timestamp));
        let slots = ours.iter().filter_map(|disk| Some((Slot::of(disk)?, (*disk).clone()))).collect();
        let ours = ours.into_iter().map(|disk| (disk.name.clone(), disk.clone())).collect();
        Ok(Self { all, ours, slots })
    }

    pub(super) fn named(&self, name: &str) -> Option<&Disk> {
        Disk::of(self.all.get(self.all.binary_search_by(|disk| disk.name().cmp(name)).ok()?)?)
    }

    pub(super) fn of_replica(&self, index: usize) -> impl Iterator<Item = (&Slot, &Disk)> {
        let first = Slot { replica: index, worker: 0, device: String::new() };
        self.slots.range(first..).take_while(move |(slot, _)| slot.replica == index)
    }
}

/// Empty, and made without a read, for an object that keeps no disks and never did. Disks that cannot be read stop only
/// what depends on them.
#[derive(Default)]
pub(in crate::backends::instance_group) struct Disks {
    pub(super) zones: BTreeMap<Zone, Result<ZoneDisks, Blocker>>,
    /// Why the project could not be searched.
    unsearched: Option<Blocker>,
}

impl Disks {
    /// `has_history` says that the object has other resources, which an earlier spec with disks may have made.
    pub(in crate::backends::instance_group) fn take(
        input: &Input<TpuSlice>,
        choice: &Choice<Config>,
        has_history: bool,
        ctx: &Context,
    ) -> Result<Self, Halt> {
        let (mut inventory, mut zones) = (Self::default(), reported_zones(input));
        let keeps = !layout::kept(&choice.config.vm).is_empty();
        zones.extend(choice.scope.zone().filter(|_| keeps).cloned());
        if (keeps && input.must_search()) || (has_history && !input.stored.discovered) {
            match Halt::tolerate(ctx.marked(&input.project, &[ResourceKind::Disk]))? {
                Ok(ids) => zones.extend(ids.iter().filter_map(|id| id.scope().zone().cloned())),
                Err(blocker) if blocker.is_inconclusive() => return Err(Halt::Unobserved(blocker)),
                Err(blocker) => inventory.unsearched = Some(blocker),
            }
        }
        zones.iter().try_for_each(|zone| inventory.read(input, zone, ctx))?;
        Ok(inventory)
    }

    pub(super) fn read(&mut self, input: &Input<TpuSlice>, zone: &Zone, ctx: &Context) -> Result<(), Halt> {
        if !self.zones.contains_key(zone) {
            let disks = Halt::tolerate(ZoneDisks::read(&Collection::disks(&input.project, zone), ctx))?;
            self.zones.insert(zone.clone(), disks);
        }
        Ok(())
    }

    /// Narrows the `zones` of a replica's next group to that of its disks. No hardware is asked for that could not have them.
    pub(in crate::backends::instance_group) fn narrow(
        &self,
        zones: &mut Vec<Zone>,
        choice: &Choice<Config>,
        index: usize,
    ) -> Result<(), Blocker> {
        let kept = layout::kept(&choice.config.vm);
        if kept.is_empty() {
            return Ok(());
        }
        let is_open = |zone: &Zone| match choice.scope.zone() {
            Some(only) => zone == only,
            None => zone.region() == choice.config.region && (zones.is_empty() || zones.contains(zone)),
        };
        let open = || self.zones.iter().filter(|(zone, _)| is_open(zone));
        let readable = open().filter_map(|(zone, disks)| Some((zone, disks.as_ref().ok()?)));
        let last_used = |disks: &ZoneDisks| disks.of_replica(index).map(|(_, disk)| disk.last_attach_timestamp).max();
        let home = readable.filter(|(_, disks)| last_used(disks).is_some()).max_by_key(|(_, disks)| last_used(disks));

        let unread = open().find_map(|(_, disks)| disks.as_ref().err()).or(self.unsearched.as_ref()).cloned();
        let mut needed = home.iter().flat_map(|(_, disks)| disks.of_replica(index));
        let unfit = needed.find(|(slot, disk)| {
            kept.iter().any(|entry| entry.device == slot.device) && !choice.shape.takes_disk_type(&disk.r#type)
        });
        let unfit = unfit.map(|(slot, disk)| {
            let (device, machine) = (&slot.device, choice.shape.machine_type());
            let message = format!("vm.dataDisks: {machine} does not take the type of {}, which is {device}", disk.name);
            Blocker::new(Cause::InvalidSpec, message).remedy("give the entry another deviceName, for new disks")
        });
        if let (Some(zone), None) = (home.map(|(zone, _)| zone.clone()), choice.scope.zone()) {
            *zones = vec![zone];
        }
        unread.or(unfit).map_or(Ok(()), Err)
    }
}

fn reported_zones(input: &Input<TpuSlice>) -> BTreeSet<Zone> {
    input.object.status.iter().flat_map(|status| &status.data_disks).filter_map(|it| it.zone.parse().ok()).collect()
}

/// The disks of a deleted object. It always searches, since a disk can outlast every other trace of the spec that made it.
pub(in crate::backends::instance_group) fn remains(
    input: &Input<TpuSlice>,
    ctx: &Context,
) -> Result<Vec<ResourceId>, Halt> {
    let keeps = input.object.spec.vm.as_ref().is_some_and(|vm| !layout::kept(vm).is_empty());
    let mut zones = reported_zones(input);
    let mut ids = match ctx.marked(&input.project, &[ResourceKind::Disk]) {
        // A role that may not list disks holds up no object that shows no sign of any.
        Err(Halt::Unobserved(blocker)) if !blocker.is_inconclusive() && !keeps && zones.is_empty() => Vec::new(),
        found => found?,
    };
    // A zone's own list knows of a disk that was made a moment ago.
    let slices = input.object.status.iter().flat_map(|status| &status.slices).filter(|_| keeps);
    zones.extend(slices.filter_map(|slice| slice.zone.as_ref()?.parse::<Zone>().ok()));
    for collection in zones.iter().map(|zone| Collection::disks(&input.project, zone)) {
        ids.extend(ZoneDisks::read(&collection, ctx)?.ours.keys().map(|name| collection.id(name)));
    }
    Ok(ids)
}

/// How a deleted object's disk goes, once its `deletionPolicy` lets what it made go.
pub(in crate::backends::instance_group) fn removal(input: &Input<TpuSlice>, id: &ResourceId, disk: &Disk) -> Removal {
    let stays_with_its_group = !disk.users.is_empty() && !input.stored.adopted.is_empty();
    if (disk.labels.contains_key(ADOPTED_LABEL) || stays_with_its_group) && !input.may_delete_adopted() {
        let why = "it belongs to an adopted group and deletionPolicy is not Delete, and billing for it goes on";
        return Removal::Leave(why.to_owned());
    }
    Removal::Send(Write::delete(id))
}
