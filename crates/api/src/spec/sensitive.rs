//! Text that may hold a secret.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A startup script or a metadata value. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(description = "", extend("maxLength" = 262_144))]
pub struct Sensitive(String);

impl Sensitive {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Sensitive {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Sensitive {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<hidden>")
    }
}

#[cfg(test)]
mod tests {
    use crate::Vm;

    #[test]
    fn scripts_and_metadata_values_stay_out_of_debug_output() {
        let vm: Vm = serde_saphyr::from_str("{startupScript: hunter2, metadata: {token: hunter2}}").unwrap();
        assert!(!format!("{vm:?}").contains("hunter2"));
        assert_eq!(vm.metadata["token"].expose(), "hunter2");
    }
}
