//! Whose turn it is when several requests want the last chips of a reservation.
//!
//! The order is priority, then age, and both are in the manifests, so it survives a restart. A request that does not
//! fit lets later ones of its own priority pass for a while, and then holds them back, so that small requests cannot
//! starve it. One that would not fit even if all of our other objects let go holds back nobody.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use slicekeeper_api::{Cause, Waiter};
use slicekeeper_wire::ResourceId;

use super::blocks::{Layout, Part, Placer};
use super::usage_scan::UsageScan;
use super::{Ledger, Stock};
use crate::catalog::Shape;
use crate::reconcile::{Blocker, Claim, ClaimIndex, ClaimPhase, Claimant, Indexed, ObjectKey, Topic};

const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

pub(crate) struct Queue<'a> {
    reservation: ResourceId,
    /// `None` where the reservation cannot be read, and Google alone decides.
    stock: Option<Stock>,
    usage_scan: UsageScan,
    claim_index: &'a dyn ClaimIndex,
    indexed: Vec<Arc<Indexed>>,
    /// Those who have to wait, by holder: their place in line from 1, and what they need.
    held_back: BTreeMap<ResourceId, (u32, u32)>,
    /// What is left once those who need not wait are served.
    left: u32,
    holders: OnceCell<Option<String>>,
    /// In All Capacity mode a request needs hosts as well as chips.
    placer: Option<Placer>,
}

impl<'a> Queue<'a> {
    pub(super) fn new(
        reservation: &ResourceId,
        stock: Option<Stock>,
        layout: Option<&Arc<Layout>>,
        usage_scan: UsageScan,
        claim_index: &'a dyn ClaimIndex,
        now: Timestamp,
    ) -> Self {
        let (indexed, reservation) = (claim_index.read(&Topic::Resource(reservation.clone())), reservation.clone());
        let (held_back, holders) = (BTreeMap::new(), OnceCell::new());
        let mut queue =
            Self { reservation, stock, usage_scan, claim_index, indexed, held_back, left: 0, holders, placer: None };
        let mut placer = layout.map(|layout| {
            let promised: BTreeSet<_> = queue.claims(ClaimPhase::Admitted).map(|(_, claim)| &claim.holder).collect();
            Placer::new(layout, claim_index, |holder| promised.contains(holder))
        });
        if let Some(stock) = stock {
            (queue.held_back, queue.left) = queue.serve(&stock, placer.as_mut(), now);
        }
        placer.iter_mut().for_each(|placer| placer.place_rest(|holder| queue.held_back.contains_key(holder)));
        Self { placer, ..queue }
    }

    /// The line as one who is not in it sees it.
    pub(crate) fn of(
        reservation: &ResourceId,
        stock: Stock,
        layout: Option<&Arc<Layout>>,
        claim_index: &'a dyn ClaimIndex,
        now: Timestamp,
    ) -> Self {
        Self::new(reservation, Some(stock), layout, UsageScan::default(), claim_index, now)
    }

    /// Those who have to wait for a reservation, first in line first. Replicas that stand together are one entry.
    pub(crate) fn waiters(&self) -> Vec<Waiter> {
        let (mut line, claim_index) = (self.line(), self.claim_index);
        line.retain(|(_, claim)| self.held_back.contains_key(&claim.holder));
        let waiter = |replicas: &[(&Claimant, &Claim)]| {
            let ((by, _), stock) = (replicas.first()?, self.stock?);
            let shown = |text: &String| claim_index.may_name(&by.key).then(|| text.clone());
            Some(Waiter {
                kind: by.key.kind.to_string(),
                namespace: shown(&by.key.namespace),
                name: shown(&by.key.name),
                amount: replicas.iter().map(|(_, claim)| stock.amount(claim)).fold(0, u32::saturating_add),
                priority: by.priority,
            })
        };
        line.chunk_by(|a, b| a.0.key == b.0.key).filter_map(waiter).collect()
    }

    /// Whether the request that `holder` has claimed as `Waiting` may go to Google now.
    pub(crate) fn turn(&self, holder: &ResourceId) -> Result<(), Blocker> {
        match self.stock.zip(self.held_back.get(holder)) {
            Some((stock, &(place, needed))) => {
                let homeless = self.placer.as_ref().filter(|placer| needed <= self.left && placer.has_refused(holder));
                Err(homeless.map_or_else(|| self.explain(&stock, needed, place), |it| it.explain(holder, self.left)))
            }
            None => Ok(()),
        }
    }

    /// Where placement puts the replica that has posted its wish as `holder`.
    pub(crate) fn seat(&self, holder: &ResourceId) -> Result<Part, Blocker> {
        self.turn(holder)?;
        let unlisted =
            || Blocker::new(Cause::NoHealthySubBlock, format!("{} lists no blocks", self.reservation.name()));
        let placer = self.placer.as_ref().ok_or_else(unlisted)?;
        placer.place_of(holder).cloned().ok_or_else(|| placer.explain(holder, self.left))
    }

    /// The chips of the largest slice that placement could still find hosts for.
    pub(crate) fn largest_free_slice(&self) -> Option<u32> {
        Some(self.placer.as_ref()?.largest())
    }

    /// The place in line of one who has to wait; 1 is next.
    pub(crate) fn place(&self, holder: &ResourceId) -> Option<u32> {
        self.held_back.get(holder).map(|&(place, _)| place)
    }

    /// Why one more of this shape does not fit, for a request that is not ours to queue, such as the autoscaler's.
    pub(crate) fn shortage(&self, shape: &Shape) -> Option<Blocker> {
        let stock = self.stock?;
        let needed = stock.either(shape.chips(), shape.hosts());
        (needed > stock.free()).then(|| self.exhausted(&stock, needed, ""))
    }

