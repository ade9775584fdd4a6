//! One reconcile over one object, the same for every kind.
//!
//! A kind implements [`Reconciler`]. [`plan`] resolves its spec, observes its resources and decides, and turns
//! the decision into a [`Plan`]: the state to store, the writes to send and the status to report.
//! Everything outside comes in through [`Cache`] and [`ClaimIndex`], so the operator, `slicekeeper plan` and unit tests run
//! the very same code.

mod blocker;
mod cache;
mod claim_index;
mod ctx;
mod decision;
mod guards;
mod holds;
mod invalid_spec;
mod name_claims;
mod next_state;
mod owner;
mod plan;
mod rename;
mod reread;
mod snapshot;
mod stored;
mod subject;
mod summary;
mod teardown;

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use slicekeeper_api::Managed;
use slicekeeper_wire::{Resource, ResourceId, Write};

pub use blocker::{Blocker, Halt, Invalid};
pub use cache::{Cache, TextRef, TextSource, Unread};
pub use claim_index::{Claim, ClaimIndex, ClaimPhase, Claimant, Entry, Indexed, Topic};
pub use ctx::{Context, Own};
pub use decision::{Condition, Decision, Event, Outcome, Purpose, Step};
pub use plan::{Plan, announce, plan};
pub(crate) use rename::Naming;
pub use rename::{Succession, inherit, links};
pub use reread::Reread;
pub use snapshot::{Snapshot, dry_run};
pub use stored::{Intent, StoredState};
pub use subject::{Deletion, Failure, Input, Installation, ObjectKey, Operations};
pub(crate) use summary::in_seconds;
pub use summary::refuse_unreadable;
pub use teardown::Removal;

use crate::policy::RequiredGrant;

/// What a kind brings to the one controller: its goal, its observation and its decision.
pub trait Reconciler: Managed {
    /// The spec, parsed into types.
    type Goal;
    /// What exists, as far as this object cares.
    type Observed;
    /// What the cloud cannot hold. It is stored in the state, which users can edit and a restore can wipe, so it
    /// grants nothing, and its default must lead to the choice that spends and destroys nothing.
    type State: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static;

    /// The object owns nothing and has no project of its own, and what it decides is final.
    const ACTS_ONCE: bool = false;

    /// Whether the object takes over a resource of its name that was made elsewhere.
    fn adopts(&self) -> bool {
        self.cloud().is_some_and(|cloud| cloud.adopt)
    }

    /// What the spec calls its resource, if it does.
    fn stated_name(&self) -> Option<&str> {
        self.cloud()?.resource_name.as_deref()
    }

    /// Whether a change of the object is one that those who refer to it have to be woken for.
    fn concerns_referrers(_before: &Self, _after: &Self) -> bool {
        false
    }

    /// Parses the spec and follows its references inside Kubernetes.
    fn resolve(input: &Input<Self>, ctx: &Context) -> Result<Self::Goal, Halt>;

    /// Reads the cloud. Whatever is read here is watched from then on, and wakes the object when it changes.
    fn observe(input: &Input<Self>, goal: &Self::Goal, ctx: &Context) -> Result<Self::Observed, Halt>;

    /// What a `CapacityPolicy` has to grant, beyond the project and adoption.
    fn required_grants(goal: &Self::Goal, observed: &Self::Observed) -> Vec<RequiredGrant>;

    /// What other objects need to know about this one. It is asked before the decision and again after it, with the
    /// new state. It may not depend on the claim index, so that a restart rebuilds the claim index in any order.
    fn entries(input: &Input<Self>, goal: &Self::Goal, observed: &Self::Observed, state: &Self::State) -> Vec<Entry>;

    /// What an object that cannot be observed after a start still has of a reservation. Users can edit the state, so
    /// the amounts come from the last status.
    fn remembered_claims(_pass: &Input<Self>) -> Vec<Claim> {
        Vec::new()
    }

    /// Chooses the next writes from what exists now, never from what an earlier reconcile did.
    fn decide(
        input: &Input<Self>,
        goal: &Self::Goal,
        observed: &Self::Observed,
        claim_index: &dyn ClaimIndex,
    ) -> Decision<Self>;

    /// The mistake in a spec that resolves, if it stands in the way of a repair that is due.
    fn repair_obstacle(_pass: &Input<Self>, _observed: &Self::Observed) -> Option<Blocker> {
        None
    }

    /// Stops the clocks that may run only while the object can see the cloud and is free to ask for hardware.
    fn stop_clocks(_memory: &mut Self::State) {}

    /// Where a deleted object may have resources that its state does not list, because that is lost or old. The
    /// spec may be invalid and its references gone.
    fn remains(input: &Input<Self>, ctx: &Context) -> Result<Vec<ResourceId>, Halt>;

    /// What a deleted object has that no state ever lists.
    fn unlisted(_pass: &Input<Self>, _look: &Context) -> Result<Vec<ResourceId>, Halt> {
        Ok(Vec::new())
    }

    /// How to remove one resource of a deleted object.
    fn remove(
        _pass: &Input<Self>,
        id: &ResourceId,
        _resource: &Resource,
        _look: &Context,
        _board: &dyn ClaimIndex,
    ) -> Result<Removal, Halt> {
        Ok(Removal::Send(Write::delete(id)))
    }
}
