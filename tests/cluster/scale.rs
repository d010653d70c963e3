//! What a resource costs does not grow with the others, and no saving rests on a watch being up to date.

use http::Method;
use serde_json::json;

use crate::harness::{Case, Operator, wait_until};
use crate::templates::{PASSWORD, SERVER, SERVICE, SETTINGS};

/// Prints the key `colour` of each ConfigMap that has the label `paint`.
const PALETTE: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: "{{ .Release.Name }}-palette"}
stringData:
  colours: "{{ range (lookup "v1" "ConfigMap" .Release.Namespace "").items }}
    {{- if dig "metadata" "labels" "paint" "" . }}{{ .data.colour }} {{ end }}{{ end }}"
"#;

/// The paths of the reads of core objects in the case's namespace that `act` causes.
fn reads_during(case: &Case, operator: &Operator, act: impl FnOnce()) -> Vec<String> {
    let before = operator.proxy.requests().len();
    act();
    let within = format!("/api/v1/namespaces/{}/", case.namespace);
    let reads = operator.proxy.requests().split_off(before).into_iter().filter(|it| it.method == Method::GET);
    reads.filter_map(|read| Some(read.path.split_once(&within)?.1.to_owned())).collect()
}

#[test]
fn a_resource_is_installed_upgraded_and_deleted_with_three_reads_of_its_records() {
    let case = Case::new(&[SETTINGS, SERVICE]);
    let operator = case.start();
    case.install("first", json!({}));

    let reads = reads_during(&case, &operator, || {
        let app = case.install("web", json!({}));
        app.upgrade(json!({"greeting": "bye"}));
        app.wait_history(&["1 superseded", "2 deployed"]);
        app.uninstall();
    });

    assert_eq!(reads, [1, 2, 1].map(|number| format!("secrets/sh.helm.release.v1.web.v{number}")));
    assert!(!case.object("Service", "web-service").exists());
}

#[test]
fn helms_records_are_found_without_a_list_whatever_their_numbers() {
    let case = Case::new(&[SETTINGS]);
    for release in ["web", "web", "web", "web.v2"] {
        case.helm(&["upgrade", "--install", release, "./chart", "--history-max=2"]);
    }
    let operator = case.start();

    let reads = reads_during(&case, &operator, || {
        case.install("web", json!({})).wait_history(&["2 superseded", "3 deployed"]);
    });

    assert!(reads.iter().all(|read| !read.contains('?') && !read.contains("web.v2.v1")), "{reads:?}");
}

#[test]
fn a_release_that_the_watches_have_missed_is_taken_over_all_the_same() {
    let case = Case::new(&[SETTINGS, PASSWORD]);
    let operator = case.start();
    case.install("first", json!({}));
    operator.proxy.silence_watches_of("secrets");
    case.helm(&["install", "web", "./chart"]);
    case.helm(&["upgrade", "web", "./chart"]);
    let password = case.object("Secret", "web-password").secret("password");

    let app = case.install("web", json!({}));

    assert_eq!(app.history(), ["1 superseded", "2 deployed"]);
    assert_eq!(case.object("Secret", "web-password").secret("password"), password);
    assert_eq!(case.list("Event", "").iter().filter(|event| event["type"] == "Warning").count(), 0);
}

#[test]
fn an_edit_that_the_watch_has_missed_still_saves_an_object_from_deletion() {
    let case = Case::new(&[SETTINGS, SERVER]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    operator.proxy.silence_watches_of("configmaps");
    let settings = case.object("ConfigMap", "web-settings");
    settings.patch(json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));

    app.uninstall();

    case.object("Deployment", "web-server").wait_gone();
    assert_eq!(settings.read()["metadata"]["ownerReferences"], json!(null));
}

#[test]
fn an_edit_is_served_while_a_long_list_is_under_way() {
    let many = r#"{{ range until (int .Values.many) }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "many-{{ . }}"}}
{{ end }}"#;
    let case = Case::new(&[SETTINGS, many]);
    let operator = case.start();
    case.install("big", json!({"many": 260}));
    let app = case.install("web", json!({}));
    operator.proxy.block("continue=", None);
    operator.proxy.expire_watches();
    wait_until("the second page to be asked for", || {
        operator.proxy.requests().iter().any(|it| it.path.contains("continue="))
    });
    // The edit comes while a routine pass over its resource is waiting for the list.
    app.annotate("note", "wakes it");
    wait_until("a pass to wait", || operator.metric("controller_runtime_active_workers") >= 1.0);

    app.upgrade(json!({"greeting": "bye"}));

    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), "bye");
}

#[test]
fn an_edit_that_overtakes_a_long_backlog_makes_no_list_and_its_watches_start_afterwards() {
    let case = Case::new(&[SETTINGS, &format!("{{{{ if .Values.port }}}}{SERVICE}{{{{ end }}}}")]);
    let first = case.start();
    let app = case.install("web", json!({}));
    let paused = json!({"annotations": {"opwright.dev/paused": "true"}});
    let others: Vec<_> =
        (0..260).map(|it| case.create_with(&format!("other-{it}"), paused.clone(), json!({}))).collect();
    for other in &others {
        other.wait("to have a status", |other| other["status"]["conditions"].is_array());
    }
    drop(first);
    app.set(json!({"port": 81}));

    let operator = case.start();

    app.wait_ready();
    let service = case.object("Service", "web-service");
    for _ in 0..2 {
        service.wait_exists();
        service.delete();
    }
    let requests = operator.proxy.requests();
    let position = |part: &str| requests.iter().position(|it| it.path.contains(part) && !it.path.contains("dryRun"));
    assert!(position("/web-service?").unwrap() < position("/services?limit=").unwrap());
    assert_eq!(position("name%3Dweb"), None);
}

#[test]
fn an_edit_of_a_listed_object_costs_one_read_unless_the_chart_has_read_that_field() {
    let case = Case::new(&[PALETTE]);
    let painted = json!({"metadata": {"labels": {"paint": "yes"}}, "data": {"colour": "red"}});
    let source = case.object("ConfigMap", "source").create(painted);
    // Kubernetes adds this one to the namespace by itself.
    case.object("ConfigMap", "kube-root-ca.crt").wait_exists();
    let operator = case.start_ticking();
    let apps = ["one", "two", "three"].map(|name| case.install(name, json!({})));
    let wait_colours = |colours: &str| {
        let shows = |name: &&str| case.object("Secret", &format!("{name}-palette")).secret("colours") == colours;
        wait_until(&format!("the colours {colours:?}"), || ["one", "two", "three"].iter().all(shows));
        operator.assert_idle();
    };
    wait_colours("red ");

    for edit in [json!({"data": {"size": "large"}}), json!({"metadata": {"annotations": {"note": "new"}}})] {
        let reads = reads_during(&case, &operator, || {
            let before = operator.proxy.requests().len();
            source.patch(edit);
            wait_until("a read", || operator.proxy.requests()[before..].iter().any(|it| it.path.ends_with("/source")));
            operator.assert_idle();
        });
        assert_eq!(reads, ["configmaps/source"]);
    }

    source.patch(json!({"data": {"colour": "blue"}}));
    wait_colours("blue ");
    let other = case.object("ConfigMap", "other").create(json!({"data": {"colour": "green"}}));
    other.patch(json!({"metadata": {"labels": {"paint": "yes"}}}));
    wait_colours("green blue ");
    source.delete();
    wait_colours("green ");
    apps.iter().for_each(|app| assert_eq!(app.history().len(), 4));
}
