use opwright_template::{HelmVersion, Offline, Renderer, Tape, Template, Templates, Value};
use serde_json::json;

use crate::{on_render_stack, render, render_files};

fn data() -> Value {
    Value::from_json(&json!({"Values": {"app": {"ports": [{"tls": null}]}, "password": "hunter2"}}))
}

#[test]
fn a_report_shows_the_line_the_includes_and_the_path_that_is_nil() {
    let helpers = "{{- define \"port\" }}\n  secret: {{ .tls.secret }}\n{{- end }}";
    let main = "ports:\n{{- range .Values.app.ports }}\n  {{ include \"port\" . }}\n{{- end }}";
    let error =
        render_files(&[("_helpers.tpl", helpers), ("main.yaml", main)], &data(), &mut Offline, &mut Tape::default())
            .unwrap_err();
    assert_eq!(
        error.to_string(),
        "_helpers.tpl:2: nil pointer evaluating interface {}.secret: .Values.app.ports[0].tls is nil"
    );
    let expected = r#"nil pointer evaluating interface {}.secret: .Values.app.ports[0].tls is nil
 --> _helpers.tpl:2:14
  |
2 |   secret: {{ .tls.secret }}
  |              ^^^^^^^^^^^
  = called from main.yaml:3:6: {{ include "port" . }}"#;
    assert_eq!(error.report(), expected);
}

#[test]
fn a_nil_argument_is_named() {
    let error = render("{{ upper .Values.name }}", &data()).unwrap_err();
    assert_eq!(error.to_string(), "main.yaml:1: wrong type for upper: expected string; got nil: .Values.name is nil");
    assert_eq!(render("{{ .Values.name | b64enc | quote }}", &data()).unwrap_err().nil_path(), Some(".Values.name"));
}

#[test]
fn a_syntax_error_points_at_its_cause() {
    for (source, expected) in [
        ("a\n{{ if 1 }}\nb\n", "main.yaml:2: unexpected EOF: this {{if}} has no {{end}}"),
        ("a\r\n\r\n{{ tirm 1 }}", "main.yaml:3: function \"tirm\" not defined"),
        ("{{ .Values.my-key }}", "main.yaml:1: bad character '-'"),
        ("{{ mustToYaml 1 }}", "main.yaml:1: function \"mustToYaml\" not defined: only Helm 4 has it"),
    ] {
        assert_eq!(render(source, &data()).unwrap_err().to_string(), expected);
    }
}

#[test]
fn an_error_in_a_tpl_text_is_placed_at_the_call_and_reported_with_the_text() {
    let error = render("\n{{ tpl \"a: {{ .Values.no.x }}\" . }}", &data()).unwrap_err();
    assert!(error.to_string().starts_with("main.yaml:2: in the text given to tpl: nil pointer"), "{error}");
    assert!(error.report().contains("--> <tpl>:1:7\n  |\n1 | a: {{ .Values.no.x }}"), "{}", error.report());
}

#[test]
fn a_charts_own_message_is_kept_and_fits_on_one_line() {
    let error = render(r#"{{ fail "\nVALUES:\n  set a name\n" }}"#, &data()).unwrap_err();
    assert_eq!(error.to_string(), "main.yaml:1: VALUES: set a name");
    assert!(error.report().starts_with("VALUES:\n  set a name\n"));
}

#[test]
fn no_failing_function_quotes_a_value() {
    let mut failures = 0;
    for name in opwright_template::function_names(HelmVersion::V3)
        .filter(|name| !["fail", "required", "include", "bcrypt", "htpasswd"].contains(name))
    {
        for arguments in ["$p", "$p $p", "$p $p $p", "1 $p", "$p 1", "$p now", "$p $p 1"] {
            let source = format!("{{{{ $p := print \"(%\" .Values.password }}}}{{{{ {name} {arguments} }}}}");
            if !name.starts_with("genCA")
                && let Err(error) = render(&source, &data())
            {
                assert!(!error.report().contains("hunter2"), "{error}");
                failures += 1;
            }
        }
    }
    assert!(failures > 1000);
    assert!(!render("{{ range .Values.password }}{{ end }}", &data()).unwrap_err().report().contains("hunter2"));
}

#[test]
fn a_long_chain_of_includes_is_shortened() {
    let report = on_render_stack(|| {
        render(r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#, &Value::Nil).unwrap_err().report()
    });
    assert!(report.lines().count() < 20 && report.contains("more calls"), "{report}");
}

#[test]
fn each_output_line_is_traced_to_the_template_line_that_began_it() {
    let source = "a: 1\n{{- range 2 }}\nb: {{ . }}\n{{- end }}\nc:\n  {{- list 1 2 | toYaml | nindent 2 }}\nd: 1\n";
    let file = Template::compile("main.yaml", source).unwrap();
    let mut templates = Templates::default();
    templates.add("main.yaml", &file);
    let (mut lookup, mut tape) = (Offline, Tape::default());
    let mut renderer = Renderer::new(&templates, HelmVersion::V3, &mut lookup, &mut tape).unwrap();
    let (output, lines) = renderer.render_with_lines("main.yaml", &Value::Nil).unwrap();
    assert_eq!(output, b"a: 1\nb: 0\nb: 1\nc:\n  - 1\n  - 2\nd: 1\n");
    assert_eq!(lines, [1, 3, 3, 5, 6, 6, 7]);
}
