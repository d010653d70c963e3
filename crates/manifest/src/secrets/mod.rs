//! Keeps secret values out of text that more people may read than the Secrets themselves.

mod finder;
#[cfg(test)]
mod tests;
mod unescape;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{items, text};
use finder::{Finder, Found};

/// Stands in for a secret. It is valid both as plain YAML and as base64.
pub const MASK: &str = "REDACTED";

/// Shorter values would match all over ordinary text.
const SHORTEST: usize = 4;
/// Below this length a value is masked only where it stands as a whole word.
const SHORTEST_WITHIN_WORDS: usize = 8;
/// Long values are recognised by their lines, and long lines in pieces of this size.
const LONGEST: usize = 512;
const SECRET_KEY_ENDINGS: [&str; 8] =
    ["password", "passwd", "passphrase", "token", "apikey", "privatekey", "secretkey", "accesskey"];

/// Whether a key, such as `adminPassword`, says that its value is a secret.
pub fn is_secret_name(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace(['_', '-'], "");
    SECRET_KEY_ENDINGS.iter().any(|ending| key.ends_with(ending))
}

/// Stored as a list of the values. Their other forms are recognised when a text is masked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secrets {
    values: BTreeSet<String>,
    /// Made at the first search after a change.
    #[serde(skip)]
    finder: OnceLock<Option<Arc<Finder>>>,
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn extend(&mut self, other: &Secrets) {
        other.values.iter().for_each(|value| self.insert(value));
    }

    pub fn add(&mut self, value: &str) {
        let value = value.trim();
        if value.len() < SHORTEST || matches!(value, "true" | "false" | "null") {
            return;
        }
        if value.len() <= LONGEST {
            self.insert(value);
        }
        // A text may hold only some lines of a long value.
        for mut line in value.lines().map(str::trim) {
            while line.len() >= 2 * SHORTEST_WITHIN_WORDS {
                let (piece, rest) = line.split_at(line.floor_char_boundary(LONGEST));
                self.insert(piece);
                line = rest;
            }
        }
    }

    /// Adds every string and long number in a tree of values.
    pub fn add_all(&mut self, values: &Json) {
        match values {
            Json::String(value) => self.add(value),
            Json::Number(number) if number.as_i64().is_some_and(|n| n > 65535) => self.add(&number.to_string()),
            Json::Array(members) => members.iter().for_each(|member| self.add_all(member)),
            Json::Object(fields) => fields.values().for_each(|field| self.add_all(field)),
            _ => {}
        }
    }

    /// Adds the value if its key, such as `adminPassword`, says it is a secret, and likewise all within it.
    pub fn add_if_named_so(&mut self, key: &str, value: &Json) {
        match value {
            Json::Object(fields) => fields.iter().for_each(|(key, field)| self.add_if_named_so(key, field)),
            Json::Array(members) => members.iter().for_each(|member| self.add_if_named_so(key, member)),
            _ if is_secret_name(key) => self.add_all(value),
            _ => {}
        }
    }

    /// Adds the content of a Secret or a list of them; any other object adds nothing.
    pub fn add_object(&mut self, object: &Json) {
        items(&object["items"]).iter().for_each(|member| self.add_object(member));
        if object["kind"] != "Secret" {
            return;
        }
        self.add_all(&object["stringData"]);
        for encoded in object["data"].as_object().into_iter().flat_map(|data| data.values()).map(text) {
            self.add(encoded);
            if let Some(plain) = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok()) {
                self.add(&plain);
            }
        }
    }

    /// Forgets values that are part of a name which anybody can list: a Secret often holds a user or host name too.
    pub fn forget_parts_of(&mut self, public_name: &str) {
        if self.values.extract_if(.., |value| public_name.contains(value.as_str())).count() > 0 {
            self.finder.take();
        }
    }

    /// The values of which [`Self::mask`] would hide some form in the text. Of a long value, those are its lines.
    pub fn found_in(&self, text: &str) -> Secrets {
        let Some(found) = self.find(text) else { return self.clone() };
        let positions: BTreeSet<usize> = found.iter().map(|found| found.value).collect();
        let present = self.values.iter().enumerate().filter(|(position, _)| positions.contains(position));
        Self { values: present.map(|(_, value)| value.clone()).collect(), finder: OnceLock::new() }
    }

    /// Hides each value, also where it is escaped, quoted, folded or within base64.
    pub fn mask(&self, message: &str) -> String {
        let Some(mut found) = self.find(message) else { return MASK.to_owned() };
        found.sort_by_key(|found| found.range.start);
        let mut masked = String::with_capacity(message.len());
        let mut done = 0;
        for Found { range, .. } in found {
            let start = message.floor_char_boundary(range.start);
            if start >= done {
                masked.push_str(&message[done..start]);
                masked.push_str(MASK);
            }
            done = done.max(message.ceil_char_boundary(range.end));
        }
        masked + &message[done..]
    }

    /// `None` if there are too many values to search for.
    fn find(&self, text: &str) -> Option<Vec<Found>> {
        if self.is_empty() || text.len() < SHORTEST {
            return Some(Vec::new());
        }
        let finder = self.finder.get_or_init(|| Finder::new(self.values.iter()).ok().map(Arc::new));
        Some(finder.as_ref()?.find(text))
    }

    fn insert(&mut self, value: &str) {
        if !self.values.contains(value) {
            self.values.insert(value.to_owned());
            self.finder.take();
        }
    }

    /// Masks a release's manifest: the content of its Secrets, and secret values wherever else they stand.
    pub fn mask_manifest(&self, manifest: &str) -> String {
        let documents: Vec<String> = manifest.split("\n---\n").map(blank_document).collect();
        self.mask(&documents.join("\n---\n"))
    }
}

fn blank_document(document: &str) -> String {
    if !document.contains("Secret") {
        return document.to_owned();
    }
    let heading = document.lines().take_while(|line| *line == "---" || line.starts_with("# Source:"));
    let heading: String = heading.flat_map(|line| [line, "\n"]).collect();
    let Ok(mut objects) = opwright_yaml::documents_to_json(document) else { return format!("{heading}# {MASK}") };
    if !objects.iter_mut().fold(false, |any, object| blank_secret(object) | any) {
        return document.to_owned();
    }
    let bodies: Vec<String> = objects.iter().map(opwright_yaml::from_json).collect();
    heading + bodies.join("---\n").trim_end()
}

/// Replaces the content of a Secret, or of those in a list, and says whether there was one.
pub fn blank_secret(object: &mut Json) -> bool {
    if object["kind"] != "Secret" {
        let members = object.get_mut("items").and_then(Json::as_array_mut).into_iter().flatten();
        return members.fold(false, |any, member| blank_secret(member) | any);
    }
    for section in ["data", "stringData"] {
        match object.get_mut(section) {
            Some(Json::Object(entries)) => entries.values_mut().for_each(|entry| *entry = MASK.into()),
            Some(Json::Null) | None => {}
            Some(malformed) => *malformed = MASK.into(),
        }
    }
    true
}
