//! How soon the operator reacts.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};
use slicekeeper_sandbox::emulator::control::Event;
use slicekeeper_sandbox::process::Signal;

use crate::rig::{Rig, Running, ZONE, until};
use crate::{quantile, report, seconds};

/// Each sample starts from rest, at a random point between two polls.
const SLOW_SAMPLES: usize = 10;

pub(crate) async fn under_load(rig: &Rig) -> Result<()> {
    let mut samples = Vec::new();
    for index in 0..100 {
        let name = format!("late-{index}");
        let began = reset(rig).await?;
        rig.create(&name, json!({"spot": {}})).await?;
        samples.push(until_write(rig, "", began).await?);
        until(async || Ok(rig.is_ready(&name))).await?;
    }
    report("Apply to first write, p99 of 100", format!("{} ms", quantile(&mut samples, 0.99).as_millis()));

    samples.clear();
    for index in 0..SLOW_SAMPLES {
        pause().await;
        let name = format!("s-{index}");
        rig.google().happen(Event::Preemption { vm: format!("{ZONE}/instanceGroupManagers/{name}") }).await?;
        let lapses = rig.seen.lock().lapses;
        samples.push(until(async || Ok(rig.seen.lock().lapses > lapses)).await?);
        until(async || Ok(rig.is_ready(&name))).await?;
    }
    report(&format!("Fault to status, slowest of {SLOW_SAMPLES}"), seconds(quantile(&mut samples, 1.0)));

    samples.clear();
    for index in 0..SLOW_SAMPLES {
        let (name, path) = (format!("waits-{index}"), format!("{ZONE}/reservations/full-{index}"));
        rig.google().put(&path, v6e_reservation(16)).await?;
        rig.create(&name, json!({"reservation": format!("full-{index}")})).await?;
        until(async || Ok(rig.slices.get(&name).await?.data["status"]["pending"]["cause"] == "ReservationExhausted"))
            .await?;
        pause().await;
        let began = reset(rig).await?;
        rig.google().put(&path, v6e_reservation(0)).await?;
        samples.push(until_write(rig, "instanceGroupManagers", began).await?);
        until(async || Ok(rig.is_ready(&name))).await?;
    }
    report(&format!("Freed chips to request, slowest of {SLOW_SAMPLES}"), seconds(quantile(&mut samples, 1.0)));
    Ok(())
}

pub(crate) async fn failover() -> Result<()> {
    let rig = Rig::start().await?;
    let leads = async |operator: &Running| Ok(operator.page("metrics").await.contains("slicekeeper_leader 1"));
    let mut leader = rig.operator(&["--leader-elect"]).await?;
    until(async || leads(&leader).await).await?;
    for (signal, name) in [(Signal::TERM, "SIGTERM"), (Signal::KILL, "kill -9")] {
        let mut samples = Vec::new();
        for _ in 0..3 {
            let standby = rig.operator(&["--leader-elect"]).await?;
            tokio::time::sleep(Duration::from_millis(fastrand::u64(1000..3000))).await;
            leader.process.signal(signal);
            samples.push(until(async || leads(&standby).await).await?);
            leader = standby;
        }
        report(&format!("Failover after {name}, slowest of 3"), seconds(quantile(&mut samples, 1.0)));
    }
    Ok(())
}

/// 16 chips, of which someone else uses `used`.
pub(crate) fn v6e_reservation(used: u32) -> Value {
    let chips = |count: u32| json!([{"accelerator": {"acceleratorCount": count}}]);
    let family = "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E";
    json!({"aggregateReservation": {"vmFamily": family, "reservedResources": chips(16), "inUseResources": chips(used)}})
}

async fn pause() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(7_000..12_000))).await;
}

async fn reset(rig: &Rig) -> Result<Timestamp> {
    rig.google().clear_calls().await?;
    rig.google().now().await
}

async fn until_write(rig: &Rig, path: &str, since: Timestamp) -> Result<Duration> {
    let first = async || anyhow::Ok(rig.google().writes().await?.into_iter().find(|call| call.path.contains(path)));
    until(async || Ok(first().await?.is_some())).await?;
    Ok(first().await?.context("the write has left the log")?.time.duration_since(since).unsigned_abs())
}
