//! The autoscaler's formats, whole, cut and shuffled.

use proptest::prelude::*;

use super::*;
use crate::classify::tests::seeded;

const LINK: &str =
    "https://www.googleapis.com/compute/v1/projects/acme/zones/us-east5-b/instanceGroups/gke-ml-train-1a2b3c4d-grp";
const POOL_URL: &str = "https://www.googleapis.com/compute/v1/projects/acme/zones/us-east5-b/instanceGroupManagers/gke-ml-train-1a2b3c4d-grp";

fn failed(reasons: &str) -> String {
    format!(
        "Node scale up in zones us-east5-a, us-east5-b associated with this pod failed: {reasons}. Pod is at risk of not being scheduled."
    )
}

#[test]
fn a_failed_scale_up_gives_zones_reasons_and_the_group() {
    let event = FailedScaleUp::parse(&failed(&format!("Internal error, Reservation not ready: {LINK}"))).unwrap();
    assert_eq!(event.zones, ["us-east5-a", "us-east5-b"]);
    assert_eq!(
        event.reasons.iter().map(|it| it.cause).collect::<Vec<_>>(),
        [Cause::Unknown, Cause::ReservationNotReady]
    );
    assert_eq!(event.cause(), Cause::ReservationNotReady);
    let group = event.reasons[1].group.as_ref().unwrap();
    assert!(group.matches(POOL_URL));
    assert!(!group.matches(&format!("{POOL_URL}2")) && !group.matches(&POOL_URL.replace("east5-b", "east5-a")));
}

#[test]
fn a_failed_scale_up_cut_anywhere_keeps_its_cause_and_never_names_another_group() {
    let whole = failed(&format!("Reservation capacity exceeded: {LINK}"));
    for end in whole.find(": https").unwrap()..whole.len() {
        let event = FailedScaleUp::parse(&whole[..end]).unwrap();
        assert_eq!(event.cause(), Cause::ReservationExhausted, "{}", &whole[..end]);
        assert!(event.reasons[0].group.as_ref().is_none_or(|group| group.matches(POOL_URL)), "{}", &whole[..end]);
    }
}

#[test]
fn a_triggered_scale_up_lists_every_group() {
    let event =
        TriggeredScaleUp::parse(&format!("Pod triggered scale-up: [{{{LINK} 0->4 (max: 4)}} {{spare 1->2 (max: 9)}}]"));
    let groups = event.unwrap().groups;
    let seen: Vec<_> = groups.iter().map(|it| (it.group.matches(POOL_URL), it.from, it.to, it.max)).collect();
    assert_eq!(seen, [(true, 0, 4, 4), (false, 1, 2, 9)]);
}

#[test]
fn group_events_give_the_group_the_code_and_computes_text() {
    let quota = "Quota 'CPUS' exceeded. Limit: 8.0 in region us-east5.";
    for (message, code, cause) in [
        (
            format!(
                "Failed adding 4 nodes to group {LINK} due to OutOfResource.QUOTA_EXCEEDED; source errors: {quota}"
            ),
            Some("QUOTA_EXCEEDED"),
            Cause::QuotaExceeded,
        ),
        (
            format!("Failed adding 4 nodes to group {LINK} due to Other.OTHER; source errors: {quota}"),
            Some("OTHER"),
            Cause::QuotaExceeded,
        ),
        (
            format!("Failed adding 4 nodes to group {LINK} via flex scale up due to \"LIMIT\": {quota}"),
            Some("LIMIT"),
            Cause::QuotaExceeded,
        ),
        (format!("Scale-up failed for group {LINK}: {quota}"), None, Cause::QuotaExceeded),
        (format!("Nodes added to group {LINK} failed to register within 15m3s"), None, Cause::Unknown),
    ] {
        let event = ScaleUpFailed::parse(&message).unwrap();
        assert!(event.group.matches(POOL_URL), "{message}");
        assert_eq!((event.code.as_deref(), event.cause()), (code, cause), "{message}");
        assert_eq!(event.text == quota, cause == Cause::QuotaExceeded, "{message}");
    }
}

#[test]
fn the_status_config_map_gives_a_groups_backoff_and_size() {
    let yaml = format!(
        "time: 2026-03-01 10:00:00.5 +0000 UTC
autoscalerStatus: Running
nodeGroups:
- name: other
  scaleUp: {{status: NoActivity, backoffInfo: {{}}, lastTransitionTime: null}}
- name: {LINK}
  health: {{status: Healthy, cloudProviderTarget: 4, maxSize: 4, nodeCounts: {{unregistered: 4}}}}
  scaleUp:
    status: Backoff
    backoffInfo: {{errorCode: futureReservationNotStartedYet, errorMessage: <truncated>}}
    lastTransitionTime: \"2026-03-01T09:58:00Z\"
"
    );
    let status: Status = serde_saphyr::from_str(&yaml).unwrap();
    let group = status.group(POOL_URL).unwrap();
    assert!(group.in_backoff());
    assert_eq!(group.scale_up.backoff_info.as_ref().unwrap().cause(), Cause::ReservationNotReady);
}

const VETOES: [(&str, Cause); 6] = [
    ("2 in backoff after failed scale-up", Cause::ScaleUpBackoff),
    ("1 max node group size reached", Cause::MaxSizeReached),
    ("3 max cluster cpu, memory limit reached", Cause::MaxSizeReached),
    ("1 Insufficient google.com/tpu", Cause::Unknown),
    ("4 node(s) had taint {team: backoff}, that the pod didn't tolerate", Cause::SelectorMismatch),
    ("12 node(s) didn't match Pod's node affinity/selector", Cause::SelectorMismatch),
];

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn the_most_telling_veto_wins_in_any_order(
        picked in proptest::sample::subsequence((0..VETOES.len()).collect::<Vec<_>>(), 1..=VETOES.len()).prop_shuffle(),
    ) {
        let list: Vec<_> = picked.iter().map(|&index| VETOES[index].0).collect();
        let event = NotTriggerScaleUp::parse(&format!("Pod didn't trigger scale-up: {}", list.join(", "))).unwrap();
        prop_assert_eq!(event.reasons.len(), picked.len());
        prop_assert_eq!(event.cause(), VETOES[*picked.iter().min().unwrap()].1);
    }

    #[test]
    fn each_parser_reads_its_own_event_and_no_other_whatever_follows(kind in 0..4usize, rest in "\\PC{0,60}") {
        let starts = [
            "Node scale up in zones a associated with this pod failed:",
            "pod triggered scale-up:",
            "pod didn't trigger scale-up:",
            "Failed adding 99999999999 nodes to group g due to ",
        ];
        let text = format!("{}{rest}", starts[kind]);
        let read = [
            FailedScaleUp::parse(&text).is_some(),
            TriggeredScaleUp::parse(&text).is_some(),
            NotTriggerScaleUp::parse(&text).is_some(),
            ScaleUpFailed::parse(&text).is_some(),
        ];
        prop_assert_eq!(read, [0, 1, 2, 3].map(|each| each == kind));
    }
}
