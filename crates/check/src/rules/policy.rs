//! `policy`: shows what a WorkloadPolicy would change in a pod, or refuse.

use std::collections::BTreeMap;
use std::sync::Arc;

use opwright_manifest::{Departure, Policy, Workload, departures, names, text};

use crate::input::Unit;
use crate::{Finding, Json, Place, Report, Rule};

pub(crate) fn finding(departure: Departure, place: Place) -> Finding {
    Rule::Policy.error(place, departure.message, departure.help)
}

pub(crate) fn labels_of(object: &Json) -> BTreeMap<String, String> {
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    labels.map(|(key, value)| (key.clone(), text(value).to_owned())).collect()
}

pub fn check(unit: &Unit, policies: &[Arc<Policy>], report: &mut Report) {
    for pod in unit.pods() {
        // These are what generators write until a namespace is chosen, so any policy may come to govern the pod.
        let is_chosen =
            |name: &&str| !["system", "placeholder"].contains(name) && names::is_label(name) && !name.contains("xxxx");
        let namespace = Some(pod.document.namespace_or("")).filter(is_chosen);
        let shipped = unit.of_kind("Namespace").find(|document| Some(document.name()) == namespace);
        let mut labels = shipped.map(|document| labels_of(&document.object)).unwrap_or_default();
        labels.extend(namespace.map(|name| ("kubernetes.io/metadata.name".to_owned(), name.to_owned())));
        let workload =
            Workload { kind: pod.kind.into(), namespace: namespace.unwrap_or_default().into(), name: pod.name.into() };
        let found = match namespace {
            Some(name) => departures(&workload, pod.template, &governing(policies, name, &labels)),
            // They may never govern one namespace together, so none replaces what another sets.
            None => policies.chunks(1).flat_map(|policy| departures(&workload, pod.template, policy)).collect(),
        };
        for departure in found {
            let place = Place::of(pod.document, &format!("{}.{}", pod.path, departure.field));
            report.add(finding(departure, place));
        }
    }
}

pub(crate) fn governing(policies: &[Arc<Policy>], name: &str, labels: &BTreeMap<String, String>) -> Vec<Arc<Policy>> {
    policies.iter().filter(|policy| policy.governs(name, labels)).cloned().collect()
}
