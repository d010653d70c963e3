//! A mistake that would make the operator serve or allow more than was meant stops its start.

use serde_json::json;

use crate::harness::{Case, assert_mentions};
use crate::templates::SETTINGS;

#[track_caller]
fn assert_refused(case: &Case, content: &str, field: &str, expected: &str) {
    case.write("watches.yaml", &format!("- group: GROUP\n  version: v1\n  kind: App\n  {content}\n  {field}\n"));
    assert_mentions(&case.operator().refusal(), &["watches.yaml:5", expected]);
}

#[test]
fn an_empty_or_misspelt_reach_or_selector_stops_the_start_for_charts_and_roles() {
    let case = Case::new(&[SETTINGS]);
    for content in ["chart: chart", "role: app"] {
        for (field, expected) in [
            ("reach:", "`reach` is empty"),
            ("reach: ''", "expected `namespace`"),
            ("reach: namspace", "expected `namespace`"),
            ("raech: namespace", "did you mean `reach`?"),
            ("scope: Namespaced", "did you mean `reach`?"),
            ("selector:", "`selector` is empty"),
            ("selectr: {matchLabels: {a: b}}", "did you mean `selector`?"),
            ("labelSelector: {matchLabels: {a: b}}", "did you mean `selector`?"),
            ("matchLabels: {a: b}", "did you mean `selector`?"),
            ("selector: {matchLabel: {a: b}}", "did you mean `matchLabels`?"),
            ("selector: {tier: web}", "unknown key `tier`"),
            ("selector: {matchLabels: null}", "`matchLabels` is empty"),
            ("selector: {matchExpressions: [{key: a, operator: Exists, value: b}]}", "unknown field `value`"),
            ("podPath: []", "did you mean `podPaths`?"),
        ] {
            assert_refused(&case, content, field, expected);
        }
    }
}

#[test]
fn a_mistake_that_would_drop_or_widen_another_rule_stops_the_start() {
    let case = Case::new(&[SETTINGS]);
    for (content, field, expected) in [
        ("chart: chart", "overideValues: {image: pinned}", "did you mean `overrideValues`?"),
        ("chart: chart", "setings: {a: b}", "did you mean `settings`?"),
        ("chart: chart", "object: []", "did you mean `objects`?"),
        ("chart: chart", "objects: [{match: {kind: null}, patches: [{from: p}]}]", "`kind` is empty"),
        ("chart: chart", "objects: [{match: {}, patches: [{from: p, root: null}]}]", "`root` is empty"),
        ("role: app", "var: {image: pinned}", "did you mean `vars`?"),
        ("role: app", "finaliser: {name: a/b, role: backup}", "did you mean `finalizer`?"),
        ("role: app", "finalizer: {name: a/b, rol: backup, vars: {a: b}}", "did you mean `role`?"),
    ] {
        assert_refused(&case, content, field, expected);
    }
}

#[test]
fn a_policy_with_an_empty_rule_stops_the_start() {
    let case = Case::new(&[SETTINGS]);
    for (rule, path) in [
        ("denyOverrides: null", "spec.denyOverrides"),
        ("require: {limits: null}", "spec.require.limits"),
        ("namespaceSelector: {matchLabels: null}", "spec.namespaceSelector.matchLabels"),
        ("set: {workloads: [{match: {name: null}, priorityClassName: high}]}", "spec.set.workloads[0].match.name"),
    ] {
        let head = "apiVersion: opwright.dev/v1alpha1\nkind: WorkloadPolicy\nmetadata: {name: p}";
        case.write("policy.yaml", &format!("{head}\nspec:\n  namespaces: [a]\n  {rule}\n"));
        let log = case.operator().args(&["--policy=policy.yaml"]).refusal();
        assert_mentions(&log, &["policy.yaml:6", path, "it is empty"]);
    }
}

#[test]
fn an_empty_shard_selector_stops_the_start() {
    let outcome = Case::new(&[SETTINGS]).opwright(&["run", "--watch-label-selector="]);
    assert_eq!(outcome.code, Some(2));
    assert_mentions(&outcome.stderr, &["--watch-label-selector", "it is empty"]);
}

#[test]
fn a_harmless_unknown_key_and_a_selector_of_all_are_still_taken() {
    let case = Case::new(&[SETTINGS]);
    case.watch_with("selector: {}, overrideValues: null, description: a shop");
    let operator = case.start();

    case.install("web", json!({}));

    assert_mentions(&operator.log(), &["the unknown key `description` is ignored"]);
}
