//! A resource that cannot be installed or upgraded says why, keeps what it has, and recovers.

use serde_json::json;

use crate::harness::{Case, Operator, wait_until};
use crate::templates::{BREAKABLE, CLAIM, EXTRA, JOB, SERVER, SERVICE, SETTINGS, held_hook};

/// Waits until the operator has tried a failing release once more.
fn wait_retry(operator: &Operator) {
    let failures = || operator.metric("controller_runtime_reconcile_errors_total");
    let before = failures();
    wait_until("a retry", || failures() >= before + 1.0);
}

#[test]
fn render_error_names_its_template_and_holds_up_no_other_resource() {
    let case = Case::new(&[SETTINGS, BREAKABLE]);
    let _operator = case.operator().args(&["--max-concurrent-reconciles=1"]).start();

    let app = case.create("web", json!({"broken": true}));
    app.wait_condition("ReleaseFailed", true, &["InstallError", "templates/1.yaml:1", "the spec asks for a failure"]);
    app.wait_condition("Ready", false, &[]);
    case.install("api", json!({}));
    assert!(!case.object("ConfigMap", "web-settings").exists());

    app.upgrade(json!({"broken": false}));
    assert_eq!(app.condition("ReleaseFailed"), json!(null));
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn endless_render_is_stopped_and_holds_up_no_other_resource() {
    let endless =
        r#"{{ define "again" }}{{ include "again" . }}{{ end }}{{ if .Values.spin }}{{ include "again" . }}{{ end }}"#;
    let case = Case::new(&[SETTINGS, endless]);
    let _operator = case.operator().args(&["--max-concurrent-reconciles=1"]).start();

    let app = case.create("web", json!({"spin": true}));

    case.install("api", json!({}));
    app.wait_condition("ReleaseFailed", true, &["templates/1.yaml"]);
    app.uninstall();
}

#[test]
fn failed_render_prunes_nothing() {
    let case = Case::new(&[EXTRA, BREAKABLE]);
    let _operator = case.start();
    let app = case.install("web", json!({"extra": true}));

    app.set(json!({"extra": false, "broken": true}));

    app.wait_condition("Irreconcilable", true, &["ReconcileError", "the spec asks for a failure"]);
    assert!(case.object("ConfigMap", "web-extra").exists());
    app.upgrade(json!({"extra": true, "broken": null}));
    assert_eq!(app.condition("Irreconcilable"), json!(null));
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn rejected_upgrade_gives_the_servers_reason_and_makes_no_revision() {
    let case = Case::new(&[SERVICE, EXTRA]);
    let operator = case.start();
    let app = case.install("web", json!({"extra": true}));

    app.set(json!({"port": 70000, "extra": false}));

    app.wait_condition("ReleaseFailed", true, &["UpgradeError", "web-service", "between 1 and 65535"]);
    wait_retry(&operator);
    app.wait_history(&["1 deployed"]);
    assert!(case.object("ConfigMap", "web-extra").exists());

    app.upgrade(json!({"port": 8080}));
    assert_eq!(app.condition("ReleaseFailed"), json!(null));
    assert!(!case.object("ConfigMap", "web-extra").exists());
}

#[test]
fn objects_of_a_failed_upgrade_are_pruned_when_the_spec_is_reverted() {
    let check = format!("{{{{ if .Values.extra }}}}\n{}{{{{ end }}}}", held_hook("check", "post-upgrade", ""));
    let case = Case::new(&[SERVICE, EXTRA, &check]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    app.set(json!({"port": 8080, "extra": true}));
    case.object("Pod", "web-check").enter_phase("Failed");
    app.wait_condition("ReleaseFailed", true, &[]);
    assert!(case.object("ConfigMap", "web-extra").exists());

    app.upgrade(json!({"port": null, "extra": null}));

    assert!(!case.object("ConfigMap", "web-extra").exists());
}

#[test]
fn failed_reinstall_over_live_data_deletes_nothing() {
    let case = Case::new(&[CLAIM, SERVICE]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    let claim = case.object("PersistentVolumeClaim", "web-data");
    let uid = claim.uid();
    drop(operator);

    app.record(1).delete();
    app.set(json!({"port": 70000}));
    let operator = case.start();
    app.wait_condition("ReleaseFailed", true, &["web-service"]);
    wait_retry(&operator);
    app.upgrade(json!({"port": 8080}));

    assert_eq!((claim.uid(), claim.at("/metadata/deletionTimestamp")), (uid, json!(null)));
    assert!(operator.proxy.writes().iter().all(|write| write.method != "DELETE"));
}

#[test]
fn changed_immutable_field_is_named_and_recreated_only_with_consent() {
    let case = Case::new(&[JOB]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    let job = case.object("Job", "web-job");
    let uid = job.uid();

    app.set(json!({"greeting": "bye"}));
    app.wait_condition("ReleaseFailed", true, &["UpgradeError", "web-job", "spec.template", "immutable"]);
    wait_retry(&operator);
    assert_eq!(job.uid(), uid);

    app.annotate("opwright.dev/recreate", "true");
    app.wait_ready();
    assert_eq!(job.at("/spec/template/spec/containers/0/image"), "example.com/bye");
    assert_eq!(app.history(), ["1 superseded", "2 deployed"]);
}

#[test]
fn claim_is_not_recreated_even_with_consent() {
    let case = Case::new(&[CLAIM]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    app.annotate("opwright.dev/recreate", "true");

    app.set(json!({"access": "ReadWriteMany"}));

    app.wait_condition("ReleaseFailed", true, &["web-data", "immutable"]);
    wait_retry(&operator);
    assert!(operator.proxy.writes().iter().all(|write| write.method != "DELETE"));
}

#[test]
fn upgrade_succeeds_after_the_cluster_dropped_a_stored_api_version() {
    let widget = |version| format!("{{apiVersion: GROUP/{version}, kind: Widget, metadata: {{name: one}}}}");
    let gadget = "{apiVersion: GROUP/v1, kind: Gadget, metadata: {name: one}}";
    let case = Case::new(&[&widget("v1beta1"), gadget]);
    let widgets = case.define("Widget", "Namespaced", &["v1", "v1beta1"]);
    let gadgets = case.define("Gadget", "Namespaced", &["v1"]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    let uid = case.resource("Widget", "one").uid();
    drop(operator);

    widgets.patch(json!({"spec": {"versions": [widgets.at("/spec/versions/0")]}}));
    gadgets.delete();
    gadgets.wait_gone();
    case.set_templates(&[&widget("v1")]);
    let _operator = case.start();

    app.wait_history(&["1 superseded", "2 deployed"]);
    app.wait_ready();
    assert_eq!(case.resource("Widget", "one").uid(), uid);
}

#[test]
fn missing_kind_is_named_and_used_once_it_exists() {
    let case = Case::new(&["{apiVersion: GROUP/v1, kind: Widget, metadata: {name: one}}"]);
    let _operator = case.start();
    let app = case.create("web", json!({}));
    app.wait_condition("ReleaseFailed", true, &["Widget", &case.group]);

    case.define("Widget", "Namespaced", &["v1"]);

    app.wait_ready();
    assert!(case.resource("Widget", "one").exists());
}

#[test]
fn release_too_large_to_record_is_refused_before_any_change() {
    let bulk = r#"
{{- range until (int .Values.parts) }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bulk-{{ . }}}, data: {bulk: "{{ randBytes 450000 }}"}}
{{- end }}
"#;
    let case = Case::new(&[SETTINGS, bulk]);
    let _operator = case.start();
    let app = case.install("web", json!({"parts": 0}));

    app.set(json!({"parts": 2, "greeting": "bye"}));

    app.wait_condition("Ready", false, &["release record", "nothing was changed"]);
    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), "hello");
    assert!(!case.object("ConfigMap", "bulk-0").exists());
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn chart_too_large_to_record_is_installed_without_its_files_in_the_record() {
    let case = Case::new(&[SETTINGS]);
    let mut random = fastrand::Rng::with_seed(1);
    case.write("chart/files/bulk.txt", &(0..1_500_000).map(|_| random.alphanumeric()).collect::<String>());
    let _operator = case.start();

    case.install("web", json!({}));

    assert!(case.helm(&["get", "manifest", "web"]).contains("web-settings"));
}

#[test]
fn unready_child_is_named_until_it_recovers() {
    let case = Case::new(&[SERVER]);
    let _operator = case.start();
    let app = case.install("web", json!({}));

    app.set(json!({"nodeSelector": {"pool": "nowhere"}}));

    app.wait_condition("Deployed", true, &["UpgradeSuccessful"]);
    let ready = app.wait_condition("Ready", false, &[&format!("Deployment {}/web-server", case.namespace)]);
    assert_eq!(ready["observedGeneration"], 2);
    app.upgrade(json!({"nodeSelector": null}));
    assert_eq!(app.at("/status/observedGeneration"), 3);
}

#[test]
fn name_too_long_for_a_release_is_refused_in_status() {
    let case = Case::new(&[SETTINGS]);
    let _operator = case.start();

    let app = case.create(&"n".repeat(70), json!({}));

    app.wait_condition("ReleaseFailed", true, &["53"]);
    app.uninstall();
}

#[test]
fn bad_reconcile_period_is_named_and_does_not_block_deletion() {
    let case = Case::new(&[SETTINGS]);
    let _operator = case.start();
    let app = case.install("web", json!({}));

    app.annotate("helm.sdk.operatorframework.io/reconcile-period", "soon");

    app.wait_condition("Notice", true, &["reconcile-period", "soon"]);
    app.uninstall();
    assert!(!case.object("ConfigMap", "web-settings").exists());
}
