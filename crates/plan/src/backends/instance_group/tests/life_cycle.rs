//! The life cycle that all backends share, followed from one reconcile to the next on a slice.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use slicekeeper_api::{Cause, ConditionType, TpuSlice, names};
use slicekeeper_wire::{ApiError, ResourceKind, Verb};

use super::{granted, slice};
use crate::allocation::{ClaimPhase, Demand, Entry, Growth, Indexed};
use crate::capacity::fixtures::{claim, group, id, post, put, v6e};
use crate::cloud::Amount;
use crate::model::Purpose;
use crate::reconcile::{Failure, Input, Operations, Plan, Snapshot, plan};
use crate::testing::{installation, now, stored_status};

use ClaimPhase::{Admitted, Bound, Pending, Yielding};

struct Rig {
    object: TpuSlice,
    cache: Snapshot,
    operations: Operations,
    now: Timestamp,
}

/// What one reconcile sends for the groups, what it claims, and the state of each replica.
type Step = (Vec<(Verb, Purpose)>, Vec<(u32, ClaimPhase)>, String);

impl Rig {
    /// A slice of 16 chips that runs on the reservation `v6e`, and fills it.
    fn running(fields: &Value) -> Self {
        let mut all = json!({"zone": "us-east5-b", "capacity": {"reservation": "v6e"}});
        all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let (object, operations) = (slice(&all), Operations::default());
        let mut rig = Self { object, cache: Snapshot::default(), operations, now: now() };
        rig.groups(16, |_| {});
        rig.plan();
        rig
    }

    /// The same, with its template and policy made, and no group yet.
    fn vacant(fields: &Value, used: u32) -> Self {
        let mut rig = Self::running(fields);
        rig.remove_groups(used);
        rig.object.status = None;
        rig
    }

    /// Google has all that the spec asks for, with each group changed so, and says that this much is used.
    fn groups(&mut self, used: u32, change: impl Fn(&mut Value)) {
        let change = |kind, body: &mut Value| {
            if kind == ResourceKind::InstanceGroupManager {
                change(body)
            }
        };
        let mut built = self.object.clone();
        (built.spec.cloud.suspend, built.status) = (false, None);
        self.cache.resources = granted(&built, change).resources;
        let replicas = self.object.spec.replicas;
        put(&mut self.cache, "reservations/v6e", v6e(16 * replicas, used * replicas));
    }

    fn remove_groups(&mut self, used: u32) {
        self.groups(used, |_| {});
        self.cache
            .resources
            .retain(|id, _| !matches!(id.kind(), ResourceKind::InstanceGroupManager | ResourceKind::Instance));
    }

    fn fail(&mut self) {
        self.groups(16, |group| group["status"]["appliedAcceleratorTopologies"][0]["state"] = "FAILED".into());
    }

    fn empty(&mut self) {
        self.groups(0, |group| (group["targetSize"], group["status"]) = (0.into(), json!({})));
    }

    /// Google holds the request for its VMs, and is out of stock.
    fn stock_out(&mut self) {
        let check = json!({"error": {"errors": [{"code": "ZONE_RESOURCE_POOL_EXHAUSTED"}]}});
        let status = json!({"bulkInstanceOperation": {"inProgress": true, "lastProgressCheck": check}});
        self.groups(0, |group| group["status"] = status.clone());
    }

    fn refuse_create(&mut self, message: &str) {
        let failure = Failure { verb: Verb::Create, error: ApiError::new(message), attempts: 1, retry_at: self.now };
        self.operations.failures.insert(group("s"), failure);
    }

    fn ask_to_rebuild(&mut self, value: &str) {
        self.object.metadata.annotations = Some([(names::REBUILD_AT_ANNOTATION.to_owned(), value.to_owned())].into());
    }

    fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    fn plan(&mut self) -> Plan<TpuSlice> {
        let installation = installation();
        let mut input = Input::new(&self.object, &installation, self.now).unwrap();
        input.operations = self.operations.clone();
        let plan = plan(&input, &self.cache, &self.cache).unwrap();
        self.object.status = stored_status(&plan);
        plan
    }

