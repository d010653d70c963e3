//! Which of the values that a chart's schema requires a resource must give itself.
//!
//! Helm checks the values after it has merged them with the defaults, and the API server sees only the spec.

use opwright_chart::{Step, ValuePath};
use opwright_manifest::is_secret_name;

use super::field::{Field, Type};
use crate::Json;

/// Leaves in each `required` only what neither the `defaults` nor the `supplied` paths provide.
pub(super) fn narrow(field: &mut Field, path: &ValuePath, defaults: &Json, supplied: &[ValuePath]) {
    if let Some(item) = &mut field.item {
        narrow(item, &path.then(Step::Item), &Json::Null, supplied);
    }
    let declared = std::mem::take(&mut field.required);
    for (key, inner) in &mut field.fields {
        let (path, default) = (path.key(key), defaults.get(key));
        narrow(inner, &path, &defaults[key], supplied);
        let may_be_supplied = supplied.iter().any(|other| path.starts_with(other) || other.starts_with(&path));
        let is_missing =
            declared.contains(key) && !may_be_supplied && !is_secret(key, inner) && !will_do(default, inner);
        // A map that the defaults have is always there, so what it requires is always needed.
        let holds_required =
            default.is_some_and(Json::is_object) && inner.kind == Type::Map && !inner.required.is_empty();
        if is_missing || holds_required {
            field.required.insert(key.clone());
        }
    }
}

fn will_do(default: Option<&Json>, field: &Field) -> bool {
    match default {
        None => false,
        Some(Json::Null) => !field.refuses_null,
        Some(default) => default != "" || field.constraints.get("minLength").is_none_or(|length| length == 0),
    }
}

/// A secret belongs in a Secret that `opwright.dev/values-from` names, so the spec must be able to do without it.
fn is_secret(key: &str, field: &Field) -> bool {
    let holds_only_secrets = !field.fields.is_empty() && field.fields.iter().all(|(key, inner)| is_secret(key, inner));
    is_secret_name(key) || holds_only_secrets
}
