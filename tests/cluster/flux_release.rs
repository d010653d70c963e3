//! HelmRelease, with charts from an index made by real Helm.

mod diff;
mod drift;
mod events;
mod failures;
mod feature_gates;
mod history;
mod inputs;
mod masking;
mod offline;
mod status;
mod takeover;
mod unread_policies;

use opwright_manifest::items;
use serde_json::{Value as Json, json};

use crate::harness::servers::Web;
use crate::harness::{Case, Resource, assert_mentions, source_spec, text};
use crate::templates::{CLUSTER_ROLE, EXTRA, PASSWORD, SERVER, SETTINGS, held_hook, instant_hook};

/// A namespace with the HelmRepository `repo`, which has the chart `app`.
pub struct Site {
    pub case: Case,
    web: Web,
}

impl Site {
    pub fn new(templates: &[&str]) -> Self {
        let site = Self { case: Case::new(&[]), web: Web::start() };
        site.publish("app", "1.0.0", templates, &[]);
        site.case.source("HelmRepository", "repo", json!({"url": site.web.url}));
        site
    }

    fn publish(&self, name: &str, version: &str, templates: &[&str], more: &[(&str, &str)]) {
        let paths: Vec<_> = (0..templates.len()).map(|index| format!("templates/{index}.yaml")).collect();
        let mut files: Vec<_> = paths.iter().map(String::as_str).zip(templates.iter().copied()).collect();
        files.push(("values.yaml", "greeting: hello\n"));
        self.web.publish(name, version, &[&files, more].concat());
    }

    fn refresh(&self) {
        self.case.flux_object("v1", "HelmRepository", "repo").reconcile();
    }

    #[track_caller]
    fn create(&self, name: &str, mut spec: Json) -> Resource {
        spec["chart"] = json!({"spec": {"chart": "app", "sourceRef": {"kind": "HelmRepository", "name": "repo"}}});
        let release = self.case.flux_object("v2", "HelmRelease", name);
        release.create(json!({"spec": source_spec(spec)}));
        release
    }

    #[track_caller]
    pub fn install(&self, name: &str, spec: Json) -> Resource {
        let release = self.create(name, spec);
        release.wait_ready();
        release
    }

    fn greeting(&self) -> Json {
        self.case.object("ConfigMap", "web-settings").at("/data/greeting")
    }
}

/// Asks as `flux reconcile --force` or `--reset` does.
fn request(release: &Resource, what: &str) {
    let token = release.at("/metadata/resourceVersion");
    let annotations = json!({"reconcile.fluxcd.io/requestedAt": token, format!("reconcile.fluxcd.io/{what}At"): token});
    release.patch(json!({"metadata": {"annotations": annotations}}));
}

#[test]
fn a_release_is_installed_follows_its_chart_settles_and_is_uninstalled() {
    let site = Site::new(&[SETTINGS, SERVER, PASSWORD, CLUSTER_ROLE]);
    let (case, operator) = (&site.case, site.case.flux().start());
    let release = site.install("web", json!({"interval": "100ms"}));
    let namespace = &case.namespace;
    release.wait_condition(
        "Released",
        true,
        &["InstallSucceeded", &format!("{namespace}/web.v1 with chart app@1.0.0")],
    );
    let server = case.object("Deployment", "web-server").read();
    assert_eq!(server["status"]["readyReplicas"], 1, "Ready waits for the pods");
    assert_eq!(server["metadata"]["labels"]["helm.toolkit.fluxcd.io/name"], "web");
    let inventory = release.at("/status/inventory/entries").to_string();
    assert_mentions(&inventory, &[&format!("{namespace}_web-server_apps_Deployment")]);

    site.publish("app", "1.1.0", &[SETTINGS, PASSWORD, CLUSTER_ROLE], &[]);
    site.refresh();
    release.wait_condition("Ready", true, &["UpgradeSucceeded", "app@1.1.0"]);
    case.object("Deployment", "web-server").wait_gone();
    let history = release.at("/status/history");
    assert_eq!(json!([history[0]["version"], history[1]["status"]]), json!([2, "superseded"]));
    assert_eq!(case.helm_json(&["list"])[0]["chart"], "app-1.1.0");
    operator.assert_idle();

    drop(operator);
    let operator = case.flux().start();
    operator.wait_passes(15);
    assert_eq!(operator.proxy.writes(), []);
    request(&release, "force");
    release.wait_history(&["1 superseded", "2 superseded", "3 deployed"]);

    release.uninstall();
    assert!(release.history().is_empty() && !case.object("ClusterRole", namespace).exists());
    case.flux_object("v1", "HelmChart", &format!("{namespace}-web")).wait_gone();
}

