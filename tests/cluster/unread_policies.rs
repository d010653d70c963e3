//! Where policies may exist and cannot be read, no override gives privilege.

use serde_json::{Value as Json, json};

use crate::harness::{Case, use_policy_cluster};
use crate::templates::{POD_TASKS, SERVER};

pub const REFUSAL: &str = "WorkloadPolicy objects cannot be read";
const TOLERATIONS: &str = "/spec/template/spec/tolerations";

pub fn rules_for(case: &Case, more: &[&str]) -> Json {
    json!([{"apiGroups": ([&["", "apps", &case.group], more].concat()), "resources": ["*"], "verbs": ["*"]}])
}

fn grant(case: &Case, more: &[&str]) {
    case.object("ClusterRole", &format!("{}-operator", case.namespace)).patch(json!({"rules": rules_for(case, more)}));
}

fn tolerating() -> Json {
    json!({"podOverrides": {"tolerations": [{"operator": "Exists"}]}})
}

#[test]
fn overrides_and_patches_that_give_privilege_wait_for_the_right_and_others_do_not() {
    use_policy_cluster();
    let case = Case::new(&[SERVER]);
    case.watch_with("objects: [{match: {kind: Deployment}, patches: [{from: edits, root: spec.template.spec}]}]");
    let _operator = case.operator().token(&case.account(rules_for(&case, &[]))).start();
    let anywhere = json!({"topologyKey": "zone", "labelSelector": {}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [anywhere]}});

    for (name, field, spec) in [
        ("class", "priorityClassName", json!({"podOverrides": {"priorityClassName": "system-cluster-critical"}})),
        ("taints", "tolerations", tolerating()),
        ("nodes", "nodeSelector", json!({"podOverrides": {"workloads": [{"match": {}, "nodeSelector": {"a": "b"}}]}})),
        ("repels", "affinity", json!({"podOverrides": {"affinity": affinity}})),
        ("pulls", "imagePullSecrets", json!({"podOverrides": {"imagePullSecrets": [{"name": "theirs"}]}})),
        ("patched", "tolerations", json!({"edits": [{"patch": "tolerations: [{operator: Exists}]"}]})),
    ] {
        case.create(name, spec).wait_condition("Ready", false, &[field, REFUSAL]);
        assert!(!case.object("Deployment", &format!("{name}-server")).exists());
    }
    let harmless = json!({"labels": {"team": "a"}, "resources": {"limits": {"memory": "1Gi"}}});
    case.install("plain", json!({"podOverrides": harmless, "edits": [{"patch": "hostname: plain"}]}));

    grant(&case, &["opwright.dev"]);
    ["taints", "patched"].iter().for_each(|name| case.resource("App", name).wait_ready());
}

#[test]
fn what_runs_stays_as_it_is_after_a_restart_without_the_right() {
    use_policy_cluster();
    let (case, label) = (Case::new(&[SERVER]), "/spec/template/metadata/labels/policy");
    let spec = json!({"namespaces": [case.namespace], "set": {"labels": {"policy": "kept"}}});
    case.object("WorkloadPolicy", &case.namespace).create(json!({"spec": spec}));
    let operator = case.start();
    let apps = [case.install("plain", json!({})), case.install("tolerant", tolerating())];
    drop(operator);

    let _operator = case.operator().token(&case.account(rules_for(&case, &[]))).start();

    for app in apps {
        app.wait_condition("Irreconcilable", true, &[REFUSAL]);
        let server = case.object("Deployment", &format!("{}-server", app.name));
        assert_eq!([server.at("/metadata/generation"), server.at(label)], [json!(1), json!("kept")]);
    }
}

#[test]
fn a_right_that_is_withdrawn_while_the_operator_runs_is_noticed() {
    use_policy_cluster();
    let case = Case::new(&[SERVER]);
    let operator = case.operator().token(&case.account(rules_for(&case, &["opwright.dev"]))).start();
    let app = case.install("web", json!({}));

    grant(&case, &[]);
    crate::harness::wait_until("the watch to be refused", || {
        operator.proxy.expire_watches();
        let requests = operator.proxy.requests();
        requests.iter().any(|request| request.path.contains("workloadpolicies") && request.code == Some(403))
    });
    app.set(tolerating());

    app.wait_condition("Irreconcilable", true, &["tolerations", REFUSAL]);
    assert_eq!(case.object("Deployment", "web-server").at(TOLERATIONS), Json::Null);
}

#[test]
fn a_cluster_without_the_kind_needs_no_right_and_is_asked_only_once() {
    let case = Case::new(&[SERVER]);
    let operator = case.operator().token(&case.account(rules_for(&case, &[]))).ticking().start();

    case.install("web", tolerating());

    assert_eq!(case.object("Deployment", "web-server").at(TOLERATIONS), tolerating()["podOverrides"]["tolerations"]);
    let discoveries = || operator.proxy.requests().iter().filter(|request| request.path == "/version").count();
    let before = discoveries();
    operator.wait_passes(10);
    assert_eq!(discoveries(), before);
}

#[test]
fn a_roles_workload_gets_no_privilege_either() {
    use_policy_cluster();
    let case = Case::with_role(POD_TASKS, "");
    let _operator = case.ansible().token(&case.account(rules_for(&case, &[]))).start();

    case.create("web", tolerating()).wait_condition("Failure", true, &["tolerations", REFUSAL]);

    assert!(!case.object("Pod", "web").exists());
}
