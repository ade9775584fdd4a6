//! Values that a spec keeps in a ConfigMap or a Secret.

use slicekeeper_api::{Sensitive, ValueSource};

use crate::cache::{TextRef, TextSource};
use crate::model::{Halt, Invalid};
use crate::reconcile::Context;

/// Reads the value that `field` of an object in `namespace` refers to.
pub(crate) fn read_value(value: &ValueSource, field: &str, namespace: &str, ctx: &Context) -> Result<Sensitive, Halt> {
    let (source, key) = match (&value.config_map_key_ref, &value.secret_key_ref) {
        (Some(key), None) => (TextSource::ConfigMap, key),
        (None, Some(key)) => (TextSource::Secret, key),
        _ => Err("set either configMapKeyRef or secretKeyRef").in_field(field)?,
    };
    let reference = TextRef { source, namespace: namespace.to_owned(), name: key.name.clone(), key: key.key.clone() };
    ctx.text(&reference).map(Sensitive::from)
}
