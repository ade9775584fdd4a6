//! The cloud resources that a slice would use without having made them.

use slicekeeper_wire::{Collection, ResourceId, ResourceKind, last_segment};

use super::goal::Goal;
use super::health::Health;
use super::live::Live;
use super::observe::Replica;
use crate::ownership::Mark;
use crate::policy::references::{check, check_disk};
use crate::reconcile::{Blocker, Context, Halt};

/// Why a replica may not use what it refers to, if so.
pub(super) fn refusal(goal: &Goal, replica: &Replica, ctx: &Context) -> Result<Option<Blocker>, Halt> {
    Ok(Halt::tolerate(check_all(goal, replica, ctx))?.err())
}

fn check_all(goal: &Goal, replica: &Replica, ctx: &Context) -> Result<(), Halt> {
    let choice = goal.choice(replica.position);
    for (field, id) in [("instanceTemplate", &choice.users_template), ("workloadPolicy", &choice.users_policy)] {
        id.iter().try_for_each(|id| check(field, id, ctx))?;
    }
    let adopted = replica.live().filter(|live| !live.made);
    // A whole group that its namespace left behind may change hands, unless it would bring a Secret along.
    let may_move = |live: &&Live| {
        Mark::in_description(&live.group.description).is_some() && live.template.properties.metadata.items.is_empty()
    };
    if let Some(live) = adopted.filter(|live| !may_move(live)) {
        [&live.id, &live.template_id].into_iter().chain(&live.policy_id).try_for_each(|id| check("adopt", id, ctx))?;
    }
    // Disks are read only while new VMs may come, so that naming one costs nothing at rest.
    let is_running = replica.site.owned().is_some_and(|live| live.health == Health::Active);
    if replica.done || (is_running && replica.differences.is_empty()) {
        return Ok(());
    }
    let brought = replica.blueprint.as_ref().ok().and_then(|blueprint| blueprint.users_machine.as_ref());
    let machines = [
        ("vm.dataDisks", Some(&replica.offer.machine)),
        ("instanceTemplate", brought),
        ("adopt", adopted.map(|live| &live.template.properties)),
    ];
    for (field, machine) in machines {
        for disk in machine.iter().flat_map(|machine| &machine.disks).filter(|disk| !disk.source.is_empty()) {
            for id in places(goal, replica, &disk.source, ctx)? {
                check_disk(field, &id, ctx)?;
            }
        }
    }
    Ok(())
}

/// Every disk that a template's `source` may turn out to mean. Google looks for a name in the zone of the VM.
fn places(goal: &Goal, replica: &Replica, source: &str, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
    let (name, scope) = (last_segment(source), replica.next_id.scope());
    let mut zones = scope.zone().map_or_else(|| replica.offer.zones.clone(), |zone| vec![zone.clone()]);
    if zones.is_empty() {
        let all = ctx.list_shared(&Collection::everywhere(&goal.project, ResourceKind::Disk))?;
        let named =
            all.iter().filter(|disk| disk.is_called(name)).filter_map(|disk| disk.id()?.scope().zone().cloned());
        zones.extend(named.filter(|zone| Some(zone.region()) == scope.region()));
    }
    let by_name = zones.iter().map(|zone| Collection::disks(&goal.project, zone).id(name));
    Ok(by_name.chain(ResourceId::from_link(source).filter(|id| id.scope().zone().is_some())).collect())
}
