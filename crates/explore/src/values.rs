//! Reads and changes values by path.

use opwright_chart::{Step, ValuePath};

use crate::{Json, Map};

/// Of a list, the first item that has the rest of the path counts.
pub fn get<'v>(value: &'v Json, path: &[Step]) -> Option<&'v Json> {
    match path {
        [] => Some(value),
        [Step::Key(key), rest @ ..] => get(value.get(&**key)?, rest),
        [Step::Item, rest @ ..] => value.as_array()?.iter().find_map(|item| get(item, rest)),
    }
}

pub(crate) fn is_empty(value: &Json) -> bool {
    value.is_null()
        || value == ""
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

/// Sets a value in `target`, in every item of the lists on the way. A list replaces the chart's default instead of
/// merging with it, so it is first copied from `merged`.
pub fn set(target: &mut Json, merged: &Json, path: &[Step], value: &Json) {
    match path {
        [] => value.clone_into(target),
        [Step::Key(key), rest @ ..] => {
            if !target.is_object() {
                *target = Map::new().into();
            }
            set(&mut target[&**key], &merged[&**key], rest, value);
        }
        [Step::Item, rest @ ..] => {
            let is_filled = |list: &&Json| list.as_array().is_some_and(|items| !items.is_empty());
            let list = [&*target, merged].into_iter().find(is_filled).and_then(Json::as_array);
            let mut items = list.cloned().unwrap_or_else(|| vec![Json::Null]);
            items.iter_mut().for_each(|item| set(item, &Json::Null, rest, value));
            *target = items.into();
        }
    }
}

/// The keys of every map in `value`, at any depth.
pub fn keys(value: &Json) -> Vec<&str> {
    match value {
        Json::Object(map) => {
            map.iter().flat_map(|(key, inner)| [key.as_str()].into_iter().chain(keys(inner))).collect()
        }
        Json::Array(list) => list.iter().flat_map(keys).collect(),
        _ => Vec::new(),
    }
}

/// The texts, numbers and booleans in `value`, at any depth.
pub fn scalars(value: &Json) -> Vec<&Json> {
    match value {
        Json::Object(map) => map.values().flat_map(scalars).collect(),
        Json::Array(list) => list.iter().flat_map(scalars).collect(),
        Json::Null => Vec::new(),
        scalar => vec![scalar],
    }
}

/// The paths under `path` of the scalars and the empty maps in `value`. A list counts as one value.
pub fn leaves(value: &Json, path: &ValuePath) -> Vec<ValuePath> {
    match value.as_object().filter(|map| !map.is_empty()) {
        Some(map) => map.iter().flat_map(|(key, inner)| leaves(inner, &path.key(key))).collect(),
        None => vec![path.clone()],
    }
}

/// A subchart's `global` is a copy of its parent's, and users set that one.
pub fn as_users_write(path: &ValuePath, merged: &Json) -> ValuePath {
    let is_global = |step: &Step| matches!(step, Step::Key(key) if &**key == "global");
    match path.0.iter().position(is_global) {
        Some(at) if at > 0 && is_subchart(&path.0[..at], merged) => ValuePath(path.0[at..].to_vec()),
        _ => path.clone(),
    }
}

/// Helm gives every subchart a `global` that has at least its parent's keys.
fn is_subchart(path: &[Step], merged: &Json) -> bool {
    (1..=path.len()).all(|length| get(merged, &path[..length]).is_some_and(|values| values["global"].is_object()))
}
