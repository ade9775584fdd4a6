//! `slicekeeper run`: the operator.

use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use slicekeeper_gcp::Observation;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::google_flags::GoogleFlags;
use super::installation::{self, InstallationFlags};
use crate::driver;
use crate::leadership::{Election, Leadership};
use crate::telemetry::{self, Metrics};

/// How long the passes that have begun may take to end. Whatever is cut short is in the records.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    installation: InstallationFlags,
    /// Grant nothing until a CapacityPolicy does
    #[arg(long)]
    require_policy: bool,
    /// Work only while holding a Lease, so that several replicas can run
    #[arg(long)]
    leader_elect: bool,
    #[command(flatten)]
    google: GoogleFlags,
    /// The most writes to Compute Engine in each project; the limits on reads scale with it
    #[arg(long, value_name = "N", default_value = "1500")]
    compute_writes_per_minute: NonZeroU32,
    /// How many objects of one kind are worked on at once
    #[arg(long, value_name = "N", default_value = "32")]
    concurrency: NonZeroU16,
    /// Where to serve /metrics, /healthz and /readyz, such as 0.0.0.0:8080 [default: nowhere]
    #[arg(long, value_name = "ADDR")]
    metrics_addr: Option<SocketAddr>,
    /// RUST_LOG sets the level
    #[arg(long, value_enum, default_value = "json")]
    log_format: telemetry::LogFormat,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    telemetry::start_logging(args.log_format);
    // Two threads keep a long list from delaying a pass, and more would only cost memory.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(async {
        let shutdown = shutdown_on_signal()?;
        if let Some(prepared) = shutdown.run_until_cancelled(prepare(args)).await {
            prepared?.operate(shutdown).await?;
        }
        tracing::info!("stopped");
        Ok(ExitCode::SUCCESS)
    })
}

struct Operator {
    kube: kube::Client,
    google: slicekeeper_gcp::Client,
    settings: driver::Settings,
    election: Option<Election>,
}

async fn prepare(args: Args) -> anyhow::Result<Operator> {
    let metrics = Metrics::new();
    let google = args.google.config()?;
    let timeout = google.timeout;
    let counted = metrics.clone();
    let google = slicekeeper_gcp::Client::new(slicekeeper_gcp::Config {
        compute_writes_per_minute: args.compute_writes_per_minute,
        observer: Some(Arc::new(move |call: &Observation| counted.count_call(call))),
        ..google
    })?;
    let mut config = kube::Config::infer().await.context("cannot find a cluster; set KUBECONFIG, or run in a pod")?;
    config.read_timeout = Some(crate::deadline::SILENCE);
    let kube = kube::Client::try_from(config)?;
    if let Some(address) = args.metrics_addr {
        telemetry::serve(address, metrics.clone()).await?;
    }
    let name = installation::name_or_default(args.installation.name(), &kube).await?;
    let election = args.leader_elect.then(|| Election::new(kube.clone(), &name));
    let settings = driver::Settings {
        installation: args.installation.named(name, args.require_policy),
        concurrency: args.concurrency.get(),
        doubt: timeout * 2,
        leadership: election.as_ref().map_or(Leadership::Sole, Election::leadership),
        metrics,
    };
    Ok(Operator { kube, google, settings, election })
}

impl Operator {
    async fn operate(self, shutdown: CancellationToken) -> anyhow::Result<()> {
        let Self { kube, google, settings, election } = self;
        let metrics = settings.metrics.clone();
        tracing::info!(installation = settings.installation.name, project = %settings.installation.project, "starting");
        let work = async {
            metrics.set_leader();
            tokio::select! {
                () = driver::run(kube, google, settings, shutdown.clone()) => {}
                () = shutdown.cancelled().then(|()| tokio::time::sleep(SHUTDOWN_GRACE)) => {}
            }
        };
        let Some(election) = election else {
            work.await;
            return Ok(());
        };
        metrics.set_ready();
        if shutdown.run_until_cancelled(election.win()).await.is_some() {
            tokio::select! {
                () = work => {}
                // What this process remembers is out of date now, and a restart is the surest way to forget it.
                () = election.keep() => anyhow::bail!("another replica has taken the lease"),
            }
        }
        election.resign().await;
        Ok(())
    }
}

fn shutdown_on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = CancellationToken::new();
    let signalled = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        signalled.cancel();
    });
    Ok(shutdown)
}
