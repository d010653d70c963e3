//! `opwright render` and `opwright diff`, held against what `run` then does.

use serde_json::{Value as Json, json};

use crate::harness::{Case, Outcome, assert_mentions, text};
use crate::templates::{BREAKABLE, CLAIM, CLUSTER_ROLE, EXTRA, JOB, PASSWORD, SERVER, SERVICE, SETTINGS, instant_hook};

fn app(case: &Case, spec: Json) -> String {
    json!({"apiVersion": format!("{}/v1", case.group), "kind": "App", "metadata": {"name": "web"}, "spec": spec})
        .to_string()
}

fn render(case: &Case, input: &str) -> Outcome {
    case.opwright_with_input(&["render", "-", "-n", &case.namespace], input)
}

fn diff(case: &Case, spec: Json) -> Outcome {
    case.opwright_with_input(&["diff", "-"], &app(case, spec))
}

fn without_marks(mut object: Json) -> Json {
    const MARKS: [&str; 5] = [
        "opwright.dev/",
        "meta.helm.sh/",
        "helm.sdk.operatorframework.io/",
        "operator-sdk/",
        "app.kubernetes.io/managed-by",
    ];
    let metadata = object["metadata"].as_object_mut().unwrap();
    for section in metadata.values_mut().filter_map(Json::as_object_mut) {
        section.retain(|key, _| !MARKS.iter().any(|mark| key.starts_with(mark)));
    }
    metadata.retain(|key, value| key != "ownerReferences" && key != "resourceVersion" && *value != json!({}));
    object
}

#[test]
fn render_prints_what_run_sends() {
    let case = Case::new(&[SETTINGS, SERVER, JOB, PASSWORD, CLUSTER_ROLE, &instant_hook("step", "post-install", "")]);
    case.watch_with("overrideValues: {greeting: overridden}");
    let policy = json!({
        "apiVersion": "opwright.dev/v1alpha1", "kind": "WorkloadPolicy", "metadata": {"name": "p"},
        "spec": {"namespaces": ["case-*"], "set": {"resources": {"requests": {"cpu": 0}}}},
    });
    case.write("policy.yaml", &policy.to_string());
    let spec =
        json!({"password": "open-sesame", "podOverrides": {"tolerations": [{"key": "a", "operator": "Exists"}]}});
    case.write("app.yaml", &app(&case, spec.clone()));

    let rendered = case.opwright(&["render", "app.yaml", "--policy=policy.yaml", "-n", &case.namespace]).success();
    let rendered = opwright_yaml::documents_to_json(&rendered).unwrap();
    let operator = case.operator().args(&["--policy=policy.yaml"]).start();
    case.install("web", spec);

    let is_child = |object: &Json| object["metadata"]["labels"]["helm.sdk.operatorframework.io/chart"] == "app";
    let sent: Vec<Json> = operator.proxy.sent().into_iter().filter(is_child).map(without_marks).collect();
    assert_eq!((rendered.len(), &rendered), (6, &sent));
}

#[test]
fn render_takes_defaults_values_and_labels_from_its_input() {
    let case = Case::new(&[SETTINGS, PASSWORD]);
    let schema = "{properties: {spec: {properties: {greeting: {default: from the CRD}, password: {}}}}}";
    let crd = format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, \
          spec: {{group: GROUP, names: {{kind: App}}, versions: [{{name: v1, schema: {{openAPIV3Schema: {schema}}}}}]}}}}"
    );
    case.write("config/crd/bases/app.yaml", &crd);
    let mut resource: Json = app(&case, json!({"greting": "lost"})).parse().unwrap();
    resource["metadata"]["annotations"] = json!({"opwright.dev/values-from": "[{kind: Secret, name: values}]"});
    assert_mentions(&render(&case, &resource.to_string()).failure(), &["Secret", "values", "add it to the input"]);

    let secret = "{apiVersion: v1, kind: Secret, stringData: {values.yaml: 'password: abc'}, \
                  metadata: {name: values, labels: {opwright.dev/values-source: 'true'}}}";
    let outcome = render(&case, &format!("{resource}\n---\n{secret}"));
    assert_mentions(&outcome.stderr, &["spec.greting has no effect"]);
    assert_mentions(&outcome.success(), &["greeting: from the CRD", "password: YWJj"]);
}

