//! A Job that has ended is not run again, and a hook at work is not cut off.

use serde_json::json;

use super::{Front, Site, as_hook, for_both};
use crate::harness::wait_until;
use crate::templates::{JOB, SETTINGS};

for_both!(
    a_finished_job_is_not_repeated_by_repair_or_a_new_chart,
    an_edit_lets_a_hook_finish_that_runs_but_is_not_ready
);

fn simulating(how: &str, template: &str) -> String {
    template
        .replace("template: {", &format!("template: {{metadata: {{annotations: {{opwright.dev/simulate: {how}}}}}, "))
}

fn expiring(template: &str) -> String {
    template.replace("spec:\n", "spec:\n  backoffLimit: 0\n  ttlSecondsAfterFinished: 0\n")
}

fn a_finished_job_is_not_repeated_by_repair_or_a_new_chart(front: Front) {
    let restore = expiring(JOB).replace("-job", "-restore");
    let site = Site::new(front, &[SETTINGS, JOB, &restore]);
    let operator = site.start();
    let app = site.install(json!({}));
    let jobs = ["web-job", "web-restore"].map(|name| site.case.object("Job", name));
    jobs[0].wait_for("/status/succeeded", 1);
    jobs[1].wait_gone();
    operator.assert_idle();

    jobs[0].delete();
    operator.assert_idle();
    let newer = [JOB, &restore].map(|job| job.replace("example.com/", "example.com/newer-"));
    let operator = site.ship(operator, &[SETTINGS, &newer[0], &newer[1]]);
    app.wait_condition("Notice", true, &["web-restore has run before"]);
    site.upgrade(json!({"unrelated": true}));

    operator.assert_idle();
    assert!(operator.proxy.sent().iter().all(|object| object["kind"] != "Job") && !jobs[0].exists());
    site.upgrade(json!({"greeting": "asks-for-another-run"}));
    jobs[0].wait_for("/spec/template/spec/containers/0/image", "example.com/newer-asks-for-another-run");
}

#[test]
fn a_job_that_failed_and_expired_stays_failed() {
    let site = Site::new(Front::Watch, &[&simulating(r#"{{ .Values.how | quote }}"#, &expiring(JOB))]);
    let operator = site.start();
    let app = site.create(json!({"how": "fail"}));
    app.wait_condition("Ready", false, &["ChildFailed", "web-job"]);
    site.case.object("Job", "web-job").wait_gone();
    operator.assert_idle();
    drop(operator);

    let operator = site.start();

    operator.assert_never_wrote();
    app.wait_condition("Ready", false, &["ChildFailed", "web-job"]);
    site.upgrade(json!({"how": "", "greeting": "corrected"}));
}

#[test]
fn a_job_is_repaired_only_if_it_was_seen_to_go_unfinished() {
    let site = Site::new(Front::Watch, &[&simulating("hang", JOB)]);
    let operator = site.start();
    let app = site.install(json!({}));
    let job = site.case.object("Job", "web-job");
    let uid = job.uid();

    job.delete();
    job.wait_replaced(&uid);
    operator.assert_idle();
    drop(operator);
    job.delete();
    let operator = site.start();

    app.wait_condition("Notice", true, &["web-job", "may have finished"]);
    operator.assert_idle();
    assert!(!job.exists());
}

#[test]
fn a_lost_record_repeats_no_job_and_no_hook() {
    let hook = as_hook(JOB, r#"helm.sh/hook: "pre-install,pre-upgrade""#).replace("-job", "-hook");
    let site = Site::new(Front::Watch, &[SETTINGS, &expiring(JOB), &hook]);
    let operator = site.start();
    site.install(json!({}));
    site.case.object("Job", "web-job").wait_gone();
    drop(operator);
    site.lose_records();

    let operator = site.start();

    site.wait_deployed(1);
    assert!(operator.proxy.sent().iter().all(|object| object["kind"] != "Job"));
}

fn an_edit_lets_a_hook_finish_that_runs_but_is_not_ready(front: Front) {
    let hook = simulating("unready", &as_hook(JOB, "helm.sh/hook: pre-upgrade"));
    let site = Site::new(front, &[SETTINGS, &hook]);
    let (case, operator) = (&site.case, site.start());
    let app = site.install(json!({}));
    let job = case.object("Job", "web-job");
    app.set(site.spec(json!({"greeting": "one"})));
    job.wait_for("/status/active", 1);
    wait_until("its pod to run", || case.list("Pod", "job-name").iter().any(|pod| pod["status"]["phase"] == "Running"));
    let first_run = job.uid();

    app.set(site.spec(json!({"greeting": "two"})));

    operator.wait_passes(10);
    assert_eq!((job.uid(), site.latest_revision()), (first_run.clone(), 2));
    case.kubectl(&["annotate", "pods", "--all", "opwright.dev/simulate-"]);
    job.wait_replaced(&first_run);
}
