//! Reads `metadata.managedFields`: who wrote which field of a live object.

use serde_json::{Map, Value as Json, json};

use crate::{Fingerprint, items, text};

/// The field manager of our writes, but for those that the next two make.
pub const MANAGER: &str = "opwright";

/// With a resource's UID after it, the manager of what that resource writes to an object that is not its own alone.
pub const SHARER: &str = "opwright-for-";

/// The field manager of a Flux Kustomization's objects. Where a function takes a manager, that one is "us".
pub const KUSTOMIZE_MANAGER: &str = "kustomize-controller";

/// Managers whose fields become those of [`MANAGER`].
const PREDECESSORS: [&str; 3] = ["helm", "helm-operator", "helm-controller"];

fn entries(object: &Json) -> impl Iterator<Item = &Json> {
    items(&object["metadata"]["managedFields"]).iter().filter(|entry| entry["subresource"] != "status")
}

fn ours<'a>(object: &'a Json, manager: &str) -> impl Iterator<Item = &'a Json> {
    entries(object).filter(move |entry| entry["manager"] == manager)
}

/// Helm comes before us, and kubectl before a Kustomization.
fn is_predecessor(entry: &Json, manager: &str) -> bool {
    let name = text(&entry["manager"]);
    entry["subresource"].is_null()
        && match manager {
            KUSTOMIZE_MANAGER => name.starts_with("kubectl") || name == "before-first-apply",
            _ => PREDECESSORS.contains(&name),
        }
}

/// A digest of which fields we own; unknown if we own none.
///
/// The API server takes a field from its manager when anybody else changes or removes it, so this changes exactly
/// when one of our fields has drifted. `spec.replicas` is left out, since an autoscaler may take it.
pub fn owned_fields(object: &Json, manager: &str) -> Fingerprint {
    digest_of(ours(object, manager))
}

/// The UID of each resource that shares or borrows the object, with a digest of its fields.
pub fn sharers(object: &Json) -> impl Iterator<Item = (&str, Fingerprint)> {
    entries(object).filter_map(|entry| Some((text(&entry["manager"]).strip_prefix(SHARER)?, digest_of([entry]))))
}

fn is_by_us(entry: &Json, manager: &str) -> bool {
    entry["manager"] == manager || text(&entry["manager"]).starts_with(SHARER)
}

/// The section and key of each entry of a Secret or ConfigMap that only others have written.
pub fn foreign_keys(object: &Json) -> impl Iterator<Item = (&str, &str)> {
    [("data", "f:data"), ("binaryData", "f:binaryData")].into_iter().flat_map(move |(section, set)| {
        let keys = entries(object).filter_map(move |entry| entry["fieldsV1"][set].as_object()).flat_map(Map::keys);
        let is_ours =
            move |key: &str| entries(object).any(|e| is_by_us(e, MANAGER) && e["fieldsV1"][set].get(key).is_some());
        keys.filter(move |key| !is_ours(key)).filter_map(move |key| Some((section, key.strip_prefix("f:")?)))
    })
}

fn digest_of<'a>(entries: impl IntoIterator<Item = &'a Json>) -> Fingerprint {
    fn extend(path: u64, key: &str) -> u64 {
        key.bytes().chain([0]).fold(path, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
    }
    fn sum_of_leaves(set: &Json, path: u64, skipped: u64) -> u64 {
        match set.as_object() {
            _ if path == skipped => 0,
            Some(members) if !members.is_empty() => members
                .iter()
                .fold(0, |sum, (key, member)| sum.wrapping_add(sum_of_leaves(member, extend(path, key), skipped))),
            _ => (path ^ path >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15),
        }
    }
    const ROOT: u64 = 0xcbf2_9ce4_8422_2325;
    let replicas = extend(extend(ROOT, "f:spec"), "f:replicas");
    let sums = entries.into_iter().map(|entry| sum_of_leaves(&entry["fieldsV1"], ROOT, replicas));
    Fingerprint(sums.fold(0, u64::wrapping_add))
}

/// A manager of `spec.replicas` other than us and our predecessors.
pub fn scaled_by<'a>(object: &'a Json, manager: &str) -> Option<&'a str> {
    entries(object)
        .filter(|entry| !is_by_us(entry, manager) && !is_predecessor(entry, manager))
        .find(|entry| entry["fieldsV1"]["f:spec"]["f:replicas"].is_object())
        .map(|entry| text(&entry["manager"]))
}

