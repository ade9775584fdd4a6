//! The `fields` parameter, which asks for a partial response: `items(name,status/isStable),nextPageToken`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Error, Result};

const MAX_LENGTH: usize = 8_192;
const MAX_DEPTH: usize = 32;

/// The members to keep, each with its own mask. An empty mask keeps everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Mask(Arc<BTreeMap<String, Mask>>);

impl Mask {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let mut mask = Self::default();
        let mut rest = text;
        let parsed = text.len() <= MAX_LENGTH && mask.read_list(&mut rest, 0).is_some() && rest.is_empty();
        let refusal = || Error::bad_request(format!("Invalid field selection {text}")).reason("invalidParameter");
        parsed.then_some(mask).ok_or_else(refusal)
    }

    fn read_list(&mut self, rest: &mut &str, depth: usize) -> Option<()> {
        loop {
            self.read_selector(rest, depth)?;
            match rest.strip_prefix(',') {
                Some(tail) => *rest = tail,
                None => return Some(()),
            }
        }
    }

    fn read_selector(&mut self, rest: &mut &str, depth: usize) -> Option<()> {
        let (name, tail) = rest.split_at(rest.find([',', '/', '.', '(', ')']).unwrap_or(rest.len()));
        if name.trim().is_empty() || depth > MAX_DEPTH {
            return None;
        }
        let inner = Arc::make_mut(&mut self.0).entry(name.trim().to_owned()).or_default();
        *rest = tail;
        if let Some(tail) = tail.strip_prefix(['/', '.']) {
            *rest = tail;
            inner.read_selector(rest, depth + 1)?;
        } else if let Some(tail) = tail.strip_prefix('(') {
            *rest = tail;
            inner.read_list(rest, depth + 1)?;
            *rest = rest.strip_prefix(')')?;
        }
        Some(())
    }

    /// The mask of one member, if the member is kept.
    pub(super) fn member(&self, name: &str) -> Option<&Self> {
        if self.0.is_empty() { Some(self) } else { self.0.get(name).or_else(|| self.0.get("*")) }
    }

    pub(super) fn apply<'a>(&self, value: &'a Value) -> Cow<'a, Value> {
        let kept = |(name, value): (&String, _)| Some((name.clone(), self.member(name)?.apply(value).into_owned()));
        match value {
            _ if self.0.is_empty() => Cow::Borrowed(value),
            Value::Object(members) => Cow::Owned(Value::Object(members.iter().filter_map(kept).collect())),
            Value::Array(items) => Cow::Owned(items.iter().map(|item| self.apply(item).into_owned()).collect()),
            _ => Cow::Borrowed(value),
        }
    }
}
