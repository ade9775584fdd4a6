//! Builders for the CEL rules that the API server enforces. Every message names the fix.

use schemars::Schema;
use serde_json::{Value, json};

/// Where a schema holds its rules.
pub(crate) const RULES: &str = "x-kubernetes-validations";

fn push(schema: &mut Schema, rule: Value) {
    if let Value::Array(rules) = schema.ensure_object().entry(RULES).or_insert(json!([])) {
        rules.push(rule);
    }
}

/// Refuses a value for which `rule` is false.
pub(crate) fn require(schema: &mut Schema, rule: &str, message: &str) {
    push(schema, json!({"rule": rule, "message": message}));
}

/// Like [`require`], and blames `field`.
pub(crate) fn require_of(schema: &mut Schema, field: &str, rule: &str, message: &str) {
    push(schema, json!({"rule": rule, "message": message, "fieldPath": format!(".{field}")}));
}

pub(crate) fn exactly_one(schema: &mut Schema, fields: &[&str], message: &str) {
    let terms: Vec<_> = fields.iter().map(|field| format!("(has(self.{field}) ? 1 : 0)")).collect();
    require(schema, &format!("{} == 1", terms.join(" + ")), message);
}

pub(crate) fn not_both(schema: &mut Schema, one: &str, other: &str) {
    let message = format!("{one} and {other} exclude each other: remove one");
    require_of(schema, other, &format!("!(has(self.{one}) && has(self.{other}))"), &message);
}

/// Refuses a field of a shared type where it could have no effect.
pub(crate) fn forbid(schema: &mut Schema, field: &str, message: &str) {
    require_of(schema, field, &format!("!has(self.{field})"), message);
}

/// Refuses `field` without `needed`.
pub(crate) fn needs(schema: &mut Schema, field: &str, needed: &str) {
    let message = format!("{field} needs {needed}: set {needed} too, or remove {field}");
    require_of(schema, field, &format!("!has(self.{field}) || has(self.{needed})"), &message);
}

/// Refuses two times, where both are given, unless `earlier` comes first.
pub(crate) fn in_order(schema: &mut Schema, earlier: &str, later: &str) {
    let rule = format!("!has(self.{earlier}) || !has(self.{later}) || self.{earlier} < self.{later}");
    require_of(schema, later, &rule, &format!("set {later} to a time after {earlier}"));
}

/// Refuses to change, add or remove `fields`. The rule sits on their parent, because a rule on
/// a field itself is skipped when either version lacks the field.
pub(crate) fn immutable(schema: &mut Schema, fields: &[&str]) {
    for field in fields {
        let rule = format!(
            "has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field})"
        );
        let message = format!("{field} cannot be changed, added or removed: put it back, or create another object");
        require_of(schema, field, &rule, &message);
    }
}

/// Applies `change` to the schema of a nested field, given as a JSON pointer.
pub(crate) fn within(schema: &mut Schema, pointer: &str, change: impl FnOnce(&mut Schema)) {
    if let Some(Ok(inner)) = schema.pointer_mut(pointer).map(<&mut Schema>::try_from) {
        change(inner);
    }
}
