//! What goes when it leaves the source or its Kustomization is deleted, and what stays.

use serde_json::{Value as Json, json};

use super::{CLAIM, Fleet, config_map, config_map_with, directive, inventory};
use crate::harness::Fault;

#[test]
fn what_leaves_the_source_is_pruned_unless_it_is_guarded_or_has_become_anothers() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: secret}, stringData: {a: b}}".to_owned();
    let guarded = config_map_with("guarded", "", &directive("prune", "Disabled"));
    let all = [config_map("gone", ""), guarded, config_map("by-hand", ""), config_map("moved", ""), secret];
    let fleet = Fleet::new(&[("app/all.yaml", &all.join("\n---\n")), ("other/moved.yaml", &all[3])]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    let app = fleet.install("app", json!({}));
    fleet.install("other", json!({}));
    case.kubectl(&["label", "configmap", "by-hand", "kustomize.toolkit.fluxcd.io/prune=disabled"]);
    let moved = case.object("ConfigMap", "moved").uid();

    fleet.ship(&app, &[("app/all.yaml", "")]);
    let exists = |name| case.object("ConfigMap", name).exists();
    assert_eq!(["gone", "guarded", "by-hand"].map(exists), [false, true, true]);
    assert!(!case.object("Secret", "secret").exists());
    assert_eq!(case.object("ConfigMap", "moved").uid(), moved);
    assert_eq!(inventory(&app), [""; 0]);
    fleet.wait_event("/gone deleted");
}

#[test]
fn what_holds_data_stays_outside_the_inventory_until_somebody_consents() {
    let filled =
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: filled, {}}}}}", directive("ssa", "IfNotPresent"));
    let fleet = Fleet::new(&[("app/data.yaml", &[CLAIM, &filled].join("---\n"))]);
    let (case, operator) = (&fleet.case, fleet.case.flux().start());
    let (app, data) = (
        fleet.install("app", json!({})),
        [case.object("PersistentVolumeClaim", "data"), case.object("Secret", "filled")],
    );
    fleet.ship(&app, &[("app/data.yaml", "")]);
    app.wait_condition("Notice", true, &["PersistentVolumeClaim", "Secret", "opwright.dev/prune-data=true"]);
    assert!(data.iter().all(|object| object.at("/metadata/deletionTimestamp").is_null()));
    // Flux's own controller would prune what it found there.
    assert_eq!(inventory(&app), [""; 0]);

    drop(operator);
    let _operator = case.flux().start();
    app.annotate("opwright.dev/prune-data", "true");
    data.iter().for_each(|object| object.wait_gone());
    app.wait_cleared("Notice");
    assert_eq!(app.at("/metadata/annotations/opwright.dev~1retained"), Json::Null);
}

#[test]
fn the_deletion_policy_decides_whether_the_objects_go_too() {
    let fleet = Fleet::new(&[("app/a.yaml", &config_map("a", ""))]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    for (name, change, stays) in [
        ("mirrored", json!({"prune": false}), true),
        ("orphaned", json!({"deletionPolicy": "Orphan"}), true),
        ("suspended", json!({"suspend": true}), true),
        ("deleted", json!({"prune": false, "deletionPolicy": "Delete"}), false),
    ] {
        let app = fleet.install(name, json!({"path": "app", "namePrefix": name}));
        app.set(change);
        app.uninstall();
        assert_eq!(case.object("ConfigMap", &format!("{name}a")).exists(), stays, "{name}");
    }
    let (app, held) =
        (fleet.install("app", json!({"deletionPolicy": "WaitForTermination"})), case.object("ConfigMap", "a"));
    held.patch(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    app.delete();
    app.wait_condition("Reconciling", true, &["Waiting for ConfigMap/"]);
    held.patch(json!({"metadata": {"finalizers": null}}));
    app.wait_gone();
}

#[test]
fn an_orphaning_deletion_leaves_the_objects_even_if_the_operator_was_down() {
    let fleet = Fleet::new(&[("app/claim.yaml", CLAIM)]);
    let (case, operator) = (&fleet.case, fleet.case.flux().start());
    let app = fleet.install("app", json!({}));
    drop(operator);
    crate::harness::be_very_patient();
    case.kubectl(&["delete", "kustomization", "app", "--cascade=orphan", "--wait=false"]);
    app.wait_for("/metadata/finalizers", json!(["finalizers.fluxcd.io"]));
    let _operator = case.flux().start();
    app.wait_gone();
    assert!(case.object("PersistentVolumeClaim", "data").at("/metadata/deletionTimestamp").is_null());
    crate::harness::wait_until("the witness to go", || case.list("Secret", "opwright.dev/cascade").is_empty());
}

#[test]
fn an_object_is_in_the_inventory_before_it_exists() {
    let fleet = Fleet::new(&[("app/a.yaml", &config_map("a", "")), ("next/b.yaml", &config_map("b", ""))]);
    let (case, b) = (&fleet.case, fleet.case.object("ConfigMap", "b"));
    let mut operator = case.flux().start();
    let app = fleet.install("app", json!({}));
    fleet.wait_event("Reconciliation finished");
    // The first write is that of the inventory, and the second makes the object.
    operator.proxy.plan(Fault::CutAfter, 1);
    app.set(json!({"path": "next"}));
    b.wait_exists();
    drop(operator);
    assert_eq!(inventory(&app), ["a", "b"]);

    app.set(json!({"path": "app"}));
    operator = case.flux().start();
    app.wait_ready();
    assert!(!b.exists(), "{}", operator.log());
}

#[test]
fn a_cluster_scoped_object_that_the_inventory_lists_with_a_namespace_is_not_pruned() {
    let fleet = Fleet::new(&[]);
    let (case, name) = (&fleet.case, format!("{}:reader", fleet.case.namespace));
    let role = format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: '{name}'}}}}");
    let (operator, app) = (case.flux().start(), fleet.create("app", json!({})));
    fleet.ship(&app, &[("app/role.yaml", &role)]);
    drop(operator);
    let (id, uid) = (
        format!("_{}__reader_rbac.authorization.k8s.io_ClusterRole", case.namespace),
        case.object("ClusterRole", &name).uid(),
    );
    assert_eq!(app.at("/status/inventory/entries/0/id"), id);
    let misplaced = json!([{"id": format!("{}{id}", case.namespace), "v": "v1"}]);
    app.patch_subresource("status", json!({"status": {"inventory": {"entries": misplaced}}}));

    let _operator = case.flux().start();
    app.wait_for("/status/inventory/entries/0/id", id);
    assert_eq!(case.object("ClusterRole", &name).uid(), uid);
}
