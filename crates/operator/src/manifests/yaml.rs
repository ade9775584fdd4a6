//! Has serde-saphyr parse a document within the file's limits, and words its errors.

use std::cell::Cell;
use std::rc::Rc;

use serde_saphyr::budget::{BudgetBreach, BudgetReport};
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, MergeKeyPolicy, MessageFormatter, NonFiniteFloatPolicy, Options,
    UserMessageFormatter,
};

use super::documents::Document;
use super::node::Node;
use super::{Unreadable, limits};

/// What is left of a file's limits.
pub(super) struct Budget {
    pub values: usize,
    pub alias_bytes: usize,
}

/// The root of each value in `document`.
pub(super) fn parse(document: &Document<'_>, budget: &mut Budget) -> Result<Vec<Node>, Unreadable> {
    let report = Rc::new(Cell::new(BudgetReport::default()));
    let sink = Rc::clone(&report);
    let options = options(document, budget).with_budget_report(move |used| sink.set(used));
    let parsed = serde_saphyr::from_multiple_with_options::<Node>(document.text, options);
    let used = report.take();
    // Aliases count even in a document that is refused, or a file of alias bombs would take hours.
    if parsed.is_ok() || used.aliases > 0 {
        budget.values = budget.values.saturating_sub(used.nodes);
    }
    // serde-saphyr has no untyped value for a tagged date. To kubectl it is text.
    if let Err(Error::TaggedScalarCannotDeserializeIntoString { .. }) = parsed.as_ref().map_err(Error::original_error)
        && document.text.contains("!!timestamp")
    {
        return parse(&Document { text: &document.text.replace("!!timestamp", "!!str"), ..*document }, budget);
    }
    let mut roots = parsed.map_err(|error| Unreadable {
        line: Some(document.lines_before + error.location().map_or(1, |at| at.line() as usize)),
        message: explain(error.original_error(), document),
    })?;
    budget.alias_bytes = budget.alias_bytes.saturating_sub(used.total_scalar_bytes.saturating_sub(document.text.len()));
    roots.iter_mut().try_for_each(|root| root.place_in(document))?;
    Ok(roots)
}

fn options(document: &Document<'_>, budget: &Budget) -> Options {
    // A value is at most two events: its start and its end.
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: limits::DEPTH,
            max_nodes: budget.values,
            max_total_scalar_bytes: document.text.len() + budget.alias_bytes,
            max_recorded_anchor_events: 2 * limits::VALUES,
            // The limits above bound these.
            max_events: usize::MAX,
            max_documents: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 2 * limits::ALIAS_VALUES },
        // `Node` deals with these two.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        // kubectl reads YAML 1.1: `010` is 8, and `no` is false even as a key.
        legacy_octal_numbers: true,
        no_schema: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
        emit_comments: false,
        with_snippet: false,
    }
}

fn explain(error: &Error, document: &Document<'_>) -> String {
    let too_deep = || format!("is nested more than {} levels deep: check the brackets", limits::DEPTH);
    match error {
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        // The parser looks ahead through brackets, and meets its own limit first.
        Error::ExternalMessage { source, .. } if is_recursion_limit(source) => too_deep(),
        Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => {
            format!("holds more than {} keys and values: split the file", limits::VALUES)
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            let (size, values) = (limits::ALIAS_BYTES / limits::MIB, limits::ALIAS_VALUES);
            format!("aliases expand to more than {size} MiB or {values} values: use fewer, or split the file")
        }
        Error::RecursiveReferencesRequireWeakTypes { .. } => "an alias refers to itself: remove it".into(),
        Error::TaggedScalarCannotDeserializeIntoString { .. } => "this tag is not supported: remove it".into(),
        Error::UnknownAnchor { .. } => "not valid YAML: an alias has no anchor above it in its document".into(),
        _ => {
            let hint = if document.text.contains("{{") { ": if this is a template, render it first" } else { "" };
            format!("not valid YAML: {}{hint}", UserMessageFormatter.format_message(error))
        }
    }
}

fn is_recursion_limit(source: &ExternalMessageSource) -> bool {
    matches!(source, ExternalMessageSource::Parser(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded))
}
