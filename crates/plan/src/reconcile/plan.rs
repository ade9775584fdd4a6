//! Runs the stages of a reconcile, and derives from the decision all that is the same for every kind.

use jiff::{SignedDuration, Timestamp};
use slicekeeper_api::{Cause, ConditionType, PolicyAction};

use super::claim_index::{Overlay, Without};
use super::ctx::Findings;
use super::guards;
use super::invalid_spec;
use super::name_claims::{NameClaims, is_claimable};
use super::next_state::{names, next_claims, next_ownership, next_state_to_store};
use super::rename::{Role, forwarding, ownership};
use super::reread::{self, Reread};
use super::summary::{self, Conclusion};
use super::{
    Blocker, Cache, ClaimIndex, Context, Decision, Entry, Event, Halt, Input, Outcome, Own, Purpose, Reconciler, Step,
    StoredState, teardown,
};
use crate::capacity::Source;
use crate::policy::{self, RequiredGrant};

const RECHECK: SignedDuration = SignedDuration::from_secs(2);
const NEGLECTED: &str = "no earlier spec is on record, so nothing is repaired or scaled until this one is corrected";

/// All that the controller has to do for one reconcile, in this order: post the entries, store the state, send the steps,
/// write the status.
pub struct Plan<K: Reconciler> {
    pub reread: Reread,
    pub entries: Vec<Entry>,
    pub stored: StoredState<K::State>,
    pub steps: Vec<Step>,
    pub status: K::Status,
    /// Sent when the status is written, since they tell of its change.
    pub transitions: Vec<Event>,
    pub events: Vec<Event>,
    pub wake_at: Option<Timestamp>,
    /// Nothing more can change without a cause from outside, so what the reconcile read can be polled slowly.
    pub at_rest: bool,
    /// The object is deleted and nothing of it is left: the finalizer can go.
    pub gone: bool,
    /// What it leaves in the cloud, for the audit log.
    pub left: Vec<String>,
    /// The state lists all that the object has.
    pub discovered: bool,
    /// No record said so before.
    pub is_first_search: bool,
}

impl<K: Reconciler> Plan<K> {
    /// Whether it spends or destroys.
    pub fn acts(&self) -> bool {
        self.steps.iter().any(|step| step.purpose != Purpose::Prepare)
    }
}

/// Only the entries of an object. After a start, every object announces itself before any of them decides.
pub fn announce<K: Reconciler>(
    input: &Input<K>,
    cache: &dyn Cache,
    claim_index: &dyn ClaimIndex,
) -> Option<Vec<Entry>> {
    invalid_spec::past_any(input, cache, claim_index, |input| entries_of(input, cache, claim_index))
}

/// Plans one reconcile. `None` means that a read is on its way.
pub fn plan<K: Reconciler>(input: &Input<K>, cache: &dyn Cache, claim_index: &dyn ClaimIndex) -> Option<Plan<K>> {
    let claim_index = &Without { claim_index, object: input.succession.predecessor.as_ref() };
    invalid_spec::past_any(input, cache, claim_index, |input| {
        let ctx = Context::new(input, cache, claim_index);
        let decided = take_role(input, &ctx, claim_index);
        let Some(naming) = ctx.suggested().filter(|naming| *naming != input.naming) else {
            return complete(input, ctx, claim_index, decided);
        };
        let input = &Input { naming, ..input.clone() };
        let ctx = Context::new(input, cache, claim_index);
        let decided = take_role(input, &ctx, claim_index);
        complete(input, ctx, claim_index, decided)
    })
}

