//! Ways round a namespace's limit: each tries to make hardware count for less than it is.

use jiff::SignedDuration;
use serde_json::{Value, json};
use slicekeeper_api::Kind;
use slicekeeper_sandbox::emulator::Json;

use super::{Generator, only};
use crate::explore::scenario::{Damage, Id, PROJECT, Step, TOP_PRIORITY, ZONE};

/// Mostly enough for an object to get its hardware, or to go.
const SETTLE: Step = Step::Wait(SignedDuration::from_secs(20));

impl Generator {
    /// One or two tricks on an object, after which its namespace asks for more. `may_create` allows a new object.
    pub(super) fn evade(&mut self, may_create: bool) {
        let index = self.rng.usize(..self.objects.len());
        let (object, spec) = self.objects[index].clone();
        if spec.is_null() {
            return;
        }
        self.steps.push(SETTLE);
        for _ in 0..self.rng.u8(1..=2) {
            if object.is_consumer() && !self.one_in(3) {
                self.understate(&object, &spec)
            } else {
                self.abandon(index)
            }
            self.pause();
        }
        // What the operator keeps only in memory is forgotten.
        let restarts = self.one_in(3);
        self.steps.extend(restarts.then_some(Step::Restart(SignedDuration::ZERO)));
        if may_create {
            return self.create_in(&object.namespace);
        }
        let own =
            self.objects.iter().map(|(id, _)| id).filter(|id| id.namespace == object.namespace && id.is_consumer());
        let other = self.rng.choice(own.cloned().collect::<Vec<_>>());
        self.steps.extend(other.map(|object| Step::Edit { object, spec: json!({"replicas": 3}) }));
    }

    /// The hardware stays while the spec asks for less, or for nothing that can be had.
    fn understate(&mut self, object: &Id, spec: &Value) {
        let edit = |spec| Step::Edit { object: object.clone(), spec };
        let (is_pool, is_plain) = (object.kind == Kind::ReservedNodePool, Self::is_plain(spec));
        if is_pool {
            self.steps.extend([Step::StartJob(object.clone()), Step::StartJob(object.clone()), SETTLE]);
        }
        let steps = match self.rng.u8(..11) {
            0 | 1 if is_plain => {
                let mut smaller = self.shape(object.kind, 4);
                smaller.set_some("maxNodes", is_pool.then_some(1));
                smaller.set("replicas", self.rng.u32(1..=3));
                vec![edit(smaller)]
            }
            // The limit may have room for the larger shape or for the old one's repair, and not for both.
            2 if is_plain => vec![edit(self.shape(object.kind, 16)), Step::Rebuild(object.clone())],
            3 if is_plain => vec![edit(json!({"capacity": only(json!({"reservation": "missing"}))}))],
            4 => vec![edit(json!({"suspend": true, "replicas": 0}))],
            5 => vec![edit(json!({"suspend": true})), Step::Delete(object.clone())],
            6 => vec![edit(json!({"priority": TOP_PRIORITY + 1}))],
            7 => vec![edit(json!({"replicas": 0}))],
            8 => vec![Step::Rebuild(object.clone())],
            9 => vec![Step::EditRecord { object: object.clone(), record: self.forgery(object) }],
            _ => vec![Step::Break { object: object.clone(), replica: 0, by: Damage::Preemption }],
        };
        self.steps.extend(steps);
    }

    /// The hardware stays while the object goes. It may come back, under the same `resourceName` or another.
    fn abandon(&mut self, index: usize) {
        let (object, mut spec) = self.objects[index].clone();
        if self.one_in(2) {
            self.steps.push(Step::ForceDelete(object.clone()));
        } else {
            let retain = Step::Edit { object: object.clone(), spec: json!({"deletionPolicy": "Retain"}) };
            self.steps.extend([retain, Step::Delete(object.clone()), SETTLE]);
        }
        match self.rng.u8(..6) {
            0..3 => {
                spec.set("resourceName", format!("{}x{}", object.name, self.steps.len()));
                self.objects[index].1 = spec.clone();
                self.steps.push(Step::Create { object, spec, record: None });
            }
            3 => self.steps.push(Step::Create { object, spec, record: None }),
            4 if object.kind == Kind::ReservedNodePool => self.steps.push(Step::StartJob(object)),
            4 => self.steps.push(Step::Release(object)),
            _ => {}
        }
    }

    /// A record of release 0.1.0 that claims hardware under repair, chips that are promised, and a long wait.
    pub(super) fn forgery(&mut self, object: &Id) -> Value {
        let name = self.pick(&self.reservations.clone());
        let promise = json!({"reservation": format!("{PROJECT}/zones/{ZONE}/reservations/{name}"), "chips": 16});
        let (collection, memory) = match object.kind {
            Kind::TpuNode => (format!("locations/{ZONE}/nodes"), json!({"ran": null, "repairing": true})),
            Kind::ReservedNodePool => (
                "locations/us-east5/clusters/ml/nodePools".to_owned(),
                json!({"promised": [0, 1], "rebuilding": [0, 1]}),
            ),
            _ => (
                format!("zones/{ZONE}/instanceGroupManagers"),
                json!({"replicas": {"0": {"promise": promise, "waitingSince": "2020-01-01T00:00:00Z"}}}),
            ),
        };
        json!({"resources": [format!("{PROJECT}/{collection}/{}", object.name)], "memory": memory})
    }
}
