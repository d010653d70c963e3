//! Deleting a resource takes what was asked for, and no more.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::{Front, NAMESPACE, Site, as_hook, for_both};
use crate::harness::{Case, Object, text, wait_until};
use crate::templates::{CLAIM, PASSWORD, SETTINGS, held_hook, instant_hook};

for_both!(
    what_hooks_made_outlasts_the_uninstall,
    an_orphaning_deletion_leaves_everything,
    an_orphaning_deletion_is_honoured_although_the_operator_was_down,
    an_orphaning_deletion_is_honoured_although_it_is_heard_of_late,
    a_foreground_deletion_waits_for_the_pre_delete_hook,
    what_was_handed_to_another_release_stays,
);

/// Returns once the garbage collector has got past whatever was deleted before.
fn wait_for_the_collector(case: &Case) {
    let owner = case.object("ConfigMap", "collected-owner").create(json!({}));
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner.name, "uid": owner.uid()});
    let dependent = case.object("ConfigMap", "collected").create(json!({"metadata": {"ownerReferences": [reference]}}));
    owner.delete();
    dependent.wait_gone();
}

#[track_caller]
fn assert_stay(case: &Case, objects: &[Object]) {
    wait_for_the_collector(case);
    for object in objects {
        let metadata = object.at("/metadata");
        assert_eq!([&metadata["deletionTimestamp"], &metadata["ownerReferences"]], [&Json::Null; 2], "{}", object.name);
    }
}

fn delete(site: &Site, cascade: &str) {
    let kind = if site.web.is_some() { "helmrelease".into() } else { format!("apps.{}", site.case.group) };
    site.case.kubectl(&["delete", &kind, "web", "--wait=false", &format!("--cascade={cascade}")]);
}

fn what_hooks_made_outlasts_the_uninstall(front: Front) {
    let hooks = [CLAIM, PASSWORD, NAMESPACE].map(|template| as_hook(template, "helm.sh/hook: pre-install"));
    let site = Site::new(front, &[SETTINGS, &hooks.join("\n---\n")]);
    let case = &site.case;
    let _operator = site.start();
    let app = site.install(json!({}));
    let namespace = case.object("Namespace", &format!("{}-work", case.namespace));
    let made = [case.object("PersistentVolumeClaim", "web-data"), namespace, case.object("Secret", "web-password")];
    let (uid, password) = (made[0].uid(), made[2].secret("password"));

    app.uninstall();

    assert!(!case.object("ConfigMap", "web-settings").exists());
    assert_stay(case, &made);
    site.install(json!({}));
    assert_eq!((made[0].uid(), made[2].secret("password")), (uid, password), "nor does the next install wipe them");
}

fn children(site: &Site) -> [Object; 3] {
    let case = &site.case;
    [
        case.object("PersistentVolumeClaim", "web-data"),
        case.object("ConfigMap", "web-settings"),
        site.resource().record(1),
    ]
}

fn an_orphaning_deletion_leaves_everything(front: Front) {
    let site = Site::new(front, &[SETTINGS, CLAIM, PASSWORD]);
    let _operator = site.start();
    let app = site.install(json!({}));
    let password = site.case.object("Secret", "web-password").secret("password");

    delete(&site, "orphan");

    app.wait_gone();
    assert_stay(&site.case, &children(&site));
    let app = site.install(json!({}));
    assert_eq!(app.history(), ["1 deployed"], "a new resource takes the release up");
    assert_eq!(site.case.object("Secret", "web-password").secret("password"), password);
    app.uninstall();
    children(&site).iter().for_each(Object::wait_gone);
}

fn an_orphaning_deletion_is_honoured_although_the_operator_was_down(front: Front) {
    for hook in [String::new(), instant_hook("backup", "pre-delete", "")] {
        let site = Site::new(front, &[SETTINGS, CLAIM, &hook]);
        let operator = site.start();
        let app = site.install(json!({}));
        drop(operator);
        delete_unseen(&site, "orphan");

        let _operator = site.start();

        app.wait_gone();
        assert_stay(&site.case, &children(&site));
        assert!(!site.case.object("ConfigMap", "web-backup").exists());
        assert_eq!(site.case.list("Secret", "owner!=helm"), Vec::<Json>::new());
    }
}

/// Returns once the resource no longer shows how it was deleted.
fn delete_unseen(site: &Site, cascade: &str) {
    delete(site, cascade);
    let finalizers = || site.resource().get().unwrap_or_default()["metadata"]["finalizers"].to_string();
    wait_until("the collector to leave the resource", || !finalizers().contains(cascade));
}

#[test]
fn without_the_record_the_children_show_how_the_resource_was_deleted() {
    let site = Site::new(Front::Watch, &[]);
    for (templates, cascade, stays) in [
        ([SETTINGS, CLAIM], "background", false),
        ([SETTINGS, CLAIM], "foreground", false),
        ([CLAIM, PASSWORD], "orphan", true),
        ([SETTINGS, CLAIM], "orphan", true),
    ] {
        site.publish(&templates);
        let operator = site.start();
        let app = site.install(json!({}));
        drop(operator);
        site.lose_records();
        delete_unseen(&site, cascade);

        let _operator = site.start();

        app.wait_gone();
        if stays { assert_stay(&site.case, &children(&site)[..1]) } else { children(&site)[0].wait_gone() }
    }
}

