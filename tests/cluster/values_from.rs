//! `opwright.dev/values-from` gives a resource no value and no Secret that its editor could not have.

use serde_json::{Value as Json, json};

use crate::harness::{Case, Object, Resource, assert_mentions, text};
use crate::templates::{CLAIM, PASSWORD};

const SECRET: &str = "correct-horse-battery";
const LABEL: &str = "opwright.dev/values-source";

const ALL_VALUES: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {all: {{ toJson .Values | quote }}}}";

const SPEC: &str = r#"
type: object
x-kubernetes-validations: [{rule: "!has(self.least) || self.least <= self.replicas", message: least exceeds replicas}]
properties:
  replicas: {type: integer, maximum: 5}
  least: {type: integer}
  tier: {type: string, enum: [small, large]}
  user: {type: string, pattern: "^[a-z]+$"}
  ports: {type: array, x-kubernetes-list-type: set, items: {type: integer}}
  image: {type: object, properties: {tag: {type: string}}}
  free: {type: object, x-kubernetes-preserve-unknown-fields: true}
"#;

/// The CRD is in the project too, for `render`.
fn with_schema() -> Case {
    let case = Case::new(&[ALL_VALUES]);
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let spec = opwright_yaml::to_json(SPEC).unwrap();
    let schema = json!({"type": "object", "properties": {"spec": spec, "status": status}});
    let crd = case.define_with_schema("Shop", "Namespaced", &["v1"], &schema);
    case.write("config/crd/bases/shop.yaml", &crd.read().to_string());
    case.write("watches.yaml", "- {group: GROUP, version: v1, kind: Shop, chart: chart}\n");
    case
}

fn referring(references: &str, spec: Json) -> Json {
    json!({"metadata": {"annotations": {"opwright.dev/values-from": references}}, "spec": spec})
}

fn create(case: &Case, kind: &str, body: Json) -> Resource {
    let resource = case.resource(kind, "web");
    resource.create(body);
    resource
}

fn source(case: &Case, texts: Json) -> Object {
    case.object("Secret", "source").create(json!({"metadata": {"labels": {LABEL: "true"}}, "stringData": texts}))
}

fn values(case: &Case) -> Json {
    serde_json::from_str(text(&case.object("ConfigMap", "values").at("/data/all"))).unwrap()
}

#[test]
fn what_the_crd_leaves_out_is_pruned_even_where_the_operator_may_not_read_crds() {
    for may_read_crds in [true, false] {
        let case = with_schema();
        let token = case.account(json!([{"apiGroups": ["", case.group], "resources": ["*"], "verbs": ["*"]}]));
        let _operator = if may_read_crds { case.start() } else { case.operator().token(&token).start() };
        let file = "{hostNetwork: true, greeting: null, image: {repository: evil, tag: '2'}, free: {a: b}}";
        source(&case, json!({"values.yaml": file, "count": "3"}));
        let references = "
- {kind: Secret, name: source}
- {kind: Secret, name: source, valuesKey: count, targetPath: replicas}
- {kind: Secret, name: source, valuesKey: count, targetPath: image.digest}";

        let shop = create(&case, "Shop", referring(references, json!({})));

        shop.wait_ready();
        assert_eq!(
            values(&case),
            json!({"greeting": "hello", "image": {"tag": "2"}, "free": {"a": "b"}, "replicas": 3})
        );
        shop.wait_condition("Notice", true, &["hostNetwork", "image.repository", "image.digest"]);
    }
}

#[test]
fn what_the_crd_forbids_is_refused_alike_by_the_operator_diff_and_render_and_is_never_quoted() {
    let case = with_schema();
    let operator = case.start();
    let source = source(&case, json!({"values.yaml": "least: 2"}));
    let mut written = referring("[{kind: Secret, name: source}]", json!({"replicas": 2}));
    let shop = create(&case, "Shop", written.clone());
    shop.wait_ready();
    (written["apiVersion"], written["kind"]) = (shop.at("/apiVersion"), json!("Shop"));
    written["metadata"]["name"] = json!("web");

    for (file, expected) in [
        (format!("tier: {SECRET}"), "spec.tier: value is not one of"),
        (format!("user: {SECRET}"), "spec.user: value does not match"),
        (format!("least: {SECRET}"), "spec.least: value is not of type"),
        ("least: 3".to_owned(), "spec: least exceeds replicas"),
        ("ports: [1, 1]".to_owned(), "spec.ports: item 1 repeats"),
    ] {
        source.patch(json!({"stringData": {"values.yaml": file}}));

        shop.wait_condition("Ready", false, &["values-from", expected]);
        let input = format!("{written}\n---\n{}", source.read());
        let rendered = case.opwright_with_input(&["render", "-n", &case.namespace, "-"], &input).stderr;
        let compared = case.opwright_with_input(&["diff", "-"], &written.to_string()).stderr;
        [&rendered, &compared].iter().for_each(|told| assert_mentions(told, &[expected]));
        let shown = json!([shop.at("/status"), case.list("Event", ""), operator.log(), rendered, compared]);
        assert!(!shown.to_string().contains(SECRET), "{shown}");
    }
    assert_eq!(shop.history(), ["1 deployed"]);
}

