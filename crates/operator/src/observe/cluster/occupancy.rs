//! The pods on a pool's nodes. They are listed only while the pool is about to be removed, and again just before.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use slicekeeper_plan::cluster::{NODE_POOL_LABEL, Occupancy, is_workload};
use slicekeeper_plan::model::PodName;
use slicekeeper_plan::model::Unread;

use super::{PAGE, unread};
use crate::deadline::in_time;
use crate::observe::{Caches, Observer, Subscription};

const PAUSE: Duration = Duration::from_secs(2);
/// More than a status names.
const ENOUGH_PODS: usize = 8;

impl Observer {
    pub(in crate::observe) fn follow_occupancy(self: &Arc<Self>, caches: &mut Caches, pool: Box<str>) {
        if let Entry::Vacant(entry) = caches.cluster.occupancy.entry(pool.clone()) {
            entry.insert(Err(Unread::NotYet));
            self.tasks.spawn(self.clone().poll_occupancy(pool));
        }
    }

    async fn poll_occupancy(self: Arc<Self>, pool: Box<str>) {
        loop {
            self.read_occupancy(&pool).await;
            tokio::time::sleep(PAUSE).await;
            let mut caches = self.lock();
            if !caches.subscriptions.has_readers(&Subscription::Occupancy(pool.clone())) {
                caches.cluster.occupancy.remove(&pool);
                return;
            }
        }
    }

    /// A failure replaces the last answer, so that nothing is destroyed on the strength of an old one.
    pub(crate) async fn read_occupancy(&self, pool: &str) {
        let answer = fetch(&self.kube, pool).await.map_err(|error| unread(&error));
        let caches = &mut *self.lock();
        if let Some(kept) = caches.cluster.occupancy.get_mut(pool).filter(|kept| **kept != answer) {
            *kept = answer;
            caches.subscriptions.notify(&Subscription::Occupancy(pool.into()));
        }
    }
}

async fn fetch(kube: &kube::Client, pool: &str) -> kube::Result<Occupancy> {
    let (nodes, pods) = (Api::<Node>::all(kube.clone()), Api::<Pod>::all(kube.clone()));
    let mut occupancy = Occupancy::default();
    let mut page = ListParams::default().labels(&format!("{NODE_POOL_LABEL}={pool}")).limit(PAGE);
    loop {
        let listed = in_time(nodes.list_metadata(&page)).await?;
        for node in listed.items.iter().map(ResourceExt::name_any) {
            let running = format!("spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed");
            let on_node = in_time(pods.list_metadata(&ListParams::default().fields(&running))).await?;
            let metadata = on_node.items.iter().map(|pod| &pod.metadata);
            occupancy.workloads.extend(metadata.filter(|pod| is_workload(pod)).map(PodName::of));
            occupancy.node.get_or_insert(node);
            if occupancy.workloads.len() >= ENOUGH_PODS {
                break;
            }
        }
        page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() || occupancy.workloads.len() >= ENOUGH_PODS {
            occupancy.workloads.sort();
            return Ok(occupancy);
        }
    }
}
