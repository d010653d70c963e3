//! What a CRD's schema, or a chart's, allows at a path.

use opwright_chart::{Step, ValuePath};
pub use opwright_manifest::crd::{keeps_unknown, member, properties, required};
use opwright_manifest::{items, text};

use crate::{Json, MADE_UP, Map};

const MAX_DEPTH: usize = 32;

/// The fate of a value at some path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slot<'s> {
    Described(&'s Json),
    /// Anything is stored.
    Free,
    /// The API server drops it. Holds how many steps of the path lead to the first unknown key.
    Pruned(usize),
}

/// Follows a path through a CRD's structural schema.
pub fn slot<'s>(schema: &'s Json, path: &ValuePath) -> Slot<'s> {
    let mut current = schema;
    for (index, step) in path.0.iter().enumerate() {
        let next = match step {
            Step::Key(key) => member(current, key),
            Step::Item => current.get("items"),
        };
        current = match next {
            Some(next) => next,
            None if keeps_unknown(current) || current["x-kubernetes-embedded-resource"] == true => return Slot::Free,
            None => return Slot::Pruned(index + 1),
        };
    }
    Slot::Described(current)
}

/// Follows a path through a `values.schema.json`, and its references within the file.
pub(crate) fn described<'s>(root: &'s Json, path: &ValuePath) -> Option<&'s Json> {
    let resolve = |schema: &'s Json| {
        let targets = std::iter::successors(Some(schema), |at| root.pointer(text(&at["$ref"]).strip_prefix('#')?));
        targets.take(MAX_DEPTH).last()
    };
    path.0.iter().try_fold(resolve(root)?, |current, step| match step {
        Step::Key(key) => resolve(member(current, key)?),
        Step::Item => resolve(current.get("items")?),
    })
}

/// The paths under `path` of the schema's fields that have no fields of their own.
pub fn leaves(schema: &Json, path: &ValuePath) -> Vec<ValuePath> {
    let mut found: Vec<_> = properties(schema).flat_map(|(key, inner)| leaves(inner, &path.key(key))).collect();
    if properties(&schema["items"]).next().is_some() {
        found.extend(leaves(&schema["items"], &path.then(Step::Item)));
    }
    if found.is_empty() { vec![path.clone()] } else { found }
}

/// Does what the API server does before it validates: prunes unknown fields and nulls, and fills in defaults.
pub fn store(schema: &Json, value: &mut Json) {
    store_within(false, schema, value);
}

/// A list that keeps unknown fields keeps those of its items.
fn store_within(is_in_open_list: bool, schema: &Json, value: &mut Json) {
    let is_open = is_in_open_list || keeps_unknown(schema);
    match value {
        Json::Object(map) => {
            let keeps_all = is_open || schema["x-kubernetes-embedded-resource"] == true;
            map.retain(|key, inner| match member(schema, key) {
                Some(described) => !inner.is_null() || described["nullable"] == true,
                None => keeps_all,
            });
            for (key, default) in properties(schema).filter_map(|(key, inner)| Some((key, inner.get("default")?))) {
                map.entry(key).or_insert_with(|| default.clone());
            }
            for (key, inner) in map {
                member(schema, key).into_iter().for_each(|described| store(described, inner));
            }
        }
        Json::Array(list) if schema["items"].is_object() => {
            list.iter_mut().for_each(|item| store_within(is_open, &schema["items"], item))
        }
        _ => {}
    }
}

/// Adds the required fields that `value` lacks, taking them from `merged` where it has them.
/// Returns whether any had to be made up.
pub(crate) fn complete(schema: &Json, value: &mut Json, merged: &Json) -> bool {
    let mut is_made_up = false;
    match value {
        Json::Object(map) => {
            for key in required(schema).filter(|key| schema["properties"][key].get("default").is_none()) {
                map.entry(key).or_insert_with(|| {
                    let known = merged.get(key).filter(|known| !known.is_null()).cloned();
                    is_made_up |= known.is_none();
                    known.unwrap_or_else(|| example(&schema["properties"][key]))
                });
            }
            for (key, inner) in map {
                is_made_up |= member(schema, key).is_some_and(|described| complete(described, inner, &merged[key]));
            }
        }
        Json::Array(list) => {
            list.iter_mut().for_each(|item| is_made_up |= complete(&schema["items"], item, &Json::Null))
        }
        _ => {}
    }
    is_made_up
}

/// The first type that the schema names, or the empty string.
pub(crate) fn type_of(schema: &Json) -> &str {
    let listed = items(&schema["type"]).iter().map(text).find(|name| *name != "null");
    listed.unwrap_or_else(|| text(&schema["type"]))
}

/// A value that fits the schema's type and is not empty.
pub(crate) fn example(schema: &Json) -> Json {
    if let Some(allowed) = items(&schema["enum"]).first() {
        return allowed.clone();
    }
    match type_of(schema) {
        "boolean" => true.into(),
        "integer" | "number" => schema["minimum"].as_i64().unwrap_or(1).max(1).into(),
        "array" => vec![example(&schema["items"])].into(),
        "object" if properties(schema).next().is_some() => {
            let is_plain = |inner: &Json| type_of(inner) == "string";
            let wanted =
                properties(schema).filter(|(key, inner)| is_plain(inner) || required(schema).any(|name| name == *key));
            wanted.map(|(key, inner)| (key.clone(), example(inner))).collect::<Map>().into()
        }
        "object" => Json::from_iter([(MADE_UP, example(&schema["additionalProperties"]))]),
        _ => MADE_UP.into(),
    }
}
