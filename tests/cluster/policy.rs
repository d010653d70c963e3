//! WorkloadPolicy, as a file and as an object.

use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use crate::harness::{Case, Object, assert_mentions, text, use_policy_cluster, wait_until};
use crate::templates::{SERVER, SETTINGS};

const RESOURCES: &str = "/spec/template/spec/containers/0/resources";
const LABEL: &str = "/spec/template/metadata/labels/policy";

const AUTOSCALER: &str = r#"
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: "{{ .Release.Name }}"}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "{{ .Release.Name }}-server"}
  maxReplicas: 3
"#;

fn with_limits() -> Json {
    json!({"podOverrides": {"resources": {"limits": {"cpu": 1, "memory": "64Mi"}}}})
}

fn no_cpu_requests(case: &Case) -> String {
    let spec = json!({
        "namespaces": ["kube-system", format!("{}*", case.namespace)],
        "set": {"resources": {"requests": {"cpu": 0}}},
        "require": {"limits": ["memory"]},
        "denyOverrides": ["priorityClassName"],
    });
    let policy = json!({"apiVersion": "opwright.dev/v1alpha1", "kind": "WorkloadPolicy", "metadata": {"name": "platform"}, "spec": spec});
    case.write("policy.yaml", &policy.to_string()).display().to_string()
}

/// A case on the cluster that has the CRD, and the address of a policy named after it.
fn case_with_crd(templates: &[&str]) -> (Case, Object) {
    use_policy_cluster();
    let case = Case::new(templates);
    let policy = case.object("WorkloadPolicy", &case.namespace);
    (case, policy)
}

fn labelling(case: &Case, label: &str) -> Json {
    json!({"spec": {"namespaces": [case.namespace], "set": {"labels": {"policy": label}}}})
}

#[test]
fn a_zero_request_reaches_the_pods_of_the_governed_namespace_alone() {
    let case = Case::new(&[SERVER]);
    let other = case.neighbour();
    let _operator = case.operator().args(&["--policy", &no_cpu_requests(&case)]).start();
    case.install("web", with_limits());
    other.install("web", with_limits());

    let resources_in = |case: &Case| case.list("Pod", "app=web")[0]["spec"]["containers"][0]["resources"].clone();
    let limits = json!({"cpu": "1", "memory": "64Mi"});
    assert_eq!(resources_in(&case), json!({"limits": limits, "requests": {"cpu": "0", "memory": "64Mi"}}));
    assert_eq!(resources_in(&other), json!({"limits": limits, "requests": limits}));
}

#[test]
fn what_a_policy_requires_or_denies_is_refused_before_any_object_exists() {
    let case = Case::new(&[SETTINGS, SERVER]);
    let _operator = case.operator().args(&["--policy", &no_cpu_requests(&case)]).start();
    let app = case.create("web", json!({}));
    app.wait_condition("ReleaseFailed", true, &["WorkloadPolicy platform", "limit for memory", "container main"]);
    app.set(json!({"podOverrides": {"priorityClassName": "high"}}));
    app.wait_condition("ReleaseFailed", true, &["spec.podOverrides.priorityClassName", "denies"]);
    assert!(!case.object("ConfigMap", "web-settings").exists());

    app.patch(
        json!({"spec": {"podOverrides": {"priorityClassName": null, "resources": {"limits": {"memory": "1Gi"}}}}}),
    );
    app.wait_ready();
    assert_eq!(case.object("Deployment", "web-server").at(RESOURCES)["requests"], json!({"cpu": "0"}));
}

#[test]
fn a_blinded_autoscaler_is_a_notice() {
    let case = Case::new(&[SERVER, AUTOSCALER]);
    let _operator = case.operator().args(&["--policy", &no_cpu_requests(&case)]).start();
    case.install("web", with_limits()).wait_condition("Notice", true, &["HorizontalPodAutoscaler", "cpu utilisation"]);
}

#[test]
fn a_broken_policy_file_stops_start_up() {
    let case = Case::new(&[SERVER]);
    case.write(
        "policy.yaml",
        "apiVersion: opwright.dev/v1alpha1\nkind: WorkloadPolicy\nmetadata: {name: p}\nspec:\n  sett: {}\n",
    );
    assert_mentions(
        &case.operator().args(&["--policy=policy.yaml"]).refusal(),
        &["policy.yaml:5", "did you mean `set`?"],
    );
}

#[test]
fn a_missing_crd_or_right_is_told_once() {
    let case = Case::new(&[SETTINGS]);
    let rules = json!([{"apiGroups": ["", case.group], "resources": ["*"], "verbs": ["*"]}]);
    for (launch, expected) in
        [(case.operator(), "lacks the CRD"), (case.operator().token(&case.account(rules)), "may not list")]
    {
        let operator = launch.ticking().start();
        let app = case.install("web", json!({}));
        operator.assert_idle();
        let log = operator.log();
        let told: Vec<_> = log.lines().filter(|line| line.contains("WorkloadPolicy")).collect();
        assert!(told.len() == 1 && told[0].contains(expected), "{log}");
        app.uninstall();
    }
}

