//! Flux's own kustomize-controller keeps the Kustomizations for as long as it runs. Its Deployment and Lease stand in for it.

use serde_json::{Value as Json, json};

use super::{Fleet, SERVER, config_map};
use crate::harness::{Case, Object};

fn deploy_rival(case: &Case) -> Object {
    let mut deployment = opwright_yaml::to_json(SERVER).unwrap();
    deployment["metadata"] = json!({"labels": {"app.kubernetes.io/component": "kustomize-controller"}});
    case.object("Deployment", "kustomize-controller").create(deployment)
}

#[test]
fn kustomizations_are_served_only_while_fluxs_controller_has_no_deployment_with_pods() {
    let fleet = Fleet::new(&[("app/a.yaml", &config_map("a", "1"))]);
    let (case, rival) = (&fleet.case, deploy_rival(&fleet.case));
    let (operator, app) = (case.flux().start(), fleet.create("app", json!({})));
    operator.wait_log("Kustomizations are not served: the Deployment");
    case.flux_object("v1", "GitRepository", "repo").wait_ready();
    assert!(operator.proxy.requests().iter().all(|request| !request.path.contains("/kustomizations")));

    rival.patch(json!({"spec": {"replicas": 0}}));
    app.wait_ready();

    let lease = hold_lease(case, 3600);
    operator.wait_log("Kustomizations are not served: the Lease");
    let before = app.read();
    let revision = fleet.push(&[("app/a.yaml", &config_map("a", "2"))]);
    case.flux_object("v1", "GitRepository", "repo").wait_revision(&revision);
    case.flux_object("v1", "GitRepository", "repo").reconcile();
    assert_eq!((app.read(), case.object("ConfigMap", "a").at("/data/value")), (before, json!("1")));

    lease.patch(json!({"spec": {"holderIdentity": ""}}));
    app.wait_condition("Ready", true, &[&revision]);
}

fn hold_lease(case: &Case, seconds: u32) -> Object {
    let now = format!("{:.6}", jiff::Timestamp::now());
    let spec = json!({"holderIdentity": "rival", "leaseDurationSeconds": seconds, "renewTime": now});
    case.object("Lease", "kustomize-controller-leader-election").create(json!({"spec": spec}))
}

#[test]
fn a_lease_that_nobody_renews_lapses() {
    let fleet = Fleet::new(&[("app/a.yaml", &config_map("a", "1"))]);
    hold_lease(&fleet.case, 2);
    let operator = fleet.case.flux().start();
    fleet.install("app", json!({}));
    operator.wait_log("Kustomizations are not served: the Lease");
}

#[test]
fn the_flag_overrules_what_is_seen() {
    let fleet = Fleet::new(&[("app/a.yaml", &config_map("a", "1"))]);
    let (case, app) = (&fleet.case, fleet.create("app", json!({})));
    let operator = case.flux().args(&["--serve-kustomizations=false"]).start();
    case.flux_object("v1", "GitRepository", "repo").reconcile();
    assert_eq!(app.at("/metadata/finalizers"), Json::Null);
    drop(operator);
    deploy_rival(case);
    let _operator = case.flux().args(&["--serve-kustomizations"]).start();
    app.wait_ready();
}
