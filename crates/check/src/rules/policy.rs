//! `policy`: shows what a WorkloadPolicy would change in a pod, or refuse.

use std::collections::BTreeMap;
use std::sync::Arc;

use opwright_manifest::{PodOverrides, Policy, Quantity, Shape, items, names, text};
use serde_json::json;

use crate::input::{Pod, RENDER_IT, Unit, group_of_workload, has_placeholder, is_masked, pod_paths};
use crate::{Finding, Json, Place, Report, Rule};

pub(crate) const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

/// One way in which a pod departs from a policy.
pub(crate) struct Departure {
    /// A dotted path in the pod template.
    pub field: String,
    message: String,
    help: String,
}

impl Departure {
    pub fn at(self, place: Place) -> Finding {
        Rule::Policy.error(place, self.message, self.help)
    }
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
        for policy in policies.iter().filter(|policy| namespace.is_none_or(|name| policy.governs(name, &labels))) {
            check_pod(unit, &pod, namespace.unwrap_or_default(), policy, report);
        }
    }
}

/// What a template leaves open is neither passed nor called a departure.
fn check_pod(unit: &Unit, pod: &Pod, namespace: &str, policy: &Arc<Policy>, report: &mut Report) {
    let place = |field: &str| Place::of(pod.document, &format!("{}.{field}", pod.path));
    let may_hide = |field: &str| unit.may_hide(pod.document, &format!("{}.{field}", pod.path));
    let mut template = pod.template.clone();
    let mut unknown = unknown_resources(&mut template, &may_hide);
    for departure in departures(pod.kind, pod.name, namespace, &template, policy) {
        let field = departure.field.as_str();
        let written = template.pointer(&format!("/{}", field.replace(['.', '['], "/").replace(']', "")));
        let written = written.unwrap_or(&Json::Null);
        if CONTAINER_LISTS.iter().any(|list| field.starts_with(&format!("spec.{list}"))) {
            let is_spelt_out = field.contains(".requests.") && Quantity::of(written).is_some();
            if !is_spelt_out && unknown.iter().any(|open| field.starts_with(open) || open.starts_with(field)) {
                continue;
            }
        } else if is_masked(&written.to_string()) || may_hide(field) {
            unknown.push(departure.field);
            continue;
        }
        let place = place(field);
        report.add(departure.at(place));
    }
    for field in unknown {
        let message = format!("{field} of this {} is not known until it is rendered, and may break a policy", pod.kind);
        report.add(Rule::Incomplete.warning(place(&field), message, RENDER_IT));
    }
}

/// The fields in which a pod may get resources that it does not show. Their placeholders are taken out.
fn unknown_resources(template: &mut Json, may_hide: &dyn Fn(&str) -> bool) -> Vec<String> {
    let mut unknown = Vec::new();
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

/// `template` is a pod template or a pod.
pub(crate) fn departures(
    kind: &str,
    name: &str,
    namespace: &str,
    template: &Json,
    policy: &Arc<Policy>,
) -> Vec<Departure> {
    // A policy may select workloads by kind, so the template is put back into one of that kind.
    let path = crate::object::template_path(kind);
    let mut object = path.rsplit_terminator('.').fold(template.clone(), |inner, key| json!({key: inner}));
    let group = group_of_workload(kind);
    let Some(fields) = object.as_object_mut() else { return Vec::new() };
    let labels = &template["metadata"];
    let metadata =
        json!({"name": name, "namespace": namespace, "labels": labels["labels"], "annotations": labels["annotations"]});
    fields.extend(
        [("apiVersion", format!("{group}/v1").into()), ("kind", kind.into()), ("metadata", metadata)]
            .map(|(key, value)| (key.to_owned(), value)),
    );

    let shape = Shape::new(PodOverrides::default(), pod_paths(), [(namespace.to_owned(), vec![policy.clone()])].into());
    let mut shaped = [object];
    let refusal = shape.apply(&mut shaped).err().map(|error| Departure {
        field: "spec.containers".to_owned(),
        message: error.to_string(),
        help: "give the container the resources that the policy asks for".to_owned(),
    });
    let wanted = path.split_terminator('.').fold(&shaped[0], |outer, key| &outer[key]);
    let slash = if namespace.is_empty() { "" } else { "/" };
    let words = Words {
        workload: format!("{kind} {namespace}{slash}{name}"),
        policy: format!("{} {}", Policy::KIND, policy.name()),
    };
    words.resources(template, wanted).into_iter().chain(words.fields(template, wanted)).chain(refusal).collect()
}

/// What a container reserves: its request, or else the limit that implies one.
pub(crate) fn request<'a>(container: &'a Json, resource: &str) -> &'a Json {
    let resources = &container["resources"];
    Some(&resources["requests"][resource]).filter(|amount| !amount.is_null()).unwrap_or(&resources["limits"][resource])
}

