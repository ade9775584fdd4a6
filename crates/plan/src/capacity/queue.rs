//! Whose turn it is when several requests want the last chips of a reservation.
//!
//! The order is priority, then age, and both are in the manifests, so it survives a restart. A request that does not
//! fit lets later ones of its own priority pass for a while, and then holds them back, so that small requests cannot
//! starve it. One that would not fit even if all of our own holders let go holds back nobody.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use slicekeeper_api::Cause;
use slicekeeper_wire::ResourceId;

use super::Stock;
use crate::pass::{Blocker, Board, Claim, Claimant, Posted, Stand, Topic};

const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
const MOST_HOLDERS_NAMED: usize = 5;

pub struct Queue<'a> {
    reservation: ResourceId,
    /// `None` where the reservation cannot be read, and Google alone decides.
    stock: Option<Stock>,
    board: &'a dyn Board,
    posted: Vec<Arc<Posted>>,
    /// Those who have to wait, by holder: their place in line from 1, and what they need.
    held_back: BTreeMap<ResourceId, (u32, u32)>,
    /// What is left once those who need not wait are served.
    left: u32,
}

impl<'a> Queue<'a> {
    pub(super) fn new(reservation: &ResourceId, stock: Option<Stock>, board: &'a dyn Board, now: Timestamp) -> Self {
        let posted = board.read(&Topic::Resource(reservation.clone()));
        let mut queue =
            Self { reservation: reservation.clone(), stock, board, posted, held_back: BTreeMap::new(), left: 0 };
        if let Some(stock) = stock {
            (queue.held_back, queue.left) = queue.serve(&stock, now);
        }
        queue
    }

    /// Whether the request that `holder` has claimed as `Waiting` may go to Google now.
    pub fn turn(&self, holder: &ResourceId) -> Result<(), Blocker> {
        match self.stock.zip(self.held_back.get(holder)) {
            Some((stock, &(place, needed))) => Err(self.explain(&stock, place, needed)),
            None => Ok(()),
        }
    }

    /// The place in line of one who has to wait; 1 is next.
    pub fn place(&self, holder: &ResourceId) -> Option<u32> {
        self.held_back.get(holder).map(|&(place, _)| place)
    }

    fn claims(&self, stand: Stand) -> impl Iterator<Item = (&Claimant, &Claim)> {
        let claims = self.posted.iter().filter_map(|posted| Some((&posted.by, posted.notice.claim()?)));
        claims.filter(move |(_, claim)| claim.stand == stand)
    }

    fn sum(&self, stock: &Stock, stand: Stand) -> u32 {
        self.claims(stand).map(|(_, claim)| stock.amount(claim)).fold(0, u32::saturating_add)
    }

    fn serve(&self, stock: &Stock, now: Timestamp) -> (BTreeMap<ResourceId, (u32, u32)>, u32) {
        let (holding, promised) = (self.sum(stock, Stand::Holding), self.sum(stock, Stand::Promised));
        // Google's figure may lag behind what we have seen running.
        let mut left = stock.usable.saturating_sub(stock.used.max(holding)).saturating_sub(promised);
        let within_reach = stock.free().saturating_add(holding).min(stock.usable);

        let mut line: Vec<_> = self.claims(Stand::Waiting).collect();
        line.sort_by_key(|(by, claim)| {
            (Reverse(by.priority), by.created, &by.key, claim.holder.name().len(), &claim.holder)
        });
        let mut held_back = BTreeMap::new();
        // Once set, only requests of at least this priority may still pass.
        let mut may_pass_from = i64::MIN;
        for (by, claim) in line {
            let needed = stock.amount(claim);
            if needed <= left && i64::from(by.priority) >= may_pass_from {
                left -= needed;
                continue;
            }
            held_back.insert(claim.holder.clone(), (held_back.len() as u32 + 1, needed));
            if needed <= within_reach {
                let patient = now.duration_since(by.created) < PATIENCE;
                may_pass_from = may_pass_from.max(if patient { by.priority.into() } else { i64::MAX });
            }
        }
        (held_back, left)
    }

    fn explain(&self, stock: &Stock, place: u32, needed: u32) -> Blocker {
        let (name, left, total) = (self.reservation.name(), self.left, stock.total);
        let needs = format!("needs {}", stock.show(needed));
        if needed <= left {
            let message = format!("{needs}; {name} keeps its free ones for a request ahead; number {place} in line");
            return Blocker::new(Cause::Queued, message);
        }
        let mut message = format!("{needs}; {name} has {left} of {total} free");
        let holders = self.holders(stock);
        if !holders.is_empty() {
            message += &format!("; held by {}", holders.join(", "));
        }
        if self.held_back.len() > 1 {
            message += &format!("; number {place} in line");
        }
        let (missing, lost) = (needed - left, total - stock.usable);
        if missing <= lost {
            Blocker::new(Cause::ReservationDegraded, format!("{message}; Google cannot deliver {lost} of them now"))
        } else if needed > total {
            Blocker::new(Cause::ReservationExhausted, message).remedy("enlarge the reservation, or ask for less")
        } else {
            let remedy = format!("free {} or enlarge the reservation", stock.show(missing));
            Blocker::new(Cause::ReservationExhausted, message).remedy(remedy)
        }
    }

    fn holders(&self, stock: &Stock) -> Vec<String> {
        let mut by_name = BTreeMap::<String, u32>::new();
        let served = self.claims(Stand::Waiting).filter(|(_, claim)| !self.held_back.contains_key(&claim.holder));
        for (by, claim) in self.claims(Stand::Holding).chain(self.claims(Stand::Promised)).chain(served) {
            let amount = by_name.entry(self.board.name(&by.key)).or_default();
            *amount = amount.saturating_add(stock.amount(claim));
        }
        let mut holders: Vec<_> = by_name.into_iter().collect();
        holders.sort_by_key(|(_, amount)| Reverse(*amount));
        holders.truncate(MOST_HOLDERS_NAMED);
        let named = holders.iter().map(|(_, amount)| *amount).fold(self.left, u32::saturating_add);
        let others = stock.usable.saturating_sub(named);
        holders.extend((others > 0).then(|| ("others".to_owned(), others)));
        holders.into_iter().map(|(name, amount)| format!("{name} ({amount})")).collect()
    }
}
