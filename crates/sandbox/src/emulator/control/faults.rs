//! Injected faults: which calls they strike, and what they do to them.

use std::collections::{BTreeMap, HashMap};

use axum::body::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Call, Rejection};
use crate::emulator::operation::Sabotage;
use crate::emulator::{Error, Json, Rpc};

/// How many lists' last replies are kept for [`Effect::StaleList`].
const LISTS_KEPT: usize = 512;

/// Enums on which nothing should depend, which salting gives a value that nobody knows.
const IDLE_ENUMS: [&str; 4] = ["forceUpdateOnRepair", "minimalAction", "networkTier", "serviceShareType"];

/// What a fault does to a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Effect {
    /// Answers with an error and does nothing.
    Reject { rejection: Rejection, retry_after_seconds: Option<u32> },
    /// Acts, and answers with an error all the same.
    RejectAfter(Rejection),
    /// Acts, and breaks the connection.
    LoseReply,
    /// Waits before acting. Released, it acts even if the caller is gone; dropped, it never does.
    HoldBefore,
    /// Acts, and waits before answering. Dropped, the reply is lost.
    HoldAfter,
    /// Acts, and answers with the first half of the body.
    Garble,
    /// Adds unknown fields to the reply, and puts an unknown value in some idle enums and in the fields named here.
    Salt { enums: Vec<String> },
    /// Accepts a write, whose operation then fails and changes nothing. `code` is Compute's; `rpc` is the others'.
    FailOperation { rpc: Rpc, code: String, message: String },
    /// Accepts a write, whose operation does its work and then answers 404.
    ForgetOperation,
    /// Answers a list as it was last answered, or with nothing if it never was.
    StaleList,
    /// Leaves items out of a list, saying so only where the API has a way to.
    PartialList,
}

impl Effect {
    pub fn reject(rejection: Rejection) -> Self {
        Self::Reject { rejection, retry_after_seconds: None }
    }

    /// An operation that fails with Google's internal error.
    pub fn fail_operation() -> Self {
        let message = "Internal error. Please try again or contact Google Support.".to_owned();
        Self::FailOperation { rpc: Rpc::Internal, code: "INTERNAL_ERROR".to_owned(), message }
    }

    pub(crate) fn applies_to_lists(&self) -> bool {
        matches!(self, Self::StaleList | Self::PartialList)
    }

    /// Whether it can strike a call that has just arrived.
    pub(crate) fn applies_before(&self, call: &Call) -> bool {
        !self.applies_to_lists() && (call.write || self.sabotage().is_none())
    }

    pub(crate) fn sabotage(&self) -> Option<Sabotage> {
        match self {
            Self::FailOperation { rpc, code, message } => Some(Sabotage::Fail(Error::new(*rpc, message).code(code))),
            Self::ForgetOperation => Some(Sabotage::Forget),
            _ => None,
        }
    }

    pub(crate) fn distort(&self, reply: Bytes) -> Bytes {
        match self {
            Self::Garble => reply.slice(..reply.len() / 2),
            Self::Salt { enums } => {
                let mut reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
                salt(&mut reply, enums, true);
                reply.to_string().into()
            }
            _ => reply,
        }
    }
}

/// Adds a field to each object that is known to be a message, since in a map it would be one more entry.
fn salt(value: &mut Value, enums: &[String], message: bool) {
    if value.is_object() && (message || value.has("selfLink") || value.has("name")) {
        value.set("notYetInvented", json!({"level": 7, "modes": ["SOMETHING_NEW"]}));
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| salt(item, enums, true)),
        Value::Object(members) => {
            for (key, member) in members {
                if member.is_string() && (IDLE_ENUMS.contains(&key.as_str()) || enums.contains(key)) {
                    *member = json!("SOMETHING_NEW");
                } else if !(key.ends_with("abels") || key == "metadata" || key == "notYetInvented") {
                    salt(member, enums, key == "status");
                }
            }
        }
        _ => {}
    }
}

/// An effect, and the calls that it strikes. Calls to which the effect cannot apply are not counted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Fault {
    pub effect: Effect,
    pub method: Option<String>,
    /// Texts that the path must all contain.
    #[serde(default)]
    pub path: Vec<String>,
    /// Only writes, or only reads.
    pub write: Option<bool>,
    /// Only calls with this bearer token.
    pub token: Option<String>,
    /// How many matching calls pass first.
    #[serde(default)]
    pub skip: u64,
    /// How many calls it strikes. Absent: all, until it is removed.
    pub times: Option<u64>,
}

