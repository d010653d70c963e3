//! A resource and its status must fit into one object, which etcd limits to 1.5 MiB.

use serde_json::{Value as Json, json};

use crate::flux_release::Site;
use crate::harness::{Case, Platform, assert_mentions, manifests, text};
use crate::templates::SETTINGS;

const LINES: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-lines"}
data:
  greeting: {{ .Values.greeting | quote }}
  lines: |
    {{- .Values.lines | nindent 4 }}
"#;

/// A spec of about this many bytes.
fn spec_of(line: &str, bytes: usize) -> Json {
    json!({"lines": line.repeat(bytes / line.len())})
}

/// Text whose `<`, `>` and `&` take six bytes each in etcd.
const MARKUP: &str = "<a href='?b&c'>some text</a>\n";
const PLAIN: &str = "a line of plain text\n";

#[test]
fn a_chart_is_reported_upgraded_and_deleted_although_its_manifest_does_not_fit_beside_its_spec() {
    for line in [PLAIN, MARKUP] {
        let case = Case::new(&[LINES]);
        let operator = case.start_ticking();
        let app = case.install("web", spec_of(line, 550_000));
        assert_mentions(text(&app.at("/status/deployedRelease/manifest")), &["helm get manifest"]);
        app.upgrade(json!({"greeting": "hi"}));
        assert_eq!(case.object("ConfigMap", "web-lines").at("/data/greeting"), "hi");
        operator.assert_idle();

        drop(operator);
        let operator = case.start_ticking();
        operator.assert_never_wrote();
        app.upgrade(json!({"lines": "short"}));
        assert_mentions(text(&app.at("/status/deployedRelease/manifest")), &["kind: ConfigMap"]);
        app.uninstall();
    }
}

#[test]
fn a_chart_is_reported_when_its_metadata_takes_the_room_of_the_manifest() {
    let case = Case::new(&[LINES]);
    let _operator = case.start();
    let metadata = json!({"annotations": {"example.com/note": "<".repeat(200_000)}});
    let app = case.create_with("web", metadata, spec_of(PLAIN, 200_000));
    app.wait_ready();
    assert_mentions(text(&app.at("/status/deployedRelease/manifest")), &["helm get manifest"]);
}

#[test]
fn a_chart_whose_spec_has_many_keys_is_reported() {
    let case = Case::new(&[&SETTINGS.replace(".Values.greeting", "toJson .Values.keys")]);
    let _operator = case.start();
    let keys: Json = (0..25_000).map(|index| (format!("some-key-{index}"), "text")).collect();
    case.install("web", json!({"keys": keys})).upgrade(json!({"keys": {"one": "more"}}));
}

#[test]
fn a_chart_is_reported_without_the_output_of_a_status_template_that_does_not_fit() {
    let case = Case::new(&[SETTINGS]);
    let template = r#"{{ define "status" }}marks: '{{ repeat (div (len .Values.lines) 3 | int) "<" }}'{{ end }}"#;
    case.write("chart/templates/_status.tpl", template);
    case.watch_with("statusTemplate: status");
    let operator = case.start_ticking();
    let app = case.install("web", spec_of(PLAIN, 550_000));
    app.wait_condition("Notice", true, &["the status template's output is left out"]);
    operator.assert_idle();

    app.upgrade(json!({"lines": "short"}));
    assert_eq!((app.at("/status/marks"), app.condition("Notice")), (json!("<"), Json::Null));
}

#[test]
fn a_role_with_a_large_spec_is_reported() {
    let case = Case::with_role("- assert: {that: lines | length > 500000}", "");
    let _operator = case.ansible().start();
    case.install("web", spec_of(MARKUP, 550_000));
}

#[test]
fn a_helm_release_with_large_values_is_reported_upgraded_and_deleted() {
    let site = Site::new(&[LINES]);
    let _operator = site.case.flux().start();
    let release = site.install("web", json!({"values": spec_of(MARKUP, 550_000)}));
    release.upgrade(json!({"values": {"greeting": "hi"}}));
    assert_eq!(site.case.object("ConfigMap", "web-lines").at("/data/greeting"), "hi");
    release.uninstall();
}

#[test]
fn a_helm_release_is_reported_without_an_inventory_that_does_not_fit() {
    let many = r#"
{{- range until 80 }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ repeat 240 "a" }}-{{ . }}"}}
{{- end }}
"#;
    let site = Site::new(&[SETTINGS, many]);
    let _operator = site.case.flux().start();
    // This leaves some 15 KB, and the inventory takes over 20.
    let release = site.install("web", json!({"values": spec_of("a", (3 << 19) - 15_000)}));
    assert_eq!(
        (release.at("/status/history/0/status"), release.at("/status/inventory")),
        (json!("deployed"), Json::Null)
    );
    release.uninstall();
    site.case.object("ConfigMap", "web-settings").wait_gone();
}

#[test]
fn a_platform_with_a_large_spec_is_reported() {
    let platform = Platform::new(json!({"channel": MARKUP.repeat(550_000 / MARKUP.len())}));
    platform.write("1.0.0", &[("10_core_marker", &manifests::marker("marker", ""))]);
    let _operator = platform.operator("1.0.0").start();
    platform.wait_completed("1.0.0");
}
