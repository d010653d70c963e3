//! What a role makes: its marks, its repair, its pods' shape and its deletion.

use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, eventually, use_policy_cluster};

/// A template for the Deployment named by the variable `item`.
const SERVER: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ item }}, namespace: {{ ansible_operator_meta.namespace }}}
spec:
  replicas: {{ size | default(1) }}
  selector: {matchLabels: {app: {{ item }}}}
  template:
    metadata: {labels: {app: {{ item }}}}
    spec:
      containers: [{name: main, image: server, resources: {requests: {cpu: "0.1"}, limits: {memory: 64Mi}}}]
"#;
const POD: &str = "/spec/template/spec";

fn with_server(tasks: &str, fields: &str) -> Case {
    let case = Case::with_role(tasks, fields);
    case.write("roles/app/templates/server.j2", SERVER);
    case
}

#[test]
fn a_child_is_owned_changed_and_repaired_and_the_finalizer_runs_at_deletion() {
    let tasks = r#"
- {kubernetes.core.k8s: {template: server.j2}, vars: {item: web}, when: leaving is undefined}
- {copy: {content: "{{ size }}", dest: "{{ lookup('env', 'HOME') }}/left"}, when: leaving is defined}
"#;
    let case = with_server(tasks, "finalizer: {name: example.com/leave, vars: {leaving: true}}");
    let operator = case.ansible().start();
    let server = case.object("Deployment", "web");

    let app = case.install("web", json!({"size": 1}));
    let reference = json!({"apiVersion": format!("{}/v1", case.group), "kind": "App", "name": "web", "uid": app.uid()});
    assert_eq!(server.at("/metadata/ownerReferences/0"), reference);
    assert_eq!(server.at("/status/readyReplicas"), 1);
    assert_mentions(&case.opwright(&["status", &case.qualified("web")]).success(), &["Deployment", "Pod"]);
    app.upgrade(json!({"size": 2}));
    // Neither the role's own writes nor the child's status have caused a run.
    assert_eq!(operator.settled_runs(), 2);

    server.patch(json!({"spec": {"replicas": 5}}));
    server.wait_for("/spec/replicas", 2);
    let uid = server.uid();
    server.delete();
    server.wait_replaced(&uid);

    app.uninstall();
    assert_eq!(std::fs::read_to_string(case.folder().join("left")).unwrap(), "2");
    server.wait_gone();
}

#[test]
fn what_an_apply_creates_goes_with_the_resource_wherever_it_is_and_what_was_there_stays() {
    let tasks = r#"
- kubernetes.core.k8s:
    apply: true
    server_side_apply: {field_manager: role}
    definition:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: near, namespace: "{{ ansible_operator_meta.namespace }}"}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: "{{ elsewhere }}"}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: "{{ elsewhere }}"}, data: {a: b}}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "{{ elsewhere }}"}}
"#;
    let case = Case::with_role(tasks, "");
    let other = case.neighbour();
    let theirs = other.object("ConfigMap", "theirs").create(json!({}));
    let made = [
        case.object("ConfigMap", "near"),
        other.object("ConfigMap", "far"),
        case.object("ClusterRole", &other.namespace),
    ];
    let operator = case.ansible().start();

    let app = case.install("web", json!({"elsewhere": other.namespace}));
    app.upgrade(json!({"again": true}));
    assert_eq!(app.condition("Running")["ansibleResult"]["changed"], 0);
    assert_eq!(made[0].at("/metadata/ownerReferences/0/uid"), app.uid());
    assert_eq!(made[1].at("/metadata/annotations/operator-sdk~1primary-resource"), format!("{}/web", case.namespace));

    drop(operator);
    // The list is no licence to delete.
    let listed = crate::harness::text(&app.at("/metadata/annotations/opwright.dev~1children")).to_owned();
    let forged = json!({"kind": "ConfigMap", "namespace": other.namespace, "name": "theirs"});
    app.annotate("opwright.dev/children", listed.replacen('[', &format!("[{forged},"), 1));
    app.delete();
    let _operator = case.ansible().start();

    app.wait_gone();
    made.iter().for_each(|child| child.wait_gone());
    assert_eq!(theirs.at("/data/a"), "b");
}

#[test]
fn a_child_of_ansible_operator_is_watched_and_reach_confines_a_run() {
    let tasks = r#"
- kubernetes.core.k8s:
    apply: true
    definition: {apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: "{{ where }}"}, data: {a: b}}
