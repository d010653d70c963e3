//! How a pod, or a pod template, departs from the policies of its namespace.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::merge::{self, LISTS, SIDES};
use super::pods::{CONTAINER_LISTS, Pod};
use super::quantity::{self, Quantity};
use super::reservation::{of_containers, request, reserved};
use super::{Policy, ShapeError, Workload, check_pod};
use crate::json::{items, text};

/// One way in which a pod is not as a policy wants it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departure {
    /// The name of the policy.
    pub policy: String,
    /// A dotted path in the pod.
    pub field: String,
    pub message: String,
    pub help: String,
}

/// `policies` are those that govern the pod. What a later one replaces is not held against it.
pub fn departures(workload: &Workload, pod: &Json, policies: &[Arc<Policy>]) -> Vec<Departure> {
    let mut policies: Vec<&Policy> = policies.iter().map(Arc::as_ref).collect();
    policies.sort_by_key(|policy| policy.rank());
    let mut found = Vec::new();
    for (index, policy) in policies.iter().enumerate() {
        let (has, _) = shaped(workload, pod, &policies[index + 1..]);
        let (wants, refusal) = shaped(workload, pod, &policies[index..]);
        let comparison = Comparison { workload, policy, has: &has, wants: &wants };
        found.extend([comparison.container_amounts(), comparison.pod_amounts(), comparison.fields()].concat());
        found.extend(refusal.map(|error| {
            let help = "give the container the resources that the policy asks for";
            comparison.departure("spec.containers".to_owned(), error.to_string(), help.to_owned())
        }));
    }
    found
}

/// The pod under these policies, and why the first of them would refuse it.
fn shaped(workload: &Workload, pod: &Json, policies: &[&Policy]) -> (Json, Option<ShapeError>) {
    let mut root = ["metadata", "spec"].into_iter().map(|part| (part.to_owned(), pod[part].clone())).collect();
    let (mut pod, mut applied) = (Pod::of_template(&mut root), Vec::new());
    for layer in policies.iter().flat_map(|policy| policy.layers().unwrap_or_default()) {
        if layer.selects(workload, &pod) {
            merge::merge(layer, &mut pod);
            applied.push(layer);
        }
    }
    let refusal = check_pod(workload, &pod, &applied, policies.first().copied()).err();
    (root.into(), refusal)
}

/// A value without the empty parts that the API server drops.
pub(super) fn as_stored(value: &Json) -> Json {
    let is_empty = |value: &Json| [Json::Null, json!(""), json!([]), json!({})].contains(value);
    match value {
        Json::Array(items) => items.iter().map(as_stored).collect(),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(key, field)| (key.clone(), as_stored(field)));
            fields.filter(|(_, field)| !is_empty(field)).collect()
        }
        _ => value.clone(),
    }
}

/// The API server adds the labels that `matchLabelKeys` and `mismatchLabelKeys` name to the selector beside them.
fn drop_merged_keys(value: &mut Json) {
    let keys = [items(&value["matchLabelKeys"]), items(&value["mismatchLabelKeys"])].concat();
    if let Some(Json::Array(expressions)) = value.pointer_mut("/labelSelector/matchExpressions") {
        expressions.retain(|expression| !keys.contains(&expression["key"]));
    }
    match value {
        Json::Array(items) => items.iter_mut().for_each(drop_merged_keys),
        Json::Object(fields) => fields.values_mut().for_each(drop_merged_keys),
        _ => {}
    }
}

fn shown(amount: &Json) -> String {
    if amount.is_null() { "none".to_owned() } else { quantity::written(amount) }
}

fn differ(actual: &Json, wanted: &Json) -> bool {
    Quantity::of(actual).unwrap_or_default() != Quantity::of(wanted).unwrap_or_default()
}

/// The names of the resources that any of these containers or pod specs has an amount for.
fn resources_of<'a>(holders: impl IntoIterator<Item = &'a Json>) -> BTreeSet<&'a String> {
    let sides = holders.into_iter().flat_map(|holder| SIDES.map(|side| &holder["resources"][side]));
    sides.filter_map(Json::as_object).flat_map(|amounts| amounts.keys()).collect()
}

struct Comparison<'a> {
    workload: &'a Workload,
    policy: &'a Policy,
    has: &'a Json,
    wants: &'a Json,
}

