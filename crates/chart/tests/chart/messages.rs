use serde_json::json;

use crate::*;

#[test]
fn a_mistake_in_a_charts_files_names_file_line_and_cause() {
    for (file, text, expected) in [
        ("Chart.yaml", "name: a\nversion: one", "Chart.yaml:2: `version` must be a semantic version"),
        ("Chart.yaml", "name: a\nversion: 1\n\nkeywords: x", "Chart.yaml:4: `keywords` must be a list"),
        ("Chart.yaml", "version: 1\nname: ../a", "Chart.yaml:2: `name` must be given, and cannot be a path"),
        ("values.yaml", "a: 1\n b: 2", "values.yaml:2: `: ` is not allowed here"),
        ("values.yaml", "- a", "values.yaml:1: the document must be a map"),
        (".helmignore", "a\n**/b", ".helmignore:2: Helm does not allow `**`"),
        ("values.schema.json", "{\n,", "values.schema.json: key must be a string at line 2"),
        ("charts/notes.txt", "", "charts/notes.txt: not a chart"),
    ] {
        assert_refused(load(&[(file, text)]), expected);
    }
}

#[test]
fn invalid_output_is_traced_to_the_line_of_its_template() {
    let template = "kind: A\n---\n{{- range until 3 }}\nk{{ . }}: v\n{{- end }}\nbad: {{ .Values.text }}\nlast: v\n";
    let error = render(&load(&[("templates/a.yaml", template)]).unwrap(), json!({"text": "secret: x"})).unwrap_err();
    let (line, report) = (error.to_string(), error.report());
    assert!(line.starts_with("demo/templates/a.yaml:6: invalid YAML on line 6 of the output"), "{line}");
    assert!(!line.contains("secret"));
    assert!(report.contains("6 | bad: secret: x") && report.contains("6 | bad: {{ .Values.text }}"), "{report}");
}

#[test]
fn a_failing_template_shows_its_line_its_callers_and_the_nil_path() {
    let chart = load(&[
        ("templates/_a.tpl", "{{ define \"tag\" }}\n{{ .Values.image.tag }}{{ end }}"),
        ("templates/a.yaml", "a: {{ include \"tag\" . }}"),
    ]);
    let report = render(&chart.unwrap(), json!({})).unwrap_err().report();
    for expected in [".Values.image is nil", "_a.tpl:2", "^^^", "called from demo/templates/a.yaml:1"] {
        assert!(report.contains(expected), "{report}");
    }
}
