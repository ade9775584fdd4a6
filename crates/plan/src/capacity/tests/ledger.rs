//! Who is named as holding a reservation.

use proptest::prelude::*;
use serde_json::{Value, json};
use slicekeeper_api::{CapacityPolicy, CapacityReservation, CapacityReservationStatus, Kind};

use crate::allocation::{ClaimPhase, Entry, Indexed};
use crate::capacity::fixtures::*;
use crate::reconcile::Snapshot;
use crate::testing::{now, object, reconcile, seeded};

const POOL: &str = "projects/demo-project/locations/us-east5/clusters/ml/nodePools/tpus";

fn status(cache: &Snapshot) -> CapacityReservationStatus {
    reconcile(&object::<CapacityReservation>("v6e", "{zone: us-east5-b, existing: {name: v6e}}"), cache).status
}

fn holders(cache: &Snapshot) -> Vec<String> {
    let show = |it: slicekeeper_api::Holder| {
        let promised = it.promised.map(|amount| format!("+{amount}")).unwrap_or_default();
        format!("{} {} {}{promised}", it.kind, it.name.unwrap_or("-".into()), it.amount)
    };
    status(cache).holders.into_iter().map(show).collect()
}

fn member_of(group: &str) -> Value {
    let link = format!("projects/123456/zones/us-east5-b/instanceGroupManagers/{group}");
    with(vm(), "metadata", json!({"items": [{"key": "created-by", "value": link}]}))
}

fn pool_node() -> Value {
    let labels = json!({"goog-k8s-cluster-name": "ml", "goog-k8s-cluster-location": "us-east5", "goog-k8s-node-pool-name": "tpus"});
    with(member_of("gke-ml-tpus-grp"), "labels", labels)
}

#[test]
fn a_waiting_consumer_and_the_status_name_the_same_holders() {
    let mut cache = cache_with("reservations/v6e", v6e(32, 20));
    put(&mut cache, "instances/old-notebook", vm());
    put(&mut cache, "instances/stopped", with(vm(), "status", json!("TERMINATED")));
    put(&mut cache, "instances/on-demand", with(vm(), "resourceStatus", json!({})));
    (0..4).for_each(|index| put(&mut cache, &format!("instances/trainer-{index}"), member_of("trainer")));
    post(&mut cache, [claim("trainer", 16, ClaimPhase::Bound), claim("eval", 16, ClaimPhase::Pending(now()))]);

    assert_eq!(holders(&cache), ["TpuSlice trainer 16", "VM old-notebook 4"]);
    let blocker = queue(&cache, "v6e").turn(&group("eval")).unwrap_err();
    let message = "needs 16 chips; v6e has 12 of 32 free; held by TpuSlice ml/trainer (16) and VM old-notebook (4)";
    assert_eq!((&*blocker.message, &*blocker.remedy), (message, "free 4 chips or enlarge the reservation"));
    assert_eq!(status(&cache).queue[0].name.as_deref(), Some("eval"));
}

#[test]
fn vms_count_for_their_pool_or_group_and_a_pool_for_the_object_that_claims_it() {
    let mut cache = cache_with("reservations/v6e", v6e(32, 13));
    put(&mut cache, "instances/a", pool_node());
    put(&mut cache, "instances/b", pool_node());
    put(&mut cache, "instances/c", member_of("theirs"));
    assert_eq!(holders(&cache), ["NodePool ml/tpus 8", "InstanceGroup theirs 4", "Unattributed - 1"]);

    let mut pool = held_by(claim("pool", 0, ClaimPhase::Bound), id(POOL));
    std::sync::Arc::make_mut(&mut pool.by).key.kind = Kind::ReservedNodePool;
    post(&mut cache, [pool]);
    assert_eq!(holders(&cache)[0], "ReservedNodePool pool 8");
}

#[test]
fn a_promise_shrinks_by_what_has_been_delivered() {
    let mut cache = cache_with("reservations/v6e", v6e(32, 4));
    put(&mut cache, "instances/a", member_of("trainer"));
    post(&mut cache, [claim("trainer", 16, ClaimPhase::Admitted)]);
    assert_eq!(holders(&cache), ["TpuSlice trainer 4+12"]);
    assert_eq!(status(&cache).usage.map(|it| (it.used, it.promised, it.free)), Some((4, 12, 16)));
}

