//! The events that the autoscaler puts on its status ConfigMap when a group fails to grow.

use regex::regex;
use slicekeeper_api::Cause;

use super::Group;
use crate::classify::{Surface, Symptom, interpret};

/// A `ScaleUpFailed` event or one of its relatives: `FailedToScaleUpGroup`, `ScaleUpTimedOut` and GKE's flex-start ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScaleUpFailed {
    pub group: Group,
    /// How many nodes were asked for.
    pub nodes: Option<u32>,
    /// The autoscaler's code without its class, such as `QUOTA_EXCEEDED`.
    pub code: Option<String>,
    /// Compute's own text, where the event has it.
    pub text: String,
}

impl ScaleUpFailed {
    pub fn parse(message: &str) -> Option<Self> {
        let found = [
            regex!(
                r#"(?i-u:failed adding) (?<nodes>[0-9]+) nodes to group (?<group>[^ ]+)(?: via .{0,80}? scale up)? due to "?(?:[A-Za-z]+\.)?(?<code>[^;:"]*)"?(?:; source errors)?:? ?(?<text>(?s:.*))"#
            ),
            regex!(r"(?i-u:scale-up failed for group) (?<group>[^ ]+): (?<text>(?s:.*))"),
            regex!(r"(?i-u:nodes added to group) (?<group>[^ ]+) (?<text>failed to register.*)"),
        ]
        .into_iter()
        .find_map(|pattern| pattern.captures(message))?;
        let part = |name| found.name(name).map(|part| part.as_str().trim()).filter(|part| !part.is_empty());
        Some(Self {
            group: Group::parse(part("group")?)?,
            nodes: part("nodes").and_then(|nodes| nodes.parse().ok()),
            code: part("code").map(str::to_owned),
            text: part("text").unwrap_or_default().to_owned(),
        })
    }

    pub fn cause(&self) -> Cause {
        let code = self.code.as_deref();
        interpret(&Symptom { surface: Some(Surface::MigStatus), http_status: None, code, message: &self.text })
    }
}
