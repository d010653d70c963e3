//! `after`

use serde_json::json;

use super::{IMAGE, RULES, Started, case_of, deployment, job, mend, preview};
use crate::harness::{Case, assert_mentions};
use crate::site::when;
use crate::templates::{EXTRA, SETTINGS};

fn shop() -> Case {
    case_of(&[deployment("app"), job("migrate"), deployment("database"), EXTRA.into()])
}

#[test]
fn each_step_is_made_only_once_the_one_before_is_ready() {
    let case = shop();
    let operator = case.start();
    let (migration, server) = (case.object("Job", "web-migrate"), case.object("Deployment", "web-app"));

    let app = case.create("web", json!({"database": "unready", "migrate": "hang"}));

    app.wait_condition(
        "Ready",
        false,
        &["Progressing", "web-migrate waits for", "web-database: 0 of 1 replicas ready"],
    );
    assert!(!migration.exists() && !server.exists() && app.condition("ReleaseFailed").is_null());
    let tree = case.opwright(&["status", &case.qualified("web")]).stdout;
    let row = |name: &str| tree.lines().skip(1).find(|line| line.contains(name)).unwrap_or_default();
    assert_mentions(row("─ Job/web-migrate"), &["Waiting", "after Deployment/web-database"]);
    assert_mentions(row("─ Deployment/web-app"), &["Waiting", "after Job/web-migrate"]);

    mend(&case, "database");
    migration.wait_for("/status/ready", 1);
    app.wait_condition("Ready", false, &["web-app waits for", "web-migrate: has not finished"]);
    assert!(!server.exists());

    mend(&case, "migrate");
    app.wait_ready();
    assert_eq!(app.history(), ["1 deployed"]);
    assert_eq!(Started::by(&operator).images(), ["migrate:hello"]);
}

#[test]
fn a_failed_step_holds_back_change_and_pruning_but_not_repair() {
    let case = shop();
    let operator = case.start();
    let app = case.install("web", json!({"greeting": "one", "extra": true}));
    let (server, extra) = (case.object("Deployment", "web-app"), case.object("ConfigMap", "web-extra"));

    // By the second of these, the record that applied the application is no longer the one before.
    for greeting in ["two", "three"] {
        app.set(json!({"greeting": greeting, "extra": false, "migrate": "fail"}));
        app.wait_condition("Ready", false, &["UpgradeError", "web-app waits for", "web-migrate, which has failed"]);
    }
    assert!(server.at(IMAGE) == "app:one" && extra.exists());
    drop(operator);
    server.delete();
    let operator = case.start_ticking();
    server.wait_for(IMAGE, "app:one");
    case.kubectl(&["set", "image", "deployment/web-app", "main=by-hand"]);
    server.wait_for(IMAGE, "app:one");
    app.set(json!({"podOverrides": {"labels": {"team": "a"}}}));
    server.wait_for("/spec/template/metadata/labels/team", "a");
    operator.assert_idle();
    assert_eq!(server.at(IMAGE), "app:one");

    app.upgrade(json!({"migrate": null}));
    assert!(server.at(IMAGE) == "app:three" && !extra.exists());
    assert_eq!(Started::by(&operator).images(), ["migrate:three"]);
}

#[test]
fn an_object_is_kept_in_the_form_that_an_unfinished_revision_gave_it() {
    let case = case_of(&[deployment("database"), job("migrate"), deployment("app"), deployment("last")]);
    case.watch_with(&RULES.replace("objects: [", "objects: [{match: {name: web-last}, after: [{name: web-app}]},"));
    let _operator = case.start();
    let app = case.install("web", json!({"greeting": "one"}));
    let [server, last] = ["web-app", "web-last"].map(|name| case.object("Deployment", name));
    app.set(json!({"greeting": "two", "app": "unready"}));
    server.wait_for(IMAGE, "app:two");
    app.set(json!({"greeting": "three", "database": "unready"}));
    app.wait_condition("Ready", false, &["waits for", "web-database"]);

    server.delete();
    last.delete();

    server.wait_for(IMAGE, "app:two");
    last.wait_for(IMAGE, "last:one");
}

#[test]
fn an_application_waits_for_its_database_although_no_migration_is_due_and_pruning_waits_for_both() {
    let fixed = job("migrate").replace("{{ .Values.greeting }}", "fixed");
    let case = case_of(&[deployment("database"), fixed, deployment("app"), EXTRA.into()]);
    let operator = case.start_ticking();
    let app = case.install("web", json!({"extra": true}));
    let (server, extra) = (case.object("Deployment", "web-app"), case.object("ConfigMap", "web-extra"));

    app.set(json!({"greeting": "bye", "extra": false, "database": "unready", "app": "unready"}));

    app.wait_condition("Ready", false, &["web-app waits for", "web-database"]);
    operator.assert_idle();
    assert_eq!(server.at(IMAGE), "app:hello");
    app.set(json!({"database": null}));
    server.wait_for(IMAGE, "app:bye");
    operator.assert_idle();
    assert!(extra.exists());
    app.upgrade(json!({"app": null}));
    extra.wait_gone();
}

