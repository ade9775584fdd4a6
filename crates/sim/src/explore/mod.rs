//! Exploration: random worlds in which many objects compete, held to invariants.

mod act;
mod generate;
mod invariants;
mod observation;
mod run;
mod scenario;
mod shrink;
mod weather;

use std::num::NonZeroUsize;

use serde::Serialize;

pub use self::invariants::{Invariant, Violation};
pub use self::run::{Outcome, play};
pub use self::scenario::{Damage, Id, Scenario, Step, Weather};
use crate::parallel::in_parallel;
use crate::world::History;

/// Further failures get no timeline, since each costs a run.
const TIMELINES: usize = 5;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Faults of calls, of hardware and of processes.
    pub struck: usize,
    /// Runs that broke an invariant.
    pub failed: usize,
    pub runs: usize,
    pub steps: usize,
    pub simulated_hours: u64,
    pub failures: Vec<Failure>,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    pub invariant: Invariant,
    pub error: String,
    /// The command that plays it again.
    pub replay: String,
    pub timeline: String,
}

/// The random worlds of `runs` seeds from `seed` on.
pub fn worlds(seed: u64, runs: usize) -> Vec<Scenario> {
    (0..runs as u64).map(|run| generate::world(seed.wrapping_add(run))).collect()
}

/// Plays each scenario. `replay` gives the command that plays one alone.
pub fn explore(scenarios: &[Scenario], threads: NonZeroUsize, replay: impl Fn(&Scenario) -> String) -> Report {
    let outcomes = in_parallel(scenarios, threads, |scenario| play(scenario, &History::default()));
    let mut report = Report {
        runs: scenarios.len(),
        steps: scenarios.iter().map(|scenario| scenario.steps.len()).sum(),
        struck: outcomes.iter().map(|outcome| outcome.struck).sum(),
        simulated_hours: outcomes.iter().map(|outcome| outcome.elapsed.as_secs()).sum::<u64>() / 3600,
        ..Report::default()
    };
    for (scenario, Outcome { violation, .. }) in scenarios.iter().zip(outcomes) {
        if let Some(Violation { invariant, message, .. }) = violation {
            let history = History::kept();
            if report.failed < TIMELINES {
                play(scenario, &history);
            }
            report.failed += 1;
            report.failures.push(Failure {
                invariant,
                error: message,
                replay: replay(scenario),
                timeline: history.timeline(),
            });
        }
    }
    report
}

/// A short scenario with the same kind of violation, or `None` if this one has none.
pub fn shrink(scenario: &Scenario) -> Option<Scenario> {
    let violation = |scenario: &Scenario| play(scenario, &History::default()).violation;
    let first = violation(scenario)?;
    Some(shrink::shrink(scenario.clone(), |shorter| violation(shorter).is_some_and(|it| it.kind() == first.kind())))
}
