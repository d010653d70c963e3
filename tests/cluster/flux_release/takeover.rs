//! Releases that were there before.

use serde_json::json;

use super::Site;
use crate::templates::{PASSWORD, SERVER, SETTINGS, instant_hook};

#[test]
fn a_release_that_helm_made_is_taken_over_as_it_is() {
    let site = Site::new(&[SETTINGS, SERVER, PASSWORD, &instant_hook("before", "pre-install,pre-upgrade", "")]);
    let case = &site.case;
    let (chart, values) = (site.web.folder().join("app-1.0.0.tgz"), json!({"replicas": 2, "env": [{"name": "OLD"}]}));
    case.write("values.json", &values.to_string());
    case.helm(&["install", "web", chart.to_str().unwrap(), "--values", "values.json"]);
    let (server, password) = (case.object("Deployment", "web-server"), case.object("Secret", "web-password"));
    server
        .patch(json!({"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}}, "replicas": 1}}));
    let state = || (server.at("/spec"), password.secret("password"), case.object("ConfigMap", "web-before").uid());
    let before = state();

    let _operator = case.flux().start();
    let release = site.install("web", json!({"values": values}));

    assert_eq!((state(), release.history()), (before, vec!["1 deployed".to_owned()]));
    release.upgrade(json!({"values": {"env": null}}));
    assert!(server.at("/spec/template/spec/containers/0/env").is_null());
    release.uninstall();
    server.wait_gone();
}

#[test]
fn a_post_rendered_release_is_taken_over_on_the_word_of_fluxs_status() {
    let site = Site::new(&[SETTINGS]);
    site.case.helm(&["install", "web", site.web.folder().join("app-1.0.0.tgz").to_str().unwrap()]);
    let release = site.create("web", json!({"commonMetadata": {"labels": {"team": "a"}}}));
    let digest = opwright_source::digest_of(b"{\"labels\":{\"team\":\"a\"}}\n");
    let entry = json!({
        "name": "web", "namespace": site.case.namespace, "version": 1, "status": "deployed", "chartName": "app",
        "chartVersion": "1.0.0", "digest": "sha256:of-flux",
    });
    let status =
        json!({"observedCommonMetadataDigest": digest, "storageNamespace": site.case.namespace, "history": [entry]});
    release.patch_subresource("status", json!({"status": status}));

    let _operator = site.case.flux().start();

    release.wait_ready();
    assert_eq!((release.history(), release.at("/status/history")), (vec!["1 deployed".to_owned()], json!([entry])));
}

#[test]
fn an_object_that_exists_is_adopted_unless_that_is_switched_off() {
    let site = Site::new(&[SETTINGS]);
    let _operator = site.case.flux().start();
    site.case.object("ConfigMap", "web-settings").create(json!({"data": {"greeting": "theirs"}}));
    let release = site.create("web", json!({"install": {"disableTakeOwnership": true}}));
    release.wait_condition("Ready", false, &["does not belong to this release"]);

    release.upgrade(json!({"install": null}));

    assert_eq!(site.greeting(), "hello");
}
