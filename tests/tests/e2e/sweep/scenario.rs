//! Scenarios, read from `scenarios.yaml` or drawn at random from its steps.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use slicekeeper_e2e::{Value, repository};

use super::case::Mishap;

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
    pub(super) steps: Vec<Step>,
}

/// Something that the user or Google does. It is over when the object is Ready and up to date, unless it says otherwise.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Step {
    /// Merged into the spec.
    pub(super) spec: Option<Value>,
    pub(super) google: Vec<Control>,
    /// Time passes by this much, again and again, since a restore may restart a timer.
    pub(super) wait: Option<String>,
    pub(super) delete: bool,
    /// The step ends with this cause, and not with Ready.
    pub(super) cause: Option<String>,
    /// Mishaps after which the step rightly takes another way.
    pub(super) except: Vec<Mishap>,
}

static WRITTEN: LazyLock<Vec<Scenario>> = LazyLock::new(|| {
    let mut text = std::fs::read_to_string(repository().join("tests/tests/e2e/sweep/scenarios.yaml")).unwrap();
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    for (word, hours) in [("IN_20_HOURS", 20), ("IN_40_DAYS", 40 * 24), ("IN_47_DAYS", 47 * 24)] {
        text = text.replace(word, &(now + SignedDuration::from_hours(hours)).to_string());
    }
    serde_saphyr::from_str(&text.replace("~/", "projects/demo-project/")).unwrap()
});

impl Scenario {
    pub(super) fn written() -> &'static [Self] {
        &WRITTEN
    }

    /// `random-N` is the same scenario for the same N.
    pub(super) fn named(name: &str) -> Self {
        let Some(seed) = name.strip_prefix("random-") else {
            return WRITTEN.iter().find(|it| it.name == name).unwrap_or_else(|| panic!("no scenario {name}")).clone();
        };
        let mut random = fastrand::Rng::with_seed(seed.parse().unwrap());
        let base = random.choice(WRITTEN.iter().filter(|it| it.any_order).collect::<Vec<_>>()).unwrap();
        let [first, middle @ .., last] = &base.steps[..] else { panic!("{} is too short", base.name) };
        let drawn = (0..RANDOM_STEPS).map(|_| random.choice(middle).unwrap());
        let steps = [first].into_iter().chain(drawn).chain([last]).cloned().collect();
        Self { name: name.to_owned(), steps, ..base.clone() }
    }

    /// Whether a mishap makes sense in a step.
    pub(super) fn admits(&self, step: usize, mishap: Mishap) -> bool {
        let Step { spec, delete, except, .. } = &self.steps[step];
        !except.contains(&mishap)
            && match mishap {
                Mishap::Delete => step == 0,
                Mishap::Waver => step > 0 && spec.is_some(),
                Mishap::Recreate => !delete,
                _ => true,
            }
    }
}
