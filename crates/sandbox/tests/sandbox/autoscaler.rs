//! The autoscaler, its nodes and their pods, with the real scheduler and Job controller.

use std::time::Duration;

use jiff::SignedDuration;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Node, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use slicekeeper_sandbox::autoscaler::{Autoscaler, COMPLETE_ANNOTATION};
use slicekeeper_sandbox::control_plane::{ControlPlane, Options};
use slicekeeper_sandbox::emulator::control::Stock;
use slicekeeper_sandbox::emulator::gke::CLUSTER;
use slicekeeper_sandbox::emulator::{Json, Settings};

use crate::stepped::{Stepped, ZONE, slice_pool};

const BACKOFF: SignedDuration = SignedDuration::from_mins(5);

struct Cluster {
    cloud: Stepped,
    client: Client,
    _running: (Autoscaler, ControlPlane, tempfile::TempDir),
}

/// Polls until `probe` yields something.
async fn until<T>(what: &str, probe: impl AsyncFn() -> Option<T>) -> T {
    let poll = async {
        loop {
            match probe().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(120), poll).await.unwrap_or_else(|_| panic!("never saw {what}"))
}

impl Cluster {
    /// A backoff ends only when the test moves the clock.
    async fn start() -> Self {
        let mut settings = Settings::default();
        settings.gke.backoff_ms = BACKOFF.as_millis().try_into().unwrap();
        let (cloud, dir) = (Stepped::with(settings).await, tempfile::tempdir().unwrap());
        let plane = ControlPlane::start(dir.path(), Options::default()).await.unwrap();
        let client = plane.client().await.unwrap();
        let autoscaler = Autoscaler::start(&cloud.emulator, client.clone());
        Self { cloud, client, _running: (autoscaler, plane, dir) }
    }

    fn advance(&self, by: SignedDuration) {
        self.cloud.emulator.world().lock().advance(by);
    }

    async fn store_pool(&self, pool: Value) {
        self.cloud.store(&format!("{CLUSTER}/nodePools/{}", pool.text("name")), pool.clone()).await;
    }

    /// Its pods have no tolerations of their own.
    async fn submit(&self, name: &str, pods: u32, selector: Value, limits: Value) {
        let container = json!({"name": "main", "image": "none", "resources": {"limits": limits}});
        let pod = json!({"restartPolicy": "Never", "nodeSelector": selector, "containers": [container]});
        let spec = json!({"parallelism": pods, "completions": pods, "template": {"spec": pod}});
        let job = serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
        Api::<Job>::default_namespaced(self.client.clone()).create(&Default::default(), &job).await.unwrap();
    }

    async fn pods(&self, job: &str) -> Vec<Pod> {
        let of_job = ListParams::default().labels(&format!("job-name={job}"));
        Api::default_namespaced(self.client.clone()).list(&of_job).await.unwrap().items
    }

    async fn until_running(&self, job: &str, count: usize) {
        let runs = |pod: &&Pod| json!(pod).text("status.phase") == "Running";
        until(job, async || (self.pods(job).await.iter().filter(runs).count() == count).then_some(())).await;
    }

    async fn until_nodes(&self, label: &str, count: usize) -> Vec<Node> {
        let (api, labelled) = (Api::<Node>::all(self.client.clone()), ListParams::default().labels(label));
        until(label, async || Some(api.list(&labelled).await.unwrap().items).filter(|it| it.len() == count)).await
    }

    async fn until_event(&self, object: &str, reason: &str, words: &str) {
        let (api, fields) =
            (Api::<Event>::all(self.client.clone()), ListParams::default().fields(&format!("reason={reason}")));
        let fits = |it: Value| it.text("involvedObject.name").starts_with(object) && it.text("message").contains(words);
        until(words, async || api.list(&fields).await.unwrap().iter().any(|it| fits(json!(it))).then_some(())).await;
    }

    async fn until_backoff(&self) -> Value {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), "kube-system");
        until("a backoff", async || {
            let text = api.get("cluster-autoscaler-status").await.ok()?.data?.remove("status")?;
            let status: Value = serde_saphyr::from_str(&text).unwrap();
            status.items("nodeGroups").iter().find(|group| group.text("scaleUp.status") == "Backoff").cloned()
        })
        .await
    }
}

