//! What the status says of a release's attempts, as helm-controller was seen to say it.

use serde_json::{Value as Json, json};

use super::Site;
use crate::harness::servers::CHART_LAYER;
use crate::harness::{source_spec, text};
use crate::templates::{BREAKABLE, SETTINGS};

#[test]
fn an_attempt_has_its_action_and_duration_and_an_entry_that_flux_takes_as_it_is() {
    let site = Site::new(&[SETTINGS, BREAKABLE]);
    let _operator = site.case.flux().start();
    let release = site.install("web", json!({}));
    let duration = release.at("/status/lastAttemptedReleaseActionDuration");
    assert!(text(&duration).strip_suffix('s').is_some_and(|seconds| seconds.parse::<f64>().is_ok()), "{duration}");
    // With one, Flux would check the digest, and upgrade.
    assert_eq!(release.at("/status/history/0/apiVersion"), Json::Null);

    release.set(json!({"values": {"broken": true}}));
    release.wait_condition("Ready", false, &["UpgradeFailed"]);
    assert_eq!(release.at("/status/lastAttemptedReleaseAction"), "upgrade");
    release.set(json!({"values": null}));
    release.wait_condition("Ready", true, &["UpgradeSucceeded", "web.v1"]);
}

#[test]
fn an_oci_repository_that_is_missing_or_oddly_tagged_is_reported_as_flux_does() {
    let site = Site::new(&[]);
    let (case, web) = (&site.case, &site.web);
    let chart = std::fs::read(web.package("app", "1.0.0", &[("templates/settings.yaml", SETTINGS)])).unwrap();
    let [digest, _] = ["latest", "2.0.0"].map(|tag| web.push("app", tag, &[(CHART_LAYER, &chart)]));
    let _operator = case.flux().start();
    let release = case.flux_object("v2", "HelmRelease", "web");
    release.create(json!({"spec": source_spec(json!({"chartRef": {"kind": "OCIRepository", "name": "oci"}}))}));
    release.wait_condition("Ready", false, &["ArtifactFailed", "does not exist"]);

    let layer = json!({"mediaType": CHART_LAYER, "operation": "copy"});
    let source = case.source("OCIRepository", "oci", json!({"url": web.registry() + "/app", "layerSelector": layer}));
    release.wait_ready();
    assert_eq!(release.at("/status/lastAttemptedRevisionDigest"), format!("latest@{digest}"));

    source.set(json!({"ref": {"tag": "2.0.0"}}));
    release.wait_condition("Ready", false, &["ChartMutateError", "the tag 2.0.0"]);
}

#[test]
fn the_inventory_names_the_charts_crds_after_a_restart_too() {
    let site = Site::new(&[]);
    let group = format!("{}.example.com", site.case.namespace);
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("pears.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": "pears", "kind": "Pear"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    site.publish("app", "1.1.0", &[SETTINGS], &[("crds/pears.yaml", &crd.to_string())]);
    let operator = site.case.flux().start();
    let release = site.install("web", json!({}));

    drop(operator);
    let _operator = site.case.flux().start();
    release.upgrade(json!({"values": {"greeting": "hi"}}));

    let entry = json!({"id": format!("_pears.{group}_apiextensions.k8s.io_CustomResourceDefinition"), "v": "v1"});
    assert_eq!((site.greeting(), release.at("/status/inventory/entries/1")), (json!("hi"), entry));
}
