//! Holds the emulator's request log to Google's discovery documents, and shows its end.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;
use slicekeeper_sandbox::emulator::control::Call;

use crate::discovery::{Discovery, Exchange};

const SHOWN: usize = 25;

/// Each fault once. The log holds a reply as it was before a fault garbled or salted it, so all replies count.
pub(crate) async fn discovery_problems(calls: &[Call]) -> Result<BTreeSet<String>> {
    let mut problems = BTreeSet::new();
    // Tokens come from services that have no document among those that are loaded.
    for call in calls.iter().filter(|call| call.path != "/token" && !call.path.ends_with(":generateAccessToken")) {
        problems.extend(Discovery::load().await?.problems(&Exchange {
            method: &call.method,
            path: &call.path,
            query: call.query.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect(),
            body: present(&call.body),
            reply: present(&call.reply).filter(|_| (200..300).contains(&call.status)),
        }));
    }
    Ok(problems)
}

fn present(body: &Value) -> Option<&Value> {
    (!body.is_null()).then_some(body)
}

/// The last writes and the last reads, in order. Polling would otherwise push the writes out of sight.
pub(crate) fn last_calls(calls: &[Call]) -> String {
    let last = |write| calls.iter().rev().filter(move |call| call.write == write).take(SHOWN);
    let mut shown: Vec<_> = last(true).chain(last(false)).collect();
    shown.sort_by_key(|call| call.number);
    let line = |call: &Call| {
        let error = call.reply["error"]["message"].as_str().unwrap_or_default();
        let fault = call.fault.as_ref().map(|fault| format!(" [{fault:?}]")).unwrap_or_default();
        format!(
            "{:>4} {} {} {} {}{fault} {error}\n",
            call.number,
            call.time.strftime("%T%.3f"),
            call.status,
            call.method,
            call.path
        )
    };
    shown.into_iter().map(line).collect()
}
