//! Who holds a reservation: our objects, what others made, and what cannot be attributed. The parts always add up to
//! Google's own figure of use.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use slicekeeper_api::Holder;
use slicekeeper_wire::compute::Reservation;
use slicekeeper_wire::{Collection, Project, ResourceId, ResourceKind};

use super::usage_scan::UsageScan;
use crate::allocation::{Claim, ClaimIndex, ClaimPhase, Entry, Topic};
use crate::cloud::Stock;
use crate::model::{Halt, ObjectKey};
use crate::reconcile::Context;

const MOST_IN_STATUS: usize = 50;
const MOST_IN_MESSAGE: usize = 5;

/// In the order in which the parts are believed where they exceed Google's figure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Who {
    Object(ObjectKey),
    /// Objects that the reader may not name.
    Hidden,
    Stranger(ResourceId),
    /// Those that a list has no room for.
    Others,
    Unattributed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Share {
    used: u32,
    /// Kept for it, on top of what it uses.
    promised: u32,
}

impl Share {
    fn add(&mut self, other: Self) {
        self.used = self.used.saturating_add(other.used);
        self.promised = self.promised.saturating_add(other.promised);
    }

    fn total(self) -> u32 {
        self.used.saturating_add(self.promised)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Ledger {
    /// The largest first.
    entries: Vec<(Who, Share)>,
    /// Whether what was seen came to Google's figure by itself.
    adds_up: bool,
    /// The lists that it rests on.
    sources: Vec<Collection>,
}

impl Ledger {
    /// The ledger as a reader in `project` sees it.
    pub(crate) fn read(
        id: &ResourceId,
        reservation: &Reservation,
        project: &Project,
        ctx: &Context,
    ) -> Result<Self, Halt> {
        let usage_scan = UsageScan::take(id, reservation, project, false, ctx)?;
        let indexed = ctx.claim_index().read(&Topic::Resource(id.clone()));
        let claims = indexed
            .iter()
            .filter_map(|indexed| indexed.entry.claim().map(|claim| (&indexed.by.key, claim, claim.phase)));
        Ok(Self::new(&Stock::of(reservation), claims, &usage_scan, ctx.claim_index()))
    }

    /// Each claim comes with the phase that it is to be counted in.
    pub(super) fn new<'a>(
        stock: &Stock,
        claims: impl Iterator<Item = (&'a ObjectKey, &'a Claim, ClaimPhase)>,
        usage_scan: &UsageScan,
        claim_index: &dyn ClaimIndex,
    ) -> Self {
        let ours = |key: &ObjectKey| if claim_index.may_name(key) { Who::Object(key.clone()) } else { Who::Hidden };
        let mut claimed = BTreeMap::<&ResourceId, (&ObjectKey, Share)>::new();
        for (key, claim, phase) in claims {
            let amount = |when: ClaimPhase| if phase == when { stock.count(claim.amount) } else { 0 };
            let (_, share) = claimed.entry(&claim.holder).or_insert((key, Share::default()));
            share.add(Share { used: amount(ClaimPhase::Bound), promised: amount(ClaimPhase::Admitted) });
        }
        let mut shares = BTreeMap::<Who, Share>::new();
        for (holder, (key, share)) in &claimed {
            // VMs that are seen running keep a promise, and may be more than the claim knows of.
            let used = share.used.max(usage_scan.users.get(*holder).copied().unwrap_or(0));
            shares.entry(ours(key)).or_default().add(Share { used, promised: share.total().saturating_sub(used) });
        }
        for (user, &used) in usage_scan.users.iter().filter(|(user, _)| !claimed.contains_key(user)) {
            let who = owner(user, claim_index).map_or_else(|| Who::Stranger(user.clone()), |key| ours(&key));
            shares.entry(who).or_default().add(Share { used, promised: 0 });
        }
        let seen = shares.values().map(|share| share.used).fold(0, u32::saturating_add);
        Self { entries: balance(shares, stock.used), adds_up: seen == stock.used, sources: usage_scan.sources.clone() }
    }

    /// Has the lists read again where they do not explain the use. Call it only when the ledger differs from the one last
    /// reported, since another project's use is never explained.
    pub(crate) fn recheck(&self, ctx: &Context) {
        if !self.adds_up {
            self.sources.iter().for_each(|source| ctx.recheck(source));
        }
    }

    pub(crate) fn promised(&self) -> u32 {
        self.entries.iter().map(|(_, share)| share.promised).fold(0, u32::saturating_add)
    }

    pub(crate) fn holders(&self) -> Vec<Holder> {
        self.largest(MOST_IN_STATUS).iter().map(holder).collect()
    }

    /// "TpuSlice ml/trainer (16) and VM old-notebook (8)", or `None` where nobody holds anything.
    pub(crate) fn names(&self) -> Option<String> {
        let mut names: Vec<_> = self.largest(MOST_IN_MESSAGE).iter().map(mention).collect();
        let last = names.pop()?;
        Some(if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) })
    }

    pub(super) fn unattributed(&self) -> u32 {
        self.entries.iter().find(|(who, _)| *who == Who::Unattributed).map_or(0, |(_, share)| share.used)
    }

    /// The largest entries, and the sum of the rest. What others made is listed first: our own objects are easy to find,
    /// and a forgotten VM is not.
    fn largest(&self, most: usize) -> Vec<(Who, Share)> {
        let mut ranked: Vec<_> = self.entries.iter().enumerate().collect();
        ranked.sort_by_key(|(_, (who, _))| (*who != Who::Unattributed, matches!(who, Who::Object(_))));
        let mut rest = Share::default();
        ranked.drain(most.min(ranked.len())..).for_each(|(_, (_, share))| rest.add(*share));
        ranked.sort_by_key(|(rank, _)| *rank);
        let kept = ranked.into_iter().map(|(_, entry)| entry.clone());
        kept.chain((rest.total() > 0).then_some((Who::Others, rest))).collect()
    }
}