#[test]
fn a_tpu_node_on_any_reservation_is_attributed_only_where_exactly_one_fits() {
    let mut cache = cache_with("reservations/v6e", v6e(32, 8));
    put(&mut cache, "reservations/gpus", h100(1, 0));
    put(&mut cache, "nodes/spot", json!({"acceleratorType": "v6e-4", "state": "READY"}));
    put(&mut cache, "nodes/lab", json!({"acceleratorType": "v6e-8", "schedulingConfig": {"reserved": true}}));
    assert_eq!(holders(&cache), ["CloudTpuNode lab 8"]);

    let names = Entry::Names { resource: id("nodes/lab"), adopts: false };
    post(&mut cache, [Indexed { entry: names, ..claim("ours", 0, ClaimPhase::Bound) }]);
    assert_eq!(holders(&cache), ["TpuSlice ours 8"]);

    put(&mut cache, "reservations/second", v6e(32, 0));
    assert_eq!(holders(&cache), ["Unattributed - 8"]);
}

#[test]
fn a_queued_resource_counts_on_the_reservation_that_it_names() {
    let mut cache = cache_with("reservations/v6e", v6e(32, 8));
    put(&mut cache, "reservations/second", v6e(32, 8));
    for name in ["v6e", "second"] {
        let link = format!("projects/demo-project/locations/us-east5-b/reservations/{name}");
        put(&mut cache, &format!("queuedResources/on-{name}"), json!({"reservationName": link}));
        let node = json!({"acceleratorType": "v6e-8", "queuedResource": format!("queuedResources/on-{name}")});
        put(&mut cache, &format!("nodes/{name}-0"), node);
    }
    assert_eq!(holders(&cache), ["QueuedResource on-v6e 8"]);
}

#[test]
fn under_a_policy_other_objects_are_counted_and_not_named() {
    let mut cache = cache_with("reservations/v6e", v6e(32, 32));
    post(
        &mut cache,
        [
            claim("a", 16, ClaimPhase::Bound),
            claim("b", 16, ClaimPhase::Bound),
            claim("c", 4, ClaimPhase::Pending(now())),
        ],
    );
    let all = json!({"namespaces": ["*"], "projects": ["*"], "reservations": ["*"]});
    cache.policies.push(CapacityPolicy::new("all", serde_json::from_value(all).unwrap()));
    assert_eq!(holders(&cache), ["OtherNamespaces - 32"]);
    assert_eq!(status(&cache).queue[0].name, None);
}

#[test]
fn a_forgotten_vm_stays_in_sight_among_many_larger_holders() {
    let mut cache = cache_with("reservations/v6e", v6e(2000, 1604));
    put(&mut cache, "instances/forgotten", vm());
    post(&mut cache, (0..100).map(|index| claim(&format!("s{index}"), 16, ClaimPhase::Bound)));
    assert_eq!(holders(&cache)[49..], ["VM forgotten 4", "Others - 816"]);
}

#[test]
fn use_that_cannot_be_attributed_is_looked_into_once() {
    let cache = cache_with("reservations/v6e", v6e(32, 8));
    let mut object = object::<CapacityReservation>("v6e", "{zone: us-east5-b, existing: {name: v6e}}");
    let first = reconcile(&object, &cache);
    assert!(first.wake_at.is_some());
    object.status = Some(first.status);
    assert_eq!(reconcile(&object, &cache).wake_at, None);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_parts_add_up_to_googles_figure_however_stale_they_are(
        used in 0..200_u32,
        vms in 0..8_usize,
        claims in prop::collection::vec((1..40_u32, prop::sample::select(&[ClaimPhase::Bound, ClaimPhase::Admitted, ClaimPhase::Yielding][..])), 0..60),
    ) {
        let mut cache = cache_with("reservations/v6e", v6e(200, used));
        (0..vms).for_each(|index| put(&mut cache, &format!("instances/vm{index}"), member_of(&format!("s{}", index * 9))));
        post(&mut cache, claims.iter().enumerate().map(|(index, (chips, phase))| claim(&format!("s{index}"), *chips, *phase)));
        let status = status(&cache);
        let usage = status.usage.unwrap();
        prop_assert_eq!(status.holders.iter().map(|holder| holder.amount).sum::<u32>(), used);
        prop_assert_eq!(usage.used + usage.promised + usage.free, 200);
    }
}
