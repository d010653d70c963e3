//! A resource gets what the chart's author wrote, and its values reach no further than its namespace.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use super::when;
use crate::harness::{Case, assert_mentions};
use crate::templates::{CLUSTER_ROLE, KEPT_PASSWORD, SETTINGS};

const OPEN_ENDED: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-open", namespace: {{ .Values.namespaceOverride | default .Release.Namespace }}}
data:
  note: {{ tpl (.Values.note | default "") . | quote }}
  loose: {{ .Values.loose | default "text" }}
{{- range .Values.extraObjects }}
---
{{ if kindIs "string" . }}{{ tpl . $ }}{{ else }}{{ toYaml . }}{{ end }}
{{- end }}
{{- with .Values.host }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: split, namespace: {{ index (splitList "." .) 1 }}}}
{{- end }}
{{- with .Values.encoded }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: decoded, namespace: {{ b64dec . }}}}
{{- end }}
{{- with .Values.team }}{{ if not (regexMatch "^[0-9]{4}$" .) }}{{ fail "a team has a number" }}{{ end }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: checked, namespace: case-{{ . }}}}
{{- end }}
{{- range $namespace, $_ := .Values.copies }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: copy, namespace: {{ $namespace | lower }}}}
{{- end }}
"#;

fn config_map(namespace: &str, name: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: {namespace}}}}}\n")
}

