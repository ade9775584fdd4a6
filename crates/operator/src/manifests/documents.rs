//! Cuts a file into documents before any is parsed, so that a syntax error stays within its own.

use serde::de::IgnoredAny;

use super::limits;

pub(super) struct Document<'a> {
    pub text: &'a str,
    /// The lines of the file that come before it.
    pub lines_before: usize,
}

/// Stops one document past the limit.
pub(super) fn split(text: &str) -> Vec<Document<'_>> {
    let cuts = json_ends(text).unwrap_or_else(|| markers(text));
    let (mut start, mut lines) = (0, 0);
    let documents = cuts.into_iter().chain([text.len()]).filter_map(|end| {
        let document = Document { text: text.get(start..end)?, lines_before: lines };
        (start, lines) = (end, lines + document.text.matches('\n').count());
        Some(document).filter(|document| !document.text.trim().is_empty())
    });
    documents.collect()
}

/// Where each value ends, if the text is a stream of JSON values such as `jq` prints.
fn json_ends(text: &str) -> Option<Vec<usize>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut ends = Vec::new();
    while ends.len() <= limits::DOCUMENTS {
        match values.next() {
            Some(Ok(_)) => ends.push(values.byte_offset()),
            Some(Err(_)) => return None,
            None => break,
        }
    }
    Some(ends)
}

/// Where each `---` line starts. YAML allows no such line inside a value.
fn markers(text: &str) -> Vec<usize> {
    let (mut offset, mut after_directive) = (0, false);
    let starts = text.split_inclusive('\n').filter_map(|line| {
        let is_marker =
            line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        // A `%YAML` directive belongs to the document after it.
        let start = (is_marker && !after_directive).then_some(offset);
        (offset, after_directive) = (offset + line.len(), line.starts_with('%'));
        start
    });
    starts.take(limits::DOCUMENTS + 1).collect()
}
