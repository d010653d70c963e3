//! Install, upgrade, prune and uninstall.

use serde_json::json;

use crate::harness::{Case, assert_mentions, text, wait_until};
use crate::templates::{CLUSTER_ROLE, EXTRA, PASSWORD, SERVER, SETTINGS, held_hook, instant_hook};

const KEPT: &str = r#"
{{- if not .Values.dropped }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: "{{ .Release.Name }}-kept"
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
"#;

const WIDGET_DEFINITION: &str = r#"
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"#;

const WIDGET: &str = "{apiVersion: GROUP/v1, kind: Widget, metadata: {name: from-chart}}";

#[test]
fn install_marks_children_as_helm_operator_does() {
    let case = Case::new(&[SETTINGS]);
    let _operator = case.operator().direct().start();
    let app = case.install("web", json!({"greeting": "hi"}));

    let settings = case.object("ConfigMap", "web-settings").read();
    let metadata = &settings["metadata"];
    assert_eq!(settings["data"]["greeting"], "hi");
    assert_eq!(metadata["labels"]["app.kubernetes.io/managed-by"], "Helm");
    assert_eq!(metadata["labels"]["helm.sdk.operatorframework.io/chart"], "app");
    assert_eq!(metadata["labels"]["opwright.dev/owner"], app.uid());
    assert_eq!(metadata["annotations"]["meta.helm.sh/release-name"], "web");
    assert_eq!(metadata["annotations"]["meta.helm.sh/release-namespace"], case.namespace);
    assert_eq!(metadata["managedFields"][0]["manager"], "opwright");
    let owners = json!([{
        "apiVersion": format!("{}/v1", case.group), "kind": "App", "name": "web", "uid": app.uid(),
        "controller": true, "blockOwnerDeletion": true,
    }]);
    assert_eq!(metadata["ownerReferences"], owners);
    assert_eq!(app.record(1).at("/metadata/ownerReferences/0/uid"), app.uid());
    assert_eq!(app.at("/metadata/finalizers"), json!(["helm.sdk.operatorframework.io/uninstall-release"]));
}

#[test]
fn status_tells_of_the_install_and_then_of_the_upgrade() {
    let case = Case::new(&[SETTINGS]);
    case.write("chart/templates/NOTES.txt", "Say {{ .Values.greeting }}.");
    let _operator = case.start();
    let app = case.install("web", json!({}));
    app.wait_condition("Initialized", true, &[]);
    app.wait_condition("Deployed", true, &["InstallSuccessful", "Say hello."]);

    app.upgrade(json!({"greeting": "bye"}));

    app.wait_condition("Deployed", true, &["UpgradeSuccessful", "Say bye."]);
    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), "bye");
    let status = app.at("/status");
    assert_eq!(status["observedGeneration"], 2);
    assert_eq!(status["deployedRelease"]["name"], "web");
    assert_mentions(text(&status["deployedRelease"]["manifest"]), &["# Source: app/templates/0.yaml", "bye"]);
}

#[test]
fn resource_without_a_spec_gets_the_charts_defaults() {
    let case = Case::new(&[SETTINGS]);
    let _operator = case.start();
    let app = case.resource("App", "web");
    app.create(json!({}));

    app.wait_ready();
    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), "hello");
}

#[test]
fn resource_that_is_older_than_the_operator_is_installed() {
    let case = Case::new(&[SETTINGS]);
    let app = case.create("web", json!({}));
    let _operator = case.start();

    app.wait_ready();
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn new_chart_upgrades_every_release() {
    let case = Case::new(&[SETTINGS]);
    let operator = case.start();
    let apps = ["web", "api"].map(|name| case.install(name, json!({"extra": true})));
    drop(operator);

    case.set_templates(&[SETTINGS, EXTRA]);
    let _operator = case.start();

    for app in apps {
        app.wait_history(&["1 superseded", "2 deployed"]);
        assert!(case.object("ConfigMap", &format!("{}-extra", app.name)).exists());
    }
}

#[test]
fn burst_of_edits_ends_at_the_last_one() {
    let case = Case::new(&[SETTINGS, EXTRA]);
    let _operator = case.start();
    let app = case.create("web", json!({}));

    for edit in 1..=20 {
        app.set(json!({"greeting": format!("edit {edit}"), "extra": edit % 2 == 1}));
    }

    app.wait_ready();
    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), "edit 20");
    assert!(!case.object("ConfigMap", "web-extra").exists());
    assert_eq!(app.history().iter().filter(|revision| !revision.ends_with("superseded")).count(), 1);
}