fn shown(amount: &Json) -> String {
    match amount {
        Json::Null => "none".to_owned(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

struct Words {
    workload: String,
    policy: String,
}

impl Words {
    fn resources(&self, template: &Json, wanted: &Json) -> Vec<Departure> {
        let mut found = Vec::new();
        for list in CONTAINER_LISTS {
            for (index, (has, wants)) in
                items(&template["spec"][list]).iter().zip(items(&wanted["spec"][list])).enumerate()
            {
                let sides = [has, wants]
                    .into_iter()
                    .flat_map(|container| ["requests", "limits"].map(|side| &container["resources"][side]));
                let names: std::collections::BTreeSet<_> =
                    sides.filter_map(Json::as_object).flat_map(|amounts| amounts.keys()).collect();
                for resource in names {
                    found.extend(self.amounts(&format!("spec.{list}[{index}].resources"), resource, has, wants));
                }
            }
        }
        found
    }

    fn amounts(&self, field: &str, resource: &str, has: &Json, wants: &Json) -> Vec<Departure> {
        let amount = |value: &Json| Quantity::of(value).filter(|amount| !amount.is_zero());
        let limits = [has, wants].map(|container| &container["resources"]["limits"][resource]);
        let is_implied = has["resources"]["requests"][resource].is_null() && !limits[0].is_null();
        let sides =
            [("requests", "request", [request(has, resource), request(wants, resource)]), ("limits", "limit", limits)];
        let departure = |(side, noun, [actual, wanted]): (&str, &str, [&Json; 2])| {
            let is_implied = is_implied && side == "requests";
            Departure {
                field: format!("{field}.{}.{resource}", if is_implied { "limits" } else { side }),
                message: format!(
                    "the {resource} {noun} of container {} in {} is {}{}, but {} wants {}",
                    text(&has["name"]),
                    self.workload,
                    shown(actual),
                    if is_implied { ", implied by its limit" } else { "" },
                    self.policy,
                    shown(wanted)
                ),
                help: match wanted {
                    Json::Null => format!("remove resources.{side}.{resource}"),
                    _ => format!("set resources.{side}.{resource} to {}", shown(wanted)),
                },
            }
        };
        sides.into_iter().filter(|(.., [actual, wanted])| amount(actual) != amount(wanted)).map(departure).collect()
    }

    fn fields(&self, template: &Json, wanted: &Json) -> Vec<Departure> {
        let spec_keys = wanted["spec"].as_object().into_iter().flatten().map(|(key, _)| ("spec", key.as_str()));
        let keys = spec_keys
            .filter(|(_, key)| !CONTAINER_LISTS.contains(key))
            .chain([("metadata", "labels"), ("metadata", "annotations")]);
        let departure = |(part, key): (&str, &str)| Departure {
            field: format!("{part}.{key}"),
            message: format!("the pods of {} lack the {key} that {} sets", self.workload, self.policy),
            help: format!("set {key} to {}", wanted[part][key]),
        };
        keys.filter(|(part, key)| template[part][key] != wanted[part][key]).map(departure).collect()
    }
}