#[test]
fn an_object_is_followed_from_its_creation_to_its_deletion() {
    let (case, policy) = case_with_crd(&[SERVER]);
    let _operator = case.start();
    let (app, other) = (case.install("web", json!({})), case.install("other", json!({})));
    let server = case.object("Deployment", "web-server");
    let counts =
        |resources| json!([{"name": format!("app.{}", case.group), "resources": resources, "workloads": resources}]);

    policy.create(labelling(&case, "first"));
    server.wait_for(LABEL, "first");
    policy.wait_for("/status/operators", counts(2));

    policy.patch(labelling(&case, "second"));
    server.wait_for(LABEL, "second");
    other.uninstall();
    policy.wait_for("/status/operators", counts(1));
    assert_eq!(
        (policy.at("/status/observedGeneration"), policy.at("/status/conditions/0/status")),
        (json!(2), json!("True"))
    );

    policy.delete();
    server.wait_for(LABEL, Json::Null);
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn a_selector_follows_the_namespaces_labels() {
    let (case, policy) = case_with_crd(&[SERVER]);
    let selector = json!({"matchLabels": {"tier": case.namespace}});
    policy.create(json!({"spec": {"namespaceSelector": selector, "set": {"labels": {"policy": "selected"}}}}));
    let _operator = case.start();
    case.install("web", json!({}));
    let (namespace, server) = (case.object("Namespace", &case.namespace), case.object("Deployment", "web-server"));
    assert_eq!(server.at(LABEL), Json::Null);

    namespace.patch(json!({"metadata": {"labels": {"tier": case.namespace}}}));
    server.wait_for(LABEL, "selected");
    namespace.patch(json!({"metadata": {"labels": {"tier": null}}}));
    server.wait_for(LABEL, Json::Null);
}

#[test]
fn a_broken_object_never_lifts_enforcement() {
    let (case, policy) = case_with_crd(&[SERVER]);
    policy.create(labelling(&case, "sound"));
    let operator = case.start();
    let app = case.install("web", json!({}));

    policy.patch(json!({"spec": {"set": {"resources": {"limits": {"memroy": "1Gi"}}}}}));
    let condition = policy.wait_for("/status/conditions/0/status", "False")["status"]["conditions"][0].clone();
    assert_mentions(text(&condition["message"]), &["spec.set.resources.limits.memroy", "did you mean `memory`?"]);
    case.install("later", json!({}));
    assert_eq!(case.object("Deployment", "later-server").at(LABEL), "sound");

    // A new process never saw the sound version.
    drop(operator);
    let _operator = case.start();
    case.create("refused", json!({})).wait_condition("ReleaseFailed", true, &["policy is broken", "memroy"]);
    app.wait_condition("Ready", false, &["policy is broken"]);
    assert_eq!(case.object("Deployment", "web-server").at(LABEL), "sound");

    policy.patch(json!({"spec": {"set": {"resources": null}}}));
    case.object("Deployment", "refused-server").wait_for(LABEL, "sound");
    app.wait_ready();
}

#[test]
fn losing_the_right_to_read_policies_does_not_lift_them() {
    let (case, policy) = case_with_crd(&[SERVER]);
    policy.create(labelling(&case, "kept"));
    let rules = |groups: &[&str]| json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]);
    let operator = case.operator().token(&case.account(rules(&["", "apps", &case.group, "opwright.dev"]))).start();
    case.install("web", json!({}));

    case.object("ClusterRole", &format!("{}-operator", case.namespace))
        .patch(json!({"rules": rules(&["", "apps", &case.group])}));
    wait_until("the loss to be told", || {
        operator.proxy.expire_watches();
        operator.log().contains("stay in force")
    });
    case.install("later", json!({}));
    assert_eq!(case.object("Deployment", "later-server").at(LABEL), "kept");
}

#[test]
fn an_edit_reaches_resources_no_faster_than_the_rate() {
    let (case, policy) = case_with_crd(&[SERVER]);
    let _operator = case.operator().args(&["--policy-rollout-rate=2"]).start();
    let names = ["a", "b", "c", "d", "e"];
    names.map(|name| case.create(name, json!({}))).iter().for_each(|app| app.wait_ready());

    let began = Instant::now();
    policy.create(labelling(&case, "new"));
    for name in names {
        case.object("Deployment", &format!("{name}-server")).wait_for(LABEL, "new");
    }
    assert!(began.elapsed() >= Duration::from_secs(2), "{:?}", began.elapsed());
}

#[test]
fn the_crd_takes_any_spelling_of_a_quantity_and_a_null() {
    let (case, policy) = case_with_crd(&[SERVER]);
    let set = json!({"resources": {"requests": {"cpu": 0.5, "memory": "1Mi"}, "limits": {"cpu": null}}});
    policy.create(json!({"spec": {"namespaces": [case.namespace], "set": set}}));
    let _operator = case.start();
    case.install("web", with_limits());
    let expected = json!({"requests": {"cpu": "500m", "memory": "1Mi"}, "limits": {"memory": "64Mi"}});
    assert_eq!(case.object("Deployment", "web-server").at(RESOURCES), expected);
}
