//! The merge rule of each field that an override may set.

use serde_json::{Map, Value as Json};

use super::overrides::Layer;
use super::pods::Pod;
use crate::json::{items, text};

pub const SIDES: [&str; 2] = ["limits", "requests"];

/// The lists that an override adds to, each with the keys that tell its items apart.
pub const LISTS: [(&str, &[&str]); 3] = [
    ("imagePullSecrets", &["name"]),
    ("tolerations", &["key", "operator", "value", "effect"]),
    ("topologySpreadConstraints", &["topologyKey", "whenUnsatisfiable"]),
];

/// Merges the layer's fields into the pod, and returns those that the pod has no place for.
pub fn merge<'a>(layer: &'a Layer, pod: &mut Pod) -> Vec<&'a str> {
    let mut unplaced = Vec::new();
    for (field, value) in layer.fields.as_object().into_iter().flatten() {
        match field.as_str() {
            "labels" | "annotations" => match pod.metadata() {
                Some(metadata) => by_key(metadata, field, value),
                None => unplaced.push(field.as_str()),
            },
            "resources" if pod.containers().next().is_none() => unplaced.push(field),
            "resources" => size_containers(layer, pod),
            "nodeSelector" | "affinity" => by_key(pod.spec(), field, value),
            _ => match LISTS.iter().find(|(name, _)| name == field) {
                Some((_, identity)) => by_identity(pod.spec(), field, value, identity),
                None => drop(pod.spec().insert(field.clone(), value.clone())),
            },
        }
    }
    unplaced
}

fn size_containers(layer: &Layer, pod: &mut Pod) {
    for container in pod.containers_mut() {
        if layer.selects_container(container.get("name").map_or("", text)) {
            for (side, amounts) in layer.fields["resources"].as_object().into_iter().flatten() {
                by_key(map_at(container, "resources"), side, amounts);
            }
        }
    }
    for (side, resource) in pod_amounts_replaced_by(layer) {
        let amounts = pod.spec().get_mut("resources").and_then(|resources| resources.get_mut(side));
        amounts.and_then(Json::as_object_mut).and_then(|amounts| amounts.remove(resource));
    }
}

/// The amounts of the pod as a whole, by side and resource, that would overrule what the layer gives every container.
/// A limit can raise a container's request above the pod's, so it takes that away too.
pub fn pod_amounts_replaced_by(layer: &Layer) -> Vec<(&'static str, &str)> {
    if !layer.selects["container"].is_null() {
        return Vec::new();
    }
    let sized = |side: &str| layer.fields["resources"][side].as_object().into_iter().flat_map(Map::keys);
    let limits = sized("limits").map(|resource| ("limits", resource.as_str()));
    limits.chain(SIDES.into_iter().flat_map(sized).map(|resource| ("requests", resource.as_str()))).collect()
}

/// Each key replaces the chart's, and a null removes it.
fn by_key(parent: &mut Map<String, Json>, field: &str, changes: &Json) {
    for (key, value) in changes.as_object().into_iter().flatten() {
        if value.is_null() {
            parent.get_mut(field).and_then(Json::as_object_mut).and_then(|map| map.remove(key));
        } else {
            map_at(parent, field).insert(key.clone(), value.clone());
        }
    }
}

/// Each item joins the chart's list, in place of one that agrees with it on all of `identity`.
fn by_identity(parent: &mut Map<String, Json>, field: &str, additions: &Json, identity: &[&str]) {
    let mut list = parent.get(field).map_or(&[][..], items).to_vec();
    for addition in items(additions) {
        match list.iter_mut().find(|item| identity.iter().all(|key| text(&item[key]) == text(&addition[key]))) {
            Some(item) => *item = addition.clone(),
            None => list.push(addition.clone()),
        }
    }
    parent.insert(field.to_owned(), list.into());
}

/// The map under `key`, made if need be: charts write `null` or `[]` for an empty one.
pub fn map_at<'a>(parent: &'a mut Map<String, Json>, key: &str) -> &'a mut Map<String, Json> {
    let value = parent.entry(key).or_insert(Json::Null);
    if !value.is_object() {
        *value = Map::new().into();
    }
    value.as_object_mut().expect("the value was just made a map")
}
