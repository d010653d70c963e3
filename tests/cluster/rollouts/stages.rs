//! Who moves when, and what halts the rest.

use serde_json::json;

use super::*;
use crate::harness::{assert_mentions, be_very_patient};
use crate::templates::SETTINGS;

#[test]
fn of_a_hundred_a_chart_whose_pods_crash_reaches_one_and_a_good_one_reaches_all() {
    be_very_patient();
    // Pods for the first two are enough to tell a good chart from a bad one.
    let server = SERVER
        .replace("  strategy:", "  replicas: {{ if lt .Release.Name \"app-02\" }}1{{ else }}0{{ end }}\n  strategy:");
    let (case, apps) = fleet(&[&server], "deadline: 1s", 100);

    ship(&case, "2.0.1");
    let operator = case.start();
    wait_phases(&apps[0], &[("DeadlineExceeded", 1), ("Halted", 99)]);
    assert_eq!(versions(&case).iter().filter(|version| *version == "2.0.1").count(), 1);
    apps[7].wait_condition(UP_TO_DATE, false, &["version 1.0.0", "version 2.0.1 is halted", "app-00"]);
    apps[7].wait_ready();
    assert_eq!(operator.metric("opwright_rollout_halted"), 1.0);
    assert_eq!(operator.metric(r#"opwright_rollout_resources{kind="App",state="Halted"}"#), 99.0);
    let listed = case.opwright(&["status", &format!("app.{}", case.group), "-n", &case.namespace]).success();
    assert_mentions(&listed, &["░] 0/100 up to date, 1 failed, 99 halted", "it has chart version 2.0.1"]);
    eventually("a Warning", || match case.list("Event", "").iter().find(|it| it["reason"] == "DeadlineExceeded") {
        Some(event) if event["type"] == "Warning" && text(&event["message"]).contains("Deployment") => Ok(()),
        other => Err(format!("{other:?}")),
    });
    drop(operator);

    // Only watches wake this operator, so any idle time between batches would last for the whole deadline.
    ship(&case, "2.0.2");
    case.watch_with("rollout: {deadline: 1h}");
    let operator = case.operator().args(&["--reconcile-period=1h"]).start();
    wait_all_at(&apps, "2.0.2");
    assert_eq!(versions(&case), vec!["2.0.2"; 100]);
    assert_eq!(operator.metric("opwright_rollout_halted"), 0.0);
    assert_eq!(operator.metric(r#"opwright_rollout_resources{kind="App",state="UpToDate"}"#), 100.0);
}

#[test]
fn those_that_wait_are_repaired_and_an_edit_waits_with_them_through_a_restart() {
    let (case, apps) = fleet(&[SERVER, SETTINGS], "", 3);
    ship(&case, "2.0.1");
    let operator = case.start();
    wait_phases(&apps[0], &[("Upgrading", 1), ("Queued", 2)]);

    let server = case.object("Deployment", "app-01");
    let uid = server.uid();
    server.delete();
    server.wait_replaced(&uid);
    apps[2].set(json!({"greeting": "bye"}));
    apps[2].wait_condition("Ready", false, &["Progressing", "needs the new chart", "opwright.dev/rollout=now"]);
    drop(operator);
    let operator = case.start_ticking();
    operator.wait_passes(20);

    assert_eq!(versions(&case), ["2.0.1", "1.0.0", "1.0.0"]);
    assert_eq!(case.object("ConfigMap", "app-02-settings").at("/data/greeting"), "hello");
    apps[1].wait_ready();

    apps[0].upgrade(json!({"simulate": "hang"}));
    case.object("Deployment", "app-02").wait_for("/spec/template/spec/containers/0/image", "server:2.0.1");
    assert_eq!(versions(&case), ["2.0.1", "1.0.0", "2.0.1"], "the edited one goes next");
    case.object("ConfigMap", "app-02-settings").wait_for("/data/greeting", "bye");
}

#[test]
fn going_back_moves_only_those_that_had_moved() {
    let (case, apps) = fleet(&[SERVER], "deadline: 1s", 3);
    ship(&case, "2.0.1");
    let operator = case.start();
    wait_phases(&apps[0], &[("DeadlineExceeded", 1), ("Halted", 2)]);
    drop(operator);

    ship(&case, "1.0.0");
    let _operator = case.start();

    wait_all_at(&apps, "1.0.0");
    assert_eq!(apps.iter().map(|app| app.history().len()).collect::<Vec<_>>(), [3, 1, 1]);
}

#[test]
fn a_second_bad_chart_reaches_no_second_resource() {
    let (case, apps) = fleet(&[SERVER], "deadline: 1s", 3);
    for version in ["2.0.1", "3.0.1"] {
        ship(&case, version);
        let _operator = case.start();
        apps[2].wait_condition(UP_TO_DATE, false, &["Halted", version]);
        assert_eq!(versions(&case), [version, "1.0.0", "1.0.0"]);
    }
}

#[test]
fn a_chart_that_does_not_render_halts_too_and_changes_nothing() {
    let (case, apps) = fleet(&[SERVER], "deadline: 1s, onFailure: rollback", 2);
    case.set_templates(&[SERVER, r#"{{ fail "broken" }}"#]);
    let operator = case.start();

    apps[0].wait_condition("Ready", false, &["broken"]);
    apps[1].wait_condition(UP_TO_DATE, false, &["Halted", "changed chart or settings"]);
    apps[1].wait_ready();
    drop(operator);

    case.set_templates(&[SERVER]);
    let _operator = case.start();
    wait_all_at(&apps, "1.0.0");
    assert_eq!(apps[0].history(), ["1 deployed"]);
}

#[test]
fn an_order_that_the_new_watch_makes_circular_halts_the_roll_out_and_stops_no_repair() {
    let (case, apps) = fleet(&[SERVER, PASSWORD], "", 2);
    ship(&case, "2.0.0");
    let circle =
        "[{match: {kind: Secret}, after: [{kind: Deployment}]}, {match: {kind: Deployment}, after: [{kind: Secret}]}]";
    case.watch_with(&format!("rollout: {{deadline: 1s}}, objects: {circle}"));
    let _operator = case.start();
    apps[0].wait_condition("Ready", false, &["wait for each other"]);
    apps[1].wait_condition(UP_TO_DATE, false, &["Halted"]);

    for app in &apps {
        let server = case.object("Deployment", &app.name);
        let uid = server.uid();
        server.delete();
        server.wait_replaced(&uid);
    }
    apps[1].wait_ready();
}

#[test]
fn new_settings_are_staged_too_and_first_says_who_begins() {
    let (case, apps) = fleet(&[SERVER], "", 4);
    apps[2..].iter().for_each(|app| app.patch(json!({"metadata": {"labels": {"tier": "canary"}}})));
    case.watch_with("overrideValues: {simulate: fail}, rollout: {deadline: 1s, first: {matchLabels: {tier: canary}}}");

    let _operator = case.start();

    wait_phases(&apps[0], &[("DeadlineExceeded", 2), ("Halted", 2)]);
    apps[..2].iter().for_each(|app| assert_eq!(app.history(), ["1 deployed"]));
}

#[test]
fn the_unhealthy_the_refused_and_the_paused_hold_nobody_up() {
    let refuses = r#"{{ if .Values.refuse }}{{ fail "refused" }}{{ end }}"#;
    let (case, apps) = fleet(&[SERVER, refuses], "", 5);
    let operator = case.start();
    apps[0].set(json!({"simulate": "fail"}));
    apps[0].wait_condition("Deployed", true, &[]);
    apps[1].set(json!({"refuse": true}));
    apps[1].wait_condition("Ready", false, &["refused"]);
    apps[2].annotate("opwright.dev/paused", "true");
    drop(operator);

    ship(&case, "2.0.0");
    let _operator = case.start();

    wait_all_at(&apps[3..], "2.0.0");
    apps[0].wait_condition(UP_TO_DATE, true, &["version 2.0.0"]);
    apps[0].wait_condition("Ready", false, &[]);
    apps[1].wait_condition(UP_TO_DATE, false, &["version 1.0.0", "as before"]);
    apps[2].wait_condition(UP_TO_DATE, false, &["Held", "version 1.0.0"]);
    apps[2].annotate("opwright.dev/paused", "false");
    wait_all_at(&apps[2..], "2.0.0");
}

#[test]
fn one_that_was_ready_for_a_moment_is_on_trial_again_and_goes_first_for_a_corrected_chart() {
    let stuck = r#"{{ if and (eq .Release.Name "app-01") (eq .Chart.Version "2.0.0") }}unready{{ end }}"#;
    let (case, apps) = fleet(&[&SERVER.replace("simulate: \"", &format!("simulate: \"{stuck}"))], "", 3);
    let annotate = |app: &str, change| {
        case.kubectl(&["annotate", "pods", "--selector", &format!("app={app}"), change, "--overwrite"])
    };
    ship(&case, "2.0.0");
    let operator = case.start_ticking();
    apps[1].wait_condition(UP_TO_DATE, false, &["Upgrading"]);

    annotate("app-00", "opwright.dev/simulate=unready");
    apps[0].wait_condition(UP_TO_DATE, false, &["Upgrading"]);
    apps[1].uninstall();
    operator.wait_passes(10);
    apps[2].wait_condition(UP_TO_DATE, false, &["Queued"]);
    drop(operator);

    ship(&case, "3.0.1");
    case.watch_with("rollout: {deadline: 1s}");
    let _operator = case.start();
    apps[2].wait_condition(UP_TO_DATE, false, &["Halted", "app-00"]);
    assert_eq!(apps[2].history(), ["1 deployed"]);
}

#[test]
fn trouble_long_after_a_roll_out_does_not_hold_up_going_back() {
    let (case, apps) = fleet(&[SERVER], "deadline: 1s", 2);
    ship(&case, "2.0.0");
    let operator = case.start();
    wait_all_at(&apps, "2.0.0");
    case.kubectl(&["annotate", "pods", "--overwrite", "--selector=app=app-00", "opwright.dev/simulate=unready"]);
    apps[0].wait_condition("Ready", false, &[]);
    drop(operator);
    ship(&case, "3.0.1");
    let operator = case.start();
    apps[0].wait_condition(UP_TO_DATE, false, &["Halted", "app-01"]);
    drop(operator);

    ship(&case, "2.0.0");
    let _operator = case.start();

    wait_all_at(&apps[1..], "2.0.0");
}

#[test]
fn a_failure_while_it_waits_does_not_make_a_resource_unhealthy() {
    let (case, apps) = fleet(&[SERVER], "", 2);
    ship(&case, "2.0.1");
    let _operator = case.start();
    apps[1].wait_condition(UP_TO_DATE, false, &["Queued"]);

    apps[1].annotate("opwright.dev/values-from", "[{kind: ConfigMap, name: tuning}]");
    apps[1].wait_condition("Irreconcilable", true, &["tuning"]);
    case.object("ConfigMap", "tuning").create(json!({"data": {"values.yaml": "greeting: bye"}}));

    apps[1].wait_condition("Ready", false, &["Progressing", "needs the new chart"]);
}

#[test]
fn a_record_that_cannot_be_read_halts_the_rest_and_a_paused_failure_is_not_up_to_date() {
    let (case, apps) = fleet(&[SERVER], "deadline: 1s", 3);
    ship(&case, "2.0.1");
    let _operator = case.start();
    apps[1].wait_condition(UP_TO_DATE, false, &["Halted", "app-00 was not ready"]);
    let state = apps[0].record(2).at("/metadata/annotations");

    apps[0].record(2).patch(json!({"metadata": {"annotations": {"opwright.dev/release": "{"}}}));
    apps[1].wait_condition(UP_TO_DATE, false, &["Halted", "app-00 has a record that cannot be read"]);
    apps[0].record(2).patch(json!({"metadata": {"annotations": state}}));
    apps[0].annotate("opwright.dev/paused", "true");

    wait_phases(&apps[0], &[("Held", 1), ("DeadlineExceeded", 1), ("Halted", 1)]);
}

#[test]
fn a_lost_record_does_not_let_a_resource_past_a_halt() {
    let (case, apps) = fleet(&[SERVER], "deadline: 1s", 2);
    ship(&case, "2.0.1");
    let _operator = case.start();
    apps[1].wait_condition(UP_TO_DATE, false, &["Halted"]);

    apps[1].record(1).delete();

    apps[1].wait_condition("Ready", false, &["its record is lost"]);
    assert_eq!(apps[1].condition("Deployed")["status"], "True");
    assert_eq!(versions(&case), ["2.0.1", "1.0.0"]);
    apps[1].set(json!({"simulate": "hang"}));
    apps[0].uninstall();
    wait_all_at(&apps[1..], "2.0.1");
}

#[test]
fn a_record_from_before_editions_were_stored_is_staged_for_a_new_chart_and_not_for_an_edit() {
    let (case, apps) = fleet(&[SERVER], "deadline: 1s", 3);
    for app in &apps {
        let mut state: Json = text(&app.record(1).at("/metadata/annotations")["opwright.dev/release"]).parse().unwrap();
        assert!(state.as_object_mut().unwrap().remove("edition").is_some());
        app.record(1).patch(json!({"metadata": {"annotations": {"opwright.dev/release": state.to_string()}}}));
    }
    apps[2].annotate(ROLLOUT, "hold");
    let operator = case.start();
    apps[2].upgrade(json!({"greeting": "bye"}));
    drop(operator);

    ship(&case, "2.0.1");
    let _operator = case.start();

    wait_phases(&apps[0], &[("DeadlineExceeded", 1), ("Halted", 1), ("Held", 1)]);
    assert_eq!(versions(&case), ["2.0.1", "1.0.0", "1.0.0"]);
}

#[test]
fn releases_that_helm_made_from_an_earlier_chart_are_staged_and_repaired() {
    let case = Case::new(&[SERVER]);
    let apps = ["app-00", "app-01"].map(|name| {
        case.helm(&["install", name, "chart"]);
        case.object("Deployment", name).wait_for("/status/availableReplicas", 1);
        case.create(name, json!({}))
    });
    ship(&case, "2.0.1");
    case.watch_with("rollout: {deadline: 1s, onFailure: rollback}");

    let _operator = case.start();

    wait_phases(&apps[0], &[("RolledBack", 1), ("Halted", 1)]);
    case.object("Deployment", "app-01").delete();
    case.object("Deployment", "app-01").wait_exists();
    apps.iter().for_each(Resource::wait_ready);
    assert_eq!(versions(&case), ["1.0.0", "1.0.0"]);
}