#[test]
fn render_prints_nothing_but_the_cause_of_a_failure() {
    let case = Case::new(&[SERVER, BREAKABLE]);
    for (input, expected) in [
        (app(&case, json!({"broken": true})), "the spec asks for a failure"),
        (app(&case, json!({"podOverrides": {"volumes": []}})), "spec.podOverrides.volumes: forbidden"),
        (app(&case, json!({})).replace("App", "Ape"), "holds nothing that the operator watches"),
        ("a: 1\n b: 2".to_owned(), "stdin:2: "),
    ] {
        assert_mentions(&render(&case, &input).failure(), &[expected]);
    }
    assert_eq!(case.opwright(&["render"]).code, Some(2));
}

#[test]
fn diff_shows_an_install_and_then_nothing() {
    let case = Case::new(&[SETTINGS, SERVER, PASSWORD, CLUSTER_ROLE, &instant_hook("step", "pre-install", "")]);
    let before = diff(&case, json!({}));
    assert_eq!(before.code, Some(1));
    assert_mentions(
        &before.stdout,
        &["+kind: Deployment", "4 to create", "revision 1", "Hooks that would run: ConfigMap"],
    );
    assert!(!case.resource("App", "web").exists() && !case.object("ConfigMap", "web-settings").exists());

    let _operator = case.start();
    case.install("web", json!({}));
    assert_eq!(diff(&case, json!({})).success(), "", "the random password is the recorded one");
}

#[test]
fn diff_names_changes_deletions_and_restarts_and_makes_none() {
    let case = Case::new(&[SETTINGS, SERVER, EXTRA]);
    let _operator = case.start();
    let resource = case.install("web", json!({"extra": true}));

    let quiet = diff(&case, json!({"greeting": "hi", "replicas": 2}));
    assert_eq!(quiet.code, Some(1));
    assert_mentions(
        &quiet.stdout,
        &["-  greeting: hello\n+  greeting: hi", "web-extra (deleted)", "No workload would restart."],
    );
    assert!(!quiet.stdout.contains('\x1b'));

    let restart = diff(&case, json!({"extra": true, "podOverrides": {"labels": {"team": "a"}}})).stdout;
    assert_mentions(
        &restart,
        &["no new revision", &format!("Would restart: Deployment {}/web-server", case.namespace)],
    );
    assert_eq!((resource.history(), resource.at("/metadata/generation")), (vec!["1 deployed".to_owned()], json!(1)));
}

#[test]
fn diff_shows_that_a_secret_changes_but_neither_value() {
    let case = Case::new(&[PASSWORD, SERVER]);
    let with = |password: &str| json!({"password": password, "env": [{"name": "URL", "value": format!("db://u:{password}@h")}]});
    let _operator = case.start();
    case.install("web", with("old-sesame"));
    let stored = case.object("Secret", "web-password").at("/data/password");

    let Outcome { stdout, stderr, .. } = diff(&case, with("new-sesame"));
    assert_mentions(&stdout, &["-  password: REDACTED (before)", "+  password: REDACTED (after)", "Would restart"]);
    let said = stdout + &stderr;
    assert!(!said.contains("sesame") && !said.contains(text(&stored)), "{said}");
}

#[test]
fn diff_tells_what_the_api_server_would_refuse() {
    let case = Case::new(&[SERVICE, CLAIM]);
    let _operator = case.start();
    case.install("web", json!({}));
    let refusals = diff(&case, json!({"port": 70000, "access": "ReadOnlyMany"})).failure();
    assert_mentions(&refusals, &["cannot apply Service", "65535", "cannot apply PersistentVolumeClaim", "immutable"]);
}

