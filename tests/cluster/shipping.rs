//! What `init` and `manifests` write, held against the API server. `tools/real-node-test` runs the image.

use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, control_plane, text, wait_until};
use crate::templates::{CLAIM, CLUSTER_ROLE, KEPT_PASSWORD, SERVER, SERVICE, SETTINGS, instant_hook};

/// The kind and the verb come from values, so only a render can show them.
const GRANT: &str = r#"
{{- if .Values.grant.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ .Release.Name }}}
rules: {{ toJson .Values.grant.rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ .Release.Name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: system:auth-delegator}
subjects: [{kind: ServiceAccount, name: default}]
{{- end }}
"#;

/// Scaffolds a project around the case's chart, in place of the harness's own CRD and watch.
pub fn scaffold(case: &Case) {
    let names = ["--project-name", &case.namespace, "--group", &case.namespace, "--domain", "example.com"];
    case.opwright(&[&["init", "--force", "--helm-chart=chart", "--version=v1"], &names[..]].concat()).success();
}

/// Applies the manifests, and gives a token of the operator's account.
pub fn install(case: &Case) -> String {
    let manifests = case.opwright(&["manifests", "--namespace", &case.namespace]).success();
    // The test runs the operator itself.
    let is_needed = |object: &Json| object["kind"] != "Deployment";
    let objects = opwright_yaml::documents_to_json(&manifests).unwrap().into_iter().filter(is_needed);
    // The file is hidden, or `check` would take its roles for the project's own.
    case.write(".install.json", &objects.map(|object| format!("{object}\n")).collect::<String>());
    case.kubectl(&["apply", "--filename=.install.json"]);
    let account = format!("namespaces/{0}/serviceaccounts/{0}-controller-manager", case.namespace);
    let request = control_plane().api().create(&format!("/api/v1/{account}/token"), &json!({"spec": {}}));
    text(&request.unwrap()["status"]["token"]).to_owned()
}

#[test]
fn derived_rights_cover_everything_that_the_operator_does() {
    let hook = instant_hook("step", "pre-upgrade,pre-delete", "");
    let case = Case::new(&[SETTINGS, SERVER, SERVICE, CLAIM, KEPT_PASSWORD, CLUSTER_ROLE, GRANT, &hook]);
    let rules = "[{apiGroups: [batch], resources: [cronjobs], verbs: [delete]}]";
    case.write("chart/values.yaml", &format!("greeting: hello\ngrant: {{enabled: false, rules: {rules}}}"));
    scaffold(&case);
    let election = ["--leader-elect", "--leader-election-id", &case.namespace];
    let operator = case.operator().token(&install(&case)).args(&election).start();
    case.object("ConfigMap", "more").create(json!({"data": {"values.yaml": "port: 81"}}));
    let server = case.object("Deployment", "web-server");

    let app = case.install("web", json!({}));
    app.annotate("opwright.dev/values-from", "[{kind: ConfigMap, name: more}]");
    case.object("Service", "web-service").wait_for("/spec/ports/0/port", 81);
    app.annotate("helm.sdk.operatorframework.io/upgrade-force", "true");
    app.upgrade(json!({"grant": {"enabled": true}}));
    server.patch_subresource("scale", json!({"spec": {"replicas": 3}}));
    server.wait_for("/spec/replicas", 1);
    app.uninstall();

    let refused: Vec<_> = operator.proxy.requests().into_iter().filter(|request| request.code == Some(403)).collect();
    assert_eq!(refused, []);
}

#[test]
fn scaffolded_crd_checks_types_and_stores_every_other_value_as_it_is() {
    let case = Case::new(&[SETTINGS]);
    case.write("chart/values.yaml", "replicas: 1\nimage: {tag: a}\nlabels: {a: b}\nhosts: [{name: a}]\nnone: null");
    case.write("chart/values.schema.json", r#"{"properties": {"port": {"type": ["integer", "string"]}}}"#);
    scaffold(&case);
    case.kubectl(&["delete", "crd", &format!("apps.{}", case.group)]);
    install(&case);
    let apps = format!("/apis/{}/v1/namespaces/{}/apps", case.group, case.namespace);
    wait_until("the kind to be served", || control_plane().api().list(&apps).is_ok());
    let create = |name: &str, spec: &Json| {
        let app = json!({"apiVersion": format!("{}/v1", case.group), "kind": "App", "metadata": {"name": name}, "spec": spec});
        control_plane().api().create(&apps, &app)
    };

    let spec = json!({
        "replicas": null, "image": {"tag": null, "unlisted": {"deep": [null]}}, "labels": {"a": null, "c": "d"},
        "hosts": [{"other": 1}, null], "none": {"a": null}, "port": "http", "unlisted": 1,
        "podOverrides": {"tolerations": [{"operator": "Exists"}], "resources": {"requests": {"cpu": 0}}},
    });
    assert_eq!(create("kept", &spec).unwrap()["spec"], spec);
    assert_mentions(&create("typed", &json!({"replicas": "two"})).unwrap_err().to_string(), &["spec.replicas"]);
    assert_mentions(&create(&"a".repeat(54), &json!({})).unwrap_err().to_string(), &["53"]);
}

#[test]
fn init_refuses_to_replace_a_file_and_a_bad_name_is_a_wrong_call() {
    let case = Case::new(&[SETTINGS]);

    assert_mentions(&case.opwright(&["init", "--kind=Site"]).failure(), &["watches.yaml", "--force"]);
    assert!(!case.folder().join("PROJECT").exists());
    assert_eq!(case.opwright(&["init", "new", "--kind=site"]).code, Some(2));
    assert_eq!(case.opwright(&["create", "api"]).code, Some(2));
}

#[test]
fn create_api_adds_a_kind_that_renders() {
    let case = Case::new(&[SETTINGS]);
    scaffold(&case);

    case.opwright(&["create", "api", "--group=web", "--version=v1", "--kind=Site"]).success();

    assert_mentions(&case.opwright(&["render", "config/samples/web_v1_site.yaml"]).success(), &["kind: Deployment"]);
    assert_mentions(&case.opwright(&["manifests", "--crds-only"]).success(), &["sites.web.example.com", &case.group]);
}
