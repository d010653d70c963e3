//! What is known of one value of a chart, and its schema in a CRD.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::{Json, Map};

pub(super) const KEEP_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Type {
    #[default]
    Any,
    Boolean,
    Integer,
    Number,
    Text,
    IntegerOrText,
    List,
    Map,
}

impl Type {
    pub fn allows(self, value: &Json) -> bool {
        let is_whole = value.is_i64();
        match self {
            _ if value.is_null() => true,
            Self::Any => true,
            Self::Boolean => value.is_boolean(),
            Self::Integer => is_whole,
            Self::Number => value.is_number(),
            Self::Text => value.is_string(),
            Self::IntegerOrText => is_whole || value.is_string(),
            Self::List => value.is_array(),
            Self::Map => value.is_object(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Field {
    pub kind: Type,
    pub description: Option<String>,
    pub default: Option<Json>,
    /// Such as `enum` and `minimum`.
    pub constraints: Map,
    /// The chart's schema names one type for it, which is not null.
    pub refuses_null: bool,
    pub fields: BTreeMap<String, Field>,
    /// Keys of `fields`.
    pub required: BTreeSet<String>,
    pub item: Option<Box<Field>>,
}

impl Field {
    /// Fields more than `depth` levels down are not described, and so are stored as they are.
    ///
    /// Nothing that is stored differs from what was sent. Every map keeps unknown keys, as a chart may read any.
    /// Null is allowed, as it removes a default. There are no defaults, which would outlive those of the chart.
    pub fn schema(&self, depth: usize) -> Json {
        let mut schema = match self.kind {
            Type::Any => json!({KEEP_UNKNOWN: true}),
            Type::Boolean => json!({"type": "boolean"}),
            Type::Integer => json!({"type": "integer"}),
            Type::Number => json!({"type": "number"}),
            Type::Text => json!({"type": "string"}),
            Type::IntegerOrText => json!({"x-kubernetes-int-or-string": true}),
            Type::List => {
                let item = self.item.as_deref().filter(|_| depth > 0).cloned().unwrap_or_default();
                json!({"type": "array", "items": item.schema(depth.saturating_sub(1))})
            }
            Type::Map => json!({"type": "object", KEEP_UNKNOWN: true}),
        };
        if self.kind == Type::Map && depth > 0 && !self.fields.is_empty() {
            schema["properties"] =
                self.fields.iter().map(|(key, field)| (key.clone(), field.schema(depth - 1))).collect();
            if !self.required.is_empty() {
                schema["required"] = json!(self.required);
            }
        }
        schema["nullable"] = true.into();
        self.constraints.iter().for_each(|(key, value)| schema[key] = value.clone());
        self.description.iter().for_each(|text| schema["description"] = text.as_str().into());
        schema
    }

    pub fn depth(&self) -> usize {
        self.fields.values().chain(self.item.as_deref()).map(|field| field.depth() + 1).max().unwrap_or(0)
    }
}
