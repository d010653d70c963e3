//! Values, post-renderers and CRDs.

use serde_json::{Value as Json, json};

use super::Site;
use crate::harness::text;
use crate::templates::{SERVER, SERVICE, SETTINGS, instant_hook};

const ALL_VALUES: &str =
    r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {all: {{ toJson .Values | quote }}}}"#;

#[test]
fn values_merge_in_fluxs_order_are_watched_and_stay_secret() {
    let site = Site::new(&[ALL_VALUES, r#"{{ if .Values.leak }}{{ fail .Values.db.word }}{{ end }}"#]);
    let (case, operator) = (&site.case, site.case.flux().start());
    case.object("ConfigMap", "base").create(json!({"data": {"values.yaml": "db: {word: base, host: base, size: 1}"}}));
    let from = |key: &str, literal| json!({"kind": "Secret", "name": "login", "valuesKey": key, "targetPath": format!("db.{key}"), "literal": literal});
    let references = json!([
        {"kind": "ConfigMap", "name": "base"}, {"kind": "ConfigMap", "name": "absent", "optional": true},
        from("word", true), from("port", false), from("quoted", false),
    ]);
    let release = site.create("web", json!({"valuesFrom": references, "values": {"db": {"host": "inline"}}}));
    release.wait_condition("Ready", false, &["ValuesError", "login"]);

    let login = case.secret("login", json!({"word": "horse,{battery}", "port": "5432", "quoted": "'7'"}));
    release.wait_ready();
    let values: Json = serde_json::from_str(text(&case.object("ConfigMap", "values").at("/data/all"))).unwrap();
    assert_eq!(
        values["db"],
        json!({"word": "horse,{battery}", "host": "inline", "size": 1, "port": 5432, "quoted": "7"})
    );

    login.patch(json!({"stringData": {"word": "correct-staple"}}));
    release.wait_history(&["1 superseded", "2 deployed"]);
    release.set(json!({"values": {"leak": true}}));
    release.wait_condition("Ready", false, &["REDACTED"]);
    let shown = json!([release.at("/status"), case.list("Event", ""), operator.log()]).to_string();
    assert!(!shown.contains("correct-staple"), "{shown}");
}

#[test]
fn preserved_values_are_those_that_helm_would_reuse() {
    let site = Site::new(&[SETTINGS]);
    let case = &site.case;
    let template = ALL_VALUES.replace("name: values", "name: {{ .Release.Name }}");
    let publish = |version: &str, defaults: &str| {
        site.web.publish("app", version, &[("templates/all.yaml", &template), ("values.yaml", defaults)]);
        site.web.folder().join(format!("app-{version}.tgz")).to_str().unwrap().to_owned()
    };
    let all = |name| case.object("ConfigMap", name).at("/data/all");
    let first = publish("2.0.0", "tag: old");
    for name in ["web", "twin"] {
        case.helm(&["install", name, &first, "--set=db.host=by-hand,db.port=1"]);
    }
    let operator = case.flux().start();
    let spec = json!({"interval": "100ms", "upgrade": {"preserveValues": true}, "values": {"db": {"port": 1}}});
    let release = site.install("web", spec);
    assert_eq!(release.history(), ["1 deployed"]);

    release.upgrade(json!({"values": {"db": {"port": 2}, "extra": true}}));
    release.upgrade(json!({"values": {"extra": null}}));
    let second = publish("3.0.0", "{tag: new, added: true}");
    site.refresh();
    release.wait_condition("Ready", true, &["app@3.0.0"]);
    case.helm(&["upgrade", "twin", &second, "--reuse-values", "--set=db.port=2,extra=true"]);
    assert_eq!(all("web"), all("twin"));
    operator.assert_idle();
    assert_eq!(release.history().len(), 3);

    release.upgrade(json!({"upgrade": null}));
    assert_eq!(all("web"), json!({"added": true, "db": {"port": 2}, "tag": "new"}).to_string());
}

#[test]
fn post_renderers_change_what_is_stored_and_a_bad_one_changes_nothing() {
    let site = Site::new(&[SETTINGS, SERVER, SERVICE, &instant_hook("before", "pre-install", "")]);
    let (case, _operator) = (&site.case, site.case.flux().start());
    let patches = json!([
        {"patch": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web-server}, \
                   spec: {template: {spec: {containers: [{name: main, workingDir: /w}]}}}}"},
        {"patch": "[{op: add, path: /data/more, value: 'yes'}]", "target": {"kind": "ConfigMap", "name": "web-.*"}},
        {"patch": "{$patch: delete, kind: any, metadata: {name: any}}", "target": {"kind": "Service"}},
    ]);
    let images = json!([{"name": "example.com/server", "newName": "example.org/mirror"}, {"name": "example.org/mir", "newTag": "no"}]);
    let release = site.install(
        "web",
        json!({"postRenderers": [{"kustomize": {"patches": patches, "images": images}}], "commonMetadata": {"labels": {"team": "a"}}}),
    );

    let container = case.object("Deployment", "web-server").at("/spec/template/spec/containers/0");
    assert_eq!(json!([container["workingDir"], container["image"]]), json!(["/w", "example.org/mirror:1"]));
    for name in ["web-settings", "web-before"] {
        let object = case.object("ConfigMap", name).read();
        assert_eq!(json!([object["data"]["more"], object["metadata"]["labels"]["team"]]), json!(["yes", "a"]));
    }
    assert!(!case.object("Service", "web-service").exists());
    assert!(case.helm(&["get", "manifest", "web"]).contains("example.org/mirror:1"));

    let missing = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "absent"}});
    release.set(json!({"postRenderers": [{"kustomize": {"patchesStrategicMerge": [missing]}}]}));
    release.wait_condition("Ready", false, &["postRenderers[0].kustomize.patchesStrategicMerge[0]", "no Pod absent"]);
    assert_eq!(release.history(), ["1 deployed"]);
}

#[test]
fn crds_are_created_at_install_replaced_on_request_and_never_deleted() {
    let site = Site::new(&[SETTINGS]);
    let (case, _operator) = (&site.case, site.case.flux().start());
    let publish = |version: &str| {
        let schema = json!({"type": "object", "description": version});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("things.{}", case.group)},
            "spec": {
                "group": case.group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        });
        site.publish("app", version, &[SETTINGS], &[("crds/thing.yaml", &crd.to_string())]);
        site.refresh();
    };
    let described = || case.definition("Thing").at("/spec/versions/0/schema/openAPIV3Schema/description");
    publish("2.0.0");
    let release = site.install("web", json!({}));

    publish("3.0.0");
    release.wait_condition("Ready", true, &["app@3.0.0"]);
    assert_eq!(described(), "2.0.0");
    release.upgrade(json!({"upgrade": {"crds": "CreateReplace"}, "values": {"greeting": "hi"}}));
    release.uninstall();
    assert_eq!(described(), "3.0.0");
}