#[test]
fn conditions_are_in_fluxs_order() {
    let site = Site::new(&[SETTINGS]);
    let _operator = site.case.flux().start();
    let kinds = |of: &Resource| {
        Vec::from_iter(items(&of.at("/status/conditions")).iter().map(|it| text(&it["type"]).to_owned()))
    };
    let release = site.install("web", json!({"driftDetection": {"mode": "warn"}}));
    assert_eq!(kinds(&release), ["Ready", "Drifted", "Released"]);
    release.set(json!({"kubeConfig": {"secretRef": {"name": "remote"}}}));
    release.wait_condition("Stalled", true, &[]);
    assert_eq!(kinds(&release), ["Stalled", "Ready", "Drifted", "Released"]);

    let repo = site.case.flux_object("v1", "HelmRepository", "repo");
    repo.set(json!({"url": format!("{}/none", site.web.url)}));
    repo.wait_condition("FetchFailed", true, &[]);
    assert_eq!(kinds(&repo), ["Reconciling", "Ready", "FetchFailed", "ArtifactInStorage"]);
}

#[test]
fn a_suspended_release_is_neither_changed_nor_uninstalled() {
    let site = Site::new(&[SETTINGS]);
    let _operator = site.case.flux().start();
    let release = site.install("web", json!({}));

    release.set(json!({"suspend": true, "values": {"greeting": "hi"}}));
    release.uninstall();

    assert_eq!((site.greeting(), release.history()), (json!("hello"), vec!["1 deployed".to_owned()]));
    assert_eq!(site.case.object("ConfigMap", "web-settings").at("/metadata/ownerReferences"), Json::Null);
    site.install("web", json!({"values": {"greeting": "hi"}}));
    assert_eq!(release.history(), ["1 superseded", "2 deployed"]);
}

#[test]
fn another_name_namespace_or_chart_makes_another_release() {
    let site = Site::new(&[SETTINGS]);
    let (case, _operator) = (&site.case, site.case.flux().start());
    let release = site.install("web", json!({}));
    let target = format!("{}-target", case.namespace);

    release.upgrade(json!({"targetNamespace": target, "install": {"createNamespace": true}}));
    let moved = crate::harness::Object::built_in("ConfigMap", &target, &format!("{target}-web-settings"));
    assert!(moved.exists() && !case.object("ConfigMap", "web-settings").exists());
    let listed = case.helm_json(&["list"]);
    assert_eq!(json!([listed[0]["namespace"], listed[1]]), json!([target, null]), "the record stays at home");
    assert_mentions(&case.opwright(&["status", "helmrelease/web"]).success(), &[&format!("{target}-web-settings")]);

    let uid = moved.uid();
    site.publish("other", "1.0.0", &[SETTINGS], &[]);
    site.refresh();
    release.set(json!({"chart": {"spec": {"chart": "other"}}}));
    release.wait_condition("Ready", true, &["InstallSucceeded", ".v1 with chart other@"]);
    assert_ne!(moved.uid(), uid);

    let rival = site.create("rival", json!({"releaseName": format!("{target}-web")}));
    rival.wait_condition("Ready", false, &["belongs to the HelmRelease"]);
    rival.uninstall();
    assert!(moved.exists());
}

#[test]
fn hooks_run_after_the_wait_and_tests_once_for_each_revision() {
    let tests = [held_hook("probe", "test", ""), held_hook("skipped", "test", "")];
    let site =
        Site::new(&[SETTINGS, EXTRA, &instant_hook("after", "post-install,post-upgrade", ""), &tests[0], &tests[1]]);
    let (case, operator) = (&site.case, site.case.flux().start());
    let test = json!({"enable": true, "filters": [{"name": "web-skipped", "exclude": true}]});
    let release = site.create("web", json!({"interval": "100ms", "test": test, "upgrade": {"disableHooks": true}}));
    let probe = case.object("Pod", "web-probe");

    probe.wait_exists();
    assert_ne!(release.condition("Ready")["status"], "True");
    probe.enter_phase("Succeeded");
    release.wait_condition("Ready", true, &["TestSucceeded", "1 test hook completed successfully"]);
    let runs = release.at("/status/history/0/testHooks");
    assert_eq!((runs.as_object().unwrap().len(), text(&runs["web-probe"]["phase"])), (1, "Succeeded"));
    let times = [
        &release.at("/status/history/0/lastDeployed"),
        &runs["web-probe"]["lastStarted"],
        &runs["web-probe"]["lastCompleted"],
    ]
    .map(|time| text(time).to_owned());
    assert!(times.is_sorted(), "{times:?}");
    let recorded = case.helm_json(&["status", "web"]);
    let phases = items(&recorded["hooks"]).iter().map(|hook| (text(&hook["name"]), &hook["last_run"]["phase"]));
    let phases = Json::from_iter(phases.map(|(name, phase)| (name, phase.clone())));
    assert_eq!(phases, json!({"web-after": "Succeeded", "web-probe": "Succeeded", "web-skipped": ""}));
    operator.assert_idle();

    let uid = probe.uid();
    release.set(json!({"values": {"greeting": "hi"}, "test": {"ignoreFailures": true}}));
    probe.wait_replaced(&uid);
    probe.enter_phase("Failed");
    release.wait_condition("TestSuccess", false, &["web-probe"]);
    release.wait_condition("Ready", true, &["UpgradeSucceeded"]);
    assert_eq!((release.at("/status/failures"), release.at("/status/upgradeFailures")), (json!(1), Json::Null));
    assert_eq!(case.object("ConfigMap", "web-after").at("/data/greeting"), "hello");
    release.uninstall();
    assert!(probe.exists(), "as with Helm, only its delete policy removes a hook");
}

