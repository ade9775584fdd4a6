//! The accounts and networks that a `CapacityPolicy` has to grant a slice, whether or not its spec names them.

use slicekeeper_api::TpuSlice;
use slicekeeper_wire::compute::InstanceProperties;

use super::compare;
use crate::capacity::Terms;
use crate::policy::RequiredGrant;
use crate::replica::{Goal, Observed};

pub(super) fn of(goal: &Goal<TpuSlice>, observed: &Observed<TpuSlice>) -> Vec<RequiredGrant> {
    let (project, mut required) = (&goal.first.project, Vec::new());
    let builds =
        observed.replicas.iter().any(|it| it.is_replaceable || it.live.ours_or_offered().is_none_or(|live| live.made));
    if builds && goal.first.config.users_template.is_none() {
        required.extend(goal.choices().flat_map(|choice| of_machine(&choice.config.machine)));
    }
    // An adopted slice runs as its own template says, not as the defaults of `vm` would.
    let adopted = observed.all_hardware().filter(|live| !live.made).map(|live| &live.details.template.properties);
    let brought = observed.replicas.iter().filter_map(|it| it.desired.template.as_ref()?.parts.users_machine.as_ref());
    for machine in brought.chain(adopted) {
        required.extend(of_machine(machine).chain(Terms::in_template(machine, project).required_grants(project)));
    }
    required.extend(observed.inventory.denial.clone().map(RequiredGrant::Refused));
    required
}

fn of_machine(machine: &InstanceProperties) -> impl Iterator<Item = RequiredGrant> {
    let accounts =
        machine.service_accounts.iter().map(|it| RequiredGrant::ServiceAccount(compare::account(&it.email).to_owned()));
    let links = machine.network_interfaces.iter().flat_map(|it| [&it.network, &it.subnetwork]);
    accounts.chain(links.filter(|link| !link.is_empty()).map(|link| RequiredGrant::Network(link.clone())))
}