fn entries_of<K: Reconciler>(input: &Input<K>, cache: &dyn Cache, claim_index: &dyn ClaimIndex) -> Option<Vec<Entry>> {
    if owns_nothing(input) {
        return Some(Vec::new());
    }
    let ctx = Context::new(input, cache, claim_index);
    let own = match survey(input, &ctx) {
        Ok((goal, observed)) => {
            let mut entries = K::entries(input, &goal, &observed, input.state());
            entries.retain(|entry| !entry.is_waiting() || input.may_acquire());
            entries.extend(policy::usage(&K::required_grants(&goal, &observed)));
            entries
        }
        Err(Halt::NotYet) => return None,
        Err(_) if input.was_let_into_project() => {
            let reference = input.object.consumer().and_then(|it| Source::reference_in(&it.capacity, &input.key));
            K::remembered_claims(input).into_iter().map(Entry::Claim).chain(reference).collect()
        }
        Err(_) => Vec::new(),
    };
    let claims: Vec<_> = NameClaims::reported(input.object).entries(&Findings::new()).collect();
    Some(own.into_iter().chain(claims).chain(names(&input.stored, &ctx.into_findings(), Conclusion::Decided)).collect())
}

fn owns_nothing<K: Reconciler>(input: &Input<K>) -> bool {
    match input.succession.role {
        Role::Owner => false,
        Role::Waiting(_) => !input.is_deleted(),
        Role::Predecessor { is_done, .. } => is_done,
    }
}

fn take_role<'a, K: Reconciler>(
    input: &Input<'a, K>,
    ctx: &Context<'a>,
    claim_index: &dyn ClaimIndex,
) -> Result<Decided<K>, Halt> {
    let outcome = match &input.succession.role {
        Role::Owner if input.is_deleted() => return dismantle(input, ctx, claim_index),
        Role::Owner => return pursue(input, ctx, claim_index),
        Role::Waiting(outcome) => outcome.clone(),
        Role::Predecessor { successor, is_done: false, .. } => Outcome::Working(format!("handing over to {successor}")),
        Role::Predecessor { successor, is_done: true, .. } => {
            let moved = Blocker::new(Cause::NameConflict, format!("{successor} has taken over all that it had"));
            let mut decided = owning_nothing(input, Outcome::Blocked(moved.clone().remedy("delete this object")));
            if input.is_deleted() {
                decided.decision.left.push(moved.message);
                decided.conclusion = Conclusion::Gone;
            }
            return Ok(decided);
        }
    };
    Ok(match owns_nothing(input) {
        true => owning_nothing(input, outcome),
        false => Decided {
            decision: Decision::new(input, outcome),
            entries: standing_entries(claim_index),
            conclusion: Conclusion::Halted,
        },
    })
}

fn owning_nothing<K: Reconciler>(input: &Input<K>, outcome: Outcome) -> Decided<K> {
    Decided { decision: Decision::new(input, outcome), entries: Vec::new(), conclusion: Conclusion::OwnsNothing }
}

