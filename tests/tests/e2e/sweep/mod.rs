//! Nothing lost, nothing leaked: each scenario runs clean once, and then with a fault at each of its calls.
//!
//! `SLICEKEEPER_SWEEP=RUNS:SEED` sets the sample, where `RUNS` can be `all`. `SLICEKEEPER_SWEEP_CASES` names cases to
//! run again, or gives texts of which a case's name must contain one. Without them, `sample.txt` is played.
//! See docs/testing.md.

mod batch;
mod case;
mod cloud;
mod promises;
mod run;
mod scenario;
mod tap;
mod two_faults;

use std::env;

use self::batch::{Cases, in_parallel, plan, sweep};
use self::case::{CallName, Case, Mishap};
use self::scenario::Scenario;

/// Each of so many runs brings a random scenario with it, up to the most.
const RUNS_FOR_A_RANDOM_SCENARIO: usize = 12;
const MOST_RANDOM_SCENARIOS: usize = 200;

/// The number of runs to draw, and the seed.
fn sample() -> Option<(usize, u64)> {
    let text = env::var("SLICEKEEPER_SWEEP").ok()?;
    let read = |(runs, seed): (&str, &str)| {
        Some((if runs == "all" { usize::MAX } else { runs.parse().ok()? }, seed.parse().ok()?))
    };
    Some(text.split_once(':').and_then(read).expect("SLICEKEEPER_SWEEP is RUNS:SEED, such as 40:7 or all:1"))
}

/// Plays the stored runs of the written scenarios, or those of the random ones.
fn play_stored(random: bool) {
    let lines = include_str!("sample.txt").lines().filter(|line| !line.starts_with('#'));
    let runs = lines.filter(|line| line.starts_with("random-") == random);
    let parse = |run: &str| run.split(',').map(Case::parse).collect::<Option<_>>().ok_or(format!("cannot read {run}"));
    assert!(sweep(runs.map(parse).collect()) > 0, "no fault struck");
}

/// Plays these cases in one run. Each has to strike.
fn strike(names: &[&str]) {
    let cases: Cases = names.iter().map(|name| Case::parse(name).unwrap()).collect();
    assert_eq!(sweep(vec![Ok(cases)]), names.len(), "a call was not made");
}

#[test]
fn a_fault_at_any_call_ends_as_the_clean_run_does() {
    let wanted = env::var("SLICEKEEPER_SWEEP_CASES").unwrap_or_default();
    if let Some(cases) = wanted.split(',').map(Case::parse).collect() {
        sweep(vec![Ok(cases)]);
        return;
    }
    let Some((size, seed)) = sample() else { return play_stored(false) };
    let is_wanted = |case: &Case| wanted.split(',').any(|text| case.to_string().contains(text));
    let plans = in_parallel(Scenario::written().iter().collect(), |scenario| plan(scenario, seed, is_wanted));
    let (mut runs, mut cases) = (Vec::new(), 0);
    for plan in plans {
        let plan: Vec<_> = plan.map_or_else(|why| vec![Err(why)], |runs| runs.into_iter().map(Ok).collect());
        cases += plan.iter().flatten().map(Vec::len).sum::<usize>();
        runs.extend(plan.into_iter().enumerate());
    }
    println!("the whole sweep has {cases} cases in {} runs", runs.len());
    // The scenarios take turns, so that any sample is spread over them all.
    runs.sort_by_key(|(turn, _)| *turn);
    assert!(sweep(runs.into_iter().map(|(_, run)| run).take(size).collect()) > 0, "no fault struck");
}

#[test]
fn random_sequences_of_edits_and_faults_end_as_they_do_without_the_faults() {
    let Some((size, seed)) = sample() else { return play_stored(true) };
    let mut random = fastrand::Rng::with_seed(seed);
    let count = size.div_ceil(RUNS_FOR_A_RANDOM_SCENARIO).min(MOST_RANDOM_SCENARIOS);
    let scenarios = (0..count).map(|_| Scenario::named(&format!("random-{}", random.u32(..)))).collect();
    let runs = in_parallel(scenarios, |scenario| Ok(plan(&scenario, seed, |_| true)?.swap_remove(0)));
    assert!(sweep(runs) > 0, "no fault struck");
}

#[test]
fn unknown_fields_and_enum_values_change_nothing_for_any_kind() {
    let salted = |scenario: &Scenario| {
        let (mishap, call) = (Mishap::UnknownFields, CallName::any_to_google());
        let case = |step| Case { scenario: scenario.name.clone(), step, mishap, call: call.clone(), occurrence: 1 };
        Ok((0..scenario.steps.len()).map(case).collect())
    };
    let mut kinds: Vec<_> = Scenario::written().iter().collect();
    if sample().is_none_or(|(size, _)| size < usize::MAX) {
        kinds.dedup_by_key(|scenario| scenario.kind.clone());
    }
    assert!(sweep(kinds.iter().copied().map(salted).collect()) >= kinds.len(), "a scenario was not salted");
}

#[test]
fn ten_minutes_without_google_in_the_middle_of_each_step_cost_nothing() {
    strike(&[
        "slice:0:Outage:google:POST:zones/us-east5-b/instanceGroupManagers#1",
        "slice:1:Outage:google:POST:zones/us-east5-b/instanceGroupManagers/work/resize#1",
        "slice:2:Outage:google:DELETE:zones/us-east5-b/instanceGroupManagers/work#1",
        "slice:3:Outage:google:DELETE:zones/us-east5-b/instanceGroupManagers/work#1",
    ]);
}

#[test]
fn a_restart_of_the_api_server_in_the_middle_of_a_create_costs_nothing() {
    strike(&["slice:0:ApiServerRestart:google:POST:zones/us-east5-b/instanceGroupManagers#1"]);
}

#[test]
fn a_pool_that_loses_its_record_during_an_edit_removes_its_old_workload_policy() {
    strike(&["tpu7x:1:Restore:google:POST:regions/us-east5/resourcePolicies#1"]);
}

#[test]
fn a_write_that_the_api_server_never_answers_does_not_hold_up_its_object_for_ever() {
    strike(&["slice:0:Silence:kube:PATCH:tpuslices/work#2"]);
}
