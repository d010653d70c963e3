//! The shape step for a single write. No I/O.
//!
//! A role's patch leaves alone what it does not mention, so an override that is withdrawn would stay for good. Each
//! object therefore carries what the step replaced in it, which is put back before the step is taken again.

use opwright_apply::set_metadata;
use opwright_manifest::{ObjectId, Shape, ShapeError, items, text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

pub const UNSHAPED: &str = "opwright.dev/unshaped";
const FORMAT: u32 = 1;

/// Keys, and in a list an item's name or else its position.
type Path = Vec<String>;

#[derive(Default, Serialize, Deserialize)]
struct Unshaped {
    format: u32,
    /// Null for a field that was not there.
    fields: Vec<(Path, Json)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    /// What the step replaces is noted on the object.
    Noted,
    /// The API server removes what is no longer applied, or the notes are another resource's.
    Needless,
}

/// The pods of these cannot change.
pub fn is_fixed(id: &ObjectId) -> bool {
    id.is("batch", "Job") || id.is("", "Pod")
}

pub fn was_shaped(object: &Json) -> bool {
    object["metadata"]["annotations"][UNSHAPED].is_string()
}

/// Shapes `wanted`, which is what a write would make of `live`, and returns notices.
pub fn reshape(
    wanted: &mut Json,
    live: Option<&Json>,
    shape: &Shape,
    memory: Memory,
) -> Result<Vec<String>, ShapeError> {
    let is_fixed = is_fixed(&ObjectId::of(wanted));
    if let Some(live) = live.filter(|_| is_fixed) {
        for (path, _) in noted(live) {
            put(wanted, &path, at(live, &path).clone());
        }
        note(wanted, live["metadata"]["annotations"][UNSHAPED].as_str());
        return Ok(Vec::new());
    }
    if memory == Memory::Needless && !is_fixed {
        return shape.apply(std::slice::from_mut(wanted));
    }
    if let Some(live) = live {
        for (path, original) in noted(live) {
            if at(wanted, &path) == at(live, &path) {
                put(wanted, &path, original);
            }
        }
    }
    let original = wanted.clone();
    let notices = shape.apply(std::slice::from_mut(wanted))?;
    let mut unshaped = Unshaped { format: FORMAT, fields: Vec::new() };
    compare(&original, wanted, &mut Path::new(), &mut unshaped.fields);
    note(wanted, serde_json::to_string(&unshaped).ok().filter(|_| !unshaped.fields.is_empty()).as_deref());
    Ok(notices)
}

fn noted(live: &Json) -> Vec<(Path, Json)> {
    let unshaped: Unshaped = serde_json::from_str(text(&live["metadata"]["annotations"][UNSHAPED])).unwrap_or_default();
    if unshaped.format == FORMAT { unshaped.fields } else { Vec::new() }
}

fn note(object: &mut Json, unshaped: Option<&str>) {
    match unshaped {
        Some(unshaped) => set_metadata(object, "annotations", UNSHAPED, unshaped),
        None => put(object, &["metadata", "annotations", UNSHAPED].map(String::from), Json::Null),
    }
}

/// Lists each field that differs, with its value in `before`.
fn compare(before: &Json, after: &Json, path: &mut Path, found: &mut Vec<(Path, Json)>) {
    let is_map = |value: &Json| value.is_object() || value.is_null();
    let pairs: Vec<(String, &Json, &Json)> = match (before, after) {
        _ if before == after => return,
        _ if is_map(before) && is_map(after) => {
            keys_of(before, after).map(|key| (key.clone(), &before[key], &after[key])).collect()
        }
        (Json::Array(old), Json::Array(new))
            if old.len() == new.len()
                && old.iter().zip(new).all(|(old, new)| old.is_object() && old["name"] == new["name"]) =>
        {
            let step = |position: usize, item: &Json| item["name"].as_str().map_or(position.to_string(), str::to_owned);
            old.iter().zip(new).enumerate().map(|(position, (old, new))| (step(position, old), old, new)).collect()
        }
        _ => return found.push((path.clone(), before.clone())),
    };
    for (step, before, after) in pairs {
        path.push(step);
        compare(before, after, path, found);
        path.pop();
    }
}

fn keys_of<'a>(first: &'a Json, second: &'a Json) -> impl Iterator<Item = &'a String> {
    let keys = |map: &'a Json| map.as_object().into_iter().flat_map(Map::keys);
    keys(first).chain(keys(second).filter(|key| first.get(key).is_none()))
}

fn position(list: &Json, step: &str) -> Option<usize> {
    let is_meant = |(position, item): (usize, &Json)| {
        item["name"].as_str().map_or(position.to_string() == step, |name| name == step)
    };
    items(list).iter().enumerate().position(is_meant)
}

fn at<'a>(object: &'a Json, path: &[String]) -> &'a Json {
    path.iter().fold(object, |value, step| position(value, step).map_or(&value[step], |position| &value[position]))
}

