//! Each call of a run passes here: it is counted, held to the promises, and struck if a case has chosen it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use slicekeeper_sandbox::emulator::Json;
use slicekeeper_sandbox::emulator::control::{self, Effect, Rejection};
use slicekeeper_sandbox::{Object, invariants};
use tokio::time::{Instant, sleep};

use super::case::{Fault, Incident};
use super::promises;
use super::run::{Run, condition};
use super::truth::hardware_of;
use crate::world::{Act, Call, CallName, Cluster, Detail, Interceptor, OPERATOR_STATE, Reply};

const OUTAGE: Duration = Duration::from_secs(600);
const UNREADABLE: Duration = Duration::from_secs(15);
const SECOND: &str = "green";
/// Longer than a second cluster waits for the first to answer, and then than it waits before it deletes.
const SIDE_BY_SIDE: Duration = Duration::from_secs(100);
const FIRST_MOMENT: Duration = Duration::from_secs(2);
const CLEARED_OUT: Duration = Duration::from_secs(15);
/// A write that arrives this soon after reads began to fail was decided before that.
const DECIDED_EARLIER: Duration = Duration::from_millis(250);
/// The documented delay before Ready follows a fault of the hardware.
const FAULT_TO_STATUS: Duration = Duration::from_secs(15);

/// A status that is on its way to the API server.
struct Report {
    status: Value,
    before: Object,
    /// What Google had, if the status says Ready and that does not bear it out.
    belied_by: Option<Vec<String>>,
}

impl Interceptor for Run {
    fn intercept(self: Arc<Self>, call: Call) -> BoxFuture<'static, Reply> {
        async move {
            self.hold_to(self.inspect_write(&call));
            if call.cluster() != self.cluster.name {
                return call.forward().await;
            }
            let report = self.inspect_status(&call);
            let reply = match self.choose(&call) {
                None => call.forward().await,
                Some(fault) => self.clone().strike(fault, &call).boxed().await,
            };
            self.hold_to(report.map_or(Ok(()), |report| self.check_status(report)));
            self.keep_first_copy();
            reply
        }
        .boxed()
    }
}

impl Run {
    fn choose(&self, call: &Call) -> Option<Fault> {
        let state = &mut *self.state.lock();
        let occurrence = state.calls.entry(call.name.clone()).or_default();
        *occurrence += 1;
        let case = state.armed.take_if(|case| case.call == call.name && case.occurrence == *occurrence)?;
        (state.struck, state.striking) = (true, true);
        Some(case.fault)
    }

    fn inspect_write(&self, call: &Call) -> Result<()> {
        let Some((act, target)) = call.intention() else { return Ok(()) };
        ensure!(call.cluster() != SECOND, "second installation: it asks to {act:?} {target}");
        let Some(collection) = hardware_of(&target) else { return Ok(()) };
        let blind = self.state.lock().unreadable_since.is_some_and(|since| since.elapsed() > DECIDED_EARLIER);
        if blind && matches!(act, Act::Make | Act::Destroy) {
            bail!("blind write: {act:?} {target} while Google fails every read");
        }
        match self.clean_step().filter(|_| act == Act::Make) {
            Some(clean) => {
                let others = self.cloud().all(collection).filter(|(path, _)| **path != target).count();
                promises::no_crowd(collection, others + 1, clean)
            }
            None => Ok(()),
        }
    }

    fn inspect_status(&self, call: &Call) -> Option<Report> {
        let status = call.name.path.ends_with("/work/status").then(|| call.status())??;
        let before = Object::new(self.cluster.find(&self.manifest())?.json());
        let may_lag = condition(&before["status"], "Ready") == "True"
            && self.state.lock().disturbed_at.is_some_and(|at| at.elapsed() < FAULT_TO_STATUS);
        let cloud = (condition(&status, "Ready") == "True" && !may_lag).then(|| self.cloud());
        let belied_by = cloud.filter(|cloud| !cloud.bears_out(&before, &status)).map(|cloud| cloud.picture());
        Some(Report { status, before, belied_by })
    }

    /// A status counts only if it has been stored.
    fn check_status(&self, Report { status, before, belied_by }: Report) -> Result<()> {
        let stored = self.cluster.find(&self.manifest()).filter(|object| object.json()["status"] == status);
        let Some(now) = stored.map(|object| Object::new(object.json())) else { return Ok(()) };
        if let Some(picture) = belied_by {
            bail!("false Ready: Google has {picture:?}");
        }
        let broken = invariants::broken_rules(Some(&before).filter(|before| before.uid() == now.uid()), &now);
        ensure!(broken.is_empty(), "malformed status: it breaks {broken:?}");
        Ok(())
    }

    fn keep_first_copy(&self) {
        if self.state.lock().copies.is_empty() {
            let stored = self.cluster.find(&self.manifest()).filter(|object| object.json().has(OPERATOR_STATE));
            self.state.lock().copies.extend(stored.map(|object| object.json().clone()));
        }
    }

    fn manifest(&self) -> Value {
        let step = self.state.lock().step;
        self.scenario.manifest(step + 1)
    }

