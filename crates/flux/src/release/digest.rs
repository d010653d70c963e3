//! The digests in a HelmRelease's status, which must agree with those that Flux has left there.

use serde::Serialize;
use serde_json::{Map, Value as Json};

pub fn of_text(text: &str) -> String {
    opwright_source::digest_of(text.as_bytes())
}

pub fn of_values(values: &Map<String, Json>) -> String {
    of_text(&if values.is_empty() { String::new() } else { opwright_yaml::from_json(&values.clone().into()) })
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
}
