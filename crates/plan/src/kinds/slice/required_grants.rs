//! What a `CapacityPolicy` has to grant a slice: for every choice, and for whatever it did not describe itself.

use slicekeeper_wire::Project;
use slicekeeper_wire::compute::InstanceProperties;

use super::compare;
use super::goal::Goal;
use super::observe::Observed;
use super::offer::Terms;
use crate::policy::{Amount, RequiredGrant};

pub(super) fn of(goal: &Goal, observed: &Observed) -> Vec<RequiredGrant> {
    let project = &goal.project;
    let mut required_grants: Vec<_> =
        goal.choices().flat_map(|choice| &choice.source).flat_map(|it| it.required_grants(project)).collect();
    // An adopted slice runs as its own template says, not as the defaults of `vm` would.
    let adopted: Vec<_> = observed.groups().filter(|live| !live.made).collect();
    let builds = observed.replicas.iter().any(|it| it.replaceable || it.live().is_none_or(|live| live.made));
    if builds && goal.first.users_template.is_none() {
        required_grants.extend(observed.offers.iter().flat_map(|offer| of_machine(&offer.machine)));
    }
    let brought =
        observed.replicas.iter().filter_map(|replica| replica.blueprint.as_ref().ok()?.users_machine.as_ref());
    for machine in brought.chain(adopted.iter().map(|live| &live.template.properties)) {
        required_grants.extend(of_machine(machine).chain(of_terms(&Terms::in_template(machine, project), project)));
    }
    required_grants.extend(observed.denial.clone().map(RequiredGrant::Refused));
    required_grants.push(RequiredGrant::Chips(chips(goal, observed)));
    required_grants
}

fn of_machine(machine: &InstanceProperties) -> impl Iterator<Item = RequiredGrant> {
    let accounts =
        machine.service_accounts.iter().map(|it| RequiredGrant::ServiceAccount(compare::account(&it.email).to_owned()));
    let links = machine.network_interfaces.iter().flat_map(|it| [&it.network, &it.subnetwork]);
    accounts.chain(links.filter(|link| !link.is_empty()).map(|link| RequiredGrant::Network(link.clone())))
}

fn of_terms(terms: &Terms, project: &Project) -> Vec<RequiredGrant> {
    let reservation = terms
        .path()
        .map(|path| RequiredGrant::Reservation { owner: path.owner_or(project).clone(), name: path.name.clone() });
    [RequiredGrant::CapacityType(terms.capacity_type())].into_iter().chain(reservation).collect()
}

fn chips(goal: &Goal, observed: &Observed) -> Amount {
    let owned = observed.replicas.iter().filter_map(|it| it.site.owned());
    let groups = owned.chain(observed.surplus.iter().map(|(_, live)| live));
    let unfinished = observed.replicas.iter().filter(|replica| !replica.done).count();
    Amount {
        wanted: u64::from(goal.shape.chips()) * unfinished as u64,
        held: groups
            .map(|live| u64::from(live.group.size().max(live.vm_count())) * u64::from(live.shape.chips_per_host()))
            .sum(),
    }
}
