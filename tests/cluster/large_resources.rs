//! A resource and its status must fit into one object, which etcd limits to 1.5 MiB.

use serde_json::{Value as Json, json};

use crate::harness::{Case, text};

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

fn is_reported_upgraded_and_deleted(spec: Json) {
    let case = Case::new(&[LINES]);
    let operator = case.start_ticking();
    let app = case.install("web", spec);
    assert!(!text(&app.at("/status/deployedRelease/manifest")).is_empty());

    app.upgrade(json!({"greeting": "hi"}));
    assert_eq!(case.object("ConfigMap", "web-lines").at("/data/greeting"), "hi");
    operator.assert_idle();
    app.uninstall();
}

#[test]
fn a_chart_with_a_spec_of_550_kb_is_reported() {
    is_reported_upgraded_and_deleted(spec_of("a line of plain text\n", 550_000));
}

#[test]
fn a_chart_whose_manifest_grows_when_it_is_escaped_is_reported() {
    is_reported_upgraded_and_deleted(spec_of("<a href='?b&c'>some text</a>\n", 550_000));
}