#[tokio::test]
async fn a_job_waits_on_a_full_reservation_runs_when_chips_are_freed_and_its_slice_goes_when_idle() {
    let cluster = Cluster::start().await;
    cluster.cloud.reserve_v6e("v6e", 32, 16).await;
    cluster.store_pool(slice_pool("slice-0", "v6e")).await;
    cluster.store_pool(slice_pool("slice-1", "v6e")).await;
    let selector =
        json!({"cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice", "cloud.google.com/gke-tpu-topology": "4x4"});

    cluster.submit("first", 4, selector.clone(), json!({"google.com/tpu": 4})).await;
    cluster.until_running("first", 4).await;
    cluster.until_event("first", "TriggeredScaleUp", "0->4 (max: 4)").await;
    assert_eq!(cluster.cloud.chips_in_use("v6e").await, 32);

    cluster.submit("second", 4, selector, json!({"google.com/tpu": 4})).await;
    cluster.until_event("second", "FailedScaleUp", "Reservation capacity exceeded").await;
    cluster.until_event("second", "NotTriggerScaleUp", "1 in backoff after failed scale-up").await;
    cluster.until_event("cluster-autoscaler-status", "ScaleUpFailed", "does not have available resources").await;
    let group = cluster.until_backoff().await;
    assert_eq!(group.text("scaleUp.backoffInfo.errorCode"), "RESERVATION_CAPACITY_EXCEEDED");
    let manager = group.text("name").replace("/instanceGroups/", "/instanceGroupManagers/");
    let request = &cluster.cloud.get(&format!("{manager}/resizeRequests")).await["items"][0];
    assert!(request.text("state") == "FAILED" && request.to_string().contains("available resources"), "{request}");

    cluster.cloud.reserve_v6e("v6e", 32, 0).await;
    cluster.advance(BACKOFF);
    cluster.until_running("second", 4).await;

    let done = Patch::Merge(json!({"metadata": {"annotations": {COMPLETE_ANNOTATION: "Succeeded"}}}));
    for pod in cluster.pods("first").await {
        let api = Api::<Pod>::default_namespaced(cluster.client.clone());
        api.patch(&pod.name_any(), &PatchParams::default(), &done).await.unwrap();
    }
    let jobs = Api::<Job>::default_namespaced(cluster.client.clone());
    until("the Job complete", async || jobs.get("first").await.ok()?.status?.completion_time).await;
    until("the idle slice go", async || {
        cluster.advance(SignedDuration::from_mins(10));
        (cluster.cloud.chips_in_use("v6e").await == 16).then_some(())
    })
    .await;
    cluster.until_nodes("cloud.google.com/reservation-name=v6e", 4).await;
    cluster.until_running("second", 4).await;

    jobs.delete("second", &DeleteParams::background()).await.unwrap();
    until("the pods go", async || cluster.pods("second").await.is_empty().then_some(())).await;
}

#[tokio::test]
async fn another_pool_is_tried_after_a_stockout_and_nodes_follow_their_pool() {
    let cluster = Cluster::start().await;
    let pool = |name: &str, machine: &str, min: u32, config: Value| {
        let limits = json!({"enabled": true, "minNodeCount": min, "maxNodeCount": 2});
        let mut pool = json!({"name": name, "locations": [ZONE], "autoscaling": limits, "config": config});
        pool.set("config.machineType", machine);
        pool
    };
    let controls = cluster.cloud.controls();
    controls.set_stock(ZONE, "a3-highgpu-8g", Stock::Vms(0)).await.unwrap();
    cluster.store_pool(pool("a-scarce", "a3-highgpu-8g", 0, json!({}))).await;
    cluster.store_pool(pool("b-ample", "a3-highgpu-2g", 0, json!({"labels": {"team": "old"}}))).await;
    cluster.store_pool(pool("c-floor", "n2-standard-4", 1, json!({}))).await;
    cluster.until_nodes("cloud.google.com/gke-nodepool=c-floor", 1).await;

    let h100 = json!({"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"});
    controls.configure(|it| it.gke.autoscaler_paused = true).await.unwrap();
    cluster.submit("many", 5, h100, json!({"nvidia.com/gpu": 1})).await;
    cluster.until_event("many", "FailedScheduling", "nodes are available").await;
    // Once this later pod runs, the autoscaler has had a round in which the others were waiting.
    cluster.submit("plain", 1, json!({}), json!({})).await;
    cluster.until_running("plain", 1).await;
    assert_eq!(controls.get(CLUSTER).await.unwrap().unwrap()["currentNodeCount"], 2);
    controls.configure(|it| it.gke.autoscaler_paused = false).await.unwrap();
    cluster.until_event("many", "FailedScaleUp", "GCE out of resources").await;
    cluster.until_running("many", 4).await;
    cluster.until_event("many", "NotTriggerScaleUp", "1 max node group size reached").await;
    let manager = cluster.until_backoff().await.text("name").replace("/instanceGroups/", "/instanceGroupManagers/");
    let errors = cluster.cloud.get(&format!("{manager}/listErrors")).await;
    assert!(errors["items"][0].text("error.code").contains("POOL_EXHAUSTED"), "{errors}");

    let before = cluster.until_nodes("team=old", 2).await;
    let taint = json!({"key": "only", "value": "us", "effect": "NO_SCHEDULE"});
    cluster
        .store_pool(pool("b-ample", "a3-highgpu-2g", 0, json!({"labels": {"crew": "new"}, "taints": [taint]})))
        .await;
    let after = cluster.until_nodes("crew=new,!team", 2).await;
    assert_eq!(after[0].uid(), before[0].uid());
    assert_eq!(json!(after[0])["spec"]["taints"][0], json!({"key": "only", "value": "us", "effect": "NoSchedule"}));

    cluster.cloud.call("DELETE", &format!("/v1/{CLUSTER}/nodePools/b-ample"), Value::Null).await;
    cluster.until_nodes("crew=new", 0).await;
    let unbound = |pod: &Pod| !json!(pod).has("spec.nodeName");
    until("the pods of lost nodes go", async || cluster.pods("many").await.iter().all(unbound).then_some(())).await;
}
