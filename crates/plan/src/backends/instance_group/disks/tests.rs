use std::process::Command;

use serde_json::{Value, json};
use slicekeeper_api::{Cause, ConditionType, TpuSlice};
use slicekeeper_wire::compute::InstanceTemplate;
use slicekeeper_wire::{Resource, ResourceId, ResourceKind, Typed, Verb};

use super::layout;
use crate::reconcile::{Plan, Snapshot, dry_run};
use crate::testing::{installation, now, object, reconcile};

const ZONE: &str = "projects/demo-project/zones/us-east5-b";
const VMS: [&str; 4] = ["a", "b", "c", "d"];

fn slice(disks: &Value, more: &Value) -> TpuSlice {
    let mut spec = json!({
        "resourceName": "s", "zone": "us-east5-b", "accelerator": "tpu-v6e-16", "capacity": {"onDemand": {}},
        "vm": {"dataDisks": disks, "startupScript": "train"},
    });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object("s", &spec.to_string())
}

fn data(scratch: Option<bool>) -> TpuSlice {
    slice(&json!([{"sizeGb": 10, "deviceName": "data", "scratch": scratch}]), &json!({}))
}

fn put(cache: &mut Snapshot, path: &str, mut resource: Value) {
    let id: ResourceId = path.parse().unwrap();
    (resource["name"], resource["selfLink"]) = (id.name().into(), path.into());
    cache.insert(&id, Resource::parse(id.collection(), resource).unwrap());
}

/// All that `slice` asks for, running, with what `vm` adds to each VM.
fn running(slice: &TpuSlice, vm: impl Fn(&str, &mut Value)) -> Snapshot {
    let mut cache = Snapshot::default();
    for write in dry_run(slice, &installation(), Snapshot { offline: true, ..Snapshot::default() }, now()).unwrap().1 {
        let mut body = write.request.body.unwrap();
        if write.target.kind() == ResourceKind::InstanceGroupManager {
            let topologies = json!([{"state": "ACTIVE"}]);
            body["status"] =
                json!({"appliedAcceleratorTopologies": topologies, "currentInstanceStatuses": {"running": 4}});
        }
        put(&mut cache, &write.target.to_string(), body);
    }
    for name in VMS {
        let items = json!([{"key": "created-by", "value": format!("{ZONE}/instanceGroupManagers/s")}]);
        let mut body = json!({"status": "RUNNING", "metadata": {"items": items}});
        vm(name, &mut body);
        put(&mut cache, &format!("{ZONE}/instances/{name}"), body);
    }
    cache
}

/// VMs whose template gave them their disks.
fn with_template_disks(vm: impl Fn(&mut Value)) -> Snapshot {
    let mut cache = running(&data(Some(true)), |name, body| {
        body["disks"] = json!([{"deviceName": "data", "autoDelete": true, "source": format!("{ZONE}/disks/{name}-1")}]);
        vm(body);
    });
    for name in VMS {
        put(&mut cache, &format!("{ZONE}/disks/{name}-1"), json!({"users": [format!("{ZONE}/instances/{name}")]}));
    }
    cache
}

fn verbs(plan: &Plan<TpuSlice>) -> Vec<(Verb, ResourceKind)> {
    plan.steps.iter().map(|step| (step.write.verb, step.write.target.kind())).collect()
}

fn template(cache: &Snapshot) -> &InstanceTemplate {
    cache.resources.values().find_map(|resource| InstanceTemplate::of(resource)).unwrap()
}

#[test]
fn a_disk_follows_googles_number_of_the_worker_and_not_the_name_of_the_vm() {
    let cache = running(&data(None), |name, body| {
        let number = VMS.iter().rev().position(|it| *it == name).unwrap().to_string();
        body["metadata"]["items"].as_array_mut().unwrap().push(json!({"key": "agent-worker-number", "value": number}));
    });

    let plan = reconcile(&data(None), &cache);

    let notes: Vec<_> = plan.steps.iter().map(|step| &step.note).collect();
    assert_eq!(notes.len(), 4);
    for (worker, (note, vm)) in notes.iter().zip(VMS.iter().rev()).enumerate() {
        assert!(note.contains(&format!("disk s-w{worker}-")) && note.contains(&format!("to {vm} as data")), "{note}");
    }
    assert!(!plan.status.summary.is_true(ConditionType::Ready));
    assert!(plan.stored.resources.iter().all(|id| id.kind() != ResourceKind::Disk));
}

#[test]
fn the_disks_that_stay_in_a_template_keep_their_device_names() {
    let disks = json!([{"sizeGb": 10}, {"sizeGb": 20, "scratch": true}, {"source": "corpus", "readOnly": true}]);
    let cache = running(&slice(&disks, &json!({})), |_, _| {});

    let devices: Vec<_> = template(&cache).properties.disks.iter().map(|disk| disk.device_name.as_str()).collect();

    assert_eq!(devices, ["", "persistent-disk-2", "persistent-disk-3"]);
    let whole = layout::whole(template(&cache));
    assert_eq!((whole.disks.len(), whole.metadata.items[0].value.expose()), (4, "train"));
}

