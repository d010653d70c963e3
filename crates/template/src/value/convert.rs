//! Values to and from Rust's types and JSON.

use serde_json::Value as Json;

use super::{List, Map, Str, Struct, Value, deep_copy};
use crate::{Budget, Fault};

impl Value {
    /// Whole numbers become `int64` and the others `float64`, as in an unstructured Kubernetes object.
    pub fn from_json(json: &Json) -> Value {
        match json {
            Json::Null => Value::Nil,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => match number.as_i64() {
                Some(whole) => Value::int64(whole),
                None => Value::Float(number.as_f64().unwrap_or(f64::NAN)),
            },
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Value::List(items.iter().map(Value::from_json).collect()),
            Json::Object(entries) => Value::Map(Map::from_json(entries)),
        }
    }

    /// What `toJson` writes, as a tree. A whole `float64` becomes an integer, as it does in that text.
    pub fn to_json(&self) -> Result<Json, Fault> {
        crate::go::json::to_tree(&mut Budget::default(), self)
    }

    /// A copy that shares no map with this value.
    pub fn deep_copy(&self) -> Result<Value, Fault> {
        Ok(deep_copy(&mut Budget::default(), self, 0)?)
    }
}

impl Map {
    /// See [`Value::from_json`].
    pub fn from_json(entries: &serde_json::Map<String, Json>) -> Map {
        entries.iter().map(|(key, value)| (key.as_str(), Value::from_json(value))).collect()
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(source: $source) -> Self {
                Value::$variant(source.into())
            }
        }
    )*};
}

value_from! {
    bool => Bool,
    f64 => Float,
    Str => Str,
    &str => Str,
    String => Str,
    &[u8] => Str,
    Vec<u8> => Str,
    List => List,
    Map => Map,
    Struct => Struct,
}
