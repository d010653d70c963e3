//! Real Helm reads and changes our releases, and we take over its own.

use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, text};
use crate::templates::{CLUSTER_ROLE, EXTRA, KEPT_PASSWORD, PASSWORD, SERVER, SETTINGS, instant_hook};

const ENV: &str = "/spec/template/spec/containers/0/env";

fn helm_install(case: &Case, values: &Json) {
    case.write("values.json", &values.to_string());
    case.helm(&["upgrade", "--install", "web", "./chart", "--values=values.json"]);
}

#[test]
fn helm_reads_our_releases() {
    let case = Case::new(&[SETTINGS, &instant_hook("step", "post-install", "")]);
    case.write("chart/templates/NOTES.txt", "Say {{ .Values.greeting }}.");
    let _operator = case.start();

    case.install("web", json!({"greeting": "one"})).upgrade(json!({"greeting": "two"}));

    let listed = &case.helm_json(&["list"])[0];
    assert_eq!(json!([listed["name"], listed["revision"], listed["chart"]]), json!(["web", "2", "app-1.0.0"]));
    let history = case.helm_json(&["history", "web"]);
    assert_eq!(json!([history[0]["status"], history[1]["status"]]), json!(["superseded", "deployed"]));
    assert_eq!(case.helm_json(&["get", "values", "web", "--revision=1"]), json!({"greeting": "one"}));
    let rendered = case.helm(&["template", "web", "./chart", "--no-hooks", "--set=greeting=two"]);
    assert_eq!(case.helm(&["get", "manifest", "web"]).trim_end(), rendered.trim_end());
    assert_mentions(&case.helm(&["get", "all", "web"]), &["web-step", "Say two."]);
}

#[test]
fn history_is_kept_up_to_its_limit() {
    let case = Case::new(&[SETTINGS]);
    let _operator = case.operator().args(&["--max-history=3"]).start();
    let app = case.install("web", json!({}));

    for edit in 2..=5 {
        app.upgrade(json!({"greeting": format!("edit {edit}")}));
    }

    app.wait_history(&["3 superseded", "4 superseded", "5 deployed"]);
}

#[test]
fn helm_rolls_back_a_paused_release_and_the_spec_wins_once_it_resumes() {
    let case = Case::new(&[SETTINGS, EXTRA]);
    let operator = case.start_ticking();
    let app = case.install("web", json!({"greeting": "one", "extra": true}));
    app.upgrade(json!({"greeting": "two", "extra": false}));
    let (settings, extra) = (case.object("ConfigMap", "web-settings"), case.object("ConfigMap", "web-extra"));
    app.annotate("opwright.dev/paused", "true");
    app.wait_condition("Paused", true, &[]);

    case.helm(&["rollback", "web", "1"]);
    operator.wait_passes(3);
    assert_eq!(settings.at("/data/greeting"), "one");
    assert!(extra.exists());

    app.annotate("opwright.dev/paused", Json::Null);
    app.wait_history(&["1 superseded", "2 superseded", "3 superseded", "4 deployed"]);
    assert_eq!(settings.at("/data/greeting"), "two");
    assert!(!extra.exists());
}

#[test]
fn upgrade_by_helm_under_a_running_operator_ends_at_the_spec() {
    let case = Case::new(&[SETTINGS, EXTRA]);
    let operator = case.start_ticking();
    let app = case.install("web", json!({}));

    helm_install(&case, &json!({"greeting": "by helm", "extra": true}));

    app.wait_history(&["1 superseded", "2 superseded", "3 deployed"]);
    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), "hello");
    assert!(!case.object("ConfigMap", "web-extra").exists());
    operator.assert_idle();
}

#[test]
fn release_made_by_helm_is_adopted_with_no_revision_hook_or_restart() {
    let restless = SERVER.replace("    metadata: {", "    metadata: {annotations: {roll: r{{ randAlphaNum 8 }}}, ");
    let hook = instant_hook("step", "pre-install,post-install,pre-upgrade,post-upgrade", "");
    let case = Case::new(&[&restless, PASSWORD, CLUSTER_ROLE, &hook]);
    let values = json!({"replicas": 2, "greeting": "hi"});
    helm_install(&case, &json!({}));
    helm_install(&case, &values);
    let state = || {
        let server = case.object("Deployment", "web-server");
        let password = case.object("Secret", "web-password").at("/data");
        (server.uid(), server.at("/spec"), password, case.object("ConfigMap", "web-step").uid())
    };
    let before = state();
    let operator = case.start_ticking();

    let app = case.install("web", values);

    operator.assert_idle();
    assert_eq!(state(), before);
    assert_eq!(app.history(), ["1 superseded", "2 deployed"]);
    drop(operator);
    case.start_ticking().assert_never_wrote();
}

