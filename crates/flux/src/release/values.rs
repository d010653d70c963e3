//! Merges a HelmRelease's values. No I/O.

use opwright_engine::values_from::Part;
use opwright_manifest::overlay;
use serde_json::{Map, Value as Json};

/// Later references win over earlier ones, and the spec's own values over all but those that have a target path.
pub fn merge(parts: &[Part], own: Option<&Map<String, Json>>) -> Result<Map<String, Json>, String> {
    let (mut merged, mut own) = (Map::new(), own.map(with_floats).unwrap_or_default());
    for part in parts {
        match part {
            Part::File(values) => overlay(&mut merged, with_floats(values)),
            Part::Single(single) => {
                // The path may lead into a list that only the spec has.
                overlay(&mut merged, own.clone());
                single.set(&mut merged)?;
                follow(&mut own, &merged);
            }
        }
    }
    overlay(&mut merged, own);
    Ok(merged)
}

/// Gives each of `own`'s values the one that `merged` has in its place.
fn follow(own: &mut Map<String, Json>, merged: &Map<String, Json>) {
    for (key, value) in own {
        match (value, merged.get(key)) {
            (Json::Object(own), Some(Json::Object(merged))) => follow(own, merged),
            (value, Some(merged)) => value.clone_from(merged),
            (_, None) => {}
        }
    }
}

/// Flux hands every number of YAML or JSON to the chart as a `float64`.
pub fn with_floats(values: &Map<String, Json>) -> Map<String, Json> {
    fn convert(value: &Json) -> Json {
        match value {
            Json::Number(number) => number.as_f64().into(),
            Json::Array(members) => members.iter().map(convert).collect(),
            Json::Object(fields) => with_floats(fields).into(),
            other => other.clone(),
        }
    }
    values.iter().map(|(key, value)| (key.clone(), convert(value))).collect()
}

#[cfg(test)]
mod tests {
    use opwright_engine::values_from::{Reference, Referenced};
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    /// Each reference is a target path, or none for a file, and its text.
    fn merged(references: &[(Option<&str>, &str)], own: Json) -> Json {
        let mut referenced = Referenced::default();
        for (path, text) in references {
            let reference =
                Reference::deserialize(json!({"kind": "ConfigMap", "name": "a", "targetPath": path})).unwrap();
            referenced.add(&reference, Some(&json!({"data": {"values.yaml": text}}))).unwrap();
        }
        merge(&referenced.parts, own.as_object()).unwrap().into()
    }

    #[test]
    fn the_last_reference_wins_whether_it_is_a_file_or_has_a_target_path() {
        let (single, file) = ((Some("db.host"), "single"), (None, "db: {host: file, name: file}"));
        assert_eq!(merged(&[single, file], json!({}))["db"]["host"], "file");
        assert_eq!(merged(&[file, single], json!({}))["db"]["host"], "single");
        assert_eq!(
            merged(&[single, file], json!({"db": {"name": "own"}})),
            json!({"db": {"host": "file", "name": "own"}})
        );
    }

    #[test]
    fn a_target_path_wins_over_the_specs_values_and_reaches_into_their_lists() {
        let references = [(Some("db.host"), "single"), (Some("env[0].value"), "single")];
        let own = json!({"db": {"host": "own"}, "env": [{"name": "own"}]});
        assert_eq!(
            merged(&references, own),
            json!({"db": {"host": "single"}, "env": [{"name": "own", "value": "single"}]})
        );
    }
}
