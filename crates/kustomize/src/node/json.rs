//! Nodes to and from JSON.
//!
//! Kustomize gets JSON by writing a node as YAML and reading it back. The few values that change on that way change here
//! too, since they reach the cluster changed.

use std::fmt::Write;

use opwright_yaml::{FromYaml, Span, format_float, resolve};
use serde_json::Value as Json;

use super::{Entry, List, Map, Node, Quotes, Scalar, Tag};
use crate::error::Unlocated;

/// What is wrong, and the keys that lead there, from the inside out.
struct Fault {
    cause: String,
    path: Vec<String>,
}

impl Node {
    pub fn to_json(&self) -> Unlocated<Json> {
        self.clone().into_json()
    }

    pub fn into_json(self) -> Unlocated<Json> {
        convert(self, false, true).map_err(|Fault { cause, mut path }| {
            path.reverse();
            if path.is_empty() { cause } else { format!("{}: {cause}", path.join(".")) }
        })
    }

    pub fn from_json(value: Json) -> Self {
        let plain = |text: String| Scalar { tag: Tag::of(&text), text, quotes: Quotes::None, link: None }.into();
        match value {
            Json::Null | Json::Bool(_) => plain(value.to_string()),
            // Go reads every number of JSON as a float.
            Json::Number(number) => plain(format_float(number.as_f64().unwrap_or_default())),
            Json::String(text) => Scalar { quotes: Quotes::needed_by(&text), text, tag: Tag::Str, link: None }.into(),
            Json::Array(items) => {
                Self::List(List { is_flow: items.is_empty(), items: items.into_iter().map(Self::from_json).collect() })
            }
            Json::Object(fields) => {
                let entry = |(key, value): (String, Json)| Entry {
                    key_quotes: Quotes::needed_by(&key),
                    key,
                    value: Self::from_json(value),
                };
                Self::Map(Map { is_flow: fields.is_empty(), entries: fields.into_iter().map(entry).collect() })
            }
        }
    }
}

pub fn is_string_key(entry: &Entry) -> bool {
    entry.key_quotes != Quotes::None || entry.key.is_empty() || Tag::of(&entry.key) == Tag::Str
}

fn convert(node: Node, in_flow: bool, is_root: bool) -> Result<Json, Fault> {
    let fault = |cause| Fault { cause, path: Vec::new() };
    let below = |step: &dyn std::fmt::Display, mut fault: Fault| {
        fault.path.push(step.to_string());
        fault
    };
    match node {
        Node::Scalar(scalar) => convert_scalar(scalar, in_flow).map_err(fault),
        Node::List(List { items, is_flow }) => (items.into_iter().enumerate())
            .map(|(index, item)| convert(item, in_flow || is_flow, false).map_err(|fault| below(&index, fault)))
            .collect(),
        Node::Map(Map { entries, is_flow }) => {
            let mut fields = serde_json::Map::new();
            for entry in entries {
                if !is_root && !is_string_key(&entry) {
                    return Err(fault(format!("the key {} is not a string; put it in quotes", entry.key)));
                }
                let value =
                    convert(entry.value, in_flow || is_flow, false).map_err(|fault| below(&entry.key, fault))?;
                match fields.entry(entry.key) {
                    serde_json::map::Entry::Vacant(place) => place.insert(value),
                    taken => return Err(fault(format!("the key {} is given twice", taken.key()))),
                };
            }
            Ok(fields.into())
        }
    }
}

fn convert_scalar(Scalar { text, tag, quotes, .. }: Scalar, in_flow: bool) -> Unlocated<Json> {
    let spelt = if tag == Tag::Str { tag } else { Tag::of(&text) };
    let is_mistagged = tag != Tag::None && tag != spelt;
    if is_mistagged && (tag, spelt) != (Tag::Float, Tag::Int) {
        return Err(format!("the field held {}, and its new value is not one", tag.name()));
    }
    // In brackets, the writer quotes an empty text and any text with a colon.
    let is_quoted = quotes != Quotes::None || in_flow && (text.is_empty() || spelt != Tag::Str && text.contains(':'));
    if spelt == Tag::Str || is_quoted && !is_mistagged {
        return Ok(if quotes == Quotes::Folded && !in_flow { refolded(text) } else { text }.into());
    }
    match resolve(&text) {
        Some(opwright_yaml::Scalar::Float(value)) if !value.is_finite() => {
            Err("infinity and NaN cannot be stored".into())
        }
        Some(value) => Ok(Json::scalar(value, Span::default())),
        None => Ok(rfc_3339(&text).into()),
    }
}

/// A folded scalar after go-yaml has written and read it.
///
/// The writer must add a line break where the reader will fold one away, which depends on the next line. It looks at the
/// first line instead. So an empty line appears before each indented part, or, if the first line is indented, lines join.
fn refolded(text: String) -> String {
    let is_indented = |line: &str| line.starts_with([' ', '\t']);
    if Quotes::needed_by(&text) != Quotes::Literal {
        return text;
    }
    let adds_breaks = !is_indented(text.trim_start_matches('\n'));
    let body = text.trim_end_matches('\n');
    let (mut result, mut previous, mut breaks) = (String::new(), None::<&str>, 0);
    for line in body.split('\n') {
        if !line.is_empty() {
            let follows_flush_line = previous.is_some_and(|previous| !is_indented(previous));
            let is_folded = follows_flush_line && !is_indented(line);
            let kept = breaks + usize::from(follows_flush_line && adds_breaks) - usize::from(is_folded);
            result.push_str(&if is_folded && kept == 0 { " ".to_owned() } else { "\n".repeat(kept) });
            result.push_str(line);
            (previous, breaks) = (Some(line), 0);
        }
        breaks += 1;
    }
    let last_breaks = text.len() - body.len();
    let gains_one = last_breaks > 1 && adds_breaks && previous.is_some_and(|line| !is_indented(line));
    result + &"\n".repeat(last_breaks + usize::from(gains_one))
}

/// A valid YAML timestamp as Go prints a time in JSON.
fn rfc_3339(timestamp: &str) -> String {
    let (date, time) = timestamp.split_once(['T', 't', ' ']).unwrap_or((timestamp, "0:0:0"));
    let (time, zone) = time.split_at(time.find(['Z', '+', '-']).unwrap_or(time.len()));
    let (time, fraction) = time.trim_start().split_once(['.', ',']).unwrap_or((time.trim_start(), ""));
    let padded = |text: &str, separator| {
        text.split(separator).map(|part| format!("{part:0>2}")).collect::<Vec<_>>().join(separator)
    };
    let fraction = fraction[..fraction.len().min(9)].trim_end_matches('0');
    let point = if fraction.is_empty() { "" } else { "." };
    let zone = if matches!(zone, "" | "+00:00" | "-00:00") { "Z" } else { zone };
    format!("{}T{}{point}{fraction}{zone}", padded(date, "-"), padded(time, ":"))
}

/// JSON text with the escapes that Go adds, which keep it safe inside HTML.
pub fn go_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            // Writing to a `String` cannot fail.
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => _ = write!(escaped, "\\u{:04x}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    escaped
}
