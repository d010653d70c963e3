//! The digests in a HelmRelease's status, which must agree with those that Flux has left there.

use std::collections::BTreeMap;

use opwright_yaml::{EmitError, Emitter, Style, ToYaml};
use serde::Serialize;
use serde_json::{Map, Value as Json, json};

pub fn of_text(text: &str) -> String {
    opwright_source::digest_of(text.as_bytes())
}

pub fn of_values(values: &Map<String, Json>) -> String {
    let written = || opwright_yaml::write(&Sorted::Map(values), Style::Faithful, usize::MAX);
    of_text(&if values.is_empty() { String::new() } else { written().unwrap_or_else(|_| json!(values).to_string()) })
}

/// Flux sorts keys by their bytes, where `toYaml` puts letters last and compares runs of digits as numbers.
enum Sorted<'a> {
    Map(&'a Map<String, Json>),
    Value(&'a Json),
}

impl ToYaml for Sorted<'_> {
    fn emit(&self, out: &mut Emitter) -> Result<(), EmitError> {
        match *self {
            Self::Map(map) | Self::Value(Json::Object(map)) => {
                out.fields(BTreeMap::from_iter(map.iter().map(|(key, value)| (key.as_str(), Self::Value(value)))))
            }
            Self::Value(Json::Array(items)) => out.list(items.iter().map(Self::Value)),
            Self::Value(scalar) => scalar.emit(out),
        }
    }
}

/// Of the line that Go's JSON encoder writes.
pub fn of_setting(setting: &impl Serialize) -> String {
    let json = serde_json::to_string(setting).unwrap_or_default();
    of_text(&(json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026") + "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_hashed_as_yaml() {
        assert!(of_values(&Map::from_iter([("replicaCount".into(), 2.0.into())])).starts_with("sha256:e15c415d6276"));
        assert!(of_values(&Map::new()).starts_with("sha256:e3b0c44298fc"));
    }

    #[test]
    fn keys_are_sorted_by_their_bytes_at_every_depth() {
        let values = json!({"DB_HOST": "a", "DBNAME": "b", "list": [{"a9": 1, "a10": {}}]});
        let text = "DBNAME: b\nDB_HOST: a\nlist:\n- a10: {}\n  a9: 1\n";
        assert_eq!(of_values(values.as_object().unwrap()), of_text(text));
    }
}
