//! Reads what it can of a status. A status is only a report, so one that another program or a
//! later release wrote must not make its object unreadable.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

/// Reads an object, leaving out each field that `read` cannot make sense of.
pub(crate) fn fields<'de, D: Deserializer<'de>, T: Default>(
    deserializer: D,
    read: impl Fn(&Value) -> serde_json::Result<T>,
) -> Result<T, D::Error> {
    let mut object = Value::deserialize(deserializer)?;
    Ok(read(&object).unwrap_or_else(|_| {
        if let Some(fields) = object.as_object_mut() {
            fields.retain(|name, value| read(&json!({ name: value })).is_ok());
        }
        read(&object).unwrap_or_default()
    }))
}

/// Reads a list, leaving out each item that cannot be read.
pub(crate) fn items<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = Vec::<Value>::deserialize(deserializer)?;
    Ok(items.into_iter().filter_map(|item| T::deserialize(item).ok()).collect())
}
