//! What waiting costs: in a long queue, and for a start that is months away.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use slicekeeper_api::CapacityReservation;

use crate::fleet::at_rest;
use crate::latency::v6e_reservation;
use crate::report;
use crate::rig::{CONNECTIONS, Rig, UNLIMITED, ZONE, until};

const WAITERS: usize = 1000;
/// Several polls of a reservation that is waited for.
const QUIET: Duration = Duration::from_secs(10);
const FAR_SLICES: usize = 10;

pub(crate) async fn long_queue() -> Result<()> {
    let rig = &Rig::start().await?;
    let _operator = rig.operator(&UNLIMITED).await?;
    rig.google().put(&format!("{ZONE}/reservations/chips"), v6e_reservation(0)).await?;
    let create = |name: String| async move { rig.create(&name, json!({"reservation": "chips"})).await.map(drop) };
    create("holder".into()).await?;
    until(async || Ok(rig.is_ready("holder"))).await?;
    // One more, so that the queue is never shorter than its name says before a slice leaves.
    stream::iter(0..=WAITERS)
        .map(|index| Ok(format!("w-{index}")))
        .try_for_each_concurrent(CONNECTIONS, create)
        .await?;
    let waiting = || rig.seen.lock().causes.values().flatten().filter(|cause| *cause == "ReservationExhausted").count();
    until(async || Ok(waiting() > WAITERS)).await?;
    let is_gone = |name: &str| !rig.seen.lock().causes.contains_key(name);

    let (at_first, leaver) = (writes_once_quiet(rig).await?, head(rig).await?);
    rig.delete(&leaver).await?;
    until(async || Ok(is_gone(&leaver))).await?;
    let (after_leaver, next) = (writes_once_quiet(rig).await?, head(rig).await?);
    report("The head of a queue of 1,000 is deleted", format!("{} writes to Kubernetes", after_leaver - at_first));

    rig.delete("holder").await?;
    until(async || Ok(is_gone("holder") && rig.is_ready(&next))).await?;
    let writes = writes_once_quiet(rig).await? - after_leaver;
    report("The holder is deleted, and the head of 1,000 becomes Ready", format!("{writes} writes to Kubernetes"));
    ensure!(waiting() == WAITERS - 1, "{} slices are still waiting", waiting());
    Ok(())
}

async fn head(rig: &Rig) -> Result<String> {
    let slices = rig.slices.list(&ListParams::default()).await?;
    let head = slices.iter().find(|slice| slice.data["status"]["queuePosition"] == 1);
    Ok(head.context("no slice is first in line")?.name_any())
}

async fn writes_once_quiet(rig: &Rig) -> Result<usize> {
    let is_quiet = async || {
        let before = rig.kubernetes_writes().await?;
        tokio::time::sleep(QUIET).await;
        Ok(rig.kubernetes_writes().await? == before)
    };
    until(is_quiet).await?;
    rig.kubernetes_writes().await
}

/// Beside as many Ready slices in a cluster of their own, over the same two minutes.
pub(crate) async fn far_start() -> Result<()> {
    let (far, ready) = (Rig::start().await?, Rig::start().await?);
    let (far_operator, ready_operator) = (far.operator(&[]).await?, ready.operator(&[]).await?);
    for name in (0..FAR_SLICES).map(|index| format!("s-{index}")) {
        ready.google().put(&format!("{ZONE}/reservations/{name}"), v6e_reservation(0)).await?;
        let tracker = json!({"metadata": {"name": name}, "spec": {"zone": "us-east5-b", "existing": {"name": name}}});
        let trackers = Api::<CapacityReservation>::default_namespaced(ready.client.clone());
        trackers.create(&PostParams::default(), &serde_json::from_value(tracker)?).await?;
        ready.create(&name, json!({"reservationRef": {"name": name}})).await?;
        until(async || Ok(ready.is_ready(&name))).await?;
    }

    let start = Timestamp::from_second(far.google().now().await?.as_second())? + SignedDuration::from_hours(90 * 24);
    let end = start + SignedDuration::from_hours(7 * 24);
    let calendar =
        json!({"accelerator": "tpu-v6e-16", "startTime": start, "endTime": end, "approvedChipHours": 16 * 7 * 24});
    let week = json!({"metadata": {"name": "week"}, "spec": {"resourceName": "week", "zone": "us-east5-b", "calendar": calendar}});
    let reservations = Api::<CapacityReservation>::default_namespaced(far.client.clone());
    reservations.create(&PostParams::default(), &serde_json::from_value(week)?).await?;
    for index in 0..FAR_SLICES {
        let name = format!("s-{index}");
        far.create(&name, json!({"reservationRef": {"name": "week"}})).await?;
        let message =
            async || anyhow::Ok(far.slices.get(&name).await?.data["status"]["pending"]["message"].to_string());
        until(async || Ok(message().await?.contains(&start.to_string()))).await?;
    }

    let (waiting, resting) = tokio::try_join!(at_rest(&far, &far_operator), at_rest(&ready, &ready_operator))?;
    report("10 slices wait for a start in 90 days", waiting);
    report("10 Ready slices at rest on reservations", resting);
    Ok(())
}
