//! A process's memory and processor time, from `/proc`.

use std::time::Duration;

use anyhow::{Context, Result};
use slicekeeper_sandbox::process::Process;

/// Linux reports processor time in hundredths of a second.
const TICK: Duration = Duration::from_millis(10);

pub(crate) fn resident_mib(process: &Process) -> Result<f64> {
    mib(process, "VmRSS:")
}

pub(crate) fn peak_mib(process: &Process) -> Result<f64> {
    mib(process, "VmHWM:")
}

pub(crate) fn processor_time(process: &Process) -> Result<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id()))?;
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let ticks: Result<u32, _> = after_name.split_whitespace().skip(11).take(2).map(str::parse::<u32>).sum();
    Ok(TICK * ticks?)
}

fn mib(process: &Process, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    Ok(kib.with_context(|| format!("no {field}"))?.parse::<f64>()? / 1024.0)
}
