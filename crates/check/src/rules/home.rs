//! `operator-namespace`: resources in the operator's own namespace, whose deletion would then never end.

use std::collections::BTreeSet;

use opwright_manifest::{items, text};
use opwright_project::Document;

use crate::input::{Layout, Unit, is_masked};
use crate::{Finding, Json, Place, Report, Rule};

const CONSEQUENCE: &str =
    "deleting that namespace stops the operator before it can remove their finalizers, so it stays Terminating";
const HELP: &str = "run the operator in a namespace of its own, or always delete its resources first";
const WAY_OUT: &str = "if the operator is gone, start it on your machine with WATCH_NAMESPACE set to this namespace";
/// What the finalizers of Opwright and of the programs that it replaces contain.
const FINALIZER_PARTS: [&str; 4] = ["operatorframework.io/", "uninstall-helm-release", "opwright.dev/", "fluxcd.io"];

/// `default_home` is where `opwright manifests` would install a project. `is_finalized` is asked of kinds.
pub fn check(unit: &Unit, default_home: Option<String>, is_finalized: &dyn Fn(&str) -> bool, report: &mut Report) {
    let mut crds = unit.crds();
    let has_crds = !crds.is_empty();
    crds.retain(|crd| crd.is_namespaced() && is_finalized(crd.kind()));
    if crds.is_empty() && (has_crds || unit.code.is_some()) {
        return;
    }
    let mut homes = BTreeSet::new();
    for deployment in unit.of_kind("Deployment").filter(|document| !unit.is_patch(document)) {
        let (namespace, pod) = (deployment.namespace_or(""), &deployment.object["spec"]["template"]);
        if watches_own_namespace(namespace, pod) {
            report.add(own_namespace(Place::of(deployment, "spec.template"), &deployment.to_string()));
        } else if is_operator(pod) {
            homes.insert(namespace.to_owned());
        }
    }
    if unit.layout == Layout::Project {
        homes.extend(unit.of_kind("ServiceAccount").map(|account| account.namespace_or("").to_owned()));
        homes.extend(default_home);
    }
    homes.retain(|home| !home.is_empty() && !is_masked(home));
    let is_resource =
        |document: &&Document| crds.iter().any(|crd| crd.group() == document.group() && crd.kind() == document.kind());
    for resource in unit.documents.iter().filter(is_resource) {
        let namespace = resource.namespace_or("");
        if homes.contains(namespace) {
            let message = format!("{resource} and its operator are both in {namespace}: {CONSEQUENCE}");
            report.add(Rule::OperatorNamespace.warning(Place::of(resource, "metadata.namespace"), message, HELP));
        }
    }
}

/// `resources` holds the metadata of custom resources.
pub fn check_live(namespaces: &[Json], pods: &[Json], resources: &[Json], place: &Place, report: &mut Report) {
    let is_held = |resource: &&Json| items(&resource["metadata"]["finalizers"]).iter().map(text).any(is_our_finalizer);
    let held: BTreeSet<_> = resources.iter().filter(is_held).map(|it| text(&it["metadata"]["namespace"])).collect();
    for namespace in namespaces.iter().filter(|namespace| held.contains(text(&namespace["metadata"]["name"]))) {
        let name = text(&namespace["metadata"]["name"]);
        let is_operator_here = |pod: &Json| pod["metadata"]["namespace"] == name && is_operator(pod);
        let (message, help) = if namespace["metadata"]["deletionTimestamp"].is_string() {
            (format!("the namespace {name} is Terminating, and waits for an operator's finalizers"), WAY_OUT)
        } else if pods.iter().any(is_operator_here) {
            (format!("an operator and resources with finalizers are both in {name}: {CONSEQUENCE}"), HELP)
        } else {
            continue;
        };
        report.add(Rule::OperatorNamespace.warning(place.clone(), message, help));
    }
}

fn is_our_finalizer(name: &str) -> bool {
    FINALIZER_PARTS.iter().any(|part| name.contains(part))
}

fn own_namespace(place: Place, operator: &str) -> Finding {
    let message = format!("{operator} serves the resources of its own namespace: {CONSEQUENCE}");
    Rule::OperatorNamespace.warning(place, message, HELP)
}

fn watched_namespaces(pod: &Json) -> impl Iterator<Item = &Json> {
    let variables = items(&pod["spec"]["containers"]).iter().flat_map(|container| items(&container["env"]));
    variables.filter(|variable| variable["name"] == "WATCH_NAMESPACE")
}

fn watches_own_namespace(namespace: &str, pod: &Json) -> bool {
    watched_namespaces(pod).any(|variable| {
        let mut listed = text(&variable["value"]).split(',').map(str::trim);
        variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace"
            || !namespace.is_empty() && listed.any(|watched| watched == namespace)
    })
}

/// By the label of Operator SDK's and our Deployments, or by the variable of older ones.
fn is_operator(pod: &Json) -> bool {
    pod["metadata"]["labels"]["control-plane"] == "controller-manager" || watched_namespaces(pod).next().is_some()
}
