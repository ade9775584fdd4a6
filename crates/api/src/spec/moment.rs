//! A point in time that is given either by the calendar or from when a request is sent.

use std::borrow::Cow;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::Duration;
use crate::schema::{cel, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Moment {
    At(Timestamp),
    After(Duration),
}

impl JsonSchema for Moment {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Moment".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let mut schema = json_schema!({"type": "string", "minLength": 1, "maxLength": 64});
        // The conversion fails on a date that the pattern admits and the calendar lacks.
        let is_time = format!("self.matches(r'^{}$') && timestamp(self).getFullYear() > 0", text::TIME);
        cel::require(
            &mut schema,
            &format!("self.matches(r'^{}$') || {is_time}", text::DURATION),
            "write a time, such as 2027-02-01T00:00:00Z, or a duration, such as 6h",
        );
        schema
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_time_or_a_duration() {
        let moments: [Moment; 2] = serde_json::from_str(r#"["1970-01-01T01:00:00+01:00", "6h"]"#).unwrap();
        assert_eq!(moments, [Moment::At(Timestamp::UNIX_EPOCH), Moment::After("6h".parse().unwrap())]);
    }
}
