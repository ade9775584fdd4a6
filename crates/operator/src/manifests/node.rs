//! A value with its lines, and with maps as kubectl reads them.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Spanned, Tagged};
use slicekeeper_api::Step;

use super::Unreadable;
use super::documents::Document;

pub(super) struct Node {
    pub line: usize,
    pub content: Content,
    /// Where it is written in its document, in bytes.
    span: (u32, u32),
    /// Whether a tag makes it text, as any does but those of the other scalars.
    is_text: bool,
}

pub(super) enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(BTreeMap<String, Field>),
    /// A map with a key that makes no sense, and that key's line. `place_in` refuses it.
    Invalid(usize, &'static str),
}

pub(super) struct Field {
    /// The line of the key.
    line: usize,
    /// The line of an earlier key of the same name, whose value this one replaces.
    replaces: Option<usize>,
    value: Node,
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value: Tagged(content, tag), defined, .. } = Spanned::deserialize(deserializer)?;
        let span = defined.span().byte_offset().zip(defined.span().byte_len()).unwrap_or_default();
        let is_text = tag.is_some_and(|tag| {
            !matches!(tag.strip_prefix("tag:yaml.org,2002:"), Some("bool" | "float" | "int" | "null"))
        });
        Ok(Self { line: defined.line() as usize, content, span: (span.0 as u32, span.1 as u32), is_text })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! scalars {
    ($($visit:ident: $type:ty $(as $json:ty)?),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Content, E> {
            Ok(Content::Scalar(Value::from(value $(as $json)?)))
        }
    )*};
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    scalars!(visit_bool: bool, visit_str: &str, visit_i64: i64, visit_u64: u64, visit_f64: f64);
    scalars!(visit_i128: i128 as f64, visit_u128: u128 as f64);

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Content, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>()?;
        Ok(map_of(entries))
    }
}

/// In kubectl, unlike in YAML's specification, a merge key (`<<`) replaces the fields above it.
fn map_of(entries: Vec<(Node, Node)>) -> Content {
    let (mut fields, mut written) = (BTreeMap::new(), HashMap::new());
    for (Node { line, content, .. }, value) in entries {
        let name = match content {
            Content::Scalar(Value::String(name)) => name,
            Content::Scalar(other) => other.to_string(),
            _ => return Content::Invalid(line, "a key must be text: if this is a template, render it first"),
        };
        if name != "<<" {
            fields.insert(name.clone(), Field { line, replaces: written.insert(name, line), value });
            continue;
        }
        let sources = if let Content::List(sources) = value.content { sources } else { vec![value] };
        for source in sources.into_iter().rev() {
            let Content::Map(merged) = source.content else {
                return Content::Invalid(line, "<< merges maps: give it a map, or a list of maps");
            };
            fields.extend(merged);
        }
    }
    Content::Map(fields)
}

/// The few unquoted words that kubectl reads otherwise than serde-saphyr: `oN` and `12e4567` are text, and `09` is 9.
fn kubectl_reading(value: &Value, word: &str) -> Option<Value> {
    let number = || word.replace('_', "").parse::<f64>().ok().filter(|_| !word.starts_with('_'));
    let is_mixed_case = || word.chars().skip(1).any(char::is_uppercase) && word.contains(char::is_lowercase);
    match value {
        Value::Bool(_) if is_mixed_case() => Some(word.into()),
        Value::String(_) => number().map(|number| if number.is_finite() { number.into() } else { word.into() }),
        _ => None,
    }
}

impl Node {
    /// Counts lines from the start of the file, and corrects the words that kubectl reads otherwise.
    pub(super) fn place_in(&mut self, document: &Document<'_>) -> Result<(), Unreadable> {
        self.line += document.lines_before;
        match &mut self.content {
            Content::Scalar(value) => {
                let (start, length) = (self.span.0 as usize, self.span.1 as usize);
                let word = document.text.get(start..start + length).unwrap_or_default();
                let read =
                    if self.is_text { (!value.is_string()).then(|| word.into()) } else { kubectl_reading(value, word) };
                *value = read.unwrap_or_else(|| value.take());
                Ok(())
            }
            Content::List(items) => items.iter_mut().try_for_each(|item| item.place_in(document)),
            Content::Map(fields) => fields.values_mut().try_for_each(|field| {
                field.line += document.lines_before;
                field.replaces = field.replaces.map(|line| line + document.lines_before);
                field.value.place_in(document)
            }),
            Content::Invalid(line, message) => Err(Unreadable::at(document.lines_before + *line, *message)),
        }
    }

    fn field(&self, name: &str) -> Option<&Field> {
        let Content::Map(fields) = &self.content else { return None };
        fields.get(name)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Self> {
        self.field(name).map(|field| &field.value)
    }

    /// The field `name`, if it is text.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        let Content::Scalar(value) = &self.get(name)?.content else { return None };
        value.as_str()
    }

    pub(super) fn items(&self) -> Option<&[Self]> {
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
            Content::Scalar(_) | Content::Invalid(..) => None,
            Content::List(items) => {
                items.iter().enumerate().find_map(|(index, item)| Some((Step::Index(index), item.repeated_key()?)))
            }
            Content::Map(fields) => fields.iter().find_map(|(name, field)| {
                let found = field.replaces.map(|line| (Vec::new(), line)).or_else(|| field.value.repeated_key())?;
                Some((Step::Field(name.clone()), found))
            }),
        }?;
        path.insert(0, step);
        Some((path, line))
    }

    pub(super) fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::Invalid(..) => Value::Null,
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(fields) => fields.iter().map(|(name, field)| (name, field.value.to_json())).collect(),
        }
    }
}
