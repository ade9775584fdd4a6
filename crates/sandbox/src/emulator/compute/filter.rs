//! The `filter` parameter of Compute's lists: comparisons or regular expressions, with `AND`, `OR` and parentheses.

use std::iter::Peekable;
use std::sync::LazyLock;
use std::vec::IntoIter;

use regex::Regex;
use serde_json::Value;

use super::links::name_of;
use crate::emulator::{Error, Json, Result};

const MAX_TOKENS: usize = 512;

static TOKEN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|'[^']*'|!=|<=|>=|[()=:<>]|[^\s()=:<>!"']+|\S"#).ok());

type Tokens<'a> = Peekable<IntoIter<&'a str>>;

pub(super) enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Compare { field: String, operator: String, value: String },
    Matches { field: String, pattern: Regex, wanted: bool },
}

impl Filter {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let tokens: Vec<&str> = TOKEN.iter().flat_map(|token| token.find_iter(text)).map(|one| one.as_str()).collect();
        let has = |operators: &[&str]| tokens.iter().any(|token| operators.contains(token));
        let sound = tokens.len() <= MAX_TOKENS && !(has(&["eq", "ne"]) && has(&["=", "!=", ":", "<", ">", "<=", ">="]));
        let mut tokens = tokens.into_iter().peekable();
        let filter = sound.then(|| Self::all(&mut tokens)).flatten().filter(|_| tokens.next().is_none());
        filter.ok_or_else(|| Error::invalid("filter", text, "Invalid list filter expression."))
    }

    /// Terms side by side must all hold. `OR` binds more tightly.
    fn all(tokens: &mut Tokens) -> Option<Self> {
        let mut terms = Vec::new();
        while tokens.peek().is_some_and(|token| *token != ")") {
            tokens.next_if(|token| *token == "AND" && !terms.is_empty());
            let mut choices = vec![Self::term(tokens)?];
            while tokens.next_if_eq(&"OR").is_some() {
                choices.push(Self::term(tokens)?);
            }
            terms.push(Self::Any(choices));
        }
        Some(Self::All(terms))
    }

    fn term(tokens: &mut Tokens) -> Option<Self> {
        let first = tokens.next()?;
        if first == "(" {
            return Self::all(tokens).filter(|_| tokens.next() == Some(")"));
        }
        let (field, operator, value) = (first.to_owned(), tokens.next()?, tokens.next()?);
        let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        let value = quoted.unwrap_or(value).replace("\\\"", "\"");
        match operator {
            "eq" | "ne" => Some(Self::Matches {
                field,
                pattern: Regex::new(&format!("^(?:{value})$")).ok()?,
                wanted: operator == "eq",
            }),
            "=" | "!=" | ":" | "<" | ">" | "<=" | ">=" => {
                Some(Self::Compare { field, operator: operator.into(), value })
            }
            _ => None,
        }
    }

    /// The last path segment that the field `name` must have in whatever passes, where the filter makes that plain.
    pub(super) fn required_ending(&self, name: &str) -> Option<String> {
        let ending = match self {
            Self::All(terms) => return terms.iter().find_map(|term| term.required_ending(name)),
            Self::Any(choices) if choices.len() == 1 => return choices.first()?.required_ending(name),
            Self::Compare { field, operator, value } if field == name && operator == "=" => value.clone(),
            Self::Matches { field, pattern, wanted: true } if field == name && !pattern.as_str().contains('|') => {
                pattern.as_str().strip_prefix("^(?:")?.strip_suffix(")$")?.replace("\\-", "-")
            }
            _ => return None,
        };
        let ending = name_of(&ending);
        ending.chars().all(|c| c.is_ascii_alphanumeric() || c == '-').then(|| ending.to_owned())
    }

    pub(super) fn accepts(&self, resource: &Value) -> bool {
        let read = |field: &str| match resource.at(field) {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        match self {
            Self::All(terms) => terms.iter().all(|term| term.accepts(resource)),
            Self::Any(choices) => choices.iter().any(|choice| choice.accepts(resource)),
            Self::Matches { field, pattern, wanted } => pattern.is_match(&read(field)) == *wanted,
            Self::Compare { field, operator, value } => compare(&read(field), operator, value),
        }
    }
}

fn compare(found: &str, operator: &str, value: &str) -> bool {
    let equal = value.strip_suffix('*').map_or(found == value, |start| !found.is_empty() && found.starts_with(start));
    let order = match (found.parse::<i128>(), value.parse::<i128>()) {
        (Ok(found), Ok(value)) => found.cmp(&value),
        _ => found.cmp(value),
    };
    match operator {
        "=" => equal,
        "!=" => !equal,
        ":" => equal || found.contains(value),
        "<" => order.is_lt(),
        ">" => order.is_gt(),
        "<=" => order.is_le(),
        _ => order.is_ge(),
    }
}
