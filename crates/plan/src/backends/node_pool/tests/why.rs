//! What `slicekeeper why` makes of the statuses that pools report.

use super::diagnosis::{event, failed, pod};
use super::*;
use crate::diagnosis::why::{Answer, Sight};

fn ask(rigs: &[&Rig], spec: &str) -> Answer {
    Sight { pools: rigs.iter().map(|rig| rig.object.clone()).collect(), ..Sight::default() }.pod(&pod(spec), &[])
}

#[test]
fn a_pods_own_faults_are_named_against_the_nearest_pool() {
    let slice = Rig::new("node: {labels: {team: a}}").running(0);
    let mut gpus = Rig::new("accelerator: gpu-l4").running(0);
    gpus.object.metadata.name = Some("gpus".into());
    let excluded = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: team, operator: NotIn, values: [a]}]}]}}}";
    for (spec, cause, words) in [
        (
            "nodeSelector: {cloud.google.com/gke-tpu-topology: 2x4}",
            Cause::SelectorMismatch,
            "topology: 2x4 and its nodes have 4x4",
        ),
        ("nodeSelector: {cloud.google.com/gke-spot: 'true'}", Cause::SelectorMismatch, "no such label"),
        (excluded, Cause::SelectorMismatch, "anything but a"),
        (
            "containers: [{name: c, resources: {limits: {google.com/tpu: '16'}}}]",
            Cause::RequestDoesNotFit,
            "each node has 4",
        ),
        ("containers: [{name: c, resources: {limits: {google.com/tpu: '1'}}}]", Cause::RequestDoesNotFit, "asks for 1"),
        (
            "{containers: [], nodeSelector: {team: a, slicekeeper.dev/pool: p}}",
            Cause::MissingToleration,
            "google.com/tpu=present:NoSchedule",
        ),
    ] {
        let answer = ask(&[&gpus, &slice], spec);
        assert_eq!((answer.cause, answer.pool.as_deref()), (Some(cause), Some("ReservedNodePool ml/p")), "{answer:?}");
        assert!(answer.message.contains(words), "{answer:?}");
    }
}

#[test]
fn a_label_that_only_gke_knows_is_not_held_against_a_pool() {
    let answer = ask(&[&Rig::new("{}").running(0)], "nodeSelector: {kubernetes.io/os: linux}");
    assert_eq!((answer.waiting, answer.cause), (true, None));
}

#[test]
fn a_pod_that_fits_gets_its_pools_cause() {
    let mut failing = Rig::new("{}").running(0).with_pod("{}");
    failing.fail("GCE out of resources");
    failing.reconcile();
    assert_eq!(ask(&[&failing], "{}").cause, Some(Cause::Stockout));
    assert_eq!(ask(&[&Rig::new("{}").running(4)], "{}").cause, Some(Cause::MaxSizeReached));
}

#[test]
fn look_alike_pools_of_which_one_is_reserved_are_pointed_out() {
    let answer = ask(&[&Rig::new("{}").running(0), &Rig::reserved("{}").running(0)], "{}");
    assert!(answer.notes[0].contains("which is reserved") && answer.notes[0].ends_with("slicekeeper.dev/pool: p"));
}

#[test]
fn with_no_pool_in_sight_the_pods_events_answer() {
    let sight = Sight { is_partial: true, ..Sight::default() };
    let mut events = vec![event("FailedScaleUp", &failed("us-east5-b", "GCE quota exceeded"), 5)];
    assert_eq!(sight.pod(&pod("{}"), &events).cause, Some(Cause::QuotaExceeded));
    events.push(event("ReservationExhausted", "its node pool cannot add a node", 6));
    let answer = sight.pod(&pod("{}"), &events);
    assert!(answer.cause == Some(Cause::ReservationExhausted) && answer.notes[0].contains("may be hidden"));
    assert_eq!(sight.pod(&pod("{}"), &[]).cause, None);
}

#[test]
fn a_pod_that_the_autoscaler_finds_too_large_is_not_said_to_fit() {
    let sight = Sight { pools: vec![Rig::new("{}").running(0).object], ..Sight::default() };
    let veto = event("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 Insufficient cpu", 5);
    let answer = sight.pod(&pod("{}"), &[veto]);
    assert!(!answer.message.contains("fits the pod") && answer.message.contains("CPU and memory"), "{answer:?}");
}
