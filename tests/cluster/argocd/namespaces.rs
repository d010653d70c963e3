//! What an instance has outside its own namespace.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use super::{create, new_case, operator, wait_available};
use crate::harness::{Case, Object};

const MANAGED_BY: &str = "argocd.argoproj.io/managed-by";

fn namespace(case: &Case) -> Object {
    case.object("Namespace", &case.namespace)
}

fn label(case: &Case, value: impl Into<Json>) {
    namespace(case).patch(json!({"metadata": {"labels": {MANAGED_BY: value.into()}}}));
}

fn grants(case: &Case) -> Vec<Json> {
    ["Role", "RoleBinding"].iter().flat_map(|kind| case.list(kind, "app.kubernetes.io/part-of=argocd")).collect()
}

#[test]
fn a_labelled_namespace_is_managed_until_the_label_or_the_instance_goes() {
    let case = new_case();
    let [left, stayed] = [(); 2].map(|()| case.neighbour());
    let theirs = case.object("Secret", "this-cluster").create(json!({
        "metadata": {"labels": {"argocd.argoproj.io/secret-type": "cluster"}},
        "stringData": {"server": "https://kubernetes.default.svc", "namespaces": "by-hand"},
    }));
    let wait_listed = |cases: &[&Case]| {
        let names: Vec<_> = cases.iter().map(|case| case.namespace.as_str()).collect();
        theirs.wait_for("/data/namespaces", BASE64_STANDARD.encode(format!("by-hand,{}", names.join(","))));
    };
    let _operator = operator(&case).start();
    let argocd = create(&case, "v1beta1", json!({"sourceNamespaces": ["*"]}));
    wait_available(&argocd);
    argocd.wait_condition("Notice", true, &["ARGOCD_CLUSTER_CONFIG_NAMESPACES"]);
    assert!(grants(&left).is_empty());
    assert!(!case.object("ClusterRole", &format!("cd-{}-argocd-server", case.namespace)).exists());

    label(&left, case.namespace.as_str());
    label(&stayed, case.namespace.as_str());
    wait_listed(&[&case, &left, &stayed]);
    let binding = left.object("RoleBinding", "cd-argocd-application-controller");
    binding.wait_for("/subjects/0/namespace", case.namespace.as_str());

    label(&left, Json::Null);
    wait_listed(&[&case, &stayed]);
    binding.wait_gone();
    assert_eq!(grants(&stayed).len(), 4);

    argocd.uninstall();
    assert!(grants(&left).is_empty() && grants(&stayed).is_empty());
    assert!(theirs.exists());
}

#[test]
fn a_cluster_scoped_instance_leaves_nothing_behind() {
    let case = new_case();
    let home = &case.namespace;
    let _operator = operator(&case).env("ARGOCD_CLUSTER_CONFIG_NAMESPACES", &format!("another, {home}")).start();
    let taken = case.neighbour_named(&format!("{home}-team-taken"));
    label(&taken, "another");
    let pattern = json!([format!("{home}-team-*")]);
    let spec = json!({
        "aggregatedClusterRoles": true,
        "sourceNamespaces": pattern,
        "applicationSet": {"sourceNamespaces": pattern},
    });
    let argocd = create(&case, "v1beta1", spec);
    wait_available(&argocd);
    let controller = case.object("ClusterRole", &format!("cd-{home}-argocd-application-controller"));
    controller.wait_for("/rules/0/verbs", json!(["get", "list", "watch"]));
    assert_eq!(case.object("Secret", "cd-default-cluster-config").at("/data/namespaces"), Json::Null);

    let team = case.neighbour_named(&format!("{home}-team-a"));
    namespace(&team).wait_for("/metadata/labels/argocd.argoproj.io~1managed-by-cluster-argocd", home.as_str());
    team.object("RoleBinding", &format!("cd_{}", team.namespace)).wait_exists();
    team.object("RoleBinding", &format!("cd-{home}-applicationset")).wait_exists();
    assert!(grants(&taken).is_empty());

    argocd.uninstall();
    assert!(grants(&team).is_empty());
    assert_eq!(namespace(&team).at("/metadata/labels"), json!({"kubernetes.io/metadata.name": team.namespace}));
    for kind in ["ClusterRole", "ClusterRoleBinding"] {
        let left = case.list(kind, "app.kubernetes.io/part-of=argocd");
        assert!(!left.iter().any(|object| object["metadata"]["name"].to_string().contains(home)), "{left:?}");
    }
}
