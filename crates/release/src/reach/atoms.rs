//! The pieces of a resource's values that are its own, and values in which they are replaced by marks.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use opwright_chart::Chart;
use serde_json::{Map, Value as Json};

use super::Footprint;

/// A longer word could be an encoded object.
const LONGEST_WORD: usize = 63;
/// That of a version or a quantity.
const LONGEST_AMOUNT: usize = 16;

pub(super) struct Atoms {
    values: Json,
    /// The chart's defaults with the watch's values.
    authored: Json,
}

/// A piece of the values that `authored` does not have at its place.
struct Atom {
    text: String,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Key,
    Text,
    Number,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Suspicion {
    /// It can be no part of an object's kind or namespace.
    None,
    /// It is a word that resembles no address outside.
    Unrelated,
    /// It resembles an address, but the templates have the same word, and may only compare it.
    Switch,
    /// As `Switch`, and it is a whole kind or namespace.
    SwitchOrAddress,
    Marked,
}

/// What takes the place of text that could hold YAML or a template. Any one of them may break a template.
#[derive(Clone, Copy)]
pub(super) enum Filler {
    Mark,
    Empty,
    Default,
}

impl Atoms {
    pub fn new(values: &Map<String, Json>, authored: Json) -> Self {
        Self { values: values.clone().into(), authored }
    }

    /// For each atom in turn. `lists` says that a lookup outside lacks a name or a namespace, as an empty text may cause.
    pub fn judge(&self, chart: &Chart, outside: &Footprint, lists: bool) -> Vec<Suspicion> {
        let named = outside.looked_up().filter(|id| !id.namespace.is_empty()).map(|id| &id.name);
        let places: Vec<String> = outside.ids().map(|id| &id.namespace).chain(named).map(|it| letters(it)).collect();
        let kinds: Vec<String> = outside.ids().flat_map(|id| [letters(&id.group), letters(&id.kind)]).collect();
        let mut suspicions = Vec::new();
        rewrite(&self.values, &self.authored, &mut |atom, value| {
            suspicions.push(atom.judge(chart, &places, &kinds, lists));
            Some(value)
        });
        suspicions
    }

    pub fn neutral(&self, marked: &BTreeSet<usize>, filler: Filler) -> Map<String, Json> {
        let mut positions = 0..;
        let rewritten = rewrite(&self.values, &self.authored, &mut |atom, value| {
            let Some(position) = positions.next().filter(|it| marked.contains(it)) else { return Some(value) };
            match (atom.role, filler) {
                (Role::Number, _) => Some(value.as_i64().unwrap_or(0).wrapping_add(1).into()),
                (Role::Text, Filler::Empty) if !is_word(&atom.text) => Some("".into()),
                (Role::Text, Filler::Default) if !is_word(&atom.text) => None,
                _ => Some(atom.marked(position).into()),
            }
        });
        match rewritten {
            Some(Json::Object(values)) => values,
            _ => Map::new(),
        }
    }
}

impl Atom {
    fn judge(&self, chart: &Chart, places: &[String], kinds: &[String], lists: bool) -> Suspicion {
        let text = &self.text;
        let decoded = BASE64_STANDARD.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let forms: Vec<String> = [text].into_iter().chain(&decoded).map(|form| letters(form)).collect();
        let resembles = |field: &String| {
            let overlaps = |word: &String| !word.is_empty() && (field.contains(word) || word.contains(field));
            !field.is_empty() && forms.iter().any(overlaps)
        };
        let is_amount =
            text.len() <= LONGEST_AMOUNT && text.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
        let is_inert = self.role == Role::Number
            || (is_amount && is_word(text))
            || text.bytes().all(|byte| byte.is_ascii_digit() || b" */,.-".contains(&byte));
        let is_authors = || {
            let is_quoted = |word: &str| chart.mentions(&format!("\"{word}\""));
            !text.contains(['{', '\n', '"'])
                && (is_quoted(text)
                    || is_quoted(&text.to_lowercase())
                    || (self.role == Role::Key && chart.mentions(&format!(".{text}"))))
        };
        if is_inert {
            return match places.iter().any(resembles) {
                true => Suspicion::Marked,
                false if text.is_empty() && lists => Suspicion::Switch,
                false => Suspicion::None,
            };
        }
        match (is_authors(), places.iter().chain(kinds).any(resembles)) {
            (true, true) if places.contains(&forms[0]) || (self.role == Role::Text && kinds.contains(&forms[0])) => {
                Suspicion::SwitchOrAddress
            }
            (true, true) => Suspicion::Switch,
            (true, false) => Suspicion::None,
            (false, false) if is_word(text) => Suspicion::Unrelated,
            (false, _) => Suspicion::Marked,
        }
    }

    /// A template may split the text, so a short one keeps as many parts.
    fn marked(&self, position: usize) -> String {
        let is_separator = |letter: char| "./, ".contains(letter);
        if self.text.len() > LONGEST_WORD || !is_word(&self.text.replace(is_separator, "")) {
            return mark(position);
        }
        let separators = self.text.chars().filter(|letter| is_separator(*letter));
        separators.fold(mark(position), |marked, separator| format!("{marked}{separator}{}", mark(position)))
    }
}

/// Templates often change a name's case and punctuation.
fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// Whether the text can be neither YAML of its own nor a template.
fn is_word(text: &str) -> bool {
    text.len() <= LONGEST_WORD && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._/:@+=-".contains(&byte))
}

/// It has only small letters, so that it is valid wherever a name is.
pub(super) fn mark(position: usize) -> String {
    let digits: String = position.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect();
    format!("zq{digits}qz")
}

/// Hands each atom to `change`, always in the same order. None leaves a value out.
fn rewrite(value: &Json, authored: &Json, change: &mut dyn FnMut(Atom, Json) -> Option<Json>) -> Option<Json> {
    let atom = |text: &str, role| Atom { text: text.to_owned(), role };
    match value {
        _ if value == authored => Some(value.clone()),
        Json::Bool(_) => Some(value.clone()),
        Json::Null => change(atom("", Role::Text), Json::Null),
        Json::String(text) => change(atom(text, Role::Text), value.clone()),
        Json::Number(number) => change(atom(&number.to_string(), Role::Number), value.clone()),
        Json::Array(members) => {
            let is_authored = |member| opwright_manifest::items(authored).contains(member);
            let members = members.iter().map(|it| rewrite(it, if is_authored(it) { it } else { &Json::Null }, change));
            Some(members.flatten().collect())
        }
        Json::Object(fields) => {
            let entry = |(key, field): (&String, &Json)| {
                let name = match authored.get(key) {
                    Some(_) => key.as_str().into(),
                    None => change(atom(key, Role::Key), key.as_str().into())?,
                };
                Some((name.as_str()?.to_owned(), rewrite(field, &authored[key], change)?))
            };
            Some(fields.iter().filter_map(entry).collect::<Map<_, _>>().into())
        }
    }
}
