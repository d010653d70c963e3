//! Hand edits under each mode of drift detection.

use serde_json::json;

use super::Site;
use crate::templates::{SERVER, SETTINGS};

#[test]
fn hand_edits_stay_are_reported_or_are_undone() {
    let site = Site::new(&[SETTINGS]);
    let operator = site.case.flux().start();
    let (release, settings) = (site.install("web", json!({})), site.case.object("ConfigMap", "web-settings"));

    settings.patch(json!({"data": {"greeting": "edited"}}));
    release.reconcile();
    assert!(site.greeting() == "edited" && release.condition("Drifted").is_null());

    release.set(json!({"driftDetection": {"mode": "warn"}}));
    release.wait_condition("Drifted", true, &["web-settings"]);
    assert_eq!(site.greeting(), "edited");

    release.set(json!({"driftDetection": {"mode": "enabled"}, "interval": "100ms"}));
    settings.wait_for("/data/greeting", "hello");
    settings.delete();
    settings.wait_exists();
    release.wait_condition("Drifted", false, &[]);
    operator.assert_idle();
    assert_eq!(release.history(), ["1 deployed"]);
}

#[test]
fn ignored_paths_and_objects_keep_their_edits() {
    let site = Site::new(&[SETTINGS, SERVER]);
    let operator = site.case.flux().start();
    let ignore = json!([{"paths": ["/spec/replicas"], "target": {"kind": "Deploy.*"}}, {"paths": [""], "target": {"kind": "ConfigMap"}}]);
    site.install("web", json!({"interval": "100ms", "driftDetection": {"mode": "enabled", "ignore": ignore}}));
    let (server, image) = (site.case.object("Deployment", "web-server"), "/spec/template/spec/containers/0/image");

    site.case.object("ConfigMap", "web-settings").patch(json!({"data": {"greeting": "edited"}}));
    server.patch(
        json!({"spec": {"replicas": 0, "template": {"spec": {"containers": [{"name": "main", "image": "edited"}]}}}}),
    );

    server.wait_for(image, "example.com/server:1");
    operator.wait_passes(10);
    assert_eq!((server.at("/spec/replicas"), site.greeting()), (json!(0), json!("edited")));
}
