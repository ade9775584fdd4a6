//! The CustomResourceDefinitions, as they are installed.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
    JSONSchemaPropsOrBool,
};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;
use strum::IntoEnumIterator;

use crate::*;

/// Deleting a CRD deletes its objects, and so their hardware: no deployment tool may prune one.
const KEEP: [(&str, &str); 3] = [
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ("helm.sh/resource-policy", "keep"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
];

/// The definition of every kind.
pub fn crds() -> Vec<CustomResourceDefinition> {
    Kind::iter().map(Kind::crd).collect()
}

impl Kind {
    /// The definition of this kind.
    pub fn crd(self) -> CustomResourceDefinition {
        let consumer = Some((".spec.accelerator", ".status.shape.chips"));
        let (mut crd, what_and_size) = match self {
            Self::CapacityReservation => (CapacityReservation::crd(), Some((".status.accelerator", ".status.chips"))),
            Self::TpuSlice => (TpuSlice::crd(), consumer),
            Self::ReservedNodePool => (ReservedNodePool::crd(), consumer),
            Self::TpuNode => (TpuNode::crd(), consumer),
            Self::ReservationMaintenance => {
                (ReservationMaintenance::crd(), Some((".spec.reservationRef.name", ".status.chips")))
            }
            Self::FaultyHostReport => (FaultyHostReport::crd(), Some((".spec.instance", ".status.chips"))),
            Self::CapacityPolicy => (CapacityPolicy::crd(), None),
        };
        crd.annotations_mut().extend(KEEP.map(|(key, value)| (key.to_owned(), value.to_owned())));
        for version in &mut crd.spec.versions {
            let own = version.additional_printer_columns.take().unwrap_or_default();
            version.additional_printer_columns = Some(columns(what_and_size, own));
            if let Some(root) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) {
                finish(root);
            }
        }
        crd
    }
}

/// Every reconciled kind leads with the same columns, so that `kubectl get slicekeeper` reads as one table.
fn columns(what_and_size: Option<(&str, &str)>, own: Vec<Column>) -> Vec<Column> {
    let column = |name: &str, type_: &str, path: &str| Column {
        name: name.to_owned(),
        type_: type_.to_owned(),
        json_path: path.to_owned(),
        ..Column::default()
    };
    let age = column("Age", "date", ".metadata.creationTimestamp");
    let Some((what, size)) = what_and_size else {
        return own.into_iter().chain([age]).collect();
    };
    let ready = |field: &str| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let leading = [
        column("Hardware", "string", what),
        column("Chips", "integer", size),
        column("Ready", "string", &ready("status")),
        column("Reason", "string", &ready("reason")),
    ];
    let message = Column { priority: Some(1), ..column("Message", "string", &ready("message")) };
    leading.into_iter().chain(own).chain([age, message]).collect()
}

fn finish(root: &mut JSONSchemaProps) {
    visit(root, &tidy);
    let properties = root.properties.get_or_insert_default();
    let description = properties.get("spec").and_then(|spec| spec.description.clone());
    if let Some(status) = properties.get_mut("status") {
        // Reporting must never be refused, even when the operator is newer than its CRDs.
        visit(status, &|schema| (schema.enum_, schema.default) = (None, None));
        // Without this, tools that wait for readiness take an object with no status to be done.
        status.default = Some(JSON(json!({"observedGeneration": -1})));
    }
    root.description = description;
    root.title = None;
}

fn tidy(schema: &mut JSONSchemaProps) {
    // The API server then drops a null, so `spot:` with no value never counts as a choice.
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    // Kubernetes knows only signed formats.
    if let Some(signed) = schema.format.as_deref().and_then(|format| format.strip_prefix("uint")) {
        schema.format = Some(format!("int{signed}"));
    }
    schema.description.take_if(|text| text.is_empty());
    // Doc comments are wrapped for the source; kubectl wraps them again for the terminal.
    if let Some(text) = &mut schema.description {
        *text = text.split("\n\n").map(|paragraph| paragraph.replace('\n', " ")).collect::<Vec<_>>().join("\n\n");
    }
}

fn visit(schema: &mut JSONSchemaProps, change: &impl Fn(&mut JSONSchemaProps)) {
    change(schema);
    for property in schema.properties.iter_mut().flat_map(|properties| properties.values_mut()) {
        visit(property, change);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        visit(item, change);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        visit(value, change);
    }
}
