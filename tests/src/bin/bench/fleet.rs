//! Many slices: how fast they become Ready, what they cost at rest, and what a restart does to them.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Patch, PatchParams};
use serde_json::json;
use slicekeeper_sandbox::emulator::Service;
use slicekeeper_sandbox::emulator::control::RateLimit;
use slicekeeper_sandbox::process::Signal;

use crate::rig::{CONNECTIONS, Rig, Running, UNLIMITED, until};
use crate::{latency, quantile, report, seconds, usage};

/// Long enough for the last Events and the quick polls after a change to be over.
const SETTLING: Duration = Duration::from_secs(20);
const RESTING: Duration = Duration::from_secs(120);

pub(crate) async fn create() -> Result<(Running, Rig)> {
    let floor = api_server_alone(1000).await?;
    report("1,000 objects, four writes each, the API server alone", seconds(floor));

    let rig = Rig::start().await?;
    let operator = rig.operator(&UNLIMITED).await?;
    report("Idle, resident", format!("{:.1} MiB", usage::resident_mib(&operator.process)?));
    let took = rig.converge("s", 1000).await?;
    report("1,000 slices, rate limit lifted", format!("{}, {:.2}x that", seconds(took), took.div_duration_f64(floor)));
    report_cost(&rig, &operator, 1000).await?;
    Ok((operator, rig))
}

pub(crate) async fn thousand() -> Result<()> {
    let (operator, rig) = create().await?;
    report("At rest", at_rest(&rig, &operator).await?);
    let _operator = restart(&rig, operator).await?;
    latency::under_load(&rig).await
}

pub(crate) async fn ten_thousand() -> Result<()> {
    const COUNT: usize = 10_000;
    let rig = Rig::start().await?;
    let operator = rig.operator(&UNLIMITED).await?;
    report("10,000 slices, rate limit lifted", seconds(rig.converge("s", COUNT).await?));
    report_cost(&rig, &operator, COUNT).await?;
    report("At rest", at_rest(&rig, &operator).await?);
    let first_peak = usage::peak_mib(&operator.process)?;
    let operator = restart(&rig, operator).await?;
    report("Fault to status, slowest of 20", seconds(quantile(&mut latency::faults(&rig, 20).await?, 1.0)));
    report("Deleting all 10,000", seconds(delete_all(&rig, COUNT).await?));
    let peak = first_peak.max(usage::peak_mib(&operator.process)?);
    report("Peak memory over all of that", format!("{peak:.1} MiB"));
    Ok(())
}

async fn delete_all(rig: &Rig, count: usize) -> Result<Duration> {
    let began = Instant::now();
    let delete = |index| async move { rig.delete(&format!("s-{index}")).await };
    stream::iter(0..count).map(Ok).try_for_each_concurrent(CONNECTIONS, delete).await?;
    until(async || Ok(rig.seen.lock().causes.is_empty())).await?;
    let took = began.elapsed();
    let left = rig.google().inventory().await?.iter().filter(|path| path.contains("/instanceGroupManagers/s-")).count();
    ensure!(left == 0, "{left} groups have outlived their slices");
    Ok(took)
}

pub(crate) async fn under_quota() -> Result<()> {
    let rig = Rig::start().await?;
    let quota = RateLimit { service: Service::Compute, reads_per_minute: None, writes_per_minute: Some(1500) };
    rig.google().set_rate_limits(&[quota]).await?;
    let _operator = rig.operator(&[]).await?;
    let took = rig.converge("s", 1000).await?;
    let refused = rig.google().calls().await?.iter().filter(|call| matches!(call.status, 403 | 429)).count();
    report("1,000 slices at 1,500 writes a minute", format!("{}, {refused} rate-limit errors", seconds(took)));
    Ok(())
}

/// A create and three status writes for each object, with no operator.
async fn api_server_alone(count: usize) -> Result<Duration> {
    let rig = &Rig::start().await?;
    let began = Instant::now();
    let write = |index| async move {
        let name = format!("s-{index}");
        rig.create(&name, json!({"spot": {}})).await?;
        for phase in ["Pending", "Provisioning", "Ready"] {
            let status = Patch::Merge(json!({"status": {"phase": phase}}));
            rig.slices.patch_status(&name, &PatchParams::default(), &status).await?;
        }
        anyhow::Ok(())
    };
    stream::iter(0..count).map(Ok).try_for_each_concurrent(CONNECTIONS, write).await?;
    Ok(began.elapsed())
}

async fn report_cost(rig: &Rig, operator: &Running, count: usize) -> Result<()> {
    let calls = rig.google().calls().await?;
    let each = |total: usize| total as f64 / count as f64;
    let (writes, versions) = (calls.iter().filter(|call| call.write).count(), rig.seen.lock().versions);
    let figures = format!("{:.2} writes and {:.2} reads to Google", each(writes), each(calls.len() - writes));
    report("For each slice", format!("{figures}; {:.2} writes to it in Kubernetes", each(versions)));
    let (peak, time) = (usage::peak_mib(&operator.process)?, usage::processor_time(&operator.process)?);
    report("The operator's peak memory, and processor time", format!("{peak:.1} MiB, {}", seconds(time)));
    Ok(())
}

/// What the operator costs while nothing happens.
pub(crate) async fn at_rest(rig: &Rig, operator: &Running) -> Result<String> {
    tokio::time::sleep(SETTLING).await;
    let (before, time) = (rig.kubernetes_writes().await?, usage::processor_time(&operator.process)?);
    rig.google().clear_calls().await?;
    tokio::time::sleep(RESTING).await;
    let calls = rig.google().calls().await?;
    let share = (usage::processor_time(&operator.process)? - time).div_duration_f64(RESTING) * 100.0;
    let writes = calls.iter().filter(|call| call.write).count() + rig.kubernetes_writes().await? - before;
    let rate = calls.len() as f64 * 60.0 / RESTING.as_secs_f64();
    Ok(format!("{writes} writes, {rate:.1} Google calls a minute, {share:.2}% of a core"))
}

/// Caught up is when a slice acknowledges a request, which it does only once every object has been observed.
async fn restart(rig: &Rig, operator: Running) -> Result<Running> {
    operator.process.signal(Signal::TERM);
    operator.process.exited().await;
    let asked = Patch::Merge(json!({"metadata": {"annotations": {"slicekeeper.dev/reconcile-at": "restart"}}}));
    let versions = rig.seen.lock().versions + 1;
    rig.slices.patch("s-999", &PatchParams::default(), &asked).await?;
    until(async || Ok(rig.seen.lock().versions >= versions)).await?;
    rig.google().clear_calls().await?;

    let operator = rig.launch(&UNLIMITED)?;
    let took = until(async || Ok(rig.slices.get("s-999").await?.data["status"]["lastHandledReconcileAt"] == "restart"))
        .await?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let to_google = rig.google().writes().await?.len();
    let lapses = rig.seen.lock().lapses.len();
    let versions = rig.seen.lock().versions - versions;
    let writes = to_google + versions.saturating_sub(1);
    report("Restart", format!("caught up in {}, {writes} writes, {lapses} flickers of Ready", seconds(took)));
    report("Peak memory after the restart", format!("{:.1} MiB", usage::peak_mib(&operator.process)?));
    Ok(operator)
}
