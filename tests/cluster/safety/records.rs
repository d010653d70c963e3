//! What records and status hold, and what a restored record means.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use super::{Front, Site, for_both};
use crate::harness::{Object, text};
use crate::templates::{CLAIM, KEPT_PASSWORD, PASSWORD, SETTINGS, instant_hook};

const KEY: &str = "the-authoritys-private-key";

for_both!(
    the_loss_of_the_latest_record_repeats_no_hook_and_undoes_no_rotation,
    a_record_holds_only_what_the_chart_printed,
    a_release_restored_into_another_namespace_manages_the_copies
);

/// The record's second key, which holds what Helm's does not.
fn private_part(record: &Object) -> String {
    let (packed, mut plain) = (BASE64_STANDARD.decode(record.secret("opwright")).unwrap(), String::new());
    flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut plain).unwrap();
    plain
}

fn the_loss_of_the_latest_record_repeats_no_hook_and_undoes_no_rotation(front: Front) {
    let site = Site::new(front, &[SETTINGS, PASSWORD, &instant_hook("wipe", "pre-install", "")]);
    let operator = site.start();
    let app = site.install(json!({}));
    let (hook, secret) = (site.case.object("ConfigMap", "web-wipe"), site.case.object("Secret", "web-password"));
    app.annotate("opwright.dev/rotate", "once");
    site.wait_deployed(2);
    app.wait_history(&["1 superseded", "2 deployed"]);
    let before = (hook.uid(), secret.secret("password"));
    drop(operator);

    app.record(2).delete();
    let _operator = site.start();

    site.wait_deployed(2);
    assert_eq!((hook.uid(), secret.secret("password")), before);
}

