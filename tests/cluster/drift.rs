//! Children that somebody else changes.

use serde_json::json;

use crate::harness::{Case, Object, wait_until};
use crate::templates::{BREAKABLE, CLUSTER_ROLE, PASSWORD, SERVER, SETTINGS};

fn autoscale(case: &Case) -> Object {
    case.object("HorizontalPodAutoscaler", "web").create(json!({"spec": {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web-server"}, "maxReplicas": 5,
    }}))
}

#[test]
fn deleted_child_comes_back_with_all_its_marks() {
    let case = Case::new(&[PASSWORD]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    let password = case.object("Secret", "web-password");
    let before = password.read();

    password.delete();

    let after = password.wait_replaced(&before["metadata"]["uid"]);
    for field in ["/data", "/metadata/labels", "/metadata/annotations", "/metadata/ownerReferences"] {
        assert_eq!(after.pointer(field), before.pointer(field));
    }
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn deleted_cluster_scoped_child_comes_back() {
    let case = Case::new(&[CLUSTER_ROLE]);
    let _operator = case.start();
    case.install("web", json!({}));
    let role = case.object("ClusterRole", &case.namespace);
    let uid = role.uid();

    role.delete();

    role.wait_replaced(&uid);
}

#[test]
fn hand_edit_is_undone_and_added_fields_stay() {
    let case = Case::new(&[SETTINGS]);
    let _operator = case.start();
    case.install("web", json!({}));
    let settings = case.object("ConfigMap", "web-settings");

    settings.patch(json!({"data": {"greeting": "edited", "added": "mine"}, "metadata": {"labels": {"team": "a"}}}));
    let repaired = settings.wait_for("/data/greeting", "hello");
    assert_eq!(repaired["data"]["added"], "mine");
    assert_eq!(repaired["metadata"]["labels"]["team"], "a");

    settings.patch(json!({"data": {"greeting": null}}));
    settings.wait_for("/data/greeting", "hello");
}

#[test]
fn drift_while_the_operator_was_down_is_repaired() {
    let case = Case::new(&[SETTINGS, SERVER, PASSWORD]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    let [settings, server, secret] =
        [("ConfigMap", "web-settings"), ("Deployment", "web-server"), ("Secret", "web-password")]
            .map(|(kind, name)| case.object(kind, name));
    let password = secret.at("/data/password");
    drop(operator);

    settings.patch(json!({"data": {"greeting": null}}));
    server.patch(json!({"spec": {"replicas": 2}}));
    secret.delete();
    let _operator = case.start();

    settings.wait_for("/data/greeting", "hello");
    server.wait_for("/spec/replicas", 1);
    secret.wait_for("/data/password", password);
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn drift_is_repaired_while_the_spec_does_not_render() {
    let case = Case::new(&[SETTINGS, BREAKABLE]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    let settings = case.object("ConfigMap", "web-settings");
    app.set(json!({"broken": true, "greeting": "bye"}));
    app.wait_condition("Irreconcilable", true, &["ReconcileError"]);
    app.wait_condition("Ready", false, &[]);

    settings.delete();
    settings.wait_for("/data/greeting", "hello");

    drop(operator);
    settings.delete();
    let _operator = case.start();
    settings.wait_for("/data/greeting", "hello");
}

#[test]
fn child_that_loses_our_label_is_relabelled_and_not_replaced() {
    let case = Case::new(&[SERVER]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    let server = case.object("Deployment", "web-server");
    let before = server.read();
    assert_eq!(before["spec"]["template"]["metadata"]["labels"], json!({"app": "web"}));
    assert!(!case.helm(&["get", "manifest", "web"]).contains("opwright.dev"));

    server.patch(json!({"metadata": {"labels": {"opwright.dev/owner": null, "opwright.dev/operator": null}}}));

    let after = server.wait_for("/metadata/labels", before["metadata"]["labels"].clone());
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["spec"], before["spec"]);
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn scale_by_hand_is_undone() {
    let case = Case::new(&[SERVER]);
    let _operator = case.start();
    case.install("web", json!({}));

    case.kubectl(&["scale", "deployment.v1.apps/web-server", "--replicas=3"]);

    case.object("Deployment", "web-server").wait_for("/spec/replicas", 1);
}

#[test]
fn autoscaled_replicas_stay_while_other_edits_are_undone() {
    let case = Case::new(&[SERVER]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    let server = case.object("Deployment", "web-server");
    let image = "/spec/template/spec/containers/0/image";
    autoscale(&case);

    server.patch_subresource("scale", json!({"spec": {"replicas": 3}}));
    server.patch(json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "edited"}]}}}}));
    assert_eq!(server.wait_for(image, "example.com/server:1")["spec"]["replicas"], 3);

    app.set(json!({"image": "example.com/server:2"}));
    assert_eq!(server.wait_for(image, "example.com/server:2")["spec"]["replicas"], 3);
}

#[test]
fn replicas_stay_when_the_chart_hands_them_to_an_autoscaler() {
    let server = SERVER.replace("  replicas:", "  {{ if .Values.autoscale }}#{{ end }}replicas:");
    let autoscaler = r#"
{{- if .Values.autoscale }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web-server}}
{{- end }}
"#;
    let case = Case::new(&[&server, autoscaler]);
    let _operator = case.start();
    let app = case.install("web", json!({"replicas": 3}));

    app.set(json!({"autoscale": true}));

    app.wait_history(&["1 superseded", "2 deployed"]);
    assert_eq!(case.object("Deployment", "web-server").at("/spec/replicas"), 3);
}

#[test]
fn replicas_return_to_the_charts_count_when_the_autoscaler_goes() {
    let case = Case::new(&[SERVER]);
    let operator = case.start_ticking();
    case.install("web", json!({}));
    let server = case.object("Deployment", "web-server");
    let autoscaler = autoscale(&case);
    server.patch_subresource("scale", json!({"spec": {"replicas": 2}}));
    operator.wait_passes(5);
    assert_eq!(server.at("/spec/replicas"), 2);

    autoscaler.delete();

    server.wait_for("/spec/replicas", 1);
}

#[test]
fn fight_with_another_manager_backs_off_and_names_it() {
    let case = Case::new(&[SETTINGS]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    let settings = case.object("ConfigMap", "web-settings");

    wait_until("a notice", || {
        settings.patch(json!({"data": {"greeting": "edited"}}));
        app.condition("Notice")["status"] == "True"
    });

    app.wait_condition("Notice", true, &["web-settings", "by-hand"]);
    let repairs = operator.proxy.writes().iter().filter(|write| write.path.contains("web-settings")).count();
    assert!(repairs < 12, "{repairs} repairs");
    settings.wait_for("/data/greeting", "hello");
}

#[test]
fn unwatched_children_are_repaired_only_by_a_pass() {
    let case = Case::new(&[SETTINGS]);
    case.watch_with("watchDependentResources: false");
    let _operator = case.start();
    let app = case.install("web", json!({}));
    let settings = case.object("ConfigMap", "web-settings");
    case.install("earlier-canary", json!({}));

    settings.delete();
    case.install("later-canary", json!({}));
    assert!(!settings.exists());

    app.annotate("helm.sdk.operatorframework.io/reconcile-period", "100ms");
    settings.wait_exists();
    settings.patch(json!({"data": {"greeting": "edited"}}));
    settings.wait_for("/data/greeting", "hello");
}
