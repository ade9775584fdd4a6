//! Who is named as holding a reservation.

use proptest::prelude::*;
use serde_json::{Value, json};
use slicekeeper_api::{CapacityPolicy, CapacityReservation, CapacityReservationStatus, Kind};

use crate::capacity::fixtures::*;
use crate::pass::{Notice, Posted, Snapshot, Stand};
use crate::testing::{now, object, pass_over, seeded};

const POOL: &str = "projects/demo-project/locations/us-east5/clusters/ml/nodePools/tpus";

fn status(world: &Snapshot) -> CapacityReservationStatus {
    pass_over(&object::<CapacityReservation>("v6e", "{zone: us-east5-b, existing: {name: v6e}}"), world).status
}

fn holders(world: &Snapshot) -> Vec<String> {
    let show = |it: slicekeeper_api::Holder| {
        let promised = it.promised.map(|amount| format!("+{amount}")).unwrap_or_default();
        format!("{} {} {}{promised}", it.kind, it.name.unwrap_or("-".into()), it.amount)
    };
    status(world).holders.into_iter().map(show).collect()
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
    let mut world = world_with("reservations/v6e", v6e(32, 20));
    put(&mut world, "instances/old-notebook", vm());
    put(&mut world, "instances/stopped", with(vm(), "status", json!("TERMINATED")));
    put(&mut world, "instances/on-demand", with(vm(), "resourceStatus", json!({})));
    (0..4).for_each(|index| put(&mut world, &format!("instances/trainer-{index}"), member_of("trainer")));
    post(&mut world, [claim("trainer", 16, Stand::Holding), claim("eval", 16, Stand::Waiting)]);

    assert_eq!(holders(&world), ["TpuSlice trainer 16", "VM old-notebook 4"]);
    let blocker = supply(&world, "v6e").queue(&world, now()).turn(&group("eval")).unwrap_err();
    let message = "needs 16 chips; v6e has 12 of 32 free; held by TpuSlice ml/trainer (16) and VM old-notebook (4)";
    assert_eq!((&*blocker.message, &*blocker.remedy), (message, "free 4 chips or enlarge the reservation"));
    assert_eq!(status(&world).queue[0].name.as_deref(), Some("eval"));
}

#[test]
fn vms_count_for_their_pool_or_group_and_a_pool_for_the_object_that_claims_it() {
    let mut world = world_with("reservations/v6e", v6e(32, 13));
    put(&mut world, "instances/a", pool_node());
    put(&mut world, "instances/b", pool_node());
    put(&mut world, "instances/c", member_of("theirs"));
    assert_eq!(holders(&world), ["NodePool ml/tpus 8", "InstanceGroup theirs 4", "Unattributed - 1"]);

    let mut pool = held_by(claim("pool", 16, Stand::Standby), id(POOL));
    pool.by.key.kind = Kind::ReservedNodePool;
    post(&mut world, [pool]);
    assert_eq!(holders(&world)[0], "ReservedNodePool pool 8");
}

#[test]
fn a_promise_shrinks_by_what_has_been_delivered() {
    let mut world = world_with("reservations/v6e", v6e(32, 4));
    put(&mut world, "instances/a", member_of("trainer"));
    post(&mut world, [claim("trainer", 16, Stand::Promised)]);
    assert_eq!(holders(&world), ["TpuSlice trainer 4+12"]);
    assert_eq!(status(&world).usage.map(|it| (it.used, it.promised, it.free)), Some((4, 12, 16)));
}

#[test]
fn a_tpu_node_on_any_reservation_is_attributed_only_where_exactly_one_fits() {
    let mut world = world_with("reservations/v6e", v6e(32, 8));
    put(&mut world, "reservations/gpus", h100(1, 0));
    put(&mut world, "nodes/spot", json!({"acceleratorType": "v6e-4", "state": "READY"}));
    put(&mut world, "nodes/lab", json!({"acceleratorType": "v6e-8", "schedulingConfig": {"reserved": true}}));
    assert_eq!(holders(&world), ["CloudTpuNode lab 8"]);

    let names = Notice::Names { resource: id("nodes/lab"), adopts: false };
    post(&mut world, [Posted { notice: names, ..claim("ours", 0, Stand::Standby) }]);
    assert_eq!(holders(&world), ["TpuSlice ours 8"]);

    put(&mut world, "reservations/second", v6e(32, 0));
    assert_eq!(holders(&world), ["Unattributed - 8"]);
}

#[test]
fn a_queued_resource_counts_on_the_reservation_that_it_names() {
    let mut world = world_with("reservations/v6e", v6e(32, 8));
    put(&mut world, "reservations/second", v6e(32, 8));
    for name in ["v6e", "second"] {
        let link = format!("projects/demo-project/locations/us-east5-b/reservations/{name}");
        put(&mut world, &format!("queuedResources/on-{name}"), json!({"reservationName": link}));
        let node = json!({"acceleratorType": "v6e-8", "queuedResource": format!("queuedResources/on-{name}")});
        put(&mut world, &format!("nodes/{name}-0"), node);
    }
    assert_eq!(holders(&world), ["QueuedResource on-v6e 8"]);
}

#[test]
fn under_a_policy_other_objects_are_counted_and_not_named() {
    let mut world = world_with("reservations/v6e", v6e(32, 32));
    post(&mut world, [claim("a", 16, Stand::Holding), claim("b", 16, Stand::Holding), claim("c", 4, Stand::Waiting)]);
    let all = json!({"namespaces": ["*"], "projects": ["*"], "reservations": ["*"]});
    world.policies.push(CapacityPolicy::new("all", serde_json::from_value(all).unwrap()));
    assert_eq!(holders(&world), ["OtherNamespaces - 32"]);
    assert_eq!(status(&world).queue[0].name, None);
}

#[test]
fn a_forgotten_vm_stays_in_sight_among_many_larger_holders() {
    let mut world = world_with("reservations/v6e", v6e(2000, 1604));
    put(&mut world, "instances/forgotten", vm());
    post(&mut world, (0..100).map(|index| claim(&format!("s{index}"), 16, Stand::Holding)));
    assert_eq!(holders(&world)[49..], ["VM forgotten 4", "Others - 816"]);
}

#[test]
fn use_that_cannot_be_attributed_is_looked_into_once() {
    let world = world_with("reservations/v6e", v6e(32, 8));
    let mut object = object::<CapacityReservation>("v6e", "{zone: us-east5-b, existing: {name: v6e}}");
    let first = pass_over(&object, &world);
    assert!(first.wake_at.is_some());
    object.status = Some(first.status);
    assert_eq!(pass_over(&object, &world).wake_at, None);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_parts_add_up_to_googles_figure_however_stale_they_are(
        used in 0..200_u32,
        vms in 0..8_usize,
        claims in prop::collection::vec((1..40_u32, prop::sample::select(&[Stand::Holding, Stand::Promised, Stand::Standby][..])), 0..60),
    ) {
        let mut world = world_with("reservations/v6e", v6e(200, used));
        (0..vms).for_each(|index| put(&mut world, &format!("instances/vm{index}"), member_of(&format!("s{}", index * 9))));
        post(&mut world, claims.iter().enumerate().map(|(index, (chips, stand))| claim(&format!("s{index}"), *chips, *stand)));
        let status = status(&world);
        let usage = status.usage.unwrap();
        prop_assert_eq!(status.holders.iter().map(|holder| holder.amount).sum::<u32>(), used);
        prop_assert_eq!(usage.used + usage.promised + usage.free, 200);
    }
}