#[test]
fn object_that_is_no_longer_rendered_is_pruned() {
    let case = Case::new(&[SETTINGS, EXTRA]);
    let _operator = case.start();
    let app = case.install("web", json!({"extra": true}));
    assert!(case.object("ConfigMap", "web-extra").exists());

    app.upgrade(json!({"extra": false}));

    assert!(!case.object("ConfigMap", "web-extra").exists());
    assert!(case.object("ConfigMap", "web-settings").exists());
}

#[test]
fn prune_and_uninstall_spare_a_strangers_object_of_the_same_name() {
    let case = Case::new(&[SETTINGS, EXTRA]);
    let operator = case.start();
    let [pruned, removed] = ["web", "api"].map(|name| case.install(name, json!({"extra": true})));
    drop(operator);
    let strangers = ["web-extra", "api-extra"].map(|name| case.object("ConfigMap", name));
    for stranger in &strangers {
        stranger.delete();
        stranger.create(json!({"data": {"mine": "yes"}}));
    }

    pruned.set(json!({"extra": false}));
    removed.delete();
    let _operator = case.start();

    pruned.wait_ready();
    removed.wait_gone();
    for stranger in &strangers {
        assert_eq!(stranger.at("/data/mine"), "yes");
    }
}

#[test]
fn keep_policy_outlasts_prune_and_uninstall() {
    let case = Case::new(&[SETTINGS, KEPT]);
    let _operator = case.start();

    case.install("web", json!({})).upgrade(json!({"dropped": true}));
    case.install("api", json!({})).uninstall();

    for name in ["web-kept", "api-kept"] {
        assert_eq!(case.object("ConfigMap", name).at("/metadata/ownerReferences"), json!(null));
    }
}

#[test]
fn kept_object_returns_to_a_new_resource_of_the_same_name() {
    let case = Case::new(&[KEPT]);
    let _operator = case.start();
    let kept = case.object("ConfigMap", "web-kept");
    case.install("web", json!({})).uninstall();
    let uid = kept.uid();

    let app = case.install("web", json!({}));

    assert_eq!(kept.uid(), uid);
    assert_eq!(kept.at("/metadata/labels/opwright.dev~1owner"), app.uid());
}

#[test]
fn crds_folder_is_installed_first_and_never_removed() {
    let case = Case::new(&[WIDGET]);
    case.write("chart/crds/widgets.yaml", WIDGET_DEFINITION);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    assert!(case.resource("Widget", "from-chart").exists());

    app.uninstall();

    assert!(!case.resource("Widget", "from-chart").exists());
    assert_eq!(case.definition("Widget").at("/metadata/deletionTimestamp"), json!(null));
}

#[test]
fn templated_crd_with_instances_outlasts_uninstall() {
    let case = Case::new(&[WIDGET_DEFINITION]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    let widget = case.resource("Widget", "by-hand").create(json!({}));

    app.uninstall();

    assert_eq!(case.definition("Widget").at("/metadata/deletionTimestamp"), json!(null));
    assert!(widget.exists());
}

#[test]
fn uninstall_removes_children_and_records_everywhere() {
    let case = Case::new(&[]);
    let elsewhere = case.neighbour();
    let far =
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: far, namespace: {}}}}}", elsewhere.namespace);
    case.set_templates(&[SETTINGS, SERVER, CLUSTER_ROLE, &far]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    app.upgrade(json!({"greeting": "bye"}));
    let unowned = [case.object("ClusterRole", &case.namespace), elsewhere.object("ConfigMap", "far")];
    for child in &unowned {
        let metadata = child.at("/metadata");
        assert_eq!(metadata["ownerReferences"], json!(null));
        assert_eq!(metadata["annotations"]["operator-sdk/primary-resource"], format!("{}/web", case.namespace));
        assert_eq!(metadata["annotations"]["operator-sdk/primary-resource-type"], format!("App.{}", case.group));
    }

    app.uninstall();

    assert!(!unowned[0].exists() && !unowned[1].exists());
    assert!(!case.object("ConfigMap", "web-settings").exists());
    assert!(!case.object("Deployment", "web-server").exists());
    assert_eq!(app.history(), [""; 0]);
    wait_until("the pods to go", || case.list("Pod", "app=web").is_empty());
}

