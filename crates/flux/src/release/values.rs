//! Merges a HelmRelease's values. No I/O.

use opwright_engine::values_from::Part;
use opwright_manifest::overlay;
use serde_json::{Map, Value as Json};

/// Later references win over earlier ones, and the spec's own values over them all. A target path beats the spec only
/// where Flux happens to write through to the spec's values: see `write_through`.
pub fn merge(parts: &[Part], own: Option<&Map<String, Json>>) -> Result<Map<String, Json>, String> {
    let (mut merged, mut own) = (Map::new(), own.map(with_floats).unwrap_or_default());
    for part in parts {
        match part {
            Part::File(values) => overlay(&mut merged, with_floats(values)),
            Part::Single(single) => {
                // The path may lead into a list that only the spec has.
                let (before, mut marked) = (merged.clone(), merged.clone());
                overlay(&mut merged, own.clone());
                overlay(&mut marked, with_marked_lists(&own));
                single.set(&mut merged)?;
                single.set(&mut marked)?;
                write_through(&mut own, &before, &marked, &merged);
            }
        }
    }
    overlay(&mut merged, own);
    Ok(merged)
}

/// Makes each list one longer, which shows afterwards whether a target path changed the list or replaced it.
fn with_marked_lists(values: &Map<String, Json>) -> Map<String, Json> {
    let mark = |value: &Json| match value {
        Json::Array(members) => members.iter().cloned().chain([Json::Null]).collect(),
        Json::Object(fields) => with_marked_lists(fields).into(),
        other => other.clone(),
    };
    values.iter().map(|(key, value)| (key.clone(), mark(value))).collect()
}

/// Flux merges the spec's values without copying a list, or a map that the values `before` lack. So what a target path
/// changes inside one of those changes in the spec too, and outlasts the final merge. Flux's manual says that a target
/// path always wins, but a release that is taken over must keep the values that it has.
fn write_through(
    own: &mut Map<String, Json>,
    before: &Map<String, Json>,
    marked: &Map<String, Json>,
    merged: &Map<String, Json>,
) {
    for (key, value) in own {
        match (value, before.get(key), marked.get(key), merged.get(key)) {
            (Json::Object(own), Some(Json::Object(before)), Some(Json::Object(marked)), Some(Json::Object(merged))) => {
                write_through(own, before, marked, merged)
            }
            (Json::Object(own), _, _, Some(Json::Object(merged))) => own.clone_from(merged),
            (Json::Array(own), _, Some(Json::Array(marked)), Some(Json::Array(merged)))
                if merged.len() == own.len() && marked.len() > own.len() =>
            {
                own.clone_from(merged)
            }
            _ => {}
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
        // The target path has become a part of the spec's map, which comes last.
        assert_eq!(
            merged(&[single, file], json!({"db": {"name": "own"}})),
            json!({"db": {"host": "single", "name": "own"}})
        );
    }

    #[test]
    fn a_target_path_wins_inside_the_specs_maps_and_lists() {
        let references = [(Some("db.host"), "single"), (Some("env[0].value"), "single")];
        let own = json!({"db": {"host": "own"}, "env": [{"name": "own"}]});
        assert_eq!(
            merged(&references, own),
            json!({"db": {"host": "single"}, "env": [{"name": "own", "value": "single"}]})
        );
    }

    #[test]
    fn the_spec_wins_at_the_top_and_in_a_map_that_an_earlier_reference_has() {
        assert_eq!(merged(&[(Some("host"), "single")], json!({"host": "own"})), json!({"host": "own"}));
        let references = [(None, "db: {name: file}"), (Some("db.host"), "single"), (Some("db.user"), "single")];
        assert_eq!(
            merged(&references, json!({"db": {"host": "own"}})),
            json!({"db": {"host": "own", "name": "file", "user": "single"}})
        );
    }
}
