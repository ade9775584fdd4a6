//! One run of a scenario on the real binary, with at most one mishap in each step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use slicekeeper_api::names::{RECONCILE_AT_ANNOTATION, RECORD_ANNOTATION};
use slicekeeper_e2e::{Effect, Fault, Object, Rejection, Value, World, json, poll};
use tokio::sync::mpsc::UnboundedReceiver;

use super::case::{Case, Mishap};
use super::cloud::{Cloud, deeds};
use super::promises::{self, Trace};
use super::scenario::{Control, Scenario, Step};
use super::tap::{Interruption, Seen, TIMEOUT, Tap};

/// How often a step that waits for a timer moves the clock again.
const WAIT_AGAIN: Duration = Duration::from_secs(3);

struct Run<'a> {
    world: World,
    tap: Arc<Tap>,
    scenario: &'a Scenario,
    /// As the harness names it.
    object: String,
    /// The spec before the current step, and after it.
    specs: [Value; 2],
}

/// Plays a scenario, and panics at the first broken promise. Without `clean`, this is the clean run.
pub(super) async fn play(
    scenario: &Scenario,
    cases: &[Case],
    clean: Option<&[Trace]>,
    mut on_step: impl FnMut(usize, &Trace),
) {
    let world = World::builder().no_operator().start().await;
    control(&world, &scenario.given).await;
    for manifest in &scenario.beside {
        world.apply(&manifest.to_string()).await;
    }
    let everything = async |world: &World| Cloud::read(world.google.emulator().controls(), &Cloud::default()).await;
    let given = everything(&world).await;
    let (tap, mut interruptions) = Tap::start(&world, given.clone()).await;
    let object = format!("{}/work", scenario.kind.to_lowercase());
    let mut run = Run { world, tap, scenario, object, specs: [json!({}), json!({})] };
    run.start_operator();

    for (index, step) in scenario.steps.iter().enumerate() {
        let (case, clean) = (cases.iter().find(|case| case.step == index), clean.map(|all| &all[index]));
        let trace = run.step(step, case, clean, &mut interruptions).await;
        promises::nothing_foreign_is_touched(&given, &everything(&run.world).await, &run.world.google.writes().await);
        if let Some(clean) = clean {
            promises::compare(&trace, clean, case.is_some_and(|case| case.mishap.changes_the_wish()));
        }
        on_step(index, &trace);
    }
}

async fn control(world: &World, controls: &[Control]) {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for (method, path, body) in controls {
        let url = format!("{}/_sandbox/{path}", world.google.endpoint());
        let reply = http.request(method.parse().unwrap(), url).json(body).send().await.unwrap();
        assert!(reply.status().is_success(), "{method} {path}: {}", reply.text().await.unwrap());
    }
}

