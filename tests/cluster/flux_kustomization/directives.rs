//! Objects that others write too, and the annotations with which an object says how it is applied.

use serde_json::{Value as Json, json};

use super::{CLAIM, Fleet, config_map, config_map_with, directive, inventory};
use crate::flux_release::Site;
use crate::templates::SETTINGS;

#[test]
fn what_kubectl_adds_is_removed_at_the_next_interval_unless_the_object_merges() {
    let merged = config_map_with("merged", "1", &directive("ssa", "Merge"));
    let fleet =
        Fleet::new(&[("app/all.yaml", &[config_map("plain", "1"), merged, config_map("witness", "1")].join("---\n"))]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    let app = fleet.install("app", json!({}));
    let [plain, merged, witness] = ["plain", "merged", "witness"].map(|name| case.object("ConfigMap", name));
    case.kubectl(&["annotate", "configmap", "plain", "merged", "added=by-kubectl"]);
    plain.patch(json!({"data": {"added": "by another"}}));
    witness.patch(json!({"data": {"value": "by hand"}}));
    witness.wait_for("/data/value", "1");
    assert_eq!(plain.at("/metadata/annotations/added"), "by-kubectl");

    app.reconcile();
    assert_eq!([&plain, &merged].map(|it| it.at("/metadata/annotations/added")), [Json::Null, json!("by-kubectl")]);
    assert_eq!(plain.at("/data/added"), "by another");
}

#[test]
fn an_ignored_object_is_never_written_and_one_that_is_only_created_is_left_as_it_is() {
    let all = |value| {
        let with = |name, key, directed| config_map_with(name, value, &directive(key, directed));
        let [found, made] = ["found", "made"].map(|name| with(name, "ssa", "IfNotPresent"));
        [with("ignored", "ssa", "Ignore"), found, made, config_map("paused", value)].join("---\n")
    };
    let fleet = Fleet::new(&[("app/all.yaml", &all("1"))]);
    let case = &fleet.case;
    let [ignored, found, made, paused] =
        ["ignored", "found", "made", "paused"].map(|name| case.object("ConfigMap", name));
    let before = found.create(json!({"data": {"value": "theirs"}})).read();
    let (_operator, app) = (case.flux().start(), fleet.install("app", json!({"wait": true})));
    assert_eq!(inventory(&app), ["found", "ignored", "made", "paused"]);
    case.kubectl(&["annotate", "configmap", "paused", "kustomize.toolkit.fluxcd.io/reconcile=disabled"]);
    fleet.ship(&app, &[("app/all.yaml", &all("2"))]);
    app.reconcile();
    assert_eq!((ignored.exists(), found.read()), (false, before.clone()));
    assert_eq!([&made, &paused].map(|it| it.at("/data/value")), ["1", "1"]);

    case.kubectl(&["annotate", "configmap", "paused", "kustomize.toolkit.fluxcd.io/reconcile-"]);
    paused.wait_for("/data/value", "2");
    made.delete();
    made.wait_for("/data/value", "2");
    app.uninstall();
    assert_eq!((made.exists(), found.read()), (false, before));
}

#[test]
fn force_makes_an_immutable_object_anew_but_never_one_that_holds_data() {
    let fixed = |value, more: &str| config_map_with("fixed", value, more) + "immutable: true\n";
    let fleet = Fleet::new(&[("app/fixed.yaml", &fixed("1", "")), ("app/claim.yaml", CLAIM)]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    let (app, claim) = (fleet.install("app", json!({})), case.object("PersistentVolumeClaim", "data").uid());
    fleet.push(&[("app/fixed.yaml", &fixed("2", ""))]);
    app.wait_condition("Ready", false, &["ReconciliationFailed", "immutable"]);
    fleet.ship(&app, &[("app/fixed.yaml", &fixed("2", &directive("force", "enabled")))]);
    assert_eq!(case.object("ConfigMap", "fixed").at("/data/value"), "2");

    app.upgrade(json!({"force": true}));
    fleet.push(&[("app/claim.yaml", &CLAIM.replace("ReadWriteOnce", "ReadWriteMany"))]);
    app.wait_condition("Ready", false, &["PersistentVolumeClaim", "immutable"]);
    let live = case.object("PersistentVolumeClaim", "data").at("/metadata");
    assert_eq!([&live["uid"], &live["deletionTimestamp"]], [&claim, &Json::Null]);
}

#[test]
fn two_kustomizations_with_one_object_do_not_fight() {
    let fleet = Fleet::new(&[
        ("a/it.yaml", &config_map("it", "a")),
        ("b/it.yaml", &(config_map("it", "b") + "binaryData: {b: YQ==}")),
    ]);
    let (_operator, shared) = (fleet.case.flux().start(), fleet.case.object("ConfigMap", "it"));
    let [a, _] = ["a", "b"].map(|name| fleet.install(name, json!({})));
    let version = shared.at("/metadata/resourceVersion");
    fleet.ship(&a, &[]);
    assert_eq!([shared.at("/data/value"), shared.at("/metadata/resourceVersion")], [json!("b"), version]);
    a.reconcile();
    assert_eq!(shared.at("/data/value"), "a");
}

#[test]
fn a_kustomization_can_add_fields_to_an_object_of_a_helm_release() {
    let site = Site::new(&[SETTINGS]);
    let (case, _operator) = (&site.case, site.case.flux().start());
    let release = site.install("web", json!({"driftDetection": {"mode": "enabled"}}));
    let web = crate::harness::servers::Web::start();
    let git = web.git("fleet");
    git.commit(&[("settings.yaml", &config_map("web-settings", "added"))]);
    case.source("GitRepository", "repo", json!({"url": git.url}));
    let app = case.flux_object("v1", "Kustomization", "app");
    let source = json!({"kind": "GitRepository", "name": "repo"});
    app.create(
        json!({"spec": {"interval": "1h", "prune": false, "sourceRef": source, "targetNamespace": case.namespace}}),
    );
    app.wait_ready();
    release.reconcile();
    assert_eq!(case.object("ConfigMap", "web-settings").at("/data"), json!({"greeting": "hello", "value": "added"}));
}
