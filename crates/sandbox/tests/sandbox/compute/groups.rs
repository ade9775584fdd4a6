//! Managed instance groups, and the TPU slices that they form.

use slicekeeper_sandbox::emulator::control::{Event, Quota, Stock};

use super::*;

#[tokio::test]
async fn a_slice_activates_only_after_its_operation_is_done_and_its_vms_run() {
    let google = Google::start().await;
    google.controls().configure(|settings| settings.boot_ms = Some(3_600_000)).await.unwrap();
    let slice = google.slice("s", "4x4", json!({})).await;
    assert_eq!(google.state(&slice).await, is("ACTIVATING", 0));
    google.controls().advance(HOUR).await.unwrap();
    assert_eq!(google.state(&slice).await, is("ACTIVATING", 4));
    google.controls().advance(HOUR).await.unwrap();
    assert_eq!(google.state(&slice).await, is("ACTIVE", 4));

    google.resize(&slice, 0).await.unwrap();
    assert_eq!(google.state(&slice).await, is("DEACTIVATING", 0));
    assert_refused(google.resize(&slice, 4).await, "is not ready");
    google.controls().advance(HOUR).await.unwrap();
    assert!(names(&google.get(&format!("{ZONE}/instances")).await).is_empty());
    google.resize(&slice, 4).await.unwrap();
}

#[tokio::test]
async fn a_managed_vm_names_its_group_by_project_number_and_has_an_address() {
    let google = Google::start().await;
    google.slice("s", "4x4", json!({})).await;
    let vm = google.get(&format!("{ZONE}/instances")).await["items"][0].clone();
    let number = slicekeeper_sandbox::emulator::projects::number("p");
    let creator =
        json!({"key": "created-by", "value": format!("projects/{number}/zones/us-east5-b/instanceGroupManagers/s")});
    assert!(vm.items("metadata.items").contains(&creator), "{vm}");
    assert!(vm["networkInterfaces"][0].text("networkIP").starts_with("10."));
}

#[tokio::test]
async fn a_slice_has_all_of_its_vms_or_none_and_cannot_be_updated() {
    let google = Google::start().await;
    let slice = google.slice("s", "4x4", json!({})).await;
    assert_refused(google.resize(&slice, 2).await, "Target size should be 4 for given accelerator topology but was 2");
    assert_refused(google.resize(&slice, 8).await, "only from size 0");
    assert_refused(google.write(Method::PATCH, &slice, json!({"description": "new"})).await, "not supported");
    assert_refused(google.delete(&format!("{GLOBAL}/instanceTemplates/s")).await, "is already being used by");
    assert_refused(google.delete(&format!("{REGION}/resourcePolicies/s")).await, "is already being used by");
    google.delete(&slice).await.unwrap();
    google.delete(&format!("{GLOBAL}/instanceTemplates/s")).await.unwrap();
    google.delete(&format!("{REGION}/resourcePolicies/s")).await.unwrap();
    assert!(!google.controls().inventory().await.unwrap().iter().any(|path| path.starts_with("projects/p/")));
}

#[tokio::test]
async fn a_group_that_breaks_a_rule_of_bulk_mode_is_not_made() {
    let google = Google::start().await;
    google.template("s", json!({})).await.unwrap();
    google.template("v5e", json!({"machineType": "ct5lp-hightpu-4t"})).await.unwrap();
    google.template("gpu", json!({"machineType": "a3-highgpu-8g"})).await.unwrap();
    google.policy("s", "4x4").await;
    google.policy("cube", "2x2x4").await;
    let cube = json!({"resourcePolicies": {"workloadPolicy": "regions/us-east5/resourcePolicies/cube"}});
    for (scope, change, words) in [
        (ZONE, json!({"targetSize": 3}), "Target size should be 4"),
        (ZONE, json!({"targetSizePolicy": null}), "requires the BULK"),
        (ZONE, json!({"instanceLifecyclePolicy": null}), "DO_NOTHING"),
        (ZONE, json!({"instanceTemplate": "global/instanceTemplates/v5e"}), "not supported in managed instance groups"),
        (ZONE, json!({"instanceTemplate": "global/instanceTemplates/gpu"}), "only for TPU"),
        (ZONE, json!({"instanceTemplate": "global/instanceTemplates/none"}), "was not found"),
        (ZONE, cube, "Unsupported TPU configuration"),
        (REGION, json!({}), "ANY_SINGLE_ZONE"),
    ] {
        let mut body = group("s", 4);
        merge(&mut body, &change);
        assert_refused(google.act(&format!("{scope}/instanceGroupManagers"), body).await, words);
        assert_eq!(google.get(&format!("{scope}/instanceGroupManagers/s")).await["error"]["code"], 404);
    }
}

