//! The syntax of names and labels, which Google's APIs share.

use serde_json::Value;

use super::{Error, Result};

const MAX_LABELS: usize = 64;

/// Whether `name` is an RFC 1035 label of at most `longest` characters.
pub(super) fn is_name(name: &str, longest: usize) -> bool {
    name.len() <= longest
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Checks the resource labels in `field`.
pub(super) fn require_labels(labels: &Value, field: &str) -> Result<()> {
    let Some(labels) = labels.as_object() else { return Ok(()) };
    if labels.len() > MAX_LABELS {
        return Err(Error::bad_request(format!("Invalid field '{field}': at most {MAX_LABELS} labels are allowed.")));
    }
    let allowed = |c: char| (c.is_alphanumeric() && !c.is_uppercase()) || "-_".contains(c);
    let fits = |text: &str| text.chars().count() <= 63 && text.chars().all(allowed);
    let sound = |key: &str, value: &Value| {
        key.starts_with(char::is_alphabetic) && fits(key) && value.as_str().is_some_and(fits)
    };
    match labels.iter().find(|(key, value)| !sound(key, value)) {
        Some((key, value)) => Err(Error::bad_request(format!(
            "Invalid field '{field}': \"{key}\": {value}. A label holds at most 63 lowercase letters, digits, \
             underscores and dashes, and its key starts with a letter."
        ))),
        None => Ok(()),
    }
}
