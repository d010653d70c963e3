//! What a CRD's schema, or a chart's, allows at a path.

use opwright_chart::{Step, ValuePath};
pub use opwright_manifest::crd::{keeps_unknown, member, properties, required};
use opwright_manifest::{items, listed, text};

use crate::{Json, MADE_UP, Map, plausible};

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

/// Whether the value is of the schema's type, if that names a single one.
pub fn has_type(schema: &Json, value: &Json) -> bool {
    match text(&schema["type"]) {
        "object" => value.is_object(),
        "array" => value.is_array(),
        // The API server lets a list through where a string has a format, such as `byte`.
        "string" => value.is_string() || value.is_array() && schema["format"].is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => true,
    }
}

/// How the value itself, and not what lies in it, breaks the schema's enum, bounds and pattern.
pub fn broken_limits(schema: &Json, value: &Json) -> Vec<String> {
    let (allowed, mut broken) = (items(&schema["enum"]), Vec::new());
    if !allowed.is_empty() && !allowed.contains(value) {
        broken.push(format!("must be one of {}", listed(allowed)));
    }
    let (size, bounds) = match value {
        Json::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"]),
        Json::Array(list) => (list.len() as f64, ["minItems", "maxItems"]),
        Json::Object(fields) => (fields.len() as f64, ["minProperties", "maxProperties"]),
        _ => (value.as_f64().unwrap_or_default(), ["minimum", "maximum"]),
    };
    for (bound, sign) in bounds.into_iter().zip([1.0, -1.0]) {
        if schema[bound].as_f64().is_some_and(|limit| sign * size < sign * limit) {
            broken.push(format!("breaks the {bound} {}", schema[bound]));
        }
    }
    if let Some((pattern, given)) = schema["pattern"].as_str().zip(value.as_str())
        && regex::Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(given))
    {
        broken.push(format!("must match {pattern}"));
    }
    broken
}

/// Whether the value and all in it have the types and keep the limits of the schema. Required fields may be absent.
pub fn allows(schema: &Json, value: &Json) -> bool {
    let mut fields = value.as_object().into_iter().flatten();
    let is_plain = value.is_i64() || value.is_string();
    value.is_null()
        || has_type(schema, value)
            && (is_plain || schema["x-kubernetes-int-or-string"] != true)
            && broken_limits(schema, value).is_empty()
            && fields.all(|(key, inner)| member(schema, key).is_none_or(|described| allows(described, inner)))
            && items(value).iter().all(|item| allows(&schema["items"], item))
}

/// Adds the required fields that `value` lacks, taking them from `merged` where it has one that the schema allows.
/// Returns whether any had to be made up.
pub(crate) fn complete(schema: &Json, value: &mut Json, merged: &Json) -> bool {
    let mut is_made_up = false;
    match value {
        Json::Object(map) => {
            for key in required(schema).filter(|key| schema["properties"][key].get("default").is_none()) {
                map.entry(key).or_insert_with(|| {
                    let described = &schema["properties"][key];
                    let known = merged.get(key).filter(|known| !known.is_null() && allows(described, known)).cloned();
                    is_made_up |= known.is_none();
                    known.unwrap_or_else(|| example_named(key, described))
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
            wanted.map(|(key, inner)| (key.clone(), example_named(key, inner))).collect::<Map>().into()
        }
        "object" => Json::from_iter([(MADE_UP, example(&schema["additionalProperties"]))]),
        _ if allows(schema, &MADE_UP.into()) => MADE_UP.into(),
        _ => plausible::fitting(schema).unwrap_or_else(|| MADE_UP.into()),
    }
}

fn example_named(key: &str, schema: &Json) -> Json {
    let path = ValuePath::default().key(key);
    let mut named = plausible::cluster_version(&path).into_iter().chain(plausible::by_name(&path).iter().cloned());
    named.find(|value| allows(schema, value)).unwrap_or_else(|| example(schema))
}
