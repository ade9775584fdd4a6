//! Parses a document into a tree that remembers its lines. Aliases share their nodes, so that one
//! which would expand to gigabytes is measured, and refused, without being built.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde_json::Value;
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput, Tag};
use slicekeeper_api::Step;

use super::documents::Document;
use super::{Unreadable, limits, scalar};

pub(super) struct Node {
    pub line: usize,
    pub content: Content,
    /// About the size as JSON.
    pub bytes: usize,
    depth: usize,
}

pub(super) enum Content {
    Scalar(Value),
    List(Vec<Rc<Node>>),
    Map(BTreeMap<Rc<str>, Field>),
}

#[derive(Clone)]
pub(super) struct Field {
    /// The line of the key.
    line: usize,
    /// The line of an earlier key of the same name, whose value this one replaces.
    replaces: Option<usize>,
    value: Rc<Node>,
}

/// What is left of a file's limits.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub values: usize,
    pub alias_bytes: usize,
}

/// The root of each value in `document`. One that is refused takes nothing from `budget`.
pub(super) fn parse(document: &Document<'_>, budget: &mut Budget) -> Result<Vec<Rc<Node>>, Unreadable> {
    let mut builder = Builder {
        events: Parser::new_from_str(document.text),
        lines_before: document.lines_before,
        anchors: HashMap::new(),
        budget: *budget,
    };
    let roots = builder.siblings(0)?;
    *budget = builder.budget;
    Ok(roots)
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    anchors: HashMap<usize, Rc<Node>>,
    budget: Budget,
}

impl Builder<'_> {
    /// The nodes up to the end of the enclosing map, list or stream. Keys and values alternate in a map.
    fn siblings(&mut self, depth: usize) -> Result<Vec<Rc<Node>>, Unreadable> {
        let mut nodes = Vec::new();
        while let Some(event) = self.events.next() {
            let (event, span) = event.map_err(|error| {
                let line = self.lines_before + error.marker().line();
                match error.kind() {
                    // The parser looks ahead through brackets, and meets its own limit first.
                    ErrorKind::RecursionLimitExceeded => too_deep(line),
                    _ => Unreadable::at(line, format!("not valid YAML: {}", error.info())),
                }
            })?;
            let line = self.lines_before + span.start.line();
            let node = match &event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                Event::SequenceStart { .. } | Event::MappingStart { .. } if depth == limits::DEPTH => {
                    return Err(too_deep(line));
                }
                Event::SequenceStart { .. } => Node::new(line, Content::List(self.siblings(depth + 1)?)),
                Event::MappingStart { .. } => Node::new(line, Content::Map(fields(&self.siblings(depth + 1)?)?)),
                Event::Scalar { value, style, tag, .. } => {
                    Node::new(line, Content::Scalar(resolve(value, *style, tag.as_deref())))
                }
                Event::Alias { anchor_id, .. } => self.alias(*anchor_id, line, depth)?,
                _ => continue,
            };
            if let Some(anchor) = event.anchor_id() {
                self.anchors.insert(anchor, Rc::clone(&node));
            }
            self.budget.values = self.budget.values.checked_sub(1).ok_or_else(|| {
                Unreadable::at(line, format!("holds more than {} keys and values: split the file", limits::VALUES))
            })?;
            nodes.push(node);
        }
        Ok(nodes)
    }

    fn alias(&mut self, anchor: usize, line: usize, depth: usize) -> Result<Rc<Node>, Unreadable> {
        let node = self.anchors.get(&anchor).ok_or(Unreadable::at(line, "an alias refers to itself: remove it"))?;
        if depth + node.depth > limits::DEPTH {
            return Err(too_deep(line));
        }
        self.budget.alias_bytes = self.budget.alias_bytes.checked_sub(node.bytes).ok_or_else(|| {
            let most = limits::ALIAS_BYTES / limits::MIB;
            Unreadable::at(line, format!("aliases expand to more than {most} MiB: use fewer, or split the file"))
        })?;
        Ok(Rc::clone(node))
    }
}

fn too_deep(line: usize) -> Unreadable {
    Unreadable::at(line, format!("is nested more than {} levels deep: check the brackets", limits::DEPTH))
}

fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    let is_text = match tag {
        Some(tag) => !matches!(tag.core_suffix(), Some("bool" | "float" | "int" | "null")),
        None => !matches!(style, ScalarStyle::Plain { .. }),
    };
    if is_text { text.into() } else { scalar::resolve(text) }
}

/// Pairs keys with values. As in kubectl, a merge key (`<<`) replaces the fields above it and is
/// replaced by those below it, and the first of several merged maps wins.
fn fields(nodes: &[Rc<Node>]) -> Result<BTreeMap<Rc<str>, Field>, Unreadable> {
    let mut fields = BTreeMap::new();
    let mut written = HashMap::new();
    for [key, value] in nodes.as_chunks().0 {
        let name: Rc<str> = match &key.content {
            Content::Scalar(Value::String(name)) => name.as_str().into(),
            Content::Scalar(other) => other.to_string().into(),
            _ => return Err(Unreadable::at(key.line, "a key must be text: if this is a template, render it first")),
        };
        if &*name != "<<" {
            let replaces = written.insert(Rc::clone(&name), key.line);
            fields.insert(name, Field { line: key.line, replaces, value: Rc::clone(value) });
            continue;
        }
        for source in value.items().unwrap_or(std::slice::from_ref(value)).iter().rev() {
            let Content::Map(merged) = &source.content else {
                return Err(Unreadable::at(key.line, "<< merges maps: give it a map, or a list of maps"));
            };
            fields.extend(merged.clone());
        }
    }
    Ok(fields)
}

impl Node {
    fn new(line: usize, content: Content) -> Rc<Self> {
        const PUNCTUATION: usize = 4;
        let grow = |(bytes, depth): (usize, usize), key: usize, child: &Self| {
            (bytes + key + child.bytes, depth.max(child.depth + 1))
        };
        let (bytes, depth) = match &content {
            Content::Scalar(value) => (value.as_str().map_or(0, str::len), 0),
            Content::List(items) => items.iter().fold((0, 1), |size, item| grow(size, 0, item)),
            Content::Map(fields) => {
                fields.iter().fold((0, 1), |size, (key, field)| grow(size, key.len(), &field.value))
            }
        };
        Rc::new(Self { line, content, bytes: bytes + PUNCTUATION, depth })
    }

    fn field(&self, name: &str) -> Option<&Field> {
        let Content::Map(fields) = &self.content else { return None };
        fields.get(name)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Self> {
        self.field(name).map(|field| &*field.value)
    }

    /// The field `name`, if it is text.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        let Content::Scalar(value) = &self.get(name)?.content else { return None };
        value.as_str()
    }

    pub(super) fn items(&self) -> Option<&[Rc<Self>]> {
        let Content::List(items) = &self.content else { return None };
        Some(items)
    }

    /// The line of the value at `path`, or of the nearest parent that was written.
    pub(super) fn line_of(&self, path: &[Step]) -> usize {
        let steps = path.iter().scan(self, |node, step| {
            let (line, child) = match step {
                Step::Field(name) => node.field(name).map(|field| (field.line, &field.value))?,
                Step::Index(index) => node.items()?.get(*index).map(|item| (item.line, item))?,
            };
            *node = child;
            Some(line)
        });
        steps.last().unwrap_or(self.line)
    }

    /// The first key that is written twice in one map: its path, and the line of the earlier one.
    pub(super) fn repeated_key(&self) -> Option<(Vec<Step>, usize)> {
        let (step, (mut path, line)) = match &self.content {
            Content::Scalar(_) => None,
            Content::List(items) => {
                items.iter().enumerate().find_map(|(index, item)| Some((Step::Index(index), item.repeated_key()?)))
            }
            Content::Map(fields) => fields.iter().find_map(|(name, field)| {
                let found = field.replaces.map(|line| (Vec::new(), line)).or_else(|| field.value.repeated_key())?;
                Some((Step::Field(name.to_string()), found))
            }),
        }?;
        path.insert(0, step);
        Some((path, line))
    }

    pub(super) fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(|item| item.to_json()).collect(),
            Content::Map(fields) => fields.iter().map(|(name, field)| (&**name, field.value.to_json())).collect(),
        }
    }
}
