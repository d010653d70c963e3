//! One defect is one finding.

use super::*;

fn chart_of_three(values: &str, helper: &str) -> Folder {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  labels: {{ include \"labels\" . }}\n";
    let folder = Folder::chart(values, template);
    folder.write("templates/b.yaml", &template.replace("ConfigMap", "Secret"));
    let template = template.replace("name: a", "name: c");
    folder.write("templates/c.yaml", &format!("{{{{ if .Values.more }}}}\n{template}{{{{ end }}}}"));
    folder.write("templates/_labels.tpl", helper);
    folder
}

#[test]
fn a_defect_of_a_helper_is_told_once_with_its_other_places() {
    let others = "likewise in 2 other places: b.yaml:5 and c.yaml:6";
    chart_of_three("more: false", "").finds(Rule::MissingFile, "a.yaml:5", others);
    chart_of_three("more: false", r#"{{ define "labels" }}{version: 1}{{ end }}"#).finds(
        Rule::InvalidObject,
        "a.yaml:5",
        others,
    );
}

#[test]
fn different_defects_stay_apart() {
    let folder = chart_of_three("more: false", r#"{{ define "labels" }}{version: 1, tier: true}{{ end }}"#);
    folder.edit("templates/b.yaml", "\"labels\"", "\"gone\"");
    assert_eq!(folder.report().findings.len(), 2);
}

#[test]
fn equal_findings_are_one_and_a_suppression_takes_out_only_its_own_place() {
    let folder = Folder::helm_project();
    let sample = "apiVersion: example.com/v1\nkind: App\nmetadata: {name: web}\nspec:\n  replica: 2\n";
    for name in ["a", "b", "c"] {
        folder.write(&format!("config/samples/{name}.yaml"), sample);
    }
    folder.finds(Rule::DeadField, "a.yaml:5", "2 other places");
    folder.edit("config/samples/a.yaml", "replica: 2", "replica: 2 # opwright-ignore: dead-field -- an old form");
    folder.finds(Rule::DeadField, "b.yaml:5", "1 other place: c.yaml:5");
}

#[test]
fn the_checksum_of_an_unstable_secret_is_the_same_defect() {
    let folder = Folder::helm_project();
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\ndata:\n  key: {{ randAlpha 16 | b64enc }}\n";
    let sum = r#"{annotations: {sum: {{ include "app/templates/token.yaml" . | sha256sum | quote }} }, labels:"#;
    folder.write("helm-charts/app/templates/token.yaml", secret).edit(SERVER_FILE, "{labels:", sum);
    folder.finds(Rule::UnstableOutput, "token.yaml:5", "1 other place: server.yaml");
}

#[test]
fn a_lost_file_of_helpers_or_a_lost_library_is_one_defect() {
    let folder = Folder::helm_project();
    let helpers = r#"{{ define "lib.image" }}{{ .Values.image }}{{ end }}{{ define "lib.note" }}a{{ end }}"#;
    folder.write("helm-charts/app/templates/_lib.tpl", helpers);
    folder.edit(SERVER_FILE, ".Values.image | quote", r#"include "lib.image" ."#);
    folder.edit(BOARD_FILE, "\ndata:", "\ndata:\n  note: {{ include \"lib.note\" . }}").is_silent();
    folder.remove("helm-charts/app/templates/_lib.tpl").finds(Rule::MissingFile, "server.yaml:15", "1 other place");
    folder.edit("helm-charts/app/Chart.yaml", "name:", "dependencies: [{name: lib, version: 1.0.0}], name:");
    folder.finds(Rule::MissingFile, "watches.yaml:1", "lacks the dependencies lib");
}
