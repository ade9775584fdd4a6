//! What a call answers with, and the paging of lists.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::fields::Mask;
use super::store::{Document, Entry};
use super::{Error, Json, Render, Request, Result, Service, Settings, Store};

/// A successful answer.
pub enum Reply {
    Json(Value),
    Page(Page),
    /// A long poll: the call is made again at `until`, or answered with `meanwhile` if that takes too long.
    NotYet {
        until: Timestamp,
        meanwhile: Value,
    },
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        Self::Json(value)
    }
}

impl From<Page> for Reply {
    fn from(page: Page) -> Self {
        Self::Page(page)
    }
}

impl Reply {
    pub(super) fn text(&self, mask: &Mask) -> String {
        match self {
            Self::Json(value) | Self::NotYet { meanwhile: value, .. } => mask.apply(value).to_string(),
            Self::Page(page) => page.text(mask),
        }
    }
}

/// One page of a list. As at Google, an empty list has no member for its items.
pub struct Page {
    key: &'static str,
    envelope: Value,
    /// The items, by the collection that they come from.
    runs: Vec<(String, Vec<Arc<dyn Document>>)>,
    aggregated: bool,
}

impl Page {
    /// A list that is not paged.
    pub fn whole(key: &'static str, items: impl IntoIterator<Item = Value>) -> Self {
        let items = items.into_iter().map(|item| Entry::new(item) as Arc<dyn Document>).collect();
        Self { key, envelope: json!({}), runs: vec![(String::new(), items)], aggregated: false }
    }

    /// The page that `request` asks for, of those resources in `collections` (which are in order) that `keep` accepts.
    pub fn of<T: Render>(
        key: &'static str,
        store: &Store<T>,
        collections: &[&str],
        (request, settings): (&Request, &Settings),
        keep: impl Fn(&T) -> bool,
    ) -> Result<Self> {
        let mut room = page_size(request, settings)?;
        let position = position(request)?;
        let (first, after) = position.rsplit_once('/').unwrap_or_default();
        let mut page = Self { key, envelope: json!({}), runs: Vec::new(), aggregated: false };
        let mut last = ("", "");
        for &collection in collections.iter().filter(|collection| **collection >= first) {
            let mut items: Vec<Arc<dyn Document>> = Vec::new();
            let entries = store.entries_after(collection, if collection == first { after } else { "" });
            let mut entries = entries.filter(|(_, entry)| keep(&entry.resource));
            for (name, entry) in entries.by_ref().take(room) {
                items.push(entry.clone());
                last = (collection, name);
            }
            room -= items.len();
            let more = entries.next().is_some();
            if !(more && items.is_empty()) {
                page.runs.push((collection.to_owned(), items));
            }
            if more {
                return Ok(page.with("nextPageToken", token(&format!("{}/{}", last.0, last.1))));
            }
        }
        Ok(page)
    }

    /// The page that `request` asks for, of items that are rendered only if they are on it.
    pub fn sliced<T>(
        key: &'static str,
        items: impl IntoIterator<Item = T>,
        (request, settings): (&Request, &Settings),
        render: impl Fn(T) -> Value,
    ) -> Result<Self> {
        let size = page_size(request, settings)?;
        let position = position(request)?;
        let start: usize = if position.is_empty() { 0 } else { position.parse().map_err(|_| bad_token(request))? };
        let mut items = items.into_iter().skip(start);
        let page = Self::whole(key, items.by_ref().take(size).map(render));
        Ok(match items.next() {
            Some(_) => page.with("nextPageToken", token(&(start + size).to_string())),
            None => page,
        })
    }