/// The manager other than us that wrote most recently.
pub fn latest_rival<'a>(object: &'a Json, manager: &str) -> Option<&'a str> {
    entries(object)
        .filter(|entry| entry["manager"] != manager)
        .max_by_key(|entry| text(&entry["time"]))
        .map(|entry| text(&entry["manager"]))
}

/// Whether a predecessor owns fields, or we own some by a plain write, which a later apply would not remove.
pub fn needs_folding(object: &Json, manager: &str) -> bool {
    entries(object).any(|entry| is_predecessor(entry, manager))
        || ours(object, manager).any(|entry| entry["operation"] != "Apply")
}

/// The object's `managedFields` with the entries of our predecessors, of `others` and of us joined into one apply of ours.
pub fn folded(object: &Json, manager: &str, others: &[String]) -> Vec<Json> {
    let is_named = |entry: &Json| entry["manager"] == manager || others.iter().any(|other| entry["manager"] == *other);
    let (mut joined, mut kept): (Vec<&Json>, Vec<&Json>) = items(&object["metadata"]["managedFields"])
        .iter()
        .partition(|entry| is_predecessor(entry, manager) || (is_named(entry) && entry["subresource"].is_null()));
    joined.sort_by_key(|entry| text(&entry["time"]));
    let Some(newest) = joined.last() else { return kept.into_iter().cloned().collect() };
    let mut fields = Map::new();
    joined.iter().for_each(|entry| join(&mut fields, &entry["fieldsV1"]));
    let entry = json!({
        "manager": manager, "operation": "Apply", "apiVersion": newest["apiVersion"], "time": newest["time"],
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    kept.push(&entry);
    kept.into_iter().cloned().collect()
}

fn join(set: &mut Map<String, Json>, other: &Json) {
    for (key, member) in other.as_object().into_iter().flatten() {
        match set.get_mut(key).and_then(Json::as_object_mut) {
            Some(existing) => {
                // `{}` is the field itself, which is spelt "." once it has members.
                if existing.is_empty() != member.as_object().is_none_or(Map::is_empty) {
                    existing.insert(".".into(), json!({}));
                }
                join(existing, member);
            }
            None => drop(set.insert(key.clone(), member.clone())),
        }
    }
}

/// The fields of an object in the form of `fieldsV1`, sorted by who owns them.
pub struct FieldSets {
    /// Those of one manager, and of the managers that it succeeds.
    pub ours: Json,
    /// Those of all the others.
    pub theirs: Json,
}

impl FieldSets {
    /// Only [`MANAGER`] succeeds Helm and the `earlier` managers.
    pub fn of(object: &Json, manager: &str, earlier: &[String]) -> Self {
        let is_succeeded =
            |entry: &Json| is_predecessor(entry, MANAGER) || earlier.iter().any(|it| entry["manager"] == *it);
        let (mut ours, mut theirs) = (Map::new(), Map::new());
        for entry in items(&object["metadata"]["managedFields"]) {
            let is_named = entry["manager"] == manager || (manager == MANAGER && is_succeeded(entry));
            let is_ours = is_named && entry["subresource"].is_null();
            join(if is_ours { &mut ours } else { &mut theirs }, &entry["fieldsV1"]);
        }
        Self { ours: ours.into(), theirs: theirs.into() }
    }
}

/// The part of a list's field set that describes one of its items; null if there is none.
pub(crate) fn member_for<'a>(set: &'a Json, item: &Json) -> &'a Json {
    let describes = |member: &str| match member.split_once(':').map(|(sort, key)| (sort, serde_json::from_str(key))) {
        Some(("k", Ok(Json::Object(key)))) => key.iter().all(|(name, value)| item[name] == *value),
        Some(("v", Ok(value))) => *item == value,
        _ => false,
    };
    set.as_object().into_iter().flatten().find(|(member, _)| describes(member)).map_or(&Json::Null, |(_, set)| set)
}

