//! What a role is given, and what is reported of its run.

use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, text, wait_until};

/// Puts the value of `seen` in the status.
pub fn showing(seen: &str) -> String {
    format!(
        r#"
- operator_sdk.util.k8s_status:
    api_version: GROUP/v1
    kind: App
    name: "{{{{ ansible_operator_meta.name }}}}"
    namespace: "{{{{ ansible_operator_meta.namespace }}}}"
    status: {{seen: {seen}}}
"#
    )
}

fn verdicts(resource: &Json) -> Vec<String> {
    let conditions = resource["status"]["conditions"].as_array().unwrap();
    let mut all: Vec<_> =
        conditions.iter().map(|c| ["type", "status", "reason"].map(|key| text(&c[key])).join(" ")).collect();
    all.sort();
    all
}

#[test]
fn a_role_gets_ansible_operators_variables_and_conditions() {
    let case = Case::with_role("", r#"vars: {size: "$SIZE", count: $SIZE, unset: "$NOT_SET"}"#);
    let whole = format!("_{}_app", case.group.replace(['.', '-'], "_"));
    let seen =
        format!(r#"["{{{{ [service_url, nested, size, count, unset, {whole}.kind, {whole}_spec.serviceURL] }}}}"]"#);
    case.write("roles/app/tasks/main.yml", &showing(&seen));
    let operator = case.ansible().env("SIZE", "3").start();

    let labels = json!({"app.kubernetes.io/part-of": "a", "part-of": "b"});
    let app =
        case.install("web", json!({"serviceURL": "u", "size": 1, "nested": {"podLabels": labels, "": 1, "maxIPs": 2}}));

    let nested = json!({"pod_labels": labels, "": 1, "max_ips": 2});
    assert_eq!(app.at("/status/seen/0"), json!(["u", nested, "3", 3, "${NOT_SET}", "App", "u"]));
    let expected =
        ["Failure False Successful", "Ready True Ready", "Running True Successful", "Successful True Successful"];
    assert_eq!(verdicts(&app.read()), expected);
    let result = &app.condition("Running")["ansibleResult"];
    assert_eq!([&result["ok"], &result["changed"], &result["failures"]], [1, 1, 0]);

    app.patch(json!({"metadata": {"labels": {"a": "b"}, "annotations": {"opwright.dev/pased": "true"}}}));
    app.wait_condition("Notice", true, &["did you mean opwright.dev/paused"]);
    assert_eq!(operator.settled_runs(), 1);
}

#[test]
fn a_resources_text_is_evaluated_only_if_the_watch_says_so() {
    let tasks = showing(r#"["{{ greeting }}", "{{ table | dict2items }}"]"#) + "- command: /bin/true\n";
    let case = Case::with_role(&tasks, "");
    let operator = case.ansible().start();
    let spec = json!({"greeting": "{{ 6*7 }}", "table": {"{{ 6*7 }}": 1, "a": "{{ 6*7 }}"}, "ansiblePythonInterpreter": "/bin/false"});

    let app = case.install("web", spec);

    assert_eq!(app.at("/status/seen"), json!(["{{ 6*7 }}", [{"key": "a", "value": "{{ 6*7 }}"}]]));
    app.wait_condition("Notice", true, &["ansible_python_interpreter is left out", "could evaluate"]);

    drop(operator);
    app.set(json!({"ansiblePythonInterpreter": null}));
    case.write("watches.yaml", "- {group: GROUP, version: v1, kind: App, role: app, markUnsafe: false}");
    let _operator = case.ansible().start();
    app.wait_for("/status/seen/0", 42);
}

#[test]
fn a_syntax_error_and_a_missing_role_are_in_the_status_with_their_file() {
    let case = Case::with_role("- name: one\n  debug: msg: a: b\n", "");
    case.define("Site", "Namespaced", &["v1"]);
    let watches =
        "- {group: GROUP, version: v1, kind: App, role: app}\n- {group: GROUP, version: v1, kind: Site, role: absent}";
    case.write("watches.yaml", watches);
    let _operator = case.ansible().start();

    let (app, site) = (case.create("web", json!({})), case.resource("Site", "web"));
    site.create(json!({}));

    app.wait_condition("Failure", true, &["YAML", "roles/app/tasks/main.yml:2"]);
    site.wait_condition("Failure", true, &["'absent' was not found", "watches.yaml:2"]);
    site.wait_condition("Ready", false, &["RunFailed", "absent"]);
}

#[test]
fn a_failed_task_is_named_and_retried_but_a_rescued_one_is_no_failure() {
    let tasks = r#"
- block: [{fail: {msg: handled}}]
  rescue: [{debug: {msg: recovered}}]
- {fail: {msg: ignored}, ignore_errors: true, when: size}
- name: Check the size
  fail: {msg: "{{ size }} is too small for {{ admin_password }}"}
  when: size < 2
- {name: Whisper, fail: {msg: "{{ whispered }}"}, no_log: true, when: size == 2}
"#;
    let case = Case::with_role(tasks, "");
    let operator = case.ansible().args(&["--ansible-log-events=everything"]).start();

    let app = case.create("web", json!({"size": 1, "adminPassword": "hunter2-hunter2", "whispered": "not-for-logs"}));
    app.wait_condition(
        "Failure",
        true,
        &["Check the size", "roles/app/tasks/main.yml:5", "1 is too small for REDACTED"],
    );
    wait_until("a retry", || operator.runs() >= 2);
    app.set(json!({"size": 2}));
    app.wait_condition("Failure", true, &["Whisper", "no_log"]);
    app.upgrade(json!({"size": 3}));

    assert_eq!(app.condition("Failure")["status"], "False");
    let events = json!(case.list("Event", "")).to_string();
    assert_eq!(events.matches("is too small").count(), 1);
    let told = operator.log() + &events;
    assert!(told.contains("recovered") && !told.contains("hunter2") && !told.contains("not-for-logs"), "{told}");
}

#[test]
fn operator_sdk_util_works_by_its_short_names_in_a_playbook_outside_the_image() {
    let tasks = r#"
- k8s_status:
    {api_version: GROUP/v1, kind: App, name: web, namespace: "{{ ansible_operator_meta.namespace }}",
     conditions: [{type: Ready, status: "False", reason: Warming}]}
- k8s_event:
    {name: tick, namespace: "{{ ansible_operator_meta.namespace }}", reason: Tick, message: tock, type: Normal,
     involvedObject: {apiVersion: GROUP/v1, kind: App, name: web, namespace: "{{ ansible_operator_meta.namespace }}"}}
- osdk_metric: {name: ticks, description: Ticks, counter: {increment: true}}
- {requeue_after: {time: 1s}, when: "not (done | default(false))"}
- command: sleep 1
"#;
    let case = Case::with_role(tasks, "");
    case.write("roles/app/meta/main.yml", "collections: [operator_sdk.util]");
    case.write("playbooks/app.yml", "- {hosts: localhost, tasks: [{import_role: {name: app}}]}");
    case.write("watches.yaml", "- {group: GROUP, version: v1, kind: App, playbook: /opt/ansible/playbooks/app.yml}");
    let operator = case.ansible().start();

    let app = case.create("web", json!({}));
    app.wait_condition("Successful", true, &[]);
    let event = case.object("Event", "tick").wait("to be repeated", |event| event["count"].as_i64() > Some(1));
    app.set(json!({"done": true}));
    app.wait_condition("Successful", true, &[]);

    assert_eq!(event["involvedObject"]["uid"], app.uid());
    assert_eq!(app.condition("Ready")["reason"], "Warming");
    let runs = operator.settled_runs() as f64;
    assert_eq!(operator.metric("ticks "), runs);
    assert!(operator.metric("ansible_operator_reconciles_sum") >= runs, "each run sleeps for a second");
    let succeeded =
        format!(r#"ansible_operator_reconcile_result{{GVK="{}/v1, Kind=App",result="succeeded"}}"#, case.group);
    assert_eq!(operator.metric(&succeeded), runs);
}

#[test]
fn a_missing_ansible_is_named_with_the_command_that_installs_it() {
    let case = Case::with_role("", "");
    assert_mentions(&case.operator().refusal(), &["ansible-playbook is not on PATH", "pip install ansible kubernetes"]);
}

#[test]
fn a_chart_and_a_role_are_served_by_one_process() {
    let case = Case::with_role(&showing("role"), "");
    case.set_templates(&[crate::templates::SETTINGS]);
    case.define("Site", "Namespaced", &["v1"]);
    let watches =
        "- {group: GROUP, version: v1, kind: App, role: app}\n- {group: GROUP, version: v1, kind: Site, chart: chart}";
    case.write("watches.yaml", watches);
    let _operator = case.ansible().start();

    let site = case.resource("Site", "shop");
    site.create(json!({"spec": {}}));

    assert_eq!(case.install("web", json!({})).at("/status/seen"), "role");
    site.wait_history(&["1 deployed"]);
}
