//! Keeps secret values out of text that more people may read than the Secrets themselves.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{items, text};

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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, other: &Secrets) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn add(&mut self, value: &str) {
        let value = value.trim();
        if value.len() < SHORTEST || matches!(value, "true" | "false" | "null") {
            return;
        }
        if value.len() <= LONGEST {
            self.0.insert(value.to_owned());
            self.0.insert(BASE64_STANDARD.encode(value));
            // As `quote` and error messages print it.
            self.0.insert(Json::from(value).to_string().trim_matches('"').to_owned());
        }
        // Indenting or folding a long value leaves its lines whole.
        for mut line in value.lines().map(str::trim) {
            while line.len() >= 2 * SHORTEST_WITHIN_WORDS {
                let (piece, rest) = line.split_at(line.floor_char_boundary(LONGEST));
                self.0.insert(piece.to_owned());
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
            _ => {
                let key = key.to_ascii_lowercase().replace(['_', '-'], "");
                if SECRET_KEY_ENDINGS.iter().any(|ending| key.ends_with(ending)) {
                    self.add_all(value);
                }
            }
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
        self.0.retain(|value| !public_name.contains(value.as_str()));
    }

    pub fn mask(&self, message: &str) -> String {
        let present = self.0.iter().filter(|value| message.contains(value.as_str()));
        let finder = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .match_kind(MatchKind::LeftmostLongest)
            .build(present);
        let Ok(finder) = finder else { return MASK.to_owned() };
        let mut masked = String::with_capacity(message.len());
        finder.replace_all_with(message, &mut masked, |found, value, masked| {
            let in_a_word = message[..found.start()].ends_with(char::is_alphanumeric)
                || message[found.end()..].starts_with(char::is_alphanumeric);
            masked.push_str(if in_a_word && value.len() < SHORTEST_WITHIN_WORDS { value } else { MASK });
            true
        });
        masked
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_masked_plain_encoded_and_quoted() {
        let mut secrets = Secrets::default();
        secrets.add_object(&json!({"kind": "Secret", "data": {"password": BASE64_STANDARD.encode("hun\"ter22")}}));
        assert_eq!(
            secrets.mask(r#"a hun"ter22 b "hun\"ter22" c aHVuInRlcjIy"#),
            r#"a REDACTED b "REDACTED" c REDACTED"#
        );
    }

    #[test]
    fn a_short_secret_is_masked_as_a_word_only() {
        let mut secrets = Secrets::default();
        secrets.add_if_named_so("", &json!({"db": {"root_password": "admin", "user": "other"}}));
        assert_eq!(secrets.mask("admin, administrator, other"), "REDACTED, administrator, other");
    }

    #[test]
    fn a_manifest_keeps_all_but_the_content_of_its_secrets() {
        let manifest = "---\n# Source: a\nkind: Secret\nstringData: {pin: '1'}\n---\n# Source: b\nkind: Pod # Secret\n";
        assert_eq!(
            Secrets::default().mask_manifest(manifest),
            "---\n# Source: a\nkind: Secret\nstringData:\n  pin: REDACTED\n---\n# Source: b\nkind: Pod # Secret\n"
        );
    }
}