fn complete<K: Reconciler>(
    input: &Input<K>,
    ctx: Context,
    claim_index: &dyn ClaimIndex,
    decided: Result<Decided<K>, Halt>,
) -> Option<Plan<K>> {
    // What cannot be taken back is not said on a read that failed.
    let decided = decided.and_then(|decided| match &input.operations.unconfirmed {
        Some(failure) if K::ACTS_ONCE || decided.conclusion == Conclusion::Gone => {
            Err(Halt::Unobserved(failure.clone()))
        }
        _ => Ok(decided),
    });
    let Decided { mut decision, entries, conclusion } = match decided {
        Ok(decided) => decided,
        Err(Halt::NotYet) => return None,
        Err(Halt::Unobserved(blocker)) => halted(input, claim_index, blocker, Conclusion::Unobserved),
        Err(Halt::Blocked(blocker)) => halted(input, claim_index, blocker, Conclusion::Halted),
    };
    if let Some(soon) = input.now.checked_add(RECHECK).ok().filter(|_| ctx.rechecks()) {
        decision.wake_at(soon);
    }
    if conclusion != Conclusion::Decided || !input.may_acquire() {
        K::stop_clocks(&mut decision.state);
    }
    decision.warnings.splice(..0, input.operations.unstored.iter().map(|refusal| refusal.message.clone()));
    decision.warnings.extend(input.succession.warning.iter().chain(&input.peers.warning).cloned());
    decision.conditions.extend(input.peers.condition());
    let is_cut_off =
        conclusion == Conclusion::Unobserved && decision.outcome.blocker().is_some_and(Blocker::is_inconclusive);
    let is_unsure = is_cut_off || input.operations.unconfirmed.is_some();
    let discovered = matches!(conclusion, Conclusion::Decided | Conclusion::Denied) && !ctx.has_gaps() && !is_unsure;
    let claims =
        next_claims(input, &ctx, &decision.outcome, if is_unsure { Conclusion::Unobserved } else { conclusion });
    let findings = ctx.into_findings();
    let mut stored = match conclusion {
        Conclusion::OwnsNothing => input.stored.emptied(),
        _ => next_state_to_store(input, &decision, &findings, discovered),
    };
    if is_unsure {
        stored.resources.extend(input.stored.resources.iter().cloned());
        stored.adopted.extend(input.stored.adopted.iter().cloned());
    }
    let entries: Vec<_> =
        entries.into_iter().chain(names(&stored, &findings, conclusion)).chain(claims.entries(&findings)).collect();
    let (mut status, transitions) = summary::report(input.object, &decision, conclusion, input.now);
    K::summary_mut(&mut status).ownership = next_ownership(input, &claims, conclusion);
    let gone = conclusion == Conclusion::Gone;
    let stalled = decision.outcome.blocker().is_some_and(|it| it.cause.needs_edit() || it.cause == Cause::Stopped);
    let finished = decision.conditions.iter().any(|it| (it.type_, it.status) == (ConditionType::Finished, true.into()));
    let settled = matches!(decision.outcome, Outcome::Ready(_)) || stalled || finished;
    Some(Plan {
        reread: match conclusion {
            Conclusion::Gone => Reread::Everything,
            // To say that Google does not answer must not wait for an answer.
            _ if is_cut_off => Reread::None,
            _ => reread::needed(input, &decision, &stored, &entries, claim_index),
        },
        at_rest: settled && decision.steps.is_empty() && input.operations.running.is_empty(),
        entries,
        stored,
        steps: decision.steps,
        status,
        transitions,
        events: decision.events,
        wake_at: decision.wake_at,
        gone,
        left: decision.left,
        discovered,
        is_first_search: !input.stored.discovered,
    })
}

struct Decided<K: Reconciler> {
    decision: Decision<K>,
    entries: Vec<Entry>,
    conclusion: Conclusion,
}

pub(super) fn survey<K: Reconciler>(input: &Input<K>, ctx: &Context) -> Result<(K::Goal, K::Observed), Halt> {
    // An object that has nothing in a project may not even look into it without leave.
    if !input.is_established() {
        policy::check_project(input, ctx.cache())?;
    }
    // Asked for before the kind can halt the reconcile, so that the lists are fetched side by side.
    let forwarded = forwarding::follow(input, ctx);
    let goal = K::resolve(input, ctx)?;
    let observed = K::observe(input, &goal, ctx)?;
    forwarded.map(|()| (goal, observed))
}

/// An object that turns out to wait for a full reservation looks a second time, to say who holds it.
fn pursue<'a, K: Reconciler>(
    input: &Input<'a, K>,
    ctx: &Context<'a>,
    claim_index: &dyn ClaimIndex,
) -> Result<Decided<K>, Halt> {
    let reported = input.object.summary().and_then(|summary| summary.pending.as_ref());
    if let Some(pending) = reported.filter(|pending| pending.cause == Cause::ReservationExhausted) {
        ctx.note_shortage(&pending.message);
    }
    let decided = decide(input, ctx, claim_index)?;
    let is_short = decided.decision.outcome.blocker().is_some_and(|it| it.cause == Cause::ReservationExhausted);
    if !is_short || ctx.shortage().is_some() {
        return Ok(decided);
    }
    ctx.note_shortage("");
    decide(input, ctx, claim_index)
}