/// The object that has this resource without claiming the reservation, as a TPU node on any reservation does.
fn owner(user: &ResourceId, claim_index: &dyn ClaimIndex) -> Option<ObjectKey> {
    let indexed = (user.kind() != ResourceKind::Instance).then(|| claim_index.read(&Topic::Resource(user.clone())))?;
    indexed.iter().find(|indexed| matches!(indexed.entry, Entry::Names { .. })).map(|indexed| indexed.by.key.clone())
}

/// Makes the parts add up. They are read at different moments, so for a while they can be too many or too few.
fn balance(shares: BTreeMap<Who, Share>, mut left: u32) -> Vec<(Who, Share)> {
    let mut entries = Vec::new();
    for (who, share) in shares {
        let used = share.used.min(left);
        left -= used;
        // What one of ours runs and Google does not count yet is still not free.
        let promised = if matches!(who, Who::Stranger(_)) { 0 } else { share.total() - used };
        entries.push((who, Share { used, promised }));
    }
    entries.push((Who::Unattributed, Share { used: left, promised: 0 }));
    entries.retain(|(_, share)| share.total() > 0);
    entries.sort_by_key(|(_, share)| Reverse(share.total()));
    entries
}

fn holder((who, share): &(Who, Share)) -> Holder {
    let (kind, namespace, name) = match who {
        Who::Object(key) => (key.kind.into(), Some(key.namespace.clone()), Some(key.name.clone())),
        Who::Stranger(id) => (stranger_kind(id), None, Some(stranger_name(id))),
        Who::Hidden => ("OtherNamespaces", None, None),
        Who::Others => ("Others", None, None),
        Who::Unattributed => ("Unattributed", None, None),
    };
    Holder {
        kind: kind.to_owned(),
        namespace,
        name,
        amount: share.used,
        promised: Some(share.promised).filter(|it| *it > 0),
    }
}

fn mention((who, share): &(Who, Share)) -> String {
    format!("{who} ({})", share.total())
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(key) => key.fmt(f),
            Self::Stranger(id) => write!(f, "{} {}", stranger_kind(id), stranger_name(id)),
            Self::Hidden => f.write_str("objects in other namespaces"),
            Self::Others => f.write_str("others"),
            Self::Unattributed => f.write_str("unattributed use"),
        }
    }
}

fn stranger_kind(id: &ResourceId) -> &'static str {
    match id.kind() {
        ResourceKind::Instance => "VM",
        ResourceKind::InstanceGroupManager => "InstanceGroup",
        ResourceKind::TpuNode => "CloudTpuNode",
        kind => kind.into(),
    }
}

/// A pool's name is unique only within its cluster.
fn stranger_name(id: &ResourceId) -> String {
    id.parent().map_or_else(|| id.name().to_owned(), |cluster| format!("{}/{}", cluster.name(), id.name()))
}
