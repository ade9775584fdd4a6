//! One folder for each kind, which implements [`Reconciled`](crate::pass::Reconciled) with its goal, observation and decision.

mod pool;
mod reservation;
mod slice;
