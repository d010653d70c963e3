//! Failed actions, and what is done about them.

use serde_json::{Value as Json, json};

use super::{Site, request};
use crate::harness::{Fault, Resource, wait_until};
use crate::templates::{BREAKABLE, EXTRA, SERVER, SERVICE, SETTINGS, held_hook, instant_hook};

/// Values with which the API server refuses the Service.
fn refused() -> Json {
    json!({"port": 70_000, "greeting": "bye", "extra": true})
}

fn counts(release: &Resource) -> Json {
    json!([release.at("/status/installFailures"), release.at("/status/upgradeFailures")])
}

#[test]
fn by_default_one_failure_stalls_until_something_changes() {
    let site = Site::new(&[SETTINGS, SERVICE, BREAKABLE]);
    let operator = site.case.flux().start();
    let release = site.create("web", json!({"interval": "100ms", "values": {"broken": true}}));
    release.wait_condition("Ready", false, &["InstallFailed", "the spec asks for a failure"]);
    assert!(release.history().is_empty() && release.condition("Stalled").is_null());

    release.set(json!({"values": {"broken": false, "port": 70_000}}));
    release.wait_condition("Stalled", true, &["RetriesExceeded", "install after 1 attempt"]);
    release.wait_condition("Ready", false, &["InstallFailed", "web-service"]);
    operator.assert_idle();
    assert_eq!((release.history(), counts(&release)), (vec!["1 failed".to_owned()], json!([1, null])));

    request(&release, "reset");
    release.wait_history(&["1 failed", "2 failed"]);
    release.upgrade(json!({"values": null}));
    assert_eq!((counts(&release), release.condition("Stalled")), (json!([null, null]), Json::Null));
}

#[test]
fn a_failed_install_is_uninstalled_between_attempts() {
    let site = Site::new(&[SETTINGS, SERVICE]);
    let _operator = site.case.flux().start();
    let install = json!({"remediation": {"retries": 1, "remediateLastFailure": true}});
    let release = site.create("web", json!({"values": refused(), "install": install}));

    release.wait_condition("Stalled", true, &["install after 2 attempt"]);

    release.wait_condition("Ready", false, &["InstallFailed", "web-service"]);
    release.wait_condition("Remediated", true, &["UninstallSucceeded", "uninstall remediation for release"]);
    let tried = release.at("/status/history/0");
    assert_eq!([&tried["status"], &tried["action"]], ["uninstalled", "uninstall-remediation"]);
    assert!(release.history().is_empty() && !site.case.object("ConfigMap", "web-settings").exists());

    release.upgrade(json!({"values": null}));
    assert_eq!(
        (release.at("/status/history/0/action"), release.condition("Remediated")),
        (json!("install"), Json::Null)
    );
}

#[test]
fn pods_that_never_get_ready_fail_the_upgrade_which_is_rolled_back() {
    let site = Site::new(&[SETTINGS, SERVER, EXTRA, &instant_hook("undone", "post-rollback", "")]);
    let (case, _operator) = (&site.case, site.case.flux().start());
    let release = site.install("web", json!({"upgrade": {"timeout": "1s", "remediation": {"retries": 1}}}));

    release.set(json!({"values": {"greeting": "bye", "extra": true, "nodeSelector": {"no": "where"}}}));

    release.wait_condition("Stalled", true, &["upgrade after 2 attempt"]);
    release.wait_condition("Released", false, &["timed out after 1 s", "web-server"]);
    release.wait_condition("Ready", false, &["RollbackSucceeded", "to previous release", "web.v3"]);
    assert_eq!(release.history(), ["1 superseded", "2 failed", "3 superseded", "4 failed", "5 deployed"]);
    assert_eq!(case.helm_json(&["history", "web"])[4]["description"], "Rollback to 3");
    assert!(site.greeting() == "hello" && !case.object("ConfigMap", "web-extra").exists());
    assert!(case.object("ConfigMap", "web-undone").exists());

    release.upgrade(json!({"values": null}));
    assert_eq!((release.history().len(), release.condition("Remediated")), (5, Json::Null));
}

#[test]
fn a_failed_test_is_remediated_too() {
    let site = Site::new(&[SETTINGS, &held_hook("probe", "test", "")]);
    let _operator = site.case.flux().start();
    let release = site.install("web", json!({"upgrade": {"remediation": {"remediateLastFailure": true}}}));

    release.set(json!({"values": {"greeting": "bye"}, "test": {"enable": true}}));
    let probe = site.case.object("Pod", "web-probe");
    probe.wait_exists();
    probe.enter_phase("Failed");

    release.wait_condition("Stalled", true, &["upgrade after 1 attempt"]);
    assert_eq!((site.greeting(), release.history().pop()), (json!("hello"), Some("3 deployed".into())));
}

