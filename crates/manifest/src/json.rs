//! Forgiving reads of an object's fields: what is absent or of another type reads as empty.

use serde_json::Value as Json;

pub fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn group(object: &Json) -> &str {
    text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group)
}
