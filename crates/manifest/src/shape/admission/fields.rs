//! The fields that place and label a pod, at admission.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::cel::{self, all, any, not, string};
use super::rules::{Layers, Subject};
use super::{patch_if, step};
use crate::json::{items, text};
use crate::shape::departures::as_stored;
use crate::shape::merge::LISTS;

/// Kubernetes has a pod tolerate these for five minutes, unless the pod has a toleration of its own for them.
const TOLERATED_BY_DEFAULT: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// The expressions that give lists of patch steps.
pub fn patches(layers: &Layers) -> Vec<String> {
    let maps = [("metadata", "labels"), ("metadata", "annotations"), ("spec", "nodeSelector"), ("spec", "affinity")];
    let maps = maps.into_iter().flat_map(|(part, field)| by_key(layers, part, field));
    let lists = LISTS.into_iter().filter_map(|(field, identity)| by_identity(layers, field, identity));
    maps.chain(lists).chain(priority(layers)).collect()
}

fn by_key(layers: &Layers, part: &str, field: &str) -> Vec<String> {
    let keys: BTreeSet<_> =
        layers.own().filter_map(|layer| layer.fields[field].as_object()).flat_map(|map| map.keys()).collect();
    let (mut patches, mut additions) = (Vec::new(), Vec::new());
    for key in keys {
        let exists = format!("object.{part}.?{field}[?{}].hasValue()", string(key));
        let may_change = match (field, key.as_str()) {
            // A controller whose selector no longer takes its pod would make another, without end.
            ("labels", _) => any([not(&exists), "size(variables.owners) == 0".to_owned()]),
            // The node is chosen already, and a DaemonSet keeps its choice in the affinity.
            ("nodeSelector", _) | ("affinity", "nodeAffinity") => not("variables.placed"),
            _ => cel::TRUE.to_owned(),
        };
        let path = format!("/{part}/{field}/{}", step(key));
        for (decides, value) in layers.rules(Subject::Pod, |fields| fields[field].get(key)).own() {
            let changes = all([decides, may_change.clone()]);
            if value.is_null() {
                patches.extend(patch_if(&all([changes, exists.clone()]), &path, None));
            } else {
                patches.extend(patch_if(&changes, &path, Some(&cel::value(value))));
                additions.push(changes);
            }
        }
    }
    let needs_map = all([format!("!has(object.{part}.{field})"), any(additions)]);
    patch_if(&needs_map, &format!("/{part}/{field}"), Some("{}")).into_iter().chain(patches).collect()
}

/// Writes the whole list anew, unless it has every item already.
fn by_identity(layers: &Layers, field: &str, identity: &[&str]) -> Option<String> {
    let identity_of = |item: &Json| Vec::from_iter(identity.iter().map(|key| text(&item[key]).to_owned()));
    let identities: BTreeSet<_> = layers.own().flat_map(|layer| items(&layer.fields[field])).map(identity_of).collect();
    let present = format!("object.spec.?{field}.orValue([])");
    let (mut lacks, mut replaced, mut additions) = (Vec::new(), Vec::new(), Vec::new());
    for wanted in identities {
        let is_same = identity.iter().zip(&wanted).map(|(key, its)| format!("t.?{key}.orValue('') == {}", string(its)));
        let is_same = all(is_same);
        let rules =
            layers.rules(Subject::Pod, |fields| items(&fields[field]).iter().rfind(|it| identity_of(it) == wanted));
        for (decides, item) in rules.own() {
            lacks.push(all([decides.clone(), not(&format!("dyn({}) in {present}", cel::value(&as_stored(item))))]));
            let defaults = (field == "tolerations").then(|| is_default_covered_by(item));
            replaced.push(all([decides.clone(), any(defaults.into_iter().chain([is_same.clone()]))]));
            additions.push(cel::choose(&decides, &format!("[dyn({})]", cel::value(item)), "[]"));
        }
    }
    let list = format!("{present}.filter(t, {}) + {}", not(&any(replaced)), additions.join(" + "));
    patch_if(&any(lacks), &format!("/spec/{field}"), Some(&list))
}

/// Whether `t` is a default that the pod would not have got, had it come with this toleration.
fn is_default_covered_by(toleration: &Json) -> String {
    let covers = |taint: &&str| {
        ["", taint].contains(&text(&toleration["key"])) && ["", "NoExecute"].contains(&text(&toleration["effect"]))
    };
    let is_taint = |taint| format!("t.?key.orValue('') == {}", string(taint));
    let is_covered = any(TOLERATED_BY_DEFAULT.into_iter().filter(covers).map(is_taint));
    all([is_covered, "t.?tolerationSeconds.orValue(0) == 300".to_owned()])
}

/// The API server has already looked the old class up. It looks the new one up if the results are removed.
fn priority(layers: &Layers) -> Vec<String> {
    let mut patches = Vec::new();
    for (decides, class) in layers.rules(Subject::Pod, |fields| fields.get("priorityClassName")).own() {
        let differs = format!("object.spec.?priorityClassName.orValue('') != {}", cel::value(class));
        let changes = all([decides, differs, not("variables.critical")]);
        patches.extend(patch_if(&changes, "/spec/priorityClassName", Some(&cel::value(class))));
        for field in ["priority", "preemptionPolicy"] {
            let is_stale = all([changes.clone(), format!("has(object.spec.{field})")]);
            patches.extend(patch_if(&is_stale, &format!("/spec/{field}"), None));
        }
    }
    patches
}