#[test]
fn a_release_waits_for_its_dependencies_and_a_cycle_is_named() {
    let site = Site::new(&[SETTINGS]);
    let _operator = site.case.flux().start();
    let on = |name: &str| json!({"dependsOn": [{"name": name}]});
    let (web, namespace) = (site.create("web", on("db")), &site.case.namespace);
    web.wait_condition("Ready", false, &["DependencyNotReady", "does not exist"]);

    let db = site.create("db", on("web"));
    web.wait_condition("Ready", false, &[&format!("cycle: {namespace}/web -> {namespace}/db -> {namespace}/web")]);
    db.upgrade(json!({"dependsOn": null}));
    web.wait_ready();

    web.set(json!({"dependsOn": [{"name": "db", "readyExpr": "dep.metadata.labels.?stage == self.spec.?timeout"}], "timeout": "9s"}));
    web.wait_condition("Ready", false, &["DependencyNotReady"]);
    db.patch(json!({"metadata": {"labels": {"stage": "9s"}}}));
    web.wait_ready();
    // The expression takes the place of every other check, that of the dependency's generation too.
    db.set(json!({"dependsOn": [{"name": "absent"}]}));
    db.wait_condition("Ready", false, &["DependencyNotReady"]);
    web.upgrade(json!({"dependsOn": [{"name": "db", "readyExpr": "has(dep.status.history)"}]}));
    web.set(json!({"dependsOn": [{"name": "db", "readyExpr": "dep.("}]}));
    web.wait_condition("Stalled", true, &["InvalidCELExpression", "dependsOn[0].readyExpr"]);
}

#[test]
fn what_is_not_supported_stalls_before_anything_is_done() {
    let site = Site::new(&[SETTINGS]);
    let _operator = site.case.flux().args(&["--no-cross-namespace-refs"]).start();
    let release = site.create("web", json!({"kubeConfig": {"secretRef": {"name": "remote"}}}));
    release.wait_condition("Stalled", true, &["spec.kubeConfig"]);
    release.set(json!({"kubeConfig": null, "chart": {"spec": {"verify": {"provider": "cosign"}}}}));
    release.wait_condition("Stalled", true, &["spec.chart.spec.verify"]);
    release.set(json!({"chart": {"spec": {"verify": null, "sourceRef": {"namespace": "default"}}}}));
    release.wait_condition("Stalled", true, &["AccessDenied"]);

    assert!(release.history().is_empty());
    release.uninstall();
}

#[test]
fn a_release_has_only_the_rights_of_its_service_account_lookups_included() {
    let peek = r#"{{ if .Values.peek }}{{ $_ := lookup "v1" "Secret" "kube-system" "any" }}{{ end }}"#;
    let site = Site::new(&[SETTINGS, peek]);
    let (case, _operator) = (&site.case, site.case.flux().start());
    let account = case.object("ServiceAccount", "tenant").create(json!({}));
    let release = site.create("web", json!({"serviceAccountName": "tenant"}));
    release.wait_condition("Ready", false, &["forbidden", ":tenant"]);

    let rules = json!([{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["*"]}]);
    case.object("Role", "tenant").create(json!({"rules": rules}));
    case.object("RoleBinding", "tenant").create(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "tenant"},
        "subjects": [{"kind": "ServiceAccount", "name": "tenant"}],
    }));
    release.wait_ready();
    release.set(json!({"values": {"peek": true}}));
    let refusal = release.wait_condition("Released", false, &["UpgradeFailed"]);
    assert_mentions(text(&refusal["message"]), &["forbidden", "kube-system"]);

    account.delete();
    release.uninstall();
    assert_eq!(site.greeting(), "hello", "without the account nothing is uninstalled");
}
