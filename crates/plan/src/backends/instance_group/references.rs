//! The cloud resources that a slice would use without having made them.

use slicekeeper_api::TpuSlice;
use slicekeeper_wire::compute::InstanceProperties;
use slicekeeper_wire::{Collection, ResourceId, ResourceKind, Zone, last_segment};

use super::config::Config;
use super::group::Live;
use crate::backends::references::{check, check_disk};
use crate::model::{Blocker, Halt};
use crate::ownership::Mark;
use crate::reconcile::Context;
use crate::replica::{Choice, Health, Replica};

/// The VM of the user's own template, and the zones that the next group may land in.
type Next<'a> = (Option<&'a InstanceProperties>, &'a [Zone]);

/// Why a replica may not use what it refers to, if so.
pub(super) fn refusal(
    choice: &Choice<Config>,
    replica: &Replica<TpuSlice>,
    next: Next,
    ctx: &Context,
) -> Result<Option<Blocker>, Halt> {
    Ok(Halt::tolerate(check_all(choice, replica, next, ctx))?.err())
}

fn check_all(
    choice: &Choice<Config>,
    replica: &Replica<TpuSlice>,
    (brought, zones): Next,
    ctx: &Context,
) -> Result<(), Halt> {
    for (field, id) in
        [("instanceTemplate", &choice.config.users_template), ("workloadPolicy", &choice.config.users_policy)]
    {
        id.iter().try_for_each(|id| check(field, id, ctx))?;
    }
    let adopted = replica.live.ours_or_offered().filter(|live| !live.made);
    // A whole group that its namespace left behind may change hands, unless it would bring a Secret along.
    let may_move = |live: &&Live| {
        Mark::in_description(&live.details.group.description).is_some()
            && live.details.template.properties.metadata.items.is_empty()
    };
    if let Some(live) = adopted.filter(|live| !may_move(live)) {
        [&live.id, &live.details.template_id]
            .into_iter()
            .chain(&live.details.policy_id)
            .try_for_each(|id| check("adopt", id, ctx))?;
    }
    // Disks are read only while new VMs may come, so that naming one costs nothing at rest.
    let is_running = replica.hardware().is_some_and(|live| live.health == Health::Active);
    if !replica.state.rebuild && (replica.state.finished || (is_running && replica.differences.is_empty())) {
        return Ok(());
    }
    let machines = [
        ("vm.dataDisks", Some(&choice.config.machine)),
        ("instanceTemplate", brought),
        ("adopt", adopted.map(|live| &live.details.template.properties)),
    ];
    for (field, machine) in machines {
        for disk in machine.iter().flat_map(|machine| &machine.disks).filter(|disk| !disk.source.is_empty()) {
            for id in places(choice, zones, &disk.source, ctx)? {
                check_disk(field, &id, ctx)?;
            }
        }
    }
    Ok(())
}

/// Every disk that a template's `source` may turn out to mean. Google looks for a name in the zone of the VM.
fn places(choice: &Choice<Config>, zones: &[Zone], source: &str, ctx: &Context) -> Result<Vec<ResourceId>, Halt> {
    let (name, scope) = (last_segment(source), &choice.scope);
    let mut zones = scope.zone().map_or_else(|| zones.to_vec(), |zone| vec![zone.clone()]);
    if zones.is_empty() {
        let all = ctx.list_shared(&Collection::everywhere(&choice.project, ResourceKind::Disk))?;
        let named =
            all.iter().filter(|disk| disk.is_called(name)).filter_map(|disk| disk.id()?.scope().zone().cloned());
        zones.extend(named.filter(|zone| Some(zone.region()) == scope.region()));
    }
    let by_name = zones.iter().map(|zone| Collection::disks(&choice.project, zone).id(name));
    Ok(by_name.chain(ResourceId::from_link(source).filter(|id| id.scope().zone().is_some())).collect())
}
