//! The controls under `/_sandbox/`, by which tests and the demo set the world up, break it and watch it.

mod client;
mod faults;
mod limits;
mod log;
mod rejection;
mod routes;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::client::Controls;
pub(super) use self::faults::Faults;
pub use self::faults::{Effect, Fault, Held, Injected};
pub use self::limits::RateLimit;
pub(super) use self::limits::RateLimits;
pub use self::log::Call;
pub(super) use self::log::Log;
pub use self::rejection::Rejection;
pub(super) use self::routes::routes;
pub use super::compute::{Decision, Event, Outlook};
pub use super::hardware::{Quota, Stock};
pub use super::tpu::{TpuIncident, TpuNetwork, TpuQuota};

/// The body of `POST /_sandbox/supply`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Supply {
    Stock {
        zone: String,
        machine_type: String,
        stock: Stock,
    },
    /// Without a limit, the quota is lifted.
    Quota {
        #[serde(flatten)]
        quota: Quota,
        limit: Option<u32>,
    },
    Calendar {
        zone: String,
        outlook: Outlook,
    },
}

/// The body of `POST /_sandbox/clock`. The clock only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Advance {
    /// Such as `"90m"` or `"PT48H"`.
    By(jiff::SignedDuration),
    To(Timestamp),
}
