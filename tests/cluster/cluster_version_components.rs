//! Any operator can publish a ClusterOperator, and so take part in a platform's upgrade.

use serde_json::json;

use crate::harness::servers::Web;
use crate::harness::{Platform, assert_mentions, says};
use crate::templates::{BREAKABLE, SETTINGS};

#[test]
fn version_of_a_watch_entry_moves_only_when_its_resources_are_ready() {
    let platform = Platform::new(json!({}));
    let (case, component) = (&platform.case, platform.component("apps"));
    case.set_templates(&[SETTINGS, BREAKABLE]);
    case.watch_with("clusterOperator: {name: apps, version: $RELEASE}");
    let start = |version| case.operator().env("RELEASE", version).ticking().start();
    let wait = |kind, status, parts: &[&str]| {
        component.wait(&format!("to be {kind}={status}"), |it| says(it, kind, status, parts))
    };

    let operator = start("1.0.0");
    let app = case.install("web", json!({}));
    component.wait_for("/status/versions", json!([{"name": "operator", "version": "1.0.0"}]));
    wait("Available", "True", &[]);
    wait("Progressing", "False", &[]);
    drop(operator);
    start("1.0.0").assert_never_wrote();

    app.set(json!({"broken": true}));
    let _operator = start("1.1.0");
    wait("Degraded", "True", &[&format!("App {}/web", case.namespace), "the spec asks for a failure"]);
    assert_eq!(wait("Progressing", "True", &["1.1.0"])["status"]["versions"][0]["version"], "1.0.0");
    app.annotate("opwright.dev/cluster-operator", "ignore");
    component.wait_for("/status/versions/0/version", "1.1.0");
    wait("Degraded", "False", &[]);
}

#[test]
fn manifests_give_a_publishing_operator_its_flag_and_its_rights() {
    let platform = Platform::new(json!({}));
    let case = &platform.case;
    let printed =
        case.opwright(&["manifests", "--builtin=gitlab-runner", "--cluster-operator=runners=2.0.0"]).success();
    assert_mentions(&printed, &["- --cluster-operator=runners=2.0.0", "- clusteroperators/status"]);
    let printed =
        case.opwright(&["manifests", "--builtin=cluster-version", "--image=example.com/platform:1"]).success();
    assert_mentions(
        &printed,
        &["- --release-image=example.com/platform:1", "name: clusterversions.config.openshift.io"],
    );

    let token = case.account(json!([
        {"apiGroups": ["", case.group], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["config.openshift.io"], "resources": ["clusteroperators"], "verbs": ["create", "list", "watch"]},
        {"apiGroups": ["config.openshift.io"], "resources": ["clusteroperators/status"], "verbs": ["patch"]},
    ]));
    let _operator = case.operator().token(&token).args(&["--cluster-operator=whole=2.0.0"]).start();
    platform.component("whole").wait_for("/status/versions/0/version", "2.0.0");
}

#[test]
fn flux_is_degraded_by_a_source_that_fails_unless_that_is_suspended() {
    let platform = Platform::new(json!({}));
    let (server, component) = (Web::start(), platform.component("flux"));
    let source = platform.case.source("HelmRepository", "empty", json!({"url": server.url}));
    let _operator = platform.case.flux().args(&["--cluster-operator=flux=3.0.0"]).start();
    let degraded = component.wait("to be degraded", |it| says(it, "Degraded", "True", &["HelmRepository", "/empty"]));
    assert_eq!(degraded["status"]["versions"], json!([]));
    source.set(json!({"suspend": true}));
    component.wait_for("/status/versions/0/version", "3.0.0");
}
