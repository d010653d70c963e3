//! A HelmRelease's overrides where policies cannot be read.

use serde_json::json;

use super::Site;
use crate::harness::{source_spec, use_policy_cluster};
use crate::templates::SERVER;
use crate::unread_policies::{REFUSAL, rules_for};

#[test]
fn an_override_that_gives_privilege_is_refused() {
    use_policy_cluster();
    let site = Site::new(&[SERVER]);
    let token = site.case.account(rules_for(&site.case, &["source.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"]));
    let _operator = site.case.flux().token(&token).start();
    let chart = json!({"spec": {"chart": "app", "sourceRef": {"kind": "HelmRepository", "name": "repo"}}});
    let annotations = json!({"opwright.dev/pod-overrides": "priorityClassName: system-cluster-critical"});

    let release = site.case.flux_object("v2", "HelmRelease", "web");
    release.create(json!({"metadata": {"annotations": annotations}, "spec": source_spec(json!({"chart": chart}))}));

    release.wait_condition("Ready", false, &["priorityClassName", REFUSAL]);
    assert!(!site.case.object("Deployment", "web-server").exists());
}
