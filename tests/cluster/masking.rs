//! A secret stays masked after a template function or a filter has changed how it is written.

use serde_json::json;

use crate::harness::{Case, Operator, Resource, assert_mentions};

/// Its words survive every escape, so a test can look for them.
pub const SECRET: &str = "walrus <&> \"quince\" it's 100%/é lantern";

/// Prints the value `password` in many forms, and fails with them while `broken` is true.
pub const FORMS: &str = r#"
{{- $word := .Values.password }}
{{- $folded := dict "key" (printf "%s %s" (repeat 70 "x") $word) | toYaml }}
{{- $config := dict "auth" (printf "user:%s" $word | b64enc) "password" $word | toJson | b64enc }}
{{- $forms := list (urlquery $word) (toJson $word) (squote $word) (html $word) (toJson $word | urlquery) $folded }}
{{- $forms = append $forms (printf "packed=%s" $config) }}
{{- if .Values.broken }}{{ fail (join " " $forms) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: forms}
data:
  forms: {{ join " " $forms | quote }}
  {{- $folded | nindent 2 }}
"#;

#[track_caller]
fn assert_hidden_in(shown: &str) {
    assert_mentions(shown, &["packed=REDACTED"]);
    assert!(["walrus", "quince", "lantern"].iter().all(|word| !shown.contains(word)), "{shown}");
}

#[track_caller]
pub fn assert_hidden(case: &Case, operator: &Operator, resource: &Resource) {
    operator.wait_log("packed=");
    assert_hidden_in(&json!([resource.at("/status"), case.list("Event", ""), operator.log()]).to_string());
}

#[test]
fn a_charts_secret_is_masked_in_every_form_in_status_events_logs_and_diff() {
    let case = Case::new(&[FORMS]);
    let spec = json!({"password": SECRET});
    let written =
        json!({"apiVersion": format!("{}/v1", case.group), "kind": "App", "metadata": {"name": "web"}, "spec": spec});
    assert_hidden_in(&case.opwright_with_input(&["diff", "-"], &written.to_string()).stdout);
    let operator = case.start();

    let app = case.install("web", spec);
    assert_hidden_in(&app.at("/status").to_string());
    assert_mentions(&case.object("ConfigMap", "forms").at("/data").to_string(), &["walrus"]);

    app.set(json!({"broken": true}));
    app.wait_condition("Irreconcilable", true, &["packed="]);
    assert_hidden(&case, &operator, &app);
}

#[test]
fn a_roles_secret_is_masked_after_filters_in_status_events_and_logs() {
    let tasks = r#"
- kubernetes.core.k8s_info: {kind: Secret, name: login, namespace: "{{ ansible_operator_meta.namespace }}"}
  register: login
- set_fact: {word: "{{ login.resources[0].data.word | b64decode }}"}
- set_fact:
    forms: >-
      {{ word | urlencode }} {{ word | to_json }} {{ word | quote }} {{ {'key': 'x' * 70 ~ ' ' ~ word} | to_yaml }}
      {{ [word] | string }} packed={{ ('user:' ~ word) | b64encode }}
- debug: {var: forms}
- operator_sdk.util.k8s_status:
    api_version: GROUP/v1
    kind: App
    name: web
    namespace: "{{ ansible_operator_meta.namespace }}"
    conditions: [{type: Connected, status: "False", reason: Refused, message: "{{ forms }}"}]
- fail: {msg: "{{ forms }}"}
"#;
    let case = Case::with_role(tasks, "");
    case.secret("login", json!({"word": SECRET}));
    let operator = case.ansible().args(&["--ansible-log-events=everything"]).start();

    let app = case.create("web", json!({}));

    app.wait_condition("Failure", true, &["packed="]);
    assert_hidden_in(&app.condition("Connected").to_string());
    assert_hidden(&case, &operator, &app);
}
