//! A pool goes only when nobody's work is on it.

use super::*;
use crate::cluster::Occupancy;
use crate::model::PodName;

fn occupied(rig: &mut Rig) {
    let workloads = vec![PodName { namespace: "ml".into(), name: "train-0".into() }];
    rig.cache.occupancy.insert("p".into(), Occupancy { node: None, workloads });
}

#[test]
fn scaling_down_and_replacing_wait_for_workloads_unless_they_may_be_evicted() {
    for edit in ["replicas: 0", "{zone: us-east5-a, updatePolicy: Replace}"] {
        let mut rig = Rig::new("{}").running(4);
        occupied(&mut rig);
        rig.edit(edit);
        assert!(rig.waits(Cause::WorkloadsRunning).message.contains("Pod ml/train-0"));
        rig.edit("whenBusy: Evict");
        assert_eq!(rig.verbs(), [Verb::Delete]);
    }
}

#[test]
fn a_pool_whose_pods_cannot_be_seen_goes_only_once_it_is_empty() {
    let mut rig = Rig::new("{}").running(4);
    rig.edit("replicas: 0");
    let steps = |rig: &Rig, cluster: Option<&str>| {
        let installation =
            crate::installation::Installation { cluster: cluster.map(id), ..crate::testing::installation() };
        let input = crate::reconcile::Input::new(&rig.object, &installation, crate::testing::now()).unwrap();
        crate::reconcile::plan(&input, &rig.cache, &rig.cache).unwrap().steps.len()
    };
    let elsewhere = Some("projects/demo-project/locations/us-east5/clusters/hub");
    let node = |name: &str| Occupancy { node: Some(name.to_owned()), workloads: Vec::new() };
    assert_eq!((steps(&rig, elsewhere), steps(&rig, None)), (0, 0));
    rig.cache.occupancy.insert("p".into(), node("gke-hub-p-99999999-abcd"));
    assert_eq!(steps(&rig, None), 0);
    rig.cache.occupancy.insert("p".into(), node("gke-ml-p-0a1b2c3d-abcd"));
    assert_eq!((steps(&rig, elsewhere), steps(&rig, None)), (0, 1));
    rig.resize(0, 0);
    assert_eq!(steps(&rig, elsewhere), 1);
}

#[test]
fn a_group_that_was_deleted_by_hand_blocks_nothing() {
    let mut rig = Rig::new("{}").running(4);
    rig.cache.resources.remove(&id(GROUP));
    rig.rests();
    rig.object.metadata.deletion_timestamp = from_value(json!("2027-01-04T12:00:00Z")).unwrap();
    assert_eq!(rig.verbs(), [Verb::Delete]);
}

#[test]
fn deleting_a_pool_that_was_never_valid_warns_of_no_bill() {
    let mut rig = Rig::new("maxNodes: 8");
    rig.waits(Cause::InvalidSpec);
    rig.object.metadata.deletion_timestamp = from_value(json!("2027-01-04T12:00:00Z")).unwrap();
    assert_eq!((rig.verbs(), rig.events), (vec![], vec![]));
}

#[test]
fn a_pool_is_not_ready_once_its_delete_has_been_sent() {
    let (rig, installation) = (Rig::new("{}").running(4), crate::testing::installation());
    let is_ready = |running: &[Verb]| {
        let mut input = crate::reconcile::Input::new(&rig.object, &installation, crate::testing::now()).unwrap();
        input.operations.running = running.iter().map(|verb| (id(POOL), *verb)).collect();
        crate::reconcile::plan(&input, &rig.cache, &rig.cache).unwrap().status.summary.is_true(ConditionType::Ready)
    };
    assert_eq!([is_ready(&[]), is_ready(&[Verb::Delete])], [true, false]);
}
