//! The controller's own promises, seen in the calls that it makes.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use slicekeeper_api::names::RECORD_ANNOTATION;
use slicekeeper_sim::world::{Call, Cluster, History, Interceptor, Reply, simulate};

#[derive(Debug, PartialEq)]
enum Written {
    Metadata,
    /// With the resources whose writes its state announces.
    Status(Vec<String>),
    Google(String),
}

/// Notes the writes that are answered, and loses every write of a status while it is `deaf`.
#[derive(Default)]
struct Log {
    writes: Mutex<Vec<Written>>,
    deaf: Mutex<bool>,
}

impl Interceptor for Log {
    fn intercept(self: Arc<Self>, call: Call) -> BoxFuture<'static, Reply> {
        async move {
            let written = match (call.status(), call.intention()) {
                (Some(_), _) if *self.deaf.lock() => return None,
                (Some(status), _) => Some(Written::Status(announced(&status))),
                (_, Some((_, path))) => Some(Written::Google(name(&path))),
                _ => (call.name.is_write() && call.name.path.contains("tpuslices")).then_some(Written::Metadata),
            };
            let reply = call.forward().await;
            self.writes.lock().extend(written);
            reply
        }
        .boxed()
    }
}

fn name(path: &str) -> String {
    path.rsplit('/').next().unwrap().to_owned()
}

fn announced(status: &Value) -> Vec<String> {
    let state: Value = serde_json::from_str(status["operatorState"].as_str().unwrap_or("{}")).unwrap();
    state["writes"].as_array().into_iter().flatten().map(|it| name(it["target"].as_str().unwrap())).collect()
}

fn slice() -> Value {
    json!({
        "apiVersion": "slicekeeper.dev/v1alpha1", "kind": "TpuSlice", "metadata": {"name": "work", "namespace": "default"},
        "spec": {"resourceName": "work", "zone": "us-east5-b", "accelerator": "tpu-v6e-16", "capacity": {"spot": {}}},
    })
}

fn play(steps: impl AsyncFnOnce(&Cluster, &Log)) {
    let played = simulate(1, &History::default(), async |world| {
        let (log, cluster) = (Arc::new(Log::default()), Cluster::new(&world, "a"));
        world.intercept(&log);
        cluster.start_operator(&[])?;
        steps(&cluster, &log).await;
        cluster.check_operator()
    });
    played.unwrap();
}

/// Applies a manifest, and returns its object ten virtual minutes later.
async fn settle(cluster: &Cluster, manifest: &Value) -> Value {
    cluster.apply(manifest).unwrap();
    tokio::time::sleep(Duration::from_secs(600)).await;
    cluster.find(manifest).unwrap().json().clone()
}

#[test]
fn a_slice_takes_four_writes_to_kubernetes_and_each_call_to_google_is_stored_first() {
    play(async |cluster, log| {
        assert_eq!(settle(cluster, &slice()).await["status"]["phase"], "Ready");
        let (writes, mut stored, mut calls) = (log.writes.lock(), &Vec::new(), 0);
        for write in writes.iter() {
            match write {
                Written::Status(announced) => stored = announced,
                Written::Google(name) => calls += usize::from(stored.contains(name)),
                Written::Metadata => {}
            }
        }
        assert_eq!((&writes[0], calls, writes.len()), (&Written::Metadata, 3, 7), "{writes:?}");
        assert!(stored.is_empty());
    });
}

#[test]
fn nothing_is_bought_until_the_state_has_been_stored() {
    play(async |cluster, log| {
        *log.deaf.lock() = true;
        settle(cluster, &slice()).await;
        assert_eq!(*log.writes.lock(), [Written::Metadata]);
        *log.deaf.lock() = false;
        assert_eq!(settle(cluster, &slice()).await["status"]["phase"], "Ready");
    });
}

#[test]
fn an_annotation_that_poses_as_state_is_removed_and_changes_nothing_else() {
    play(async |cluster, log| {
        let before = settle(cluster, &slice()).await;
        log.writes.lock().clear();
        let (mut forged, state) =
            (slice(), json!({"version": 1, "object": "default/work", "project": "other-project"}));
        forged["metadata"]["annotations"] = json!({RECORD_ANNOTATION: state.to_string()});

        let after = settle(cluster, &forged).await;
        assert_eq!(
            (&after["metadata"]["annotations"][RECORD_ANNOTATION], &after["status"]),
            (&Value::Null, &before["status"])
        );
        assert_eq!(*log.writes.lock(), [Written::Metadata]);
    });
}
