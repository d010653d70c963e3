//! The other values worth trying for one field.

use opwright_chart::ValuePath;
use opwright_manifest::{items, text};
use serde_json::json;

use crate::{Json, RELEASE_NAMESPACE, schema};

/// The text in every made-up string and key, so that it can be recognised in output.
pub const MADE_UP: &str = "made-up";

const MAX_ENUM_VALUES: usize = 16;

/// One thing to try.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Choice {
    /// A value that the schema or the chart itself names, or a boolean turned over.
    Known(Json),
    /// Made-up values of different shapes. The first that renders is taken.
    Guess(Vec<Json>),
}

/// A setting is always text, and often a switch or a list of the namespaces that it applies to.
pub(crate) fn for_setting(compared_with: &[Json]) -> Vec<Choice> {
    let mut texts = Vec::from(["true", RELEASE_NAMESPACE, MADE_UP].map(Json::from));
    texts.extend(compared_with.iter().filter(|value| value.is_string()).cloned());
    texts.into_iter().map(Choice::Known).collect()
}

/// What is known of a field.
pub(crate) struct Clues<'a> {
    pub path: &'a ValuePath,
    pub current: &'a Json,
    /// Null if no schema describes it.
    pub schema: &'a Json,
    pub compared_with: &'a [Json],
}

impl Clues<'_> {
    pub fn choices(&self) -> Vec<Choice> {
        let allowed = items(&self.schema["enum"]);
        let is_other = |value: &&Json| *value != self.current && !value.is_null();
        if !allowed.is_empty() {
            return allowed.iter().filter(is_other).take(MAX_ENUM_VALUES).cloned().map(Choice::Known).collect();
        }
        if self.type_name() == "boolean" {
            // A tag that is off may take away a library, which nobody would ask for.
            if self.path.keys().next() == Some("tags") {
                return Vec::from_iter((*self.current == false).then_some(Choice::Known(json!(true))));
            }
            let is_unset = !self.current.is_boolean();
            let flags = [json!(true), json!(false)].into_iter().filter(|flag| flag != self.current);
            return flags.take(if is_unset { 2 } else { 1 }).map(Choice::Known).collect();
        }
        let fits = |value: &&Json| value.is_string() && matches!(self.type_name(), "" | "string") && **value != "";
        // A loop that compares its key with this field's name looks like a comparison of the field.
        let is_no_key = |value: &&Json| value.as_str() != self.path.keys().next_back();
        let constants = self.compared_with.iter().filter(is_other).filter(fits).filter(is_no_key);
        // One such as `sha256:` is only the start of a value.
        let (starts, whole): (Vec<_>, Vec<_>) =
            constants.partition(|constant| text(constant).ends_with([':', '@', '=']));
        let mut shapes = self.shapes();
        shapes.splice(..0, starts.first().map(|start| format!("{}{MADE_UP}", text(start)).into()));
        whole
            .into_iter()
            .cloned()
            .map(Choice::Known)
            .chain((!shapes.is_empty()).then_some(Choice::Guess(shapes)))
            .collect()
    }

    /// A field's type by its schema, its value, its use or its name.
    fn type_name(&self) -> &str {
        let is_named_as_switch = || matches!(self.path.keys().next_back(), Some("enabled" | "enable" | "create"));
        match (schema::type_of(self.schema), self.current) {
            ("", Json::Bool(_)) => "boolean",
            ("", Json::Number(_)) => "number",
            ("", Json::String(_)) => "string",
            ("", Json::Array(_)) => "array",
            ("", Json::Object(_)) => "object",
            ("", Json::Null) if is_named_as_switch() || self.compared_with.iter().any(Json::is_boolean) => "boolean",
            (described, _) => described,
        }
    }

    fn shapes(&self) -> Vec<Json> {
        let (map, named) = (json!({MADE_UP: MADE_UP}), json!({"name": MADE_UP}));
        let is_described = |inner: &Json| !schema::type_of(inner).is_empty();
        match self.type_name() {
            "integer" | "number" => self.other_number().into_iter().collect(),
            "string" if *self.current == MADE_UP => vec![format!("{MADE_UP}-too").into()],
            // A string may be meant to hold YAML.
            "string" => vec![MADE_UP.into(), format!("{MADE_UP}: {MADE_UP}").into(), format!("- {MADE_UP}").into()],
            "array" if !items(self.current).is_empty() => vec![json!([])],
            "array" if is_described(&self.schema["items"]) => vec![schema::example(self.schema)],
            "array" => vec![json!([named]), json!([MADE_UP])],
            "object" if self.current.as_object().is_some_and(|map| !map.is_empty()) => Vec::new(),
            "object"
                if self.schema.get("properties").is_some() || is_described(&self.schema["additionalProperties"]) =>
            {
                vec![schema::example(self.schema)]
            }
            "object" => vec![map, json!({MADE_UP: named}), json!({MADE_UP: [MADE_UP]})],
            _ if self.schema["x-kubernetes-int-or-string"] == true => vec![json!(1), MADE_UP.into()],
            _ => vec![MADE_UP.into(), map, json!([named]), json!([MADE_UP]), json!(1), json!(true)],
        }
    }

    fn other_number(&self) -> Option<Json> {
        let bound = |name: &str, default: f64| self.schema[name].as_f64().unwrap_or(default);
        let (least, most) = (bound("minimum", 0.0), bound("maximum", f64::from(i32::MAX)));
        let current = self.current.as_f64();
        let near = [current.unwrap_or(1.0) + 1.0, current.unwrap_or(2.0) - 1.0, least, most];
        let other = near.into_iter().find(|number| (least..=most).contains(number) && Some(*number) != current)?;
        Some(if other.fract() == 0.0 { json!(other as i64) } else { json!(other) })
    }
}