#[test]
fn a_value_beyond_a_bound_is_taken_once_the_crd_allows_it() {
    let case = with_schema();
    let _operator = case.start();
    case.object("ConfigMap", "source").create(json!({"data": {"count": "9"}}));
    let references = "[{kind: ConfigMap, name: source, valuesKey: count, targetPath: replicas}]";
    let shop = create(&case, "Shop", referring(references, json!({"replicas": 1})));
    shop.wait_condition("Ready", false, &["spec.replicas", "maximum of 5"]);

    let mut versions = case.definition("Shop").at("/spec/versions");
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["replicas"]["maximum"] = json!(9);
    case.definition("Shop").patch(json!({"spec": {"versions": versions}}));

    shop.wait_ready();
    assert_eq!(values(&case)["replicas"], 9);
}

#[test]
fn referenced_values_reach_no_overrides_patches_or_settings() {
    let case = Case::new(&[ALL_VALUES]);
    case.watch_with("settings: {registry: ours}, objects: [{match: {}, patches: [{from: edits}]}]");
    let _operator = case.start();
    let file = "{podOverrides: {labels: {a: b}}, edits: [{patch: 'data: {more: x}'}], settings: {own: x}}";
    source(&case, json!({"values.yaml": file}));

    let app = create(&case, "App", referring("[{kind: Secret, name: source}]", json!({})));

    app.wait_ready();
    assert_eq!(values(&case), json!({"greeting": "hello", "settings": {"registry": "ours"}}));
    assert_eq!(case.object("ConfigMap", "values").at("/data/more"), Json::Null);
    app.wait_condition("Notice", true, &["podOverrides", "edits"]);
}

#[test]
fn a_secret_without_the_label_is_not_read_and_looks_like_a_missing_one() {
    let case = Case::new(&[PASSWORD]);
    let _operator = case.start();
    let secret = case.object("Secret", "source").create(json!({"stringData": {"password": SECRET}}));
    let refusal = |name: &str, source: &str, key: &str| {
        let references = format!("[{{kind: Secret, name: {source}, valuesKey: {key}, targetPath: password}}]");
        let app = case.create_with(name, referring(&references, Json::Null)["metadata"].take(), json!({}));
        text(&app.wait_condition("Ready", false, &[LABEL])["message"]).replace(&format!("/{source}:"), "")
    };

    let told = refusal("web", "source", "password");
    assert_eq!([refusal("other-key", "source", "pin"), refusal("other-name", "absent", "pin")], [told.as_str(); 2]);
    assert!(!case.object("Secret", "web-password").exists());

    secret.patch(json!({"metadata": {"labels": {LABEL: "true"}}}));
    case.resource("App", "web").wait_ready();
    assert_eq!(case.object("Secret", "web-password").secret("password"), SECRET);
}

#[test]
fn a_release_whose_optional_secret_lacks_the_label_stays_as_it_is_until_it_has_it() {
    let case = Case::new(&[&format!("{{{{ if .Values.persist }}}}{CLAIM}{{{{ end }}}}"), PASSWORD]);
    let source = source(&case, json!({"values.yaml": format!("{{persist: true, password: {SECRET}}}")}));
    let operator = case.start();
    let app = create(&case, "App", referring("[{kind: Secret, name: source, optional: true}]", json!({})));
    app.wait_history(&["1 deployed"]);
    drop(operator);

    source.patch(json!({"metadata": {"labels": {LABEL: null}}}));
    let _operator = case.start();

    app.wait_condition("Irreconcilable", true, &[LABEL]);
    assert_eq!(case.object("PersistentVolumeClaim", "web-data").at("/metadata/deletionTimestamp"), Json::Null);
    assert_eq!(case.object("Secret", "web-password").secret("password"), SECRET);
    assert!(!app.at("/status").to_string().contains(SECRET));
    source.patch(json!({"metadata": {"labels": {LABEL: "true"}}}));
    app.wait_cleared("Irreconcilable");
    assert_eq!(app.history(), ["1 deployed"]);
}
