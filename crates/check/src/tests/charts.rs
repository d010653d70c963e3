use serde_json::json;

use super::*;
use crate::{Limits, Severity};

#[test]
fn a_file_that_only_two_settings_together_need_is_missed() {
    let finding = Folder::helm_project().remove("helm-charts/app/boards/dark.json").finds(
        Rule::MissingFile,
        "board.yaml:7",
        "boards/dark.json",
    );
    assert_eq!(finding.resource.unwrap()["spec"], json!({"board": {"enabled": true, "theme": "dark"}}));
}

#[test]
fn a_file_that_the_chart_tests_for_is_optional() {
    Folder::helm_project()
        .edit(
            BOARD_FILE,
            "\ndata:",
            "\ndata:\n  {{ if .Files.Get \"extra\" }}extra: {{ .Files.Get \"extra\" }}{{ end }}",
        )
        .is_silent();
}

#[test]
fn a_named_template_behind_a_switch_is_missed() {
    Folder::helm_project().remove("helm-charts/app/templates/_names.tpl").finds(
        Rule::MissingFile,
        "board.yaml:4",
        "board.name",
    );
}

#[test]
fn a_field_that_no_template_uses_is_dead() {
    let folder = Folder::helm_project();
    folder.edit(CRD_FILE, "  enabled:", "  image: {type: string}\n                  enabled:");
    folder.finds(Rule::DeadField, "apps.yaml:25", "spec.board.image");
    folder.edit(BOARD_FILE, "\ndata:", "\n{{ $unused := .Values.board.image }}\ndata:").finds(
        Rule::DeadField,
        "apps.yaml:25",
        "spec.board.image",
    );
    folder.edit(BOARD_FILE, "\ndata:", "\ndata:\n  image: {{ $unused | quote }}").is_silent();
}

#[test]
fn a_field_that_an_override_hides_is_dead() {
    Folder::helm_project().edit("watches.yaml", "app}", "app, overrideValues: {image: fixed}}").finds(
        Rule::DeadField,
        "apps.yaml:19",
        "overrideValues",
    );
}

#[test]
fn a_field_in_a_branch_that_no_render_reaches_is_not_dead() {
    let unreachable = r#"{{ if lookup "v1" "Secret" "" "a" }}{{ .Values.replicas }}{{ end }}"#;
    Folder::helm_project().edit(SERVER_FILE, "{{ .Values.replicas }}", unreachable).is_silent();
}

#[test]
fn a_value_that_is_read_but_pruned_is_named() {
    Folder::helm_project().edit(CRD_FILE, "              image: {type: string}\n", "").finds(
        Rule::DeadField,
        "server.yaml:15",
        "prunes spec.image",
    );
}

#[test]
fn a_setting_that_breaks_the_render_is_found() {
    let folder = Folder::helm_project();
    let finding = folder.edit(BOARD_FILE, "\ndata:", "\ndata: {{ .Release.Labels.team }}").finds(
        Rule::RenderError,
        "board.yaml:5",
        "nil pointer",
    );
    assert_eq!(
        (finding.severity, &finding.resource.unwrap()["spec"]),
        (Severity::Error, &json!({"board": {"enabled": true}}))
    );
    Folder::helm_project().edit(SERVER_FILE, "nindent 8", "nindent 2").finds(
        Rule::RenderError,
        "server.yaml:11",
        "invalid YAML",
    );
}

#[test]
fn a_block_that_forgets_the_root_fails_whatever_the_value() {
    let folder = Folder::helm_project();
    folder.edit(SERVER_FILE, "toYaml . |", "toYaml .Values.tolerations |");
    folder.finds(Rule::RenderError, "server.yaml:11", "when tolerations is set");
}

#[test]
fn a_pattern_behind_a_switch_must_match_a_file() {
    let folder = Folder::helm_project();
    folder
        .edit(BOARD_FILE, "\ndata:", "\n{{ range $name, $_ := .Files.Glob \"boards/*\" }}{{ end }}\ndata:")
        .is_silent();
    let finding = folder.edit(BOARD_FILE, "boards/*", "panels/*").finds(Rule::MissingFile, "board.yaml:5", "panels/*");
    assert_eq!(finding.severity, Severity::Error);
}

