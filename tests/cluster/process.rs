//! The operator as a process: start-up, logs, Events, metrics, probes and stopping.

use nix::sys::signal::Signal;
use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, wait_until};
use crate::templates::{SERVICE, SETTINGS, held_hook};

#[test]
fn broken_watches_file_stops_start_up_with_its_line() {
    let case = Case::new(&[SETTINGS]);
    case.write("watches.yaml", "- group: GROUP\n  version: v1\n  kind: App\n  chart: chart\n  reconcilePeriod: soon\n");

    assert_mentions(&case.operator().refusal(), &["watches.yaml:5", "soon"]);
}

#[test]
fn broken_chart_stops_start_up_with_its_line() {
    let case = Case::new(&["# fine\n{{ noSuchFunction }}"]);

    assert_mentions(&case.operator().refusal(), &["templates/0.yaml:2", "noSuchFunction"]);
}

#[test]
fn missing_crd_stops_start_up_and_is_named() {
    let case = Case::new(&[SETTINGS]);
    case.write("watches.yaml", "- {group: GROUP, version: v1, kind: Absent, chart: chart}");

    assert_mentions(&case.operator().refusal(), &["Absent", &case.group]);
}

#[test]
fn unknown_key_in_the_watches_file_gets_a_suggestion() {
    let case = Case::new(&[SETTINGS]);
    case.watch_with("reconcilPeriod: 1m");

    let operator = case.start();

    operator.wait_log("reconcilPeriod");
    operator.wait_log("reconcilePeriod");
}

#[test]
fn every_log_line_is_json_even_when_a_release_fails() {
    let case = Case::new(&[SERVICE]);
    let mut operator = case.start();
    case.install("web", json!({})).set(json!({"port": 70000}));
    operator.wait_log("65535");
    operator.signal(Signal::SIGTERM);
    operator.wait_exit();

    for line in operator.log().lines() {
        let entry: Json = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(["level", "ts", "msg"].iter().all(|key| !entry[key].is_null()), "{line}");
    }
}

#[test]
fn events_tell_of_successes_and_failures() {
    let case = Case::new(&[SERVICE]);
    let _operator = case.start();
    let app = case.install("web", json!({}));

    app.set(json!({"port": 70000}));

    let uid = app.uid();
    for (kind, part) in [("Normal", "Install"), ("Warning", "65535")] {
        wait_until(&format!("a {kind} event"), || {
            let fits = |event: &Json| event["type"] == kind && event.to_string().contains(part);
            case.list("Event", "").iter().any(|event| event["involvedObject"]["uid"] == uid && fits(event))
        });
    }
}

#[test]
fn metrics_keep_helm_operators_names_and_follow_the_resources() {
    let case = Case::new(&[SETTINGS]);
    let operator = case.start();
    let app = case.install("web", json!({}));

    wait_until("a counted pass", || operator.metric("controller_runtime_reconcile_total") > 0.0);
    let names = [r#"controller="app-controller""#, "workqueue_depth", "rest_client_requests_total", r#"name="web""#];
    assert_mentions(&operator.metrics(), &names);
    assert!(operator.metric("resource_created_at_seconds") > 0.0);

    app.uninstall();
    wait_until("the resource's series to go", || !operator.metrics().contains(r#"name="web""#));
}

#[test]
fn sigterm_stops_it_cleanly_while_a_hook_runs() {
    let case = Case::new(&[&held_hook("endless", "pre-install", "")]);
    let mut operator = case.start();
    case.create("web", json!({})).wait_condition("Ready", false, &["web-endless"]);
    assert_eq!(["/healthz", "/readyz", "/ping"].map(|path| operator.probe(path)), [200, 200, 404].map(Some));

    operator.signal(Signal::SIGTERM);

    assert_eq!(operator.wait_exit(), Some(0));
    assert!(case.object("Pod", "web-endless").exists());
}
