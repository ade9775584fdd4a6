//! Random worlds.

mod evasion;

use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::{Value, json};
use slicekeeper_api::Kind;
use slicekeeper_sandbox::emulator::Json;

use super::scenario::{ADMINS, ALL_CAPACITY, Damage, Id, NAMESPACES, Scenario, Step, TOP_PRIORITY, Weather};

const TENANTS: [&str; 3] = [NAMESPACES[0], NAMESPACES[1], NAMESPACES[2]];

struct Generator {
    rng: Rng,
    steps: Vec<Step>,
    reservations: Vec<String>,
    has_policies: bool,
    has_all_capacity: bool,
    /// With the spec that each was created with.
    objects: Vec<(Id, Value)>,
    outsiders: u32,
}

/// A world of 5 to 30 objects, which come one by one among all else that happens.
pub(super) fn world(seed: u64) -> Scenario {
    let mut rng = Rng::with_seed(seed);
    let (count, has_policies, has_all_capacity) = (rng.usize(5..=30), rng.u8(..4) > 0, rng.u8(..4) == 0);
    let reservations = (0..rng.usize(1..=1 + count / 12)).map(|index| format!("r{index}")).collect();
    let (steps, objects) = Default::default();
    let mut world = Generator { rng, steps, reservations, has_policies, has_all_capacity, objects, outsiders: 0 };
    world.set_up();
    while world.objects.len() < count {
        if world.objects.is_empty() || world.one_in(2) {
            let namespace = world.pick(&TENANTS);
            world.create_in(namespace)
        } else if has_policies && world.one_in(4) {
            world.evade(true)
        } else {
            world.disturb()
        }
        world.pause();
    }
    for _ in 0..10 + count / 2 {
        if has_policies && world.one_in(8) {
            world.evade(false)
        } else {
            world.disturb()
        }
        world.pause();
    }
    Scenario { name: format!("random-{seed}"), seed, steps: world.steps }
}

/// A merge patch that makes this the only capacity.
fn only(mut capacity: Value) -> Value {
    for other in ["spot", "onDemand", "reservation", "reservationRef"] {
        capacity.fill(other, Value::Null);
    }
    capacity
}

impl Generator {
    fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn set_up(&mut self) {
        if self.has_policies {
            self.steps.push(Step::Policy { namespace: ADMINS.to_owned(), chips: None });
            for namespace in TENANTS {
                self.limit(namespace);
            }
        }
        for name in self.reservations.clone() {
            let chips = self.pick(&[16, 20, 32, 32, 48, 64]);
            self.steps.push(Step::Reserve { name, chips });
        }
        self.steps.extend(self.has_all_capacity.then_some(Step::ReserveAllCapacity));
    }

    fn limit(&mut self, namespace: &str) {
        let chips = self.pick(&[Some(16), Some(32), Some(48), Some(64), Some(96), None]);
        self.steps.push(Step::Policy { namespace: namespace.to_owned(), chips });
    }

    /// Mostly so short that the operator is still at work on the last step.
    fn pause(&mut self) {
        let step = match self.rng.u8(..100) {
            0..15 => return,
            15..45 => Step::Wait(SignedDuration::from_millis(self.rng.i64(1..2_000))),
            45..90 => Step::Wait(SignedDuration::from_secs(self.rng.i64(2..40))),
            90..97 => Step::Wait(SignedDuration::from_secs(self.rng.i64(100..300))),
            _ => Step::Skip(SignedDuration::from_hours(self.rng.i64(1..72))),
        };
        self.steps.push(step);
    }

