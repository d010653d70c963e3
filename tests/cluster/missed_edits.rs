//! An edit that lands just before a write of the status is in the answer to that write, before any watch shows it.

use std::time::Duration;

use serde_json::{Value as Json, json};

use crate::flux_release::Site;
use crate::harness::servers::Web;
use crate::harness::{Case, Object, Operator, Platform, manifests};
use crate::templates::SETTINGS;

/// Edits the spec, and edits it again just before the operator's write of the status that follows `skip` others.
#[track_caller]
fn edit_twice(operator: &Operator, resource: &Object, skip: usize, [first, second]: [Json; 2]) {
    let edit = |spec: Json| resource.patch(json!({"spec": spec}));
    operator.proxy.delay_watches(Duration::from_secs(1));
    operator.proxy.hold_status_write(skip, || edit(first), || edit(second));
}

fn greetings() -> [Json; 2] {
    [json!({"greeting": "first"}), json!({"greeting": "second"})]
}

#[test]
fn a_chart_follows_an_edit_made_just_before_its_status_is_written() {
    let case = Case::new(&[SETTINGS]);
    let operator = case.operator().args(&["--reconcile-period=1h"]).start();
    let app = case.install("web", json!({}));

    edit_twice(&operator, &app, 0, greetings());
    case.object("ConfigMap", "web-settings").wait_for("/data/greeting", "second");
    app.wait_ready();
}

#[test]
fn a_role_follows_an_edit_made_just_before_its_status_is_written() {
    let case = Case::with_role(r#"- shell: printf {{ greeting }} >"$HOME/greeting""#, "");
    let operator = case.ansible().start();
    let app = case.install("web", json!({"greeting": "hello"}));

    // The first write says that the run begins, and the second that it has ended.
    edit_twice(&operator, &app, 1, greetings());
    app.wait_ready();
    assert_eq!(std::fs::read_to_string(case.folder().join("greeting")).unwrap(), "second");
}

#[test]
fn a_helm_release_follows_an_edit_made_just_before_its_status_is_written() {
    let site = Site::new(&[SETTINGS]);
    let operator = site.case.flux().start();
    let release = site.install("web", json!({}));

    // One write comes before the upgrade, and one after it.
    for skip in [0, 1] {
        let greeting = format!("second of {skip}");
        edit_twice(&operator, &release, skip, ["first", &greeting].map(|text| json!({"values": {"greeting": text}})));
        site.case.object("ConfigMap", "web-settings").wait_for("/data/greeting", greeting);
        release.wait_ready();
    }
}

#[test]
fn a_source_follows_an_edit_made_just_before_its_status_is_written() {
    let (case, web) = (Case::new(&[]), Web::start());
    let repo = web.git("repo");
    let [first, second, _] = ["1", "2", "3"].map(|text| repo.commit(&[("file", text)]));
    let operator = case.flux().start();
    let source = case.source("GitRepository", "repo", json!({"url": repo.url}));
    source.wait_ready();

    edit_twice(&operator, &source, 0, [&first, &second].map(|commit| json!({"ref": {"commit": commit}})));
    source.wait_revision(&format!("sha1:{second}"));
}

#[test]
fn a_platform_follows_an_edit_made_just_before_its_status_is_written() {
    let platform = Platform::new(json!({}));
    platform.write("1.0.0", &[("10_core_marker", &manifests::marker("marker", ""))]);
    let operator = platform.operator("1.0.0").args(&["--reconcile-period=1h"]).start();
    platform.wait_completed("1.0.0");

    let edits = [json!({"channel": "stable"}), json!({"upstream": "https://updates.example.com"})];
    edit_twice(&operator, &platform.version, 0, edits);
    platform.wait("Notice", "True", &["spec.upstream has no effect"]);
}
