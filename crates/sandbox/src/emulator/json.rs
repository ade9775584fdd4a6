//! Reading and changing Google's JSON by dotted paths, without panicking on any shape.

use serde_json::{Map, Value};

/// Access by a dotted path such as `scheduling.provisioningModel`.
pub trait Json {
    /// The value there, or null.
    fn at(&self, path: &str) -> &Value;
    /// Puts a value there, making objects on the way.
    fn set(&mut self, path: &str, value: impl Into<Value>);
    /// Takes the value away.
    fn unset(&mut self, path: &str) -> Option<Value>;

    fn has(&self, path: &str) -> bool {
        !self.at(path).is_null()
    }

    /// The string there, or an empty one.
    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    /// The count there, which Google accepts as a number or as a string.
    fn count(&self, path: &str) -> Option<u32> {
        match self.at(path) {
            Value::String(text) => text.parse().ok(),
            other => other.as_u64()?.try_into().ok(),
        }
    }

    fn is_true(&self, path: &str) -> bool {
        self.at(path).as_bool() == Some(true)
    }

    /// The array there, or an empty one.
    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    /// Sets a value unless there is one.
    fn fill(&mut self, path: &str, value: impl Into<Value>) {
        if !self.has(path) {
            self.set(path, value);
        }
    }

    /// Sets a value if one is given.
    fn set_some(&mut self, path: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.set(path, value);
        }
    }

    /// Changes each element of the array there.
    fn each(&mut self, path: &str, mut change: impl FnMut(usize, &mut Value)) {
        if let Some(Value::Array(mut items)) = self.unset(path) {
            items.iter_mut().enumerate().for_each(|(index, item)| change(index, item));
            self.set(path, items);
        }
    }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        path.split('.').try_fold(self, |value, key| value.get(key)).unwrap_or(&Value::Null)
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        *path.split('.').fold(self, member) = value.into();
    }

    fn unset(&mut self, path: &str) -> Option<Value> {
        match path.split_once('.') {
            Some((key, rest)) => self.get_mut(key)?.unset(rest),
            None => self.as_object_mut()?.remove(path),
        }
    }
}

/// The member `key`, which is added if need be, as is the object around it.
fn member<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = Value::Object(Map::new());
    }
    &mut value[key]
}

/// Applies a JSON merge patch (RFC 7386).
pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else { return target.clone_from(patch) };
    if !target.is_object() {
        *target = Value::Object(Map::new());
    }
    for (key, change) in changes {
        match target.as_object_mut() {
            Some(members) if change.is_null() => drop(members.remove(key)),
            _ => merge(member(target, key), change),
        }
    }
}

/// Drops every null, as Google's parser does.
pub(super) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => members.retain(|_, member| {
            drop_nulls(member);
            !member.is_null()
        }),
        Value::Array(items) => items.retain_mut(|item| {
            drop_nulls(item);
            !item.is_null()
        }),
        _ => {}
    }
}

/// Drops false, zero, empty and unspecified members, as GKE and Cloud TPU do. Users' maps keep all their entries.
pub(super) fn drop_defaults(value: &mut Value) {
    const MAPS: [&str; 3] = ["labels", "metadata", "resourceLabels"];
    match value {
        Value::Object(members) => members.retain(|key, member| match member {
            Value::Object(entries) if MAPS.contains(&key.as_str()) => !entries.is_empty(),
            Value::Null | Value::Bool(false) => false,
            Value::Number(number) => number.as_u64() != Some(0),
            Value::String(text) => !text.is_empty() && !text.ends_with("UNSPECIFIED"),
            Value::Array(items) if items.is_empty() => false,
            _ => {
                drop_defaults(member);
                true
            }
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_defaults),
        _ => {}
    }
}
