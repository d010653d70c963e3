//! Routes, on a stand-in for OpenShift's API. The test plays the router.

use serde_json::json;

use super::{create, install_crd, new_case, operator, wait_available};
use crate::harness::use_policy_cluster;

#[test]
fn the_host_that_a_router_admits_becomes_the_address() {
    // The other control plane stays without Routes.
    use_policy_cluster();
    let case = new_case();
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    install_crd(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "routes.route.openshift.io"},
        "spec": {
            "group": "route.openshift.io", "scope": "Namespaced", "names": {"kind": "Route", "plural": "routes"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    }));
    let _operator = operator(&case).start();
    let spec =
        json!({"server": {"route": {"enabled": true}}, "sso": {"provider": "dex", "dex": {"openShiftOAuth": true}}});
    let argocd = create(&case, "v1beta1", spec);
    argocd.wait_ready();
    assert_eq!(argocd.at("/status/phase"), "Pending");
    let route = case.resource_of("route.openshift.io/v1", "Route", "cd-server");
    assert_eq!(route.at("/spec/tls/termination"), "reencrypt");

    let admitted = json!({"host": "cd.apps.example.com", "conditions": [{"type": "Admitted", "status": "True"}]});
    route.patch(json!({"spec": {"host": admitted["host"]}, "status": {"ingress": [admitted]}}));

    wait_available(&argocd);
    assert_eq!(argocd.at("/status/host"), "cd.apps.example.com");
    case.object("ConfigMap", "argocd-cm").wait_for("/data/url", "https://cd.apps.example.com");
    case.object("ServiceAccount", "cd-argocd-dex-server").wait_for(
        "/metadata/annotations/serviceaccounts.openshift.io~1oauth-redirecturi.argocd",
        "https://cd.apps.example.com/api/dex/callback",
    );

    case.object("Secret", "argocd-server-tls").create(json!({}));
    route.wait_for("/spec/tls/termination", "passthrough");
}
