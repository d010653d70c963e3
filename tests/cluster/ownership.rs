//! What a resource may not take: others' objects and releases, and what lies beyond its reach.

use serde_json::json;

use crate::harness::Case;
use crate::templates::{CLUSTER_ROLE, EXTRA, SERVICE, SETTINGS, instant_hook};

#[test]
fn existing_object_without_helms_marks_stops_the_install_before_any_change() {
    let case = Case::new(&[SETTINGS, SERVICE]);
    let _operator = case.start();
    let stranger = case.object("Service", "web-service").create(json!({"spec": {"ports": [{"port": 1}]}}));
    let before = stranger.read();

    let app = case.create("web", json!({}));

    app.wait_condition("ReleaseFailed", true, &["InstallError", "web-service"]);
    assert!(!case.object("ConfigMap", "web-settings").exists());
    app.uninstall();
    assert_eq!(stranger.read(), before);
}

#[test]
fn upgrade_takes_no_object_from_another_resource() {
    let case = Case::new(&[SETTINGS, &EXTRA.replace("{{ .Release.Name }}", "shared")]);
    let _operator = case.start();
    case.install("first", json!({"extra": true}));
    let shared = case.object("ConfigMap", "shared-extra");
    let before = shared.read();
    let second = case.install("second", json!({}));

    second.set(json!({"extra": true, "greeting": "bye"}));

    second.wait_condition("ReleaseFailed", true, &["UpgradeError", "shared-extra"]);
    assert_eq!(case.object("ConfigMap", "second-settings").at("/data/greeting"), "hello");
    second.uninstall();
    assert_eq!(shared.read(), before);
}

#[test]
fn second_kind_with_the_same_name_is_refused_and_the_first_is_untouched() {
    let case = Case::new(&[SETTINGS]);
    case.define("Site", "Namespaced", &["v1"]);
    let entry = |kind| format!("- {{group: GROUP, version: v1, kind: {kind}, chart: chart}}\n");
    case.write("watches.yaml", &(entry("App") + &entry("Site")));
    let _operator = case.start();
    let app = case.install("web", json!({}));
    let settings = case.object("ConfigMap", "web-settings");
    let before = settings.read();
    let site = case.resource("Site", "web");

    site.create(json!({"spec": {"greeting": "bye"}}));

    site.wait_condition("ReleaseFailed", true, &["App"]);
    site.uninstall();
    assert_eq!(settings.read(), before);
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn release_of_another_chart_is_refused_and_outlasts_the_resource() {
    let case = Case::new(&[SETTINGS]);
    case.write("other/Chart.yaml", "apiVersion: v2\nname: unrelated\nversion: 1.0.0\n");
    case.write("other/templates/object.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}");
    case.helm(&["install", "web", "./other"]);
    let _operator = case.start();

    let app = case.create("web", json!({}));

    app.wait_condition("ReleaseFailed", true, &["unrelated"]);
    app.uninstall();
    assert!(case.object("ConfigMap", "theirs").exists());
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn one_of_two_watched_versions_serves_and_the_log_says_so() {
    let case = Case::new(&[SETTINGS]);
    case.define("Site", "Namespaced", &["v1beta1", "v1"]);
    case.write("old/Chart.yaml", "apiVersion: v2\nname: app\nversion: 0.1.0\n");
    case.write("old/templates/object.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}");
    let entry = |version, chart| format!("- {{group: GROUP, version: {version}, kind: Site, chart: {chart}}}\n");
    case.write("watches.yaml", &(entry("v1beta1", "old") + &entry("v1", "chart")));
    let operator = case.start_ticking();
    let site = case.resource("Site", "web");

    site.create(json!({"spec": {}}));

    site.wait_ready();
    operator.assert_idle();
    operator.wait_log("v1beta1");
    assert_eq!(site.history(), ["1 deployed"]);
    assert!(case.object("ConfigMap", "web-settings").exists() && !case.object("ConfigMap", "old").exists());
}

#[test]
fn namespace_reach_refuses_children_hooks_and_lookups_outside_it() {
    let case = Case::new(&[]);
    let elsewhere = case.neighbour();
    let far = |template: &str| template.replacen("name:", &format!("namespace: {}, name:", elsewhere.namespace), 1);
    let far_hook = instant_hook("hook", "pre-install", "")
        .replace("  name:", &format!("  namespace: {}\n  name:", elsewhere.namespace));
    let attempts = [
        ("cluster", CLUSTER_ROLE.to_owned(), "ClusterRole"),
        ("child", far(SETTINGS), &elsewhere.namespace),
        ("hook", far_hook, &elsewhere.namespace),
        ("lookup", format!(r#"{{{{ $_ := lookup "v1" "Secret" "{}" "theirs" }}}}"#, elsewhere.namespace), "Secret"),
        ("listing", r#"{{ $_ := lookup "v1" "Secret" "" "" }}"#.to_owned(), "Secret"),
    ];
    case.set_templates(&[SERVICE]);
    for (name, template, _) in &attempts {
        let guarded = format!("{{{{ if eq .Release.Name {name:?} }}}}\n{template}\n{{{{ end }}}}");
        case.write(&format!("chart/templates/{name}.yaml"), &guarded);
    }
    case.watch_with("reach: namespace");
    let operator = case.start();

    case.install("modest", json!({}));
    for (name, _, mention) in &attempts {
        case.create(name, json!({})).wait_condition("ReleaseFailed", true, &["reach", mention]);
    }

    assert_eq!(case.list("Service", "").len(), 1);
    let outside = |path: &str| path.contains(&elsewhere.namespace) || path.contains("clusterroles");
    assert!(!operator.proxy.requests().iter().any(|request| outside(&request.path)));
}

#[test]
fn template_reads_neither_the_spec_as_code_nor_the_operators_environment() {
    let case = Case::new(&[SETTINGS, "{{ with .Values.code }}# {{ tpl . $ | fail }}{{ end }}"]);
    let _operator = case.operator().env("PRIVATE", "operators-own").start();
    let braces = "{{ mul 6 7 }} $PRIVATE";
    let app = case.install("web", json!({"greeting": braces}));
    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), braces);

    app.set(json!({"code": r#"{{ env "PRIVATE" }}"#}));

    app.wait_condition("Irreconcilable", true, &["env"]);
    assert!(!app.at("/status").to_string().contains("operators-own"));
}
