//! `no-placement`: a kind whose pods cannot be sent to tainted or particular nodes.

use opwright_explore::schema::{keeps_unknown, properties};

use crate::crd::Crd;
use crate::{Finding, Json, Report, Rule, listed};

/// A field with one of these in its name may place pods, or reach the whole pod.
const PLACING_WORDS: [&str; 15] = [
    "toleration",
    "affinity",
    "placement",
    "scheduling",
    "podtemplate",
    "podspec",
    "podoverride",
    "podpolicy",
    "patch",
    "override",
    "overlay",
    "podconfig",
    "nodeconfig",
    "helmvalues",
    "deploymentspec",
];
const LOOKALIKES: [&str; 5] = ["image", "nameoverride", "replacement", "dispatch", "sessionaffinity"];
/// Beside an image, these show that the image is run.
const POD_FIELDS: [&str; 8] = [
    "imagepullpolicy",
    "pullpolicy",
    "replicas",
    "replicacount",
    "resources",
    "nodeselector",
    "priorityclassname",
    "podsecuritycontext",
];
/// How deep in `spec` the signs of a pod are looked for.
const SIGN_DEPTH: usize = 2;

pub fn check(crd: Crd, report: &mut Report) {
    let versions = crd.versions();
    let served = || versions.iter().filter(|version| version.is_served);
    let only_describes_pods = ["Defaults", "Template", "Policy", "Profile"].iter().any(|end| crd.kind().ends_with(end));
    if only_describes_pods || served().any(|version| can_place(version.spec_schema())) {
        return;
    }
    if let Some(signs) = served().rev().find_map(|version| signs_of_pods(version.spec_schema(), SIGN_DEPTH)) {
        report.add(finding(crd, &format!("has {}", listed(signs.iter().map(|name| format!("`{name}`"))))));
    }
}

pub(crate) fn finding(crd: Crd, evidence: &str) -> Finding {
    Rule::NoPlacement.warning(
        crd.place(),
        format!("{} makes pods (it {evidence}), yet no field sets their tolerations or affinity", crd.kind()),
        "add `tolerations` and `affinity` to the spec and pass them to every pod, or it cannot run on tainted nodes",
    )
}

/// A part of the spec that takes any field counts too, unless it is plainly something else.
pub(crate) fn can_place(schema: &Json) -> bool {
    keeps_unknown(schema) || can_place_inside(schema)
}

pub(crate) fn can_place_inside(schema: &Json) -> bool {
    let is_other = |name: &str| {
        ["resources", "label", "annotation", "securitycontext", "probe", "env", "selector"]
            .iter()
            .any(|word| name.contains(word))
    };
    let places = |(name, inner): (&String, &Json)| {
        let name = name.to_ascii_lowercase().replace(['_', '-'], "");
        let is_lookalike = LOOKALIKES.iter().any(|word| name.contains(word)) || inner["type"] == "boolean";
        let is_named_so = PLACING_WORDS.iter().any(|word| name.contains(word)) && !is_lookalike;
        is_named_so || !is_other(&name) && can_place(inner)
    };
    properties(schema).any(places)
        || ["items", "additionalProperties"].iter().any(|key| schema[key].is_object() && can_place(&schema[key]))
}

/// The fields of one map that name an image and say how it is run.
fn signs_of_pods(schema: &Json, depth: usize) -> Option<[&str; 2]> {
    let named = |test: &dyn Fn(&str, &Json) -> bool| {
        let found =
            properties(schema).find(|(name, inner)| test(&name.to_ascii_lowercase().replace(['_', '-'], ""), inner));
        found.map(|(name, _)| name.as_str())
    };
    let image = named(&|name, inner| name.ends_with("image") && inner["type"] != "boolean");
    let is_sizing =
        |inner: &Json| inner["properties"].get("limits").is_some() || inner["properties"].get("requests").is_some();
    let running = named(&|name, inner| POD_FIELDS.contains(&name) && (name != "resources" || is_sizing(inner)));
    let replicas = named(&|name, inner| name.starts_with("replica") && inner["type"] == "integer");
    let sizing = named(&|name, inner| name == "resources" && is_sizing(inner));
    let own = image.zip(running).or(replicas.zip(sizing)).map(<[&str; 2]>::from);
    own.or_else(|| properties(schema).filter(|_| depth > 1).find_map(|(_, inner)| signs_of_pods(inner, depth - 1)))
}
