//! Kubernetes Events, as best effort: a reconcile never waits for one or fails over one. A namespace that is being deleted
//! takes none, and its objects must still be cleaned up.

use std::time::Duration;

use axum::http::Request;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event as Written;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::client::Body;
use kube::runtime::events::{self, EventType, Recorder, Reporter};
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
/// In bytes. The API server refuses a longer one.
const LONGEST_NOTE: usize = 1024;

pub(super) struct Publisher {
    queue: mpsc::Sender<(events::Event, ObjectReference)>,
    /// When the Normal Events so far would all have been written, at their steady rate.
    normal_until: Mutex<Instant>,
}

impl Publisher {
    pub(super) fn start(kube: kube::Client, environment: Environment, tasks: &Tasks) -> Self {
        let (sender, mut receiver) = mpsc::channel(QUEUE);
        let client = stamping(kube, environment);
        tasks.spawn(async move {
            while let Some((event, about)) = receiver.recv().await {
                // One that has seen this reason before would count a repeat of the old note, and drop the new one.
                let recorder =
                    Recorder::new(client.clone(), Reporter { controller: "slicekeeper".into(), instance: None });
                if let Err(error) = in_time(recorder.publish(&event, &about)).await {
                    tracing::debug!(%error, "cannot write an Event");
                }
                tokio::time::sleep(PAUSE).await;
            }
        });
        Self { queue: sender, normal_until: Mutex::new(Instant::now()) }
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
        let mut note = event.note;
        note.truncate(note.floor_char_boundary(LONGEST_NOTE));
        let type_ = if event.warning { EventType::Warning } else { EventType::Normal };
        let event = events::Event {
            type_,
            reason: event.reason,
            note: Some(note),
            action: "Reconcile".into(),
            secondary: None,
        };
        _ = self.queue.try_send((event, about));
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

/// A client that names and dates the Events sent through it. The `Recorder` appends to the object's name, which may
/// already be as long as a name can be, and it reads the machine's clock, which the simulation cannot set.
fn stamping(kube: kube::Client, environment: Environment) -> kube::Client {
    let namespace = kube.default_namespace().to_owned();
    let stamp = move |request: Request<Body>| {
        let (kube, now) = (kube.clone(), environment.now());
        async move {
            let (head, body) = request.into_parts();
            let mut event: Written = serde_json::from_slice(&body.collect_bytes().await?)?;
            let name = event.metadata.name.take().unwrap_or_default();
            event.metadata.generate_name = name.split('.').next().map(|stem| format!("{stem:.200}-"));
            event.event_time = Some(MicroTime(now));
            let request = Request::from_parts(head, serde_json::to_vec(&event)?.into());
            Ok::<_, tower::BoxError>(kube.send(request).await?)
        }
    };
    kube::Client::new(tower::service_fn(stamp), namespace)
}

#[cfg(test)]
mod tests {
    use axum::http::{Method, Response};
    use jiff::Timestamp;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_note_is_an_event_of_its_own_within_the_limits_of_the_api_server() {
        let (sender, mut sent) = mpsc::unbounded_channel();
        let server = tower::service_fn(move |request: Request<Body>| {
            let sender = sender.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect_bytes().await?;
                sender.send((head.method, serde_json::from_slice::<Written>(&body).unwrap())).unwrap();
                Ok::<_, kube::Error>(Response::new(Body::from(body)))
            }
        });
        let (environment, tasks) = (Environment::new(|| Timestamp::UNIX_EPOCH, 1), Tasks::default());
        let publisher = Publisher::start(kube::Client::new(server, "default"), environment, &tasks);
        let about = ObjectReference { name: Some("a".repeat(253)), ..ObjectReference::default() };

        for (note, expected) in [("first".to_owned(), "first".to_owned()), ("€".repeat(400), "€".repeat(341))] {
            publisher.publish(about.clone(), Event::warning("Stockout", note));
            let (method, event) = sent.recv().await.unwrap();
            assert_eq!((method, event.note, event.regarding), (Method::POST, Some(expected), Some(about.clone())));
            assert_eq!((event.metadata.name, event.metadata.generate_name), (None, Some("a".repeat(200) + "-")));
            assert_eq!(event.event_time, Some(MicroTime(Timestamp::UNIX_EPOCH)));
        }
    }
}
