//! One cause from many reports.

use k8s_openapi::api::core::v1::{Event, Pod};
use slicekeeper_wire::Collection;

use super::*;
use crate::cluster::{NewNode, Remark, WaitingPod};

const OUT_OF_STOCK: &str = "The zone 'projects/demo-project/zones/us-east5-b' does not have enough resources available to fulfill the request.";

pub(super) fn pod(spec: &str) -> Pod {
    let mut whole = yaml("containers: [{name: c, resources: {limits: {google.com/tpu: '4'}}}]");
    merge(&mut whole, &yaml(spec));
    let metadata =
        json!({"name": "train-0", "namespace": "team", "uid": "u", "creationTimestamp": "2027-01-04T11:00:00Z"});
    from_value(json!({"metadata": metadata, "spec": whole})).unwrap()
}

pub(super) fn event(reason: &str, message: &str, minute: u32) -> Event {
    let at = format!("2027-01-04T11:{minute:02}:00Z");
    from_value(json!({"metadata": {}, "involvedObject": {"uid": "u"}, "reason": reason, "message": message, "lastTimestamp": at})).unwrap()
}

pub(super) fn failed(zone: &str, why: &str) -> String {
    format!(
        "Node scale up in zones {zone} associated with this pod failed: {why}. Pod is at risk of not being scheduled."
    )
}

impl Rig {
    pub(super) fn with_pod(mut self, spec: &str) -> Self {
        let waiting = WaitingPod::of(&pod(spec)).unwrap();
        self.cache.scaling.pods.insert(waiting.name.clone(), waiting);
        self
    }

    fn hear(&mut self, reason: &str, message: &str, minute: u32) {
        self.cache.scaling.pods.values_mut().for_each(|pod| _ = pod.hear(&Remark::of(&event(reason, message, minute))));
    }

    pub(super) fn fail(&mut self, why: &str) {
        self.hear("FailedScaleUp", &failed("us-east5-b", why), 10);
    }

    fn back_off(&mut self, code: &str, message: &str) {
        let scale_up = json!({"status": "Backoff", "backoffInfo": {"errorCode": code, "errorMessage": message}});
        self.cache.scaling.status = from_value(json!({"nodeGroups": [{"name": GROUP, "scaleUp": scale_up}]})).unwrap();
    }
}

fn waiting(rig: Rig) -> Rig {
    rig.running(0).with_pod("{}")
}

#[test]
fn a_reservation_is_not_to_blame_on_a_pool_that_names_none() {
    for why in ["Invalid Reservation", "Reservation capacity exceeded", "Insufficient reserved capacity"] {
        let mut rig = waiting(Rig::new("{}"));
        rig.fail(why);
        assert!(rig.waits(Cause::Stockout).evidence[0].message.contains(why));
        assert!(rig.is(ConditionType::FailedScaleUp) && !rig.is(ConditionType::Ready));
    }
}

#[test]
fn a_full_reservation_outranks_a_vague_or_misleading_text_but_not_a_quota() {
    let mut rig = waiting(Rig::reserved("{}"));
    rig.reserve_chips(32, 24);
    for why in ["Internal error", "Invalid Reservation", "GCE out of resources", "Insufficient reserved capacity"] {
        rig.fail(why);
        assert!(rig.waits(Cause::ReservationExhausted).message.starts_with("needs 16 chips; r has 8 of 32 free"));
    }
    rig.fail("GCE quota exceeded");
    rig.waits(Cause::QuotaExceeded);
}

#[test]
fn figures_do_not_outlive_the_shortage() {
    let mut rig = waiting(Rig::reserved("{}"));
    rig.reserve_chips(32, 32);
    rig.fail("Internal error");
    rig.waits(Cause::ReservationExhausted);
    rig.reserve_chips(32, 0);
    assert!(rig.waits(Cause::ReservationExhausted).message.ends_with("has room now"));
}

#[test]
fn an_internal_error_is_resolved_from_the_config_map_the_log_or_a_resize_request() {
    let mut rig = waiting(Rig::new("{}"));
    rig.fail("Internal error");
    rig.clone().waits(Cause::Unknown);
    let (error, at) =
        (json!({"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": OUT_OF_STOCK}), "2027-01-04T11:59:00Z");
    let [mut by_map, mut by_log, mut by_request] = [rig.clone(), rig.clone(), rig];
    by_map.back_off("RESOURCE_POOL_EXHAUSTED", OUT_OF_STOCK);
    by_log.list_item(Collection::group_errors(&id(GROUP)), json!({"timestamp": at, "error": error}));
    let request =
        json!({"name": "rr", "state": "FAILED", "creationTimestamp": at, "status": {"error": {"errors": [error]}}});
    by_request.list_item(Collection::resize_requests(&id(GROUP)), request);
    for mut rig in [by_map, by_log, by_request] {
        assert!(rig.waits(Cause::Stockout).message.contains("does not have enough resources"));
    }
}

