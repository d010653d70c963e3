//! Merges a HelmRelease's values. No I/O.

use std::collections::BTreeMap;

use opwright_chart::PathStep;
use opwright_engine::values_from::Part;
use opwright_manifest::overlay;
use serde_json::{Map, Value as Json};

/// Later references win over earlier ones, and the spec's own values over them all. A target path beats the spec only
/// where Flux happens to write through to the spec's values: see `Shared`.
pub fn merge(parts: &[Part], own: Option<&Map<String, Json>>) -> Result<Map<String, Json>, String> {
    let (mut merged, mut own) = (Map::new(), own.map(with_floats).unwrap_or_default());
    for part in parts {
        match part {
            Part::File(values) => overlay(&mut merged, with_floats(values)),
            Part::Single(single) => {
                let mut shared = Shared::by_merge(&own, &merged);
                // The path may lead into a list that only the spec has.
                overlay(&mut merged, own.clone());
                for assignment in &single.assignments {
                    assignment.apply(&mut merged).map_err(|_| single.refusal())?;
                    if let [first @ PathStep::Key(key), rest @ ..] = &assignment.path[..]
                        && let Some((shared, value)) = shared.get_mut(first).zip(own.get(key))
                        && shared.is_written_by(rest, value)
                    {
                        assignment.apply(&mut own).map_err(|_| single.refusal())?;
                    }
                }
            }
        }
    }
    overlay(&mut merged, own);
    Ok(merged)
}

/// Which of the merged values are the spec's own, and not copies of them.
///
/// Flux merges the spec's values without copying a list, or a map that the earlier values lack. So what a target path
/// changes inside one of those changes in the spec too, and outlasts the final merge. Flux's manual says that a target
/// path always wins, but a release that is taken over must keep the values that it has.
enum Shared {
    Whole,
    /// The value is a copy, and these are the parts of it that may be shared.
    Parts(BTreeMap<PathStep, Shared>),
}

impl Shared {
    fn by_merge(own: &Map<String, Json>, earlier: &Map<String, Json>) -> BTreeMap<PathStep, Self> {
        let part = |key: &String, value: &Json| match (value, earlier.get(key)) {
            (Json::Object(own), Some(Json::Object(earlier))) => Self::Parts(Self::by_merge(own, earlier)),
            _ => Self::Whole,
        };
        own.iter().map(|(key, value)| (PathStep::Key(key.clone()), part(key, value))).collect()
    }

    /// Whether an assignment changes `own`, the spec's value at this place. What it replaces is shared no more.
    fn is_written_by(&mut self, path: &[PathStep], own: &Json) -> bool {
        match (&mut *self, path, own) {
            (Self::Parts(parts), [step, rest @ ..], _) => {
                let own = match step {
                    PathStep::Key(key) => &own[key],
                    PathStep::Index(index) => &own[index],
                };
                return parts.get_mut(step).is_some_and(|part| part.is_written_by(rest, own));
            }
            (Self::Whole, [PathStep::Key(_), ..], Json::Object(_)) => return true,
            (Self::Whole, [PathStep::Index(index), ..], Json::Array(items)) if *index < items.len() => return true,
            // A list is copied to make it longer, and its items are not.
            (Self::Whole, [PathStep::Index(_), ..], Json::Array(items)) => {
                *self = Self::Parts((0..items.len()).map(|index| (PathStep::Index(index), Self::Whole)).collect());
            }
            _ => *self = Self::Parts(BTreeMap::new()),
        }
        false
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
            let reference = Reference { is_typed: true, ..reference };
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
    fn each_assignment_of_a_text_reaches_the_spec_or_not_by_itself() {
        let own = json!({"db": {"host": "own"}, "env": [{"name": "own"}]});
        assert_eq!(merged(&[(Some("db.host"), "single,db=gone")], own.clone())["db"], json!({"host": "single"}));
        assert_eq!(merged(&[(Some("env[1]"), "lost,env[0].name=kept")], own)["env"], json!([{"name": "kept"}]));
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