#[test]
fn a_resource_of_a_custom_kind_is_not_ready_before_its_controller_has_reported() {
    let database =
        "{apiVersion: GROUP/v1, kind: Database, metadata: {name: main}, spec: {size: {{ .Values.greeting }}}}";
    let case = Case::new(&[database, SETTINGS]);
    case.define("Database", "Namespaced", &["v1"]);
    case.watch_with("objects: [{match: {kind: ConfigMap}, after: [{kind: Database}]}]");
    let _operator = case.start();
    let (app, database) = (case.resource("App", "web"), case.resource("Database", "main"));
    let settings = case.object("ConfigMap", "web-settings");
    app.create(json!({"spec": {}}));

    for (generation, before) in [(1, json!(null)), (2, json!("hello"))] {
        app.wait_condition("Ready", false, &["web-settings waits for", "has not reported"]);
        assert_eq!(settings.get().unwrap_or_default()["data"]["greeting"], before);
        let ready = json!({"type": "Ready", "status": "True", "observedGeneration": generation});
        database.patch_subresource("status", json!({"status": {"conditions": [ready]}}));
        app.wait_ready();
        app.set(json!({"greeting": "bye"}));
    }
    assert_eq!(settings.at("/data/greeting"), "bye");
}

#[test]
fn deletion_goes_in_reverse_whichever_way_it_cascades() {
    let case = shop();
    let _operator = case.start();
    let (database, server) = (case.object("Deployment", "web-database"), case.object("Deployment", "web-app"));
    for cascade in ["--cascade=background", "--cascade=foreground"] {
        let app = case.install("web", json!({}));
        let pod = case.object("Pod", case.list("Pod", "app=app")[0]["metadata"]["name"].as_str().unwrap());
        pod.patch(json!({"metadata": {"finalizers": ["example.com/slow"]}}));

        case.kubectl(&["delete", &case.qualified("web"), cascade, "--wait=false"]);

        app.wait_condition("Ready", false, &["Uninstalling", "web-app is still being deleted"]);
        pod.wait("to be deleted", |pod| pod["metadata"]["deletionTimestamp"].is_string());
        for earlier in [&database, &case.object("Job", "web-migrate")] {
            assert!(earlier.at("/metadata/deletionTimestamp").is_null(), "{cascade}");
        }
        pod.patch(json!({"metadata": {"finalizers": null}}));
        app.wait_gone();
        database.wait_gone();
        server.wait_gone();
    }
}

#[test]
fn rules_that_come_to_a_running_release_repeat_nothing_and_leave_it_to_an_orphaning_deletion() {
    let case = case_of(&[deployment("database"), job("restore"), job("migrate"), deployment("app")]);
    case.watch_with("");
    let operator = case.start();
    let app = case.install("web", json!({}));
    let jobs = ["web-restore", "web-migrate"].map(|name| case.object("Job", name));
    let uids = jobs.each_ref().map(|job| job.wait_for("/status/succeeded", 1)["metadata"]["uid"].take());
    drop(operator);

    case.watch_with(RULES);
    let operator = case.start_ticking();

    case.object("Deployment", "web-database").wait_for("/metadata/ownerReferences", json!(null));
    operator.assert_idle();
    app.wait_ready();
    assert_eq!((jobs.each_ref().map(|job| job.uid()), app.history().len()), (uids.clone(), 1));
    app.upgrade(json!({"greeting": "bye"}));
    assert!(jobs[0].uid() == uids[0] && jobs[1].at(IMAGE) == "migrate:bye");
    case.kubectl(&["delete", &case.qualified("web"), "--cascade=orphan"]);
    assert!(case.object("Deployment", "web-database").exists());
}

#[test]
fn a_circle_is_refused_by_a_pass_and_by_render_and_diff() {
    let case = case_of(&[deployment("database"), when(".Values.circle", &job("migrate")), deployment("app")]);
    case.watch_with(&RULES.replace("objects: [", "objects: [{match: {name: web-database}, after: [{name: web-app}]},"));
    let _operator = case.start();
    let app = case.install("web", json!({}));
    let circle = ["wait for each other", "web-database after", "web-app after", "web-migrate after"];

    for command in ["render", "diff"] {
        assert_mentions(&preview(&case, command, json!({"circle": true})).failure(), &circle);
    }
    app.set(json!({"circle": true}));

    app.wait_condition("Ready", false, &circle);
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn render_and_diff_show_the_steps_and_runs_that_a_pass_then_takes() {
    let case = case_of(&[deployment("app"), job("migrate"), job("restore"), deployment("database")]);
    let rendered = preview(&case, "render", json!({})).success();
    let names: Vec<_> = rendered.lines().filter_map(|line| line.strip_prefix("  name: web-")).collect();
    assert_eq!(names, ["database", "restore", "migrate", "app"]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    assert_eq!(preview(&case, "diff", json!({})).success(), "");

    let diff = preview(&case, "diff", json!({"greeting": "bye"}));

    assert_mentions(&diff.stdout, &["database:bye", "migrate:bye", "app:bye", "0 to create, 3 to change"]);
    assert_mentions(
        &diff.stderr,
        &["web-app would wait for", "web-migrate would be deleted", "web-restore runs only once"],
    );
    app.upgrade(json!({"greeting": "bye"}));
    assert_eq!(Started::by(&operator).images(), ["restore:hello", "migrate:hello", "migrate:bye"]);
    assert_eq!(preview(&case, "diff", json!({"greeting": "bye"})).success(), "");
}
