//! A call to one of the APIs.

use axum::http::Method;
use serde_json::Value;

use super::{Error, Result};

/// A parsed call.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// The prefix that it came by, such as `/v2alpha1/`.
    pub prefix: &'static str,
    /// The decoded path after the prefix. It holds the project's id even where the caller gave the number.
    pub path: String,
    pub query: Vec<(String, String)>,
    /// The body without its nulls; an empty object where none was sent.
    pub body: Value,
}

impl Request {
    /// The path's segments, to match on. A custom verb stays with the last one: `pool:setSize`.
    pub fn segments(&self) -> Vec<&str> {
        self.path.split('/').collect()
    }

    /// The project's id.
    pub fn project(&self) -> &str {
        self.path.split('/').nth(1).unwrap_or_default()
    }

    /// Every value of a query parameter.
    pub fn params<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.query.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// A query parameter, unless it is absent or empty.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params(name).find(|value| !value.is_empty())
    }

    /// Whether a query parameter is true. Python clients write `True`.
    pub fn flag(&self, name: &str) -> bool {
        self.param(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A query parameter that holds a count.
    pub fn count(&self, name: &str) -> Result<Option<u32>> {
        let parse = |text: &str| text.parse().map_err(|_| Error::invalid(name, text, "Must be a non-negative integer"));
        self.param(name).map(parse).transpose()
    }

    /// The 404 for a call that no route takes.
    pub fn unserved(&self) -> Error {
        Error::no_such_method(&self.method, &format!("{}{}", self.prefix, self.path))
    }
}
