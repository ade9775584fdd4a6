//! The same hundred slices with slicekeeper, and with OpenTofu and Google's provider.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;
use slicekeeper_sandbox::operator::TOKEN;
use slicekeeper_sandbox::process::Process;
use slicekeeper_sandbox::programs::{Program, Toolbox};

use crate::rig::Rig;
use crate::{quantile, report, seconds};

const SLICES: &str = include_str!("slices.tf");
const RUNS: usize = 3;

pub(crate) async fn hundred_slices() -> Result<()> {
    let tools = Toolbox::install(&[Program::Tofu, Program::TofuGoogleProvider]).await?;
    let rig = Rig::start().await?;
    let (mut ours, mut theirs, mut refresh) = (Vec::new(), Vec::new(), 0);
    for run in 0..RUNS {
        let tofu = Tofu::init(&rig, &tools, &format!("tofu{run}")).await?;
        theirs.push(tofu.run(&["apply", "-auto-approve"]).await?);
        rig.google().clear_calls().await?;
        tofu.run(&["plan", "-detailed-exitcode"]).await?;
        refresh = rig.google().calls().await?.len();

        // With its default rate limit, and not running while OpenTofu does.
        let _operator = rig.operator(&[]).await?;
        ours.push(rig.converge(&format!("ours{run}"), 100).await?);
    }
    let (ours, theirs) = (quantile(&mut ours, 0.5), quantile(&mut theirs, 0.5));
    report("100 slices, OpenTofu, median of 3", format!("{}; {refresh} calls a refresh", seconds(theirs)));
    report(
        "100 slices, slicekeeper, median of 3",
        format!("{}, {:.1}x faster", seconds(ours), theirs.div_duration_f64(ours)),
    );
    Ok(())
}

struct Tofu<'a> {
    rig: &'a Rig,
    tools: &'a Toolbox,
    prefix: String,
}

impl<'a> Tofu<'a> {
    async fn init(rig: &'a Rig, tools: &'a Toolbox, prefix: &str) -> Result<Self> {
        let dir = rig.dir.path().join(prefix);
        fs::create_dir(&dir)?;
        fs::write(dir.join("main.tf"), SLICES)?;
        let tofu = Self { rig, tools, prefix: prefix.to_owned() };
        tofu.run(&["init", &format!("-plugin-dir={}", tools.path(Program::TofuGoogleProvider)?.display())]).await?;
        Ok(tofu)
    }

    async fn run(&self, args: &[&str]) -> Result<Duration> {
        let (dir, endpoint) = (self.rig.dir.path().join(&self.prefix), &self.rig.access.gcp_endpoint);
        let mut command = self.tools.command(Program::Tofu)?;
        self.rig.access.confine(&mut command);
        // The provider also asks Google who it is. The emulator, as a proxy, refuses to pass that on.
        command
            .env("HTTPS_PROXY", endpoint)
            .env_remove("NO_PROXY")
            .env_remove("no_proxy")
            .env("CHECKPOINT_DISABLE", "1");
        command.env("TF_VAR_endpoint", endpoint).env("TF_VAR_token", TOKEN).env("TF_VAR_prefix", &self.prefix);
        let began = Instant::now();
        Process::run(command.args(args).arg("-no-color").current_dir(&dir), &dir.join("log")).await?;
        Ok(began.elapsed())
    }
}
