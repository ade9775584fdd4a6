//! Tries a drafted manifest as the API server and the operator would, so that applying it holds no surprise.

use jiff::Timestamp;
use serde_json::Value;
use slicekeeper_api::validate;

use crate::installation::Installation;
use crate::reconcile::{Input, Reconciler, Snapshot, plan};

/// One reconcile adopts, and the next acts on what was adopted.
const RECONCILES: usize = 2;

/// The manifest in its tidy form, or why it would be refused. One that would change anything is suspended.
pub(super) fn rehearse<K: Reconciler>(
    draft: Value,
    installation: &Installation,
    cloud: &Snapshot,
    now: Timestamp,
    notes: &mut Vec<String>,
) -> Result<Value, String> {
    let object: K = serde_json::from_value(admit::<K>(draft, notes)?).map_err(|error| error.to_string())?;
    let mut manifest = serde_json::to_value(&object).map_err(|error| error.to_string())?;
    let mut input = Input::new(&object, installation, now).map_err(|blocker| blocker.message)?;
    for _ in 0..RECONCILES {
        let Some(mut plan) = plan(&input, cloud, cloud) else { break };
        let refusal = K::summary_mut(&mut plan.status).pending.take().filter(|pending| pending.cause.needs_edit());
        match (refusal, plan.steps.first()) {
            (Some(refusal), _) if plan.stored.resources.is_empty() => return Err(refusal.message),
            (_, Some(step)) => {
                manifest["spec"]["suspend"] = true.into();
                notes.push(format!("Suspended, since slicekeeper would begin by {}.", step.note));
                break;
            }
            (Some(refusal), None) => {
                notes.push(format!("It will not be Ready: {}.", refusal.message));
                break;
            }
            (None, None) => input.stored = plan.stored,
        }
    }
    Ok(manifest)
}

/// Google allows values that the schema does not. A field that holds one is left out, since adoption may do without.
fn admit<K: Reconciler>(mut draft: Value, notes: &mut Vec<String>) -> Result<Value, String> {
    let violations = match validate(K::KIND, draft.clone()) {
        Ok(object) => return Ok(object),
        Err(violations) => violations,
    };
    for violation in &violations {
        let path = violation.field.to_string();
        let depth = if path.starts_with("spec.node.") { 3 } else { 2 };
        let field: Vec<_> = path.split(['.', '[']).take(depth).collect();
        let is_essential = field.len() < depth || matches!(field.last(), Some(&("project" | "resourceName")));
        if let Some(value) =
            draft.pointer_mut(&format!("/{}", field.join("/"))).filter(|it| !is_essential && !it.is_null())
        {
            *value = Value::Null;
            notes.push(format!("{} is left out: {}.", field.join("."), violation.message));
        }
    }
    validate(K::KIND, draft).map_err(|_| violations.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
}
