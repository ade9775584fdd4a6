//! Where in an object a value is.

use std::fmt;

/// Prints as `spec.fallback[0].zone`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Field(String),
    Index(usize),
}

impl FieldPath {
    pub fn steps(&self) -> &[Step] {
        &self.0
    }
}

impl FromIterator<Step> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Index(index) => write!(formatter, "[{index}]")?,
                // A name is the user's text: it may be long, or hold a terminal's control codes.
                Step::Field(name) => {
                    let shown: String = name.chars().take(80).collect();
                    write!(formatter, "{}{}", if position == 0 { "" } else { "." }, shown.escape_debug())?;
                }
            }
        }
        Ok(())
    }
}
