//! Plans runs from the calls of a clean run, plays them side by side, and reports.

use std::collections::BTreeMap;
use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::case::{Case, Mishap};
use super::promises::Trace;
use super::run::play;
use super::scenario::Scenario;

/// Further polls of one thing in one step are like the earlier ones.
const MOST_POLLS: usize = 3;

/// Cases of one scenario, in different steps. The operator comes to rest between steps, so they can share a run.
pub(super) type Cases = Vec<Case>;

/// The steps of a scenario's clean run, which is made once.
pub(super) fn clean(scenario: &Scenario) -> Result<Vec<Trace>, String> {
    type Made = Arc<OnceLock<Result<Vec<Trace>, String>>>;
    static MADE: Mutex<BTreeMap<String, Made>> = Mutex::new(BTreeMap::new());
    let made = MADE.lock().entry(scenario.name.clone()).or_default().clone();
    let make = || {
        let mut traces = Vec::new();
        let played = attempt(play(scenario, &[], None, |_, trace| traces.push(trace.clone())));
        played.map_err(|why| format!("the clean run of {} fails in step {}: {why}", scenario.name, traces.len()))?;
        Ok(traces)
    };
    made.get_or_init(make).clone()
}

/// Runs that between them hold every wanted case of a scenario. Their order is random, and favours writes.
pub(super) fn plan(scenario: &Scenario, seed: u64, is_wanted: impl Fn(&Case) -> bool) -> Result<Vec<Cases>, String> {
    let (mut random, mut runs) = (fastrand::Rng::with_seed(seed), Vec::<Cases>::new());
    for (step, trace) in clean(scenario)?.into_iter().enumerate() {
        let mut cases = Vec::new();
        for (call, count) in trace.calls {
            let (count, rarity) = match (call.is_write() && call.path != "events", call.is_to_google()) {
                (true, google) => (count, if google { 1 } else { 3 }),
                (false, google) => (count.min(MOST_POLLS), if google { 12 } else { 60 }),
            };
            for mishap in Mishap::at(&call).into_iter().filter(|mishap| scenario.admits(step, *mishap)) {
                for occurrence in 1..=count {
                    let case = Case { scenario: scenario.name.clone(), step, mishap, call: call.clone(), occurrence };
                    // By name, so that a poll more or less in the clean run does not change the whole sample.
                    random
                        .seed(case.to_string().bytes().fold(seed, |sum, byte| sum.wrapping_mul(31) ^ u64::from(byte)));
                    cases.push((u64::from(random.u32(..)) * rarity, case));
                }
            }
        }
        cases.retain(|(_, case)| is_wanted(case));
        cases.sort_by_key(|(rank, _)| *rank);
        runs.resize_with(runs.len().max(cases.len()), Vec::new);
        runs.iter_mut().zip(cases).for_each(|(run, (_, case))| run.push(case));
    }
    Ok(runs)
}

/// Plays the runs, says how many of their faults struck, and fails if any run did. Returns that number.
pub(super) fn sweep(runs: Vec<Result<Cases, String>>) -> usize {
    let planned: usize = runs.iter().flatten().map(Vec::len).sum();
    let results = in_parallel(runs, |run| run.and_then(|cases| play_cases(&cases)));
    let struck = results.iter().flatten().sum();
    let failures: Vec<_> = results.iter().filter_map(|result| result.as_ref().err().cloned()).collect();
    println!("{} runs, {} failed; {struck} of {planned} planned faults struck", results.len(), failures.len());
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    struck
}

fn play_cases(cases: &[Case]) -> Result<usize, String> {
    let scenario = Scenario::named(&cases[0].scenario);
    let (clean, mut struck, mut reached) = (clean(&scenario)?, 0, 0);
    let played = attempt(play(&scenario, cases, Some(&clean), |step, trace| {
        (struck, reached) = (struck + usize::from(trace.struck), step + 1);
        for case in cases.iter().filter(|case| case.step == step) {
            println!("{} {case}", if trace.struck { "passed" } else { "missed" });
        }
    }));
    let names: Vec<_> = cases.iter().filter(|case| case.step <= reached).map(Case::to_string).collect();
    let again = format!("make sweep CASES='{}'", names.join(","));
    played.inspect(|()| println!("ran {}", names.join(","))).map(|()| struck).map_err(|why| {
        println!("FAILED in step {reached}: {again}: {}", why.lines().next().unwrap_or_default());
        format!("{} fails in step {reached}: {why}\nto run it again: {again}", scenario.name)
    })
}

pub(super) fn in_parallel<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let (queue, results) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(BTreeMap::new()));
    let at_once = env::var("SLICEKEEPER_SWEEP_THREADS").map_or(2, |text| text.parse().expect("a number of runs"));
    let next = || queue.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..at_once {
            scope.spawn(|| {
                while let Some((index, item)) = next() {
                    let result = work(item);
                    results.lock().insert(index, result);
                }
            });
        }
    });
    results.into_inner().into_values().collect()
}

/// Plays a run in a runtime of its own, and turns a panic into its words.
fn attempt(run: impl Future<Output = ()>) -> Result<(), String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    catch_unwind(AssertUnwindSafe(|| runtime.block_on(run))).map_err(|panic| {
        let text = panic.downcast_ref::<&str>().map(ToString::to_string);
        text.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default()
    })
}