#[test]
fn deletion_during_install_leaks_nothing() {
    let case = Case::new(&[CLUSTER_ROLE, &held_hook("setup", "post-install", "")]);
    let _operator = case.start();
    let app = case.create("web", json!({}));
    case.object("Pod", "web-setup").wait_exists();
    assert!(case.object("ClusterRole", &case.namespace).exists());

    app.uninstall();

    assert!(!case.object("ClusterRole", &case.namespace).exists());
    assert_eq!(app.history(), [""; 0]);
}

#[test]
fn uninstall_needs_no_release_record() {
    let case = Case::new(&[SETTINGS, CLUSTER_ROLE]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    drop(operator);

    app.record(1).delete();
    app.delete();
    let _operator = case.start();

    app.wait_gone();
    assert!(!case.object("ClusterRole", &case.namespace).exists());
    assert!(!case.object("ConfigMap", "web-settings").exists());
}

#[test]
fn deleted_namespace_takes_cluster_scoped_children_with_it() {
    let case = Case::new(&[SETTINGS, CLUSTER_ROLE, &held_hook("backup", "pre-delete", "")]);
    let _operator = case.start();
    let app = case.install("web", json!({}));

    case.object("Namespace", &case.namespace).delete();
    // The namespace controller would get here too, but only after going through every other test's kinds.
    app.uninstall();

    assert!(!case.object("ClusterRole", &case.namespace).exists());
}

#[test]
fn uninstall_wait_holds_the_resource_and_names_the_child_it_waits_for() {
    let case = Case::new(&[SETTINGS]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    let settings = case.object("ConfigMap", "web-settings");
    settings.patch(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    app.annotate("helm.sdk.operatorframework.io/uninstall-wait", "true");

    app.delete();
    app.wait_condition("Ready", false, &["ConfigMap", "web-settings"]);

    settings.patch(json!({"metadata": {"finalizers": null}}));
    app.wait_gone();
}

#[test]
fn finalizer_of_early_helm_operators_is_honoured() {
    let case = Case::new(&[CLUSTER_ROLE]);
    let _operator = case.start();
    let app = case.create_with("web", json!({"finalizers": ["uninstall-helm-release"]}), json!({}));
    app.wait_ready();

    app.uninstall();

    assert!(!case.object("ClusterRole", &case.namespace).exists());
}

#[test]
fn cluster_scoped_resource_installs_into_the_operators_namespace() {
    let case = Case::new(&[SETTINGS]);
    let home = case.neighbour();
    case.define("Site", "Cluster", &["v1"]);
    case.write("watches.yaml", "- {group: GROUP, version: v1, kind: Site, chart: chart}");
    let _operator = case.operator().env("POD_NAMESPACE", &home.namespace).start();
    let site = home.cluster_resource("Site", "web");

    site.create(json!({"spec": {}}));
    site.wait_ready();
    assert_eq!(site.history(), ["1 deployed"]);
    assert!(home.object("ConfigMap", "web-settings").exists());

    site.uninstall();
    assert!(!home.object("ConfigMap", "web-settings").exists());
}

#[test]
fn uninstall_needs_no_record_of_the_latest_revision() {
    let case = Case::new(&[SETTINGS, &format!("{{{{ if .Values.role }}}}{CLUSTER_ROLE}{{{{ end }}}}")]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    app.upgrade(json!({"role": true}));
    drop(operator);

    app.record(2).delete();
    app.delete();
    let _operator = case.start();

    app.wait_gone();
    assert!(!case.object("ClusterRole", &case.namespace).exists());
}

#[test]
fn resource_restored_from_a_backup_keeps_its_release() {
    let case = Case::new(&[SETTINGS, PASSWORD, &instant_hook("step", "pre-install,pre-upgrade", "")]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    let secret = case.object("Secret", "web-password");
    let password = secret.secret("password");
    drop(operator);
    // A restore gives the resource a new UID, and its objects no owner.
    for object in
        [&secret, &app.record(1), &case.object("ConfigMap", "web-settings"), &case.object("ConfigMap", "web-step")]
    {
        object.patch(json!({"metadata": {"ownerReferences": null}}));
    }
    app.patch(json!({"metadata": {"finalizers": null}}));
    app.uninstall();
    let _operator = case.start();

    let app = case.install("web", json!({}));

    assert_eq!(app.history(), ["1 deployed"]);
    assert_eq!(secret.secret("password"), password);
    assert_eq!(secret.at("/metadata/labels/opwright.dev~1owner"), app.uid());
    assert_eq!(case.object("ConfigMap", "web-settings").at("/metadata/ownerReferences/0/uid"), app.uid());
    app.upgrade(json!({"greeting": "bye"}));
}
