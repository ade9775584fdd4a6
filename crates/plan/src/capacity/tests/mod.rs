//! Preflight, the ledger and the queue, through what a consumer calls.

mod ledger;
mod preflight;
mod queue;
