//! Turns what Helm would send into what server-side apply takes with the same effect.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value as Json};

use crate::{ObjectId, items, text};

/// The objects of a YAML stream, with lists unpacked.
pub fn objects_of(manifest: &str) -> Result<Vec<Json>, opwright_yaml::Error> {
    let mut objects = Vec::new();
    let documents = opwright_yaml::documents_to_json(manifest)?;
    for mut document in documents.into_iter().filter(|document| !document.as_object().is_some_and(Map::is_empty)) {
        let is_list = text(&document["kind"]).ends_with("List") && document["metadata"]["name"].is_null();
        match document.get_mut("items").filter(|_| is_list) {
            Some(Json::Array(members)) => objects.append(members),
            Some(Json::Null) => {}
            _ => objects.push(document),
        }
    }
    Ok(objects)
}

pub fn normalize(object: &mut Json) {
    let id = ObjectId::of(object);
    // A custom resource may mean its nulls; those that its schema forbids go when the server says so.
    if is_built_in(&id.group) && !id.is_crd() {
        drop_nulls(object);
    }
    let Some(fields) = object.as_object_mut() else { return };
    if is_built_in(&id.group) {
        fields.remove("status");
    }
    if let Some(metadata) = fields.get_mut("metadata").and_then(Json::as_object_mut) {
        metadata.retain(|key, value| !value.is_null() && !SERVER_METADATA.contains(&key.as_str()));
    }
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Secret") => fold_string_data(fields),
        ("", "ServiceAccount") => drop_empty(Some(object), &["secrets", "imagePullSecrets"]),
        ("", "Service") => drop_empty(fields.get_mut("spec"), &["clusterIP", "clusterIPs"]),
        ("", "PersistentVolumeClaim") => drop_empty(fields.get_mut("spec"), &["volumeName"]),
        ("rbac.authorization.k8s.io", "ClusterRole") if fields.contains_key("aggregationRule") => {
            fields.remove("rules");
        }
        ("apiregistration.k8s.io", "APIService") => drop_empty(fields.get_mut("spec"), &["caBundle"]),
        ("admissionregistration.k8s.io", _) => {
            let webhooks = fields.get_mut("webhooks").and_then(Json::as_array_mut).into_iter().flatten();
            webhooks
                .filter_map(|webhook| webhook.get_mut("clientConfig"))
                .for_each(|config| drop_empty(Some(config), &["caBundle"]));
        }
        _ => {}
    }
}

const SERVER_METADATA: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

/// Whether Kubernetes itself serves the group, as far as its name tells.
pub fn is_built_in(group: &str) -> bool {
    !group.contains('.')
        || (group.ends_with(".k8s.io") && group.matches('.').count() == 2)
        || matches!(group, "rbac.authorization.k8s.io" | "flowcontrol.apiserver.k8s.io")
}

/// Removes null fields, and says whether there were any. A null among labels or data is an empty string to Helm.
pub fn drop_nulls(value: &mut Json) -> bool {
    const STRING_MAPS: [&str; 7] =
        ["labels", "annotations", "matchLabels", "nodeSelector", "data", "stringData", "binaryData"];
    match value {
        Json::Object(fields) => {
            let before = fields.len();
            fields.retain(|_, field| !field.is_null());
            let mut dropped = fields.len() < before;
            for (key, field) in fields {
                if let Some(strings) = field.as_object_mut().filter(|_| STRING_MAPS.contains(&key.as_str())) {
                    for null in strings.values_mut().filter(|entry| entry.is_null()) {
                        *null = Json::from("");
                        dropped = true;
                    }
                }
                dropped |= drop_nulls(field);
            }
            dropped
        }
        Json::Array(members) => members.iter_mut().fold(false, |dropped, member| drop_nulls(member) | dropped),
        _ => false,
    }
}

/// Leaves a field to the controller that fills it in.
fn drop_empty(parent: Option<&mut Json>, keys: &[&str]) {
    if let Some(fields) = parent.and_then(Json::as_object_mut) {
        let is_empty = |value: &Json| text(value).is_empty() && items(value).is_empty();
        fields.retain(|key, value| !(keys.contains(&key.as_str()) && is_empty(value)));
    }
}

