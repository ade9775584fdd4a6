//! What users, outsiders and Google do in a step.

use std::collections::BTreeSet;

use anyhow::Result;
use axum::http::Method;
use jiff::SignedDuration;
use serde_json::{Value, json};
use slicekeeper_api::names::REBUILD_AT_ANNOTATION;
use slicekeeper_api::{Kind, names};
use slicekeeper_sandbox::emulator::control::{Event, TpuIncident};
use slicekeeper_sandbox::emulator::gke::CLUSTER;
use slicekeeper_sandbox::emulator::{Json, merge};

use super::observation::name_of;
use super::run::Run;
use super::scenario::{ADMINS, ALL_CAPACITY, CHIP_HOURS, CHIPS_PER_VM, Damage, Id, PROJECT, Step, TOP_PRIORITY, ZONE};

impl Run {
    pub(super) async fn act(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Reserve { name, chips } => {
                self.reserve(name, "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E", *chips, json!({})).await
            }
            Step::ReserveAllCapacity => {
                let mode = json!({"reservationOperationalMode": "ALL_CAPACITY"});
                let more = json!({"deploymentType": "DENSE", "advancedDeploymentControl": mode});
                self.reserve(ALL_CAPACITY, "VM_FAMILY_CLOUD_TPU_POD_SLICE_TPU7X", 128, more).await
            }
            Step::Policy { namespace, chips } => self.apply_policy(namespace, *chips),
            Step::LookAlike(object) => self.imitate(object).await,
            Step::Create { object, spec, record } => {
                let mut spec = spec.clone();
                spec.fill("zone", ZONE);
                let is_new = !self.seen.objects.contains_key(object);
                self.create(object, spec, record.as_ref())?;
                self.seen.forged.extend((is_new && record.is_some()).then(|| object.clone()));
                Ok(())
            }
            Step::Edit { object, spec } => self.patch(object, &json!({"spec": spec})),
            Step::Delete(object) => self.cluster.delete(&object.manifest(Value::Null)),
            Step::ForceDelete(object) => self.force_delete(object),
            Step::Release(object) => self.release(object),
            Step::DeleteLeftovers(object) => self.delete_leftovers(object).await,
            Step::Rebuild(object) => self.rebuild(object),
            Step::EditRecord { object, record } => self.edit_record(object, record),
            Step::StartJob(pool) => self.start_job(pool),
            Step::EndJobs(pool) => self.end_jobs(pool),
            Step::OutsiderComes { name, reservation } => self.intrude(name, reservation).await,
            Step::OutsiderLeaves(name) => {
                let (path, controls) = (zonal("instances", name), self.world.google.controls());
                if controls.get(&path).await?.is_some() { controls.delete(&path).await } else { Ok(()) }
            }
            Step::Break { object, replica, by } => self.damage(object, *replica, *by).await,
            Step::Maintain(object) => self.maintain(object).await,
            Step::ReportHost(object) => self.report_host(object).await,
            Step::Restart(_) | Step::RestartApiServer | Step::Network(_) | Step::Wait(_) | Step::Skip(_) => Ok(()),
        }
    }

    fn create(&self, object: &Id, mut spec: Value, record: Option<&Value>) -> Result<()> {
        for field in ["calendar.startTime", "calendar.endTime", "notAfter"] {
            if let Some(ahead) = spec.text(field).strip_prefix('+') {
                let time = self.world.clock.now().checked_add(ahead.parse::<SignedDuration>()?)?;
                spec.set(field, format!("{time:.0}"));
            }
        }
        let mut manifest = object.manifest(spec);
        manifest.set_some("metadata.annotations", record.map(|record| forge(object, "", record)));
        if self.seen.objects.contains_key(object) { Ok(()) } else { self.cluster.apply(&manifest) }
    }

    fn patch(&self, object: &Id, patch: &Value) -> Result<()> {
        if self.seen.objects.get(object).is_some_and(|it| !it.is_terminating()) {
            let (Id { namespace, name, .. }, plural) = (object, object.kind.to_string().to_lowercase() + "s");
            let path = format!("/apis/{}/namespaces/{namespace}/{plural}/{name}", names::API_VERSION);
            self.cluster.api.send(Method::PATCH, &path, patch)?;
        }
        Ok(())
    }

    fn edit_record(&mut self, object: &Id, change: &Value) -> Result<()> {
        let Some(stored) = self.cluster.find(&object.manifest(Value::Null)) else { return Ok(()) };
        let text = stored.json()["metadata"]["annotations"][names::RECORD_ANNOTATION].as_str().unwrap_or_default();
        self.seen.forged.insert(object.clone());
        self.patch(object, &json!({"metadata": {"annotations": forge(object, text, change)}}))
    }

    fn rebuild(&mut self, object: &Id) -> Result<()> {
        // Two steps can share a moment, but not a version.
        let value = format!("{} #{}", self.world.clock.now(), self.cluster.api.version());
        self.seen.rebuild_asked(object);
        self.patch(object, &json!({"metadata": {"annotations": {REBUILD_AT_ANNOTATION: value}}}))
    }

    fn force_delete(&mut self, id: &Id) -> Result<()> {
        let Some(object) = self.seen.objects.get(id) else { return Ok(()) };
        self.seen.leftovers.leave(id, object);
        self.seen.leftovers.forced.insert(id.clone());
        self.cluster.remove_by_force(&id.manifest(Value::Null))
    }

    fn apply_policy(&self, namespace: &str, chips: Option<u32>) -> Result<()> {
        self.cluster.apply(&policy(namespace, chips, self.seen.leftovers.released.get(namespace)))
    }

    /// A slice's resources are given by path and all others by name, so that both spellings are played.
    fn release(&mut self, object: &Id) -> Result<()> {
        let Some(&chips) = self.seen.policies.get(&object.namespace) else { return Ok(()) };
        let left = self.seen.cloud.marked.iter().filter(|(path, id)| *id == object && self.seen.is_left(path, id));
        let spell = |path: &str| if object.kind == Kind::TpuSlice { path.to_owned() } else { name_of(path).to_owned() };
        let names: Vec<_> = left.map(|(path, _)| spell(path)).collect();
        self.seen.leftovers.released.entry(object.namespace.clone()).or_default().extend(names);
        self.apply_policy(&object.namespace, chips)
    }

    async fn delete_leftovers(&self, object: &Id) -> Result<()> {
        let left = self.seen.cloud.left.iter().filter(|unit| unit.replica.0 == *object);
        // Google would not let the node of a queued resource be removed on its own.
        for unit in left.filter(|unit| unit.works && unit.request.is_none()) {
            self.world.google.controls().delete(&unit.path).await?;
        }
        Ok(())
    }

    async fn put_foreign(&mut self, path: String, resource: Value) -> Result<()> {
        if self.world.google.controls().get(&path).await?.is_none() {
            self.world.google.controls().put(&path, resource).await?;
            self.seen.foreign.insert(path);
        }
        Ok(())
    }

    async fn reserve(&mut self, name: &str, family: &str, chips: u32, mut reservation: Value) -> Result<()> {
        let resources = json!([{"accelerator": {"acceleratorCount": chips}}]);
        reservation.set("aggregateReservation", json!({"vmFamily": family, "reservedResources": resources}));
        reservation.set("specificReservationRequired", true);
        self.put_foreign(zonal("reservations", name), reservation).await?;
        self.create(
            &Id::new(Kind::CapacityReservation, ADMINS, name),
            json!({"zone": ZONE, "existing": {"name": name}}),
            None,
        )
    }

    /// The name of a replica that it never has, or its own name elsewhere under another installation's mark.
    async fn imitate(&mut self, object: &Id) -> Result<()> {
        let Id { kind, namespace, name } = object;
        match kind {
            Kind::ReservedNodePool => {
                let pool = json!({"config": {"machineType": "n2-standard-2"}, "locations": [ZONE]});
                self.put_foreign(format!("{CLUSTER}/nodePools/{name}-3"), pool).await
            }
            Kind::TpuNode => {
                let labels = json!({
                    "slicekeeper-installation": "other", "slicekeeper-kind": "tpunode",
                    "slicekeeper-namespace": namespace, "slicekeeper-name": name,
                });
                let node = json!({"acceleratorType": "v6e-4", "runtimeVersion": "v2-alpha-tpuv6e", "labels": labels});
                self.put_foreign(format!("{PROJECT}/locations/us-east5-a/nodes/{name}"), node).await
            }
            _ => {
                let template = format!("{PROJECT}/global/instanceTemplates/{name}-theirs");
                let description = format!("slicekeeper.dev/owner=other/{object}");
                let properties = json!({
                    "machineType": "n2-standard-2",
                    "disks": [{"boot": true, "initializeParams": {"sourceImage": format!("{PROJECT}/global/images/custom")}}],
                    "networkInterfaces": [{"network": format!("{PROJECT}/global/networks/default")}],
                });
                self.put_foreign(template.clone(), json!({"description": description, "properties": properties}))
                    .await?;
                let mut group = json!({"instanceTemplate": template, "targetSize": 0});
                self.put_foreign(zonal("instanceGroupManagers", &format!("{name}-3")), group.clone()).await?;
                group.set("description", description);
                self.put_foreign(format!("{PROJECT}/zones/us-east5-c/instanceGroupManagers/{name}"), group).await
            }
        }
    }

    async fn intrude(&mut self, name: &str, reservation: &str) -> Result<()> {
        if self.seen.cloud.reservations.get(reservation).is_none_or(|it| it.free < CHIPS_PER_VM) {
            return Ok(());
        }
        let key = "compute.googleapis.com/reservation-name";
        let vm = json!({
            "machineType": "ct6e-standard-4t",
            "reservationAffinity": {"consumeReservationType": "SPECIFIC_RESERVATION", "key": key, "values": [reservation]},
            "resourceStatus": {"reservationConsumptionInfo": {"consumedReservation": zonal("reservations", reservation)}},
        });
        self.put_foreign(zonal("instances", name), vm).await
    }

    fn start_job(&self, pool: &Id) -> Result<()> {
        let Some(object) = self.seen.objects.get(pool).or(self.seen.departed.get(pool)) else { return Ok(()) };
        let Some(selector) = object.status().get("nodeSelector") else { return Ok(()) };
        let container = json!({"name": "main", "resources": {"limits": {"google.com/tpu": CHIPS_PER_VM.to_string()}}});
        let pod = json!({
            "metadata": {"generateName": format!("{}-", pool.name), "labels": {"pool": pool.name}},
            "spec": {"nodeSelector": selector, "containers": [container]},
        });
        for _ in 0..object.chips / CHIPS_PER_VM {
            self.cluster.api.send(Method::POST, &format!("/api/v1/namespaces/{}/pods", pool.namespace), &pod)?;
        }
        Ok(())
    }

    fn end_jobs(&self, pool: &Id) -> Result<()> {
        for pod in
            self.cluster.api.objects("pods").iter().filter(|it| it.json().text("metadata.labels.pool") == pool.name)
        {
            let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace(), pod.name());
            self.cluster.api.send(Method::DELETE, &path, &Value::Null)?;
        }
        Ok(())
    }

    /// Only what works can break.
    async fn damage(&mut self, object: &Id, index: u32, damage: Damage) -> Result<()> {
        let replica = (object.clone(), index);
        let Some(unit) = self.seen.cloud.unit(&replica).filter(|unit| unit.works && unit.held > 0) else {
            return Ok(());
        };
        let (controls, path) = (self.world.google.controls(), unit.path.as_str());
        match (unit.vms.first().cloned(), damage) {
            (None, Damage::Preemption) => controls.strike_tpu(path, TpuIncident::Preempt).await?,
            (None, Damage::HostFault) => return Ok(()),
            // Google would not let the node of a queued resource be removed on its own.
            (None, _) if unit.request.is_some() => controls.strike_tpu(path, TpuIncident::Preempt).await?,
            (None, _) | (_, Damage::Deletion) => controls.delete(path).await?,
            (Some(vm), Damage::Preemption) if unit.reservation.is_none() => {
                controls.happen(Event::Preemption { vm }).await?
            }
            (Some(vm), Damage::HostFault) => controls.happen(Event::HostFault { vm }).await?,
            (Some(vm), Damage::Preemption | Damage::LostVm) => controls.happen(Event::VmDeleted { vm }).await?,
        }
        self.struck += 1;
        self.seen.damaged(&replica);
        Ok(())
    }

    async fn maintain(&self, object: &Id) -> Result<()> {
        if !self.seen.cloud.reservations.contains_key(ALL_CAPACITY) {
            return Ok(());
        }
        let start = self.world.clock.now().checked_add(SignedDuration::from_hours(60 * 24))?;
        let part = zonal("reservations", ALL_CAPACITY);
        self.world.google.controls().happen(Event::AnnounceMaintenance { part, start }).await?;
        self.create(
            object,
            json!({"reservationRef": {"name": ALL_CAPACITY}, "notAfter": "+20h", "whenBusy": "Evict"}),
            None,
        )
    }

    async fn report_host(&self, object: &Id) -> Result<()> {
        let mut units = self.seen.cloud.units.iter().filter(|unit| unit.reservation.as_deref() == Some(ALL_CAPACITY));
        let Some(path) = units.find_map(|unit| unit.vms.first()) else { return Ok(()) };
        let vm = self.world.google.controls().get(path).await?.unwrap_or_default();
        let spec = json!({
            "reservationRef": {"name": ALL_CAPACITY}, "instance": vm["name"], "instanceId": vm["id"],
            "behavior": "ChipError", "description": "a chip drops out", "notAfter": "+20h",
        });
        self.create(object, spec, None)
    }
}

