//! Where values come from, and where secret ones must never go.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::harness::{Case, Object, Operator, Resource, assert_mentions, text, wait_until};
use crate::templates::{CLUSTER_ROLE, PASSWORD, SERVICE, SETTINGS};

const SECRET: &str = "correct-horse-battery";

const ALL_VALUES: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: values}
data: {values: {{ toJson .Values | quote }}, printed: "{{ .Values.count }}"}
"#;

fn values(case: &Case) -> Json {
    serde_json::from_str(text(&case.object("ConfigMap", "values").at("/data/values"))).unwrap()
}

fn values_from(references: Json) -> Json {
    json!({"annotations": {"opwright.dev/values-from": references.to_string()}})
}

fn values_source(case: &Case, name: &str, texts: Json) -> Object {
    let labels = json!({"opwright.dev/values-source": "true"});
    case.object("Secret", name).create(json!({"metadata": {"labels": labels}, "stringData": texts}))
}

fn password_from_secret(case: &Case) -> Resource {
    let reference = json!([{"kind": "Secret", "name": "login", "valuesKey": "password", "targetPath": "password"}]);
    case.create_with("web", values_from(reference), json!({}))
}

#[track_caller]
fn assert_secret_is_hidden(case: &Case, operator: &Operator, app: &Resource) {
    let events = json!(case.list("Event", "")).to_string();
    for shown in [app.at("/status").to_string(), events, operator.log(), operator.metrics()] {
        assert!(!shown.contains(SECRET) && !shown.contains(&BASE64_STANDARD.encode(SECRET)), "{shown}");
    }
}

#[test]
fn whole_numbers_of_the_spec_stay_whole() {
    let case = Case::new(&[ALL_VALUES]);
    let operator = case.start_ticking();
    case.install("web", json!({"count": 1_000_000, "ratio": 0.5}));

    assert_eq!(case.object("ConfigMap", "values").at("/data/printed"), "1000000");
    operator.assert_idle();
}

#[test]
fn override_values_beat_the_spec_and_raise_an_event() {
    let case = Case::new(&[ALL_VALUES]);
    case.watch_with(r#"overrideValues: {image.repository: $IMAGE, debug: "true", shout: '{{ upper "a" }}'}"#);
    let _operator = case.operator().env("IMAGE", "example.com/pinned").start();

    case.install("web", json!({"image": {"repository": "mine", "tag": "1"}}));

    let image = json!({"repository": "example.com/pinned", "tag": "1"});
    assert_eq!(values(&case), json!({"greeting": "hello", "image": image, "debug": "true", "shout": "A"}));
    wait_until("a warning about the override", || {
        case.list("Event", "").iter().any(|event| {
            (event["type"] == "Warning" && event["reason"] == "OverrideValuesInUse")
                && text(&event["message"]).contains("image.repository")
        })
    });
}

#[test]
fn override_values_are_named_by_their_keys_alone() {
    for flags in [&[][..], &["--suppress-override-values"]] {
        let case = Case::new(&[SETTINGS]);
        case.watch_with("overrideValues: {database.url: 'postgres://app:$LOGIN@db'}");
        let operator = case.operator().env("LOGIN", SECRET).args(flags).start();

        let app = case.install("web", json!({}));

        wait_until("the event", || json!(case.list("Event", "")).to_string().contains("database.url"));
        assert_secret_is_hidden(&case, &operator, &app);
    }
}

#[test]
fn an_override_value_that_cannot_be_used_is_not_quoted() {
    let case = Case::new(&[SETTINGS]);
    case.watch_with("overrideValues: {login: $LOGIN}");
    for value in ["a,hunter22", "{{ hunter22 }}"] {
        let log = case.operator().env("LOGIN", value).refusal();
        assert!(log.contains("cannot use the value of `login`") && !log.contains("hunter22"), "{log}");
    }
}

#[test]
fn referenced_values_merge_in_order_under_the_spec() {
    let case = Case::new(&[ALL_VALUES]);
    let _operator = case.start();
    case.object("ConfigMap", "base").create(json!({"data": {"values.yaml": "{a: base, b: base, c: base}"}}));
    values_source(&case, "more", json!({"more.yaml": "{b: more, c: more}", "d": "a,b={c}"}));
    let references = json!([
        {"kind": "ConfigMap", "name": "base"},
        {"kind": "Secret", "name": "more", "valuesKey": "more.yaml"},
        {"kind": "Secret", "name": "more", "valuesKey": "d", "targetPath": "deep.d"},
        {"kind": "Secret", "name": "absent", "optional": true},
    ]);

    case.create_with("web", values_from(references), json!({"c": "spec", "deep": {"d": "spec"}})).wait_ready();

    let expected = json!({"greeting": "hello", "a": "base", "b": "more", "c": "spec", "deep": {"d": "a,b={c}"}});
    assert_eq!(values(&case), expected);
}

#[test]
fn referenced_secret_is_awaited_and_then_followed() {
    let case = Case::new(&[PASSWORD]);
    let _operator = case.start();
    let app = password_from_secret(&case);
    app.wait_condition("Ready", false, &["Secret", "login"]);

    let login = values_source(&case, "login", json!({"password": "first"}));
    app.wait_ready();
    assert_eq!(case.object("Secret", "web-password").secret("password"), "first");

    login.patch(json!({"stringData": {"password": "second"}}));
    case.object("Secret", "web-password").wait_for("/data/password", BASE64_STANDARD.encode("second"));
}

#[test]
fn vanished_secret_changes_no_child_and_does_not_block_deletion() {
    let case = Case::new(&[PASSWORD, CLUSTER_ROLE]);
    let _operator = case.start();
    let login = values_source(&case, "login", json!({"password": SECRET}));
    let app = password_from_secret(&case);
    app.wait_ready();

    login.delete();

    app.wait_condition("Irreconcilable", true, &["login"]);
    assert_eq!(case.object("Secret", "web-password").secret("password"), SECRET);
    app.uninstall();
    assert!(!case.object("ClusterRole", &case.namespace).exists());
}

#[test]
fn reference_cannot_name_another_namespace() {
    let case = Case::new(&[SETTINGS]);
    let elsewhere = case.neighbour();
    elsewhere.object("Secret", "theirs").create(json!({"stringData": {"values.yaml": "greeting: theirs"}}));
    let operator = case.start();
    let by_field = json!({"kind": "Secret", "name": "theirs", "namespace": elsewhere.namespace});
    let by_path = json!({"kind": "Secret", "name": format!("../../{}/secrets/theirs", elsewhere.namespace)});

    for (name, reference) in [("by-field", by_field), ("by-path", by_path)] {
        case.create_with(name, values_from(json!([reference])), json!({})).wait_condition("ReleaseFailed", true, &[]);
    }

    let their_secrets = format!("/{}/secrets", elsewhere.namespace);
    assert!(!operator.proxy.requests().iter().any(|request| request.path.contains(&their_secrets)));
}

#[test]
fn secret_of_the_chart_is_masked_in_the_manifest_and_the_notes() {
    let plain = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: plain}}, stringData: {{key: {SECRET}}}}}");
    let case = Case::new(&[&PASSWORD.replace("(randAlphaNum 24)", &format!("{SECRET:?}")), &plain]);
    case.write("chart/templates/NOTES.txt", &format!("Log in with {SECRET}."));
    let operator = case.operator().args(&["--zap-log-level=debug"]).start();

    let app = case.install("web", json!({}));

    assert_eq!(case.object("Secret", "web-password").secret("password"), SECRET);
    assert_mentions(&app.at("/status").to_string(), &["web-password", "Log in with"]);
    assert_secret_is_hidden(&case, &operator, &app);
}

