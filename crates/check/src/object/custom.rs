//! Validates a custom resource by its CRD's schema. Formats, CEL rules and `oneOf` and its kin are not looked at.

use opwright_explore::schema::{member, required};
use opwright_manifest::{items, text};

use super::{At, Fault, Violation, Violations};
use crate::{Json, listed};

/// `stored` must have been pruned and given its defaults.
pub(crate) fn violations(schema: &Json, stored: &Json) -> Vec<Violation> {
    let mut found = Violations::default();
    check(schema, &At::root(stored), &mut found);
    found.0
}

fn check(schema: &Json, at: &At, found: &mut Violations) {
    let value = at.value;
    let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let fits = match text(&schema["type"]) {
        "object" => value.is_object(),
        "array" => value.is_array(),
        // The API server lets a list through where a string has a format, such as `byte`.
        "string" => value.is_string() || value.is_array() && schema["format"].is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => is_whole,
        _ => true,
    };
    if value.is_null() {
        return;
    }
    if !fits {
        return found.0.push(at.violation(Fault::WrongType, format!("must be of the type {}", text(&schema["type"]))));
    }
    let allowed = items(&schema["enum"]);
    if !allowed.is_empty() && !allowed.contains(value) {
        found.0.push(at.violation(Fault::WrongValue, format!("must be one of {}", listed(allowed))));
    }
    let (size, bounds) = match value {
        Json::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"]),
        Json::Array(list) => (list.len() as f64, ["minItems", "maxItems"]),
        Json::Object(fields) => (fields.len() as f64, ["minProperties", "maxProperties"]),
        _ => (value.as_f64().unwrap_or_default(), ["minimum", "maximum"]),
    };
    for (bound, sign) in bounds.into_iter().zip([1.0, -1.0]) {
        if schema[bound].as_f64().is_some_and(|limit| sign * size < sign * limit) {
            found.0.push(at.violation(Fault::WrongValue, format!("breaks the {bound} {}", schema[bound])));
        }
    }
    if let Some((pattern, given)) = schema["pattern"].as_str().zip(value.as_str())
        && regex::Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(given))
    {
        found.0.push(at.violation(Fault::WrongValue, format!("must match {pattern}")));
    }
    for key in required(schema).filter(|key| value.is_object() && value.get(key).is_none()) {
        found.0.push(at.key(key).violation(Fault::Missing, "is required"));
    }
    for (key, inner) in at.entries() {
        member(schema, key).into_iter().for_each(|described| check(described, &inner, found));
    }
    at.items().for_each(|item| check(&schema["items"], &item, found));
}
