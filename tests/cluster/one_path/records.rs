//! What installs can be upgraded, reported and deleted. Old records make way.

use serde_json::json;

use super::{installed, limit, table};
use crate::harness::{Object, Operator, control_plane, wait_until};
use crate::site::{Front, Site, for_both};
use crate::templates::{CLUSTER_ROLE, PASSWORD, SETTINGS};

table!(many_objects_install_upgrade_and_go { with_ordinary_names(1500, 24), with_long_names(570, 245) });
for_both!(
    old_records_make_way_under_a_quota,
    the_deployed_record_never_makes_way,
    helms_release_of_a_removed_version_is_upgraded,
    our_release_of_a_removed_version_is_upgraded_and_deleted,
    a_deletion_finds_the_objects_without_their_record,
    a_deleted_namespace_leaves_nothing_outside,
    a_record_that_cannot_be_made_again_leaves_nothing_outside,
    a_namespace_deleted_under_a_running_operator_leaves_nothing_outside,
);

/// Waits for as long as the operator keeps sending requests, since thousands may outlast the harness's patience.
#[track_caller]
fn wait_while_busy(operator: &Operator, expected: &str, holds: impl Fn() -> bool) {
    for _ in 0..300 {
        let start = operator.proxy.requests().len();
        let mut seen = start;
        wait_until(expected, || {
            let earlier = std::mem::replace(&mut seen, operator.proxy.requests().len());
            seen > start + 100 || (seen == earlier && holds())
        });
        if holds() {
            return;
        }
    }
    panic!("the operator keeps busy, but never got to {expected}");
}

/// The upgrade renames half of the objects and changes the rest, so for a while the record lists more than either has.
fn many_objects_install_upgrade_and_go(front: Front, count: usize, name_length: usize) {
    let template = r#"
{{- range until COUNT }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ repeat LENGTH "n" }}-{{ . }}{{ if and $.Values.next (mod . 2) }}x{{ end }}
  labels: {greeting: {{ $.Values.greeting }} }
{{- end }}"#;
    let site =
        Site::new(front, &[&template.replace("COUNT", &count.to_string()).replace("LENGTH", &name_length.to_string())]);
    let operator = site.start();
    let counts = || ["greeting=hello", "greeting=bye"].map(|selector| site.case.list("ConfigMap", selector).len());
    let app = site.create(json!({}));
    let wait_deployed = |revision: &str| {
        wait_while_busy(&operator, revision, || {
            assert!(!app.at("/status/conditions").to_string().contains("too many"), "{}", app.condition("Ready"));
            app.history().iter().any(|record| record == revision)
        });
        app.wait_ready();
    };
    wait_deployed("1 deployed");
    assert_eq!(counts(), [count, 0]);

    app.set(site.spec(json!({"greeting": "bye", "next": true})));
    wait_deployed("2 deployed");
    assert_eq!(counts(), [0, count]);

    app.delete();
    wait_while_busy(&operator, "the uninstall", || !app.exists());
    wait_until("the objects to go", || counts() == [0, 0]);
}

fn old_records_make_way_under_a_quota(front: Front) {
    let site = Site::new(front, &[SETTINGS, PASSWORD]);
    limit(&site.case, "secrets", 6);
    let _operator = site.start();
    let app = site.install(json!({}));
    let password = site.case.object("Secret", "web-password").secret("password");

    for edit in 1..=8 {
        site.upgrade(json!({"greeting": format!("edit {edit}")}));
    }

    assert_eq!(app.history().last().unwrap(), "9 deployed");
    assert_eq!(site.case.object("Secret", "web-password").secret("password"), password);
    assert_eq!(site.case.helm_json(&["get", "values", "web"])["greeting"], "edit 8");
    app.uninstall();
}

fn the_deployed_record_never_makes_way(front: Front) {
    let (site, _operator) = installed(front, &[SETTINGS]);
    limit(&site.case, "secrets", site.case.list("Secret", "").len().try_into().unwrap());

    site.edit_in_vain(json!({"greeting": "bye"}), &["exceeded quota"]);

    assert_eq!(site.resource().history(), ["1 deployed"]);
    assert_eq!(site.case.object("ConfigMap", "web-settings").at("/data/greeting"), "hello");
}

