//! Requests and limits at admission.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::cel::{self, all, any, not, string};
use super::rules::{Layers, Rules, Subject, selects};
use super::{containers_of, patch, patch_if, step};
use crate::json::text;
use crate::shape::merge::{SIDES, pod_amounts_replaced_by};
use crate::shape::policy::Policy;

/// The expressions that give lists of patch steps. It adds the variables that they use.
pub fn patches(layers: &Layers, variables: &mut Vec<(String, String)>) -> Vec<String> {
    let resources = sized_resources(layers);
    let mut patches = Vec::new();
    for side in SIDES.into_iter().filter(|_| !resources.is_empty()) {
        patches.extend(for_containers(&format!("!has(c.resources.{side})"), side, Some("{}")));
    }
    for (index, resource) in resources.into_iter().enumerate() {
        patches.extend(container_patches(layers, resource, index, variables));
    }
    let replaced: BTreeSet<_> = layers.own().flat_map(pod_amounts_replaced_by).collect();
    for (side, resource) in replaced {
        let by = layers.own().filter(|layer| pod_amounts_replaced_by(layer).contains(&(side, resource)));
        let condition = all([has("object.spec", side, resource), any(by.map(|layer| selects(layer, Subject::Pod)))]);
        patches.extend(patch_if(&condition, &format!("/spec/resources/{side}/{}", step(resource)), None));
    }
    patches
}

fn container_patches(
    layers: &Layers,
    resource: &str,
    index: usize,
    variables: &mut Vec<(String, String)>,
) -> Vec<String> {
    let mut for_each_container = |name: &str, expression: String| {
        variables.push((format!("{name}_{index}"), format!("variables.containers.transformList(i, c, {expression})")));
        format!("variables.{name}_{index}[i]")
    };
    let [limits, requests] = SIDES.map(|side| rules(layers, side, resource));
    let [limit, request] = SIDES.map(|side| amount("c", side, resource));
    // The API server has already turned a missing request into the limit, and does so again if we remove it.
    let explicit_request = cel::choose(&format!("{request} == {limit}"), "''", &request);
    let new_limit = for_each_container("limit", limits.outcome(shown, &limit));
    let new_request = for_each_container("request", requests.outcome(shown, &explicit_request));
    let is_valid = format!(
        "{new_limit} == '' || {new_request} == '' || !quantity({new_limit}).isLessThan(quantity({new_request}))"
    );
    let may_change = for_each_container("may_change", format!("!variables.critical || {is_valid}"));

    let mut patches = Vec::new();
    let sides = [
        ("limits", new_limit, limits.is_own(), limits.is_own()),
        ("requests", new_request, requests.is_own(), any([requests.is_own(), limits.is_own()])),
    ];
    for (side, new, may_set, may_remove) in sides {
        let path = format!("{side}/{}", step(resource));
        patches.extend(for_containers(&all([may_set, is_given(&new), may_change.clone()]), &path, Some(&new)));
        let is_removed = all([may_remove, format!("{new} == ''"), has("c", side, resource), may_change.clone()]);
        patches.extend(for_containers(&is_removed, &path, None));
    }
    patches
}

/// The validations of new pods. They count what a policy sets as given, so no pod is refused for the lack of a mutation.
pub fn requirements(policy: &Policy, layers: &Layers) -> Vec<Json> {
    let validation = |(side, resource): (&str, &str)| {
        let of_container = |side| rules(layers, side, resource).outcome(shown, &amount("c", side, resource));
        let of_pod = |side| amount("object.spec", side, resource);
        let is_limit = |limit: String| format!("({limit} != '' && quantity({limit}).isGreaterThan(quantity('0')))");
        let (what, is_met) = match side {
            "limits" => ("a limit", any([of_container(side), of_pod(side)].map(is_limit))),
            _ => {
                ("a request", any([SIDES.map(of_container), SIDES.map(of_pod)].concat().iter().map(|it| is_given(it))))
            }
        };
        let rule = format!("{} {} requires {what} for {resource}", Policy::KIND, policy.name());
        validation("request.operation != 'CREATE' || variables.critical", &is_met, &rule, "lacks")
    };
    policy.required().map(validation).collect()
}

/// The validations of resizes in place. An amount may stay as it is, or become what the policy sets.
pub fn resizes(policy: &Policy, layers: &Layers) -> Vec<Json> {
    let mut validations = Vec::new();
    for (resource, side) in sized_resources(layers).into_iter().flat_map(|it| SIDES.map(|side| (it, side))) {
        let (new, old) = (amount("c", side, resource), amount("o", side, resource));
        let stays = format!("({}).exists(o, o.name == c.name && {old} == {new})", containers_of("oldObject"));
        for (decides, value) in rules(layers, side, resource).own() {
            let obeys = match value {
                Json::Null if side == "limits" => format!("{new} == ''"),
                Json::Null => format!("{new} == {}", amount("c", "limits", resource)),
                _ => all([is_given(&new), format!("quantity({new}).compareTo(quantity({})) == 0", shown(value))]),
            };
            let wanted = value.as_str().unwrap_or("none");
            let rule = format!("{} {} sets {side}.{resource} to {wanted}", Policy::KIND, policy.name());
            let is_met = any([not(&decides), stays.clone(), obeys]);
            validations.push(validation("request.operation == 'CREATE'", &is_met, &rule, "would depart from"));
        }
    }
    validations
}

/// Every container must meet a condition. The refusal names the first that does not.
fn validation(is_exempt: &str, is_met: &str, rule: &str, verb: &str) -> Json {
    let culprit = format!("string(variables.containers.filter(c, {})[0].name)", not(is_met));
    let message = [string(&format!("{rule}, which container ")), culprit, string(&format!(" {verb}"))];
    json!({
        "expression": format!("{is_exempt} || !variables.governed || variables.containers.all(c, {is_met})"),
        "message": rule,
        "messageExpression": message.join(" + "),
        "reason": "Forbidden",
    })
}

fn sized_resources<'a>(layers: &Layers<'a>) -> BTreeSet<&'a str> {
    let amounts = layers.own().flat_map(|layer| SIDES.map(|side| layer.fields["resources"][side].as_object()));
    amounts.flatten().flat_map(|amounts| amounts.keys().map(String::as_str)).collect()
}

fn rules<'a>(layers: &Layers<'a>, side: &str, resource: &str) -> Rules<'a> {
    layers.rules(Subject::Container, |fields| fields["resources"][side].get(resource))
}

/// A step for each container that meets the condition. The path starts in its `resources`.
fn for_containers(condition: &str, path: &str, value: Option<&str>) -> Option<String> {
    let step = patch(&format!("variables.paths[i] + {}", string(path)), value);
    (condition != cel::FALSE).then(|| format!("variables.containers.transformList(i, c, {condition}, {step})"))
}

/// An amount of a container or of a pod's spec, as text. The empty text stands for none.
fn amount(holder: &str, side: &str, resource: &str) -> String {
    format!("string(dyn({holder}).?resources.?{side}[?{}].orValue(''))", string(resource))
}

fn has(holder: &str, side: &str, resource: &str) -> String {
    is_given(&amount(holder, side, resource))
}

fn is_given(amount: &str) -> String {
    format!("{amount} != ''")
}

fn shown(amount: &Json) -> String {
    string(text(amount))
}