impl Fault {
    /// Strikes the next call, whatever it is.
    pub fn once(effect: Effect) -> Self {
        Self { times: Some(1), ..Self::always(effect) }
    }

    /// Strikes every call.
    pub fn always(effect: Effect) -> Self {
        Self { effect, method: None, path: Vec::new(), write: None, token: None, skip: 0, times: None }
    }

    pub fn method(self, method: &str) -> Self {
        Self { method: Some(method.to_owned()), ..self }
    }

    pub fn path(mut self, text: &str) -> Self {
        self.path.push(text.to_owned());
        self
    }

    pub fn writes(self) -> Self {
        Self { write: Some(true), ..self }
    }

    pub fn reads(self) -> Self {
        Self { write: Some(false), ..self }
    }

    pub fn token(self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self }
    }

    /// Starts at the nth matching call, counting from 1.
    pub fn nth(self, nth: u64) -> Self {
        Self { skip: nth.saturating_sub(1), ..self }
    }

    pub fn times(self, times: u64) -> Self {
        Self { times: Some(times), ..self }
    }

    fn matches(&self, call: &Call) -> bool {
        self.method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(&call.method))
            && self.path.iter().all(|text| call.path.contains(text))
            && self.write.is_none_or(|write| write == call.write)
            && (self.token.is_none() || self.token == call.token)
    }
}

/// A fault that is in place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Injected {
    pub id: u64,
    pub fault: Fault,
    pub matched: u64,
    pub struck: u64,
}

/// A call that waits to be released or dropped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub id: u64,
    pub call: Call,
}

#[derive(Default)]
pub(crate) struct Faults {
    pub(super) injected: Vec<Injected>,
    held: BTreeMap<u64, (Call, oneshot::Sender<bool>)>,
    lists: HashMap<(String, Vec<(String, String)>), Bytes>,
    last_id: u64,
}

impl Faults {
    pub(super) fn add(&mut self, fault: Fault) -> u64 {
        self.last_id += 1;
        self.injected.push(Injected { id: self.last_id, fault, matched: 0, struck: 0 });
        self.last_id
    }

    pub(super) fn remove(&mut self, id: u64) -> bool {
        self.injected.extract_if(.., |one| one.id == id).count() > 0
    }

    /// Counts the call for each fault that it matches, and returns the effect of the oldest one that is due.
    pub(crate) fn strike(&mut self, call: &Call, applies: impl Fn(&Effect) -> bool) -> Option<Effect> {
        let mut effect = None;
        for one in self.injected.iter_mut().filter(|one| one.fault.matches(call) && applies(&one.fault.effect)) {
            one.matched += 1;
            if effect.is_none()
                && one.matched > one.fault.skip
                && one.fault.times.is_none_or(|times| one.struck < times)
            {
                one.struck += 1;
                effect = Some(one.fault.effect.clone());
            }
        }
        effect
    }

    pub(crate) fn hold(&mut self, call: Call) -> oneshot::Receiver<bool> {
        let (sender, verdict) = oneshot::channel();
        self.last_id += 1;
        self.held.insert(self.last_id, (call, sender));
        verdict
    }

    pub(super) fn held(&self) -> Vec<Held> {
        self.held.iter().map(|(id, (call, _))| Held { id: *id, call: call.clone() }).collect()
    }

    /// Releases or drops a held call, and says whether there was one.
    pub(super) fn settle(&mut self, id: u64, release: bool) -> bool {
        self.held.remove(&id).is_some_and(|(_, sender)| sender.send(release).is_ok())
    }

    pub(crate) fn remember_list(&mut self, call: &Call, reply: Bytes) {
        let key = (call.path.clone(), call.query.clone());
        if self.lists.len() >= LISTS_KEPT && !self.lists.contains_key(&key) {
            self.lists.clear();
        }
        self.lists.insert(key, reply);
    }

    pub(crate) fn earlier_list(&self, call: &Call) -> Option<Bytes> {
        self.lists.get(&(call.path.clone(), call.query.clone())).cloned()
    }
}