    async fn strike(self: Arc<Self>, fault: Fault, call: &Call) -> Reply {
        let reply = match fault {
            Fault::Call(fault) => call.suffer(fault).await.map(|(reply, struck)| {
                let state = &mut *self.state.lock();
                (state.struck, state.striking) = (struck, false);
                reply
            }),
            Fault::Incident(incident) => {
                self.world.note(Detail::Cause, || format!("{incident} strikes {}", call.name));
                let (run, begun) = (self.clone(), self.begin(incident, call).await);
                tokio::spawn(async move {
                    run.hold_to(run.see_through(incident).await);
                    run.state.lock().striking = false;
                });
                begun
            }
        };
        reply.unwrap_or_else(|error| {
            self.hold_to(Err(error));
            None
        })
    }

    /// What happens while the call waits.
    async fn begin(&self, incident: Incident, call: &Call) -> Result<Reply> {
        let step = self.state.lock().step;
        let (cluster, manifest) = (&self.cluster, self.manifest());
        let copy = |step: usize| self.state.lock().copies.get(step).cloned().unwrap_or_default();
        let unavailable = control::Fault::always(Effect::reject(Rejection::Unavailable));
        match incident {
            Incident::DieBefore => return cluster.start_operator(&[]).map(|()| None),
            Incident::DieAfter
            | Incident::Restore
            | Incident::LoseState
            | Incident::Rollback
            | Incident::DeleteInFirstReconcile => {
                // Killed first, since the answer to a long poll can take a while.
                cluster.kill_operator();
                call.forward().await;
                match incident {
                    Incident::DieAfter => {}
                    Incident::LoseState => cluster.lose_state(&manifest)?,
                    Incident::Rollback => cluster.restore_state(&manifest, &copy(step))?,
                    _ => cluster.restore_state(&manifest, &Value::Null)?,
                }
                return cluster.start_operator(&[]).map(|()| None);
            }
            Incident::Delete => cluster.delete(&manifest)?,
            Incident::Recreate => {
                cluster.remove_by_force(&manifest)?;
                cluster.apply(&manifest)?;
            }
            Incident::Waver => cluster.apply(&self.scenario.manifest(step))?,
            Incident::Reapply => {
                cluster.apply(&self.scenario.manifest(step))?;
                cluster.restore_state(&manifest, &copy(step))?;
            }
            Incident::Outage => {
                call.forward().await;
                return self.world.google.controls().inject(unavailable).await.map(|_| None);
            }
            Incident::SecondInstallation => {}
            Incident::FailedReread => {
                self.world.google.controls().inject(unavailable.reads()).await?;
                self.state.lock().unreadable_since = Some(Instant::now());
            }
        }
        Ok(call.forward().await)
    }

    /// What happens afterwards.
    async fn see_through(&self, incident: Incident) -> Result<()> {
        let manifest = self.manifest();
        match incident {
            Incident::DieBefore
            | Incident::DieAfter
            | Incident::Restore
            | Incident::LoseState
            | Incident::Rollback
            | Incident::Recreate => Ok(()),
            Incident::Delete => {
                self.see_it_go(&manifest).await?;
                self.cluster.apply(&manifest)
            }
            Incident::DeleteInFirstReconcile => {
                self.next_call_to_google().await;
                self.cluster.delete(&manifest)?;
                self.see_it_go(&manifest).await
            }
            Incident::Waver | Incident::Reapply => {
                self.see_it_noticed(&manifest).await;
                self.cluster.apply(&manifest)
            }
            Incident::SecondInstallation => self.play_second_cluster(&manifest).await,
            Incident::Outage | Incident::FailedReread => {
                sleep(if incident == Incident::Outage { OUTAGE } else { UNREADABLE }).await;
                self.world.note(Detail::Cause, || "Google is back".to_owned());
                self.state.lock().unreadable_since = None;
                self.world.google.controls().clear_faults().await
            }
        }
    }

    async fn play_second_cluster(&self, manifest: &Value) -> Result<()> {
        // Two clusters that start in the same moment cannot see each other yet, and neither is the second.
        while !self.world.has_announcement() && self.world.elapsed() < FIRST_MOMENT {
            sleep(Duration::from_millis(20)).await;
        }
        let (second, all) = (Cluster::new(&self.world, SECOND), || self.scenario.beside.iter().chain([manifest]));
        all().try_for_each(|manifest| second.apply(manifest))?;
        second.start_operator(&[])?;
        sleep(SIDE_BY_SIDE).await;
        all().try_for_each(|manifest| second.delete(manifest))?;
        sleep(CLEARED_OUT).await;
        second.kill_operator();
        second.check_operator()
    }

    /// The first list of a new operator that an object has asked for. It lists the policies for itself, to find its peers.
    async fn next_call_to_google(&self) {
        let count = || -> usize {
            let is_an_objects = |call: &CallName| call.is_to_google() && call.path != "aggregated/resourcePolicies";
            let calls = &self.state.lock().calls;
            calls.iter().filter(|(call, _)| call.verb == "LIST" && is_an_objects(call)).map(|(_, count)| count).sum()
        };
        let before = count();
        while count() == before {
            sleep(Duration::from_millis(2)).await;
        }
    }
}
