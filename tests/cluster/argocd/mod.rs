//! The Argo CD operator of `operators/argocd`. No Argo CD program runs: pods are only reported as ready.

mod agreement;
mod backups;
mod first_install;
mod instance;
mod namespaces;
mod openshift;
mod rendering;
mod renewals;
mod settings;
mod takeover;
mod tokens;
mod withdrawal;

use serde_json::{Value as Json, json};

use crate::harness::{Case, Launch, Resource, control_plane, wait_until};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/operators/argocd");
const ARGOCD_CRD: &str = include_str!("../../../operators/argocd/config/crd/bases/argoproj.io_argocds.yaml");
const EXPORT_CRD: &str = include_str!("../../../operators/argocd/config/crd/bases/argoproj.io_argocdexports.yaml");
const NOTIFICATIONS_CRD: &str =
    include_str!("../../../operators/argocd/config/crd/bases/argoproj.io_notificationsconfigurations.yaml");

/// A case on a control plane that has the operator's CRDs.
pub fn new_case() -> Case {
    crate::harness::common::install_once("Argo CD's CRDs", || {
        for definition in [ARGOCD_CRD, EXPORT_CRD, NOTIFICATIONS_CRD] {
            install_crd(&opwright_yaml::to_json(definition).unwrap());
        }
    });
    Case::new(&[])
}

fn install_crd(definition: &Json) {
    let (api, spec) = (control_plane().api(), &definition["spec"]);
    api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).unwrap();
    let [group, version] = [&spec["group"], &spec["versions"][0]["name"]].map(crate::harness::text);
    wait_until("the kind to be served", || {
        let served = api.get(&format!("/apis/{group}/{version}"));
        served.is_ok_and(|list| list["resources"].to_string().contains(&spec["names"]["kind"].to_string()))
    });
}

/// The kind is common to all these tests, so each operator serves only the resource that has its case's label.
pub fn operator(case: &Case) -> Launch<'_> {
    let (watches, selector) = (format!("{PROJECT}/watches.yaml"), format!("case={}", case.namespace));
    case.operator().args(&["--watches-file", &watches, "--watch-label-selector", &selector])
}

/// Creates an ArgoCD named `cd`.
fn create(case: &Case, version: &str, spec: Json) -> Resource {
    let argocd = case.resource_of(&format!("argoproj.io/{version}"), "ArgoCD", "cd");
    argocd.create(json!({"metadata": {"labels": {"case": case.namespace}}, "spec": spec}));
    argocd
}

#[track_caller]
pub fn wait_available(argocd: &Resource) {
    argocd.wait_ready();
    argocd.wait_for("/status/phase", "Available");
}

/// Switches off every component, for tests that need no pod.
fn without_pods(mut spec: Json) -> Json {
    for component in ["controller", "redis", "repo", "server"] {
        spec[component]["enabled"] = false.into();
    }
    spec
}
