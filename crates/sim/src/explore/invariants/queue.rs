//! Who waits for chips and who is owed them, by the documented rules.

use std::time::Duration;

use slicekeeper_api::Kind;
use slicekeeper_sandbox::emulator::Json;
use tokio::time::Instant;

use crate::explore::observation::{Object, Observation, Replica, ReplicaId};
use crate::explore::scenario::{ALL_CAPACITY, Id};

/// For so long a request that does not fit lets those of its own priority pass.
pub(super) const PATIENCE: Duration = Duration::from_secs(10 * 60);
/// Two requests that began to wait closer together than this may stand in either order.
pub(super) const TIE: Duration = Duration::from_secs(10);
/// How long a claim that fails for a reason of its own keeps its chips.
pub(super) const FAILING_CLAIM: Duration = Duration::from_secs(2 * 60);
const FAILING_REPAIR: Duration = Duration::from_secs(10 * 60);

/// Chips that a replica lacks.
pub(super) struct Request<'a> {
    pub(super) id: &'a ReplicaId,
    pub(super) object: &'a Object,
    pub(super) replica: &'a Replica,
    pub(super) chips: u32,
    /// Pods wait for a pool that has its minimum.
    pub(super) is_growth: bool,
    /// Nothing but the queue could keep it waiting.
    pub(super) is_plain: bool,
}

/// Chips that a replica has lost or released, and needs back.
pub(super) struct Debt<'a> {
    pub(super) id: &'a ReplicaId,
    pub(super) chips: u32,
    pub(super) since: Instant,
    /// `repair` or `rebuild`.
    pub(super) purpose: &'static str,
    /// No documented exception lets others have them.
    pub(super) is_promised: bool,
}

/// The requests on one reservation, or on Google's stock.
pub(super) struct Queue<'a> {
    pub(super) seen: &'a Observation,
    pub(super) reservation: Option<&'a str>,
    pub(super) requests: Vec<Request<'a>>,
    pub(super) debts: Vec<Debt<'a>>,
    pub(super) free_at_google: u32,
    /// Less the debts.
    pub(super) free: u32,
}

impl<'a> Request<'a> {
    fn of(seen: &'a Observation, id: &'a ReplicaId, replica: &'a Replica) -> Option<Self> {
        let (object, unit) = (seen.wanting(id)?, seen.cloud.unit(id));
        let is_here = unit.is_none_or(|unit| unit.reservation == object.reservation);
        if !is_here && unit.is_some_and(|unit| unit.works) && replica.fits(object) {
            return None;
        }
        let held = unit.filter(|_| is_here).map_or(0, |unit| unit.held);
        let is_pool = id.0.kind == Kind::ReservedNodePool;
        let has_pods = is_pool && seen.waiting_pods.get(&id.0.name) == Some(object.status().at("nodeSelector"));
        let is_growth = has_pods && held >= object.least && held + object.chips <= object.most;
        let chips = if is_growth { object.chips } else { object.least.checked_sub(held).filter(|it| *it > 0)? };
        let is_as_built = replica.built.is_none() || (replica.fits(object) && (is_pool || replica.is_broken));
        let is_plain = is_as_built
            && (is_here || unit.is_some_and(|unit| unit.held == 0 && !is_pool))
            && !(is_pool && unit.is_some_and(|unit| !unit.works))
            // The nodes that GKE is replacing count towards the maximum.
            && !(is_growth && held > 0 && !replica.faults.is_empty())
            && !(replica.is_broken && object.is_never_repaired())
            && !object.is_suspended()
            && !object.names_a_missing_network()
            && !object.spec().has("capacity.flexStart");
        Some(Self { id, object, replica, chips, is_growth, is_plain })
    }

    /// The earliest time from which the operator can count its wait.
    pub(super) fn earliest(&self) -> Instant {
        self.replica.wait.as_ref().map_or_else(Instant::now, |wait| wait.earliest)
    }

    /// The latest, once its status says that it is in line.
    pub(super) fn latest(&self) -> Option<Instant> {
        self.replica.wait.as_ref()?.latest
    }
}

impl<'a> Debt<'a> {
    fn of(seen: &'a Observation, reservation: &str, id: &'a ReplicaId, replica: &'a Replica) -> Option<Self> {
        let object = seen.wanting(id)?;
        // Faults of calls can make a claim fail until it gives its chips up.
        let is_in_time = |since: Instant, limit| since.elapsed() < limit || seen.trouble.has_been_calm(since);
        let lacking = |chips: u32| chips.saturating_sub(seen.cloud.held(id));
        // GKE repairs pools.
        if replica.is_broken && id.0.kind != Kind::ReservedNodePool {
            let built = replica.built.as_ref().filter(|built| built.reservation.as_deref() == Some(reservation))?;
            let since = *replica.faults.last()?;
            let is_promised = built.fits(object)
                && !object.is_suspended()
                && !object.is_never_repaired()
                && is_in_time(since, FAILING_REPAIR);
            return Some(Self { id, chips: lacking(built.chips), since, purpose: "repair", is_promised });
        }
        let is_here = |other: &Option<String>| other.as_deref() == Some(reservation);
        let rebuild = replica.rebuild.as_ref().filter(|it| is_here(&it.reservation) && is_here(&object.reservation))?;
        let is_promised =
            rebuild.is_promised && !seen.breaks_a_rule(&id.0, object) && is_in_time(rebuild.since, FAILING_CLAIM);
        Some(Self { id, chips: lacking(rebuild.chips), since: rebuild.since, purpose: "rebuild", is_promised })
    }
}

impl<'a> Queue<'a> {
    /// Under All Capacity free chips are not enough: placement and the health of hosts decide.
    pub(super) fn of_reservations(seen: &'a Observation) -> Vec<Self> {
        let reservations = seen.cloud.reservations.iter().filter(|(name, _)| *name != ALL_CAPACITY);
        reservations.map(|(name, reservation)| Self::of(seen, Some(name), reservation.free)).collect()
    }

    pub(super) fn of_stock(seen: &'a Observation) -> Self {
        Self::of(seen, None, u32::MAX)
    }

    fn of(seen: &'a Observation, reservation: Option<&'a str>, free_at_google: u32) -> Self {
        let requests = seen.replicas.iter().filter_map(|(id, replica)| Request::of(seen, id, replica));
        let requests = requests.filter(|it| it.object.reservation.as_deref() == reservation).collect();
        let debts: Vec<_> = seen.replicas.iter().filter_map(|(id, it)| Debt::of(seen, reservation?, id, it)).collect();
        let free = free_at_google.saturating_sub(debts.iter().map(|debt| debt.chips).sum());
        Self { seen, reservation, requests, debts, free_at_google, free }
    }

    pub(super) fn name(&self) -> &'a str {
        self.reservation.unwrap_or("Google's stock")
    }

    /// Whether the request would fit if all other objects let go. If not, it holds back nobody.
    pub(super) fn is_within_reach(&self, request: &Request) -> bool {
        let is_others = |id: &Id| *id != request.id.0 && self.seen.objects.contains_key(id);
        let units = self.seen.cloud.units.iter().filter(|unit| unit.reservation.as_deref() == self.reservation);
        let held: u32 = units.filter(|unit| is_others(&unit.replica.0)).map(|unit| unit.held).sum();
        request.chips <= self.free_at_google.saturating_add(held)
    }
}