    fn step(&mut self) -> Step {
        let plan = self.plan();
        let steps = plan.steps.iter().filter(|step| step.write.target.kind() == ResourceKind::InstanceGroupManager);
        (
            steps.map(|step| (step.write.verb, step.purpose)).collect(),
            plan.entries.iter().filter_map(Entry::claim).map(|claim| (claim.amount.chips, claim.phase)).collect(),
            plan.status.slices.iter().map(|slice| slice.state.as_str()).collect::<Vec<_>>().join(" "),
        )
    }

    #[track_caller]
    fn expect(&mut self, steps: &[(Verb, Purpose)], claims: &[(u32, ClaimPhase)], states: &str) {
        assert_eq!(self.step(), (steps.to_vec(), claims.to_vec(), states.to_owned()), "{:#?}", self.object.status);
    }

    /// What it counts against its namespace's limit.
    fn held(&mut self) -> u64 {
        self.plan().entries.iter().find_map(Entry::usage).unwrap().held.chips()
    }

    fn cause(&self) -> Option<Cause> {
        Some(self.object.status.as_ref()?.summary.pending.as_ref()?.cause)
    }
}

const CREATE: (Verb, Purpose) = (Verb::Create, Purpose::Acquire);
const REBUILD: (Verb, Purpose) = (Verb::Create, Purpose::Rebuild);
const REPAIR: (Verb, Purpose) = (Verb::Resize, Purpose::Repair);
const REPLACE: (Verb, Purpose) = (Verb::Delete, Purpose::Replace);

#[test]
fn a_replica_waits_from_when_it_began_to_and_is_admitted_before_google_is_asked() {
    let mut rig = Rig::vacant(&json!({}), 16);
    rig.expect(&[], &[(16, Pending(now()))], "WAITING");
    rig.wait(60);
    rig.expect(&[], &[(16, Pending(now()))], "WAITING");
    assert_eq!(rig.held(), 0);

    rig.object.spec.replicas = 0;
    rig.expect(&[], &[], "");
    rig.object.spec.replicas = 1;
    rig.expect(&[], &[(16, Pending(rig.now))], "WAITING");

    rig.remove_groups(0);
    rig.expect(&[CREATE], &[(16, Admitted)], "PROVISIONING");
    assert_eq!(rig.held(), 16);
    rig.groups(16, |_| {});
    rig.expect(&[], &[(16, Bound)], "ACTIVE");
}

#[test]
fn a_repair_keeps_the_chips_and_counts_against_the_limit_throughout() {
    let mut rig = Rig::running(&json!({}));
    rig.fail();
    rig.expect(&[REPAIR], &[(16, Bound)], "FAILED");
    rig.empty();
    rig.expect(&[REPAIR], &[(16, Admitted)], "REBUILDING");
    assert_eq!(rig.held(), 16);
    rig.groups(16, |_| {});
    rig.expect(&[], &[(16, Bound)], "ACTIVE");
    assert_eq!(rig.plan().status.ready_replicas, 1);

    rig.fail();
    assert_eq!((rig.step().0, rig.plan().wake_at), (vec![], Some(now() + SignedDuration::from_secs(30))));
    rig.wait(30);
    assert_eq!(rig.step().0, [REPAIR]);
}

#[test]
fn a_replica_that_is_not_repaired_keeps_nothing_for_it() {
    let mut rig = Rig::running(&json!({"repair": {"policy": "None"}}));
    rig.empty();
    for _ in 0..2 {
        rig.expect(&[], &[], "FAILED");
        assert_eq!(rig.held(), 0);
    }
}

#[test]
fn chips_are_released_only_once_no_pool_can_grow_into_them() {
    let pool = |open| {
        let (reservation, step) = (id("reservations/v6e"), Amount::of(1, 4));
        let pool = id("projects/demo-project/locations/us-east5/clusters/ml/nodePools/p");
        let entry = Entry::Growth(Growth { reservation, pool, step, wanted: 4, open, demand: Demand::None });
        Indexed { entry, ..claim("p", 0, Bound) }
    };
    let mut rig = Rig::running(&json!({}));
    rig.fail();
    post(&mut rig.cache, [pool(4)]);
    assert_eq!(rig.step().0, []);
    assert!(rig.plan().entries.iter().filter_map(Entry::claim).all(|claim| claim.returns));

    rig.cache.indexed.clear();
    post(&mut rig.cache, [pool(0)]);
    assert_eq!(rig.step().0, [REPAIR]);
    assert_eq!(rig.object.status.unwrap().slices[0].repair.as_ref().unwrap().attempts, 1);
}

