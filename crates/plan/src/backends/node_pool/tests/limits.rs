//! What a pool asks of a policy and of a reservation's queue, and the fields that steer it.

use super::*;
use crate::allocation::{ClaimPhase, Entry};
use crate::capacity::fixtures::{claim, post};

fn allow(rig: &mut Rig, changes: &str) {
    let lists = ["projects", "clusters", "reservations", "capacityTypes", "serviceAccounts", "networks"];
    let mut spec: Value = lists.into_iter().map(|list| (list, json!(["*"]))).collect();
    merge(&mut spec, &yaml("{namespaces: [ml], actions: [Adopt], limits: {chips: 1000}}"));
    merge(&mut spec, &yaml(changes));
    rig.cache.policies = vec![from_value(json!({"metadata": {"name": "ml"}, "spec": spec})).unwrap()];
}

fn claims(rig: &Rig) -> Vec<(u32, ClaimPhase)> {
    let entries = reconcile(&rig.object, &rig.cache).entries;
    entries.iter().filter_map(Entry::claim).map(|claim| (claim.amount.chips, claim.phase)).collect()
}

#[test]
fn a_pool_that_waits_to_be_removed_still_counts_against_the_chip_limit() {
    let mut rig = Rig::new("{}").running(4);
    rig.edit("replicas: 0");
    let entries = reconcile(&rig.object, &rig.cache).entries;
    assert!(entries.iter().any(|entry| matches!(entry, Entry::Uses(usage) if usage.held.chips() == 16)), "{entries:?}");
}

#[test]
fn the_chips_of_a_pool_that_is_rebuilt_stay_promised_to_it() {
    let mut rig = Rig::reserved("{minNodes: 4, updatePolicy: Replace}").running(4);
    rig.reserve_chips(16, 16);
    rig.edit("node: {diskSizeGb: 500}");
    assert_eq!(rig.verbs(), [Verb::Delete]);

    rig.cache.resources.retain(|resource, _| *resource == id(RESERVATION));
    assert_eq!(claims(&rig), [(16, ClaimPhase::Admitted)]);
}

#[test]
fn a_policy_judges_the_account_that_an_adopted_pool_really_has() {
    let mut rig = Rig::new("{}").running(4);
    rig.change_pool(|pool| {
        (pool.config.labels, pool.config.resource_labels) = Default::default();
        pool.config.service_account = "admin@demo-project.iam.gserviceaccount.com".into();
    });
    (rig.object.metadata.annotations, rig.object.status) = (None, None);
    rig.edit("adopt: true");
    allow(&mut rig, "serviceAccounts: [default]");
    assert!(rig.waits(Cause::PolicyDenied).message.contains("admin@"));
}

#[test]
fn a_pool_is_not_adopted_or_made_larger_past_the_limit() {
    let mut rig = Rig::new("updatePolicy: Replace").running(4);
    allow(&mut rig, "limits: {chips: 16}");
    let mut edited = rig.clone();
    edited.edit("accelerator: tpu-v6e-32");
    edited.waits(Cause::PolicyDenied);

    rig.change_pool(|pool| (pool.config.labels, pool.config.resource_labels) = Default::default());
    rig.object.status = None;
    rig.edit("adopt: true");
    allow(&mut rig, "limits: {chips: 8}");
    rig.waits(Cause::PolicyDenied);
}

#[test]
fn a_higher_priority_passes_an_older_request() {
    let mut rig = Rig::reserved("minNodes: 4");
    rig.reserve_chips(16, 0);
    let mut older = claim("older", 16, ClaimPhase::Pending(jiff::Timestamp::UNIX_EPOCH));
    if let Entry::Claim(claim) = &mut older.entry {
        claim.reservation = id(RESERVATION);
    }
    post(&mut rig.cache, [older]);
    rig.waits(Cause::ReservationExhausted);

    rig.edit("priority: 1");
    assert_eq!(rig.verbs(), [Verb::Create]);
}

#[test]
fn suspend_holds_an_edit_back_until_it_is_unset() {
    let mut rig = Rig::new("{}").running(4);
    rig.edit("{suspend: true, node: {labels: {team: a}}}");
    rig.rests();
    assert!(rig.says(ConditionType::Suspended).contains("node.labels"));

    rig.edit("suspend: false");
    assert_eq!(rig.verbs(), [Verb::Update]);
}

#[test]
fn the_deletion_policy_at_the_time_of_deletion_decides() {
    for (policy, verbs) in [("Retain", &[][..]), ("Delete", &[Verb::Delete])] {
        let mut rig = Rig::new("{}").running(0);
        rig.edit(&format!("deletionPolicy: {policy}"));
        rig.object.metadata.deletion_timestamp = from_value(json!("2027-01-04T12:00:00Z")).unwrap();
        assert_eq!(rig.verbs(), verbs);
        assert_eq!(rig.events.iter().any(|event| event.note.contains("billing")), verbs.is_empty());
    }
}
