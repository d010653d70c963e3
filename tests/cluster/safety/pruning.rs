//! What leaves the chart is pruned only if it holds no data, or a person says so.

use serde_json::json;

use super::{Front, NAMESPACE, Site, as_hook, for_both, when};
use crate::harness::{Object, assert_mentions, text};
use crate::templates::{CLAIM, EXTRA, PASSWORD, SETTINGS};

const PRUNE_DATA: &str = "opwright.dev/prune-data";

for_both!(
    what_is_made_only_if_absent_is_made_once,
    data_that_a_switch_drops_stays_until_there_is_consent,
    retained_data_is_taken_up_again_and_goes_with_the_resource,
    an_object_that_becomes_a_hook_stays,
);

fn data_of(site: &Site) -> [Object; 3] {
    let case = &site.case;
    let namespace = case.object("Namespace", &format!("{}-work", case.namespace));
    [case.object("PersistentVolumeClaim", "web-data"), case.object("Secret", "web-password"), namespace]
}

#[track_caller]
fn assert_alive(objects: &[Object], uids: &[serde_json::Value]) {
    for (object, uid) in objects.iter().zip(uids) {
        assert_eq!((&object.uid(), object.at("/metadata/deletionTimestamp")), (uid, json!(null)), "{}", object.name);
    }
}

