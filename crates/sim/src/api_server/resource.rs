//! The resources that are served: a few built-in ones, and one for each CustomResourceDefinition.

use std::fmt;
use std::sync::{Arc, LazyLock};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Namespace, Node, Pod, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;
use slicekeeper_sandbox::emulator::Json;

use super::request::Request;
use super::store::Store;
use super::{Object, Status};

pub(super) static NAMESPACES: LazyLock<Resource> = LazyLock::new(|| built_in::<Namespace>().global().with_status());
pub(super) static DEFINITIONS: LazyLock<Resource> =
    LazyLock::new(|| built_in::<CustomResourceDefinition>().global().with_status());
pub(super) static EVENTS: LazyLock<Resource> = LazyLock::new(built_in::<Event>);
static BUILT_IN: LazyLock<[Resource; 8]> = LazyLock::new(|| {
    [
        NAMESPACES.clone(),
        DEFINITIONS.clone(),
        built_in::<Node>().global().with_status(),
        built_in::<Pod>().with_status(),
        EVENTS.clone(),
        built_in::<ConfigMap>(),
        built_in::<Secret>(),
        built_in::<Lease>(),
    ]
});

#[derive(Clone)]
pub(super) struct Resource {
    pub(super) group: String,
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) plural: String,
    pub(super) is_namespaced: bool,
    pub(super) has_status: bool,
    /// The CRD, if it is a custom resource.
    pub(super) definition: Option<Arc<Object>>,
}

fn built_in<K: k8s_openapi::Resource>() -> Resource {
    Resource {
        group: K::GROUP.to_owned(),
        api_version: K::API_VERSION.to_owned(),
        kind: K::KIND.to_owned(),
        plural: K::URL_PATH_SEGMENT.to_owned(),
        is_namespaced: true,
        has_status: false,
        definition: None,
    }
}

impl Resource {
    fn global(self) -> Self {
        Self { is_namespaced: false, ..self }
    }

    fn with_status(self) -> Self {
        Self { has_status: true, ..self }
    }

    /// Only a definition's first version is served.
    pub(super) fn custom(definition: &Arc<Object>) -> Self {
        let spec = definition.json().at("spec");
        let version = &spec["versions"][0];
        Self {
            group: spec.text("group").to_owned(),
            api_version: format!("{}/{}", spec.text("group"), version.text("name")),
            kind: spec.text("names.kind").to_owned(),
            plural: spec.text("names.plural").to_owned(),
            is_namespaced: spec.text("scope") == "Namespaced",
            has_status: version.has("subresources.status"),
            definition: Some(definition.clone()),
        }
    }

    pub(super) fn schema(&self) -> Option<&Value> {
        Some(self.definition.as_ref()?.json()["spec"]["versions"][0].at("schema.openAPIV3Schema"))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => formatter.write_str(&self.plural),
            group => write!(formatter, "{}.{group}", self.plural),
        }
    }
}

impl Store {
    /// The resource that a call is about.
    pub(super) fn resource(&self, request: &Request) -> Result<Resource, Status> {
        let built_in = BUILT_IN.iter().find(|it| it.plural == request.plural && it.group == request.group).cloned();
        let name = || format!("{}.{}", request.plural, request.group);
        let resource = built_in.or_else(|| self.get(&DEFINITIONS.plural, "", &name()).map(Resource::custom));
        resource.filter(|it| it.is_namespaced || request.namespace.is_empty()).ok_or_else(Status::no_such_path)
    }

    pub(super) fn resources(&self) -> Vec<Resource> {
        BUILT_IN.iter().cloned().chain(self.all(&DEFINITIONS.plural).map(Resource::custom)).collect()
    }
}
