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
        let fault = present(&call.reply).filter(|_| call.status >= 400).and_then(|it| error_fault(call.status, it));
        problems.extend(fault.map(|fault| format!("{} {}: the error {fault}", call.method, call.path)));
    }
    Ok(problems)
}

/// The documents describe no error reply, so this holds one to the envelope that all of Google's APIs share.
fn error_fault(status: u16, reply: &Value) -> Option<&'static str> {
    let error = &reply["error"];
    let has_text = |object: &Value, field: &str| object[field].as_str().is_some_and(|text| !text.is_empty());
    let each = |list: &str, fields: &[&str]| {
        error[list].as_array().into_iter().flatten().all(|item| fields.iter().all(|field| has_text(item, field)))
    };
    let rules = [
        (error["code"] == status, "does not repeat the HTTP status as its code"),
        (has_text(error, "message"), "has no message"),
        (has_text(error, "status") || error["errors"][0].is_object(), "has neither a status nor a reason"),
        (each("errors", &["domain", "reason", "message"]), "has an entry without a domain, reason or message"),
        (each("details", &["@type"]), "has a detail without a type"),
    ];
    rules.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::error_fault;

    #[test]
    fn an_error_reply_is_held_to_googles_envelope() {
        let sound = json!({"error": {"code": 404, "message": "gone", "status": "NOT_FOUND"}});
        assert_eq!(error_fault(404, &sound), None);
        let flaws = json!({"code": 5, "message": "", "status": null, "errors": [{}], "details": [{"quotaInfo": {}}]});
        for (field, value) in flaws.as_object().unwrap() {
            let mut reply = sound.clone();
            reply["error"][field] = value.clone();
            assert!(error_fault(404, &reply).is_some(), "{field}");
        }
    }
}
