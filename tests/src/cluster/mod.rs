//! The pool of control planes. A test has one to itself, and the next test finds it wiped.

pub(crate) mod identity;
pub(crate) mod kinds;
pub(crate) mod manifests;
mod wipe;

use anyhow::Result;
use kube::Client;
use parking_lot::Mutex;
use slicekeeper_sandbox::control_plane::{ControlPlane, Options};
use slicekeeper_sandbox::process::ScratchDir;

use self::identity::Identity;
use self::wipe::Baseline;

/// It grows to the number of tests that run at once. Its processes and files go when this process does.
static IDLE: Mutex<Vec<Cluster>> = Mutex::new(Vec::new());

/// A control plane with the CRDs and the operator's account installed.
pub(crate) struct Cluster {
    pub plane: ControlPlane,
    /// For the background runtime alone: a connection made by a test's runtime would stop when that runtime does.
    pub client: Client,
    pub operator: Identity,
    /// False once its controllers may be backing off, which would slow the next test.
    pub reusable: bool,
    baseline: Baseline,
    _dir: ScratchDir,
}

impl Cluster {
    /// Takes a clean cluster from the pool, or starts one. Must run in the background runtime.
    pub(crate) async fn lease() -> Result<Self> {
        let idle = IDLE.lock().pop();
        if let Some(cluster) = idle {
            match cluster.baseline.restore(&cluster.client).await {
                Ok(()) if cluster.plane.is_running() => return Ok(cluster),
                Ok(()) => eprintln!("replacing a control plane: {}", cluster.plane.died().await),
                Err(error) => eprintln!("replacing a control plane: {error:#}"),
            }
        }
        Self::start().await
    }

    pub(crate) fn release(self) {
        if self.reusable {
            IDLE.lock().push(self);
        }
    }

    async fn start() -> Result<Self> {
        let dir = ScratchDir::new()?;
        let plane = ControlPlane::start(dir.path(), Options { audit: true }).await?;
        plane.install_crds(&slicekeeper_api::crds()).await?;
        let client = plane.client().await?;
        let operator = Identity::install(&plane, &client).await?;
        let baseline = Baseline::take(&client).await?;
        Ok(Self { plane, client, operator, reusable: true, baseline, _dir: dir })
    }
}

#[cfg(test)]
mod tests {
    use super::kinds::Kind;
    use super::*;

    const LITTER: &str = "
kind: TpuSlice
metadata: {name: stuck, namespace: team, finalizers: [slicekeeper.dev/finalizer]}
spec: {zone: us-east5-b, accelerator: tpu-v6e-16, capacity: {spot: {}}}
---
kind: CapacityPolicy
metadata: {name: team}
spec: {namespaces: [team]}
---
kind: Job
metadata: {name: train, namespace: team}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}
---
kind: Pod
metadata: {name: bound}
spec: {nodeName: vm, containers: [{name: main, image: none}]}
---
{kind: Node, metadata: {name: vm}}
---
{kind: Secret, metadata: {name: script}}
---
{kind: Lease, metadata: {name: leader, namespace: kube-system}}
";

    #[tokio::test]
    async fn a_wipe_removes_what_a_test_left_and_notices_what_it_cannot_undo() {
        let Cluster { client, baseline, .. } = &Cluster::start().await.unwrap();
        for _ in 0..2 {
            let litter = manifests::apply(client, LITTER).await.unwrap();

            baseline.restore(client).await.unwrap();

            for object in litter {
                let left = Kind::named(object.text("kind")).list(client).await.unwrap();
                assert!(left.iter().all(|other| other.name() != object.name()), "{left:?}");
            }
            assert!(Kind::named("namespace").list(client).await.unwrap().iter().all(|left| left.name() != "team"));
        }

        manifests::apply(client, "{kind: Namespace, metadata: {name: default, labels: {team: a}}}").await.unwrap();
        let error = baseline.restore(client).await.unwrap_err();
        assert_eq!(error.to_string(), "1 of its own objects were changed or removed");
    }
}