#[tokio::test]
async fn a_template_that_does_not_suit_its_hardware_or_its_model_is_refused() {
    let google = Google::start().await;
    for (change, words) in [
        (json!({"machineType": "ct6e-standard-2t"}), "existing machine type"),
        (json!({"scheduling": {"onHostMaintenance": "MIGRATE"}}), "live migration"),
        (json!({"scheduling": {"provisioningModel": "SPOT", "automaticRestart": true}}), "AutomaticRestart"),
        (json!({"scheduling": {"provisioningModel": "RESERVATION_BOUND"}}), "SPECIFIC_RESERVATION"),
        (json!({"disks": [{"boot": true, "initializeParams": {"diskType": "pd-ssd"}}]}), "pd-ssd disk type"),
        (json!({"labels": {"Team": "a"}}), "labels"),
    ] {
        assert_refused(google.template("t", change).await, words);
    }
}

#[tokio::test]
async fn a_slice_waits_through_quota_and_a_stockout_and_is_granted_when_both_clear() {
    let google = Google::start().await;
    let quota = Quota { project: "p".into(), region: "us-east5".into(), family: "ct6e".into(), preemptible: false };
    google.controls().set_quota(quota.clone(), Some(8)).await.unwrap();
    google.controls().set_stock("us-east5-b", "ct6e-standard-4t", Stock::Vms(3)).await.unwrap();
    let slice = google.slice("s", "4x4", json!({})).await;
    let message = "Quota 'TPUS_PER_TPU_FAMILY' exceeded.  Limit: 8.0 in region us-east5.";
    assert_eq!(google.waits_for(&slice).await["message"], message);

    google.controls().set_quota(quota, Some(16)).await.unwrap();
    let code = "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS";
    assert_eq!(google.waits_for(&slice).await["code"], code);
    assert_eq!(google.get(&format!("{slice}/listErrors")).await["items"][0]["error"]["code"], code);
    let members = google.post(&format!("{slice}/listManagedInstances"), json!({})).await;
    assert_eq!(members["managedInstances"][3]["lastAttempt"]["errors"]["errors"][0]["code"], code);
    assert!(names(&google.get(&format!("{ZONE}/instances")).await).is_empty());

    google.controls().set_stock("us-east5-b", "ct6e-standard-4t", Stock::Vms(4)).await.unwrap();
    assert_eq!(google.state(&slice).await, is("ACTIVE", 4));
    assert_eq!(google.waits_for(&slice).await, Value::Null);
}

#[tokio::test]
async fn a_regional_slice_with_chosen_names_goes_to_the_zone_of_its_reservation() {
    let google = Google::start().await;
    google.reserve(16, json!({})).await;
    google.template("s", bound_to("r")).await.unwrap();
    google.policy("s", "4x4").await;
    let mut body = group("s", 0);
    body.set("distributionPolicy.targetShape", "ANY_SINGLE_ZONE");
    body.set("updatePolicy.instanceRedistributionType", "NONE");
    google.act(&format!("{REGION}/instanceGroupManagers"), body).await.unwrap();
    let create = format!("{REGION}/instanceGroupManagers/s/createInstances");
    let named = |names: &[&str]| json!({"instances": Vec::from_iter(names.iter().map(|name| json!({"name": name})))});
    assert_refused(google.act(&create, named(&["w0"])).await, "Target size should be 4");
    google.act(&create, named(&["w0", "w1", "w2", "w3"])).await.unwrap();
    assert_eq!(names(&google.get(&format!("{ZONE}/instances")).await), ["w0", "w1", "w2", "w3"]);
}

#[tokio::test]
async fn google_repairs_a_host_fault_but_not_a_preemption_or_a_deleted_vm() {
    type Happening = fn(String) -> Event;
    let cases: [(Happening, _, _); 3] = [
        (|vm| Event::HostFault { vm }, is("REACTIVATING", 0), is("ACTIVE", 4)),
        (|vm| Event::Preemption { vm }, is("FAILED", 0), is("FAILED", 0)),
        (|vm| Event::VmDeleted { vm }, is("FAILED", 3), is("FAILED", 3)),
    ];
    for (event, at_once, later) in cases {
        let google = Google::start().await;
        let slice = google.slice("s", "4x4", json!({"scheduling": {"provisioningModel": "SPOT"}})).await;
        google.controls().happen(event(slice.clone())).await.unwrap();
        assert_eq!(google.state(&slice).await, at_once);
        google.controls().advance(HOUR).await.unwrap();
        assert_eq!(google.state(&slice).await, later);
        google.resize(&slice, 0).await.unwrap();
        google.resize(&slice, 4).await.unwrap();
        assert_eq!(google.state(&slice).await, is("ACTIVE", 4));
    }
}