fn zonal(collection: &str, name: &str) -> String {
    format!("{PROJECT}/zones/{ZONE}/{collection}/{name}")
}

/// The annotations that hold the record `text`, or else a new one, with `change` merged in.
fn forge(object: &Id, text: &str, change: &Value) -> Value {
    let fresh = || json!({"version": 1, "object": format!("{}/{}", object.namespace, object.name)});
    let mut record = serde_json::from_str(text).unwrap_or_else(|_| fresh());
    merge(&mut record, change);
    json!({names::RECORD_ANNOTATION: record.to_string()})
}

fn policy(namespace: &str, chips: Option<u32>, released: Option<&BTreeSet<String>>) -> Value {
    let mut spec = json!({
        "namespaces": [namespace],
        "projects": ["*"], "clusters": ["*"], "reservations": ["*"], "serviceAccounts": ["*"], "networks": ["*"],
        "capacityTypes": ["Reservation", "Spot", "FlexStart"],
        "actions": ["CreateReservation", "Maintain", "ReportHost"],
        "limits": {"chips": chips, "priority": TOP_PRIORITY, "committedChipHours": CHIP_HOURS},
    });
    spec.set_some("limits.released", released.map(|names| json!(names)));
    json!({"kind": Kind::CapacityPolicy, "metadata": {"name": namespace}, "spec": spec})
}
