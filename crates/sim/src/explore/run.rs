//! Plays a scenario, and holds the world to the invariants after every step and all through every wait.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::Method;
use jiff::SignedDuration;
use serde_json::json;
use slicekeeper_sandbox::autoscaler::{Autoscaler, Scheduler};
use slicekeeper_sandbox::emulator::control::{Effect, Fault, Rejection, TpuNetwork};
use tokio::time::{Instant, sleep};

use super::invariants::{Invariants, Violation};
use super::observation::Observation;
use super::scenario::{NAMESPACES, Scenario, Step, Weather};
use super::weather::Network;
use crate::world::{Cluster, Detail, History, World, simulate};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// More writes to Kubernetes than this in each of so many seconds are a loop.
const BUSY: u64 = 20;
const STORM: u32 = 15;
/// A little longer than the invariants let anything stay amiss once the operator has recovered from all faults.
const REST: Duration = Duration::from_secs(240);
const LONGEST_TEARDOWN: Duration = Duration::from_secs(30 * 60);

/// What came of one scenario.
#[derive(Debug, Default)]
pub struct Outcome {
    pub violation: Option<Violation>,
    /// Faults of calls, of hardware and of processes.
    pub struck: usize,
    pub elapsed: Duration,
}

pub(super) struct Run {
    pub(super) world: Arc<World>,
    pub(super) cluster: Cluster,
    pub(super) seen: Observation,
    pub(super) struck: usize,
    network: Arc<Network>,
    invariants: Invariants,
    busy_looks: u32,
}

/// It ends at the first violation.
pub fn play(scenario: &Scenario, history: &History) -> Outcome {
    let played = simulate(scenario.seed, history, async |world| {
        let cluster = Cluster::new(&world, "main");
        let _gke = (Autoscaler::start(&world.google, cluster.api.client()), Scheduler::start(cluster.api.client()));
        let (seen, invariants, network) = (Observation::new(), Invariants::default(), Arc::default());
        let mut run = Run { world, cluster, seen, struck: 0, network, invariants, busy_looks: 0 };
        if let Err(error) = run.play(&scenario.steps).await {
            run.invariants.violation.get_or_insert_with(|| Violation::broke_down(&error));
        }
        let struck = run.struck + run.network.struck.load(Ordering::Relaxed);
        Ok(Outcome { struck, elapsed: run.world.elapsed(), violation: run.invariants.violation })
    });
    played.unwrap_or_else(|error| Outcome {
        violation: Some(Violation::broke_down(&error.context("broke down"))),
        ..Outcome::default()
    })
}

impl Run {
    async fn play(&mut self, steps: &[Step]) -> Result<()> {
        self.set_up().await?;
        for step in steps.iter().chain(&[Step::Network(Weather::Sound)]) {
            self.take(step).await?;
        }
        let end = Instant::now();
        while self.seen.trouble.recovered(end) < REST || (self.invariants.is_undecided() && end.elapsed() < REST * 8) {
            self.wait(LOOK_EVERY).await?;
        }
        self.tear_down().await
    }

    async fn set_up(&mut self) -> Result<()> {
        let controls = self.world.google.controls();
        let configured = controls.configure(|settings| {
            (settings.operation_ms, settings.boot_ms) = (2_000, Some(4_000));
            (settings.repair_ms, settings.maintenance_ms) = (45_000, 60_000);
            (settings.gke.backoff_ms, settings.gke.scale_down_ms) = (60_000, 120_000);
            let ranges = vec!["10.128.0.0/9".to_owned()];
            settings.tpu.networks = Some(vec![TpuNetwork { name: "default".to_owned(), peered: false, ranges }]);
        });
        configured.await?;
        for name in NAMESPACES {
            self.cluster.api.send(Method::POST, "/api/v1/namespaces", &json!({"metadata": {"name": name}}))?;
        }
        self.seen.foreign.extend(controls.inventory().await?);
        self.world.intercept(&self.network);
        self.cluster.start_operator(&[])
    }