impl Comparison<'_> {
    fn departure(&self, field: String, message: String, help: String) -> Departure {
        Departure { policy: self.policy.name().to_owned(), field, message, help }
    }

    fn container_amounts(&self) -> Vec<Departure> {
        let mut found = Vec::new();
        for list in CONTAINER_LISTS {
            let pairs = items(&self.has["spec"][list]).iter().zip(items(&self.wants["spec"][list]));
            for (index, (has, wants)) in pairs.enumerate() {
                let (path, holder) = (format!("spec.{list}[{index}]"), format!("container {}", text(&has["name"])));
                for resource in resources_of([has, wants]) {
                    if differ(request(has, resource), request(wants, resource)) {
                        found.push(self.amount(&path, &holder, has, "requests", resource, request(wants, resource)));
                    }
                    let [limit, wanted] = [has, wants].map(|container| &container["resources"]["limits"][resource]);
                    if differ(limit, wanted) {
                        found.push(self.amount(&path, &holder, has, "limits", resource, wanted));
                    }
                }
            }
        }
        found
    }

    /// The API server fills the pod's request in from its containers, so it departs only if it reserves something else.
    fn pod_amounts(&self) -> Vec<Departure> {
        let (has, wants) = (&self.has["spec"], &self.wants["spec"]);
        let mut with_own_amounts = wants.clone();
        if let Some(spec) = with_own_amounts.as_object_mut() {
            spec.insert("resources".to_owned(), has["resources"].clone());
        }
        let mut found = Vec::new();
        for resource in resources_of([has]) {
            let [limit, wanted] = [has, wants].map(|spec| &spec["resources"]["limits"][resource]);
            let is_implied = has["resources"]["requests"][resource].is_null() && of_containers(has, resource).is_none();
            let reservation = if is_implied { reserved(has, resource) } else { reserved(&with_own_amounts, resource) };
            if reservation != reserved(wants, resource) {
                found.push(self.amount("spec", "the pod", has, "requests", resource, &Json::Null));
            }
            if differ(limit, wanted) {
                found.push(self.amount("spec", "the pod", has, "limits", resource, wanted));
            }
        }
        found
    }

    fn amount(&self, path: &str, holder: &str, has: &Json, side: &str, resource: &str, wanted: &Json) -> Departure {
        let actual = if side == "limits" { &has["resources"][side][resource] } else { request(has, resource) };
        let is_implied = has["resources"][side][resource] != *actual;
        let message = format!(
            "the {resource} {} of {holder} in {} is {}{}, but {} {} wants {}",
            side.trim_end_matches('s'),
            self.workload,
            shown(actual),
            if is_implied { ", implied by its limit" } else { "" },
            Policy::KIND,
            self.policy.name(),
            shown(wanted)
        );
        let help = match wanted {
            Json::Null if is_implied && path == "spec" => {
                format!("set resources.requests.{resource} in each container")
            }
            Json::Null => format!("remove resources.{side}.{resource}"),
            _ => format!("set resources.{side}.{resource} to {}", shown(wanted)),
        };
        self.departure(
            format!("{path}.resources.{}.{resource}", if is_implied { "limits" } else { side }),
            message,
            help,
        )
    }

    fn fields(&self) -> Vec<Departure> {
        let of_spec = ["affinity", "nodeSelector", "priorityClassName"].into_iter().chain(LISTS.map(|(key, _)| key));
        let keys = of_spec.map(|key| ("spec", key)).chain([("metadata", "labels"), ("metadata", "annotations")]);
        let differs = |(part, key): &(&str, &str)| self.field(self.has, part, key) != self.field(self.wants, part, key);
        let departure = |(part, key): (&str, &str)| {
            let (workload, policy) = (self.workload, self.policy.name());
            let message = format!("the pods of {workload} lack the {key} that {} {policy} sets", Policy::KIND);
            self.departure(format!("{part}.{key}"), message, format!("set {key} to {}", self.wants[part][key]))
        };
        keys.filter(differs).map(departure).collect()
    }

    /// A field without what Kubernetes itself does to it on the way from a template to a pod.
    fn field(&self, pod: &Json, part: &str, key: &str) -> Json {
        let mut value = pod[part][key].clone();
        if ["labels", "annotations", "nodeSelector"].contains(&key) {
            return value.as_object().cloned().unwrap_or_default().into();
        }
        let is_pinned = self.workload.kind == "DaemonSet" && pod["metadata"]["ownerReferences"].is_array();
        if let Some(affinity) = value.as_object_mut().filter(|_| is_pinned) {
            affinity.remove("nodeAffinity");
        }
        drop_merged_keys(&mut value);
        as_stored(&json!({key: value}))
    }
}
