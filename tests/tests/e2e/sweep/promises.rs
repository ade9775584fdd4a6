//! What every run has to keep to. Each check panics with the name of its promise.

use std::collections::BTreeMap;

use slicekeeper_e2e::Call;

use super::case::CallName;
use super::cloud::{Act, Cloud, intention, without};
use super::tap::Seen;

/// What happened in one step.
#[derive(Clone)]
pub(super) struct Trace {
    pub(super) before: Cloud,
    pub(super) after: Cloud,
    /// How often each call was made.
    pub(super) calls: BTreeMap<CallName, usize>,
    pub(super) deeds: Vec<(Act, String)>,
    pub(super) crowds: BTreeMap<&'static str, usize>,
    pub(super) struck: bool,
}

/// Holds a step to the same step of the clean run.
pub(super) fn compare(step: &Trace, clean: &Trace, wish_changed: bool) {
    same_inventory(&step.after, &clean.after);
    no_crowd(&step.crowds, clean);
    if wish_changed {
        return;
    }
    let (extra, missing) = (without(&step.deeds, &clean.deeds), without(&clean.deeds, &step.deeds));
    let has = |deeds: &[(Act, String)], act| deeds.iter().any(|deed| deed.0 == act);
    let lost = without(&clean.before.survivors(&clean.after), &step.before.survivors(&step.after));
    assert!(lost.is_empty(), "needless delete: a clean run keeps {lost:#?}");
    assert!(!has(&extra, Act::Destroy), "needless delete: a clean run does without {extra:#?}");
    assert!(!has(&extra, Act::Make) && !has(&extra, Act::Disrupt), "duplicate: a clean run does without {extra:#?}");
    assert!(!has(&missing, Act::Disrupt), "no progress: a clean run also does {missing:#?}");
}

pub(super) fn no_crowd(crowds: &BTreeMap<&'static str, usize>, clean: &Trace) {
    for (collection, crowd) in crowds {
        let most = clean.before.paths(collection).count().max(clean.after.paths(collection).count());
        assert!(*crowd <= most, "duplicate: {crowd} {collection} at once, where {most} will do");
    }
}

pub(super) fn same_inventory(cloud: &Cloud, clean: &Cloud) {
    let (ours, theirs) = (cloud.picture(), clean.picture());
    let (extra, missing) = (without(&ours, &theirs), without(&theirs, &ours));
    assert!(missing.is_empty(), "another end: a clean run has {missing:#?}, and this one has {extra:#?}");
    assert!(extra.is_empty(), "leak: a clean run does not have {extra:#?}");
}

pub(super) fn nothing_is_left(cloud: &Cloud) {
    assert!(cloud.picture().is_empty(), "leak: the object is gone, and Google has {:#?}", cloud.picture());
}

pub(super) fn nothing_foreign_is_touched(given: &Cloud, now: &Cloud, writes: &[Call]) {
    // A one-shot action is aimed at what others made. Where it may aim is what the clean run shows.
    let touches = |(act, target): &(Act, String)| *act != Act::Disrupt && given.has(target);
    let accepted = writes.iter().filter(|call| call.status == 200 || call.method != "POST");
    let touched: Vec<_> = accepted.map(intention).filter(touches).collect();
    assert!(touched.is_empty(), "foreign resource touched: {touched:#?}");
    assert!(given.lost(now).is_empty(), "foreign resource touched: {:#?} went", given.lost(now));
}

pub(super) fn no_false_ready(seen: &Seen) {
    assert!(seen.false_readies.is_empty(), "false Ready: {}", seen.false_readies.join("\n"));
}
