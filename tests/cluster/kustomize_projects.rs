//! A project with a Kustomize tree, beside the real Kustomize and on the API server.

use std::process::Command;

use opwright_sandbox::{Program, locate};
use serde_json::{Value as Json, json};

use crate::harness::servers::Web;
use crate::harness::{Case, assert_mentions, control_plane, text};
use crate::shipping::scaffold;
use crate::templates::{SERVER, SETTINGS};

const TOP: &str = "config/default/kustomization.yaml";

/// It has no replicas, as the test runs the operator itself. Its role is too small for Opwright.
const OPERATOR: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: controller-manager}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: manager-role}
rules: [{apiGroups: [''], resources: [configmaps], verbs: ['*']}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: manager-rolebinding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: manager-role}
subjects: [{kind: ServiceAccount, name: controller-manager}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller-manager}
spec:
  replicas: 0
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      serviceAccountName: controller-manager
      containers:
      - name: manager
        image: controller:latest
        args: [--enable-leader-election, --max-concurrent-reconciles, '2', --config=settings.yaml, --metrics-secure=false]
";

/// Scaffolds a project, and gives it a tree whose patch adds a short name to the CRD.
fn kustomized(case: &Case, more_resources: &str) {
    scaffold(case);
    let Case { namespace, group, .. } = case;
    let patch = json!([{"op": "add", "path": "/spec/names/shortNames", "value": [namespace]}]).to_string();
    let patches = json!([{"target": {"kind": "CustomResourceDefinition"}, "patch": patch}]);
    case.write("config/crd/kustomization.yaml", &format!("resources: [bases/{group}_apps.yaml]\npatches: {patches}"));
    case.write("config/default/operator.yaml", OPERATOR);
    let resources = format!("resources: [../crd, operator.yaml, {more_resources}]");
    case.write(TOP, &format!("namespace: {namespace}-system\nnamePrefix: {namespace}-\n{resources}"));
}

fn objects_of(yaml: &str) -> Vec<Json> {
    opwright_yaml::documents_to_json(yaml).unwrap().into_iter().filter(Json::is_object).collect()
}

#[test]
fn manifests_hold_what_kustomize_builds() {
    let case = Case::new(&[SETTINGS]);
    kustomized(&case, "");
    let mut kustomize = Command::new(locate(Program::Kustomize).unwrap());
    let built = kustomize.current_dir(case.folder()).args(["build", "config/default"]).output().unwrap();
    let theirs = objects_of(&String::from_utf8(built.stdout).unwrap());

    let ours = objects_of(&case.opwright(&["manifests"]).success());

    let changed: Vec<_> = theirs.iter().filter(|object| !ours.contains(object)).map(|it| text(&it["kind"])).collect();
    assert_eq!((theirs.len(), changed), (5, vec!["Deployment"]));
}

#[test]
fn the_operator_works_with_the_flags_and_rights_that_it_is_installed_with() {
    let case = Case::new(&[SETTINGS, SERVER]);
    kustomized(&case, "");
    let manifests = case.opwright(&["manifests", "--namespace", &case.namespace]);
    assert_mentions(&manifests.stderr, &["operator.yaml:", "does not take --config"]);
    case.write("install.yaml", &manifests.success());
    case.kubectl(&["apply", "--filename=install.yaml"]);

    let (api, namespace) = (control_plane().api(), &case.namespace);
    let name = format!("{namespace}-controller-manager");
    let deployment = api.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}")).unwrap();
    let flags = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
    let token = api.create(&account, &json!({"spec": {}})).unwrap();
    let operator =
        case.operator().token(text(&token["status"]["token"])).args(&Vec::from_iter(flags.iter().map(text))).start();
    case.install("web", json!({})).uninstall();

    let refused: Vec<_> = operator.proxy.requests().into_iter().filter(|request| request.code == Some(403)).collect();
    assert_eq!(refused, []);
    case.definition("App").wait_for("/spec/names/shortNames/0", namespace.as_str());
}

#[test]
fn what_is_remote_is_fetched_for_shipping_and_by_check_only_when_asked() {
    let (case, web) = (Case::new(&[SETTINGS]), Web::start());
    web.write("far.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: far}}");
    kustomized(&case, &format!("'{}/far.yaml'", web.url));

    assert_mentions(&case.opwright(&["check"]).stdout, &["kustomization.yaml:3", "--remote-bases"]);
    let refusal = case.opwright(&["manifests", "--no-remote-bases"]).failure();
    assert_mentions(&refusal, &["config/default/kustomization.yaml:3: resources[2]", "switched off", "--no-kustomize"]);
    assert!(!case.opwright(&["manifests", "--no-kustomize"]).success().contains("shortNames"));
    assert_eq!(web.count(""), 0);

    assert_mentions(&case.opwright(&["manifests"]).success(), &[&format!("name: {}-far", case.namespace)]);
    case.opwright(&["bundle", "--version=1.0.0", "--image=example.com/app:1"]).success();
    assert!(case.folder().join(format!("bundle/manifests/{}-far_v1_configmap.yaml", case.namespace)).is_file());
    assert!(!case.opwright(&["check", "--remote-bases"]).stdout.contains("does not build"));
    assert_eq!(web.count("far.yaml"), 3);
}
