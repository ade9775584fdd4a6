//! Rate limits, which like Google's count by project and fill up again when the minute turns.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Call;
use crate::emulator::Service;

/// How many calls a minute each project may make to a service. A limit that is left out does not apply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RateLimit {
    pub service: Service,
    pub reads_per_minute: Option<u32>,
    pub writes_per_minute: Option<u32>,
}

#[derive(Default)]
pub(crate) struct RateLimits {
    limits: Vec<RateLimit>,
    minute: i64,
    /// This minute's calls, by service, project and whether they write.
    counts: HashMap<(Service, String, bool), u32>,
}

impl RateLimits {
    pub(super) fn set(&mut self, limits: Vec<RateLimit>) {
        *self = Self { limits, ..Self::default() };
    }

    /// Counts a call, and says whether it is within its limit.
    pub(crate) fn admit(&mut self, service: Service, project: &str, call: &Call) -> bool {
        let limit = self.limits.iter().find(|limit| limit.service == service);
        let limit = limit.and_then(|limit| if call.write { limit.writes_per_minute } else { limit.reads_per_minute });
        let Some(limit) = limit else { return true };
        let minute = call.time.as_second() / 60;
        if minute > self.minute {
            self.minute = minute;
            self.counts.clear();
        }
        let count = self.counts.entry((service, project.to_owned(), call.write)).or_default();
        *count = count.saturating_add(1);
        *count <= limit
    }
}