#[test]
fn diff_shows_drift_and_keeps_an_annotation_that_the_file_never_had() {
    let case = Case::new(&[SETTINGS, SERVER]);
    let operator = case.start();
    case.install("web", json!({})).annotate("opwright.dev/pod-overrides", "labels: {team: a}");
    case.object("Deployment", "web-server").wait_for("/spec/template/metadata/labels/team", "a");
    drop(operator);

    case.object("ConfigMap", "web-settings").patch(json!({"data": {"greeting": "by hand"}}));
    assert_mentions(
        &diff(&case, json!({})).stdout,
        &["-  greeting: by hand", "1 to change", "No workload would restart."],
    );
}

#[test]
fn a_seed_decides_all_that_a_chart_draws() {
    let draws = r#"{{- $ca := genCA "ca" 9 }}
apiVersion: v1
kind: ConfigMap
metadata: {name: drawn}
data:
  words: {{ list (randAlphaNum 9) (randAlphaNum 9) uuidv4 (randInt 0 999999) (shuffle "abcdefgh") | join " " | quote }}
  time: {{ now | date "2006" | quote }}
  hashes: {{ list (htpasswd "a" "b") (encryptAES "a" "b") | join " " | quote }}
  keys: {{ list (genPrivateKey "rsa") (genSignedCert "a" nil nil 9 $ca).Cert | join " " | quote }}
"#;
    let case = Case::new(&[draws]);
    let drawn = |seed: &str| {
        let outcome = case.opwright_with_input(&["render", "-", "--seed", seed], &app(&case, json!({})));
        assert_mentions(&outcome.stderr, &["they are no secret"]);
        opwright_manifest::objects_of(&outcome.success()).unwrap()[0]["data"].take()
    };
    let (first, other) = (drawn("1"), drawn("2"));
    assert_eq!((&first, text(&first["time"])), (&drawn("1"), "2000"));
    assert!(["words", "hashes", "keys"].iter().all(|key| first[key] != other[key]));
    let words: Vec<_> = text(&first["words"]).split(' ').collect();
    assert_ne!(words[0], words[1]);
}

#[test]
fn a_field_that_has_slipped_out_of_the_spec_is_refused_with_its_line() {
    let case = Case::new(&[SETTINGS]);
    let head = format!("apiVersion: {}/v1\nkind: App\nmetadata:\n  name: web\n", case.group);
    for (rest, said) in [
        ("spec: {}\ngreeting: hi\n", "stdin:6: `greeting` of App web stands beside `spec`"),
        ("  spec:\n    greeting: hi\n", "stdin:5: the metadata of App web has no field `spec`"),
    ] {
        for command in ["render", "diff"] {
            let outcome = case.opwright_with_input(&[command, "-"], &format!("{head}{rest}"));
            assert_mentions(&outcome.failure(), &[said]);
        }
    }
}

#[test]
fn render_refuses_what_the_crd_does_and_leaves_the_rules_that_it_cannot_check() {
    let case = Case::new(&[SETTINGS]);
    let rules =
        json!([{"rule": "self.size != 7"}, {"rule": "quantity('1') == quantity('1')"}, {"rule": "self == oldSelf"}]);
    let size = json!({"size": {"type": "integer", "maximum": 9}});
    let spec = json!({"type": "object", "required": ["size"], "properties": size, "x-kubernetes-validations": rules});
    let versions = json!([{"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}}]);
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "apps"},
        "spec": {"group": case.group, "names": {"kind": "App"}, "versions": versions},
    });
    case.write("config/crd/bases/apps.yaml", &crd.to_string());
    render(&case, &app(&case, json!({"size": 3}))).success();
    for (spec, said) in [
        (json!({"size": 10}), "its CRD refuses spec.size"),
        (json!({"size": "3"}), "its CRD refuses spec.size"),
        (json!({"size": 7}), "self.size != 7"),
        (json!({}), "required"),
    ] {
        assert_mentions(&render(&case, &app(&case, spec)).failure(), &[said]);
    }
}
