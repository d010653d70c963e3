//! Validates what differs from a resource that the API server has accepted.
//!
//! A dry run would be exact, but would hand the values of Secrets to admission webhooks and the audit log, and its
//! refusals quote them. No message from here holds a value.

use std::collections::HashSet;
use std::net::IpAddr;

use jsonschema::{Draft, PatternOptions};
use opwright_engine::Expression;
use opwright_manifest::{items, text};
use serde_json::{Map, Value as Json, json};

use super::field_schema;

/// The keywords that are about a value itself, rather than about each of its fields or items.
const KEYWORDS: [&str; 21] = [
    "allOf",
    "anyOf",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "not",
    "oneOf",
    "pattern",
    "required",
    "type",
    "uniqueItems",
];

#[derive(Clone, Copy)]
pub struct Judge {
    /// What cannot be checked counts as broken, as no API server will see the value.
    pub refuses_unchecked: bool,
}

#[derive(Debug, PartialEq)]
enum Fault {
    Broken(String),
    Unchecked(String),
}

impl Judge {
    /// `accepted` is what the stored resource has at `path`, which is empty for the whole resource.
    pub fn validate(self, value: &Json, accepted: Option<&Json>, schema: &Json, path: &str) -> Result<(), String> {
        if accepted == Some(value) || (value.is_null() && schema["nullable"] == true) {
            return Ok(());
        }
        let refusal = |cause: String| format!("{}: {cause}", if path.is_empty() { "spec" } else { path });
        if !path.is_empty() {
            self.weigh(check_keywords(value, schema))
                .and_then(|()| check_distinct(items(value), schema))
                .map_err(refusal)?;
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            let Some(schema) = field_schema(schema, key) else { continue };
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            self.validate(field, accepted.and_then(|accepted| accepted.get(key)), schema, &path)?;
        }
        for (index, item) in items(value).iter().enumerate() {
            let accepted = accepted.and_then(|accepted| accepted.get(index));
            self.validate(item, accepted, &schema["items"], &format!("{path}[{index}]"))?;
        }
        let mut rules = items(&schema["x-kubernetes-validations"]).iter();
        rules.try_for_each(|rule| self.weigh(check_rule(rule, value, accepted))).map_err(refusal)
    }

    fn weigh(self, checked: Result<(), Fault>) -> Result<(), String> {
        match checked {
            Err(Fault::Broken(cause)) => Err(cause),
            Err(Fault::Unchecked(cause)) if self.refuses_unchecked => Err(cause),
            _ => Ok(()),
        }
    }
}

fn check_keywords(value: &Json, schema: &Json) -> Result<(), Fault> {
    let given = KEYWORDS.iter().filter_map(|keyword| Some((*keyword, schema.get(keyword)?.clone())));
    let mut own: Json = given.collect();
    if schema["x-kubernetes-int-or-string"] == true {
        own["type"] = json!(["integer", "string"]);
    }
    if schema["format"] == "int32" && value.as_i64().is_some_and(|number| i32::try_from(number).is_err()) {
        return Err(Fault::Broken("value does not fit in 32 bits".into()));
    }
    // OpenAPI 3.0 has these keywords from this draft.
    let validator = jsonschema::options()
        .with_draft(Draft::Draft4)
        .with_pattern_options(PatternOptions::regex())
        .should_validate_formats(true)
        .with_format("cidr", is_cidr)
        .build(&own)
        .map_err(|error| {
            Fault::Unchecked(format!("its schema cannot be checked here, so set it in the spec: {}", error.masked()))
        })?;
    validator.validate(value).map_err(|error| Fault::Broken(error.masked().to_string()))
}

fn is_cidr(text: &str) -> bool {
    let Some((address, length)) = text.split_once('/') else { return false };
    let longest = address.parse().map(|address: IpAddr| if address.is_ipv4() { 32 } else { 128 });
    longest.is_ok_and(|longest: u8| length.parse().is_ok_and(|length: u8| length <= longest))
}

