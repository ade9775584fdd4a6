//! `ReservedNodePool`: autoscaled GKE node pools. We set a pool's limits, and its size is the autoscaler's.

mod busy;
mod claims;
mod compare;
mod decide;
mod edits;
mod goal;
mod growth;
mod health;
mod import;
mod memory;
mod observe;
mod requests;
mod seat;
mod status;
#[cfg(test)]
mod tests;

use slicekeeper_api::ReservedNodePool;
use slicekeeper_wire::gke::{NodePool, Status};
use slicekeeper_wire::{Resource, ResourceId, Typed, Write};

use crate::pass::{Board, Claim, Decision, Halt, Look, Notice, Pass, Reconciled, Removal};
use crate::policy::Want;

type PoolPass<'a> = Pass<'a, ReservedNodePool>;

impl Reconciled for ReservedNodePool {
    type Goal = goal::Goal;
    type Observed = observe::Observed;
    type Memory = memory::Memory;

    fn resolve(pass: &PoolPass, look: &Look) -> Result<Self::Goal, Halt> {
        Ok(goal::Goal::resolve(pass, look)?)
    }

    fn observe(pass: &PoolPass, goal: &Self::Goal, look: &Look) -> Result<Self::Observed, Halt> {
        observe::observe(pass, goal, look)
    }

    fn wants(goal: &Self::Goal, observed: &Self::Observed) -> Vec<Want> {
        claims::wants(goal, observed)
    }

    fn notices(pass: &PoolPass, goal: &Self::Goal, observed: &Self::Observed, memory: &Self::Memory) -> Vec<Notice> {
        [claims::notices(goal, observed, memory), seat::notices(pass, observed, memory)].concat()
    }

    fn remembered_claims(pass: &PoolPass) -> Vec<Claim> {
        claims::remembered(pass)
    }

    fn decide(pass: &PoolPass, goal: &Self::Goal, observed: &Self::Observed, board: &dyn Board) -> Decision<Self> {
        decide::decide(pass, goal, observed, board)
    }

    fn remains(pass: &PoolPass, look: &Look) -> Result<Vec<ResourceId>, Halt> {
        observe::search(pass, &goal::Names::resolve(pass, look.world().is_offline())?, look)
    }

    fn remove(
        pass: &PoolPass,
        id: &ResourceId,
        resource: &Resource,
        look: &Look,
        board: &dyn Board,
    ) -> Result<Removal, Halt> {
        let Some(pool) = NodePool::of(resource) else { return Ok(Removal::Send(Write::delete(id))) };
        if pool.status == Status::Stopping {
            return Ok(Removal::Underway);
        }
        let groups = observe::Groups::observe(pool, look)?;
        Ok(match busy::Work::observe(pass, id, &groups, look)?.allows_removal(pass, id, board) {
            Ok(()) => Removal::Send(Write::delete(id)),
            Err(blocker) => Removal::Wait(blocker),
        })
    }
}
