//! Kubernetes Events, and the pods that some of them go on.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::key::ObjectKey;

/// A Kubernetes Event on the object. The same Event from one reconcile after another is sent once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub note: String,
    /// The pod that it goes on in place of the object, with its UID.
    pub pod: Option<(PodName, String)>,
    /// The replica whose move it tells of. It is dropped if that is held back.
    pub(crate) replica: Option<usize>,
}

impl Event {
    pub fn normal(reason: impl ToString, note: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.to_string(), note: note.into(), pod: None, replica: None }
    }

    pub(crate) fn on_pod(self, pod: PodName, uid: &str) -> Self {
        Self { pod: Some((pod, uid.to_owned())), ..self }
    }

    pub fn warning(reason: impl ToString, note: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, note) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodName {
    pub namespace: String,
    pub name: String,
}

impl PodName {
    pub fn of(pod: &ObjectMeta) -> Self {
        Self { namespace: pod.namespace.clone().unwrap_or_default(), name: pod.name.clone().unwrap_or_default() }
    }

    /// The pod as the status of `reader` may name it.
    pub(crate) fn shown_to(&self, reader: &ObjectKey, may_name: impl Fn(&ObjectKey) -> bool) -> String {
        let neighbour = ObjectKey { namespace: self.namespace.clone(), ..reader.clone() };
        let may_name = self.namespace == reader.namespace || may_name(&neighbour);
        if may_name { self.to_string() } else { "a pod in another namespace".to_owned() }
    }
}

impl fmt::Display for PodName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pod {}/{}", self.namespace, self.name)
    }
}