fn decide<K: Reconciler>(input: &Input<K>, ctx: &Context, claim_index: &dyn ClaimIndex) -> Result<Decided<K>, Halt> {
    let discovered = survey(input, ctx);
    if let Some(conflict) =
        conflict_with_a_namesake(input, &ctx.findings()).filter(|_| !matches!(discovered, Err(Halt::NotYet)))
    {
        return Ok(owning_nothing(input, Outcome::Blocked(conflict)));
    }
    let (goal, observed) = discovered?;
    let mut required_grants = K::required_grants(&goal, &observed);
    required_grants.extend(
        input.object.cloud().is_some_and(|cloud| cloud.adopt).then_some(RequiredGrant::Action(PolicyAction::Adopt)),
    );
    let usage = policy::usage(&required_grants);
    let before: Vec<_> = K::entries(input, &goal, &observed, input.state()).into_iter().chain(usage.clone()).collect();
    let claim_index = Overlay { claim_index, by: input.claimant(), entries: &before };
    let mut decision = K::decide(input, &goal, &observed, &claim_index);
    let denial = policy::check(input, &required_grants, ctx.cache(), &claim_index).err();
    let denied = denial.is_some();
    if !denied && input.invalid_spec.is_none() {
        decision.steps.extend(forwarding::steps(input, ctx)?);
    }
    let decision = guards::apply(input, decision, &ctx.findings(), denial);
    let mut entries = K::entries(input, &goal, &observed, &decision.state);
    entries.retain(|entry| !entry.is_waiting() || input.may_acquire());
    if denied {
        guards::silence(input, &mut entries, &ctx.findings());
    }
    entries.extend(usage);
    Ok(Decided { decision, entries, conclusion: if denied { Conclusion::Denied } else { Conclusion::Decided } })
}

/// One that may be about to succeed its namesake makes nothing of its own, not even where the other has nothing.
fn conflict_with_a_namesake<K: Reconciler>(input: &Input<K>, findings: &Findings) -> Option<Blocker> {
    let has_nothing = ownership(input.object).resources.is_empty()
        && findings.iter().all(|(id, own)| !is_claimable(id) || own.owned().is_none());
    findings.values().find_map(Own::conflict).filter(|_| has_nothing && !input.succession.namesakes.is_empty()).cloned()
}

fn dismantle<K: Reconciler>(input: &Input<K>, ctx: &Context, claim_index: &dyn ClaimIndex) -> Result<Decided<K>, Halt> {
    let (decision, gone) = teardown::decide(input, ctx, claim_index)?;
    let decision = guards::apply(input, decision, &ctx.findings(), None);
    let conclusion = if gone && (input.operations.unknown.is_empty() || teardown::reason_to_leave(input).is_some()) {
        Conclusion::Gone
    } else {
        Conclusion::Halted
    };
    Ok(Decided { decision, entries: standing_entries(claim_index), conclusion })
}

fn halted<K: Reconciler>(
    input: &Input<K>,
    claim_index: &dyn ClaimIndex,
    blocker: Blocker,
    conclusion: Conclusion,
) -> Decided<K> {
    let blocker = input.invalid_spec.clone().unwrap_or(blocker);
    let has_hardware = input.object.consumer().is_some() && input.is_established() && !input.is_deleted();
    let is_neglected = has_hardware && conclusion == Conclusion::Halted && blocker.cause.needs_edit();
    let mut decision = Decision::new(input, Outcome::Blocked(blocker));
    decision.warnings.extend(is_neglected.then(|| NEGLECTED.to_owned()));
    Decided { decision, entries: standing_entries(claim_index), conclusion }
}

/// An object that cannot decide keeps what it holds or was promised, and gives up its place in the queue.
fn standing_entries(claim_index: &dyn ClaimIndex) -> Vec<Entry> {
    let mut entries = claim_index.own();
    entries.retain(|entry| !entry.is_waiting() && !matches!(entry, Entry::Names { .. } | Entry::NameClaim { .. }));
    entries
}