#[test]
fn rebuild_at_replaces_one_replica_at_a_time_keeps_its_chips_and_acts_once() {
    let mut rig = Rig::running(&json!({"replicas": 2}));
    rig.ask_to_rebuild("first");
    assert_eq!(rig.step().0, [REPLACE]);
    rig.cache.resources.remove(&group("s"));
    put(&mut rig.cache, "reservations/v6e", v6e(32, 16));
    rig.expect(&[REBUILD], &[(16, Admitted), (16, Bound)], "PROVISIONING ACTIVE");

    rig.groups(16, |_| {});
    assert_eq!(rig.plan().steps.iter().map(|step| step.write.target.name()).collect::<Vec<_>>(), ["s-1"]);
    rig.cache.resources.remove(&group("s-1"));
    assert_eq!(rig.step().0, [REBUILD]);
    rig.groups(16, |_| {});
    rig.expect(&[], &[(16, Bound), (16, Bound)], "ACTIVE ACTIVE");
    assert_eq!(rig.object.status.unwrap().last_handled_rebuild_at.as_deref(), Some("first"));
}

#[test]
fn rebuild_at_does_nothing_after_a_restore_and_can_be_called_off() {
    let mut rig = Rig::running(&json!({}));
    rig.ask_to_rebuild("first");
    rig.object.status = None;
    for _ in 0..2 {
        rig.expect(&[], &[(16, Bound)], "ACTIVE");
    }

    rig.object.spec.cloud.suspend = true;
    rig.ask_to_rebuild("second");
    rig.expect(&[], &[(16, Bound)], "ACTIVE");
    assert_eq!(
        rig.object.status.as_ref().unwrap().summary.condition(ConditionType::UpToDate).unwrap().reason,
        "HeldBack"
    );
    (rig.object.spec.cloud.suspend, rig.object.metadata.annotations) = (false, None);
    rig.expect(&[], &[(16, Bound)], "ACTIVE");
}

#[test]
fn an_edit_that_needs_more_chips_than_are_free_takes_nothing_down() {
    let mut rig = Rig::running(&json!({"updatePolicy": "Replace"}));
    rig.object.spec.consumer.accelerator = "tpu-v6e-32".to_owned();
    put(&mut rig.cache, "reservations/v6e", v6e(32, 32));
    rig.expect(&[], &[(16, Bound), (16, Pending(now()))], "ACTIVE");
}

#[test]
fn a_request_that_keeps_failing_for_a_reason_of_its_own_yields_after_two_minutes() {
    let mut rig = Rig::vacant(&json!({}), 0);
    rig.plan();
    rig.refuse_create("Quota 'TPUS_PER_TPU_FAMILY' exceeded. Limit: 0.0 in region us-east5.");
    assert_eq!(rig.plan().wake_at, Some(now() + SignedDuration::from_mins(2)));
    rig.wait(119);
    rig.operations.failures.values_mut().for_each(|failure| failure.retry_at = Timestamp::MAX);
    rig.expect(&[], &[(16, Admitted)], "WAITING");
    rig.wait(1);
    rig.expect(&[], &[(16, Yielding)], "WAITING");
    assert_eq!((rig.held(), rig.cause()), (0, Some(Cause::QuotaExceeded)));

    rig.object.metadata.generation = Some(2);
    assert!(matches!(rig.step().1[..], [(16, Pending(_))]));
}

#[test]
fn a_request_that_meets_a_stockout_keeps_its_turn() {
    let mut rig = Rig::vacant(&json!({}), 0);
    rig.plan();
    rig.refuse_create("ZONE_RESOURCE_POOL_EXHAUSTED");
    rig.operations.failures.values_mut().for_each(|failure| failure.retry_at = Timestamp::MAX);
    rig.plan();
    rig.wait(1800);
    assert_eq!(rig.step().1, [(16, Admitted)]);
}