#[test]
fn a_quota_is_shown_with_its_metric_scope_and_limit() {
    let mut rig = waiting(Rig::new("{}"));
    rig.fail("GCE quota exceeded");
    rig.back_off("QUOTA_EXCEEDED", "Quota 'TPUS_PER_TPU_FAMILY' exceeded. Limit: 0.0 in region us-east5.");
    let pending = rig.waits(Cause::QuotaExceeded);
    assert!(pending.message.contains("TPUS_PER_TPU_FAMILY (limit 0 in region us-east5)"), "{pending:?}");
    assert!(pending.remedy.contains("waiting does not help"));
}

#[test]
fn backoff_outranks_clauses_about_other_pools_and_keeps_the_real_cause() {
    let veto = "pod didn't trigger scale-up: 3 node(s) didn't match Pod's node affinity/selector, 1 in backoff after failed scale-up";
    let mut rig = waiting(Rig::new("{}"));
    rig.hear("NotTriggerScaleUp", veto, 20);
    rig.clone().waits(Cause::ScaleUpBackoff);
    rig.fail("IP space exhausted");
    let before = rig.waits(Cause::IpSpaceExhausted);
    rig.cache.scaling.pods.values_mut().for_each(|pod| pod.remarks.retain(|it| it.reason != "FailedScaleUp"));
    assert_eq!(rig.waits(Cause::IpSpaceExhausted), before);
}

#[test]
fn retries_with_new_ids_leave_the_status_as_it_is() {
    let mut rig = waiting(Rig::new("{}"));
    let text = |vm: &str| format!("Instance 'gke-ml-p-0a1b2c3d-{vm}' creation failed: {OUT_OF_STOCK}");
    rig.fail("GCE out of resources");
    rig.back_off("RESOURCE_POOL_EXHAUSTED", &text("x7k2"));
    let before = rig.waits(Cause::Stockout);
    rig.cache.scaling.status = Default::default();
    assert_eq!(rig.waits(Cause::Stockout), before);
    rig.back_off("RESOURCE_POOL_EXHAUSTED", &text("9qzt"));
    assert_eq!(rig.waits(Cause::Stockout), before);
}

#[test]
fn a_pool_at_its_maximum_says_so_whatever_the_autoscaler_calls_it() {
    let mut rig = Rig::new("{}").running(4).with_pod("{}");
    rig.rests();
    rig.hear("NotTriggerScaleUp", "pod didn't trigger scale-up (it wouldn't fit if a new node is added)", 5);
    assert!(rig.waits(Cause::MaxSizeReached).remedy.contains("replicas"));
    assert!(rig.is(ConditionType::Ready) && !rig.is(ConditionType::FailedScaleUp));
}

#[test]
fn a_failure_from_before_the_last_growth_never_comes_back() {
    let mut rig = waiting(Rig::new("{}"));
    rig.fail("GCE out of resources");
    rig.waits(Cause::Stockout);
    let node = NewNode { created: "2027-01-04T11:30:00Z".parse().unwrap(), name: "n".into() };
    rig.cache.scaling.new_nodes.insert("p".into(), node);
    rig.rests();
    rig.cache.scaling.new_nodes.clear();
    rig.rests();
    rig.hear("FailedScaleUp", &failed("us-east5-b", "GCE out of resources"), 40);
    rig.waits(Cause::Stockout);
}

#[test]
fn an_event_counts_only_against_a_pool_that_the_pod_could_use() {
    let pool = Rig::new("node: {taints: [{key: team, effect: NoSchedule}]}").running(0);
    let tolerant = |more: &str| format!("{{tolerations: [{{key: team, operator: Exists}}], {more}}}");
    let elsewhere =
        "https://www.googleapis.com/compute/v1/projects/demo-project/zones/us-east5-b/instanceGroups/gke-other-grp";
    for (spec, zone, why) in [
        ("{}".to_owned(), "us-east5-b", "GCE out of resources".to_owned()),
        (tolerant("nodeSelector: {slicekeeper.dev/pool: q}"), "us-east5-b", "GCE out of resources".into()),
        (
            tolerant("nodeSelector: {cloud.google.com/gke-tpu-topology: 8x8}"),
            "us-east5-b",
            "GCE out of resources".into(),
        ),
        (tolerant(""), "us-east5-a", "GCE out of resources".into()),
        (tolerant(""), "us-east5-b", format!("Reservation capacity exceeded {elsewhere}")),
    ] {
        let mut rig = pool.clone().with_pod(&spec);
        rig.hear("FailedScaleUp", &failed(zone, &why), 10);
        rig.rests();
    }
    let mut rig = pool.with_pod(&tolerant(""));
    rig.fail("GCE out of resources");
    rig.waits(Cause::Stockout);
}

#[test]
fn the_event_on_a_pod_names_nothing_of_another_namespace() {
    let mut rig = waiting(Rig::reserved("{}"));
    rig.reserve_chips(32, 32);
    rig.fail("Internal error");
    rig.waits(Cause::ReservationExhausted);
    let [event] = &rig.events[..] else { panic!("{:?}", rig.events) };
    assert_eq!(
        (event.reason.as_str(), event.pod.as_ref().unwrap().0.namespace.as_str()),
        ("ReservationExhausted", "team")
    );
    assert!(!event.note.contains("ml/") && !event.note.contains("held by"), "{event:?}");
}