const GADGET: &str = r#"
apiVersion: GROUP/{{ .Capabilities.APIVersions.Has "GROUP/v1beta1" | ternary "v1beta1" "v1" }}
kind: Gadget
metadata: {name: it}
spec: {greeting: {{ .Values.greeting }} }
"#;

fn remove_beta(site: &Site, crd: &Object) {
    crd.patch(json!({"spec": {"versions": [crd.at("/spec/versions/0")]}}));
    let beta = format!("/apis/{}/v1beta1", site.case.group);
    wait_until("the version to go", || control_plane().api().find(&beta).unwrap().is_none());
}

fn helms_release_of_a_removed_version_is_upgraded(front: Front) {
    let site = Site::new(front, &[GADGET]);
    let crd = site.case.define("Gadget", "Namespaced", &["v1", "v1beta1"]);
    site.case.helm(&["install", "web", "chart"]);
    let gadget = site.case.resource("Gadget", "it");
    let uid = gadget.uid();
    remove_beta(&site, &crd);
    let _operator = site.start();

    site.create(json!({}));

    site.wait_deployed(2);
    assert!(!site.case.helm(&["get", "manifest", "web"]).contains("v1beta1"));
    site.edit(json!({"greeting": "bye"}));
    assert_eq!((gadget.uid(), gadget.at("/spec/greeting")), (uid, json!("bye")));
}

fn our_release_of_a_removed_version_is_upgraded_and_deleted(front: Front) {
    let site = Site::new(front, &[GADGET]);
    let crd = site.case.define("Gadget", "Namespaced", &["v1", "v1beta1"]);
    let operator = site.start();
    let (app, gadget) = (site.install(json!({})), site.case.resource("Gadget", "it"));
    drop(operator);
    remove_beta(&site, &crd);
    gadget.patch(json!({"spec": {"greeting": "by hand"}}));

    let _operator = site.start();

    gadget.wait_for("/spec/greeting", "hello");
    app.wait_ready();
    app.uninstall();
    gadget.wait_gone();
}

const KEPT_ROLE: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }}-kept, annotations: {helm.sh/resource-policy: keep} }
";

/// `delete` runs while the operator is stopped, and must take the records and then the resource.
fn leaves_nothing_outside(front: Front, delete: fn(&Site)) {
    let (site, operator) = installed(front, &[CLUSTER_ROLE, KEPT_ROLE]);
    let (case, app) = (&site.case, site.resource());
    drop(operator);
    delete(&site);
    app.wait("to be deleted", |app| app["metadata"]["deletionTimestamp"].is_string());
    app.wait_history(&[]);

    let _operator = site.start();

    app.wait_gone();
    assert!(!case.object("ClusterRole", &case.namespace).exists());
    assert!(case.object("ClusterRole", &format!("{}-kept", case.namespace)).exists());
}

fn a_deletion_finds_the_objects_without_their_record(front: Front) {
    leaves_nothing_outside(front, |site| {
        site.lose_records();
        site.resource().delete();
    });
}

fn a_deleted_namespace_leaves_nothing_outside(front: Front) {
    leaves_nothing_outside(front, |site| site.case.object("Namespace", &site.case.namespace).delete());
}

/// As in a namespace that is being deleted, where the operator may miss the record before the resource's turn comes.
fn a_record_that_cannot_be_made_again_leaves_nothing_outside(front: Front) {
    let (site, _operator) = installed(front, &[CLUSTER_ROLE]);
    let (case, app) = (&site.case, site.resource());
    limit(case, "secrets", 0);
    case.kubectl(&["delete", "secrets", "--all"]);
    app.wait_condition("Ready", false, &["exceeded quota"]);

    app.uninstall();

    assert!(!case.object("ClusterRole", &case.namespace).exists());
}

fn a_namespace_deleted_under_a_running_operator_leaves_nothing_outside(front: Front) {
    let (site, _operator) = installed(front, &[CLUSTER_ROLE]);
    let case = &site.case;

    case.object("Namespace", &case.namespace).delete();

    site.resource().wait_gone();
    assert!(!case.object("ClusterRole", &case.namespace).exists());
}
