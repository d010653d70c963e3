//! The gates that change what is done to a release.

use serde_json::json;

use super::Site;
use crate::harness::servers::CHART_LAYER;
use crate::harness::source_spec;
use crate::templates::{SETTINGS, held_hook, instant_hook};

#[test]
fn without_digest_tracking_a_release_from_a_registry_is_taken_over_and_ignores_a_second_push() {
    let site = Site::new(&[SETTINGS]);
    let case = &site.case;
    let push =
        |values| site.web.push_chart("pushed", "1.0.0", &[("templates/a.yaml", SETTINGS), ("values.yaml", values)]);
    push("greeting: hello");
    case.helm(&["install", "web", site.web.folder().join("pushed-1.0.0.tgz").to_str().unwrap()]);
    let layer = json!({"mediaType": CHART_LAYER, "operation": "copy"});
    let spec = json!({"url": site.web.registry() + "/pushed", "ref": {"tag": "1.0.0"}, "layerSelector": layer});
    let (source, release) =
        (case.source("OCIRepository", "pushed", spec), case.flux_object("v2", "HelmRelease", "web"));
    release.create(json!({"spec": source_spec(json!({"chartRef": {"kind": "OCIRepository", "name": "pushed"}}))}));
    let operator = case.flux().args(&["--feature-gates=DisableChartDigestTracking=true"]).start();
    release.wait_ready();
    let digest = push("greeting: hi");
    source.reconcile();
    release.wait_for("/status/lastAttemptedRevisionDigest", digest.clone());
    assert_eq!((release.history(), site.greeting()), (vec!["1 deployed".to_owned()], json!("hello")));

    drop(operator);
    let _operator = case.flux().start();
    release.wait_condition("Ready", true, &[&format!("pushed@1.0.0+{}", &digest["sha256:".len()..][..12])]);
    assert_eq!(site.greeting(), "hi");
}

#[test]
fn gates_change_the_defaults_for_hooks_dependencies_and_failures() {
    let failing = format!("{{{{ if .Values.fails }}}}{}{{{{ end }}}}", held_hook("check", "pre-install", ""));
    let site = Site::new(&[SETTINGS, &instant_hook("before", "pre-install", ""), &failing]);
    let gates = "--feature-gates=UseHelm3Defaults=true,AdditiveCELDependencyCheck=true";
    let _operator = site.case.flux().args(&[gates, "--feature-gates=DefaultToRetryOnFailure=true"]).start();
    site.install("web", json!({"commonMetadata": {"labels": {"team": "a"}}}));
    let teams =
        ["web-settings", "web-before"].map(|name| site.case.object("ConfigMap", name).at("/metadata/labels/team"));
    assert_eq!(json!(teams), json!(["a", null]));

    let (db, check) = (site.create("db", json!({"values": {"fails": true}})), site.case.object("Pod", "db-check"));
    check.wait_exists();
    check.enter_phase("Failed");
    db.wait_condition("Reconciling", true, &["will be tried again"]);

    let dependent = site.create("dependent", json!({"dependsOn": [{"name": "db", "readyExpr": "true"}]}));
    dependent.wait_condition("Ready", false, &["DependencyNotReady"]);
}

#[test]
fn a_gate_that_cannot_be_honoured_stops_the_start() {
    let site = Site::new(&[SETTINGS]);
    let mut operator = site.case.flux().args(&["--feature-gates=AllowDNSLookups=true"]).spawn();
    assert_eq!(operator.wait_exit(), Some(2));
    operator.wait_log("AllowDNSLookups");
}
