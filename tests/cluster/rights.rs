//! The operator under a real ServiceAccount with few rights.

use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, wait_until};
use crate::templates::{EXTRA, KEPT_PASSWORD, SERVER, SERVICE, SETTINGS, instant_hook};

fn manage(group: &str, resources: &[&str]) -> Json {
    let verbs = ["create", "delete", "get", "list", "patch", "update", "watch"];
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// The rules that Operator SDK scaffolds for any chart, followed by those for this chart's kinds.
fn scaffolded(case: &Case, for_chart: &[Json]) -> Json {
    let base = [
        json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}),
        json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]}),
        json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}),
        manage(&case.group, &["apps", "apps/status", "apps/finalizers"]),
    ];
    json!([&base, for_chart].concat())
}

#[test]
fn rights_that_operator_sdk_scaffolds_are_enough() {
    let case = Case::new(&[SETTINGS, EXTRA, SERVER, KEPT_PASSWORD, &instant_hook("step", "pre-upgrade", "")]);
    let token = case.account(scaffolded(&case, &[manage("", &["configmaps"]), manage("apps", &["deployments"])]));
    let operator = case.operator().token(&token).ticking().start();
    let server = case.object("Deployment", "web-server");

    let app = case.install("web", json!({"extra": true}));
    app.upgrade(json!({"extra": false}));
    operator.assert_idle();
    server.patch_subresource("scale", json!({"spec": {"replicas": 3}}));
    server.wait_for("/spec/replicas", 1);
    wait_until("an event", || case.list("Event", "").iter().any(|event| event["involvedObject"]["kind"] == "App"));
    app.uninstall();

    assert!(!server.exists());
    assert!(!operator.log().contains(r#""level":"error""#));
}

#[test]
fn role_in_the_watched_namespace_is_enough() {
    let case = Case::new(&[SETTINGS]);
    let token = case.account(json!([]));
    case.object("Role", "operator").create(json!({"rules": scaffolded(&case, &[manage("", &["configmaps"])])}));
    case.object("RoleBinding", "operator").create(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "operator"},
        "subjects": [{"kind": "ServiceAccount", "name": format!("{}-operator", case.namespace)}],
    }));
    let _operator = case.operator().token(&token).env("WATCH_NAMESPACE", &case.namespace).start();
    let app = case.install("web", json!({}));
    let settings = case.object("ConfigMap", "web-settings");

    settings.delete();
    settings.wait_exists();

    app.uninstall();
    assert!(!settings.exists());
}

#[test]
fn missing_right_on_a_child_is_named_and_used_once_granted() {
    let case = Case::new(&[SERVICE]);
    let token = case.account(scaffolded(&case, &[]));
    let _operator = case.operator().token(&token).start();
    let app = case.create("web", json!({}));
    app.wait_condition("ReleaseFailed", true, &["cannot", "services"]);

    let rules = scaffolded(&case, &[manage("", &["services"])]);
    case.object("ClusterRole", &format!("{}-operator", case.namespace)).patch(json!({"rules": rules}));

    app.wait_ready();
    case.object("Service", "web-service").delete();
    case.object("Service", "web-service").wait_exists();
}

#[test]
fn resource_that_lacked_a_right_to_install_can_be_deleted() {
    let case = Case::new(&[SERVICE]);
    let token = case.account(scaffolded(&case, &[]));
    let _operator = case.operator().token(&token).start();
    let app = case.create("web", json!({}));
    app.wait_condition("ReleaseFailed", true, &["services"]);

    app.uninstall();
}

#[test]
fn missing_right_on_the_watched_kind_stops_start_up_and_is_named() {
    let case = Case::new(&[SETTINGS]);
    let token = case.account(json!([]));

    assert_mentions(&case.operator().token(&token).refusal(), &["cannot", "apps", &case.group]);
}

#[test]
fn role_that_has_only_a_configmap_lock_stops_start_up_and_the_rule_to_add_is_named() {
    let case = Case::new(&[SETTINGS]);
    let token = case.account(scaffolded(&case, &[manage("", &["configmaps"])]));

    let log = case.operator().token(&token).args(&["--enable-leader-election", "--leader-election-id=lock"]).refusal();

    assert_mentions(&log, &["grant create, get and update on leases.coordination.k8s.io"]);
}

#[test]
fn forbidden_lookup_fails_the_render_instead_of_finding_nothing() {
    let case = Case::new(&[r#"{{ $_ := lookup "v1" "Service" .Release.Namespace "theirs" }}"#, KEPT_PASSWORD]);
    let token = case.account(scaffolded(&case, &[]));
    let _operator = case.operator().token(&token).start();

    let app = case.create("web", json!({}));

    app.wait_condition("ReleaseFailed", true, &["templates/0.yaml", "cannot", "services"]);
    assert!(!case.object("Secret", "web-password").exists());
}
