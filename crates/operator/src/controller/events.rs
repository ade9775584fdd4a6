//! Kubernetes Events, as best effort: a reconcile never waits for one or fails over one. A namespace that is being deleted
//! takes none, and its objects must still be cleaned up.

use std::time::Duration;

use k8s_openapi::api::core::v1::{self as core, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use parking_lot::Mutex;
use slicekeeper_gcp::Environment;
use slicekeeper_plan::model::Event;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::Tasks;
use crate::deadline::in_time;

const QUEUE: usize = 512;
/// Keeps a large apply from spending the API server's time on Events.
const PAUSE: Duration = Duration::from_millis(20);
/// Normal Events only repeat the status and the audit log. Past a burst of 200, two a second are written.
const NORMAL_INTERVAL: Duration = Duration::from_millis(500);
const NORMAL_BURST: Duration = Duration::from_secs(100);
const LONGEST_NOTE: usize = 1024;

pub(super) struct Publisher {
    queue: mpsc::Sender<core::Event>,
    /// When the Normal Events so far would all have been written, at their steady rate.
    normal_until: Mutex<Instant>,
    environment: Environment,
}

impl Publisher {
    pub(super) fn start(kube: kube::Client, environment: Environment, tasks: &Tasks) -> Self {
        let (sender, mut receiver) = mpsc::channel::<core::Event>(QUEUE);
        tasks.spawn(async move {
            while let Some(event) = receiver.recv().await {
                let api = Api::namespaced(kube.clone(), event.metadata.namespace.as_deref().unwrap_or_default());
                if let Err(error) = in_time(api.create(&PostParams::default(), &event)).await {
                    tracing::debug!(%error, "cannot write an Event");
                }
                tokio::time::sleep(PAUSE).await;
            }
        });
        Self { queue: sender, normal_until: Mutex::new(Instant::now()), environment }
    }

    pub(super) fn publish(&self, about: ObjectReference, event: Event) {
        if !event.warning && !self.admits_normal() {
            return;
        }
        let about = event.pod.map_or(about, |(pod, uid)| ObjectReference {
            api_version: Some("v1".to_owned()),
            kind: Some("Pod".to_owned()),
            namespace: Some(pod.namespace),
            name: Some(pod.name),
            uid: Some(uid),
            ..ObjectReference::default()
        });
        let now = Some(Time(self.environment.now()));
        let stem: String = about.name.iter().flat_map(|name| name.split('.').next()).collect();
        _ = self.queue.try_send(core::Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{stem:.200}-")),
                namespace: about.namespace.clone(),
                ..ObjectMeta::default()
            },
            involved_object: about,
            type_: Some(if event.warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(event.reason),
            message: Some(event.note.chars().take(LONGEST_NOTE).collect()),
            source: Some(EventSource { component: Some("slicekeeper".to_owned()), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..core::Event::default()
        });
    }

    fn admits_normal(&self) -> bool {
        let (mut until, now) = (self.normal_until.lock(), Instant::now());
        let has_room = *until < now + NORMAL_BURST;
        if has_room {
            *until = now.max(*until) + NORMAL_INTERVAL;
        }
        has_room
    }
}