fn check_distinct(list: &[Json], schema: &Json) -> Result<(), String> {
    let keys = items(&schema["x-kubernetes-list-map-keys"]);
    let identity = |item: &Json| match text(&schema["x-kubernetes-list-type"]) {
        "set" => Some(item.to_string()),
        "map" => Some(Json::from_iter(keys.iter().map(|key| item[text(key)].clone())).to_string()),
        _ => None,
    };
    let mut seen = HashSet::new();
    match list.iter().filter_map(identity).position(|identity| !seen.insert(identity)) {
        Some(index) => Err(format!("item {index} repeats an earlier one")),
        None => Ok(()),
    }
}

fn check_rule(rule: &Json, value: &Json, accepted: Option<&Json>) -> Result<(), Fault> {
    let source = text(&rule["rule"]);
    let is_optional = rule["optionalOldSelf"] == true;
    let is_settled = match accepted {
        Some(accepted) => !reads_a_difference(source, value, accepted),
        None => source.contains("oldSelf") && !is_optional,
    };
    if is_settled {
        return Ok(());
    }
    let old = match accepted {
        _ if !is_optional => "oldSelf",
        Some(_) => "optional.of(oldSelf)",
        None => "optional.none()",
    };
    let variables = [("self", value), ("oldSelf", accepted.unwrap_or_default())];
    let variables = Map::from_iter(variables.map(|(name, value)| (name.to_owned(), value.clone())));
    let outcome = match source.contains(".__") || source.contains("__.") || source.contains("__dash__") {
        true => Err("it spells a field's name with escapes".to_owned()),
        false => Expression::parse(&source.replace("oldSelf", old)).and_then(|rule| rule.holds(&variables)),
    };
    match outcome {
        Ok(true) => Ok(()),
        Ok(false) => {
            Err(Fault::Broken(rule["message"].as_str().map_or_else(|| format!("failed rule: {source}"), str::to_owned)))
        }
        Err(cause) => {
            Err(Fault::Unchecked(format!("cannot check the rule `{source}`, as {cause}; set its fields in the spec")))
        }
    }
}

/// Whether any `self.a.b` in the rule leads to something that differs. If none does, the API server has judged it.
fn reads_a_difference(source: &str, value: &Json, accepted: &Json) -> bool {
    source.split("self").skip(1).any(|mut rest| {
        let (mut value, mut accepted) = (value, accepted);
        while let Some(selection) = rest.strip_prefix('.').filter(|_| value.is_object() && accepted.is_object()) {
            let selection = selection.trim_start_matches('?');
            rest = selection.trim_start_matches(|letter: char| letter.is_alphanumeric() || letter == '_');
            let key = &selection[..selection.len() - rest.len()];
            if key.is_empty() || key.contains("__") || rest.trim_start().starts_with('(') {
                break;
            }
            (value, accepted) = (&value[key], &accepted[key]);
        }
        value != accepted
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(rule: &str, value: Json) -> Result<(), String> {
        let checked = check_rule(&json!({"rule": rule}), &value, Some(&json!({"size": "1Gi", "name": "a"})));
        Judge { refuses_unchecked: true }.weigh(checked)
    }

    #[test]
    fn a_rule_with_an_unknown_function_refuses_only_the_fields_that_it_reads() {
        let rule = "quantity(self.size).isLessThan(quantity('2Gi'))";
        assert_eq!(judge(rule, json!({"size": "1Gi", "name": "b"})), Ok(()));
        assert!(judge(rule, json!({"size": "9Gi"})).unwrap_err().starts_with("cannot check the rule"));
    }

    #[test]
    fn rules_see_the_stored_resource_as_the_old_one_and_have_functions_for_texts() {
        for rule in ["self.name == oldSelf.name", "self.name.lowerAscii() == self.name", "self.size() > 1"] {
            assert_eq!(judge(rule, json!({"name": "B"})), Err(format!("failed rule: {rule}")));
        }
    }
}