    /// Adds a member beside the items.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.envelope.set(key, value);
        self
    }

    /// Groups the items by zone or region, as Compute's aggregated lists do.
    pub(super) fn aggregated(self) -> Self {
        Self { aggregated: true, ..self }
    }

    /// The list as it was before anything was in it.
    pub(super) fn emptied(mut self) -> Self {
        self.runs.clear();
        self.envelope.unset("nextPageToken");
        self
    }

    /// The page with items left out: all of those in the last zone where the list can say that it is unreachable,
    /// and otherwise the second half.
    pub(super) fn halved(mut self, service: Service) -> Self {
        let Some((collection, items)) = self.runs.iter_mut().rfind(|(_, items)| !items.is_empty()) else { return self };
        let (scope, kind) = scope_and_kind(collection);
        let (key, place) = match service {
            // The one aggregated list with no `unreachables`.
            _ if self.aggregated && kind == "instanceTemplates" => {
                self.envelope.set("warning", json!({"code": "UNREACHABLE", "message": format!("{scope} is away")}));
                items.clear();
                return self;
            }
            _ if self.aggregated => ("unreachables", scope),
            Service::Tpu => ("unreachable", scope.trim_start_matches("locations/")),
            _ => {
                items.truncate(items.len() / 2);
                return self;
            }
        };
        self.envelope.set(key, json!([place]));
        items.clear();
        self
    }

    pub(super) fn text(&self, mask: &Mask) -> String {
        let mut members = members_of(&mask.apply(&self.envelope));
        let items = mask.member(self.key).and_then(|mask| {
            if self.aggregated {
                let scopes = self.runs.iter().filter_map(|(collection, items)| self.scope(collection, items, mask));
                Some(object(&scopes.collect::<Vec<_>>()))
            } else {
                array(self.runs.iter().flat_map(|(_, items)| items), mask)
            }
        });
        members.extend(items.map(|items| format!("\"{}\":{items}", self.key)));
        object(&members)
    }

    /// One member of an aggregated list's items.
    fn scope(&self, collection: &str, items: &[Arc<dyn Document>], mask: &Mask) -> Option<String> {
        let (scope, kind) = scope_and_kind(collection);
        let mask = mask.member(scope)?;
        let content = if items.is_empty() {
            let (code, message) = if self.envelope.items("unreachables").contains(&json!(scope)) {
                ("UNREACHABLE", format!("The scope '{scope}' is unreachable."))
            } else {
                ("NO_RESULTS_ON_PAGE", format!("There are no results for scope '{scope}' on this page."))
            };
            let warning = json!({"code": code, "message": message, "data": [{"key": "scope", "value": scope}]});
            mask.apply(&json!({"warning": warning})).to_string()
        } else {
            let items = mask.member(kind).and_then(|mask| array(items.iter(), mask));
            object(items.map(|items| format!("{}:{items}", json!(kind))).as_slice())
        };
        Some(format!("{}:{content}", json!(scope)))
    }
}

/// `zones/Z` and `reservations`, from `projects/P/zones/Z/reservations`.
fn scope_and_kind(collection: &str) -> (&str, &str) {
    collection.splitn(3, '/').nth(2).and_then(|rest| rest.rsplit_once('/')).unwrap_or_default()
}

fn members_of(value: &Value) -> Vec<String> {
    value.as_object().into_iter().flatten().map(|(key, value)| format!("{}:{value}", json!(key))).collect()
}

fn object(members: &[String]) -> String {
    format!("{{{}}}", members.join(","))
}

fn array<'a>(items: impl Iterator<Item = &'a Arc<dyn Document>>, mask: &Mask) -> Option<String> {
    let texts: Vec<_> = items.map(|item| item.text(mask)).collect();
    (!texts.is_empty()).then(|| format!("[{}]", texts.join(",")))
}

fn page_size(request: &Request, settings: &Settings) -> Result<usize> {
    let asked = match request.count("maxResults")? {
        Some(asked @ 501..) => return Err(Error::invalid("maxResults", asked, "Must be less than or equal to 500")),
        None => request.count("pageSize")?,
        asked => asked,
    };
    let asked = asked.filter(|asked| *asked > 0).map_or(usize::MAX, |asked| asked as usize);
    Ok(asked.min(settings.page_size).max(1))
}

/// Like Google's, a token holds characters that a client has to escape.
fn token(position: &str) -> String {
    format!("Cg+{position}==")
}

fn position(request: &Request) -> Result<&str> {
    let Some(token) = request.param("pageToken") else { return Ok("") };
    token.strip_prefix("Cg+").and_then(|rest| rest.strip_suffix("==")).ok_or_else(|| bad_token(request))
}

fn bad_token(request: &Request) -> Error {
    Error::invalid("pageToken", request.param("pageToken").unwrap_or_default(), "Supplied restart token is invalid.")
}
