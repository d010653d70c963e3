//! What a watch entry adds to its chart.

use super::*;

const STATUS_FILE: &str = "helm-charts/app/templates/_status.tpl";
const OPEN: &str = "{x-kubernetes-preserve-unknown-fields: true}";

/// `legacy` is read by the status alone, and under a name that no search of the text would find.
const STATUS: &str = r#"{{- define "app.status" }}
{{- $server := lookup "apps/v1" "Deployment" .Release.Namespace .Release.Name }}
ready: {{ dig "status" "readyReplicas" 0 $server }}
message: {{ quote .Report.failure }}
legacy: {{ index .Values (print "leg" "acy") | default false }}
region: {{ quote .Values.settings.region }}
{{- end }}
"#;

fn project() -> Folder {
    let project = Folder::helm_project();
    let fields = "statusTemplate: app.status, settings: {region: $REGION}, \
                  objects: [{match: {kind: Deployment}, patches: [{from: podSpec, root: spec.template.spec}]}]";
    let described = "legacy: {type: boolean}
              podSpec: {type: array, items: {type: object, properties: {patch: {type: string}}}}
              image:";
    project.edit("watches.yaml", "helm-charts/app", &format!("helm-charts/app, {fields}"));
    project.edit(CRD_FILE, "          spec:\n", &format!("          status: {OPEN}\n          spec:\n"));
    project.edit(CRD_FILE, "image:", described).write(STATUS_FILE, STATUS).is_silent();
    project
}

#[test]
fn status_template_that_needs_an_object_to_exist_is_found() {
    let project = project();
    project.edit(STATUS_FILE, r#"dig "status" "readyReplicas" 0 $server"#, "$server.spec.replicas");
    project.finds(Rule::RenderError, "_status.tpl:3", "the status template fails");
}

#[test]
fn status_template_that_a_failures_text_breaks_is_found() {
    let project = project();
    project.edit(STATUS_FILE, "quote .Report.failure", ".Report.failure");
    project.finds(Rule::RenderError, "watches.yaml:1", "of its output");
}

#[test]
fn status_field_that_the_crd_prunes_is_found() {
    let closed = "{properties: {ready: {}, message: {}, legacy: {}}}";
    project().edit(CRD_FILE, OPEN, closed).finds(Rule::DeadField, "apps.yaml:16", "prints status.region");
}

#[test]
fn field_that_only_names_a_needed_resource_is_not_dead() {
    let project = project();
    project.edit(CRD_FILE, "legacy:", "database: {type: string}\n              legacy:");
    project.finds(Rule::DeadField, "", "spec.database");
    project.edit("watches.yaml", "settings:", "needs: [{kind: Database, nameFrom: database}], settings:").is_silent();
}

#[test]
fn lookups_find_the_objects_beside_the_samples() {
    let project = project();
    let guarded = r#"{{ if (lookup "v1" "Secret" .Release.Namespace "key").data }}a: [{{ end }}"#;
    project.write("helm-charts/app/templates/guarded.yaml", guarded).is_silent();
    project
        .write("config/samples/key.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: b}}");
    project.finds(Rule::RenderError, "guarded.yaml:1", "fails to render");
}

#[test]
fn what_is_generated_once_is_stable() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\ndata:\n  key: {{ randAlphaNum 16 | b64enc }}\n";
    let project = project();
    project.write("helm-charts/app/templates/key.yaml", secret).finds(Rule::UnstableOutput, "key.yaml:5", "data.key");
    project.edit("watches.yaml", "objects: [", "objects: [{match: {name: key}, generateOnce: [key]}, ").is_silent();
}

#[test]
fn lookups_find_the_samples_of_other_watched_kinds() {
    let project = Folder::helm_project();
    let needy = r#"{{ $app := lookup "example.com/v1" "App" .Release.Namespace "web" }}
{{ if not $app }}{{ fail "there is no App" }}{{ end }}
{{ if and (eq $app.spec.image "usual") $app.status.conditions }}{{ include "gone" . }}{{ end }}"#;
    project.edit("watches.yaml", "\n", "\n- {group: example.com, version: v1, kind: Tool, chart: helm-charts/tool}\n");
    let (start, _) = CRD.split_once("openAPIV3Schema:").unwrap();
    project.write(
        "config/crd/bases/tools.yaml",
        &format!("{start}openAPIV3Schema: {OPEN}").replace("apps", "tools").replace("App", "Tool"),
    );
    project.edit(CRD_FILE, "image: {type: string}", "image: {type: string, default: usual}");
    project.write("helm-charts/tool/Chart.yaml", "{apiVersion: v2, name: tool, version: 1.0.0}");
    project.write("helm-charts/tool/templates/a.yaml", needy).on_opwright();
    project.finds(Rule::MissingFile, "a.yaml:3", "no template \"gone\"");
}

#[test]
fn steps_that_wait_for_each_other_behind_a_switch_are_found() {
    let project = project();
    project.edit("watches.yaml", "objects: [", "objects: [{match: {kind: ConfigMap}, after: [{kind: Deployment}]}, ");
    project.is_silent();
    project.edit("watches.yaml", "objects: [", "objects: [{match: {kind: Deployment}, after: [{kind: ConfigMap}]}, ");
    let finding = project.finds(Rule::RenderError, "watches.yaml:1", "wait for each other");
    assert!(finding.message.ends_with("(when board.enabled is true)"), "{}", finding.message);
}
