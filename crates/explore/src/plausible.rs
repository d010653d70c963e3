//! Values that a user might give a field, going by its name and its current value.
//!
//! Kubernetes accepts each of them in the place that the name suggests. Where it can, a value holds [`crate::MADE_UP`].

use std::sync::LazyLock;

use opwright_chart::ValuePath;
use regex::Regex;

use crate::apis::KUBERNETES_VERSION;
use crate::{Json, schema};

/// Each entry has patterns for the end of a dotted path in lower case, and the values for it. The first match counts.
static BY_NAME: LazyLock<Vec<(Regex, Vec<Json>)>> = LazyLock::new(|| {
    let table = opwright_yaml::to_json(include_str!("plausible.yaml")).expect("the table is YAML");
    let entry = |entry: &Json| {
        let ending = format!("({})$", opwright_manifest::text(&entry["name"]));
        (pattern(&ending), opwright_manifest::items(&entry["values"]).to_vec())
    };
    opwright_manifest::items(&table).iter().map(entry).collect()
});
static KUBERNETES_VERSION_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(kube|kubernetes|k8s)(target|git)?version(override)?$"));
/// A quantity, a duration, a percentage, a version or an address, split around its last number.
static NUMBERED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(v?(?:[0-9]+\.)*)([0-9]{1,9})([a-zA-Z%]{0,2})$"));
static SCHEDULE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(@[a-z]+ly|[0-9*/,-]+( [0-9*/,?-]+){4})$"));

/// Words of which Kubernetes takes one in the place of another.
const SIBLINGS: [&[&str]; 10] = [
    &["IfNotPresent", "Always", "Never"],
    &["ClusterIP", "NodePort", "LoadBalancer"],
    &["TCP", "UDP"],
    &["HTTP", "HTTPS"],
    &["Cluster", "Local"],
    &["ReadWriteOnce", "ReadWriteMany"],
    &["OrderedReady", "Parallel"],
    &["Prefix", "ImplementationSpecific", "Exact"],
    &["ClusterFirst", "ClusterFirstWithHostNet"],
    &["RuntimeDefault", "Unconfined"],
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn name_of(path: &ValuePath) -> String {
    Vec::from_iter(path.keys()).join(".").to_lowercase().replace(['_', '-'], "")
}

/// The one value for a field that tells the chart which Kubernetes it is on. Any other would be a lie.
pub(crate) fn cluster_version(path: &ValuePath) -> Option<Json> {
    KUBERNETES_VERSION_NAME.is_match(&name_of(path)).then(|| format!("{KUBERNETES_VERSION}.0").into())
}

/// The likeliest comes first. They may be of different types.
pub(crate) fn by_name(path: &ValuePath) -> &'static [Json] {
    let name = name_of(path);
    BY_NAME.iter().find(|(ending, _)| ending.is_match(&name)).map_or(&[], |(_, values)| values)
}

/// Another text of the same form.
pub(crate) fn like(path: &ValuePath, current: &str) -> Option<Json> {
    if let Some((_, [start, number, unit])) = NUMBERED.captures(current).map(|found| found.extract()) {
        let number: u32 = number.parse().ok()?;
        // A request must stay below its limit, and a share below the whole.
        let is_capped = path.keys().any(|key| key == "requests") || unit == "%";
        return Some(format!("{start}{}{unit}", if is_capped && number > 1 { number - 1 } else { number + 1 }).into());
    }
    let other = match SIBLINGS.iter().find(|words| words.contains(&current)) {
        Some(words) => words.iter().find(|word| **word != current)?,
        None if SCHEDULE.is_match(current) => "17 3 * * *",
        None if current.starts_with('/') => "/made-up",
        None => return current.split_once("://").map(|(scheme, _)| format!("{scheme}://made-up.example.com").into()),
    };
    Some(other.into())
}

/// Any scalar of the table that the schema allows, for a field whose pattern refuses the likelier ones.
pub(crate) fn fitting(described: &Json) -> Option<Json> {
    let all = BY_NAME.iter().flat_map(|(_, values)| values);
    all.filter(|value| value.is_string()).find(|value| schema::allows(described, value)).cloned()
}
