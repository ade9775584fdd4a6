//! The kinds that have no replicas. Each implements [`Reconciler`](crate::reconcile::Reconciler) itself.

mod fault_report;
mod maintenance;
mod one_shot;
mod reservation;
#[cfg(test)]
mod stored;