#[test]
fn a_rollback_passes_over_a_revision_that_failed_its_tests() {
    let site = Site::new(&[SETTINGS, SERVICE, &held_hook("probe", "test", "")]);
    let _operator = site.case.flux().start();
    let release = site.install("web", json!({}));
    release.set(json!({"values": {"greeting": "untested"}, "test": {"enable": true}}));
    let probe = site.case.object("Pod", "web-probe");
    probe.wait_exists();
    probe.enter_phase("Failed");
    release.wait_condition("Stalled", true, &[]);

    release.set(json!({"values": refused(), "upgrade": {"remediation": {"remediateLastFailure": true}}}));

    release.wait_condition("Ready", false, &["RollbackSucceeded", "web.v1"]);
    assert_eq!(site.greeting(), "hello");
}

#[test]
fn a_request_ends_the_wait_for_a_retry() {
    let site = Site::new(&[SETTINGS, SERVICE]);
    let operator = site.case.flux().start();
    let upgrade = json!({"strategy": {"name": "RetryOnFailure", "retryInterval": "1h"}});
    let release = site.install("web", json!({"upgrade": upgrade, "interval": "100ms"}));
    release.set(json!({"values": refused()}));
    release.wait_condition("Reconciling", true, &["tried again"]);

    release.reconcile();

    release.wait("to have failed twice", |it| it["status"]["upgradeFailures"] == 2);
    release.wait_condition("Reconciling", true, &["tried again"]);
    operator.assert_idle();
    assert_eq!(release.history(), ["1 deployed", "2 failed", "3 failed"]);
}

#[test]
fn retry_on_failure_undoes_nothing_but_what_it_is_told_to_clean_up() {
    let site = Site::new(&[SETTINGS, EXTRA, SERVER]);
    let _operator = site.case.flux().start();
    let strategy = json!({"name": "RetryOnFailure", "retryInterval": "1s"});
    let upgrade = json!({"cleanupOnFail": true, "timeout": "1s", "strategy": strategy});
    let release = site.install("web", json!({"upgrade": upgrade, "maxHistory": 0}));

    release.set(json!({"values": {"greeting": "bye", "extra": true, "nodeSelector": {"kubernetes.io/os": "none"}}}));
    release.wait("to have failed twice", |it| it["status"]["upgradeFailures"].as_i64() >= Some(2));
    release.set(json!({"upgrade": {"strategy": {"retryInterval": "1h"}}}));
    release.wait_condition("Reconciling", true, &["tried again"]);

    assert!(site.greeting() == "bye" && !site.case.object("ConfigMap", "web-extra").exists());
    assert!(release.condition("Stalled").is_null() && release.history()[0] == "1 deployed");
}

#[test]
fn a_custom_health_check_decides_and_an_override_mends_a_failed_release() {
    let site = Site::new(&[SETTINGS, SERVER]);
    let _operator = site.case.flux().start();
    let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "failed": "data.greeting == 'bye'", "current": "true"});
    let release = site.create("web", json!({"healthCheckExprs": [check], "values": {"greeting": "bye"}}));
    release.wait_condition("Ready", false, &["web-settings: its health check `failed` holds"]);

    release.set(json!({"values": {"greeting": "hi", "nodeSelector": {"kubernetes.io/os": "none"}}, "upgrade": {"timeout": "1s"}}));
    release.wait_condition("Stalled", true, &[]);
    release.set(json!({"upgrade": {"timeout": "1m"}, "suspend": true}));
    release.annotate("opwright.dev/pod-overrides", "nodeSelector: {kubernetes.io/os: linux}");
    release.upgrade(json!({"suspend": false}));
}

/// An upgrade that fails and is rolled back, with the operator cut off at each of its writes in turn.
#[test]
fn a_remediation_ends_alike_wherever_it_is_cut_off() {
    let site = Site::new(&[SETTINGS, SERVICE]);
    let mut operator = site.case.flux().start();
    for cut in 0.. {
        let upgrade = json!({"remediation": {"remediateLastFailure": true}});
        let release = site.install(&format!("web{cut}"), json!({"upgrade": upgrade}));
        let is_over = || release.condition("Stalled")["status"] == "True";
        operator.proxy.plan(Fault::CutAfter, cut);
        release.set(json!({"values": refused()}));
        wait_until("the cut or the end", || operator.proxy.has_struck() || is_over());
        let was_cut = operator.proxy.cancel_plan();
        if was_cut {
            wait_until("the cut", || operator.proxy.has_struck());
            drop(operator);
            operator = site.case.flux().start();
        }
        release.wait_condition("Stalled", true, &["upgrade after 1 attempt"]);
        release.wait_history(&["1 superseded", "2 failed", "3 deployed"]);
        assert_eq!(site.case.object("ConfigMap", &format!("web{cut}-settings")).at("/data/greeting"), "hello");
        if !was_cut {
            assert!(cut > 8, "only {cut} cut points");
            break;
        }
    }
}
