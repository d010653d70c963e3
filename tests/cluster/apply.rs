//! Manifests that Helm 3 installs but plain server-side apply refuses or gets wrong.

use serde_json::json;

use crate::harness::Case;
use crate::templates::{JOB, SERVER, SERVICE, SETTINGS, instant_hook};

const ENV: &str = "/spec/template/spec/containers/0/env";

#[test]
fn duplicate_env_names_are_installed_and_upgraded() {
    let case = Case::new(&[SERVER]);
    let operator = case.start_ticking();
    let server = case.object("Deployment", "web-server");
    let env = json!([{"name": "MODE", "value": "a"}, {"name": "MODE", "value": "b"}, {"name": "OLD", "value": "c"}]);
    let app = case.install("web", json!({"env": env}));
    assert_eq!(server.at(ENV), env);

    let env = json!([{"name": "MODE", "value": "a"}, {"name": "MODE", "value": "d"}]);
    app.upgrade(json!({"env": env}));
    assert_eq!(server.at(ENV), env);
    operator.assert_idle();

    let env = json!([{"name": "NEW", "value": "e"}]);
    app.upgrade(json!({"env": env}));
    assert_eq!(server.at(ENV), env);
}

#[test]
fn duplicate_ports_are_installed_and_repaired() {
    let ports = "          ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80}]\n";
    let case = Case::new(&[&format!("{SERVER}{ports}")]);
    let operator = case.start_ticking();
    case.install("web", json!({}));
    let server = case.object("Deployment", "web-server");
    operator.assert_idle();

    server.patch(json!({"spec": {"replicas": 2}}));

    let repaired = server.wait_for("/spec/replicas", 1);
    assert_eq!(repaired["spec"]["template"]["spec"]["containers"][0]["ports"][1]["name"], "metrics");
}

#[test]
fn unknown_field_is_dropped_and_named() {
    let case = Case::new(&[&format!("{SERVER}          colour: red\n")]);
    let operator = case.start_ticking();

    let app = case.install("web", json!({}));

    app.wait_condition("Notice", true, &["web-server", "colour"]);
    operator.assert_idle();
    drop(operator);
    case.start_ticking().assert_never_wrote();
}

#[test]
fn null_in_a_custom_resource_is_dropped() {
    let case = Case::new(&["{apiVersion: GROUP/v1, kind: Widget, metadata: {name: one}, spec: {size: 1, tags: null}}"]);
    let spec = json!({"size": {"type": "integer"}, "tags": {"type": "array", "items": {"type": "string"}}});
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": spec}}});
    case.define_with_schema("Widget", "Namespaced", &["v1"], &schema);
    let operator = case.start_ticking();

    case.install("web", json!({}));

    assert_eq!(case.resource("Widget", "one").at("/spec"), json!({"size": 1}));
    operator.assert_idle();
}

#[test]
fn deployment_can_switch_to_the_recreate_strategy() {
    let strategy = "  {{ if .Values.recreate }}strategy: {type: Recreate}{{ end }}\n";
    let case = Case::new(&[&format!("{SERVER}{strategy}")]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    let server = case.object("Deployment", "web-server");
    let uid = server.uid();

    app.upgrade(json!({"recreate": true}));

    assert_eq!(server.at("/spec/strategy"), json!({"type": "Recreate"}));
    assert_eq!(server.uid(), uid);
}

#[test]
fn string_data_is_pruned_and_repaired_like_data() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {{ toJson .Values.keys }}}";
    let case = Case::new(&[secret]);
    let _operator = case.start();
    let app = case.install("web", json!({"keys": {"first": "one", "second": "two"}}));
    let keys = case.object("Secret", "keys");

    app.upgrade(json!({"keys": {"second": null}}));
    assert_eq!(keys.at("/data"), json!({"first": "b25l"}));

    keys.patch(json!({"stringData": {"first": "edited"}}));
    keys.wait_for("/data/first", "b25l");
}

#[test]
fn values_that_the_server_rewrites_are_not_drift() {
    let rewritten =
        "          resources: {requests: {cpu: 0.001, memory: 1024Ki}}\n          args: []\n          tty: false\n";
    let case = Case::new(&[&format!("{SERVER}{rewritten}")]);
    let operator = case.start_ticking();

    case.install("web", json!({}));

    operator.assert_idle();
    drop(operator);
    case.start_ticking().assert_never_wrote();
}

