//! A chart is not blamed for the values that were made up for it.

use super::*;

const POD: &str = "\
apiVersion: v1
kind: Pod
metadata: {name: a}
spec:
  containers:
  - name: web
    image: web
";

#[test]
fn an_empty_map_may_stand_for_a_list() {
    let template = format!("{POD}{{{{- with .Values.helpers }}}}{{{{ toYaml . | nindent 2 }}}}{{{{ end }}}}");
    for values in ["helpers: {}", "helpers: {}\n# - {name: log, image: log}"] {
        Folder::chart(values, &template).is_silent();
    }
}

#[test]
fn labels_that_break_the_output_are_not_excused_by_a_list() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  labels:\n    a: b\n    \
                    {{ with .Values.labels }}{{ toYaml . | indent 4 }}{{ end }}";
    Folder::chart("labels: {}", template).finds(Rule::RenderError, "", "when labels is set");
}

#[test]
fn the_chart_is_not_told_of_another_kubernetes() {
    let template = r#"apiVersion: policy/v1{{ if semverCompare "<1.21" (toString (.Values.kubeVersion | default "1.30")) }}beta1{{ end }}
kind: PodDisruptionBudget
metadata: {name: a}"#;
    for values in ["kubeVersion:", "kubeVersion: ''"] {
        Folder::chart(values, template).is_silent();
    }
}

#[test]
fn a_made_up_item_may_lack_the_field_that_the_chart_needs() {
    let template =
        format!("{POD}{{{{- range .Values.peers }}}}\n    workingDir: {{{{ printf \"%s\" .folder }}}}{{{{ end }}}}");
    Folder::chart("peers: []", &template).is_silent();
}

#[test]
fn a_word_that_is_compared_and_passed_on_is_the_users_to_get_right() {
    let template =
        format!("{POD}    imagePullPolicy: {{{{ .Values.pull }}}}{{{{ if eq .Values.pull \"never\" }}}}{{{{ end }}}}");
    Folder::chart("pull: Always", &template).is_silent();
    let template = format!("{POD}    workingDir: {{{{ .Values.in }}}}{{{{ if eq .Values.in \"true\" }}}}{{{{ end }}}}");
    Folder::chart("in: ''", &template).is_silent();
}

#[test]
fn a_default_or_a_constant_that_the_crd_forbids_is_not_tried() {
    let folder = Folder::helm_project();
    folder.edit(CRD_FILE, "image: {type: string}", "image: {type: string, minLength: 3}");
    folder
        .edit(SERVER_FILE, "- name: web", r#"- name: {{ if eq .Values.image "no" }}Web{{ else }}web{{ end }}"#)
        .is_silent();
    folder.edit(
        CRD_FILE,
        "            properties:\n              image",
        "            required: [image]\n            properties:\n              image",
    );
    folder.edit(SAMPLE_FILE, "replicas: 2", "image: web").edit(
        "helm-charts/app/values.yaml",
        "image: web",
        "image: ''",
    );
    folder.is_silent();
}

#[test]
fn an_example_in_a_comment_is_a_made_up_value_too() {
    let template = format!("{POD}    volumeMounts: {{{{ toJson .Values.attached }}}}");
    Folder::chart("attached: []\n# - {name: cache, mountPath: /cache}", &template).is_silent();
}

#[test]
fn opwright_keeps_what_is_drawn_for_a_secret_and_nothing_else() {
    let (folder, file) = (Folder::helm_project(), "helm-charts/app/templates/key.yaml");
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\ndata:\n  key: {{ randAlpha 16 | b64enc }}\n";
    folder.on_opwright().write(file, secret).is_silent();
    folder.edit(file, "Secret", "ConfigMap").finds(Rule::UnstableOutput, "key.yaml:5", "data.key");
}

#[test]
fn a_made_up_text_may_stand_where_a_list_is_meant() {
    let template = format!("{POD}    {{{{ with .Values.workingDir }}}}workingDir: {{{{ index . 0 }}}}{{{{ end }}}}");
    Folder::chart("workingDir: ''", &template).is_silent();
}

#[test]
fn a_list_may_hold_the_lines_of_a_map() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: b\n\
                    {{- range .Values.lines }}\n  {{ . }}\n{{- end }}\n  y: z\n";
    Folder::chart("lines: []", template).is_silent();
}

#[test]
fn a_word_that_a_list_is_searched_for_is_no_value_for_it() {
    let template = format!(
        "{POD}  volumes:\n  {{{{- with .Values.disks }}}}{{{{ toYaml . | nindent 2 }}}}{{{{ end }}}}\n  \
         - {{name: {{{{ if contains \"cache\" (quote .Values.disks) }}}}spare{{{{ else }}}}cache{{{{ end }}}}, emptyDir: {{}}}}\n"
    );
    Folder::chart("disks:\n# - {name: logs, emptyDir: {}}", &template).is_silent();
}
