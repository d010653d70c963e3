//! A chart's own status, and what it may read: lists by label, settings, and exceptions to its reach.

use serde_json::{Value as Json, json};

use crate::harness::{Case, text};
use crate::templates::{BREAKABLE, SERVER};

const STATUS: &str = r#"
{{- define "status" }}
{{- $server := lookup "apps/v1" "Deployment" .Release.Namespace (print .Release.Name "-server") }}
{{- if .Values.crash }}{{ fail "no status today" }}{{ end }}
phase: {{ if .Report.failure }}Failed{{ else if .Report.ready }}Open{{ else }}Pending{{ end }}
server: {ready: {{ dig "status" "readyReplicas" 0 $server }}, note: {{ dig "metadata" "labels" "note" nil $server | toJson }}}
{{- with (lookup "v1" "Secret" .Release.Namespace "key").data }}
leak: {{ b64dec .key }}
{{- end }}
{{- if .Report.failure }}
conditions: [{type: Reconciled, status: False, reason: Broken, message: {{ toJson .Report.failure }}}]
notices: [mend it]
{{- end }}
{{- end }}
"#;

const TEAMS: &str = r#"
{{- range (lookup "v1" "Namespace" "" (print "?served-by=" .Release.Namespace)).items }}
---
apiVersion: v1
kind: {{ $.Values.kind | default "ConfigMap" }}
metadata: {name: welcome, namespace: {{ .metadata.name }}}
data: {{ toJson $.Values.settings }}
{{- end }}
"#;

#[test]
fn a_status_template_follows_the_children_and_owns_the_status() {
    let case = Case::new(&[SERVER, BREAKABLE]);
    case.write("chart/templates/_status.tpl", STATUS);
    case.watch_with("statusTemplate: status");
    let app = case.create("web", json!({"replicas": 2}));
    app.patch_subresource("status", json!({"status": {"stale": 1, "conditions": [{"type": "Old", "status": "True"}]}}));
    let operator = case.start();

    app.wait_for("/status/phase", "Open");
    let status = app.wait_for("/status/server", json!({"ready": 2}))["status"].take();
    assert!(status["stale"].is_null() && status["deployedRelease"].is_null() && app.condition("Old").is_null());
    let server = case.object("Deployment", "web-server");
    for note in [json!("seen"), Json::Null] {
        server.patch(json!({"metadata": {"labels": {"note": note}}}));
        app.wait_for("/status/server/note", note);
    }
    case.object("Secret", "key").create(json!({"stringData": {"key": "correct-horse"}}));
    app.wait_for("/status/leak", "REDACTED");

    app.set(json!({"broken": true}));
    app.wait_condition("Reconciled", false, &["the spec asks for a failure"]);
    app.wait_condition("Notice", true, &["mend it"]);
    app.set(json!({"broken": false, "crash": true}));
    app.wait_condition("Notice", true, &["the status template status failed", "no status today"]);
    assert_eq!(app.at("/status/phase"), "Failed");
    app.upgrade(json!({"crash": false}));
    assert_eq!((app.at("/status/phase"), app.condition("Reconciled")), (json!("Open"), Json::Null));

    drop(operator);
    let operator = case.start_ticking();
    operator.assert_never_wrote();
    operator.assert_idle();
}

#[test]
fn a_list_by_label_is_watched_and_reaches_only_as_far_as_the_exceptions() {
    let case = Case::new(&[TEAMS]);
    case.watch_with(
        "reach: namespace, settings: {zones: $ZONES, unset: $UNSET}, \
         reachExceptions: [{kind: Namespace, access: read}, {kind: ConfigMap, access: write}]",
    );
    let operator = case.operator().env("ZONES", "a,b={{c}}").start();
    let app = case.install("web", json!({"settings": {"zones": "mine", "more": "mine"}}));
    let team = case.neighbour();
    let label = |value: Json| {
        team.object("Namespace", &team.namespace).patch(json!({"metadata": {"labels": {"served-by": value}}}));
    };
    let welcome = team.object("ConfigMap", "welcome");

    label(case.namespace.as_str().into());
    welcome.wait_for("/data", json!({"zones": "a,b={{c}}", "unset": ""}));
    label(Json::Null);
    welcome.wait_gone();

    label(case.namespace.as_str().into());
    app.set(json!({"kind": "Secret"}));
    let refusal = app.wait_condition("Ready", false, &["as far as it may reach"]);
    assert!(text(&refusal["message"]).starts_with("Secret"), "{refusal}");

    drop(operator);
    app.set(json!({"kind": null}));
    let operator = case.start_ticking();
    app.wait_ready();
    operator.assert_idle();
    let lists = || operator.proxy.requests().iter().filter(|sent| sent.to_string().contains("served-by")).count();
    let before = lists();
    case.neighbour();
    operator.wait_passes(5);
    assert_eq!(lists(), before, "a namespace without the label causes no render");
}