/// Null removes the field, and the maps that this leaves empty. A list's item is never made.
fn put(target: &mut Json, path: &[String], value: Json) {
    let Some((step, rest)) = path.split_first() else { return *target = value };
    if let Some(position) = position(target, step) {
        return put(&mut target[position], rest, value);
    }
    let Some(fields) = target.as_object_mut() else { return };
    let is_absent = fields.get(step).is_none_or(Json::is_null);
    // A write that leaves a whole list of containers out has nothing to put a container's field in.
    if is_absent && (value.is_null() || step.to_ascii_lowercase().ends_with("containers")) {
        return;
    }
    let inner = fields.entry(step).or_insert(Json::Null);
    if is_absent {
        *inner = Map::new().into();
    }
    let removes = value.is_null();
    let was_empty = inner.as_object().is_some_and(Map::is_empty);
    put(inner, rest, value);
    if removes && (inner.is_null() || (!was_empty && inner.as_object().is_some_and(Map::is_empty))) {
        fields.remove(step);
    }
}

#[cfg(test)]
mod tests {
    use opwright_manifest::{PatchType, PodOverrides, difference};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn workload(api_version: &str, kind: &str) -> Json {
        let containers = json!([{"name": "a", "resources": {"requests": {"cpu": "1"}}}, {"name": "b"}]);
        let pod = json!({"containers": containers, "tolerations": [{"key": "own"}], "nodeSelector": {"disk": "ssd"}});
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "w"}, "spec": {"template": {"spec": pod}}})
    }

    fn shaped(mut wanted: Json, live: Option<&Json>, overrides: &Json) -> Json {
        let overrides = PodOverrides::of_resource(Some(overrides), None).unwrap();
        reshape(&mut wanted, live, &Shape::new(overrides, Default::default(), Default::default()), Memory::Noted)
            .unwrap();
        wanted
    }

    fn overrides() -> impl Strategy<Value = Json> {
        let choices = vec![
            ("tolerations", json!([{"key": "more", "operator": "Exists"}])),
            ("nodeSelector", json!({"disk": null, "pool": "infra"})),
            ("resources", json!({"requests": {"cpu": 0}})),
            ("resources", json!({"limits": {"memory": "1Gi"}})),
            ("labels", json!({"team": "a"})),
            ("priorityClassName", json!("low")),
        ];
        prop::sample::subsequence(choices, 0..=6).prop_map(Json::from_iter)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_result_depends_on_the_present_overrides_alone(earlier in overrides(), present in overrides(), repeats: bool) {
            let written = workload("apps/v1", "Deployment");
            let live = shaped(written.clone(), None, &earlier);
            let mut wanted = live.clone();
            if repeats {
                PatchType::Strategic.apply(&mut wanted, &written).unwrap();
            }
            let result = shaped(wanted, Some(&live), &present);
            prop_assert_eq!(&result, &shaped(written, None, &present));

            let mut patched = live.clone();
            PatchType::Merge.apply(&mut patched, &difference(&live, &result)).unwrap();
            prop_assert_eq!(patched, result);
        }

        #[test]
        fn a_job_stays_as_it_was_made(earlier in overrides(), present in overrides()) {
            let written = workload("batch/v1", "Job");
            let live = shaped(written.clone(), None, &earlier);
            prop_assert_eq!(shaped(written, Some(&live), &present), live);
        }
    }
}