fn reading_a_certificate(front: Front) -> Site {
    let site = Site::new(front, &[]);
    let shared = site.case.neighbour();
    shared.secret("authority", json!({"ca.crt": "the-public-certificate", "ca.key": KEY}));
    let read = format!(r#"index (lookup "v1" "Secret" "{}" "authority").data "ca.crt" | b64dec"#, shared.namespace);
    site.publish(&[&SETTINGS.replace(".Values.greeting", &read)]);
    site
}

fn a_record_holds_only_what_the_chart_printed(front: Front) {
    let site = reading_a_certificate(front);
    let _operator = site.start();

    let app = site.install(json!({}));

    let stored = private_part(&app.record(1));
    assert!(stored.contains("the-public-certificate") && !stored.contains(KEY), "{stored}");
    assert!(!stored.contains(&BASE64_STANDARD.encode(KEY)), "{stored}");
}

#[test]
fn records_of_the_first_format_are_cleaned() {
    let site = reading_a_certificate(Front::Watch);
    let operator = site.start();
    let app = site.install(json!({}));
    site.upgrade(json!({"other": 1}));
    drop(operator);
    for record in [app.record(1), app.record(2)] {
        let mut private: Json = serde_json::from_str(&private_part(&record)).unwrap();
        private["secrets"].as_array_mut().unwrap().push(KEY.into());
        record.patch(json!({"stringData": {"opwright": BASE64_STANDARD.encode(private.to_string())}}));
    }
    let state = app.record(2).at("/metadata/annotations/opwright.dev~1release");
    let first_format = text(&state).replace(r#""format":2"#, r#""format":1"#);
    app.record(2).patch(json!({"metadata": {"annotations": {"opwright.dev/release": first_format}}}));

    let operator = site.start();

    operator.assert_idle();
    assert!([1, 2].iter().all(|revision| !private_part(&app.record(*revision)).contains(KEY)));
    assert_eq!(app.history(), ["1 superseded", "2 deployed"]);
}

#[test]
fn a_chart_that_lists_secrets_does_not_swallow_its_records() {
    let count = r#"len ((lookup "v1" "Secret" .Release.Namespace "").items | default list)"#;
    let site = Site::new(Front::Watch, &[&SETTINGS.replace(".Values.greeting", count)]);
    let operator = site.start();
    let app = site.install(json!({}));
    let size = |revision| app.record(revision).secret("opwright").len();
    let first = size(1);

    (2..=9).for_each(|round| site.upgrade(json!({"round": round})));

    operator.assert_idle();
    assert_eq!((site.latest_revision(), size(9)), (9, first));
}

#[test]
fn a_lost_record_is_made_anew_for_a_chart_that_refuses_upgrades() {
    let refusal = r#"{{ if .Release.IsUpgrade }}{{ fail "no upgrades" }}{{ end }}"#;
    let site = Site::new(Front::Watch, &[refusal, KEPT_PASSWORD, &instant_hook("init", "pre-install", "")]);
    let operator = site.start();
    site.install(json!({}));
    let lasting =
        || [site.case.object("ConfigMap", "web-init").uid(), site.case.object("Secret", "web-password").at("/data")];
    let before = lasting();
    drop(operator);
    site.lose_records();

    let operator = site.start();

    site.wait_deployed(1);
    assert_eq!(lasting(), before);
    drop(operator);
    site.start().assert_never_wrote();
}

#[test]
fn a_drawn_password_in_the_notes_is_masked() {
    let drawn = r#"{{ $_ := set .Values "drawn" (.Values.drawn | default (randAlphaNum 20)) }}"#;
    let url = format!("{drawn}\n{}", PASSWORD.replace(".Values.password", r#"printf "db://app:%s@db" .Values.drawn"#));
    let site = Site::new(Front::Watch, &[&url]);
    let notes = format!("{drawn}Log in with {{{{ .Values.drawn }}}} or {{{{ randAlphaNum 20 | lower }}}}.");
    site.case.write("chart/templates/NOTES.txt", &notes);
    let _operator = site.start();

    let app = site.install(json!({}));

    assert_eq!(app.condition("Deployed")["message"], "Log in with REDACTED or REDACTED.");
}

fn a_release_restored_into_another_namespace_manages_the_copies(front: Front) {
    let placed = SETTINGS.replace("metadata: {", "metadata: {namespace: {{ .Release.Namespace }}, ");
    let site = Site::new(front, &[&placed, CLAIM, PASSWORD, &instant_hook("step", "pre-install,pre-upgrade", "")]);
    let (old, new) = (&site.case, site.case.neighbour());
    let both = format!("{},{}", old.namespace, new.namespace);
    let launch = if front == Front::Watch { old.operator().ticking() } else { old.flux() };
    let operator = launch.env("WATCH_NAMESPACE", &both).start();
    site.install(json!({}));
    let claim = ("PersistentVolumeClaim", "web-data");
    let secrets = [("Secret", "web-password"), ("Secret", "sh.helm.release.v1.web.v1")];
    let objects = [&[("ConfigMap", "web-settings"), ("ConfigMap", "web-step"), claim][..], &secrets].concat();
    for (kind, name) in &objects {
        let mut copy = old.object(kind, name).read();
        let annotations = copy["metadata"]["annotations"].as_object_mut().unwrap();
        annotations.retain(|key, _| !key.contains("kubernetes.io/"));
        copy["metadata"] =
            json!({"labels": copy["metadata"]["labels"], "annotations": copy["metadata"]["annotations"]});
        copy.pointer_mut("/spec/volumeName").map(Json::take);
        new.object(kind, name).create(copy);
    }
    let originals = || objects.iter().map(|(kind, name)| old.object(kind, name).read()).collect::<Vec<_>>();
    let (before, uid) = (originals(), new.object(claim.0, claim.1).uid());
    site.add_repository(&new);
    let restored = site.resource_in(&new);

    restored.create(json!({"spec": site.spec(json!({}))}));

    restored.wait_ready();
    restored.set(site.spec(json!({"greeting": "bye"})));
    new.object("ConfigMap", "web-settings").wait_for("/data/greeting", "bye");
    restored.wait_ready();
    operator.assert_idle();
    let password = |case: &crate::harness::Case| case.object("Secret", "web-password").secret("password");
    assert_eq!((password(&new), new.object(claim.0, claim.1).uid()), (password(old), uid));
    restored.uninstall();
    new.object(claim.0, claim.1).wait_gone();
    assert_eq!(originals(), before);
}