/// The part of a live object that some of its managers have written, without the server's defaults.
pub fn written_by(object: &Json, is_meant: impl Fn(&str) -> bool) -> Json {
    fn within(value: &Json, set: &Json) -> Json {
        match value {
            _ if set.as_object().is_some_and(Map::is_empty) => value.clone(),
            Json::Object(fields) => fields
                .iter()
                .filter_map(|(key, inner)| Some((key, within(inner, set.get(format!("f:{key}"))?))))
                .collect(),
            Json::Array(list) => {
                let members = list.iter().map(|item| (item, member_for(set, item)));
                members.filter(|(_, set)| set.is_object()).map(|(item, set)| within(item, set)).collect()
            }
            _ => value.clone(),
        }
    }
    let mut set = Map::new();
    entries(object).filter(|entry| is_meant(text(&entry["manager"]))).for_each(|it| join(&mut set, &it["fieldsV1"]));
    if set.is_empty() { json!({}) } else { within(object, &set.into()) }
}

/// The manager other than us and our predecessors that has written the field at this JSON pointer, unless we own it too.
pub fn foreign_manager_of<'a>(object: &'a Json, manager: &str, pointer: &str) -> Option<&'a str> {
    let owns = |entry: &&Json| {
        let (mut value, mut set) = (object, &entry["fieldsV1"]);
        for step in pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")) {
            (value, set) = match (value, step.parse::<usize>()) {
                (Json::Array(_), Ok(position)) => (&value[position], member_for(set, &value[position])),
                _ => (&value[&step], &set[format!("f:{step}")]),
            };
        }
        set.is_object()
    };
    let is_ours = |entry: &Json| is_by_us(entry, manager) || is_predecessor(entry, manager);
    let mut owners = entries(object).filter(owns);
    let first = owners.next().filter(|first| !is_ours(first) && !owners.any(is_ours))?;
    first["manager"].as_str()
}

/// Whether we or a predecessor have set the field at this JSON pointer into a field set, such as `/f:spec/f:paused`.
pub fn is_set_by_us(object: &Json, manager: &str, pointer: &str) -> bool {
    let has = |entry: &Json| entry["fieldsV1"].pointer(pointer).is_some();
    entries(object).any(|entry| (entry["manager"] == manager || is_predecessor(entry, manager)) && has(entry))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn managed(entries: &[(&str, &str, Json)]) -> Json {
        let entries: Vec<Json> = entries
            .iter()
            .map(|(manager, operation, fields)| json!({"manager": manager, "operation": operation, "fieldsV1": fields}))
            .collect();
        json!({"metadata": {"managedFields": entries}})
    }

    #[test]
    fn losing_a_field_is_drift_but_losing_replicas_is_not() {
        let digest = |spec| owned_fields(&managed(&[(MANAGER, "Apply", json!({"f:spec": spec}))]), MANAGER);
        let all = digest(json!({"f:replicas": {}, "f:paused": {}, "f:selector": {}}));
        assert_eq!(all, digest(json!({"f:paused": {}, "f:selector": {}})));
        assert_ne!(all, digest(json!({"f:replicas": {}, "f:selector": {}})));
    }

    #[test]
    fn folding_joins_helms_fields_and_leaves_other_managers() {
        let live = managed(&[
            ("helm", "Update", json!({"f:data": {"f:a": {}}})),
            ("kubectl", "Update", json!({"f:data": {"f:b": {}}})),
            (MANAGER, "Apply", json!({"f:data": {"f:c": {}}})),
        ]);
        assert!(needs_folding(&live, MANAGER));
        let entries = folded(&live, MANAGER, &[]);
        assert_eq!(entries[0]["manager"], "kubectl");
        assert_eq!(entries[1]["fieldsV1"], json!({"f:data": {"f:a": {}, "f:c": {}}}));
        assert!(!needs_folding(&json!({"metadata": {"managedFields": entries}}), MANAGER));
    }

    #[test]
    fn a_field_is_foreign_only_while_we_do_not_own_it() {
        let hook = |field: &str| json!({"f:webhooks": {r#"k:{"name":"a"}"#: {format!("f:{field}"): {}}}});
        let mut live = managed(&[("injector", "Update", hook("ca/bundle")), (MANAGER, "Apply", hook("url"))]);
        live["webhooks"] = json!([{"name": "b"}, {"name": "a"}]);
        assert_eq!(foreign_manager_of(&live, MANAGER, "/webhooks/1/ca~1bundle"), Some("injector"));
        assert_eq!(foreign_manager_of(&live, MANAGER, "/webhooks/0/ca~1bundle"), None);
        assert_eq!(foreign_manager_of(&live, MANAGER, "/webhooks/1/url"), None);
    }
}