#[test]
fn adopted_release_is_repaired_and_uninstalled_like_our_own() {
    let case = Case::new(&[KEPT_PASSWORD, CLUSTER_ROLE]);
    helm_install(&case, &json!({}));
    let secret = case.object("Secret", "web-password");
    let password = secret.at("/data/password");
    let _operator = case.start();
    let app = case.install("web", json!({}));

    secret.delete();
    secret.wait_for("/data/password", password);
    assert_eq!(app.history(), ["1 deployed"]);

    app.uninstall();
    assert!(!secret.exists() && !case.object("ClusterRole", &case.namespace).exists());
    assert_eq!(app.history(), [""; 0]);
}

#[test]
fn first_change_after_adoption_removes_what_helm_wrote() {
    let case = Case::new(&[SERVER, EXTRA]);
    let values = json!({"extra": true, "env": [{"name": "OLD", "value": "a"}, {"name": "POD", "value": "b"}]});
    helm_install(&case, &values);
    let _operator = case.start();
    let app = case.install("web", values);

    let env = json!([{"name": "POD", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}]);
    app.upgrade(json!({"extra": false, "env": env}));

    let server = case.object("Deployment", "web-server");
    assert_eq!(server.at(ENV), env);
    assert_eq!(server.at("/metadata/annotations/meta.helm.sh~1release-name"), "web");
    assert!(!server.at("/metadata/managedFields").to_string().contains(r#""manager":"helm""#));
    assert!(!case.object("ConfigMap", "web-extra").exists());
}

#[test]
fn release_made_by_helm_with_other_values_is_upgraded_to_the_spec() {
    let case = Case::new(&[SERVER, EXTRA]);
    helm_install(&case, &json!({"extra": true, "env": [{"name": "OLD", "value": "a"}]}));
    let _operator = case.start();

    let env = json!([{"name": "NEW", "value": "b"}]);
    let app = case.install("web", json!({"env": env}));

    assert_eq!(app.history(), ["1 superseded", "2 deployed"]);
    assert_eq!(case.object("Deployment", "web-server").at(ENV), env);
    assert!(!case.object("ConfigMap", "web-extra").exists());
}

#[test]
fn release_made_by_helm_from_an_older_chart_is_upgraded() {
    let case = Case::new(&[SETTINGS]);
    helm_install(&case, &json!({"extra": true}));
    case.set_templates(&[SETTINGS, EXTRA]);
    let _operator = case.start();

    let app = case.install("web", json!({"extra": true}));

    assert_eq!(app.history(), ["1 superseded", "2 deployed"]);
    assert!(case.object("ConfigMap", "web-extra").exists());
}

#[test]
fn helm_can_take_our_release_back() {
    let case = Case::new(&[SERVER, CLUSTER_ROLE]);
    let operator = case.start();
    case.install("web", json!({"env": [{"name": "OLD", "value": "a"}]}));
    drop(operator);

    let env = json!([{"name": "NEW", "value": "b"}]);
    helm_install(&case, &json!({"env": env}));
    assert_eq!(case.object("Deployment", "web-server").at(ENV), env);

    case.helm(&["uninstall", "web"]);
    assert!(!case.object("ClusterRole", &case.namespace).exists());
}

#[test]
fn other_value_on_a_line_with_random_text_is_not_mistaken_for_chance() {
    let case = Case::new(&[&SETTINGS.replace(".Values.greeting", r#"print .Values.greeting "-" (randAlpha 8)"#)]);
    helm_install(&case, &json!({"greeting": "helms"}));
    let _operator = case.start();

    case.install("web", json!({"greeting": "ours"}));

    assert_mentions(text(&case.object("ConfigMap", "web-settings").at("/data/greeting")), &["ours-"]);
}

#[test]
fn release_made_by_helm_from_an_older_subchart_is_upgraded() {
    let case = Case::new(&[]);
    case.write("chart/charts/part/Chart.yaml", "apiVersion: v2\nname: part\nversion: 1.0.0\n");
    let part =
        |greeting| case.write("chart/charts/part/templates/0.yaml", &SETTINGS.replace(".Values.greeting", greeting));
    part("`old`");
    helm_install(&case, &json!({}));
    part("`new`");
    let _operator = case.start();

    case.install("web", json!({}));

    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), "new");
}

#[test]
fn release_that_helm_uninstalls_is_installed_again() {
    let case = Case::new(&[SETTINGS, CLUSTER_ROLE]);
    let operator = case.start_ticking();
    let app = case.install("web", json!({}));
    let record = app.record(1).uid();

    case.helm(&["uninstall", "web"]);

    app.record(1).wait_replaced(&record);
    app.wait_history(&["1 deployed"]);
    case.object("ClusterRole", &case.namespace).wait_exists();
    operator.assert_idle();
}