    /// The same for an amount, given in both units, that may not come out of what others were promised.
    pub(crate) fn shortage_after_promises(&self, chips: u32, vms: u32) -> Option<Blocker> {
        let stock = self.stock?;
        let needed = stock.either(chips, vms);
        (needed > self.left).then(|| self.exhausted(&stock, needed, ""))
    }

    fn line(&self) -> Vec<(&Claimant, &Claim)> {
        let mut line: Vec<_> = self.claims(ClaimPhase::Pending).collect();
        line.sort_by_key(|(by, claim)| {
            (Reverse(by.priority), by.created, &by.key, claim.holder.name().len(), &claim.holder)
        });
        line
    }

    fn claims(&self, phase: ClaimPhase) -> impl Iterator<Item = (&Claimant, &Claim)> {
        let claims = self.indexed.iter().filter_map(|indexed| Some((&indexed.by, indexed.entry.claim()?)));
        claims.filter(move |(_, claim)| claim.phase == phase)
    }

    fn sum(&self, stock: &Stock, phase: ClaimPhase) -> u32 {
        self.claims(phase).map(|(_, claim)| stock.amount(claim)).fold(0, u32::saturating_add)
    }

    fn held_by_strangers(&self) -> u32 {
        if self.usage_scan.users.is_empty() {
            return 0;
        }
        let ours: BTreeSet<_> = self.indexed.iter().filter_map(|it| Some(&it.entry.claim()?.holder)).collect();
        let strangers = self.usage_scan.users.iter().filter(|(user, _)| !ours.contains(user));
        strangers.map(|(_, used)| *used).fold(0, u32::saturating_add)
    }

    fn serve(
        &self,
        stock: &Stock,
        mut placer: Option<&mut Placer>,
        now: Timestamp,
    ) -> (BTreeMap<ResourceId, (u32, u32)>, u32) {
        let (holding, promised) = (self.sum(stock, ClaimPhase::Bound), self.sum(stock, ClaimPhase::Admitted));
        // Google's figure may lag behind what we have seen running, or show a loss before its holder has noticed.
        let taken = stock.used.max(holding.saturating_add(self.held_by_strangers()));
        let mut left = stock.usable.saturating_sub(taken).saturating_sub(promised);
        let within_reach = stock.free().saturating_add(holding).min(stock.usable);
        // An object does not give up one replica for another, so what it has itself is beyond its reach.
        let mut owned = BTreeMap::<&ObjectKey, u32>::new();
        for (by, claim) in self.claims(ClaimPhase::Bound).chain(self.claims(ClaimPhase::Admitted)) {
            let own = owned.entry(&by.key).or_default();
            *own = own.saturating_add(stock.amount(claim));
        }

        let mut held_back = BTreeMap::new();
        // Once set, only requests of at least this priority may still pass.
        let mut may_pass_from = i64::MIN;
        for (by, claim) in self.line() {
            let (needed, own) = (stock.amount(claim), owned.entry(&by.key).or_default());
            let is_next = needed <= left && i64::from(by.priority) >= may_pass_from;
            if is_next && placer.as_mut().is_none_or(|placer| placer.admit(&claim.holder, left - needed)) {
                left -= needed;
                *own = own.saturating_add(needed);
                continue;
            }
            held_back.insert(claim.holder.clone(), (held_back.len() as u32 + 1, needed));
            // Keeping chips for one who lacks hosts would not help it.
            if !is_next && needed <= within_reach.saturating_sub(*own) {
                let patient = now.duration_since(by.created) < PATIENCE;
                may_pass_from = may_pass_from.max(if patient { by.priority.into() } else { i64::MAX });
            }
        }
        (held_back, left)
    }

    fn explain(&self, stock: &Stock, needed: u32, place: u32) -> Blocker {
        let place = if self.held_back.len() > 1 { format!("; number {place} in line") } else { String::new() };
        if needed > self.left {
            return self.exhausted(stock, needed, &place);
        }
        let (needed, name) = (stock.show(needed), self.reservation.name());
        Blocker::new(Cause::Queued, format!("needs {needed}; {name} keeps its free ones for a request ahead{place}"))
    }

    fn exhausted(&self, stock: &Stock, needed: u32, place: &str) -> Blocker {
        let (name, left, total) = (self.reservation.name(), self.left, stock.total);
        let holders = self.holders.get_or_init(|| self.ledger(stock).names());
        let holders = holders.as_ref().map(|names| format!("; held by {names}")).unwrap_or_default();
        let message = format!("needs {}; {name} has {left} of {total} free{holders}{place}", stock.show(needed));
        let (missing, lost) = (needed.saturating_sub(left), total.saturating_sub(stock.usable));
        if needed > total {
            Blocker::new(Cause::ReservationExhausted, message).remedy("enlarge the reservation, or ask for less")
        } else if missing <= lost {
            Blocker::new(Cause::ReservationDegraded, format!("{message}; Google cannot deliver {lost} of them now"))
        } else {
            let remedy = format!("free {} or enlarge the reservation", stock.show(missing));
            Blocker::new(Cause::ReservationExhausted, message).remedy(remedy)
        }
    }

    /// Those who need not wait count as promised already.
    fn ledger(&self, stock: &Stock) -> Ledger {
        let claims = self.indexed.iter().filter_map(|indexed| {
            let claim = indexed.entry.claim()?;
            let served = claim.phase == ClaimPhase::Pending && !self.held_back.contains_key(&claim.holder);
            Some((&indexed.by.key, claim, if served { ClaimPhase::Admitted } else { claim.phase }))
        });
        Ledger::new(stock, claims, self.usage_scan.clone(), self.claim_index)
    }
}
