//! Pod overrides, on running objects.

use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, control_plane, wait_until};
use crate::templates::{SERVER, SETTINGS, instant_hook};

const ANNOTATION: &str = "opwright.dev/pod-overrides";
const POD: &str = "/spec/template/spec";

/// Runs before the install, where the value `nodeSelector` says.
const MIGRATION: &str = r#"
apiVersion: batch/v1
kind: Job
metadata: {name: "{{ .Release.Name }}-migration", annotations: {helm.sh/hook: pre-install}}
spec:
  template:
    spec:
      nodeSelector: {{ .Values.nodeSelector | toJson }}
      restartPolicy: Never
      containers: [{name: main, image: example.com/migration}]
"#;

fn annotated(overrides: &str) -> Json {
    json!({"annotations": {ANNOTATION: overrides}})
}

#[test]
fn tolerations_get_a_pending_hook_and_workload_onto_tainted_nodes() {
    let case = Case::new(&[MIGRATION, SERVER]);
    let pool = json!({"pool": case.namespace});
    let taint = json!({"key": "dedicated", "value": "infra", "effect": "NoSchedule"});
    control_plane().add_node(&case.namespace, &pool, &[taint]).unwrap();
    let _operator = case.start();

    let app = case.create("web", json!({"nodeSelector": pool}));
    wait_until("status to give the scheduler's reason", || {
        case.opwright(&["status", &case.qualified("web")]).stdout.contains("taint")
    });
    assert_mentions(
        &case.opwright(&["status", &case.qualified("web")]).stdout,
        &["Job/web-migration (pre-install hook)", "unschedulable"],
    );

    app.annotate(ANNOTATION, "tolerations: [{key: dedicated, operator: Exists}]");
    app.wait_ready();
    let pods = case.list("Pod", "app=web");
    assert_eq!(pods[0]["spec"]["nodeName"], case.namespace);
    assert_eq!(case.object("Job", "web-migration").at("/status/succeeded"), 1);
}

#[test]
fn an_override_comes_and_goes_without_a_revision_or_a_hook() {
    let case = Case::new(&[SERVER, &instant_hook("step", "pre-upgrade,post-upgrade", "")]);
    let _operator = case.start();
    let app = case.install("web", json!({"nodeSelector": {"kubernetes.io/os": "linux"}}));
    let server = case.object("Deployment", "web-server");
    let charts_own = server.at(POD);

    let overrides = json!({"nodeSelector": {"kubernetes.io/os": "plan9"}, "resources": {"requests": {"cpu": 0}}});
    app.set(json!({"podOverrides": overrides}));
    server.wait_for(&format!("{POD}/nodeSelector"), json!({"kubernetes.io/os": "plan9"}));
    assert_eq!(server.at(&format!("{POD}/containers/0/resources")), json!({"requests": {"cpu": "0"}}));

    app.upgrade(json!({"podOverrides": null}));
    assert_eq!(server.at(POD), charts_own);
    assert_eq!(app.history(), ["1 deployed"]);
    assert!(!case.object("ConfigMap", "web-step").exists());
}

#[test]
fn a_refused_override_leaves_the_running_objects_and_the_earlier_override() {
    let case = Case::new(&[SERVER, SETTINGS]);
    let _operator = case.start();
    let app = case.create_with("web", annotated("labels: {team: a}"), json!({}));
    app.wait_ready();
    let server = case.object("Deployment", "web-server");
    let before = server.at("/spec");

    for (overrides, expected) in [
        ("toleratons: []", "toleratons: unknown field; did you mean `tolerations`?"),
        ("serviceAccountName: admin", "serviceAccountName: forbidden"),
        ("resources: {limits: {memory: 1GB}}", "resources.limits.memory: expected a quantity"),
        ("labels: {app: other}", "labels.app: the selector of Deployment"),
    ] {
        app.annotate(ANNOTATION, overrides);
        app.wait_condition("Ready", false, &[ANNOTATION, expected]);
    }
    app.set(json!({"greeting": "held back"}));
    app.wait_condition("Ready", false, &["labels.app"]);
    assert_eq!(server.at("/spec"), before);
    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), "hello");

    app.annotate(ANNOTATION, Json::Null);
    case.object("ConfigMap", "web-settings").wait_for("/data/greeting", "held back");
}

#[test]
fn a_match_that_selects_nothing_is_a_notice() {
    let case = Case::new(&[SERVER]);
    let _operator = case.start();
    let app = case
        .install("web", json!({"podOverrides": {"workloads": [{"match": {"name": "db-*"}, "labels": {"a": "b"}}]}}));
    app.wait_condition("Notice", true, &["spec.podOverrides.workloads[0].match selects nothing"]);
    app.upgrade(json!({"podOverrides": null}));
    app.wait_cleared("Notice");
}

#[test]
fn a_custom_kind_is_reached_through_the_watchs_pod_paths() {
    let case = Case::new(&["{apiVersion: GROUP/v1, kind: Grid, metadata: {name: grid}, spec: {head: {spec: {}}}}"]);
    case.define("Grid", "Namespaced", &["v1"]);
    case.watch_with("podPaths: [{group: GROUP, kind: Grid, template: spec.head}]");
    let _operator = case.start();
    case.install("web", json!({"podOverrides": {"priorityClassName": "high"}}));
    assert_eq!(case.resource("Grid", "grid").at("/spec/head/spec/priorityClassName"), "high");
}

#[test]
fn a_chart_with_its_own_pod_overrides_value_keeps_it() {
    let own =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {first: {{ first .Values.podOverrides }} }}";
    let case = Case::new(&[own, SERVER]);
    let _operator = case.start();
    case.create_with("web", annotated("labels: {team: a}"), json!({"podOverrides": ["mine"]})).wait_ready();
    assert_eq!(case.object("ConfigMap", "own").at("/data/first"), "mine");
    assert_eq!(case.object("Deployment", "web-server").at("/spec/template/metadata/labels/team"), "a");
}
