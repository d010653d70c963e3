//! `opwright check` as a command, and on a live cluster.

use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, text, wait_until};

fn workload(name: &str, resources: &Json) -> Json {
    let labels = json!({"app": name});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "web", "resources": resources}]}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": pod},
    })
}

fn write_policy(case: &Case) {
    let spec = json!({"namespaces": [case.namespace], "set": {"resources": {"requests": {"cpu": 0}}}});
    let policy = json!({"apiVersion": "opwright.dev/v1alpha1", "kind": "WorkloadPolicy", "metadata": {"name": "p"}, "spec": spec});
    case.write("policy.yaml", &policy.to_string());
}

#[test]
fn errors_fail_a_check_and_warnings_only_a_strict_one() {
    let case = Case::new(&[]);
    write_policy(&case);
    let greedy = workload("web", &json!({"requests": {"cpu": 1}})).to_string();
    assert_eq!(case.opwright_with_input(&["check", "-"], &greedy).code, Some(0));
    assert_eq!(case.opwright_with_input(&["check", "-", "--policy=policy.yaml"], &greedy).code, Some(1));
    case.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    case.write(
        "chart/templates/a.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: {{ randBytes 9 }} }}",
    );
    assert_mentions(&case.opwright(&["check", "chart"]).success(), &["warning[unstable-output]"]);
    assert_eq!(case.opwright(&["check", "chart", "--strict"]).code, Some(1));
    assert_eq!(case.opwright(&["check", "absent"]).code, Some(2));
}

#[test]
fn live_pods_and_crds_are_checked_and_reserved_cpu_is_listed() {
    let case = Case::new(&[]);
    write_policy(&case);
    case.object("Deployment", "greedy").create(workload("greedy", &json!({"limits": {"cpu": "250m"}})));
    case.object("Deployment", "modest").create(workload("modest", &json!({"requests": {"cpu": 0}})));
    wait_until("the pods exist", || case.list("Pod", "app").len() == 4);
    case.define("Leftover", "Namespaced", &["v1"]);
    case.create("web", json!({}));

    let outcome = case.opwright(&["check", "--cluster", "--policy=policy.yaml", "--format=json"]);
    let report: Json = serde_json::from_str(&outcome.stdout).unwrap();
    let is_ours = |message: &&str| {
        message.contains(&format!(" {}/", case.namespace)) || message.contains(&format!(".{} ", case.group))
    };
    let messages: Vec<_> = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| text(&finding["message"]))
        .filter(is_ours)
        .collect();
    assert_eq!((outcome.code, messages.len()), (Some(1), 2), "{messages:?}");
    assert_mentions(&messages.concat(), &["/greedy is 250m", "leftovers."]);
    let reserved: Vec<_> =
        report["cpuReserved"].as_array().unwrap().iter().filter(|row| row["namespace"] == *case.namespace).collect();
    assert_eq!(
        reserved,
        [&json!({"namespace": case.namespace, "owner": "Deployment/greedy", "pods": 2, "millicores": 500})]
    );
}
