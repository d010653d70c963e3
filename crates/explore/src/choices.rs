//! The other values worth trying for one field.

use std::mem::discriminant;

use opwright_chart::ValuePath;
use opwright_manifest::{items, text};
use serde_json::json;

use crate::{Json, RELEASE_NAMESPACE, plausible, schema, values};

/// The text in every made-up name and key, so that it can be recognised in output. A quantity or a port cannot have it.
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
    /// What the chart's comments show for it. An empty list or map tells only the type.
    pub example: Option<&'a Json>,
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
        if self.type_name() != "boolean"
            && self.type_name() != "object"
            && let Some(version) = plausible::cluster_version(self.path)
        {
            return Vec::from_iter(
                (is_other(&&version) && self.allows(&version)).then(|| Choice::Guess(vec![version.clone()])),
            );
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
        // A chart may search the text of a list or a map for a word, which is then no value for the field.
        let is_block = self.example.is_some_and(|example| !values::is_empty(example));
        let takes_text = self.type_name() == "string" || self.type_name().is_empty() && !is_block;
        let fits = |value: &&Json| value.is_string() && takes_text && **value != "";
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
            .filter(|constant| self.allows(constant))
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

    fn allows(&self, value: &Json) -> bool {
        schema::allows(self.schema, value)
    }

    /// The values to make up, the likeliest first.
    fn shapes(&self) -> Vec<Json> {
        let plain = self.plain_shapes(self.type_name());
        let mut shapes = match self.current {
            current if values::is_empty(current) => self.fillings(plain),
            Json::String(current) => {
                let named = plausible::by_name(self.path).iter().filter(|value| value.is_string()).cloned();
                plausible::like(self.path, current).into_iter().chain(named).chain(plain).collect()
            }
            _ => plain,
        };
        let mut seen = Vec::from([self.current.clone()]);
        shapes.retain(|shape| {
            !seen.contains(shape) && {
                seen.push(shape.clone());
                true
            }
        });
        let allowed = Vec::from_iter(shapes.iter().filter(|shape| self.allows(shape)).cloned());
        if allowed.is_empty() && shapes.iter().any(Json::is_string) {
            // Even a text that a pattern refuses opens the branches that a good one would.
            return plausible::fitting(self.schema)
                .filter(|text| text != self.current)
                .map_or(shapes, |text| vec![text]);
        }
        allowed
    }

    /// For an empty field. Charts write `{}` for a list and `""` for anything, so its type counts least.
    fn fillings(&self, plain: Vec<Json>) -> Vec<Json> {
        let is_like = |one: &Json, other: &Json| discriminant(one) == discriminant(other);
        let shown = self.example.filter(|example| !values::is_empty(example));
        let mut likely = plausible::by_name(self.path).to_vec();
        likely.retain(|value| shown.is_none_or(|shown| is_like(value, shown)) && self.is_stored_whole(value));
        likely.sort_by_key(|value| !is_like(value, self.current));
        likely.extend(shown.filter(|shown| self.is_stored_whole(shown)).cloned());
        if self.type_name() == "string" {
            // A chart may take a block as text, to run it through `tpl`.
            let as_text = |value: &Json| {
                value.as_str().map_or_else(|| opwright_yaml::from_json(value).trim_end().into(), Json::from)
            };
            let (numbers, texts) =
                (likely.iter().filter(|value| value.is_number()).cloned(), likely.iter().map(as_text));
            return numbers.chain(texts).chain(plain).chain(likely.iter().cloned()).collect();
        }
        let is_confirmed = likely.first().is_some_and(|value| is_like(value, self.current));
        let other = match self.current {
            _ if is_confirmed || !schema::type_of(self.schema).is_empty() => Vec::new(),
            Json::Object(_) => self.plain_shapes("array"),
            Json::Array(_) => self.plain_shapes("object"),
            _ => Vec::new(),
        };
        let is_told_otherwise = self.example.is_some_and(|example| other.iter().any(|shape| is_like(shape, example)));
        let rest = if is_told_otherwise { [other, plain] } else { [plain, other] };
        [likely, rest.concat()].concat()
    }

    /// Whether the schema names the keys of a value, where it lists any.
    fn is_stored_whole(&self, value: &Json) -> bool {
        let mut stored = value.clone();
        schema::store(self.schema, &mut stored);
        let lists_keys = [self.schema, &self.schema["items"]].iter().any(|it| it.get("properties").is_some());
        !lists_keys || values::keys(value).iter().all(|key| values::keys(&stored).contains(key))
    }

    /// Values of which nothing is known but the type.
    fn plain_shapes(&self, type_name: &str) -> Vec<Json> {
        let (map, named) = (json!({MADE_UP: MADE_UP}), json!({"name": MADE_UP}));
        let is_described = |inner: &Json| !schema::type_of(inner).is_empty();
        match type_name {
            "integer" | "number" => self.other_number().into_iter().collect(),
            "string" if *self.current == MADE_UP => vec![format!("{MADE_UP}-too").into()],
            // A string may be meant to hold YAML.
            "string" => vec![MADE_UP.into(), format!("{MADE_UP}: {MADE_UP}").into(), format!("- {MADE_UP}").into()],
            "array" if !items(self.current).is_empty() => vec![json!([])],
            "array" if is_described(&self.schema["items"]) => vec![schema::example(self.schema)],
            // Each item may be meant as a line of a map.
            "array" => vec![json!([named]), json!([MADE_UP]), json!([format!("{MADE_UP}: {MADE_UP}")])],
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
        // Kubernetes takes only 1 for these.
        let name = self.path.to_string();
        if ["livenessProbe.successThreshold", "startupProbe.successThreshold"].iter().any(|end| name.ends_with(end)) {
            return None;
        }
        let bound = |name: &str, default: f64| self.schema[name].as_f64().unwrap_or(default);
        let (least, most) = (bound("minimum", 0.0), bound("maximum", f64::from(i32::MAX)));
        let current = self.current.as_f64();
        let near = [current.unwrap_or(1.0) + 1.0, current.unwrap_or(2.0) - 1.0, least, most];
        let other = near.into_iter().find(|number| (least..=most).contains(number) && Some(*number) != current)?;
        Some(if other.fract() == 0.0 { json!(other as i64) } else { json!(other) })
    }
}