#[test]
fn referenced_secret_is_masked_wherever_the_chart_puts_it() {
    let careless = SETTINGS.replace(".Values.greeting", r#"printf "user:%s@host" .Values.password"#);
    let quoting = r#"{{ if .Values.broken }}{{ fail (printf "bad password %s" .Values.password) }}{{ end }}"#;
    let rejected = format!("{SERVICE}  {{{{ if .Values.rejected }}}}type: {{{{ .Values.password }}}}{{{{ end }}}}\n");
    let case = Case::new(&[&careless, quoting, &rejected]);
    let operator = case.operator().args(&["--zap-log-level=debug"]).start();
    values_source(&case, "login", json!({"password": SECRET}));

    let app = password_from_secret(&case);
    app.wait_ready();
    assert_secret_is_hidden(&case, &operator, &app);

    app.set(json!({"broken": true}));
    app.wait_condition("Irreconcilable", true, &["bad password"]);
    assert_secret_is_hidden(&case, &operator, &app);

    app.set(json!({"broken": false, "rejected": true}));
    app.wait_condition("ReleaseFailed", true, &["spec.type"]);
    assert_secret_is_hidden(&case, &operator, &app);
}

#[test]
fn looked_up_secret_is_masked() {
    let read = r#"(lookup "v1" "Secret" .Release.Namespace "login").data.password | b64dec"#;
    let case = Case::new(&[&SETTINGS.replace(".Values.greeting", read)]);
    let operator = case.start();
    values_source(&case, "login", json!({"password": SECRET}));

    let app = case.install("web", json!({}));

    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), SECRET);
    assert_secret_is_hidden(&case, &operator, &app);
}

#[test]
fn broken_yaml_in_a_referenced_secret_is_not_quoted() {
    let case = Case::new(&[SETTINGS]);
    let operator = case.start();
    values_source(&case, "login", json!({"values.yaml": format!("password: [{SECRET}")}));

    let app = case.create_with("web", values_from(json!([{"kind": "Secret", "name": "login"}])), json!({}));

    app.wait_condition("ReleaseFailed", true, &["login", "line"]);
    assert_secret_is_hidden(&case, &operator, &app);
}

#[test]
fn refusal_of_a_secret_does_not_quote_what_others_stored_in_it() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: keys, labels: {version: {{ .Values.greeting }}}}}";
    let case = Case::new(&[secret]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    case.object("Secret", "keys").patch(json!({"stringData": {"issued": SECRET}}));

    app.set(json!({"greeting": 2}));

    app.wait_condition("ReleaseFailed", true, &["keys", "string"]);
    assert_secret_is_hidden(&case, &operator, &app);
}

#[test]
fn password_in_the_spec_reaches_no_log_or_event() {
    let case = Case::new(&[r#"{{ fail (print "too weak: " .Values.adminPassword) }}"#]);
    let operator = case.start();

    let app = case.create("web", json!({"adminPassword": SECRET}));

    app.wait_condition("ReleaseFailed", true, &["too weak"]);
    operator.wait_log("too weak");
    assert_secret_is_hidden(&case, &operator, &app);
}