"#;
    let case = Case::with_role(tasks, "reach: namespace");
    let app = case.create("web", json!({"where": case.namespace}));
    let reference = json!({"apiVersion": format!("{}/v1", case.group), "kind": "App", "name": "web", "uid": app.uid()});
    let old = case.object("ConfigMap", "old").create(json!({"metadata": {"ownerReferences": [reference]}}));
    let _operator = case.ansible().start();
    app.wait_ready();

    old.patch(json!({"data": {"a": "edited"}}));
    old.wait_for("/data/a", "b");

    let other = case.neighbour();
    app.set(json!({"where": other.namespace}));
    app.wait_condition("Failure", true, &["reach: namespace"]);
    assert!(!other.object("ConfigMap", "old").exists());
}

#[test]
fn overrides_and_policy_reach_every_kind_of_write_settle_and_can_be_withdrawn() {
    let tasks = r#"
- {kubernetes.core.k8s: {template: server.j2}, vars: {item: patched}}
- {kubernetes.core.k8s: {template: server.j2, apply: true}, vars: {item: applied}}
- {kubernetes.core.k8s: {template: server.j2, apply: true, server_side_apply: {field_manager: role}}, vars: {item: served}}
- {kubernetes.core.k8s: {template: server.j2}, vars: {item: once}, when: first | default(false)}
"#;
    use_policy_cluster();
    let case = with_server(tasks, "");
    let operator = case.ansible().start();
    let pods = || ["patched", "applied", "served", "once"].map(|name| case.object("Deployment", name).at(POD));
    let cpu_of = |pod: &Json| pod["containers"][0]["resources"]["requests"]["cpu"].clone();
    let tolerations = json!([{"key": "dedicated", "operator": "Exists"}]);

    let app = case.install("web", json!({"size": 0, "first": true, "podOverrides": {"tolerations": tolerations}}));
    assert_eq!(pods().map(|pod| pod["tolerations"].clone()), [(); 4].map(|()| tolerations.clone()));

    let spec = json!({"namespaces": [case.namespace], "set": {"resources": {"requests": {"cpu": 0}}}});
    let policy = case.object("WorkloadPolicy", &case.namespace).create(json!({"spec": spec}));
    case.object("Deployment", "once").wait_for(&format!("{POD}/containers/0/resources/requests/cpu"), "0");
    assert_eq!(pods().each_ref().map(cpu_of), ["0"; 4]);
    app.upgrade(json!({"first": false}));
    assert_eq!(app.condition("Running")["ansibleResult"]["changed"], 0);
    assert_eq!(operator.settled_runs(), 3);

    policy.delete();
    app.upgrade(json!({"podOverrides": null}));
    eventually("the pods to be as the role wrote them", || {
        let seen = pods().map(|pod| json!([cpu_of(&pod), pod["tolerations"]]));
        if seen.iter().all(|pod| *pod == json!(["100m", null])) { Ok(()) } else { Err(format!("{seen:?}")) }
    });
}

#[test]
fn a_shared_object_comes_back_for_those_who_still_use_it() {
    let tasks = "- kubernetes.core.k8s: {api_version: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: GROUP}";
    let case = Case::with_role(tasks, "");
    let shared = case.object("ClusterRole", &case.group);
    let _operator = case.ansible().start();
    let (first, second) = (case.install("first", json!({})), case.install("second", json!({})));

    first.uninstall();

    shared.wait_for("/metadata/labels/opwright.dev~1owner", second.uid());
    second.uninstall();
    shared.wait_gone();
}

#[test]
fn a_pod_that_a_policy_refuses_fails_the_task() {
    let case = with_server("- {name: Serve, kubernetes.core.k8s: {template: server.j2}, vars: {item: web}}", "");
    let policy = "{apiVersion: opwright.dev/v1alpha1, kind: WorkloadPolicy, metadata: {name: platform}, spec: {namespaces: ['*'], require: {limits: [cpu]}}}";
    case.write("policy.yaml", policy);
    let _operator = case.ansible().args(&["--policy=policy.yaml"]).start();

    case.create("web", json!({})).wait_condition(
        "Failure",
        true,
        &["Serve", "WorkloadPolicy platform", "limit for cpu"],
    );

    assert!(!case.object("Deployment", "web").exists());
}
