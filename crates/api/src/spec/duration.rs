//! A length of time as people write it: `90s`, `1h30m`, `7d`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::schema::text;

const FIX: &str = "write whole days, hours, minutes and seconds, largest first, such as 90s, 30m, 1h30m or 7d";
const UNITS: [(i64, char); 4] = [(86_400, 'd'), (3_600, 'h'), (60, 'm'), (1, 's')];

/// A length of time, never negative. A day is 24 hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(pub SignedDuration);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a duration: {FIX}")]
pub struct InvalidDuration;

impl FromStr for Duration {
    type Err = InvalidDuration;

    fn from_str(text: &str) -> Result<Self, InvalidDuration> {
        let length = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        // It is written in days, of which jiff reads fewer than it does in seconds.
        let fits = |length: &SignedDuration| Span::new().try_days(length.as_hours() / 24).is_ok();
        length.ok().filter(|length| !length.is_negative() && fits(length)).map(Self).ok_or(InvalidDuration)
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0.as_secs();
        if left <= 0 {
            return formatter.write_str("0s");
        }
        for (seconds, unit) in UNITS {
            if left >= seconds {
                write!(formatter, "{}{unit}", left / seconds)?;
                left %= seconds;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for Duration {
    type Error = InvalidDuration;

    fn try_from(text: String) -> Result<Self, InvalidDuration> {
        text.parse()
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.to_string()
    }
}

impl JsonSchema for Duration {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let mut schema = json_schema!({"type": "string", "minLength": 1});
        text::form(&mut schema, 32, text::DURATION, FIX);
        schema
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn durations_are_read_and_written_as_people_write_them() {
        for (written, seconds, printed) in
            [("90s", 90, "1m30s"), ("1h30m", 5_400, "1h30m"), ("7d", 604_800, "7d"), ("0m", 0, "0s")]
        {
            let duration: Duration = written.parse().unwrap();
            assert_eq!((duration.0.as_secs(), duration.to_string().as_str()), (seconds, printed));
        }
    }

    #[test]
    fn what_has_no_fixed_positive_length_is_refused() {
        for written in ["", "30", "-5m", "1 month", "soon", "7304484d999999h"] {
            assert_eq!(written.parse::<Duration>(), Err(InvalidDuration), "{written}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn whatever_is_read_as_a_duration_is_printed_as_the_same(text in "([0-9]{1,20}[dhms]|[-+., PT]|\\PC){0,5}") {
            if let Ok(duration) = text.parse::<Duration>() {
                prop_assert_eq!(duration.to_string().parse(), Ok(duration));
            }
        }
    }
}
