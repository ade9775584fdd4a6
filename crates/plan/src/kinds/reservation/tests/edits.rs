//! What an edit of each field does to a reservation that exists.

use std::collections::BTreeSet;

use slicekeeper_api::DeletionPolicy;

use super::*;
use crate::allocation::ClaimPhase;
use crate::reconcile::{Input, plan};
use crate::testing::{installation, now};

enum Effect {
    Sends(&'static str),
    /// `UpToDate` is False, with these words.
    Deferred(&'static str),
    /// Refused by the API server.
    Immutable,
    /// It bears only on a later step, and has a test of its own.
    Guard,
}

fn edits() -> Vec<(Value, &'static str, Value, Effect)> {
    use Effect::*;
    let suspended = || with(immediate(), "immediate/vmCount", json!(3));
    vec![
        (immediate(), "project", json!("other"), Immutable),
        (immediate(), "resourceName", json!("other"), Immutable),
        (immediate(), "existing/name", json!("other"), Immutable),
        (future(), "future/name", json!("other"), Immutable),
        (immediate(), "adopt", json!(true), Guard),
        (immediate(), "deletionPolicy", json!(DeletionPolicy::Retain), Guard),
        (suspended(), "suspend", json!(true), Deferred("changing the size")),
        (immediate(), "zone", json!("us-east1-d"), Deferred("zone (spec: us-east1-d, live: us-east5-b)")),
        (immediate(), "shareWith", json!(["222"]), Sends("Share")),
        (immediate(), "immediate/vmCount", json!(3), Sends("Resize")),
        (immediate(), "immediate/accelerator", json!("gpu-l4"), Deferred("accelerator (spec: gpu-l4")),
        (immediate(), "immediate/machineType", json!("a3-edgegpu-8g"), Deferred("machineType")),
        (immediate(), "immediate/requireSpecific", json!(false), Deferred("requireSpecific")),
        (immediate(), "immediate/localSsdCount", json!(32), Deferred("localSsdCount")),
        (calendar(), "zone", json!("us-east1-d"), Deferred("zone")),
        (calendar(), "shareWith", json!(["team-b"]), Deferred("shareWith")),
        (calendar(), "calendar/accelerator", json!("tpu-v5p-16"), Deferred("16 x v5p")),
        (
            with(calendar(), "calendar/accelerator", json!("v6e")),
            "calendar/topology",
            json!("4x8"),
            Deferred("32 x v6e"),
        ),
        (
            with(calendar(), "calendar/accelerator", json!("gpu-h100x8")),
            "calendar/machineType",
            json!("a3-edgegpu-8g"),
            Deferred("a3-edgegpu-8g"),
        ),
        (calendar(), "calendar/count", json!(2), Deferred("32 x v6e")),
        (calendar(), "calendar/startTime", json!("2027-01-01T00:00:00Z"), Deferred("startTime")),
        (calendar(), "calendar/endTime", json!("2028-01-01T00:00:00Z"), Deferred("endTime")),
        (calendar(), "calendar/workloadType", json!("Batch"), Deferred("workloadType")),
        (calendar(), "calendar/approvedChipHours", json!(0), Guard),
        (calendar(), "calendar/allowDuplicate", json!(true), Guard),
        (future(), "zone", json!("us-east1-d"), Deferred("zone")),
        (future(), "future/approvedChipHours", json!(0), Guard),
    ]
}

fn cache() -> Snapshot {
    let mut cache = cache_with("reservations/v6e", ours(h100(2, 0)));
    put(&mut cache, "futureReservations/v6e", ours(request("APPROVED", 100, 200)));
    cache
}

fn waiting_edit(plan: &Plan) -> Option<&str> {
    let condition = plan.status.summary.condition(ConditionType::UpToDate).unwrap();
    (!is(plan, ConditionType::UpToDate)).then_some(&condition.message)
}

#[test]
fn an_edit_takes_effect_or_is_visibly_deferred_and_never_replaces() {
    for (spec, field, value, effect) in edits() {
        let source = [immediate(), future()]
            .into_iter()
            .find(|base| spec.as_object().unwrap().keys().eq(base.as_object().unwrap().keys()));
        let before = first_plan(&source.unwrap_or_else(calendar), &cache());
        assert_eq!(waiting_edit(&before), None, "{field}");
        let edited = || reconcile(&after(&before, &with(spec.clone(), field, value.clone())), &cache());
        match effect {
            Effect::Sends(verb) => assert_eq!(verbs(&edited()), verb, "{field}"),
            Effect::Deferred(words) => {
                let plan = edited();
                assert!(waiting_edit(&plan).is_some_and(|it| it.contains(words)), "{field}: {:?}", plan.status.summary);
                assert!(plan.steps.is_empty() && is(&plan, ConditionType::Ready), "{field}");
            }
            Effect::Guard => assert_eq!(verbs(&edited()), "", "{field}"),
            Effect::Immutable => {
                let (parent, name) = field.split_once('/').map_or((None, field), |(parent, name)| (Some(parent), name));
                let schema = spec_schema();
                let rules = &parent.map_or(&schema, |parent| &schema["properties"][parent])["x-kubernetes-validations"];
                assert!(rules.to_string().contains(&format!("oldSelf.{name}")), "{field}: {rules}");
            }
        }
    }
}

fn spec_schema() -> Value {
    let crds = serde_json::to_value(slicekeeper_api::crds()).unwrap();
    let crd = crds.as_array().unwrap().iter().find(|crd| crd["spec"]["names"]["kind"] == "CapacityReservation");
    crd.unwrap()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].clone()
}

#[test]
fn the_table_of_edits_names_every_field() {
    let mut fields = BTreeSet::new();
    for (name, schema) in spec_schema()["properties"].as_object().unwrap() {
        match schema["properties"].as_object() {
            Some(inner) => fields.extend(inner.keys().map(|field| format!("{name}/{field}"))),
            None => _ = fields.insert(name.clone()),
        }
    }
    assert_eq!(edits().iter().map(|(_, field, ..)| field.to_string()).collect::<BTreeSet<_>>(), fields);
}

#[test]
fn an_edited_zone_buys_nothing_even_when_the_record_is_lost() {
    for spec in [immediate(), calendar()] {
        let plan = first_plan(&with(spec, "zone", json!("us-east1-d")), &cache());
        assert_eq!((verbs(&plan), plan.status.zone.as_deref()), (String::new(), Some("us-east5-b")));
    }
}

#[test]
fn a_reservation_shrinks_only_once_that_covers_what_is_used_and_promised() {
    let shrink = |used, promised: u32| {
        let mut cache = cache_with("reservations/v6e", ours(h100(4, used)));
        post(&mut cache, [claim("repaired", promised * 4, ClaimPhase::Admitted)]);
        first_plan(&immediate(), &cache)
    };
    assert_eq!(verbs(&shrink(2, 0)), "Resize");
    for plan in [shrink(3, 0), shrink(2, 1)] {
        assert!(plan.steps.is_empty() && waiting_edit(&plan).is_some_and(|it| it.contains("unattributed use")));
    }
}

#[test]
fn adoption_changes_nothing_and_needs_the_same_size() {
    let spec = with(immediate(), "adopt", json!(true));
    let same = first_plan(&spec, &cache_with("reservations/v6e", h100(2, 0)));
    assert!(is(&same, ConditionType::Ready) && same.steps.is_empty() && !same.stored.adopted.is_empty());
    let larger = first_plan(&spec, &cache_with("reservations/v6e", h100(9, 0)));
    assert_held(&larger, Cause::AdoptionMismatch, "vmCount (spec: 2, live: 9)");
}

#[test]
fn an_immediate_tpu_is_refused_with_a_pointer_to_calendar() {
    let spec = with(immediate(), "immediate/accelerator", json!("tpu-v6e-16"));
    assert_held(&first_plan(&spec, &Snapshot::default()), Cause::InvalidSpec, "use calendar");
}

#[test]
fn local_ssds_are_reserved_only_where_the_spec_asks_for_them() {
    let disks = |spec: Value| {
        let body = first_plan(&spec, &Snapshot::default()).steps.remove(0).write.request.body.unwrap();
        body["specificReservation"]["instanceProperties"]["localSsds"].clone()
    };
    assert_eq!(disks(immediate()), Value::Null);
    let one = with(with(immediate(), "immediate/accelerator", json!("gpu-t4")), "immediate/localSsdCount", json!(1));
    assert_eq!(disks(one), json!([{"diskSizeGb": "375", "interface": "NVME"}]));
}

#[test]
fn a_tracked_reservation_stays_in_its_project_when_the_operator_moves() {
    let spec = json!({"zone": "us-east5-b", "existing": {"name": "v6e"}});
    let cache = cache_with("reservations/v6e", v6e(16, 0));
    let object = after(&first_plan(&spec, &cache), &spec);
    let mut moved = installation();
    moved.project = "another-project".parse().unwrap();
    let plan = plan(&Input::new(&object, &moved, now()).unwrap(), &cache, &cache).unwrap();
    assert_eq!((cause(&plan), plan.status.project.as_deref()), (None, Some("demo-project")));
}

#[test]
fn the_idle_clock_starts_again_only_when_more_falls_idle() {
    let spec = json!({"zone": "us-east5-b", "existing": {"name": "v6e"}});
    let using = |used| cache_with("reservations/v6e", v6e(32, used));
    let mut object = after(&first_plan(&spec, &using(16)), &spec);
    let earlier = "2027-01-01T00:00:00Z".parse().ok();
    object.status.as_mut().unwrap().usage.as_mut().unwrap().idle_since = earlier;
    let since = [8, 16, 24, 32].map(|used| reconcile(&object, &using(used)).status.usage.unwrap().idle_since);
    assert_eq!(since, [Some(now()), earlier, earlier, None]);
}

#[test]
fn a_field_that_has_no_effect_is_named_in_a_warning() {
    let existing = json!({"zone": "us-east5-b", "existing": {"name": "v6e"}});
    let warnings = |spec: &Value, field: &str, value: &str| {
        first_plan(&with(spec.clone(), field, json!(value)), &Snapshot::default()).status.summary.warnings.concat()
    };
    for spec in [&existing, &future()] {
        assert!(warnings(spec, "resourceName", "other").starts_with("resourceName has no effect"), "{spec}");
        assert_eq!(warnings(spec, "resourceName", "v6e"), "");
    }
    assert!(warnings(&existing, "deletionPolicy", "Delete").starts_with("deletionPolicy has no effect"));
}