#[test]
fn a_library_is_not_switched_off_by_its_tag() {
    let folder = Folder::helm_project();
    let dependency = "dependencies: [{name: lib, version: 1.0.0, tags: [lib]}], name:";
    folder.remove("helm-charts/app/templates/_names.tpl").edit("helm-charts/app/Chart.yaml", "name:", dependency);
    folder.write("helm-charts/app/charts/lib/Chart.yaml", "{apiVersion: v2, name: lib, version: 1.0.0, type: library}");
    folder.write("helm-charts/app/charts/lib/templates/_names.tpl", r#"{{ define "board.name" }}board{{ end }}"#);
    folder.is_silent();
}

#[test]
fn a_made_up_value_that_is_only_passed_on_is_no_defect() {
    let folder = Folder::helm_project();
    folder.edit(CRD_FILE, "  image:", "  workload: {type: string}\n              image:");
    folder.edit(SERVER_FILE, "kind: Deployment", r#"kind: {{ .Values.workload | default "Deployment" }}"#).is_silent();
}

#[test]
fn a_deliberate_refusal_is_no_defect() {
    let refusal = r#"{{ if eq .Values.board.theme "dark" }}{{ fail "not yet" }}{{ end }}apiVersion"#;
    Folder::helm_project()
        .edit(BOARD_FILE, "apiVersion", refusal)
        .remove("helm-charts/app/boards/dark.json")
        .is_silent();
}

#[test]
fn objects_that_kubernetes_would_refuse_are_found() {
    for (file, from, to, place, words) in [
        (
            BOARD_FILE,
            "theme: {{ .Values.board.theme }}",
            "theme: {{ .Values.board.enabled }}",
            "board.yaml:6",
            "data.theme must be a string",
        ),
        (SERVER_FILE, "{labels: {app: web}}", "{labels: {app: www}}", "server.yaml:6", "does not match"),
        (SERVER_FILE, "- name: web", "- name: Web", "server.yaml:14", "containers[0].name must be"),
        (
            SERVER_FILE,
            "- name: web",
            "- name: web\n        volumeMounts: [{name: a, mountPath: /a}]",
            "server.yaml:15",
            "names no volume",
        ),
        (SERVER_FILE, "apps/v1", "apps/v1beta2", "server.yaml:1", "apps/v1beta2"),
    ] {
        Folder::helm_project().edit(file, from, to).finds(Rule::InvalidObject, place, words);
    }
}

#[test]
fn random_output_is_unstable_unless_a_lookup_keeps_it() {
    let secret = |value: &str| {
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: key}}\ndata:\n  key: {{{{ {value} }}}}\n")
    };
    let (folder, file) = (Folder::helm_project(), "helm-charts/app/templates/key.yaml");
    folder.write(file, &secret("randAlphaNum 16 | b64enc")).finds(Rule::UnstableOutput, "key.yaml:5", "data.key");
    folder.write(file, &secret("toString .Release.Revision | b64enc")).finds(
        Rule::UnstableOutput,
        "key.yaml:5",
        "data.key",
    );
    folder
        .write(file, &secret(r#"lookup "v1" "Secret" "" "key" | dig "data" "key" (randAlphaNum 16 | b64enc)"#))
        .is_silent();
}

#[test]
fn an_exploration_that_is_cut_short_is_an_error() {
    let settings = Settings { limits: Limits { max_trials: 3, ..Limits::default() }, ..Settings::default() };
    let report = Folder::helm_project().report_with(&settings);
    assert_eq!(only(report, Rule::Incomplete, "watches.yaml:1", "cut short after 3").severity, Severity::Error);
}

#[test]
fn an_exploration_of_the_previous_release_that_is_cut_short_is_an_error() {
    let metadata = ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    let old = Folder::with(&[metadata, ("templates/NOTES.txt", "{{ .Values.a }}{{ .Values.b }}{{ .Values.c }}")]);
    let limits = Limits { max_trials: 2, ..Limits::default() };
    let settings = Settings { limits, previous: vec![Input::Path(old.path(""))], ..Settings::default() };
    let report = Folder::with(&[metadata]).report_with(&settings);
    assert!(report.findings.iter().any(|it| it.rule == Rule::Incomplete && it.severity == Severity::Error));
}

#[test]
fn a_chart_on_its_own_is_explored() {
    let folder = Folder::helm_project();
    folder.remove("helm-charts/app/boards/light.json");
    let report = check(&[Input::Path(folder.path("helm-charts/app"))], &Settings::default());
    assert_eq!(
        only(report, Rule::MissingFile, "board.yaml:7", "light.json").resource,
        Some(json!({"board": {"enabled": true}}))
    );
}

#[test]
fn a_chart_that_does_not_compile_is_pointed_into() {
    Folder::helm_project().edit(BOARD_FILE, "| quote", "| quotes").finds(Rule::RenderError, "board.yaml:7", "quotes");
}

#[test]
fn what_an_unreached_branch_lacks_is_a_warning() {
    for (call, words) in [(r#"include "gone" ."#, "lacks gone"), (r#".Files.Get "gone.txt""#, "lacks gone.txt")] {
        let branch = format!("\n{{{{ if gt (int .Values.replicas) 9 }}}}{{{{ {call} }}}}{{{{ end }}}}\ndata:");
        let finding =
            Folder::helm_project().edit(BOARD_FILE, "\ndata:", &branch).finds(Rule::MissingFile, "board.yaml:5", words);
        assert_eq!(finding.severity, Severity::Warning);
    }
}

#[test]
fn a_file_in_a_variable_is_needed_unless_the_variable_is_tested() {
    let folder = Folder::helm_project();
    folder.edit(BOARD_FILE, "\ndata:", "\n{{ $all := .Files.Glob \"panels/*\" }}{{ range $all }}{{ end }}\ndata:");
    folder.finds(Rule::MissingFile, "board.yaml:5", "panels/*");
    folder.edit(BOARD_FILE, "range $all", "if $all").is_silent();
}

#[test]
fn the_start_of_a_value_is_not_tried_as_a_value() {
    let image = r#"{{ if eq (substr 0 7 .Values.image) "sha256:" }}web@{{ end }}{{ .Values.image }}"#;
    Folder::helm_project().edit(SERVER_FILE, "{{ .Values.image | quote }}", image).is_silent();
}

#[test]
fn a_fresh_key_is_unstable() {
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {key: {{ (genCA \"a\" 1).Key | b64enc }} }}";
    Folder::helm_project().write("helm-charts/app/templates/key.yaml", secret).finds(
        Rule::UnstableOutput,
        "key.yaml:1",
        "data.key",
    );
}

#[test]
fn a_chart_on_its_own_is_not_blamed_for_a_dependency_that_can_be_fetched() {
    let folder = Folder::chart("", "");
    let dependency = "dependencies: [{name: lib, version: 1.0.0, repository: 'https://example.com'}], name:";
    folder.edit("Chart.yaml", "name:", dependency).finds(Rule::Incomplete, "Chart.yaml:1", "charts/");
}
