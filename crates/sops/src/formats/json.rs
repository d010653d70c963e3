//! JSON, with its keys in their order, and written as Go writes it.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

use super::{Format, check_size, with_metadata};
use crate::Error;
use crate::tree::{File, Member, Value, entries};

const NOT_FINITE: &str = "it has a number that is not finite";

pub fn read(text: &str) -> Result<File, Error> {
    file_of(serde_json::from_str(text))
}

pub fn read_object(object: &Json) -> Result<File, Error> {
    file_of(Value::deserialize(object))
}

fn file_of(root: serde_json::Result<Value>) -> Result<File, Error> {
    match root.map_err(Error::damaged)? {
        Value::Map(members) => Ok(with_metadata(vec![members])),
        _ => Err(Error::damaged("it is not a JSON object")),
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(Value::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.try_into().map_or(Value::Float(value as f64), Value::Int))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Value::Float(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(Value::text(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let next = || items.next_element().map(|item| item.map(|item| Member::entry("", item))).transpose();
        std::iter::from_fn(next).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let next = || map.next_entry().map(|entry| entry.map(|(key, value)| Member::Entry { key, value })).transpose();
        std::iter::from_fn(next).collect::<Result<_, _>>().map(Value::Map)
    }
}

/// An object passes through JSON text in Flux too, where `1.0` becomes an integer.
pub fn write_object(documents: &[Vec<Member>]) -> Result<Json, Error> {
    let text = Format::Json.write(documents)?;
    serde_json::from_slice(&text)
        .map_err(|_| Error::Unwritable { format: Format::Json, cause: "it is nested too deeply" })
}

pub fn write(members: &[Member]) -> Result<String, &'static str> {
    let mut out = String::new();
    collection(members, true, 0, &mut out)?;
    Ok(out + "\n")
}

fn collection(members: &[Member], is_map: bool, depth: usize, out: &mut String) -> Result<(), &'static str> {
    let new_line = |depth| format!("\n{}", "\t".repeat(depth));
    out.push(if is_map { '{' } else { '[' });
    for (index, (key, value)) in entries(members).enumerate() {
        check_size(out.len())?;
        out.extend([if index > 0 { "," } else { "" }, &new_line(depth + 1)]);
        if is_map {
            out.extend([&string(key.as_bytes()), ": "]);
        }
        match value {
            Value::Map(inner) => collection(inner, true, depth + 1, out)?,
            Value::List(inner) => collection(inner, false, depth + 1, out)?,
            Value::Null => out.push_str("null"),
            Value::Bool(value) => out.push_str(&value.to_string()),
            Value::Int(value) => out.push_str(&value.to_string()),
            Value::Float(value) => out.push_str(&number(*value).ok_or(NOT_FINITE)?),
            Value::Time(_) | Value::Text(_) => out.push_str(&string(&value.canonical())),
        }
    }
    if entries(members).next().is_some() {
        out.push_str(&new_line(depth));
    }
    out.push(if is_map { '}' } else { ']' });
    Ok(())
}

fn number(value: f64) -> Option<String> {
    value.is_finite().then(|| match value.abs() {
        1e21.. => format!("{value:e}").replace('e', "e+"),
        0.0 | 1e-6.. => value.to_string(),
        _ => format!("{value:e}"),
    })
}

fn string(bytes: &[u8]) -> String {
    let mut out = String::from('"');
    for chunk in bytes.utf8_chunks() {
        let quoted = Json::from(chunk.valid()).to_string();
        for letter in quoted[1..quoted.len() - 1].chars() {
            match letter {
                '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => out.push_str(&format!("\\u{:04x}", u32::from(letter))),
                _ => out.push(letter),
            }
        }
        out.push_str(&"\\ufffd".repeat(chunk.invalid().len()));
    }
    out + "\""
}
