//! `run: once` and `run: onChange`

use serde_json::json;

use super::{Started, case_of, expiring, job, mend};
use crate::harness::{Fault, assert_mentions, wait_until};
use crate::site::when;
use crate::templates::SETTINGS;

const RUNS: &str = "opwright.dev/runs";

#[test]
fn nothing_runs_a_job_again_that_runs_once_and_its_end_is_told_for_good() {
    for (how, is_ready, told) in [("", true, "Ready"), ("fail", false, "BackoffLimitExceeded")] {
        let case = case_of(&[SETTINGS.into(), expiring(&job("restore"))]);
        let (mut started, operator) = (Started::default(), case.start_ticking());
        let app = case.create("web", json!({"restore": how}));
        app.wait_condition("Ready", is_ready, &[told]);
        case.object("Job", "web-restore").wait_gone();

        app.annotate("opwright.dev/recreate", "true");
        app.set(json!({"greeting": "edited", "restore": null}));
        app.wait_condition("Notice", true, &["web-restore runs only once"]);
        started.end(operator);
        app.annotate(RUNS, json!(null));
        let operator = case.start_ticking();
        app.wait("to list its runs again", |app| app["metadata"]["annotations"][RUNS].is_string());
        started.end(operator);
        case.kubectl(&["delete", "secrets", "--selector=owner=helm"]);
        case.set_templates(&[SETTINGS, &job("restore").replace("web-restore", "v2-restore")]);
        let operator = case.start_ticking();

        app.wait_condition("Notice", true, &["v2-restore is not run", "under the name web-restore"]);
        operator.assert_idle();
        app.wait_condition("Ready", is_ready, &[told]);
        assert_eq!(started.note(&operator).images(), ["restore:hello"]);
        let tree = case.opwright(&["status", &case.qualified("web")]).stdout;
        let row = tree.lines().find(|line| line.contains("─ Job/v2-restore")).unwrap_or_default();
        assert_mentions(row, &[if is_ready { "has run" } else { told }]);
        assert_eq!(tree.split_whitespace().nth(1), Some(if is_ready { "Ready" } else { "Failed" }), "{tree}");
    }
}

#[test]
fn a_job_that_ends_while_the_operator_is_down_expires_only_once_its_end_is_recorded() {
    let case = case_of(&[expiring(&job("restore"))]);
    let operator = case.start();
    let (app, job) = (case.create("web", json!({"restore": "hang"})), case.object("Job", "web-restore"));
    job.wait_for("/status/ready", 1);
    app.wait_condition("Ready", false, &["Progressing", "has not finished"]);
    drop(operator);
    mend(&case, "restore");
    assert!(job.wait_for("/status/succeeded", 1)["spec"]["ttlSecondsAfterFinished"].is_null());

    let _operator = case.start();

    app.wait_ready();
    job.wait_gone();
}

#[test]
fn a_job_that_is_deleted_at_work_has_failed_and_one_that_was_never_started_is_made_again() {
    let case = case_of(&[job("restore")]);
    let operator = case.start();
    let job = case.object("Job", "web-restore");
    // The finalizer, the record and the empty list of runs come before the Job.
    operator.proxy.plan(Fault::CutAfter, 3);
    let app = case.create("web", json!({"restore": "hang"}));
    wait_until("the cut", || operator.proxy.is_cut_off());
    drop(operator);
    assert_eq!(job.at("/spec/suspend"), true);
    job.delete();

    let operator = case.start_ticking();
    job.wait_for("/status/ready", 1);
    job.delete();

    app.wait_condition("Ready", false, &["ChildFailed", "deleted before its end was seen"]);
    operator.assert_idle();
    assert!(!job.exists());
}

#[test]
fn a_job_that_leaves_the_chart_may_finish_and_does_not_run_when_it_comes_back() {
    let case = case_of(&[SETTINGS.into(), when("not .Values.isOff", &job("restore"))]);
    let operator = case.start_ticking();
    let (app, job) = (case.create("web", json!({"restore": "hang"})), case.object("Job", "web-restore"));
    job.wait_for("/status/ready", 1);

    app.upgrade(json!({"isOff": true}));

    operator.assert_idle();
    assert!(job.at("/metadata/deletionTimestamp").is_null());
    mend(&case, "restore");
    job.wait_gone();
    app.upgrade(json!({"isOff": false}));
    assert_eq!(Started::by(&operator).images(), ["restore:hello"]);
}

#[test]
fn a_copy_of_a_resource_runs_its_own_job_and_a_restored_resource_does_not() {
    let case = case_of(&[job("restore").replace("web-restore", "'{{ .Release.Name }}-restore'")]);
    let operator = case.start();
    let metadata = json!({"annotations": case.install("web", json!({})).at("/metadata/annotations")});

    case.neighbour().create_with("web", metadata.clone(), json!({"greeting": "restored"})).wait_ready();
    case.create_with("copy", metadata, json!({"greeting": "copied"})).wait_ready();

    assert_eq!(Started::by(&operator).images(), ["restore:hello", "restore:copied"]);
}

#[test]
fn no_job_runs_while_the_list_of_runs_cannot_be_read() {
    let case = case_of(&[job("restore")]);
    let operator = case.start();

    let app = case.create_with("web", json!({"annotations": {RUNS: "{\"format\": 9}"}}), json!({}));

    app.wait_condition("Ready", false, &[RUNS, "a later Opwright"]);
    assert_eq!(Started::by(&operator).images(), [""; 0]);
    app.annotate(RUNS, json!(null));
    app.wait_ready();
}

#[test]
fn a_migration_runs_when_its_form_changes_and_only_then() {
    let case = case_of(&[SETTINGS.replace(".greeting", ".other"), job("migrate")]);
    let (mut started, operator) = (Started::default(), case.start_ticking());
    let (app, job) = (case.install("web", json!({})), case.object("Job", "web-migrate"));

    app.upgrade(json!({"other": "changed"}));
    app.upgrade(json!({"podOverrides": {"labels": {"team": "a"}}}));
    job.delete();
    operator.assert_idle();
    started.end(operator);
    case.kubectl(&["delete", "secrets", "--selector=owner=helm"]);
    let operator = case.start_ticking();
    app.wait_history(&["1 deployed"]);
    operator.assert_idle();
    assert_eq!(started.note(&operator).images(), ["migrate:hello"]);

    app.upgrade(json!({"greeting": "bye"}));
    app.upgrade(json!({"greeting": "hello"}));
    assert_eq!(started.note(&operator).images(), ["migrate:hello", "migrate:bye", "migrate:hello"]);
    assert_eq!(job.at("/spec/template/metadata/labels/team"), "a");
}

#[test]
fn a_new_migration_waits_for_one_at_work_and_replaces_one_that_cannot_start() {
    let case = case_of(&[job("migrate")]);
    let operator = case.start();
    let (app, job) = (case.create("web", json!({"migrate": "image-pull-error"})), case.object("Job", "web-migrate"));
    job.wait_for("/status/active", 1);
    app.set(json!({"greeting": "two", "migrate": "hang"}));
    let at_work = job.wait_for("/status/ready", 1)["metadata"]["uid"].take();

    app.set(json!({"greeting": "three", "migrate": null}));

    app.wait_condition("Ready", false, &["Progressing", "web-migrate is at work"]);
    assert!(job.uid() == at_work && job.at("/metadata/deletionTimestamp").is_null());
    mend(&case, "migrate");
    app.wait_ready();
    assert_eq!(Started::by(&operator).images(), ["migrate:hello", "migrate:two", "migrate:three"]);
}
