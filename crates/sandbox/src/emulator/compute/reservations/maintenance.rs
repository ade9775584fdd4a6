//! Maintenance and faults in an All Capacity reservation, where Google repairs hosts in place and recovers no slice.

use jiff::{SignedDuration, Timestamp};

use super::layout::{HostId, Layout, Maintenance, Part};
use crate::emulator::{Error, Result, World};

const WINDOW: SignedDuration = SignedDuration::from_hours(4);

impl World {
    pub(in crate::emulator::compute) fn layout_mut(&mut self, reservation: &str) -> Option<&mut Layout> {
        self.capacity_changed();
        self.compute.reservations.get_mut(reservation)?.layout.as_mut()
    }

    /// The VMs on those hosts of a reservation that `on` accepts.
    fn vms_on(&self, reservation: &str, on: impl Fn(HostId) -> bool) -> Vec<String> {
        let holders = self.compute.holders.get(reservation).into_iter().flatten();
        holders.filter(|vm| self.vm(vm).and_then(|vm| vm.lease.as_ref()?.host()).is_some_and(&on)).cloned().collect()
    }

    /// Announces a window. What is still pending when it opens is maintained then, all at once.
    pub(in crate::emulator::compute) fn announce_maintenance(
        &mut self,
        reservation: &str,
        part: Part,
        start: Timestamp,
    ) {
        let Some(layout) = self.layout_mut(reservation) else { return };
        let window = Some((start, start.checked_add(WINDOW).unwrap_or(start)));
        layout.window = window;
        for sub_block in layout.sub_blocks_mut(part).filter(|one| one.maintenance == Maintenance::None) {
            sub_block.maintenance = Maintenance::Pending;
        }
        let reservation = reservation.to_owned();
        self.at(start, move |world| {
            if world.layout_mut(&reservation).is_some_and(|layout| layout.window == window) {
                let due = world.due_for_maintenance(&reservation, Part::default(), "ALL").unwrap_or_default();
                due.into_iter().for_each(|part| world.maintain(&reservation, part));
            }
        });
    }

    /// The sub-blocks in a part and a `maintenanceScope` whose maintenance is pending. There must be one.
    pub(super) fn due_for_maintenance(&self, reservation: &str, part: Part, scope: &str) -> Result<Vec<Part>> {
        let layout = self.compute.reservations.get(reservation).and_then(|one| one.layout.as_ref());
        let due = layout.into_iter().flat_map(|layout| layout.sub_blocks(part)).filter(|(_, _, one)| {
            let left_out = if one.hosts_in_use() > 0 { "UNUSED_CAPACITY" } else { "RUNNING_VMS" };
            one.maintenance == Maintenance::Pending && scope != left_out
        });
        let due: Vec<Part> = due.map(|(block, sub_block, _)| Part::sub_block(block, sub_block)).collect();
        if due.is_empty() { Err(Error::bad_request("There is no pending maintenance to perform.")) } else { Ok(due) }
    }

    pub(in crate::emulator::compute) fn perform_maintenance(
        &mut self,
        reservation: &str,
        part: Part,
        scope: &str,
    ) -> Result<()> {
        self.due_for_maintenance(reservation, part, scope)?
            .into_iter()
            .for_each(|part| self.maintain(reservation, part));
        Ok(())
    }

    fn maintain(&mut self, reservation: &str, part: Part) {
        let sub_blocks = self.layout_mut(reservation).into_iter().flat_map(|layout| layout.sub_blocks_mut(part));
        sub_blocks.for_each(|sub_block| sub_block.maintenance = Maintenance::Ongoing);
        let vms = self.vms_on(reservation, |host| part.holds(host.block, host.sub_block));
        let down = self.take_down(&vms, "The hosts of the accelerator topology went into maintenance.");
        let reservation = reservation.to_owned();
        self.after(self.settings.maintenance_time(), move |world| {
            world.bring_up(&down);
            let Some(sub_block) = world.layout_mut(&reservation).and_then(|one| one.sub_blocks_mut(part).next()) else {
                return;
            };
            sub_block.maintenance = Maintenance::None;
            if std::mem::take(&mut sub_block.returns_unhealthy) {
                world.degrade(&reservation, part, 1, false);
            }
        });
    }

    /// Breaks, in each sub-block of a part, the first `hosts` hosts and perhaps the switch, until they are healed.
    pub(in crate::emulator::compute) fn degrade(&mut self, reservation: &str, part: Part, hosts: usize, switch: bool) {
        let Some(layout) = self.layout_mut(reservation) else { return };
        layout.sub_blocks_mut(part).for_each(|sub_block| sub_block.infra_degraded |= switch);
        let broken = layout.sub_blocks(part).flat_map(|(block, sub_block, found)| {
            (0..hosts.min(found.hosts.len())).map(move |host| HostId { block, sub_block, host })
        });
        broken.collect::<Vec<_>>().into_iter().for_each(|host| self.break_host(reservation, host, None));
        for vm in self.vms_on(reservation, |host| switch && part.holds(host.block, host.sub_block)) {
            self.fail_interconnect(&vm);
        }
    }

    pub(in crate::emulator::compute) fn heal(&mut self, reservation: &str, part: Part) {
        let sub_blocks = self.layout_mut(reservation).into_iter().flat_map(|layout| layout.sub_blocks_mut(part));
        sub_blocks.for_each(|sub_block| sub_block.infra_degraded = false);
        self.mend_hosts(reservation, part, None);
    }

    /// Takes a host out, for `outage` or until it is healed.
    pub(in crate::emulator::compute) fn break_host(
        &mut self,
        reservation: &str,
        id: HostId,
        outage: Option<SignedDuration>,
    ) {
        let Some(host) = self.layout_mut(reservation).and_then(|layout| layout.host_mut(id)) else { return };
        (host.faulty, host.in_repair) = (true, outage.is_some());
        let vms = self.vms_on(reservation, |host| host == id);
        self.take_down(&vms, "A host of the accelerator topology failed.");
        if let Some(outage) = outage {
            let (reservation, part) = (reservation.to_owned(), Part::sub_block(id.block, id.sub_block));
            self.after(outage, move |world| world.mend_hosts(&reservation, part, Some(id.host)));
        }
    }

    /// Mends the hosts of a part, or only the one with that index.
    fn mend_hosts(&mut self, reservation: &str, part: Part, only: Option<usize>) {
        let meant = |index| only.is_none_or(|only| only == index);
        for sub_block in self.layout_mut(reservation).into_iter().flat_map(|layout| layout.sub_blocks_mut(part)) {
            sub_block.hosts.iter_mut().enumerate().for_each(|(index, host)| host.faulty &= !meant(index));
        }
        let vms = self.vms_on(reservation, |host| part.holds(host.block, host.sub_block) && meant(host.host));
        self.bring_up(&self.with_ids(&vms));
    }
}
