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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cause, ConditionType, TpuSliceStatus};

    #[test]
    fn a_status_from_a_later_release_keeps_all_that_can_be_read() {
        let condition = |type_| json!({"type": type_, "status": "True", "reason": "R", "lastTransitionTime": "2027-01-01T00:00:00Z"});
        let status: TpuSliceStatus = serde_json::from_value(json!({
            "observedGeneration": 4,
            "phase": "Hibernating",
            "pending": {"cause": "SolarFlare", "message": "wait"},
            "conditions": [condition("Blessed"), condition("Ready")],
            "slices": "two",
            "replicas": 2,
            "novelty": true,
        }))
        .unwrap();
        assert_eq!((status.summary.observed_generation, status.summary.phase, status.replicas), (4, None, 2));
        assert!(status.summary.is_true(ConditionType::Ready));
        assert_eq!(status.summary.pending.unwrap().cause, Cause::Unknown);
    }
}
