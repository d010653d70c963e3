//! Flux's Kustomization, with sources made by real Git.

mod building;
mod decryption;
mod directives;
mod pruning;
mod rivals;
mod waiting;

use opwright_manifest::items;
use serde_json::{Value as Json, json};

use crate::harness::servers::{GitRepository, Web};
use crate::harness::{Case, Resource, assert_mentions, eventually, source_spec, text};

/// A namespace with the GitRepository `repo`.
pub struct Fleet {
    pub case: Case,
    pub git: GitRepository,
    web: Web,
}

impl Fleet {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let web = Web::start();
        let fleet = Self { case: Case::new(&[]), git: web.git("fleet"), web };
        fleet.git.commit(files);
        fleet.case.source("GitRepository", "repo", json!({"url": fleet.git.url}));
        fleet
    }

    /// Commits the files, has the source fetched, and returns its revision.
    fn push(&self, files: &[(&str, &str)]) -> String {
        let revision = format!("master@sha1:{}", self.git.commit(files));
        self.case.flux_object("v1", "GitRepository", "repo").annotate("reconcile.fluxcd.io/requestedAt", &*revision);
        revision
    }

    /// As [`Self::push`], and waits until the Kustomization has applied that.
    #[track_caller]
    fn ship(&self, kustomization: &Resource, files: &[(&str, &str)]) {
        kustomization.wait_condition("Ready", true, &[&self.push(files)]);
    }

    /// By default it prunes, and puts the folder of its name into this namespace.
    #[track_caller]
    fn create(&self, name: &str, more: Json) -> Resource {
        let source = json!({"kind": "GitRepository", "name": "repo"});
        let mut spec =
            json!({"sourceRef": source, "path": name, "prune": true, "targetNamespace": self.case.namespace});
        opwright_manifest::PatchType::Merge.apply(&mut spec, &more).unwrap();
        let kustomization = self.case.flux_object("v1", "Kustomization", name);
        kustomization.create(json!({"spec": source_spec(spec)}));
        kustomization
    }

    #[track_caller]
    fn install(&self, name: &str, more: Json) -> Resource {
        let kustomization = self.create(name, more);
        kustomization.wait_ready();
        kustomization
    }

    #[track_caller]
    fn wait_event(&self, part: &str) {
        eventually(&format!("an Event that mentions {part:?}"), || {
            let events: Vec<_> = self.case.list("Event", "").iter().map(|it| text(&it["message"]).to_owned()).collect();
            events.iter().any(|message| message.contains(part)).then_some(()).ok_or(format!("{events:?}"))
        });
    }
}

/// `more` goes into the metadata.
fn config_map_with(name: &str, value: &str, more: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, {more}}}\ndata: {{value: '{value}'}}\n")
}

fn config_map(name: &str, value: &str) -> String {
    config_map_with(name, value, "")
}

fn directive(name: &str, value: &str) -> String {
    format!("annotations: {{kustomize.toolkit.fluxcd.io/{name}: {value}}}")
}

/// The names in the inventory.
fn inventory(kustomization: &Resource) -> Vec<String> {
    let entries = kustomization.at("/status/inventory/entries");
    items(&entries).iter().map(|entry| text(&entry["id"]).split('_').nth(1).unwrap().to_owned()).collect()
}

const SERVER: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: server}
spec:
  selector: {matchLabels: {app: server}}
  template:
    metadata: {labels: {app: server}}
    spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: example.com/server:1}]}
";

const CLAIM: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";

#[test]
fn a_kustomization_is_applied_follows_its_source_and_takes_its_objects_along() {
    let fleet = Fleet::new(&[("app/settings.yaml", &config_map("settings", "1")), ("app/deep/server.yml", SERVER)]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    let app = fleet.install("app", json!({}));
    let (settings, namespace) = (case.object("ConfigMap", "settings"), &case.namespace);
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "app", "kustomize.toolkit.fluxcd.io/namespace": namespace});
    assert_eq!(settings.at("/metadata/labels"), labels);
    assert_eq!(settings.at("/metadata/managedFields/0/manager"), "kustomize-controller");
    let entries = json!([
        {"id": format!("{namespace}_settings__ConfigMap"), "v": "v1"},
        {"id": format!("{namespace}_server_apps_Deployment"), "v": "v1"},
    ]);
    assert_eq!(app.at("/status/inventory/entries"), entries);
    fleet.wait_event(&format!("ConfigMap/{namespace}/settings created\nDeployment/{namespace}/server created"));

    let revision = fleet.push(&[("app/settings.yaml", &config_map("settings", "2"))]);
    app.wait_condition("Ready", true, &["ReconciliationSucceeded", &format!("Applied revision: {revision}")]);
    assert_eq!(settings.at("/data/value"), "2");
    let annotations = json!({"kustomize.toolkit.fluxcd.io/revision": revision, "kustomize.toolkit.fluxcd.io/commit_status": "update"});
    crate::harness::wait_until("an Event for the commit's status", || {
        case.list("Event", "").iter().any(|event| event["metadata"]["annotations"] == annotations)
    });
    let status = app.at("/status");
    assert_eq!([&status["lastAppliedRevision"], &status["history"][0]["metadata"]["revision"]], [&revision; 2]);
    assert_eq!((items(&status["history"]).len(), items(&status["conditions"]).len()), (2, 1));

    app.uninstall();
    assert!(!settings.exists() && !case.object("Deployment", "server").exists());
}