fn an_orphaning_deletion_is_honoured_although_it_is_heard_of_late(front: Front) {
    let site = Site::new(front, &[SETTINGS, CLAIM]);
    // The collector takes a while to learn of a new kind, and must be quick below.
    site.create(json!({}));
    delete_unseen(&site, "orphan");
    let operator = site.start();
    for is_record_lost in [false, true] {
        operator.proxy.heal();
        let app = site.install(json!({}));

        // The operator acts on the first of these before it hears of the deletion.
        operator.proxy.delay_watches(Duration::from_secs(3));
        if is_record_lost {
            site.lose_records()
        } else {
            app.set(site.spec(json!({"greeting": "last words"})))
        }
        delete_unseen(&site, "orphan");

        app.wait_gone();
        assert_stay(&site.case, &children(&site)[..1]);
    }
}

fn a_foreground_deletion_waits_for_the_pre_delete_hook(front: Front) {
    let site = Site::new(front, &[SETTINGS, CLAIM, &held_hook("backup", "pre-delete", "")]);
    let operator = site.start();
    let app = site.install(json!({}));
    let backup = site.case.object("Pod", "web-backup");
    drop(operator);

    delete_unseen(&site, "foreground");
    let _operator = site.start();

    backup.enter_phase("Running");
    assert_stay(&site.case, &[&children(&site)[..], std::slice::from_ref(&backup)].concat());
    backup.patch_subresource("status", json!({"status": {"phase": "Succeeded"}}));
    app.wait_gone();
    children(&site).iter().for_each(Object::wait_gone);
}

fn what_was_handed_to_another_release_stays(front: Front) {
    let site = Site::new(front, &[SETTINGS, CLAIM]);
    let operator = site.start();
    let app = site.install(json!({}));
    let handed = &children(&site)[..2];
    drop(operator);
    for object in handed {
        object.patch(json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "other"}}}));
    }

    app.delete();
    let _operator = site.start();

    app.wait_gone();
    assert_stay(&site.case, handed);
}

#[test]
fn a_pre_delete_hook_runs_although_the_record_is_lost() {
    let site = Site::new(Front::Watch, &[SETTINGS, CLAIM, &held_hook("backup", "pre-delete", "")]);
    let operator = site.start();
    let app = site.install(json!({}));
    let backup = site.case.object("Pod", "web-backup");
    drop(operator);
    site.lose_records();

    app.delete();
    let _operator = site.start();

    backup.enter_phase("Running");
    assert_stay(&site.case, &children(&site)[..2]);
    backup.patch_subresource("status", json!({"status": {"phase": "Succeeded"}}));
    app.wait_gone();
    children(&site).iter().for_each(Object::wait_gone);
}

#[test]
fn a_pre_delete_hook_runs_although_the_record_is_lost_and_the_witness_is_collected() {
    let site = Site::new(Front::Watch, &[SETTINGS, CLAIM, &instant_hook("backup", "pre-delete", "")]);
    let operator = site.start();
    let app = site.install(json!({}));
    // This dependent keeps the deletion in the foreground.
    let reference = json!({
        "apiVersion": app.at("/apiVersion"), "kind": "App", "name": "web", "uid": app.uid(), "blockOwnerDeletion": true,
    });
    let metadata = json!({"ownerReferences": [reference], "finalizers": ["example.com/hold"]});
    site.case.object("ConfigMap", "slow").create(json!({"metadata": metadata}));
    drop(operator);
    site.lose_records();
    delete(&site, "foreground");
    site.case.object("Secret", &format!("opwright.witness.{}", text(&reference["uid"]))).wait_gone();

    let _operator = site.start();

    children(&site)[0].wait_gone();
    assert!(site.case.object("ConfigMap", "web-backup").exists());
}

#[test]
fn a_namespace_stays_for_a_claim_that_stays_in_it() {
    for annotation in ["helm.sh/resource-policy: keep", "helm.sh/hook: post-install"] {
        let claim = as_hook(CLAIM, annotation).replace("name: ", "namespace: {{ .Release.Namespace }}-work, name: ");
        let site = Site::new(Front::Watch, &[NAMESPACE, &claim]);
        let _operator = site.start();

        site.install(json!({})).uninstall();

        assert_stay(&site.case, &[site.case.object("Namespace", &format!("{}-work", site.case.namespace))]);
    }
}

#[test]
fn an_object_that_is_marked_to_be_kept_outlasts_a_foreground_deletion() {
    let site = Site::new(Front::Watch, &[SETTINGS]);
    let operator = site.start();
    let app = site.install(json!({}));
    let settings = site.case.object("ConfigMap", "web-settings");
    settings.patch(json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    operator.assert_idle();

    delete(&site, "foreground");

    app.wait_gone();
    assert_stay(&site.case, &[settings]);
}

#[test]
fn a_remediation_or_a_new_name_uninstalls_no_data() {
    let site = Site::new(Front::HelmRelease, &[SETTINGS, CLAIM, PASSWORD, &held_hook("check", "post-install", "")]);
    let (case, app) = (&site.case, site.resource());
    let _operator = site.start();
    let mut spec = site.spec(json!({}));
    spec["install"] = json!({"remediation": {"retries": 1}});
    app.create(json!({"spec": spec}));
    let (check, claim) = (case.object("Pod", "web-check"), case.object("PersistentVolumeClaim", "web-data"));
    let first_run = check.wait_exists()["metadata"]["uid"].clone();
    let (uid, password) = (claim.uid(), case.object("Secret", "web-password").secret("password"));

    check.enter_phase("Failed");
    check.wait_replaced(&first_run);
    check.enter_phase("Succeeded");

    app.wait_ready();
    assert_eq!((claim.uid(), case.object("Secret", "web-password").secret("password")), (uid.clone(), password));
    app.set(json!({"releaseName": "wep"}));
    case.object("ConfigMap", "wep-settings").wait_exists();
    assert!(!case.object("ConfigMap", "web-settings").exists());
    assert_eq!((claim.uid(), claim.at("/metadata/deletionTimestamp")), (uid, Json::Null));
}