#[test]
fn values_add_and_steer_nothing_outside_the_namespace() {
    let case = Case::new(&[]);
    let other = case.neighbour();
    let there = other.namespace.as_str();
    other.secret("database", json!({"password": "not-for-tenants", "user": "app"}));
    let read = format!(r#"(lookup "v1" "Secret" "{there}" (.Values.secretName | default "database")).data"#);
    let authors = format!("{{{{- $_ := {read} }}}}\n{}---{OPEN_ENDED}", config_map(there, "authors"));
    case.set_templates(&[&format!("{authors}---{}", when("not .Values.withoutRole", CLUSTER_ROLE))]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": case.namespace}});
    let mut hook = role.clone();
    hook["metadata"] = json!({"name": there, "annotations": {"helm.sh/hook": "pre-upgrade"}});
    let encoded = format!(r#"{{{{ "{}" | b64dec }}}}"#, BASE64_STANDARD.encode(config_map(there, "hidden")));

    for spec in [
        json!({"namespaceOverride": there}),
        json!({"copies": {there.to_uppercase(): true}}),
        json!({"extraObjects": [config_map(there, "added")]}),
        json!({"extraObjects": [encoded]}),
        json!({"extraObjects": [hook]}),
        json!({"extraObjects": [role], "withoutRole": true}),
        json!({"loose": format!("text\n---\n{}", config_map(there, "injected"))}),
        json!({"note": format!("{{{{ {read}.password }}}}")}),
        json!({"note": format!("{{{{ fail ({read}.password | b64dec | upper) }}}}")}),
        json!({"note": r#"{{ lookup "v1" "Namespace" "" "" }}"#}),
        json!({"secretName": "another"}),
        json!({"extraObjects": ["# a comment", role], "withoutRole": true}),
        json!({"host": format!("db.{there}.svc")}),
        json!({"encoded": BASE64_STANDARD.encode(there)}),
        json!({"team": &there["case-".len()..]}),
    ] {
        let undone: serde_json::Map<_, _> =
            spec.as_object().unwrap().keys().map(|key| (key.clone(), Json::Null)).collect();
        app.set(spec.clone());
        let refusal = app.wait_condition("Ready", false, &["outside the resource's namespace", "reach: cluster"]);
        assert!(!refusal.to_string().to_lowercase().contains("not-for-tenants"), "{spec}");
        app.upgrade(undone.into());
        assert_eq!(app.history(), ["1 deployed"], "{spec}");
    }
    assert_eq!(other.list("ConfigMap", "opwright.dev/owner").len(), 1);
}

#[test]
fn what_the_author_or_the_watch_wrote_works_whatever_switches_it_on() {
    let case = Case::new(&[]);
    let others = [(); 4].map(|()| case.neighbour());
    let [literal, default, watched, derived] = others.each_ref().map(|other| other.namespace.as_str());
    let role = CLUSTER_ROLE.replace("{{ .Release.Namespace }}", "{{ .Values.fullnameOverride }}");
    case.set_templates(&[
        OPEN_ENDED,
        &when(r#"and (eq .Values.mode "cluster") (eq .Values.scope "All namespaces") (semverCompare ">=1.2" .Values.version)"#, &role),
        &when(&format!("and .Values.metrics.enabled (has {literal:?} .Values.addons)"), &config_map(literal, "made")),
        &config_map("{{ .Values.dashboards }}", "made"),
        &config_map("{{ .Values.fromWatch }}", "made"),
        &config_map(&format!("{{{{ .Release.Name }}}}-{}", &derived["case-".len()..]), "made"),
        r#"{{ $_ := lookup "storage.k8s.io/v1" "StorageClass" "" .Values.storageClass }}"#,
    ]);
    case.write("chart/values.yaml", &format!("dashboards: {default}"));
    case.watch_with(&format!("overrideValues: {{fromWatch: {watched}}}"));
    let _operator = case.start();

    case.install(
        "case",
        json!({
            "scope": "All namespaces", "version": "v1.3.0", "addons": [literal],
            "mode": "cluster", "fullnameOverride": format!("{}-role", case.namespace), "metrics": {"enabled": true},
            "dashboards": default, "storageClass": "simulated", "namespaceOverride": case.namespace,
            "note": r#"{{ lookup "v1" "ConfigMap" .Release.Namespace "near" }}"#,
            "extraObjects": [config_map(&case.namespace, "near-too")],
        }),
    );

    assert!(others.iter().all(|other| other.object("ConfigMap", "made").exists()));
    assert!(case.object("ClusterRole", &format!("{}-role", case.namespace)).exists());
}

#[test]
fn what_is_outside_already_stays_with_a_notice() {
    let keeps_password = KEPT_PASSWORD.replace(".Release.Namespace", ".Values.namespaceOverride");
    let keeps_password =
        keeps_password.replace("metadata: {", "metadata: {namespace: {{ .Values.namespaceOverride }}, ");
    let case = Case::new(&[SETTINGS, OPEN_ENDED, &keeps_password]);
    let other = case.neighbour();
    case.watch_with("reach: cluster");
    let operator = case.start();
    let app = case.install("web", json!({"namespaceOverride": other.namespace}));
    let uid = other.object("ConfigMap", "web-open").uid();
    drop(operator);

    case.watch_with("");
    let _operator = case.start();

    app.wait_condition("Notice", true, &["web-open", "reach: cluster"]);
    assert_eq!(app.history(), ["1 deployed"]);
    app.upgrade(json!({"greeting": "bye"}));
    app.wait_condition("Notice", true, &["web-open"]);
    assert_eq!(other.object("ConfigMap", "web-open").uid(), uid);
    app.set(json!({"copies": {&other.namespace: true}}));
    app.wait_condition("Ready", false, &["copy", "outside the resource's namespace"]);
}

#[test]
fn an_exception_lets_values_steer_its_kind_and_render_agrees() {
    let case = Case::new(&[OPEN_ENDED]);
    let other = case.neighbour();
    let spec = json!({"namespaceOverride": other.namespace});
    case.write(
        "app.yaml",
        &json!({"apiVersion": "GROUP/v1", "kind": "App", "metadata": {"name": "web"}, "spec": spec}).to_string(),
    );
    assert_mentions(&case.opwright(&["render", "app.yaml"]).stderr, &["web-open", "reachExceptions"]);

    case.watch_with("reachExceptions: [{kind: ConfigMap, access: write}]");
    let _operator = case.start();

    assert_mentions(&case.opwright(&["render", "app.yaml"]).stdout, &["web-open"]);
    case.install("web", spec);
    assert!(other.object("ConfigMap", "web-open").exists());
}

#[test]
fn a_status_template_is_no_way_around() {
    let case = Case::new(&[SETTINGS]);
    let other = case.neighbour();
    other.object("ConfigMap", "private").create(json!({"data": {"plan": "not-for-tenants"}}));
    case.write(
        "chart/templates/_status.tpl",
        r#"{{ define "status" }}note: {{ tpl .Values.note . | quote }}{{ end }}"#,
    );
    case.watch_with("statusTemplate: status");
    let _operator = case.start();

    let note = format!(r#"{{{{ (lookup "v1" "ConfigMap" "{}" "private").data.plan }}}}"#, other.namespace);
    let app = case.install("web", json!({"note": note}));

    app.wait_condition("Notice", true, &["outside the resource's namespace"]);
    assert!(!app.at("/status").to_string().contains("not-for-tenants"));
}

#[test]
fn text_in_the_values_reads_only_the_secrets_that_are_offered_to_it() {
    for reach in ["", "reach: namespace"] {
        let case = Case::new(&[OPEN_ENDED, r#"{{ $_ := lookup "v1" "Secret" .Release.Namespace .Values.existing }}"#]);
        case.watch_with(reach);
        let secret = case.secret("admin", json!({"password": "not-for-tenants"}));
        let _operator = case.start();
        let app = case.install("web", json!({"existing": "admin"}));

        app.set(json!({"note": r#"{{ (lookup "v1" "Secret" .Release.Namespace "admin").data.password | b64dec }}"#}));

        app.wait_condition("Ready", false, &["admin", "opwright.dev/values-source"]);
        assert_eq!(case.object("ConfigMap", "web-open").at("/data/note"), "");
        secret.patch(json!({"metadata": {"labels": {"opwright.dev/values-source": "true"}}}));
        case.object("ConfigMap", "web-open").wait_for("/data/note", "not-for-tenants");
    }
}
