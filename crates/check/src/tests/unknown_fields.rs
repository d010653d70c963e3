//! Fields that a built-in kind does not have.

use super::*;

#[test]
fn a_misspelt_or_misplaced_field_is_found() {
    for (from, to, place, words) in [
        ("  replicas:", "  replica:", "server.yaml:5", "did you mean `replicas`?"),
        ("- name: web", "- name: web\n        hostNetwork: true", "server.yaml:15", "is no field of Container"),
        ("\nspec:", "\npaused: true\nspec:", "server.yaml:4", "paused is no field of Deployment"),
        ("      containers:", "      contaners:", "", "containers is required"),
    ] {
        let report = Folder::helm_project().edit(SERVER_FILE, from, to).report();
        only(report, Rule::InvalidObject, place, words);
    }
}

#[test]
fn a_field_of_a_newer_kubernetes_is_known() {
    Folder::helm_project()
        .edit(SERVER_FILE, "      containers:", "      hostnameOverride: web\n      containers:")
        .is_silent();
}

#[test]
fn a_made_up_key_counts_only_where_its_block_has_spilt() {
    let template = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - name: a\n    image: a\n    \
                    {{- with .Values.resources }}\n    resources: {{- toYaml . | nindent 4 }}{{ end }}\n";
    let folder = Folder::chart("resources: {}", template);
    folder.finds(Rule::InvalidObject, "a.yaml:8", "limits is no field of Container");
    folder.edit("templates/a.yaml", "resources: {{-", "{{-").is_silent();
}

#[test]
fn a_key_that_was_added_to_a_block_is_not_the_charts() {
    let template = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers: [{name: a, image: a}]\n  \
                    securityContext: {{ toJson .Values.guard }}{{ if .Values.guard.enabled }}{{ end }}\n";
    Folder::chart("guard: {runAsUser: 1}", template).is_silent();
    Folder::chart("guard: {enabled: true}", template).finds(Rule::InvalidObject, "a.yaml:6", "enabled is no field");
}
