//! A role's Job runs once, unless the role or an edit of the resource asks for more.

use serde_json::{Value as Json, json};

use crate::harness::{Case, Object, wait_until};

/// The ConfigMap comes last, so its return shows that a run has passed the Job.
const TASKS: &str = r#"
- kubernetes.core.k8s: {api_version: batch/v1, kind: Job, name: restore, namespace: "{{ home }}", state: absent}
  when: lookup('fileglob', lookup('env', 'HOME') ~ '/again')
- kubernetes.core.k8s:
    namespace: "{{ home }}"
    definition:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: restore}
      spec:
        backoffLimit: 0
        template: {spec: {restartPolicy: Never, schedulerName: none, containers: [{name: main, image: restore}]}}
- kubernetes.core.k8s: {kind: ConfigMap, name: settings, namespace: "{{ home }}"}
"#;

fn start_case() -> (Case, Object) {
    let case = Case::with_role(TASKS, "");
    let job = case.object("Job", "restore");
    (case, job)
}

fn finish_and_delete(case: &Case, job: &Object, phase: &str) {
    let mut pods = Vec::new();
    wait_until("the Job's pod", || {
        pods = case.list("Pod", "job-name=restore");
        !pods.is_empty()
    });
    case.object("Pod", crate::harness::text(&pods[0]["metadata"]["name"])).enter_phase(phase);
    let is_final = |condition: &Json| condition["type"] == "Complete" || condition["type"] == "Failed";
    job.wait("to finish", |job| opwright_manifest::items(&job["status"]["conditions"]).iter().any(is_final));
    job.delete();
}

fn cause_a_repair(case: &Case) {
    let settings = case.object("ConfigMap", "settings");
    let uid = settings.uid();
    settings.delete();
    settings.wait_replaced(&uid);
}

#[test]
fn neither_a_repair_nor_a_restart_reruns_a_finished_job_but_the_role_may() {
    let (case, job) = start_case();
    let operator = case.ansible().start();
    let app = case.install("web", json!({"home": case.namespace}));

    finish_and_delete(&case, &job, "Succeeded");
    cause_a_repair(&case);
    assert_eq!((operator.settled_runs(), job.exists()), (2, false));

    drop(operator);
    let operator = case.ansible().start();
    wait_until("a run", || operator.runs() > 0);
    app.wait_condition("Successful", true, &[]);
    assert!(!job.exists());

    case.write("again", "");
    cause_a_repair(&case);
    assert!(job.exists());
}

#[test]
fn a_failed_job_that_is_gone_stays_failed_until_the_resource_is_edited() {
    let (case, job) = start_case();
    let operator = case.ansible().start();
    let app = case.install("web", json!({"home": case.namespace}));

    finish_and_delete(&case, &job, "Failed");
    cause_a_repair(&case);
    operator.settled_runs();
    app.wait_condition("Ready", false, &["ChildFailed", "restore"]);
    assert!(!job.exists());

    app.upgrade(json!({"attempt": 2}));
    assert!(job.exists());
}
