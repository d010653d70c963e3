//! Compiles a policy into Kubernetes' admission policies, which hold every pod to it without a webhook.

mod amounts;
mod cel;
mod fields;
mod rules;

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::policy::Policy;
use super::workload::{CONTROLLERS, SCHEDULED_JOB, TEMPLATE_HASH};
use rules::Layers;

/// The kubelet runs a static pod whatever becomes of its mirror, so a changed or refused mirror would only hide it.
const IS_NO_MIRROR: &str = "!object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()";
/// A cluster needs these pods to start.
const IS_CRITICAL: &str =
    "object.spec.?priorityClassName.orValue('') in ['system-cluster-critical', 'system-node-critical']";

/// The specs of a policy's admission policies. One that would have nothing to do is left out.
#[derive(Debug, PartialEq)]
pub struct Admission {
    /// Gives new pods what the policy sets.
    pub mutating: Option<Json>,
    /// Refuses new pods that lack what it requires, and resizes that depart from what it sets.
    pub validating: Option<Json>,
}

impl Admission {
    /// `policies` are all those of the cluster, with `policy` among them.
    pub fn of(policy: &Policy, policies: &[Arc<Policy>]) -> Self {
        let may_meet = |other: &Policy| !names_none_of(policy, other) && !names_none_of(other, policy);
        let relevant = policies.iter().map(Arc::as_ref).filter(|other| other.covers_all_pods() && may_meet(other));
        let mut in_order = Vec::from_iter(relevant);
        in_order.sort_by_key(|policy| policy.rank());
        let layers = Layers::new(policy, &in_order);
        Self { mutating: mutating(policy, &layers), validating: validating(policy, &layers) }
    }
}

/// Whether it is certain that the second policy governs none of the namespaces of the first.
fn names_none_of(first: &Policy, second: &Policy) -> bool {
    let is_outside = |name: &String| !second.governs(name, &Default::default());
    !second.needs_namespace_labels() && first.named_namespaces().is_some_and(|names| names.iter().all(is_outside))
}

fn mutating(policy: &Policy, layers: &Layers) -> Option<Json> {
    let mut variables = layers.variables.clone();
    let patches = [amounts::patches(layers, &mut variables), fields::patches(layers)].concat();
    if patches.is_empty() {
        return None;
    }
    // One mutation, so that a pod gets all of it or none.
    let expression = format!("!variables.governed ? [] :\n{}", patches.join(" +\n"));
    let paths = ["containers", "initContainers"].map(|list| {
        format!("object.spec.?{list}.orValue([]).transformList(i, c, '/spec/{list}/' + string(i) + '/resources/')")
    });
    variables.push(("paths".to_owned(), paths.join(" + ")));
    let mut spec = spec(policy, &[("pods", "CREATE")], &variables);
    spec["mutations"] = json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}]);
    // A webhook may add a container afterwards.
    spec["reinvocationPolicy"] = "IfNeeded".into();
    Some(spec)
}

fn validating(policy: &Policy, layers: &Layers) -> Option<Json> {
    let validations = [amounts::requirements(policy, layers), amounts::resizes(policy, layers)].concat();
    if validations.is_empty() {
        return None;
    }
    // Other updates and deletions cannot change an amount, and must go on for pods that are older than the policy.
    let mut spec = spec(policy, &[("pods", "CREATE"), ("pods/resize", "UPDATE")], &layers.variables);
    spec["validations"] = validations.into();
    Some(spec)
}

/// What both kinds have. The API server's defaults are spelt out, so that it stores exactly this.
fn spec(policy: &Policy, requests: &[(&str, &str)], more_variables: &[(String, String)]) -> Json {
    let rules = requests.iter().map(|(resource, operation)| {
        json!({
            "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": [operation],
            "scope": "Namespaced",
        })
    });
    // Where it can be done, pods of other namespaces are passed over before anything is evaluated for them.
    let (mut conditions, mut selector) = (vec![("is-no-mirror", IS_NO_MIRROR.to_owned())], json!({}));
    match (&policy.namespaces.patterns[..], &policy.namespaces.selector) {
        (_, None) => conditions.push(("is-governed", rules::governs(policy))),
        ([], Some(labels)) if !labels.is_empty() => selector["matchExpressions"] = labels.expressions().into(),
        _ => {}
    }
    let more_variables = more_variables.iter().map(|(name, expression)| (name.as_str(), expression.clone()));
    json!({
        "matchConstraints": {
            "matchPolicy": "Equivalent", "namespaceSelector": selector, "objectSelector": {},
            "resourceRules": Vec::from_iter(rules),
        },
        "matchConditions": named(conditions),
        "variables": named(variables(policy).into_iter().chain(more_variables)),
        // A fault in an expression must not keep every pod out. The policy's status names those that slip through.
        "failurePolicy": "Ignore",
    })
}

fn named<'a>(expressions: impl IntoIterator<Item = (&'a str, String)>) -> Json {
    expressions.into_iter().map(|(name, expression)| json!({"name": name, "expression": expression})).collect()
}

/// `kind` and `name` are those of [`super::Workload::of_pod`], with the kind in lower case.
fn variables(policy: &Policy) -> [(&'static str, String); 8] {
    let controllers = cel::list(CONTROLLERS.map(cel::string));
    let hash = format!("object.metadata.?labels[?{}].orValue('')", cel::string(TEMPLATE_HASH));
    let owner = "variables.owners[0]";
    let kind = format!(
        "!variables.controlled ? 'pod' : \
         {owner}.kind == 'ReplicaSet' && {owner}.name.endsWith('-' + {hash}) ? 'deployment' : \
         {owner}.kind == 'Job' && {owner}.name.matches({}) ? 'cronjob' : string({owner}.kind).lowerAscii()",
        cel::string(SCHEDULED_JOB)
    );
    let name = format!(
        "variables.kind == 'pod' ? string(object.metadata.?generateName.orValue(object.metadata.?name.orValue(''))) : \
         variables.kind in ['deployment', 'cronjob'] ? \
         string({owner}.name).substring(0, string({owner}.name).lastIndexOf('-')) : string({owner}.name)"
    );
    [
        ("governed", rules::governs(policy)),
        ("critical", IS_CRITICAL.to_owned()),
        ("containers", containers_of("object")),
        ("owners", "object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))".to_owned()),
        ("controlled", format!("variables.owners.exists(o, o.kind in {controllers})")),
        ("kind", kind),
        ("name", name),
        ("placed", "has(object.spec.nodeName) || variables.kind == 'daemonset'".to_owned()),
    ]
}

fn containers_of(pod: &str) -> String {
    format!("{pod}.spec.containers + {pod}.spec.?initContainers.orValue([])")
}

/// A step of a JSON patch. Both arguments are expressions, and without a value it is a removal.
fn patch(path: &str, value: Option<&str>) -> String {
    match value {
        Some(value) => format!("JSONPatch{{op: 'add', path: {path}, value: {value}}}"),
        None => format!("JSONPatch{{op: 'remove', path: {path}}}"),
    }
}

/// A list of one step, or of none.
fn patch_if(condition: &str, path: &str, value: Option<&str>) -> Option<String> {
    (condition != cel::FALSE).then(|| cel::choose(condition, &cel::list([patch(&cel::string(path), value)]), "[]"))
}

/// A key as a step of a JSON pointer.
fn step(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