#[test]
fn a_request_that_google_holds_keeps_its_chips_without_any_state() {
    let mut rig = Rig::vacant(&json!({}), 0);
    rig.stock_out();
    rig.expect(&[], &[(16, Admitted)], "PROVISIONING");
}

#[test]
fn a_request_that_keeps_failing_on_no_reservation_stops_counting_against_the_limit() {
    let mut rig = Rig::vacant(&json!({"capacity": {"spot": {}}}), 0);
    rig.plan();
    rig.refuse_create("Quota 'TPUS_PER_TPU_FAMILY' exceeded. Limit: 0.0 in region us-east5.");
    rig.operations.failures.values_mut().for_each(|failure| failure.retry_at = Timestamp::MAX);
    assert_eq!(rig.held(), 16);
    rig.wait(120);
    assert_eq!(rig.held(), 0);
}

#[test]
fn a_replica_that_has_lost_all_its_vms_is_repaired_as_it_was_while_an_edit_waits() {
    let mut rig = Rig::running(&json!({}));
    rig.empty();
    rig.object.spec.vm = slice(&json!({"vm": {"tags": ["new"]}})).spec.vm;
    assert_eq!(rig.step().0, [REPAIR]);
}

#[test]
fn vms_that_are_being_deleted_are_a_fault_only_if_we_did_not_ask_for_it() {
    for (is_ours, cause) in [(true, None), (false, Some(Cause::SliceFailed))] {
        let mut rig = Rig::running(&json!({}));
        rig.ask_to_rebuild(if is_ours { "now" } else { "" });
        rig.plan();
        rig.groups(16, |group| group["targetSize"] = 0.into());
        rig.plan();
        assert_eq!(rig.cause(), cause);
    }
}

#[test]
fn rebuild_at_empties_an_adopted_group_and_does_not_delete_it() {
    let mut rig = Rig::vacant(&json!({"adopt": true}), 16);
    rig.groups(16, |group| group["description"] = "".into());
    rig.plan();
    rig.ask_to_rebuild("now");
    assert_eq!(rig.step().0, [(Verb::Resize, Purpose::Replace)]);
}

#[test]
fn a_repair_that_meets_a_stockout_falls_back() {
    let mut rig = Rig::running(&json!({"fallback": [{"after": "1m", "capacity": {"spot": {}}}]}));
    for happens in [Rig::fail, Rig::empty, Rig::stock_out] {
        happens(&mut rig);
        rig.plan();
    }
    rig.wait(60);
    assert!(rig.plan().events.iter().any(|event| event.reason == "FallingBack"));
}

#[test]
fn rebuild_at_leaves_a_fallback_only_for_a_reservation_that_has_room() {
    for (used, claims) in [(16, vec![]), (0, vec![16])] {
        let mut rig = Rig::running(&json!({"capacity": {"spot": {}}}));
        let fields =
            json!({"capacity": {"reservation": "v6e"}, "fallback": [{"after": "1m", "capacity": {"spot": {}}}]});
        rig.object.spec.consumer = slice(&fields).spec.consumer;
        put(&mut rig.cache, "reservations/v6e", v6e(16, used));
        rig.ask_to_rebuild("now");
        assert_eq!(rig.step().1.iter().map(|(chips, _)| *chips).collect::<Vec<_>>(), claims);
    }
}

#[test]
fn what_suspend_holds_back_claims_nothing_and_is_not_provisioning() {
    let mut rig = Rig::vacant(&json!({"suspend": true}), 0);
    rig.expect(&[], &[], "WAITING");
    assert_eq!(rig.held(), 0);

    let mut rig = Rig::running(&json!({"suspend": true}));
    rig.fail();
    rig.expect(&[], &[(16, Bound)], "FAILED");
    assert_eq!(rig.object.status.unwrap().slices[0].repair, None);
}

#[test]
fn the_status_of_a_thousand_running_replicas_fits_in_an_object() {
    let status = Rig::running(&json!({"replicas": 1000})).object.status.unwrap();
    assert_eq!(status.ready_replicas, 1000);
    assert!(serde_json::to_string(&status).unwrap().len() < 512 * 1024);
}
