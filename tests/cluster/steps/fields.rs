//! `renamed`, and keys that the chart never reads.

use serde_json::json;

use super::preview;
use crate::harness::{Case, assert_mentions};
use crate::templates::SERVER;

const RENAMED: &str = "renamed: {clusterSize: replicas}";

#[test]
fn a_resource_keeps_its_size_when_a_new_chart_renames_the_field() {
    let case = Case::new(&[&SERVER.replace(".Values.replicas", ".Values.clusterSize")]);
    let operator = case.start();
    let (app, server) = (case.install("web", json!({"clusterSize": 2})), case.object("Deployment", "web-server"));
    drop(operator);
    case.set_templates(&[SERVER]);
    case.watch_with(RENAMED);
    let notice = "spec.clusterSize has been renamed to spec.replicas";

    let [rendered, diff] = ["render", "diff"].map(|command| preview(&case, command, json!({"clusterSize": 2})));
    let _operator = case.start();

    assert!(rendered.stdout.contains("replicas: 2") && rendered.stderr.contains(notice), "{}", rendered.stderr);
    assert!(diff.stdout.is_empty() && diff.stderr.contains(notice), "{}{}", diff.stdout, diff.stderr);
    app.wait_history(&["1 superseded", "2 deployed"]);
    assert!(!app.wait_condition("Notice", true, &[notice]).to_string().contains("never reads"));
    assert_eq!(server.at("/metadata/generation"), 1);
    app.upgrade(json!({"replicas": 2, "clusterSize": null}));
    assert!(app.condition("Notice").is_null() && app.history().len() == 2);
}

#[test]
fn the_new_field_wins_unless_it_has_only_the_default_of_the_crd() {
    let case = Case::new(&[SERVER]);
    let properties = json!({"clusterSize": {"type": "integer"}, "replicas": {"type": "integer", "default": 1}});
    let schema = json!({"type": "object", "properties": {
        "spec": {"type": "object", "properties": properties},
        "status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    }});
    case.define_with_schema("Shop", "Namespaced", &["v1"], &schema);
    case.write("watches.yaml", &format!("- {{group: GROUP, version: v1, kind: Shop, chart: chart, {RENAMED}}}"));
    let _operator = case.start();
    let (shop, server) = (case.resource("Shop", "web"), case.object("Deployment", "web-server"));

    shop.create(json!({"spec": {"clusterSize": 2}}));

    shop.wait_condition("Notice", true, &["has only its default"]);
    assert_eq!([shop.at("/spec/replicas"), server.at("/spec/replicas")], [1, 2]);
    assert_eq!(case.opwright_with_input(&["diff", "-"], &shop.read().to_string()).success(), "");
    shop.set(json!({"replicas": 3}));
    shop.wait_condition("Notice", true, &["the new one counts"]);
    assert_eq!(server.at("/spec/replicas"), 3);
}

#[test]
fn referenced_values_may_use_an_old_name_and_keep_their_precedence() {
    let case = Case::new(&[SERVER]);
    case.watch_with(RENAMED);
    let _operator = case.start();
    case.object("ConfigMap", "more").create(json!({"data": {"values.yaml": "clusterSize: 2"}}));
    let references = json!({"opwright.dev/values-from": "[{kind: ConfigMap, name: more}]"});
    let server = case.object("Deployment", "web-server");

    let app = case.create_with("web", json!({"annotations": references}), json!({}));

    app.wait_condition("Notice", true, &["values-from, clusterSize has been renamed to replicas"]);
    assert_eq!(server.at("/spec/replicas"), 2);
    app.upgrade(json!({"clusterSize": 1}));
    assert_eq!(server.at("/spec/replicas"), 1);
}

#[test]
fn a_key_that_the_chart_never_reads_gets_one_notice_from_a_pass_and_from_render_and_diff() {
    let case = Case::new(&[SERVER]);
    let _operator = case.start();
    let spec = json!({"replcas": 9, "nodeSelector": {"kubernetes.io/os": "linux"}, "podOverrides": {}});
    let notice = "spec.replcas has no effect: the chart never reads it; did you mean `replicas`?";

    let app = case.create("web", spec.clone());

    assert_eq!(app.wait_condition("Notice", true, &[])["message"], notice);
    for command in ["render", "diff"] {
        assert_mentions(&preview(&case, command, spec.clone()).stderr, &[notice]);
    }
    app.set(json!({"replcas": null}));
    app.wait_cleared("Notice");
}