impl Run<'_> {
    async fn step(
        &mut self,
        step: &Step,
        case: Option<&Case>,
        clean: Option<&Trace>,
        interruptions: &mut UnboundedReceiver<Interruption>,
    ) -> Trace {
        self.specs[0] = self.specs[1].clone();
        step.spec.iter().for_each(|edit| json_patch::merge(&mut self.specs[1], edit));
        let (before, earlier_writes) = (self.tap.cloud().await, self.world.google.writes().await.len());
        promises::no_false_ready(&std::mem::take(&mut *self.tap.seen.lock()));
        self.tap.seen.lock().armed = case.cloned();

        control(&self.world, &step.google).await;
        match step {
            Step { delete: true, .. } => self.world.delete(&self.object).await,
            Step { spec: Some(_), .. } => self.apply(&self.specs[1]).await,
            // Or else the next poll would bring the news, many seconds from now.
            _ => drop(self.ask_for_a_look().await),
        }
        let mut see_through = async || loop {
            tokio::select! {
                () = self.arrive(step, clean, None) => break,
                Some(interruption) = interruptions.recv() => self.suffer(interruption).await,
            }
        };
        see_through().await;
        let calls = {
            let mut seen = self.tap.seen.lock();
            seen.armed = None;
            seen.calls.clone()
        };
        // The fault may have struck at the last moment.
        see_through().await;
        self.come_to_rest(step, clean).await;
        self.world.google.clear_faults().await;

        let (after, writes) = (self.tap.cloud().await, self.world.google.writes().await);
        let Seen { struck, crowds, .. } = &*self.tap.seen.lock();
        let deeds = deeds(&writes[earlier_writes..]);
        Trace { before, after, calls, deeds, crowds: crowds.clone(), struck: *struck }
    }

    /// Waits until the step is over, and the cloud looks as it did in the clean run.
    async fn arrive(&self, step: &Step, clean: Option<&Trace>, look: Option<&str>) {
        let waited = Mutex::new(None::<Instant>);
        let is_over = || async {
            promises::no_false_ready(&self.tap.seen.lock());
            clean.inspect(|clean| promises::no_crowd(&self.tap.seen.lock().crowds, clean));
            let object = self.world.find(&self.object).await;
            let has_looked = |it: &Object| look.is_none_or(|mark| it.text("status.lastHandledReconcileAt") == mark);
            let is_over = match &object {
                _ if self.tap.seen.lock().striking => false,
                None => true,
                Some(object) if has_looked(object) && says_it_is_over(step, object) => {
                    let cloud = self.tap.cloud().await;
                    (step.cause.is_some() || cloud.bears_out(object, &object["status"]))
                        && clean.is_none_or(|clean| cloud.picture() == clean.after.picture())
                }
                Some(_) => false,
            };
            let is_due = waited.lock().is_none_or(|last| last.elapsed() > WAIT_AGAIN);
            if let Some(time) = step.wait.as_ref().filter(|_| !is_over && is_due && look.is_none()) {
                *waited.lock() = Some(Instant::now());
                self.world.google.advance(time).await;
            }
            is_over.then_some(())
        };
        let arrived = poll(is_over).await.is_some();
        let cloud = self.tap.cloud().await;
        match (self.world.find(&self.object).await, clean) {
            (None, _) => promises::nothing_is_left(&cloud),
            (Some(object), Some(clean)) if !arrived && says_it_is_over(step, &object) => {
                promises::same_inventory(&cloud, &clean.after);
            }
            _ => {}
        }
        assert!(arrived, "no progress: the step does not end, and Google has {:#?}", cloud.picture());
    }

    /// Has the operator look again until a look leads to no write.
    async fn come_to_rest(&self, step: &Step, clean: Option<&Trace>) {
        if step.delete {
            // What was still on its way when the object went shows only now.
            self.world.google.advance("1m").await;
            return self.arrive(step, clean, None).await;
        }
        for _ in 0..5 {
            let writes = self.world.google.writes().await.len();
            let mark = self.ask_for_a_look().await;
            self.arrive(step, clean, Some(&mark)).await;
            if self.world.google.writes().await.len() == writes {
                return;
            }
        }
        panic!("no progress: each look leads to another write");
    }

    /// The mishaps that happen to the operator, the object or a whole service, while a call waits.
    async fn suffer(&self, (mishap, call): Interruption) {
        let Self { world, object, .. } = self;
        match mishap {
            Mishap::DieBefore | Mishap::DieAfter | Mishap::Restore => {
                world.operator().kill().await;
                if mishap == Mishap::Restore && world.find(object).await.is_some() {
                    world.patch(object, json!({"metadata": {"annotations": {RECORD_ANNOTATION: null}}})).await;
                    world.patch_status(object, Value::Null).await;
                }
                self.start_operator();
            }
            Mishap::Delete => {
                world.delete(object).await;
                drop(call);
                let gone = Step { delete: true, ..Step::default() };
                self.arrive(&gone, None, None).await;
                self.come_to_rest(&gone, None).await;
                self.apply(&self.specs[1]).await;
            }
            Mishap::Recreate => {
                // Paused, or it would begin a teardown in the moment before its finalizer is taken.
                world.operator().pause();
                world.patch(object, json!({"metadata": {"finalizers": null}})).await;
                world.delete(object).await;
                _ = world.try_patch(object, json!({"metadata": {"finalizers": null}})).await;
                self.apply(&self.specs[1]).await;
                world.operator().resume();
            }
            Mishap::Waver => {
                self.apply(&self.specs[0]).await;
                drop(call);
                world.until(object, "has its earlier spec looked at", Object::is_current).await;
                self.apply(&self.specs[1]).await;
            }
            Mishap::Outage => {
                let outage = world.google.inject(Fault::always(Effect::reject(Rejection::Unavailable))).await;
                drop(call);
                let refused = async || world.google.faults().await.iter().map(|it| it.struck).sum::<u64>();
                for _ in 0..5 {
                    world.google.advance("2m").await;
                    let before = refused().await;
                    world.eventually("the operator tries again", || async { refused().await > before }).await;
                }
                world.google.remove_fault(outage).await;
            }
            Mishap::ApiServerRestart => {
                world.stop_api_server().await;
                drop(call);
                world.start_api_server().await;
            }
            other => panic!("{other:?} interrupts nothing"),
        }
    }

    fn start_operator(&self) {
        let timeout = TIMEOUT.as_secs().to_string();
        let flags = ["--gcp-endpoint", &self.tap.endpoint, "--gcp-timeout-seconds", &timeout, "--log-format", "text"];
        self.world.start_operator_with(|it| it.args(&flags).env("KUBECONFIG", self.world.dir().join("kubeconfig")));
    }

    async fn apply(&self, spec: &Value) {
        let manifest = json!({"kind": self.scenario.kind, "metadata": {"name": "work"}, "spec": spec});
        self.world.apply(&manifest.to_string()).await;
    }

    async fn ask_for_a_look(&self) -> String {
        let mark = Timestamp::now().to_string();
        self.world.patch(&self.object, json!({"metadata": {"annotations": {RECONCILE_AT_ANNOTATION: mark}}})).await;
        mark
    }
}

fn says_it_is_over(step: &Step, object: &Object) -> bool {
    let record = object["metadata"]["annotations"][RECORD_ANNOTATION].as_str().unwrap_or_default();
    let has_arrived = match &step.cause {
        Some(cause) => object.is_current() && object.cause() == Some(cause.as_str()),
        None => object.is_ready() && object.condition("UpToDate")["status"] != "False",
    };
    has_arrived && !step.delete && !record.contains("requestId")
}
