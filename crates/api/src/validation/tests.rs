use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::{TpuSlice, names};

fn manifest(kind: Kind, spec: Value) -> Value {
    json!({"apiVersion": names::API_VERSION, "kind": kind, "metadata": {"name": "a"}, "spec": spec})
}

/// A sound slice, with `fields` added or replaced.
fn slice(fields: &str) -> Value {
    let mut spec = json!({"zone": "europe-west4-a", "accelerator": "v6e-32", "capacity": {"spot": {}}});
    let fields: serde_json::Map<String, Value> = serde_saphyr::from_str(fields).unwrap();
    spec.as_object_mut().unwrap().extend(fields);
    manifest(Kind::TpuSlice, spec)
}

fn faults(object: Value) -> Vec<String> {
    validate(Kind::TpuSlice, object).unwrap_err().iter().map(Violation::to_string).collect()
}

#[test]
fn every_keyword_of_every_schema_is_understood() {
    for kind in Kind::iter() {
        assert!(schema_of(kind).is_ok(), "{kind} uses a keyword that validation::schema lacks");
    }
}

#[test]
fn an_object_comes_back_as_it_would_be_stored() {
    let mut object = slice("{priority: 3.0, region: null, vm: {labels: {gone: null}}}");
    object["status"] = json!({"phase": "Ready"});
    assert_eq!(validate(Kind::TpuSlice, object), Ok(slice("{priority: 3, replicas: 1, vm: {labels: {}}}")));
}

#[test]
fn each_fault_names_its_field_and_its_fix_once() {
    for (fields, expected) in [
        ("{replica: 2}", "spec.replica: unknown field: did you mean replicas?"),
        ("{vm: {disk_size_gb: 20}}", "spec.vm.disk_size_gb: unknown field: did you mean diskSizeGb?"),
        ("{startupScript: x}", "spec.startupScript: unknown field: move it under vm"),
        ("{capacity: {ondemand: {}}}", "spec.capacity.ondemand: unknown field: did you mean onDemand?"),
        ("{capacity: {spot: true}}", "spec.capacity.spot: takes no value: write {}"),
        (
            "{capacity: {reservationRef: {nmae: a}}}",
            "spec.capacity.reservationRef.nmae: unknown field: did you mean name?",
        ),
        ("{accelerator: null}", "spec.accelerator: required: add it"),
        ("{updatePolicy: replace}", "spec.updatePolicy: unsupported value: write Replace"),
        ("{updatePolicy: Now}", "spec.updatePolicy: unsupported value: write one of WhenEmpty, Replace"),
        ("{replicas: -1}", "spec.replicas: is out of range: write a number from 0 to 1000"),
        ("{replicas: 1.5}", "spec.replicas: write a whole number"),
        ("{instanceNames: [a, a]}", "spec.instanceNames[1]: is listed twice: remove one"),
        ("{zones: [europe-west4-b]}", "spec.zones: zones needs region: set region too, or remove zones"),
        ("{fallback: [{after: 1h, zone: europe}]}", "spec.fallback[0].zone: write a zone, such as us-east5-b"),
        ("{vm: {labels: {n: 1}}}", "spec.vm.labels.n: must be text, but YAML reads this as a number: put it in quotes"),
    ] {
        assert_eq!(faults(slice(fields)), [expected]);
    }
}

#[test]
fn faults_in_different_fields_are_all_reported() {
    assert_eq!(faults(slice("{zone: Europe, replicas: many, accelerator: tpu}")).len(), 3);
}

#[test]
fn a_flood_of_faults_is_cut_short() {
    let fields: Vec<_> = (0..500).map(|index| format!("field{index}: 1")).collect();
    assert_eq!(faults(slice(&fields.join("\n"))).len(), 50);
}

#[test]
fn a_fault_shows_neither_values_nor_control_codes() {
    let shown = faults(slice(r#"{"\e[2J": 1, vm: {startupScript: [hunter2], metadata: {"a b": hunter2}}}"#)).join("\n");
    assert!(!shown.contains("hunter2") && !shown.contains('\x1b'), "{shown}");
}

fn any_json() -> impl Strategy<Value = Value> {
    let keys = ["after", "zone", "capacity", "spot", "flexStart", "maxRunDuration", "labels", "tags", "diskSizeGb"];
    let leaves = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        (-5..50).prop_map(Value::from),
        "[0-9dhms]{0,4}|us-east5-b".prop_map(Value::from),
    ];
    leaves.prop_recursive(3, 12, 3, move |inner| {
        let entry = (proptest::sample::select(keys.to_vec()), inner.clone());
        prop_oneof![
            proptest::collection::vec(inner, 0..3).prop_map(Value::from),
            proptest::collection::vec(entry, 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_is_accepted_can_be_read(field in "vm|fallback|capacity|priority|replicas", value in any_json()) {
        let mut object = slice("{}");
        object["spec"][field] = value;
        if let Ok(stored) = validate(Kind::TpuSlice, object) {
            prop_assert!(serde_json::from_value::<TpuSlice>(stored).is_ok());
        }
    }

    #[test]
    fn every_duration_that_is_accepted_can_be_read(
        after in "([0-9]{1,6}d|99999d)?([0-9]{1,7}h|999999h)?([0-9]{1,8}m)?([0-9]{1,9}s)?"
    ) {
        if validate(Kind::TpuSlice, slice(&format!("fallback: [{{after: '{after}', zone: us-east5-a}}]"))).is_ok() {
            prop_assert!(after.parse::<crate::Duration>().is_ok());
        }
    }
}
