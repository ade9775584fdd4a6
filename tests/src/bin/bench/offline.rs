//! `slicekeeper plan` on a large folder.

use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use slicekeeper_sandbox::process::{Process, ScratchDir};

use crate::rig::program;
use crate::{quantile, report, seconds};

const SPECS: [(&str, &str); 4] = [
    ("TpuSlice", "accelerator: tpu-v6e-16, capacity: {reservation: chips}"),
    ("ReservedNodePool", "accelerator: gpu-h100x8, capacity: {spot: {}}, cluster: {name: ml, location: us-east5}"),
    ("TpuNode", "accelerator: v6e-8, capacity: {spot: {}}"),
    ("CapacityReservation", "immediate: {accelerator: gpu-h100x8, vmCount: 2}"),
];

pub(crate) async fn plan_a_thousand() -> Result<()> {
    let dir = ScratchDir::new()?;
    let manifest = |(index, (kind, spec)): (usize, &(&str, &str))| {
        let head = format!("apiVersion: slicekeeper.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: n{index}}}");
        format!("---\n{head}\nspec: {{zone: us-east5-b, {spec}}}\n")
    };
    let file = dir.path().join("all.yaml");
    std::fs::write(&file, SPECS.iter().cycle().take(1000).enumerate().map(manifest).collect::<String>())?;

    let mut plan = Command::new(program()?);
    plan.args(["plan", "--project", "demo-project", "-o", "json", "-f"]).arg(file);
    let mut samples = Vec::new();
    for _ in 0..5 {
        let began = Instant::now();
        Process::run(&plan, &dir.path().join("plan.log")).await?;
        samples.push(began.elapsed());
    }
    report("`slicekeeper plan` on 1,000 objects, median of 5", seconds(quantile(&mut samples, 0.5)));
    Ok(())
}
