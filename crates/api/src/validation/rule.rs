//! Evaluates the CEL rules of a schema.
//!
//! kube's `Validator` compiles a regular expression at every call of `matches`, which would be most
//! of the time that a large repository takes. So its interpreter is driven from here.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use kube::core::cel::KubeCelExt;
use kube::core::cel::cel::extractors::This;
use kube::core::cel::cel::{self, Context, Program};
use parking_lot::Mutex;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::schema::Schema;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Rule {
    rule: String,
    pub message: String,
    field_path: Option<String>,
    #[serde(skip)]
    program: OnceLock<Option<Program>>,
}

impl Rule {
    /// The field that the rule blames, below the value that it checks.
    pub(super) fn field(&self) -> Option<&str> {
        self.field_path.as_deref()?.strip_prefix('.')
    }

    /// As in the API server, a rule that cannot be evaluated does not hold.
    fn holds(&self, scope: &Context<'_>) -> bool {
        let program = self.program.get_or_init(|| Program::compile(&self.rule).ok());
        matches!(program.as_ref().map(|program| program.execute(scope)), Some(Ok(cel::Value::Bool(true))))
    }
}

/// The rules of `schema` that a well-typed `value` breaks. Those on `oldSelf` apply only to an edit.
pub(super) fn broken<'a>(schema: &'a Schema, value: &Value, stored: Option<&Value>) -> Vec<&'a Rule> {
    static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| {
        let mut functions = Context::default().with_all();
        functions
            .add_function("matches", |This(text): This<Arc<String>>, pattern: Arc<String>| is_match(&pattern, &text));
        functions
    });
    if schema.rules.is_empty() {
        return Vec::new();
    }
    let mut scope = FUNCTIONS.new_inner_scope();
    scope.add_variable_from_value("self", to_cel(schema, value));
    if let Some(stored) = stored {
        scope.add_variable_from_value("oldSelf", to_cel(schema, stored));
    }
    let applies = |rule: &&Rule| stored.is_some() || !rule.rule.contains("oldSelf");
    schema.rules.iter().filter(applies).filter(|rule| !rule.holds(&scope)).collect()
}

/// Patterns come from the schemas alone, so the cache is bounded.
pub(super) fn is_match(pattern: &str, text: &str) -> bool {
    static COMPILED: LazyLock<Mutex<HashMap<String, Option<Regex>>>> = LazyLock::new(Mutex::default);
    let mut compiled = COMPILED.lock();
    let regex = compiled.entry(pattern.to_owned()).or_insert_with(|| Regex::new(pattern).ok());
    regex.as_ref().is_some_and(|regex| regex.is_match(text))
}

fn to_cel(schema: &Schema, value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => number.as_i64().map_or(cel::Value::Null, cel::Value::Int),
        Value::String(text) if schema.is_time() => text.parse().map_or(cel::Value::Null, cel::Value::Timestamp),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => {
            let items = items.iter().filter_map(|item| Some(to_cel(schema.items.as_deref()?, item)));
            items.collect::<Vec<_>>().into()
        }
        Value::Object(fields) => {
            let fields =
                fields.iter().filter_map(|(key, field)| Some((key.clone(), to_cel(schema.field(key)?, field))));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}
