//! `needs`

use serde_json::json;

use super::{RULES, expiring, job, preview};
use crate::harness::{Case, Resource, assert_mentions};
use crate::templates::SETTINGS;

const NEEDS: &str = "needs: [{kind: Database, nameFrom: source}]";

fn case_with(templates: &[&str]) -> (Case, Resource) {
    let case = Case::new(templates);
    case.define("Database", "Namespaced", &["v1"]);
    case.watch_with(&format!("{NEEDS}, {RULES}"));
    let database = case.resource("Database", "main");
    (case, database)
}

fn report(database: &Resource, status: &str) {
    database.patch_subresource("status", json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}));
}

#[test]
fn a_revision_waits_for_what_its_resource_needs_and_repair_does_not() {
    let (case, database) = case_with(&[SETTINGS]);
    let operator = case.start();
    let settings = case.object("ConfigMap", "web-settings");

    let app = case.create("web", json!({"source": "main"}));

    app.wait_condition("Ready", false, &["Progressing", "needs Database", "main, which does not exist"]);
    database.create(json!({"spec": {}}));
    app.wait_condition("Ready", false, &["Progressing", "main, which is not ready"]);
    assert!(!settings.exists());
    report(&database, "True");
    app.wait_ready();
    assert!(app.condition("Notice").is_null());

    report(&database, "False");
    let edit = json!({"source": "main", "greeting": "bye"});
    assert_mentions(&preview(&case, "diff", edit.clone()).stderr, &["nothing changes yet", "main, which is not ready"]);
    app.set(edit);
    app.wait_condition("Ready", false, &["Progressing", "main, which is not ready"]);
    settings.delete();
    settings.wait_for("/data/greeting", "hello");
    report(&database, "True");
    settings.wait_for("/data/greeting", "bye");
    assert_eq!(operator.metric("controller_runtime_reconcile_errors_total"), 0.0);
}

#[test]
fn a_resource_may_name_no_other_but_not_itself_nor_a_path() {
    let case = Case::new(&[SETTINGS]);
    case.watch_with(&NEEDS.replace("Database", "App"));
    let _operator = case.start();
    let app = case.install("web", json!({}));

    for (name, cause) in [("web", "names the resource itself"), ("../web", "must be the name of")] {
        assert_mentions(&preview(&case, "render", json!({"source": name})).failure(), &[cause]);
        app.set(json!({"source": name}));
        app.wait_condition("Irreconcilable", true, &["spec.source", cause]);
    }
    app.set(json!({"source": "primary"}));
    app.wait_condition("Ready", false, &["primary, which does not exist"]);
    case.install("primary", json!({}));
    app.wait_ready();
}

#[test]
fn a_backup_stays_ready_through_an_upgrade_and_a_lost_record_after_its_database_has_gone() {
    let (case, database) = case_with(&[&expiring(&job("restore"))]);
    database.create(json!({"spec": {}}));
    report(&database, "True");
    let operator = case.start();
    let app = case.install("web", json!({"source": "main"}));
    drop(operator);
    database.delete();
    case.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 2.0.0\n");

    let operator = case.start();

    app.wait_condition("Notice", true, &["a new revision is due", "main, which does not exist"]);
    assert_eq!(app.condition("Ready")["status"], "True");
    drop(operator);
    case.kubectl(&["delete", "secrets", "--selector=owner=helm"]);
    let _operator = case.start();
    app.wait_history(&["1 deployed"]);
    app.wait_cleared("Notice");
    app.wait_ready();
}
