//! One folder for each kind, which implements [`Reconciler`](crate::reconcile::Reconciler) with its goal, observation and decision.

mod fault_report;
mod maintenance;
mod node;
mod one_shot;
mod pool;
mod reservation;
mod slice;
#[cfg(test)]
mod stored;