    fn create_in(&mut self, namespace: &str) {
        let number = self.objects.len();
        let id = |kind, namespace, letter| Id::new(kind, namespace, &format!("{letter}{number}"));
        let (object, mut spec) = match self.rng.u8(..24) {
            0..4 if self.has_all_capacity => {
                let spec = json!({"accelerator": "tpu7x-2x2x2", "capacity": {"reservation": ALL_CAPACITY}});
                (id(Kind::TpuSlice, namespace, 's'), spec)
            }
            4 if self.has_all_capacity => return self.act_once(id(Kind::ReservationMaintenance, ADMINS, 'm')),
            5 if self.has_all_capacity => return self.act_once(id(Kind::FaultyHostReport, ADMINS, 'f')),
            0..11 => (id(Kind::TpuSlice, namespace, 's'), self.slice()),
            11..16 => (id(Kind::ReservedNodePool, namespace, 'p'), self.consumer(Kind::ReservedNodePool, &[1, 1, 2])),
            16..22 => (id(Kind::TpuNode, namespace, 'n'), self.node()),
            _ => {
                let object = id(Kind::CapacityReservation, namespace, 'c');
                let spec = self.reservation(&object.name);
                (object, spec)
            }
        };
        if object.is_consumer() {
            spec.set("priority", self.priority());
            spec.set_some("updatePolicy", self.one_in(2).then_some("Replace"));
            spec.set_some("deletionPolicy", self.one_in(12).then_some("Retain"));
            spec.set_some("repair.maxAttempts", (object.kind != Kind::ReservedNodePool).then_some(100));
            if self.one_in(2) {
                spec.set("resourceName", object.name.as_str());
                let has_look_alike = self.one_in(3);
                self.steps.extend(has_look_alike.then(|| Step::LookAlike(object.clone())));
            }
        }
        self.objects.push((object.clone(), spec.clone()));
        let record = (object.is_consumer() && self.one_in(10)).then(|| self.forgery(&object));
        self.steps.push(Step::Create { object, spec, record });
    }

    fn act_once(&mut self, object: Id) {
        self.objects.push((object.clone(), Value::Null));
        let is_report = object.kind == Kind::FaultyHostReport;
        self.steps.push(if is_report { Step::ReportHost(object) } else { Step::Maintain(object) });
    }

    fn priority(&mut self) -> i64 {
        if self.one_in(25) { TOP_PRIORITY + 1 } else { self.pick(&[0, 0, 0, 10, TOP_PRIORITY]) }
    }

    fn capacity(&mut self) -> Value {
        let name = self.pick(&self.reservations.clone());
        match self.rng.u8(..20) {
            0..4 => json!({"spot": {}}),
            4 => json!({"onDemand": {}}),
            5..12 if self.has_policies && name.starts_with('r') => {
                json!({"reservationRef": {"name": name, "namespace": ADMINS}})
            }
            _ => json!({"reservation": name}),
        }
    }

    /// The fields that give a replica slices of so many chips.
    fn shape(&mut self, kind: Kind, chips: u32) -> Value {
        let mut spec =
            json!({"accelerator": format!("{}v6e-{chips}", if kind == Kind::TpuNode { "" } else { "tpu-" })});
        if kind == Kind::ReservedNodePool {
            let (min, max) = if chips == 16 { (4, 4) } else { (1, self.rng.u32(2..=3)) };
            spec.set("minNodes", if self.one_in(3) { min } else { 0 });
            spec.set("maxNodes", max);
        }
        spec
    }

    fn any_shape(&mut self, kind: Kind) -> Value {
        let chips = self.pick(if kind == Kind::ReservedNodePool { &[4, 16][..] } else { &[4, 4, 16, 16, 32] });
        self.shape(kind, chips)
    }

    fn consumer(&mut self, kind: Kind, replicas: &[u32]) -> Value {
        let mut spec = self.any_shape(kind);
        spec.set("replicas", self.pick(replicas));
        spec.set("capacity", self.capacity());
        if !spec.has("capacity.spot") && self.one_in(6) {
            spec.set("fallback", json!([{"after": self.pick(&["1m", "5m"]), "capacity": {"spot": {}}}]));
        }
        spec
    }

    fn slice(&mut self) -> Value {
        let mut spec = self.consumer(Kind::TpuSlice, &[1, 1, 1, 2, 3]);
        if !spec.has("fallback") && self.one_in(10) {
            spec.set("capacity", json!({"flexStart": {"maxRunDuration": "6h"}}));
        }
        spec
    }

    fn node(&mut self) -> Value {
        let mut spec = self.consumer(Kind::TpuNode, &[1, 1, 1, 2]);
        spec.set_some("queued", self.one_in(3).then(|| json!({})));
        spec.set_some("network", self.one_in(15).then_some("typo"));
        spec
    }