/// `stringData` is never stored, so owning it would neither remove a key nor notice an edit.
fn fold_string_data(secret: &mut Map<String, Json>) {
    let all_text = |data: &Json| data.as_object().is_some_and(|data| data.values().all(Json::is_string));
    if !secret.get("stringData").is_some_and(all_text) || secret.get("data").is_some_and(|data| !data.is_object()) {
        return;
    }
    if let Some(Json::Object(strings)) = secret.remove("stringData") {
        for (key, value) in strings {
            secret.entry("data").or_insert(Json::Null)[key] = BASE64_STANDARD.encode(text(&value)).into();
        }
    }
}

/// Removes the field at a path as the API server prints it: `.spec.containers[name="a"].bogus`.
pub fn drop_field(value: &mut Json, path: &str) -> bool {
    match value {
        Json::Object(fields) => {
            let Some(path) = path.strip_prefix('.') else { return false };
            // Keys may hold dots, so try every key that the path starts with.
            fields.remove(path).is_some()
                || fields
                    .iter_mut()
                    .any(|(key, field)| path.strip_prefix(key.as_str()).is_some_and(|rest| drop_field(field, rest)))
        }
        // The members of a list share a schema, so the field is unknown in all of them.
        Json::Array(members) => match path.strip_prefix('[').and_then(|path| path.split_once(']')) {
            Some((_, rest)) => members.iter_mut().fold(false, |dropped, member| drop_field(member, rest) | dropped),
            None => false,
        },
        _ => false,
    }
}

/// Removes the null at a path as validation prints it, `spec.ports[1].name`, and says whether there was one.
pub fn drop_null_at(value: &mut Json, path: &str) -> bool {
    let path = path.strip_prefix('.').unwrap_or(path);
    match value {
        Json::Object(fields) if fields.get(path).is_some_and(Json::is_null) => fields.remove(path).is_some(),
        // Keys may hold dots, so try every key that the path starts with.
        Json::Object(fields) => fields.iter_mut().any(|(key, field)| {
            let rest = path.strip_prefix(key.as_str()).filter(|rest| rest.starts_with(['.', '[']));
            rest.is_some_and(|rest| drop_null_at(field, rest))
        }),
        Json::Array(members) => {
            let step = path.strip_prefix('[').and_then(|path| path.split_once(']'));
            match step.and_then(|(position, rest)| Some((position.parse::<usize>().ok()?, rest))) {
                Some((position, rest)) => members.get_mut(position).is_some_and(|member| drop_null_at(member, rest)),
                None => false,
            }
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn string_data_is_sent_as_data_and_wins() {
        let mut secret = json!({
            "apiVersion": "v1", "kind": "Secret", "data": {"a": "eA==", "b": null}, "stringData": {"a": "y"},
        });
        normalize(&mut secret);
        assert_eq!(secret, json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "eQ==", "b": ""}}));
    }

    #[test]
    fn a_custom_resource_keeps_its_nulls() {
        let mut resource = json!({"apiVersion": "example.com/v1", "kind": "A", "spec": {"a": null}});
        let before = resource.clone();
        normalize(&mut resource);
        assert_eq!(resource, before);
    }

    #[test]
    fn an_unknown_field_goes_from_every_member_of_a_list() {
        let mut pod = json!({"spec": {"a.b": [{"name": "x", "bogus": 1}, {"name": "y", "bogus": 2}]}});
        assert!(drop_field(&mut pod, r#".spec.a.b[name="x"].bogus"#));
        assert_eq!(pod, json!({"spec": {"a.b": [{"name": "x"}, {"name": "y"}]}}));
        assert!(!drop_field(&mut pod, ".spec.absent"));
    }

    #[test]
    fn only_the_named_null_is_dropped() {
        let mut widget = json!({"spec": {"a.b": [{"size": null}, {"size": null, "limit": null, "count": 1}]}});
        assert!(drop_null_at(&mut widget, "spec.a.b[1].size"));
        assert!(!drop_null_at(&mut widget, "spec.a.b[1].count"));
        assert_eq!(widget, json!({"spec": {"a.b": [{"size": null}, {"limit": null, "count": 1}]}}));
    }

    #[test]
    fn lists_are_unpacked() {
        let objects = objects_of("kind: List\nitems: [{kind: A}, {kind: B}]\n---\n# nothing\n---\nkind: C\n").unwrap();
        assert_eq!(objects, [json!({"kind": "A"}), json!({"kind": "B"}), json!({"kind": "C"})]);
    }
}
