//! `slicekeeper why`: why a pod, a job or an object of ours waits. It only reads Kubernetes.

mod inquiry;
mod print;
mod target;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use super::Output;
use super::kube_flags::KubeFlags;
use inquiry::Inquiry;
use target::Target;

#[derive(clap::Args)]
pub(super) struct Args {
    /// pod/NAME, job/NAME, jobset/NAME or an object of ours, such as rnp/NAME; a bare name is a pod [default: all that waits]
    #[arg(value_name = "KIND/NAME", num_args = 0..=2)]
    target: Vec<String>,
    #[command(flatten)]
    kube: KubeFlags,
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let target: Option<Target> = (!args.target.is_empty()).then(|| args.target.join("/").parse()).transpose()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answers = runtime.block_on(async {
        let inquiry = Inquiry::open(&args.kube).await?;
        match &target {
            Some(target) => inquiry.about(target).await,
            None => inquiry.about_all().await,
        }
    })?;

    let mut out = BufWriter::new(io::stdout().lock());
    match args.output {
        Output::Json => serde_json::to_writer_pretty(&mut out, &answers).map(|()| writeln!(out))??,
        Output::Text => print::answers(&mut out, &answers)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
