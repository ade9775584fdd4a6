//! Preflight, the ledger and the queue, through what a consumer calls.

mod ledger;
mod placement;
mod preflight;
mod queue;
