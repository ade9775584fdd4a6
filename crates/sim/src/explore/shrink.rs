//! Makes a scenario short while it goes on showing the same thing.

use jiff::SignedDuration;

use super::scenario::{Scenario, Step};

/// Leaves out runs of steps, from half of all down to single ones, and then the fields of specs that do not matter.
pub(super) fn shrink(mut scenario: Scenario, still_shows: impl Fn(&Scenario) -> bool) -> Scenario {
    let mut length = scenario.steps.len().div_ceil(2).max(1);
    loop {
        let before = scenario.steps.len();
        for end in (1..=before).rev().step_by(length) {
            let mut shorter = scenario.clone();
            shorter.steps.drain(end.saturating_sub(length)..end);
            if still_shows(&shorter) {
                scenario = shorter;
            }
        }
        if length == 1 && scenario.steps.len() == before {
            break;
        }
        length = length.div_ceil(2);
    }
    for index in 0..scenario.steps.len() {
        while let Some(plainer) = plainer(&scenario, index).find(&still_shows) {
            scenario = plainer;
        }
    }
    scenario
}

/// The scenario with one step made simpler, in each way that there is.
fn plainer(scenario: &Scenario, index: usize) -> impl Iterator<Item = Scenario> + use<> {
    const MINUTE: SignedDuration = SignedDuration::from_mins(1);
    let steps = match &scenario.steps[index] {
        Step::Wait(time) | Step::Skip(time) if *time != MINUTE => vec![Step::Wait(MINUTE)],
        Step::Create { object, spec, record } => {
            let optional = [
                "priority",
                "updatePolicy",
                "deletionPolicy",
                "resourceName",
                "replicas",
                "fallback",
                "queued",
                "repair",
            ];
            let without = |field: &str| {
                let mut spec = spec.clone();
                spec.as_object_mut()?.remove(field)?;
                Some(Step::Create { object: object.clone(), spec, record: record.clone() })
            };
            optional.into_iter().filter_map(without).collect()
        }
        _ => Vec::new(),
    };
    let scenario = scenario.clone();
    steps.into_iter().map(move |step| {
        let mut changed = scenario.clone();
        changed.steps[index] = step;
        changed
    })
}
