//! `policy`: shows what a WorkloadPolicy would change in a pod, or refuse.

use std::collections::BTreeMap;
use std::sync::Arc;

use opwright_manifest::{CONTAINER_LISTS, Departure, Policy, Quantity, Workload, departures, names, text};

use crate::input::{Pod, RENDER_IT, Unit, has_placeholder, is_masked};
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
            |name: &&str| !["system", "placeholder"].contains(name) && names::is_label(name) && !is_masked(name);
        let namespace = Some(pod.document.namespace_or("")).filter(is_chosen);
        let shipped = unit.of_kind("Namespace").find(|document| Some(document.name()) == namespace);
        let mut labels = shipped.map(|document| labels_of(&document.object)).unwrap_or_default();
        labels.extend(namespace.map(|name| ("kubernetes.io/metadata.name".to_owned(), name.to_owned())));
        match namespace {
            Some(name) => check_pod(unit, &pod, name, &governing(policies, name, &labels), report),
            // They may never govern one namespace together, so none replaces what another sets.
            None => policies.chunks(1).for_each(|policy| check_pod(unit, &pod, "", policy, report)),
        }
    }
}

/// What a template leaves open is neither passed nor called a departure.
fn check_pod(unit: &Unit, pod: &Pod, namespace: &str, policies: &[Arc<Policy>], report: &mut Report) {
    let place = |field: &str| Place::of(pod.document, &format!("{}.{field}", pod.path));
    let may_hide = |field: &str| unit.may_hide(pod.document, &format!("{}.{field}", pod.path));
    let mut template = pod.template.clone();
    let mut unknown = unknown_resources(&mut template, &may_hide);
    let workload = Workload { kind: pod.kind.into(), namespace: namespace.into(), name: pod.name.into() };
    for departure in departures(&workload, &template, policies) {
        let field = departure.field.as_str();
        let written = template.pointer(&format!("/{}", field.replace(['.', '['], "/").replace(']', "")));
        let written = written.unwrap_or(&Json::Null);
        if CONTAINER_LISTS.iter().chain(&["resources"]).any(|part| field.starts_with(&format!("spec.{part}"))) {
            let is_spelt_out = field.contains(".requests.") && Quantity::of(written).is_some();
            if !is_spelt_out && unknown.iter().any(|open| field.starts_with(open) || open.starts_with(field)) {
                continue;
            }
        } else if is_masked(&written.to_string()) || may_hide(field) {
            unknown.push(departure.field);
            continue;
        }
        let place = place(field);
        report.add(finding(departure, place));
    }
    for field in unknown {
        let message = format!("{field} of this {} is not known until it is rendered, and may break a policy", pod.kind);
        report.add(Rule::Incomplete.warning(place(&field), message, RENDER_IT));
    }
}

/// The fields in which a pod may get resources that it does not show. Their placeholders are taken out.
fn unknown_resources(template: &mut Json, may_hide: &dyn Fn(&str) -> bool) -> Vec<String> {
    let is_open = template.pointer_mut("/spec/resources").is_some_and(|own| drop_placeholders(own, 2));
    let mut unknown = Vec::from_iter(is_open.then(|| "spec.resources".to_owned()));
    for list in CONTAINER_LISTS {
        let field = format!("spec.{list}");
        match template.get_mut("spec").and_then(|spec| spec.get_mut(list)) {
            Some(Json::Array(containers)) => {
                for (index, container) in containers.iter_mut().enumerate() {
                    let field = format!("{field}[{index}].resources");
                    let has_placeholders = container.get_mut("resources").is_some_and(|it| drop_placeholders(it, 2));
                    unknown.extend((has_placeholders || may_hide(&field)).then_some(field));
                }
            }
            Some(other) => unknown.extend((drop_placeholders(other, 0) || may_hide(&field)).then_some(field)),
            None => {}
        }
    }
    unknown
}

/// Takes out what stands in the place of amounts, which lie `depth` maps down. Returns whether there was any.
fn drop_placeholders(value: &mut Json, depth: usize) -> bool {
    if has_placeholder(text(value)) {
        *value = Json::Null;
        return true;
    }
    let Some(fields) = value.as_object_mut().filter(|_| depth > 0) else { return false };
    let dropped = fields.values_mut().map(|inner| drop_placeholders(inner, depth - 1)).filter(|it| *it).count();
    fields.retain(|_, inner| !inner.is_null());
    dropped > 0
}

pub(crate) fn governing(policies: &[Arc<Policy>], name: &str, labels: &BTreeMap<String, String>) -> Vec<Arc<Policy>> {
    policies.iter().filter(|policy| policy.governs(name, labels)).cloned().collect()
}
