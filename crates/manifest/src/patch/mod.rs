//! The three kinds of patch that `kubectl patch` knows, applied with no cluster.

mod maps;
mod strategic;
mod three_way;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use maps::{difference, overlay};
pub use three_way::Merged;

const MOST_OPERATIONS: usize = 1000;
const MOST_VALUES: usize = 200_000;
const DEEPEST: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum PatchType {
    Strategic,
    /// RFC 7386.
    Merge,
    /// RFC 6902.
    Json,
}

impl PatchType {
    /// After an error the target is half changed. The message quotes no value of it.
    pub fn apply(self, target: &mut Json, patch: &Json) -> Result<(), String> {
        check_size(patch)?;
        match (self, patch) {
            (Self::Json, Json::Array(operations)) => apply_operations(target, operations),
            (Self::Json, _) => Err("a json patch is a list of operations".into()),
            (Self::Strategic, Json::Object(_)) => strategic::merge(target, patch),
            (Self::Merge, Json::Object(_)) => {
                json_patch::merge(target, patch);
                Ok(())
            }
            _ => Err("a strategic or merge patch is a map".into()),
        }
    }
}

fn apply_operations(target: &mut Json, operations: &[Json]) -> Result<(), String> {
    if operations.len() > MOST_OPERATIONS {
        return Err(format!("a json patch may have {MOST_OPERATIONS} operations"));
    }
    for (index, written) in operations.iter().enumerate() {
        let fault = |cause: &dyn std::fmt::Display| format!("operation {}: {cause}", index + 1);
        let operation = json_patch::PatchOperation::deserialize(written).map_err(|error| fault(&error))?;
        json_patch::patch(target, &[operation]).map_err(|error| fault(&format!("{} at {}", error.kind, error.path)))?;
        // Each `copy` can double the object.
        check_size(target)?;
    }
    Ok(())
}

fn check_size(value: &Json) -> Result<(), String> {
    fn weight(value: &Json, depth: usize) -> Option<usize> {
        let depth = depth.checked_sub(1)?;
        let inner: Option<usize> = match value {
            Json::Array(members) => members.iter().map(|member| weight(member, depth)).sum(),
            Json::Object(fields) => {
                fields.iter().map(|(key, field)| Some(key.len() / 16 + weight(field, depth)?)).sum()
            }
            Json::String(text) => Some(text.len() / 16),
            _ => Some(0),
        };
        Some(inner? + 1)
    }
    match weight(value, DEEPEST) {
        Some(values) if values <= MOST_VALUES => Ok(()),
        _ => Err(format!("a patch and its result may have {MOST_VALUES} values, in {DEEPEST} levels")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_that_copies_itself_is_stopped() {
        let doubling: Json =
            (0..60).map(|step| json!({"op": "copy", "from": "", "path": format!("/{step}")})).collect();
        let error = PatchType::Json.apply(&mut json!({"a": 1}), &doubling).unwrap_err();
        assert!(error.contains("200000 values"), "{error}");
    }

    #[test]
    fn a_failed_operation_is_named() {
        let patch = json!([{"op": "add", "path": "/a", "value": 1}, {"op": "remove", "path": "/b"}]);
        let error = PatchType::Json.apply(&mut json!({}), &patch).unwrap_err();
        assert!(error.starts_with("operation 2: ") && error.ends_with("at /b"), "{error}");
    }
}