    /// Every object is deleted. The invariants see to it that each goes, and leaves nothing.
    async fn tear_down(&mut self) -> Result<()> {
        for object in self.seen.objects.keys().cloned().collect::<Vec<_>>() {
            if object.is_consumer() {
                self.take(&Step::EndJobs(object.clone())).await?;
                self.take(&Step::Edit { object: object.clone(), spec: json!({"suspend": false}) }).await?;
            }
            self.take(&Step::Delete(object)).await?;
        }
        let give_up = Instant::now() + LONGEST_TEARDOWN;
        while let Some(object) = self.seen.objects.keys().next() {
            anyhow::ensure!(Instant::now() < give_up, "stuck: {object} does not go");
            self.wait(LOOK_EVERY).await?;
        }
        // For what may still be on its way.
        self.wait(Duration::from_secs(60)).await
    }

    async fn take(&mut self, step: &Step) -> Result<()> {
        if !matches!(step, Step::Wait(_)) {
            self.world.note(Detail::Cause, || json!(step).to_string());
        }
        match *step {
            Step::Wait(time) => return self.wait(time.unsigned_abs()).await,
            Step::Skip(time) => self.skip(time).await?,
            Step::Restart(down) => self.restart(down).await?,
            Step::RestartApiServer => {
                self.struck += 1;
                self.cluster.api.restart();
                self.seen.trouble.api_server_restarted();
            }
            Step::Network(weather) => self.set_weather(weather).await?,
            _ => self.act(step).await.with_context(|| format!("refused step: {}", json!(step)))?,
        }
        self.seen.expire();
        self.check()
    }

    async fn wait(&mut self, time: Duration) -> Result<()> {
        let until = Instant::now() + time;
        while Instant::now() < until {
            let before = self.cluster.api.version();
            sleep(LOOK_EVERY.min(until - Instant::now())).await;
            self.busy_looks = if self.cluster.api.version() - before > BUSY { self.busy_looks + 1 } else { 0 };
            anyhow::ensure!(self.busy_looks < STORM, "write loop: the writes to Kubernetes never end");
            self.check()?;
        }
        Ok(())
    }

    /// To the operator it is as if its machine had been suspended.
    async fn skip(&mut self, time: SignedDuration) -> Result<()> {
        // A call in flight would arrive days late, which no network does.
        let weather = *self.network.weather.lock();
        self.set_weather(Weather::Sound).await?;
        self.wait(Duration::from_secs(if weather == Weather::Faulty { 70 } else { 20 })).await?;
        tokio::time::advance(time.unsigned_abs()).await;
        self.seen.trouble.clock_jumped();
        Ok(())
    }

    async fn restart(&mut self, down: SignedDuration) -> Result<()> {
        self.struck += 1;
        self.cluster.kill_operator();
        self.seen.trouble.operator_is_down = true;
        self.wait(down.unsigned_abs()).await?;
        self.seen.trouble.operator_started();
        self.cluster.start_operator(&[])
    }

    async fn set_weather(&mut self, weather: Weather) -> Result<()> {
        let controls = self.world.google.controls();
        if std::mem::replace(&mut *self.network.weather.lock(), weather) == Weather::Outage {
            controls.clear_faults().await?;
        }
        if weather == Weather::Outage {
            self.struck += 1;
            controls.inject(Fault::always(Effect::reject(Rejection::Unavailable))).await?;
        }
        self.seen.trouble.set_weather(weather);
        Ok(())
    }

    fn check(&mut self) -> Result<()> {
        self.cluster.check_operator()?;
        self.invariants.check_writes(&self.world, &self.seen);
        self.seen.refresh(&self.world, &self.cluster.api);
        self.invariants.check(&self.seen);
        anyhow::ensure!(self.invariants.violation.is_none(), "an invariant is broken");
        Ok(())
    }
}
