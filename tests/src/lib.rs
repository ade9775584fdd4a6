//! The harness of the end-to-end tests: the built operator, a real API server and the emulator. Start at [`World`].
#![expect(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a panic is how a harness fails a test")]

mod background;
mod checks;
mod cluster;
mod command;
pub mod discovery;
mod gcloud;
mod google;
mod operator;
mod wait;
mod world;

pub use serde_json::{Value, json};
pub use slicekeeper_sandbox::Object;
pub use slicekeeper_sandbox::emulator::control::{
    Call, Effect, Event, Fault, Quota, RateLimit, Rejection, Stock, TpuIncident, TpuNetwork,
};
pub use slicekeeper_sandbox::emulator::{Rpc, Settings};
pub use slicekeeper_sandbox::programs::Program;

pub use self::checks::Check;
pub use self::checks::audit::KubernetesCall;
pub use self::command::{Output, Run, built, repository, slicekeeper, tool};
pub use self::google::{Google, ZONE};
pub use self::operator::Operator;
pub use self::wait::poll;
pub use self::world::state::{RECORD, has_no_open_write, state};
pub use self::world::waits::report;
pub use self::world::{Builder, World};