#[tokio::test]
async fn flex_start_vms_are_deleted_when_their_time_is_up() {
    for (keeps_size, size) in [(false, 0), (true, 4)] {
        let google = Google::start().await;
        google.controls().configure(|settings| settings.ended_groups_keep_size = keeps_size).await.unwrap();
        let scheduling = json!({"provisioningModel": "FLEX_START", "instanceTerminationAction": "DELETE", "maxRunDuration": {"seconds": 7200}});
        let slice = google.slice("s", "4x4", json!({"scheduling": scheduling})).await;
        google.controls().advance(HOUR).await.unwrap();
        assert_eq!(google.state(&slice).await, is("ACTIVE", 4));
        google.controls().advance(HOUR).await.unwrap();
        assert_eq!(google.get(&slice).await["targetSize"], size);
        assert!(names(&google.get(&format!("{ZONE}/instances")).await).is_empty());
    }
}

#[tokio::test]
async fn an_ordinary_group_takes_what_there_is_replaces_lost_vms_and_queues_resize_requests() {
    let google = Google::start().await;
    google.controls().set_stock("us-east5-b", "g2-standard-4", Stock::Vms(2)).await.unwrap();
    google.template("t", json!({"machineType": "g2-standard-4"})).await.unwrap();
    let body = json!({"name": "g", "targetSize": 3, "instanceTemplate": "global/instanceTemplates/t"});
    google.act(&format!("{ZONE}/instanceGroupManagers"), body).await.unwrap();
    let group = format!("{ZONE}/instanceGroupManagers/g");
    assert_eq!(google.state(&group).await.1, 2);
    google.resize(&group, 2).await.unwrap();
    google.controls().happen(Event::VmDeleted { vm: group.clone() }).await.unwrap();
    assert_eq!(google.get(&group).await["status"]["isStable"], true);

    google.act(&format!("{group}/resizeRequests"), json!({"name": "more", "resizeBy": 2})).await.unwrap();
    google.controls().set_stock("us-east5-b", "g2-standard-4", Stock::Vms(3)).await.unwrap();
    assert_eq!(google.get(&format!("{group}/resizeRequests/more")).await["state"], "ACCEPTED");
    assert_eq!(google.state(&group).await.1, 2);
    google.controls().set_stock("us-east5-b", "g2-standard-4", Stock::Ample).await.unwrap();
    assert_eq!(google.get(&format!("{group}/resizeRequests/more")).await["state"], "SUCCEEDED");
    assert_eq!(google.state(&group).await.1, 4);
}

#[tokio::test]
async fn a_stored_group_has_running_vms_at_once_and_keeps_them_when_patched() {
    let google = Google::start().await;
    let controls = google.controls();
    controls.configure(|settings| settings.boot_ms = Some(3_600_000)).await.unwrap();
    controls.put(&format!("{GLOBAL}/instanceTemplates/s"), json!({"properties": properties()})).await.unwrap();
    controls.put(&format!("{REGION}/resourcePolicies/s"), policy("s", "4x4")).await.unwrap();
    let slice = format!("{ZONE}/instanceGroupManagers/s");
    controls.put(&slice, group("s", 4)).await.unwrap();
    let vms = google.get(&format!("{ZONE}/instances")).await;
    assert_eq!(controls.patch(&slice, json!({"description": "theirs"})).await.unwrap()["description"], "theirs");
    assert_eq!(google.state(&slice).await, is("ACTIVE", 4));
    assert_eq!(google.get(&format!("{ZONE}/instances")).await, vms);
}

#[tokio::test]
async fn a_new_template_reaches_only_the_vms_that_are_made_afterwards() {
    let google = Google::start().await;
    for name in ["old", "new"] {
        google.template(name, json!({})).await.unwrap();
    }
    let body = json!({"name": "g", "targetSize": 1, "instanceTemplate": "global/instanceTemplates/old"});
    google.act(&format!("{ZONE}/instanceGroupManagers"), body).await.unwrap();
    let group = format!("{ZONE}/instanceGroupManagers/g");
    let patch = json!({"instanceTemplate": "global/instanceTemplates/new", "targetSize": 2});
    google.write(Method::PATCH, &group, patch).await.unwrap();
    let listed = google.post(&format!("{group}/listManagedInstances"), json!({})).await;
    let versions = listed.items("managedInstances").iter().map(|member| member.text("version.instanceTemplate"));
    assert_eq!(Vec::from_iter(versions.filter_map(|link| link.rsplit('/').next())), ["old", "new"]);
    assert_eq!(google.get(&group).await["status"]["versionTarget"]["isReached"], false);
}

#[tokio::test]
async fn a_template_does_not_echo_nulls_or_empty_enums() {
    let google = Google::start().await;
    let scheduling = json!({"nodeAffinities": [null], "provisioningModel": "", "instanceTerminationAction": ""});
    google.template("t", json!({"scheduling": scheduling})).await.unwrap();
    let shown = google.get(&format!("{GLOBAL}/instanceTemplates/t")).await["properties"]["scheduling"].clone();
    assert_eq!(shown["provisioningModel"], "STANDARD");
    assert!(shown.items("nodeAffinities").is_empty() && !shown.has("instanceTerminationAction"), "{shown}");
}
