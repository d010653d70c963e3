//! Stages, health checks and dependencies.

use serde_json::json;

use super::{Fleet, config_map, inventory};
use crate::harness::{Case, control_plane, wait_until};

const JOB: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 0
  template: {spec: {schedulerName: nobody, restartPolicy: Never, containers: [{name: main, image: example.com/job}]}}
";

fn end_job(case: &Case, phase: &str) {
    let name = crate::harness::eventually("the Job's pod", || {
        let pods = case.list("Pod", "job-name=job");
        let pending = pods.iter().find(|pod| pod["status"]["phase"] == "Pending");
        pending.map(|pod| crate::harness::text(&pod["metadata"]["name"]).to_owned()).ok_or("none".into())
    });
    case.object("Pod", &name).enter_phase(phase);
}

#[test]
fn a_kind_and_a_namespace_come_before_the_objects_that_need_them() {
    let fleet = Fleet::new(&[]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    let (group, home) = (&case.group, format!("{}-new", case.namespace));
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("zones.{group}")},
        "spec": {
            "group": group, "scope": "Cluster", "names": {"kind": "Zone", "plural": "zones"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    let zone = json!({"apiVersion": format!("{group}/v1"), "kind": "Zone", "metadata": {"name": "zone"}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home}});
    let all = [config_map("settings", ""), zone.to_string(), crd.to_string(), namespace.to_string()].join("\n---\n");
    let app = fleet.create("app", json!({"targetNamespace": home}));
    fleet.ship(&app, &[("app/all.yaml", &all)]);
    assert_eq!(inventory(&app), [format!("zones.{group}"), home, "settings".into(), "zone".into()]);
    // Kustomize gives it a namespace, as it does not know the kind.
    assert_eq!(app.at("/status/inventory/entries/3/id"), format!("_zone_{group}_Zone"));
    let failures = case.list("Event", "").into_iter().filter(|event| event["reason"] == "ReconciliationFailed");
    assert_eq!(failures.collect::<Vec<_>>(), [json!(null); 0]);
    app.uninstall();
    case.definition("Zone").wait_gone();
}

#[test]
fn a_version_that_is_no_longer_served_is_named_at_the_first_attempt() {
    let fleet = Fleet::new(&[]);
    let (case, group) = (&fleet.case, &fleet.case.group);
    let versions = |has_beta: bool| {
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let version = |name, served| json!({"name": name, "served": served, "storage": name == "v1", "schema": schema});
        json!([version("v1", true), version("v1beta1", has_beta)])
    };
    let names = json!({"kind": "Zone", "plural": "zones"});
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": versions(true)});
    let crd = case.definition("Zone").create(json!({"spec": spec}));
    let is_served = || control_plane().api().find(&format!("/apis/{group}/v1beta1/zones")).is_ok_and(|it| it.is_some());
    wait_until("the old version to be served", is_served);
    let (_operator, app) = (case.flux().start(), fleet.create("app", json!({})));
    fleet.ship(&app, &[("app/a.yaml", &config_map("a", ""))]);

    crd.patch(json!({"spec": {"versions": versions(false)}}));
    // Discovery follows a moment after the API itself.
    let is_listed = || case.kubectl(&["api-versions"]).contains(&format!("{group}/v1beta1"));
    wait_until("the old version to go", || !is_served() && !is_listed());
    let zone = json!({"apiVersion": format!("{group}/v1beta1"), "kind": "Zone", "metadata": {"name": "zone"}});
    fleet.push(&[("app/a.yaml", &zone.to_string())]);
    app.wait_condition("Ready", false, &[&format!("Zone in {group}/v1beta1; it has the kind in {group}/v1,")]);
    let events = json!(case.list("Event", "")).to_string();
    assert!(!events.contains("status 404") && !events.contains("the requested resource"), "{events}");
    assert!(case.object("ConfigMap", "a").exists());
}

#[test]
fn a_job_is_awaited_and_one_that_has_expired_runs_again_only_at_the_next_interval() {
    let fleet = Fleet::new(&[("app/job.yaml", JOB)]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    let (app, job) = (fleet.create("app", json!({"wait": true})), case.object("Job", "job"));
    app.wait_condition("Reconciling", true, &["Running health checks", "Job/"]);
    assert_eq!(["Ready", "Healthy"].map(|kind| app.condition(kind)["status"].take()), ["Unknown"; 2]);
    end_job(case, "Succeeded");
    app.wait_condition("Healthy", true, &["Health check passed"]);
    job.wait_gone();
    fleet.ship(&app, &[]);
    assert!(!job.exists());

    app.reconcile();
    end_job(case, "Failed");
    app.wait_condition("Ready", false, &["HealthCheckFailed", "Job/"]);
    assert_eq!(app.at("/status/history/0/lastReconciledStatus"), "HealthCheckFailed");
}

#[test]
fn a_health_check_follows_an_object_of_others_and_fails_when_its_time_is_up() {
    let fleet = Fleet::new(&[("app/a.yaml", &config_map("a", ""))]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    let (api_version, kind) = ("v1", "ConfigMap");
    let app = fleet.create("app", json!({
        "timeout": "30s",
        "healthChecks": [{"apiVersion": api_version, "kind": kind, "name": "gate", "namespace": case.namespace}],
        "healthCheckExprs": [
            {"apiVersion": api_version, "kind": kind, "failed": "data.state == 'broken'", "current": "data.state == 'open'"},
        ],
    }));
    app.wait_condition("Reconciling", true, &["gate: does not exist"]);
    let gate = case.object(kind, "gate").create(json!({"data": {"state": "broken"}}));
    app.wait_condition("Healthy", false, &["`failed` holds"]);
    gate.patch(json!({"data": {"state": "shut"}}));
    app.wait_condition("Ready", false, &["HealthCheckFailed", "after 30s", "`current` does not hold"]);
    assert!(app.at("/status/lastAppliedRevision").is_null());
    gate.patch(json!({"data": {"state": "open"}}));
    app.wait_ready();
}

#[test]
fn a_dependency_of_the_same_source_must_have_applied_the_same_revision() {
    let fleet = Fleet::new(&[("base/a.yaml", &config_map("a", "1")), ("app/b.yaml", &config_map("b", "1"))]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    let app = fleet.create("app", json!({"dependsOn": [{"name": "base"}]}));
    app.wait_condition("Ready", false, &["DependencyNotReady", "base' does not exist"]);
    let base = fleet.install("base", json!({}));
    app.wait_ready();

    // A suspended one is ready, but stays behind.
    base.set(json!({"suspend": true}));
    base.reconcile();
    base.patch_subresource("status", json!({"status": {"observedGeneration": 2}}));
    let revision = fleet.push(&[("app/b.yaml", &config_map("b", "2"))]);
    app.wait_condition("Ready", false, &["base' revision is not up to date"]);
    assert_eq!(case.object("ConfigMap", "b").at("/data/value"), "1");
    base.set(json!({"suspend": false}));
    app.wait_condition("Ready", true, &[&revision]);

    base.set(json!({"dependsOn": [{"name": "app"}]}));
    fleet.push(&[]);
    app.wait_condition("Ready", false, &["dependency cycle"]);
}