#[test]
fn a_startup_script_of_any_interpreter_runs_once_its_disks_are_there() {
    let dir = std::env::temp_dir().join(format!("slicekeeper-startup-{}", std::process::id()));
    std::fs::create_dir_all(&dir).unwrap();
    let (entries, device) = (layout::kept(data(None).spec.vm.as_ref().unwrap()), dir.join("google-data"));
    for (script, printed) in [("ls google-*; exit 3", "google-data\n"), ("#!/bin/cat\nit's $0", "#!/bin/cat\nit's $0")]
    {
        _ = std::fs::remove_file(&device);
        let wrapped = layout::after_waiting(&entries, script).replace("/dev/disk/by-id", ".");
        // The disk arrives only if the script waits for it.
        std::fs::write(dir.join("script"), wrapped.replace("sleep 1", "touch google-data")).unwrap();

        let output = Command::new("bash").arg("./script").current_dir(&dir).output().unwrap();

        assert_eq!(String::from_utf8_lossy(&output.stdout), printed);
        assert!(device.exists());
    }
    std::fs::remove_dir_all(dir).unwrap();
}

#[test]
fn a_templates_disks_are_saved_only_when_their_vms_are_about_to_go_or_the_spec_asks() {
    let marking = [(Verb::Update, ResourceKind::Disk); 4];
    let cache = with_template_disks(|_| {});
    let at_rest = reconcile(&data(None), &cache);
    assert!(at_rest.steps.is_empty() && at_rest.status.summary.is_true(ConditionType::UpToDate));
    assert_eq!(verbs(&reconcile(&data(Some(false)), &cache)), marking);

    let mut scaled_in = data(None);
    scaled_in.spec.replicas = 0;
    assert_eq!(verbs(&reconcile(&scaled_in, &cache)), marking);
    scaled_in.spec.vm = data(Some(true)).spec.vm;
    assert_eq!(verbs(&reconcile(&scaled_in, &cache)), [(Verb::Delete, ResourceKind::InstanceGroupManager)]);

    let ending = |at: &'static str| {
        let end = json!({"scheduling": {"terminationTimestamp": at}});
        reconcile(&data(None), &with_template_disks(|vm| vm["resourceStatus"] = end.clone()))
    };
    assert_eq!(verbs(&ending("2027-01-04T12:30:00Z")), marking);
    let later = ending("2027-01-04T15:00:00Z");
    assert_eq!((verbs(&later), later.wake_at), (vec![], "2027-01-04T14:00:00Z".parse().ok()));
}

#[test]
fn vms_that_the_list_lacks_are_not_deleted_with_their_disks() {
    let mut cache = with_template_disks(|_| {});
    cache.resources.retain(|id, _| id.name() != "d");
    let mut scaled_in = data(None);
    scaled_in.spec.replicas = 0;

    assert_eq!(verbs(&reconcile(&scaled_in, &cache)), []);
}

#[test]
fn no_hardware_is_given_up_for_a_machine_that_cannot_have_the_disks() {
    let edited = slice(
        &json!([{"sizeGb": 10, "deviceName": "data"}]),
        &json!({"accelerator": "tpu-v5p-32", "updatePolicy": "Replace"}),
    );

    let plan = reconcile(&edited, &running(&data(None), |_, _| {}));

    assert!(verbs(&plan).iter().all(|(verb, _)| *verb != Verb::Delete));
    let condition = plan.status.summary.condition(ConditionType::UpToDate).unwrap();
    assert!(condition.message.contains("does not take the type"), "{condition:?}");
}

#[test]
fn calling_a_kept_disk_scratch_is_an_edit() {
    let plan = reconcile(&data(Some(true)), &running(&data(None), |_, _| {}));

    assert!(plan.status.summary.condition(ConditionType::UpToDate).unwrap().message.contains("vm.dataDisks.scratch"));
}

#[test]
fn the_unmarked_disk_of_another_namespaces_vm_is_denied_and_one_that_it_only_borrows_is_not() {
    for (auto_delete, cause) in [(true, Some(Cause::PolicyDenied)), (false, None)] {
        let cache = with_template_disks(|vm| vm["disks"][0]["autoDelete"] = auto_delete.into());
        let mut other = slice(&json!([{"source": "a-1", "readOnly": true}]), &json!({"resourceName": "other"}));
        other.metadata.namespace = Some("other".into());

        let plan = reconcile(&other, &cache);

        assert_eq!(plan.status.summary.pending.map(|pending| pending.cause), cause);
    }
}

#[test]
fn a_deleted_object_leaves_the_disks_of_an_adopted_group_and_deletes_its_own() {
    let mut cache = running(&data(None), |_, _| {});
    cache.resources.retain(|id, _| id.kind() == ResourceKind::Disk);
    let mut labels = json!(crate::ownership::Mark::new("test", &crate::model::ObjectKey::of(&data(None))).labels());
    labels["slicekeeper-adopted"] = "true".into();
    put(&mut cache, &format!("{ZONE}/disks/theirs"), json!({"labels": labels}));
    let mut deleted = data(None);
    deleted.metadata.deletion_timestamp = Some(k8s_openapi::apimachinery::pkg::apis::meta::v1::Time(now()));

    let plan = reconcile(&deleted, &cache);

    assert_eq!(verbs(&plan), [(Verb::Delete, ResourceKind::Disk); 4]);
    assert!(plan.events.iter().any(|event| event.note.contains("disks/theirs stays")), "{:?}", plan.events);
}