fn what_is_made_only_if_absent_is_made_once(front: Front) {
    let absent = |kind: &str, name: &str| format!(r#"not (lookup "v1" "{kind}" .Release.Namespace {name})"#);
    let site = Site::new(
        front,
        &[
            SETTINGS,
            &when(&absent("PersistentVolumeClaim", r#""web-data""#), CLAIM),
            &when(&absent("Secret", r#""web-password""#), &format!("{PASSWORD}---{EXTRA}")),
            &when(&absent("Namespace", r#"(print .Release.Namespace "-work")"#), NAMESPACE),
        ],
    );
    let operator = site.start();
    let app = site.install(json!({"extra": true}));
    let objects = [&data_of(&site)[..], &[site.case.object("ConfigMap", "web-extra")]].concat();
    let (uids, password) = (objects.iter().map(Object::uid).collect::<Vec<_>>(), objects[1].secret("password"));
    operator.assert_idle();
    assert_eq!(app.history(), ["1 deployed"]);

    app.annotate(PRUNE_DATA, "true");
    site.upgrade(json!({"greeting": "two"}));
    site.upgrade(json!({"greeting": "three"}));

    operator.assert_idle();
    assert_eq!((site.latest_revision(), app.condition("Notice")), (3, json!(null)));
    assert_alive(&objects, &uids);
    objects[1].delete();
    objects[1].wait_replaced(&uids[1]);
    assert_eq!(objects[1].secret("password"), password);
    app.uninstall();
    objects[0].wait_gone();
}

#[test]
fn a_guard_that_lists_its_own_object_prunes_nothing() {
    let none = r#"not (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "").items"#;
    let site = Site::new(Front::Watch, &[SETTINGS, &when(none, CLAIM)]);
    let operator = site.start();
    let app = site.install(json!({}));
    let claim = [site.case.object("PersistentVolumeClaim", "web-data")];
    let uid = [claim[0].uid()];

    operator.assert_idle();
    assert_eq!(app.history(), ["1 deployed"]);
    site.upgrade(json!({"greeting": "two"}));

    operator.assert_idle();
    assert_alive(&claim, &uid);
}

fn switchable(front: Front) -> Site {
    let plain = "{apiVersion: v1, kind: Secret, metadata: {name: plain}, stringData: {user: app}}";
    let all = [CLAIM, PASSWORD, NAMESPACE, plain].join("\n---\n");
    Site::new(front, &[SETTINGS, &when(".Values.enabled", &all)])
}

fn data_that_a_switch_drops_stays_until_there_is_consent(front: Front) {
    let site = switchable(front);
    let operator = site.start();
    let app = site.install(json!({"enabled": true}));
    let data = data_of(&site);
    let uids = data.each_ref().map(Object::uid);

    site.upgrade(json!({"enabled": null, "enable": true}));

    let notice = app.wait_condition("Notice", true, &[PRUNE_DATA]);
    assert_mentions(text(&notice["message"]), &data.each_ref().map(|object| object.name.as_str()));
    assert!(!site.case.object("Secret", "plain").exists());
    site.upgrade(json!({"greeting": "bye", "enable": null}));
    operator.assert_idle();
    assert_alive(&data, &uids);

    app.annotate(PRUNE_DATA, "true");
    data.iter().for_each(Object::wait_gone);
    app.wait_cleared("Notice");
}

fn retained_data_is_taken_up_again_and_goes_with_the_resource(front: Front) {
    let site = switchable(front);
    let _operator = site.start();
    let app = site.install(json!({"enabled": true}));
    let data = data_of(&site);
    let (uids, password) = (data.each_ref().map(Object::uid), data[1].secret("password"));
    site.upgrade(json!({"enabled": false}));
    site.upgrade(json!({"greeting": "bye"}));

    site.upgrade(json!({"enabled": true}));

    app.wait_cleared("Notice");
    assert_alive(&data, &uids);
    assert_eq!(data[1].secret("password"), password);
    site.upgrade(json!({"enabled": false}));
    app.uninstall();
    data.iter().for_each(Object::wait_gone);
}

#[test]
fn a_revision_that_nobody_asked_for_prunes_no_data_even_with_earlier_consent() {
    let site = Site::new(Front::Watch, &[&when(r#"lookup "v1" "ConfigMap" .Release.Namespace "switch""#, CLAIM)]);
    let switch = site.case.object("ConfigMap", "switch").create(json!({}));
    let _operator = site.start();
    let app = site.install(json!({}));
    let claim = site.case.object("PersistentVolumeClaim", "web-data");
    app.annotate(PRUNE_DATA, "true");

    switch.delete();

    app.wait_condition("Notice", true, &["web-data", "set it again"]);
    assert_eq!(claim.at("/metadata/deletionTimestamp"), json!(null));
    app.annotate(PRUNE_DATA, json!(null));
    app.wait_condition("Notice", true, &["web-data", "annotate the resource"]);
    app.annotate(PRUNE_DATA, "true");
    claim.wait_gone();
}

#[test]
fn a_stateful_set_that_would_take_its_claims_along_is_retained() {
    let set = r#"
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 0
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: example.com/db}]}}
"#;
    let site = Site::new(Front::Watch, &[&when(".Values.enabled", set)]);
    let _operator = site.start();
    let app = site.install(json!({"enabled": true}));

    site.upgrade(json!({"enabled": false}));

    app.wait_condition("Notice", true, &["StatefulSet", "holds data"]);
    assert!(site.case.object("StatefulSet", "db").exists());
}

#[test]
fn diff_shows_that_data_stays_and_that_no_password_changes() {
    let site = Site::new(Front::Watch, &[SETTINGS, PASSWORD, &when(".Values.enabled", CLAIM)]);
    let _operator = site.start();
    site.install(json!({"enabled": true}));
    site.case.write("app.yaml", "{apiVersion: GROUP/v1, kind: App, metadata: {name: web}, spec: {greeting: bye}}");

    let outcome = site.case.opwright(&["diff", "app.yaml"]);

    let said = outcome.stdout + &outcome.stderr;
    assert_mentions(&said, &["bye", "web-data has left the chart, but stays"]);
    assert!(!said.contains("web-password"), "{said}");
}

fn an_object_that_becomes_a_hook_stays(front: Front) {
    let hook = r#"helm.sh/hook: "pre-install,pre-upgrade""#;
    let site = Site::new(front, &[SETTINGS, CLAIM]);
    let operator = site.start();
    site.install(json!({}));
    let claim = [site.case.object("PersistentVolumeClaim", "web-data")];
    let uid = [claim[0].uid()];

    let operator = site.ship(operator, &[&as_hook(SETTINGS, hook), &as_hook(CLAIM, hook)]);
    site.upgrade(json!({"greeting": "bye"}));

    operator.assert_idle();
    assert_eq!(site.case.object("ConfigMap", "web-settings").at("/data/greeting"), "bye");
    assert_alive(&claim, &uid);
}
