//! What the operator remembers of an object: reading it, losing it, and the annotation that once held it.

use serde_json::{Value, json};

use super::World;
use crate::Object;

/// Where release 0.1.0 kept an object's state, and where a tenant can write anything.
pub const RECORD: &str = "slicekeeper.dev/record";

/// The JSON in `status.operatorState`, or null.
pub fn state(object: &Object) -> Value {
    object.at("status.operatorState").as_str().map_or(Value::Null, |text| text.parse().unwrap())
}

/// Whether the state notes no write to Google as open.
pub fn has_no_open_write(object: &Object) -> bool {
    [Value::Null, json!([])].contains(&state(object)["writes"])
}

impl World {
    /// Removes the state, and leaves the rest of the status.
    pub async fn lose_state(&self, object: &str) {
        self.patch_status(object, json!({"operatorState": null})).await;
    }

    /// Puts another state in place, as a backup tool that restores statuses does.
    pub async fn put_state(&self, object: &str, state: &Value) {
        self.patch_status(object, json!({"operatorState": state.to_string()})).await;
    }

    /// Waits until the object has a state of its own and no [`RECORD`], and returns that state.
    pub async fn until_state(&self, object: &str) -> Value {
        let holds = |it: &Object| it["metadata"]["annotations"][RECORD].is_null() && state(it)["uid"] == it.uid();
        state(&self.until(object, "has its own state, and no record annotation", holds).await)
    }
}
