//! A policy's status counts the pods that break it.

use opwright_manifest::items;
use serde_json::{Value as Json, json};

use super::{account_with, create_policy, greedy, no_cpu, pod, wait_reason};
use crate::flux_release::Site;
use crate::harness::{
    Case, Object, Operator, assert_mentions, text, use_admission_cluster, use_policy_cluster, wait_until,
};
use crate::templates::{POD_TASKS, SERVER};

#[track_caller]
fn wait_named(policy: &Object, names: &[&str]) -> Json {
    let found = policy.wait(&format!("to name {names:?}"), |policy| {
        let violations = &policy["status"]["violations"];
        violations["count"] == names.len() && items(&violations["pods"]).iter().map(|pod| &pod["name"]).eq(names)
    });
    found["status"]["violations"]["pods"].clone()
}

fn pod_requests(operator: &Operator) -> Vec<String> {
    operator.proxy.requests().into_iter().map(|request| request.path).filter(|path| path.contains("/pods")).collect()
}

#[test]
fn the_pods_that_break_a_policy_are_named_whoever_made_them() {
    let _turn = use_admission_cluster();
    let case = Case::new(&[SERVER]);
    let customer = case.neighbour();
    let mut whole = pod(json!({"requests": {"cpu": 0}}));
    whole["spec"]["resources"] = json!({"requests": {"cpu": "200m"}});
    case.object("Pod", "whole").create(whole);
    case.object("Pod", "stranger").create(greedy());
    customer.object("Pod", "customer").create(greedy());
    let operator = case.start_ticking();
    case.install("web", json!({}));
    assert_eq!(pod_requests(&operator), [""; 0]);

    let policy = create_policy("platform", no_cpu(&case, "ManagedPods"));

    let named = wait_named(&policy, &["stranger", "whole"]);
    assert_mentions(&named.to_string(), &["container main", "is 100m", "request of the pod", "is 200m"]);
    assert_eq!(wait_reason(&policy, "Compliant", "Violations")["status"], "False");
    operator.assert_idle();
    assert!(pod_requests(&operator).iter().all(|path| path.contains(&case.namespace)));
    let checked = case.opwright(&["check", "--cluster"]);
    assert_mentions(&checked.stdout, &["/stranger is 100m, but WorkloadPolicy platform", "/whole is 200m"]);
    assert!(!checked.stdout.contains("/customer is"), "{}", checked.stdout);

    policy.patch(json!({"spec": {"namespaceSelector": {"matchLabels": {"tier": case.namespace}}}}));
    customer.object("Namespace", &customer.namespace).patch(json!({"metadata": {"labels": {"tier": case.namespace}}}));
    wait_named(&policy, &["stranger", "whole", "customer"]);
    // So many namespaces share one watch, which must take up a namespace that comes to be governed.
    let many = Vec::from_iter((0..20).map(|index| format!("absent-{index}")));
    create_policy("wide", json!({"namespaces": many, "require": {"limits": ["memory"]}}));
    policy.patch(json!({"spec": {"namespaces": null}}));
    wait_named(&policy, &["customer"]);
    assert!(pod_requests(&operator).iter().any(|path| path.starts_with("/api/v1/pods")));
    case.object("Namespace", &case.namespace).patch(json!({"metadata": {"labels": {"tier": case.namespace}}}));
    wait_named(&policy, &["stranger", "whole", "customer"]);
    for (case, name) in [(&case, "stranger"), (&case, "whole"), (&customer, "customer")] {
        case.object("Pod", name).delete();
    }
    assert_eq!(wait_reason(&policy, "Compliant", "NoViolations")["status"], "True");
}

#[test]
fn an_operator_without_the_rights_says_so_and_gives_way_to_one_that_has_them() {
    let _turn = use_admission_cluster();
    let (case, other) = (Case::new(&[SERVER]), Case::new(&[SERVER]));
    case.object("Pod", "stranger").create(greedy());
    let policy = create_policy("platform", no_cpu(&case, "AllPods"));
    let _blind = case.operator().token(&account_with(&case, &["secrets", "events"])).start();

    let unknown = wait_reason(&policy, "Compliant", "CannotTell");
    assert_eq!((&unknown["status"], policy.at("/status/violations")), (&json!("Unknown"), Json::Null));
    assert_mentions(text(&unknown["message"]), &["cannot list resource \"pods\""]);
    assert_mentions(text(&wait_reason(&policy, "Admission", "Forbidden")["message"]), &["--admission-policies"]);

    let _sighted = other.start();
    wait_reason(&policy, "Admission", "Installed");
    wait_named(&policy, &["stranger"]);
    // The first operator writes again for this, and leaves the other's findings as they are.
    case.install("web", json!({}));
    let status = policy.wait_for("/status/operators/0/resources", 1)["status"].to_string();
    assert!(!status.contains("Unknown"), "{status}");
}

#[test]
fn a_suspended_releases_pods_are_counted_and_left_as_they_are() {
    let _turn = use_admission_cluster();
    let site = Site::new(&[SERVER]);
    let case = &site.case;
    let source = json!({"kind": "GitRepository", "name": "absent"});
    let spec = json!({"suspend": true, "interval": "1h", "prune": false, "sourceRef": source});
    let kustomization = case.flux_object("v1", "Kustomization", "taken-over");
    kustomization.create(json!({"spec": spec}));
    let entry = json!({"id": format!("{}_theirs_apps_Deployment", case.namespace), "v": "v1"});
    kustomization.patch_subresource("status", json!({"status": {"inventory": {"entries": [entry]}}}));
    let _operator = case.flux().start();
    let release = site.install("web", json!({}));
    release.set(json!({"suspend": true}));
    release.wait_for("/status/observedGeneration", 2);
    wait_until("the pod to exist", || case.list("Pod", "app=web").len() == 1);

    let policy = create_policy("platform", json!({"namespaces": [case.namespace], "set": {"labels": {"a": "b"}}}));

    let named = wait_named(&policy, &[text(&case.list("Pod", "app=web")[0]["metadata"]["name"])]);
    assert_mentions(text(&named[0]["message"]), &[&format!("Deployment {}/web-server", case.namespace)]);
    policy.wait_for("/status/operators/1/workloads", 1);
    assert_eq!(policy.at("/status/operators/0/workloads"), 1);
    assert_eq!(case.object("Deployment", "web-server").at("/metadata/generation"), 1);
}

#[test]
fn a_paused_roles_workloads_are_counted() {
    use_policy_cluster();
    let case = Case::with_role(POD_TASKS, "");
    let _operator = case.ansible().start();
    let app = case.install("web", json!({}));
    app.annotate("opwright.dev/paused", "true");
    app.wait_condition("Paused", true, &[]);

    let policy = create_policy(&case.namespace, no_cpu(&case, "ManagedPods"));

    policy.wait_for("/status/operators/0/workloads", 1);
    policy.delete();
}