#[test]
fn drift_is_repaired_at_once_unless_a_rule_ignores_it_or_the_kustomization_is_suspended() {
    let fleet = Fleet::new(&[("app/all.yaml", &[config_map("a", "1"), config_map("b", "1")].join("---\n"))]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    let (app, [a, b]) = (fleet.install("app", json!({})), ["a", "b"].map(|name| case.object("ConfigMap", name)));
    a.patch(json!({"data": {"value": "by hand"}}));
    a.wait_for("/data/value", "1");
    let uid = b.uid();
    b.delete();
    b.wait_replaced(&uid);

    app.upgrade(json!({"ignore": [{"paths": ["/data/value"], "target": {"name": "a"}}]}));
    [&a, &b].iter().for_each(|it| it.patch(json!({"data": {"value": "by hand"}})));
    b.wait_for("/data/value", "1");
    app.reconcile();
    assert_eq!(a.at("/data/value"), "by hand");

    app.set(json!({"suspend": true}));
    app.reconcile();
    b.patch(json!({"data": {"value": "by hand"}}));
    app.reconcile();
    assert_eq!(b.at("/data/value"), "by hand");
    app.upgrade(json!({"suspend": false}));
    assert_eq!(b.at("/data/value"), "1");
}

#[test]
fn an_idle_kustomization_sends_nothing_and_a_restart_writes_nothing() {
    let fleet = Fleet::new(&[("app/settings.yaml", &config_map("settings", "${value}"))]);
    let case = &fleet.case;
    case.object("ConfigMap", "variables").create(json!({"data": {"value": "x"}}));
    let operator = case.flux().start();
    fleet.install(
        "app",
        json!({
            "interval": "100ms",
            "postBuild": {"substituteFrom": [{"kind": "ConfigMap", "name": "variables"}]},
            "healthChecks": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "variables"}],
            "healthCheckExprs": [{"apiVersion": "v1", "kind": "ConfigMap", "current": "has(data.value)"}],
        }),
    );
    operator.assert_idle();
    drop(operator);
    case.flux().start().assert_never_wrote();
}

#[test]
fn drift_while_the_operator_was_down_is_repaired_from_the_stored_artifact() {
    let fleet = Fleet::new(&[("app/settings.yaml", &config_map("settings", "1"))]);
    let (operator, settings) = (fleet.case.flux().start(), fleet.case.object("ConfigMap", "settings"));
    let app = fleet.install("app", json!({}));
    fleet.case.flux_object("v1", "GitRepository", "repo").wait_ready();
    drop((operator, fleet.web));
    settings.patch(json!({"data": {"value": "by hand"}}));
    let _operator = fleet.case.flux().start();
    settings.wait_for("/data/value", "1");
    app.wait_ready();
}

#[test]
fn a_service_account_bounds_what_it_may_apply_and_a_lost_one_does_not_block_its_deletion() {
    let fleet = Fleet::new(&[("app/settings.yaml", &config_map("settings", "1"))]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    case.account(json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]));
    let account = format!("{}-operator", case.namespace);
    let app = fleet.install("app", json!({"serviceAccountName": account}));
    fleet.push(&[("app/server.yaml", SERVER)]);
    let refusal = app.wait_condition("Ready", false, &["ReconciliationFailed"]);
    assert_mentions(text(&refusal["message"]), &["forbidden", &account]);
    assert!(!case.object("Deployment", "server").exists());

    case.object("ServiceAccount", &account).delete();
    app.uninstall();
    assert!(case.object("ConfigMap", "settings").exists());
}

#[test]
fn pod_overrides_reach_its_workloads() {
    let fleet = Fleet::new(&[("app/server.yaml", SERVER)]);
    let _operator = fleet.case.flux().start();
    let (app, server) = (fleet.install("app", json!({})), fleet.case.object("Deployment", "server"));
    app.annotate("opwright.dev/pod-overrides", "{nodeSelector: {disk: fast}}");
    server.wait_for("/spec/template/spec/nodeSelector/disk", "fast");
    app.annotate("opwright.dev/pod-overrides", Json::Null);
    server.wait_for("/spec/template/spec/nodeSelector", Json::Null);
}

#[test]
fn what_is_not_supported_or_not_allowed_is_stalled() {
    let fleet = Fleet::new(&[("app/settings.yaml", &config_map("settings", "1"))]);
    let _operator = fleet.case.flux().args(&["--no-cross-namespace-refs"]).start();
    for (name, more, said) in [
        ("remote", json!({"kubeConfig": {"secretRef": {"name": "x"}}}), "Unsupported: spec.kubeConfig"),
        ("bucket", json!({"sourceRef": {"kind": "Bucket"}}), "Unsupported: spec.sourceRef.kind"),
        ("generated", json!({"sourceRef": {"kind": "ExternalArtifact"}}), "Unsupported: spec.sourceRef.kind"),
        ("foreign", json!({"sourceRef": {"namespace": "default"}}), "AccessDenied"),
        ("cel", json!({"healthCheckExprs": [{"apiVersion": "v1", "current": "1 +"}]}), "InvalidCELExpression"),
    ] {
        fleet.create(name, more).wait_condition("Stalled", true, &[said]);
    }
    let lost = fleet.create("lost", json!({"sourceRef": {"name": "later"}, "path": "app"}));
    lost.wait_condition("Ready", false, &["ArtifactFailed", "not found"]);
    fleet.case.source("GitRepository", "later", json!({"url": fleet.git.url}));
    lost.wait_ready();
}
