//! Finds the schemas within a schema.

use crate::{Json, JsonMap};

/// Visits every object that could be a schema. A reference may point anywhere, so only literal values are left out.
pub(super) fn for_each_schema(value: &mut Json, visit: &mut dyn FnMut(&mut JsonMap)) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(|item| for_each_schema(item, visit)),
        Json::Object(keywords) => {
            visit(keywords);
            for (keyword, inner) in keywords {
                match (keyword.as_str(), inner) {
                    ("const" | "default" | "enum" | "examples", _) => {}
                    (
                        "$defs" | "definitions" | "dependencies" | "dependentSchemas" | "patternProperties"
                        | "properties",
                        Json::Object(by_name),
                    ) => by_name.values_mut().for_each(|schema| for_each_schema(schema, visit)),
                    (_, inner) => for_each_schema(inner, visit),
                }
            }
        }
        _ => {}
    }
}
