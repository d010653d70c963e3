use std::sync::Arc;

use opwright_manifest::Policy;
use serde_json::json;

use super::*;
use crate::Severity;

const BUNDLE_FILE: &str = "manifests/app.clusterserviceversion.yaml";
const BUNDLE: &str = r#"apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: app.v1
  annotations:
    alm-examples: '[{"apiVersion": "example.com/v1", "kind": "App", "spec": {"replicas": 1}}]'
spec:
  customresourcedefinitions:
    owned: [{name: apps.example.com, kind: App, version: v1}]
  install:
    spec:
      clusterPermissions:
      - rules: [{apiGroups: [example.com], resources: [apps], verbs: [get, list, watch]}]
      deployments:
      - name: app
        spec:
          template:
            spec:
              containers:
              - name: manager
                args: ["--health-probe-bind-address=:8081"]
                livenessProbe: {httpGet: {path: /healthz, port: 8081}}
"#;

fn bundle() -> Folder {
    Folder::sound(&[(BUNDLE_FILE, BUNDLE), ("manifests/apps.yaml", CRD)])
}

#[test]
fn a_bundle_is_held_against_itself() {
    for (from, to, rule, line, words) in [
        ("=:8081", "=:8082", Rule::ProbeMismatch, ":22", "on port 8082"),
        ("version: v1}", "version: v2}", Rule::WatchWithoutCrd, ":9", "version v2"),
        ("[apps]", "[tools]", Rule::MissingRbac, ":9", "list or watch"),
        (r#""replicas": 1"#, r#""replicas": "1""#, Rule::InvalidObject, ":6", "spec.replicas"),
        (r#""replicas""#, r#""size""#, Rule::DeadField, ":6", "spec.size"),
    ] {
        bundle().edit(BUNDLE_FILE, from, to).finds(rule, line, words);
    }
    bundle().write("manifests/tools.yaml", &CRD.replace("apps", "tools").replace("App", "Tool")).finds(
        Rule::UnusedCrd,
        "tools.yaml:3",
        "neither owns",
    );
    bundle().remove("manifests/apps.yaml").finds(Rule::WatchWithoutCrd, ":9", "does not ship");
}

#[test]
fn of_twin_crds_the_one_whose_group_nothing_mentions_is_unused() {
    let twin = CRD.replace("example.com", "old.example.com").replace("Namespaced", "Cluster");
    let operator =
        "kind: Deployment\napiVersion: apps/v1\nspec: {template: {spec: {containers: [{image: {{.Image}}}]}}}\n";
    let folder = Folder::sound(&[
        ("a.yaml", CRD),
        ("b.yaml", &CRD.replace("apps", "tools").replace("App", "Tool")),
        ("c.yaml", operator),
    ]);
    assert_eq!(
        folder.write("twin.yaml", &twin).finds(Rule::UnusedCrd, "twin.yaml:3", "dead twin").severity,
        Severity::Error
    );
    folder.write("d.yaml", "{apiVersion: old.example.com/v1, kind: App}").is_silent();
}

#[test]
fn a_crd_that_runs_an_image_needs_a_way_to_place_it() {
    let folder = Folder::sound(&[("apps.yaml", CRD)]);
    folder.edit(
        "apps.yaml",
        "tolerations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}",
        "size: {type: string}",
    );
    folder.finds(Rule::NoPlacement, "apps.yaml:3", "`image` and `replicas`");
    folder.edit("apps.yaml", "k8s.io/v1", "k8s.io/v1beta1").finds(Rule::NoPlacement, "apps.yaml:3", "App makes pods");
    folder.edit("apps.yaml", "size:", "replacement:").finds(Rule::NoPlacement, "apps.yaml:3", "App makes pods");
    folder.edit("apps.yaml", "replacement: {type: string}", "podTemplate: {type: object}").is_silent();
}

#[test]
fn a_pod_is_held_against_the_policies_of_its_namespace() {
    let spec = json!({"namespaces": ["platform"], "set": {"resources": {"requests": {"cpu": 0}}}, "require": {"limits": ["memory"]}});
    let policy =
        json!({"apiVersion": Policy::API_VERSION, "kind": Policy::KIND, "metadata": {"name": "p"}, "spec": spec});
    let settings = Settings { policies: vec![Arc::new(Policy::from_json(&policy).unwrap())], ..Settings::default() };
    let report = |from: &str, to: &str| Folder::with(&[("m.yaml", &MANAGER.replace(from, to))]).report_with(&settings);
    assert_eq!(report("system", "platform").findings, []);
    only(report("cpu: 0", "cpu: 10m"), Rule::Policy, "m.yaml:11", "is 10m, but");
    only(report("requests: {cpu: 0}, ", ""), Rule::Policy, "m.yaml:11", "500m, implied by its limit");
    only(report(", memory: 64Mi", ""), Rule::Policy, "m.yaml:7", "requires a limit for memory");
    let greedy = MANAGER.replace("cpu: 0", "cpu: 10m");
    for written in [
        greedy.replace("system", "'${NAMESPACE}'"),
        greedy.replace("apps/v1", "apps.openshift.io/v1").replace("Deployment", "DeploymentConfig"),
        format!(
            "{{apiVersion: apps/v1, kind: DeploymentList, items: [{}]}}",
            json!({"spec": opwright_yaml::to_json(&greedy).unwrap()["spec"]})
        ),
    ] {
        only(Folder::with(&[("m.yaml", &written)]).report_with(&settings), Rule::Policy, "1", "is 10m, but");
    }
    let elsewhere = MANAGER.replace("system", "shop").replace("cpu: 0", "cpu: 1");
    assert_eq!(Folder::with(&[("m.yaml", &elsewhere)]).report_with(&settings).findings, []);
}

fn upgrade(from: &str, to: &str) -> Report {
    let previous = vec![Input::Bytes { name: "old".into(), bytes: CRD.into() }];
    Folder::with(&[("apps.yaml", &CRD.replace(from, to))]).report_with(&Settings { previous, ..Settings::default() })
}

#[test]
fn a_change_that_would_refuse_or_lose_stored_objects_is_found() {
    for (from, to, line, words) in [
        ("name: v1", "name: v2", ":8", "objects are stored in it"),
        ("Namespaced", "Cluster", ":7", "scope"),
        ("replicas:", "size:", ":16", "spec.replicas is removed"),
        ("{type: integer}", "{type: string}", ":20", "changes from"),
        ("{type: integer}", "{type: integer, maximum: 5}", ":20", "tighter maximum"),
        ("light, dark", "light", ":26", "no longer allows"),
        ("board:\n", "board:\n                required: [theme]\n", ":27", "spec.board.theme is now required"),
    ] {
        only(upgrade(from, to), Rule::CrdUpgrade, line, words);
    }
}

#[test]
fn a_change_that_only_allows_more_passes() {
    for (from, to) in [
        ("v1", "v1"),
        ("light, dark", "light, dark, blue"),
        ("  image:", "  tag: {type: string}\n              image:"),
    ] {
        assert_eq!(upgrade(from, to).findings, []);
    }
}
