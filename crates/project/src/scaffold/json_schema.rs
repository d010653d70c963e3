//! Lays a `values.schema.json` over what the defaults showed, as far as a CRD can say the same.
//! The rest still holds: the chart's schema is checked at every render.

use opwright_manifest::items;
use regex::Regex;

use super::comments::shortened;
use super::field::{Field, Type};
use crate::Json;

/// References can form loops, and can multiply a small file without end.
const MAX_DEPTH: usize = 24;
const MAX_STEPS: usize = 50_000;

pub(super) fn overlay(field: &mut Field, schema: &Json) {
    Overlay { root: schema, steps: 0, followed: Vec::new() }.apply(field, schema, 0);
}

struct Overlay<'a> {
    root: &'a Json,
    steps: usize,
    followed: Vec<&'a str>,
}

impl<'a> Overlay<'a> {
    fn apply(&mut self, field: &mut Field, schema: &'a Json, depth: usize) {
        self.steps += 1;
        if depth > MAX_DEPTH || self.steps > MAX_STEPS {
            return;
        }
        if let Some(pointer) = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'))
            && let Some(target) = self.root.pointer(pointer).filter(|_| !self.followed.contains(&pointer))
        {
            self.followed.push(pointer);
            self.apply(field, target, depth + 1);
            self.followed.pop();
        }
        for part in items(&schema["allOf"]) {
            self.apply(field, part, depth + 1);
        }
        if let Some(description) = schema["description"].as_str().filter(|text| !text.trim().is_empty()) {
            field.description = Some(shortened(description));
        }
        // A default that its own schema refuses belongs to a value that the user must set, or to a stale schema.
        if let Some(kind) = declared_type(schema) {
            field.kind = if field.default.iter().all(|default| kind.allows(default)) { kind } else { Type::Any };
            field.constraints.clear();
        }
        add_constraints(field, schema);
        field.refuses_null |= schema["type"].as_str().is_some_and(|name| name != "null");
        for key in items(&schema["required"]).iter().filter_map(Json::as_str) {
            field.fields.entry(key.to_owned()).or_default();
            field.required.insert(key.to_owned());
        }
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            self.apply(field.fields.entry(key.clone()).or_default(), property, depth + 1);
        }
        if schema["items"].is_object() {
            self.apply(field.item.get_or_insert_default(), &schema["items"], depth + 1);
        }
    }
}

fn declared_type(schema: &Json) -> Option<Type> {
    let mut names: Vec<_> = items(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Json::as_str).collect();
    names.retain(|name| *name != "null");
    names.sort_unstable();
    Some(match names[..] {
        [] if ["anyOf", "oneOf", "enum"].iter().any(|choice| schema[choice].is_array()) => {
            let is_choice_of_texts =
                schema["enum"].as_array().is_some_and(|choices| choices.iter().all(Json::is_string));
            if is_choice_of_texts {
                Type::Text
            } else if schema["properties"].is_object() {
                Type::Map
            } else {
                Type::Any
            }
        }
        [] => return schema["properties"].is_object().then_some(Type::Map),
        ["boolean"] => Type::Boolean,
        ["integer"] => Type::Integer,
        ["number"] | ["integer", "number"] => Type::Number,
        ["string"] => Type::Text,
        ["integer", "string"] => Type::IntegerOrText,
        ["array"] => Type::List,
        ["object"] => Type::Map,
        _ => Type::Any,
    })
}

fn add_constraints(field: &mut Field, schema: &Json) {
    let kind = field.kind;
    // The API server refuses a null that is not among the choices, and Helm never shows a schema one.
    let is_plain_choice = |choices: &Json| {
        !items(choices).is_empty()
            && items(choices).iter().all(|choice| !choice.is_null() && kind.allows(choice))
            && field.default.as_ref().is_none_or(|default| !default.is_null())
    };
    // Go reads fewer patterns than we do, and one that it cannot read has the whole CRD refused.
    let is_portable = |pattern: &str| {
        let is_special =
            |escape: &str| escape.starts_with(|letter: char| letter.is_alphanumeric() && !"dws".contains(letter));
        Regex::new(pattern).is_ok()
            && !pattern.replace("(?:", "").contains("(?")
            && !pattern.split('\\').skip(1).any(is_special)
            && !pattern.split(|letter: char| !letter.is_ascii_digit()).any(|number| number.len() > 2)
    };
    for (key, value) in schema.as_object().into_iter().flatten() {
        let applies = match (key.as_str(), kind) {
            ("enum", Type::Text | Type::Integer) => is_plain_choice(value),
            ("minimum" | "maximum", Type::Integer) => value.is_i64(),
            ("minimum" | "maximum", Type::Number) => value.is_number(),
            ("minLength" | "maxLength", Type::Text) => value.as_i64().is_some_and(|length| length >= 0),
            ("pattern", Type::Text) => value.as_str().is_some_and(is_portable),
            _ => false,
        };
        if applies {
            field.constraints.insert(key.clone(), value.clone());
        }
    }
}