    fn reservation(&mut self, name: &str) -> Value {
        if self.one_in(3) {
            return json!({"immediate": {"accelerator": "gpu-h100x8", "vmCount": self.rng.u32(1..=3)}});
        }
        self.reservations.push(name.to_owned());
        let calendar =
            json!({"accelerator": "tpu-v6e-16", "startTime": "+12h", "endTime": "+60h", "approvedChipHours": 768});
        json!({"resourceName": name, "calendar": calendar})
    }

    fn disturb(&mut self) {
        let (object, spec) = self.pick(&self.objects.clone());
        let is_pool = object.kind == Kind::ReservedNodePool;
        let step = match self.rng.u8(..100) {
            0..5 => Step::Delete(object),
            5 if !spec.is_null() => Step::ForceDelete(object),
            6 => Step::Release(object),
            7 => Step::DeleteLeftovers(object),
            8..11 if !spec.is_null() => Step::Create { object, spec, record: None },
            11..17 => {
                self.outsiders += 1;
                let reservation = self.pick(&self.reservations.clone());
                Step::OutsiderComes { name: format!("outsider{}", self.outsiders), reservation }
            }
            17..21 => Step::OutsiderLeaves(format!("outsider{}", self.rng.u32(..=self.outsiders))),
            21..27 => Step::Restart(SignedDuration::from_secs(self.pick(&[0, 0, 3, 60]))),
            27 => Step::RestartApiServer,
            28..34 => Step::Network(self.pick(&[Weather::Slow, Weather::Faulty, Weather::Faulty, Weather::Outage])),
            34..46 => Step::Network(Weather::Sound),
            46..48 if self.has_policies => return self.limit(&object.namespace),
            _ if spec.has("immediate") => {
                Step::Edit { object, spec: json!({"immediate": {"vmCount": self.pick(&[1, 2, 4, 12])}}) }
            }
            _ if !object.is_consumer() => return,
            48..64 if is_pool => Step::StartJob(object),
            64..70 if is_pool => Step::EndJobs(object),
            74..76 => Step::EditRecord { record: self.forgery(&object), object },
            76..81 => Step::Rebuild(object),
            48..74 => {
                let usual = if spec.has("capacity.spot") { Damage::Preemption } else { Damage::LostVm };
                let by = self.pick(&[usual, usual, usual, Damage::HostFault, Damage::Deletion]);
                Step::Break { replica: self.rng.u32(..spec.count("replicas").unwrap_or(1)), object, by }
            }
            _ => Step::Edit { spec: self.edit(object.kind, &spec), object },
        };
        self.steps.push(step);
    }

    /// Whether any shape and any capacity would do for it.
    fn is_plain(spec: &Value) -> bool {
        !spec.has("fallback") && !spec.has("capacity.flexStart") && !spec.text("accelerator").contains("7x")
    }

    fn edit(&mut self, kind: Kind, spec: &Value) -> Value {
        let is_plain = Self::is_plain(spec);
        match self.rng.u8(..12) {
            0..4 => json!({"replicas": self.rng.u32(..=3)}),
            // It names the shape, since an earlier edit may have changed that.
            4 | 5 if kind == Kind::ReservedNodePool => {
                let mut edit = json!({"accelerator": spec["accelerator"], "minNodes": 0, "maxNodes": spec["maxNodes"]});
                if self.one_in(2) {
                    edit.set("minNodes", spec["maxNodes"].clone());
                } else if spec["accelerator"] == "tpu-v6e-4" {
                    edit.set("maxNodes", self.pick(&[1, 1, 4]));
                }
                edit
            }
            4..8 if is_plain => {
                let mut edit = self.any_shape(kind);
                edit.set_some("replicas", self.one_in(2).then(|| self.rng.u32(1..=3)));
                edit
            }
            8 if is_plain => json!({"capacity": only(self.capacity())}),
            9 => json!({"suspend": self.one_in(2)}),
            _ => json!({"priority": self.priority()}),
        }
    }
}