#[test]
fn aggregated_role_keeps_the_rules_that_the_cluster_gives_it() {
    let roles = r#"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }}, labels: {greeting: {{ .Values.greeting }}}}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: {{ .Release.Namespace }}}}]}
rules: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }}-part, labels: {part-of: {{ .Release.Namespace }}}}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
"#;
    let case = Case::new(&[roles]);
    let operator = case.start_ticking();
    let app = case.install("web", json!({}));
    let role = case.object("ClusterRole", &case.namespace);
    role.wait_for("/rules/0/resources/0", "pods");

    app.upgrade(json!({"greeting": "bye"}));

    operator.assert_idle();
    assert_eq!(role.at("/rules/0/resources/0"), "pods");
    assert_ne!(app.condition("Notice")["status"], "True");
}

#[test]
fn chart_that_names_another_managed_by_is_still_helms() {
    let labelled = SETTINGS.replace("-settings\"", "-settings\", labels: {app.kubernetes.io/managed-by: someone}");
    let case = Case::new(&[&labelled]);
    let _operator = case.start();

    case.install("web", json!({})).upgrade(json!({"greeting": "bye"}));

    let metadata = case.object("ConfigMap", "web-settings").at("/metadata");
    assert_eq!(metadata["labels"]["app.kubernetes.io/managed-by"], "Helm");
    assert_eq!(metadata["annotations"]["meta.helm.sh/release-name"], "web");
}

#[test]
fn items_of_a_list_are_children() {
    let list = "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: item}}]}";
    let case = Case::new(&[list]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    assert!(case.object("ConfigMap", "item").exists());

    app.uninstall();

    assert!(!case.object("ConfigMap", "item").exists());
}

#[test]
fn new_override_leaves_an_existing_job_alone_and_says_so() {
    let case = Case::new(&[JOB, SERVER, &instant_hook("step", "pre-upgrade", "")]);
    let operator = case.start_ticking();
    let app = case.install("web", json!({}));
    let job = case.object("Job", "web-job");
    let before = job.read();

    app.annotate("opwright.dev/pod-overrides", "tolerations: [{key: dedicated, operator: Exists}]");

    case.object("Deployment", "web-server").wait_for("/spec/template/spec/tolerations/0/key", "dedicated");
    app.wait_condition("Notice", true, &["web-job"]);
    app.wait_ready();
    assert_eq!((job.uid(), job.at("/spec")), (before["metadata"]["uid"].clone(), before["spec"].clone()));
    assert_eq!(app.history(), ["1 deployed"]);
    assert!(!case.object("ConfigMap", "web-step").exists());
    operator.assert_idle();
}

#[test]
fn override_that_puts_a_limit_below_its_request_is_never_sent() {
    let case = Case::new(&[&format!("{SERVER}          resources: {{requests: {{memory: 64Mi}}}}\n")]);
    let operator = case.start();
    let app = case.install("web", json!({}));

    app.annotate("opwright.dev/pod-overrides", "resources: {limits: {memory: 32Mi}}");

    app.wait_condition("Ready", false, &["web-server", "main", "memory"]);
    assert!(operator.proxy.writes().iter().all(|write| write.code != Some(422)));
}

#[test]
fn forced_upgrade_replaces_changed_objects_whole() {
    let case = Case::new(&[SETTINGS, SERVICE]);
    let operator = case.start_ticking();
    let app = case.install("web", json!({}));
    let (settings, service) = (case.object("ConfigMap", "web-settings"), case.object("Service", "web-service"));
    let address = service.at("/spec/clusterIP");
    settings.patch(json!({"data": {"added": "mine"}}));
    app.annotate("helm.sdk.operatorframework.io/upgrade-force", "true");

    app.upgrade(json!({"greeting": "bye", "port": 8080}));

    assert_eq!(settings.at("/data"), json!({"greeting": "bye"}));
    assert_eq!(service.at("/spec/clusterIP"), address);
    operator.assert_idle();
}
