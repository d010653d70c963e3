//! How a HelmRelease's values are merged, and their digest, which a take-over must find unchanged.

use opwright_engine::values_from::{Kind, Reference, Referenced};
use opwright_flux::{digest_of_values, merge_values};
use opwright_manifest::{items, text};
use serde_json::json;

use super::*;

const KEYS: [&str; 12] = ["a", "a", "a", "b", "b", "DB_HOST", "DBNAME", "a10", "a9", "on", "1", "x.y"];
const PATHS: [&str; 12] =
    ["a", "b", "a.b", "a.a", "a.a.b", "a[0]", "a[2]", "a[0].a", "a[0][1]", "b[1].a", "x\\.y", "new.a"];
const TEXTS: [&str; 20] = [
    "",
    "word",
    "two words",
    "true",
    "null",
    "12",
    "012",
    "1.5",
    "1e3",
    "a,b",
    "a,c=d",
    "{a,b}",
    "a\\,b",
    "c=d",
    "é😀",
    "\n",
    "'",
    "\"",
    "[0]",
    "a: b",
];

fn map(random: &mut Rng, depth: usize) -> Json {
    (0..random.usize(..4)).map(|_| (pick(random, &KEYS), value(random, depth + 1))).collect()
}

fn value(random: &mut Rng, depth: usize) -> Json {
    match random.usize(if depth < 3 { 0..8 } else { 4..8 }) {
        0..3 => map(random, depth),
        3 => (0..random.usize(..3)).map(|_| value(random, depth + 1)).collect(),
        4 => {
            pick(random, items(&json!([null, true, 0, -3, 1.5, 1e6, 12345678, 1e19, 1e21, 1e-7, 9007199254740993u64])))
        }
        5 => "a long text that has to be folded ".repeat(random.usize(1..5)).into(),
        _ => jumble(random, &TEXTS, 2).into(),
    }
}

fn case(random: &mut Rng) -> Json {
    let (mut config_maps, mut references) = (json!({}), Vec::new());
    for name in (0..random.usize(..4)).map(|index| format!("map-{index}")) {
        let mut reference = json!({"kind": "ConfigMap", "name": name, "optional": random.bool()});
        let content = if random.bool() {
            opwright_yaml::from_json(&map(random, 0))
        } else {
            reference["targetPath"] = pick(random, &PATHS).into();
            reference["literal"] = (random.usize(..4) == 0).into();
            let quote = pick(random, &["", "", "", "'", "\""]);
            let further = |random: &mut Rng| format!(",{}={}", pick(random, &PATHS), pick(random, &["x", "1", "{y}"]));
            let further: String = (0..pick(random, &[0, 0, 1, 2])).map(|_| further(random)).collect();
            format!("{quote}{}{further}{quote}", jumble(random, &TEXTS, 2))
        };
        if random.usize(..20) > 0 {
            let key = if random.usize(..20) > 0 { "values.yaml" } else { "other" };
            config_maps[&name] = json!({key: content});
        }
        references.push(reference);
    }
    json!({"configMaps": config_maps, "valuesFrom": references, "values": map(random, 0)})
}

fn ours(case: &Json) -> Answer {
    let mut referenced = Referenced::default();
    for given in items(&case["valuesFrom"]) {
        let reference = Reference {
            kind: Kind::ConfigMap,
            name: text(&given["name"]).to_owned(),
            values_key: None,
            target_path: given["targetPath"].as_str().map(str::to_owned),
            optional: given["optional"] == true,
            is_typed: given["literal"] != true,
            is_label_waived: true,
        };
        let object = case["configMaps"].get(&reference.name).map(|data| json!({"data": data}));
        referenced.add(&reference, object.as_ref())?;
    }
    let merged = merge_values(&referenced.parts, case["values"].as_object())?;
    Ok(json!({"digest": digest_of_values(&merged), "values": merged}))
}

fn is_deliberate(case: &Json, theirs: &Answer, ours: &Answer) -> bool {
    // The values are there to be read, and Go spells some of their numbers otherwise. The digest covers them.
    if matches!((theirs, ours), (Ok(theirs), Ok(ours)) if theirs["digest"] == ours["digest"]) {
        return true;
    }
    items(&case["valuesFrom"]).iter().any(|reference| {
        let content = case["configMaps"][text(&reference["name"])]["values.yaml"].as_str();
        let Some(content) = content.map(|content| content.trim_matches(['"', '\''])) else { return false };
        // Flux loses an empty text that would make a new item, and passes over an index that has no value.
        content.is_empty() && text(&reference["targetPath"]).contains("].") || content.ends_with("[0]") && ours.is_err()
    })
}

#[test]
fn values_are_merged_and_hashed_as_flux_does() {
    assert_agreement("values", &random_cases(20_000, case), ours, is_deliberate);
}
