//! Scenarios, read from `scenarios.yaml` or drawn at random from its steps.

use anyhow::{Context, Result, bail};
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};
use slicekeeper_api::names::REBUILD_AT_ANNOTATION;
use slicekeeper_sandbox::emulator::merge;

use super::case::Fault;
use crate::world::START;

const RANDOM_STEPS: usize = 6;

/// A request to the emulator's controls: method, path and body.
pub(super) type Control = (String, String, Value);

/// The life of one object, which is named `work` in Kubernetes and at Google.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Scenario {
    pub(super) name: String,
    pub(super) kind: String,
    /// The world before the first step. Whatever it holds is someone else's.
    #[serde(default)]
    pub(super) given: Vec<Control>,
    /// Other objects, which the one under test needs.
    #[serde(default)]
    pub(super) beside: Vec<Value>,
    /// The steps between the first and the last make sense in any order.
    #[serde(default)]
    any_order: bool,
    /// The operator starts alike in every scenario, so one of them has faults at the watches of all kinds.
    #[serde(default)]
    pub(super) whole_start: bool,
    pub(super) steps: Vec<Step>,
}

/// Something that the user or Google does. It is over when the object is Ready and up to date, unless it says otherwise.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Step {
    /// Merged into the spec.
    pub(super) spec: Option<Value>,
    /// Whatever a `PUT` among these makes is someone else's.
    pub(super) google: Vec<Control>,
    /// Google's clock jumps by this much, again and again, since a restore may restart a timer.
    pub(super) wait: Option<SignedDuration>,
    /// `rebuild-at` gets a new value.
    pub(super) rebuild: bool,
    pub(super) delete: bool,
    /// The step ends with this cause, and not with Ready.
    pub(super) cause: Option<String>,
    /// Faults after which the step rightly takes another way.
    pub(super) except: Vec<Fault>,
}

impl Scenario {
    pub(super) fn written() -> Result<Vec<Self>> {
        let mut text = include_str!("scenarios.yaml").replace("~/", "projects/demo-project/");
        for (word, hours) in [("IN_20_HOURS", 20), ("IN_40_DAYS", 40 * 24), ("IN_47_DAYS", 47 * 24)] {
            text = text.replace(word, &(START + SignedDuration::from_hours(hours)).to_string());
        }
        serde_saphyr::from_str(&text).context("cannot read scenarios.yaml")
    }

    /// One of `written`, or `random-N`, which is the same scenario for the same N.
    pub(super) fn named(name: &str, written: &[Self]) -> Result<Self> {
        let Some(seed) = name.strip_prefix("random-").and_then(|seed| seed.parse().ok()) else {
            let found = written.iter().find(|it| it.name == name);
            let names = || written.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
            return found.cloned().with_context(|| format!("there is no scenario {name:?}; there are: {}", names()));
        };
        let mut random = fastrand::Rng::with_seed(seed);
        let base = random.choice(written.iter().filter(|it| it.any_order).collect::<Vec<_>>());
        let Some(base @ Self { steps, .. }) = base else { bail!("no scenario has steps in any order") };
        let [first, middle @ .., last] = &steps[..] else { bail!("{} is too short", base.name) };
        let drawn = (0..RANDOM_STEPS).filter_map(|_| random.choice(middle));
        let steps = [first].into_iter().chain(drawn).chain([last]).cloned().collect();
        Ok(Self { name: name.to_owned(), steps, ..base.clone() })
    }

    /// The object as the user wants it once so many steps have begun.
    pub(super) fn manifest(&self, steps: usize) -> Value {
        let mut spec = json!({});
        self.steps.iter().take(steps).filter_map(|step| step.spec.as_ref()).for_each(|edit| merge(&mut spec, edit));
        let mut manifest = json!({"kind": self.kind, "metadata": {"name": "work"}, "spec": spec});
        if let Some(step) = self.steps.iter().take(steps).rposition(|step| step.rebuild) {
            manifest["metadata"]["annotations"] = json!({REBUILD_AT_ANNOTATION: format!("step {step}")});
        }
        manifest
    }
}
