//! The pool's diagnosis in a busy cluster: what unrelated pods cost, and how soon a failed scale-up is explained.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::Api;
use kube::api::PostParams;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use slicekeeper_api::{ConditionType, Managed, ReservedNodePool};
use slicekeeper_sandbox::process::Process;

use crate::latency::v6e_reservation;
use crate::rig::{CONNECTIONS, Rig, ZONE, program, until};
use crate::{report, seconds, usage};

const UNRELATED: usize = 50_000;
const FAILURE: &str = "Node scale up in zones us-east5-b associated with this pod failed: Reservation capacity exceeded. \
                       Pod is at risk of not being scheduled.";

pub(crate) async fn among_unrelated_pods() -> Result<()> {
    let rig = &Rig::start().await?;
    rig.google().put(&format!("{ZONE}/reservations/full"), v6e_reservation(16)).await?;
    let spec = json!({"resourceName": "pool", "zone": "us-east5-b", "accelerator": "tpu-v6e-16", "capacity": {"reservation": "full"}});
    create::<ReservedNodePool>(rig, "pool", json!({"spec": spec})).await?;
    let operator = rig.operator(&[]).await?;
    until(async || pool_is(rig, ConditionType::Ready).await).await?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let alone = usage::resident_mib(&operator.process)?;

    let add = |index| async move {
        let name = format!("web-{index}");
        let spec = json!({"nodeName": "elsewhere", "containers": [{"name": "web", "image": "web"}]});
        let pod = create::<Pod>(rig, &name, json!({"spec": spec})).await?;
        create::<Event>(rig, &name, event(&pod, "Normal", "Pulled", "The image is present")).await.map(drop)
    };
    stream::iter(0..UNRELATED).map(Ok).try_for_each_concurrent(CONNECTIONS, add).await?;
    let watching = usage::resident_mib(&operator.process)?;
    drop(operator);
    let operator = rig.operator(&[]).await?;
    tokio::time::sleep(Duration::from_secs(10)).await;
    let restarted = usage::resident_mib(&operator.process)?;
    let figures = format!("{alone:.1} MiB before, {watching:.1} MiB after, {restarted:.1} MiB after a restart");
    report("One pool, and 50,000 unrelated pods with an event each", figures);

    let container = json!({"name": "train", "image": "train", "resources": {"limits": {"google.com/tpu": "4"}}});
    let tolerations = json!([{"key": "google.com/tpu", "operator": "Exists"}]);
    let spec = json!({"nodeSelector": {"slicekeeper.dev/pool": "pool"}, "tolerations": tolerations, "containers": [container]});
    let pod = create::<Pod>(rig, "train", json!({"spec": spec})).await?;
    create::<Event>(rig, "failed", event(&pod, "Warning", "FailedScaleUp", FAILURE)).await?;
    report(
        "FailedScaleUp event to condition",
        seconds(until(async || pool_is(rig, ConditionType::FailedScaleUp).await).await?),
    );

    let mut why = Command::new(program()?);
    rig.access.confine(why.args(["why", "pod/train"]));
    let began = Instant::now();
    Process::run(&why, &rig.dir.path().join("why.log")).await?;
    report("`slicekeeper why` in that cluster", seconds(began.elapsed()));
    Ok(())
}

fn event(pod: &Pod, type_: &str, reason: &str, message: &str) -> Value {
    let about = json!({"kind": "Pod", "namespace": "default", "name": pod.metadata.name, "uid": pod.metadata.uid});
    json!({"involvedObject": about, "type": type_, "reason": reason, "message": message, "source": {"component": "cluster-autoscaler"}})
}

async fn pool_is(rig: &Rig, condition: ConditionType) -> Result<bool> {
    let pool = Api::<ReservedNodePool>::default_namespaced(rig.client.clone()).get("pool").await?;
    Ok(pool.summary().is_some_and(|summary| summary.is_true(condition)))
}

async fn create<K>(rig: &Rig, name: &str, mut object: Value) -> Result<K>
where
    K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    K: Clone + std::fmt::Debug + serde::Serialize + DeserializeOwned,
{
    object["metadata"] = json!({"name": name});
    let api = Api::<K>::namespaced(rig.client.clone(), "default");
    Ok(api.create(&PostParams::default(), &serde_json::from_value(object)?).await?)
}
