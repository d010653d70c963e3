//! Helm hooks: their order, their delete policies, and hooks that fail or never end.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::Case;
use crate::templates::{CLAIM, SETTINGS, held_hook, instant_hook};

const SUSPENDED_JOB: &str = r#"
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}
spec:
  suspend: true
  ttlSecondsAfterFinished: 600
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.com/migrate}]}}
"#;

#[test]
fn hooks_run_one_at_a_time_by_weight_around_the_install() {
    let case = Case::new(&[
        SETTINGS,
        &held_hook("a-heavy", "pre-install", "helm.sh/hook-weight: '10'"),
        &held_hook("z-light", "pre-install", "helm.sh/hook-weight: '-5'"),
        &held_hook("after", "post-install", ""),
    ]);
    let operator = case.start_ticking();
    let [light, heavy, after] = ["web-z-light", "web-a-heavy", "web-after"].map(|name| case.object("Pod", name));
    let settings = case.object("ConfigMap", "web-settings");
    let app = case.create("web", json!({}));

    for (running, waiting) in [(&light, &heavy), (&heavy, &settings)] {
        app.wait_condition("Ready", false, &[&running.name]);
        operator.wait_passes(2);
        assert!(!waiting.exists(), "{} did not wait for {}", waiting.name, running.name);
        running.enter_phase("Succeeded");
    }
    app.wait_condition("Ready", false, &["web-after"]);
    assert!(settings.exists());
    assert_eq!(app.history(), ["1 pending-install"]);
    after.enter_phase("Succeeded");

    app.wait_ready();
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn each_hook_runs_at_its_own_event() {
    let events = ["pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-rollback", "test"];
    let hooks = events.map(|event| instant_hook(event, event, ""));
    let case = Case::new(&hooks.each_ref().map(String::as_str));
    let _operator = case.start();

    case.install("web", json!({"greeting": "one"})).upgrade(json!({"greeting": "two"}));

    let seen = events.map(|event| case.object("ConfigMap", &format!("web-{event}")).get());
    let greetings = seen.map(|hook| hook.map(|hook| hook["data"]["greeting"].clone()));
    assert_eq!(json!(greetings), json!(["one", "one", "two", "two", null, null]));
}

#[test]
fn job_hook_is_waited_for() {
    let case = Case::new(&[SETTINGS, SUSPENDED_JOB]);
    let _operator = case.start();
    let app = case.create("web", json!({}));
    app.wait_condition("Ready", false, &["Job", "migrate"]);
    assert!(!case.object("ConfigMap", "web-settings").exists());

    case.object("Job", "migrate").patch(json!({"spec": {"suspend": false}}));

    app.wait_ready();
    assert_eq!(case.object("Job", "migrate").at("/status/succeeded"), 1);
}

#[test]
fn hook_is_replaced_at_its_next_run_by_default() {
    let case = Case::new(&[&instant_hook("step", "pre-install,pre-upgrade", "")]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    let step = case.object("ConfigMap", "web-step");
    let first = step.uid();

    app.upgrade(json!({"greeting": "bye"}));

    assert_ne!(step.uid(), first);
    assert_eq!(step.at("/metadata/ownerReferences"), json!(null));
}

#[test]
fn succeeded_hook_stays_until_the_later_hooks_of_its_event_are_done() {
    let policy = "helm.sh/hook-delete-policy: hook-succeeded";
    let case =
        Case::new(&[&instant_hook("a-input", "pre-install", policy), &held_hook("b-step", "pre-install", policy)]);
    let _operator = case.start();
    let (input, step) = (case.object("ConfigMap", "web-a-input"), case.object("Pod", "web-b-step"));
    let app = case.create("web", json!({}));
    step.wait_exists();
    assert!(input.exists());

    step.enter_phase("Succeeded");

    app.wait_ready();
    input.wait_gone();
    step.wait_gone();
}

#[test]
fn failed_hook_is_deleted_if_its_policy_says_so() {
    let case = Case::new(&[SETTINGS, &held_hook("check", "pre-install", "helm.sh/hook-delete-policy: hook-failed")]);
    let _operator = case.start();
    let app = case.create("web", json!({}));

    case.object("Pod", "web-check").enter_phase("Failed");

    app.wait_condition("ReleaseFailed", true, &["InstallError", "web-check"]);
    case.object("Pod", "web-check").wait_gone();
    assert!(!case.object("ConfigMap", "web-settings").exists());
}

#[test]
fn failed_post_install_hook_removes_nothing_and_is_run_again() {
    let case = Case::new(&[CLAIM, &held_hook("setup", "post-install", "")]);
    let _operator = case.start();
    let (claim, setup) = (case.object("PersistentVolumeClaim", "web-data"), case.object("Pod", "web-setup"));
    let app = case.create("web", json!({}));
    setup.wait_exists();
    let (claim_uid, first_run) = (claim.uid(), setup.uid());

    setup.enter_phase("Failed");
    app.wait_condition("ReleaseFailed", true, &["InstallError", "web-setup"]);
    setup.wait_replaced(&first_run);
    setup.enter_phase("Succeeded");

    app.wait_ready();
    app.wait_cleared("ReleaseFailed");
    assert_eq!((claim.uid(), claim.at("/metadata/deletionTimestamp")), (claim_uid, json!(null)));
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn endless_hooks_hold_up_no_other_resource() {
    let hook = format!("{{{{ if .Values.endless }}}}\n{}{{{{ end }}}}", held_hook("endless", "pre-install", ""));
    let case = Case::new(&[SETTINGS, &hook]);
    let _operator = case.operator().args(&["--max-concurrent-reconciles=1"]).start();
    for name in ["first", "second"] {
        case.create(name, json!({"endless": true})).wait_condition("Ready", false, &[&format!("{name}-endless")]);
    }

    case.install("third", json!({}));

    assert!(case.object("ConfigMap", "third-settings").exists());
}

#[test]
fn overdue_hook_is_reported_but_may_still_succeed() {
    let case = Case::new(&[SETTINGS, &held_hook("slow", "pre-install", "")]);
    let _operator = case.start();
    let slow = case.object("Pod", "web-slow");
    let app = case.create_with("web", json!({"annotations": {"opwright.dev/hook-timeout": "1s"}}), json!({}));
    let uid = slow.wait_exists()["metadata"]["uid"].clone();

    app.wait_condition("ReleaseFailed", true, &["web-slow"]);
    slow.enter_phase("Succeeded");

    app.wait_ready();
    assert_eq!(slow.uid(), uid);
}

#[test]
fn running_hook_is_not_started_again_by_a_restart() {
    let case = Case::new(&[SETTINGS, &held_hook("migrate", "pre-install", "")]);
    let operator = case.start();
    let migrate = case.object("Pod", "web-migrate");
    let app = case.create("web", json!({}));
    let uid = migrate.wait_exists()["metadata"]["uid"].clone();
    drop(operator);

    let operator = case.start_ticking();
    operator.wait_passes(3);
    migrate.enter_phase("Succeeded");

    app.wait_ready();
    assert_eq!(migrate.uid(), uid);
}

#[test]
fn change_that_reaches_only_a_hook_or_no_template_is_a_new_revision() {
    let case = Case::new(&[&instant_hook("step", "post-upgrade", "")]);
    let _operator = case.start();
    let app = case.install("web", json!({}));

    app.upgrade(json!({"greeting": "bye"}));
    assert_eq!(case.object("ConfigMap", "web-step").at("/data/greeting"), "bye");

    app.upgrade(json!({"unused": 1}));
    assert_eq!(case.helm_json(&["get", "values", "web"]), json!({"greeting": "bye", "unused": 1}));
}

#[test]
fn delete_hooks_run_around_the_uninstall() {
    let case = Case::new(&[SETTINGS, &held_hook("backup", "pre-delete", ""), &held_hook("sweep", "post-delete", "")]);
    let _operator = case.start();
    let settings = case.object("ConfigMap", "web-settings");
    let app = case.install("web", json!({}));

    app.delete();

    app.wait_condition("Ready", false, &["web-backup"]);
    assert!(settings.exists());
    case.object("Pod", "web-backup").enter_phase("Succeeded");
    app.wait_condition("Ready", false, &["web-sweep"]);
    assert!(!settings.exists());
    case.object("Pod", "web-sweep").enter_phase("Succeeded");
    app.wait_gone();
}

#[test]
fn failed_delete_hook_holds_the_uninstall_until_it_is_skipped() {
    let case = Case::new(&[SETTINGS, &held_hook("backup", "pre-delete", "")]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    app.delete();

    case.object("Pod", "web-backup").enter_phase("Failed");
    app.wait_condition("ReleaseFailed", true, &["UninstallError", "web-backup"]);
    assert!(case.object("ConfigMap", "web-settings").exists());

    app.annotate("opwright.dev/skip-delete-hooks", "true");
    app.wait_gone();
    assert!(!case.object("ConfigMap", "web-settings").exists());
}

#[test]
fn deleting_a_stuck_hook_runs_it_again_instead_of_passing_it() {
    let case = Case::new(&[SETTINGS, SUSPENDED_JOB]);
    let _operator = case.start();
    let migrate = case.object("Job", "migrate");
    case.create("web", json!({})).wait_condition("Ready", false, &["migrate"]);
    let uid = migrate.uid();

    migrate.delete();

    migrate.wait_replaced(&uid);
    assert!(!case.object("ConfigMap", "web-settings").exists());
}

#[test]
fn failed_job_that_deletes_itself_at_once_is_still_a_failed_hook() {
    let failing = SUSPENDED_JOB
        .replace("suspend: true", "backoffLimit: 0")
        .replace("600", "0")
        .replace("template: {", "template: {metadata: {annotations: {opwright.dev/simulate: hang}}, ");
    let case = Case::new(&[SETTINGS, &failing]);
    let operator = case.start();
    let app = case.create("web", json!({}));
    app.wait_condition("Ready", false, &["migrate"]);
    let migrate = case.object("Job", "migrate");

    operator.signal(Signal::SIGSTOP);
    migrate.patch(json!({"spec": {"activeDeadlineSeconds": 1}}));
    migrate.wait_gone();
    operator.signal(Signal::SIGCONT);

    app.wait_condition("ReleaseFailed", true, &["migrate"]);
    assert!(!case.object("ConfigMap", "web-settings").exists());
}

#[test]
fn corrected_spec_reaches_the_inputs_of_a_hook_that_failed() {
    let input = instant_hook("a-input", "pre-install", "helm.sh/hook-delete-policy: hook-succeeded");
    let case = Case::new(&[&input, &held_hook("b-step", "pre-install", "")]);
    let _operator = case.start();
    let step = case.object("Pod", "web-b-step");
    let app = case.create("web", json!({"greeting": "wrong"}));
    step.enter_phase("Failed");
    app.wait_condition("ReleaseFailed", true, &["web-b-step"]);
    let failed_run = step.uid();

    app.set(json!({"greeting": "right"}));

    step.wait_replaced(&failed_run);
    assert_eq!(case.object("ConfigMap", "web-a-input").at("/data/greeting"), "right");
}

#[test]
fn edit_of_the_spec_does_not_kill_a_hook_at_work() {
    let case = Case::new(&[SETTINGS, &held_hook("migrate", "pre-upgrade", "")]);
    let operator = case.start_ticking();
    let migrate = case.object("Pod", "web-migrate");
    let app = case.install("web", json!({}));
    app.set(json!({"greeting": "one"}));
    migrate.enter_phase("Running");
    operator.wait_passes(3);
    let first_run = migrate.uid();

    app.set(json!({"greeting": "two"}));
    operator.wait_passes(5);
    assert_eq!(migrate.uid(), first_run);

    migrate.patch_subresource("status", json!({"status": {"phase": "Succeeded"}}));
    migrate.wait_replaced(&first_run);
    migrate.enter_phase("Succeeded");
    app.wait_ready();
    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), "two");
}

#[test]
fn edit_of_the_spec_replaces_a_hook_that_never_started() {
    let case = Case::new(&[&held_hook("stuck", "pre-install", "")]);
    let _operator = case.start();
    let stuck = case.object("Pod", "web-stuck");
    let app = case.create("web", json!({}));
    let uid = stuck.wait_exists()["metadata"]["uid"].clone();

    app.set(json!({"greeting": "corrected"}));

    stuck.wait_replaced(&uid);
}

#[test]
fn kept_hook_does_not_block_a_new_resource_of_the_same_name() {
    let case = Case::new(&[SETTINGS, &instant_hook("seed", "pre-install", "helm.sh/resource-policy: keep")]);
    let _operator = case.start();
    case.install("web", json!({})).uninstall();
    assert!(case.object("ConfigMap", "web-seed").exists());

    let app = case.install("web", json!({}));

    assert_eq!(app.history(), ["1 deployed"]);
}
