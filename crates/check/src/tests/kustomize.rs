//! Projects are checked as their Kustomize tree builds them.

use opwright_project::kustomize::Options;

use super::*;
use crate::Severity;

fn json_patch(kind: &str, operation: &str) -> String {
    format!("patches: [{{target: {{kind: {kind}}}, patch: '[{operation}]'}}]")
}

#[test]
fn a_right_that_a_patch_removes_or_no_kustomization_lists_is_missing() {
    let folder = Folder::helm_project();
    folder.kustomize("").is_silent();
    folder.kustomize(&json_patch("ClusterRole", r#"{"op": "remove", "path": "/rules/2"}"#));
    folder.finds(Rule::MissingRbac, "role.yaml:4", "deployments.apps");
    folder.write("config/rbac/unlisted.yaml", ROLE).finds(Rule::MissingRbac, "role.yaml:4", "deployments.apps");
}

#[test]
fn a_field_that_only_a_patch_gives_the_crd_is_not_pruned() {
    let folder = Folder::helm_project();
    folder.edit(CRD_FILE, "              replicas: {type: integer}\n", "");
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/replicas";
    let operation = format!(r#"{{"op": "add", "path": "{path}", "value": {{"type": "integer"}}}}"#);
    folder.kustomize(&json_patch("CustomResourceDefinition", &operation)).is_silent();

    let kustomize = Options { is_off: true, ..Options::default() };
    let findings = folder.report_with(&Settings { kustomize, ..Settings::default() }).findings;
    assert!(findings.iter().any(|finding| finding.rule == Rule::DeadField));
}

#[test]
fn a_finding_points_into_the_patch_that_causes_it_and_is_suppressed_there() {
    let folder = Folder::helm_project();
    let patch = MANAGER.replace("/readyz", "/ping").replace("      - name:", "      - name: proxy\n      - name:");
    folder.write("config/default/patch.yaml", &patch).kustomize("patches: [{path: patch.yaml}]");
    folder.finds(Rule::ProbeMismatch, "config/default/patch.yaml:14", "/ping");
    folder.edit("config/default/patch.yaml", "8081}", "8081} # opwright-ignore: probe-mismatch -- a fork").is_silent();
}

#[test]
fn a_watched_crd_that_the_tree_leaves_out_is_found() {
    let folder = Folder::helm_project();
    folder.kustomize("").edit(KUSTOMIZATION, "../crd, ", "");
    folder.finds(Rule::WatchWithoutCrd, "apps.yaml:3", "config/default does not build its CRD");
}

#[test]
fn a_tree_that_does_not_build_is_a_finding_at_its_line() {
    let folder = Folder::helm_project();
    folder.kustomize("patches:\n- path: absent.yaml").finds(Rule::Unreadable, "kustomization.yaml:4", "absent.yaml");
    folder.kustomize("").write("config/manifests/kustomization.yaml", "resources:\n- ../default\n- ../absent");
    folder.finds(Rule::Unreadable, "manifests/kustomization.yaml:3", "absent");
}

#[test]
fn a_remote_base_is_not_fetched_unasked() {
    let folder = Folder::helm_project();
    folder.kustomize("components: ['http://127.0.0.1:1/a/b//c']");
    assert_eq!(folder.finds(Rule::Incomplete, "kustomization.yaml:3", "remote").severity, Severity::Warning);
}

#[test]
fn a_bundle_decides_the_rights_if_the_tree_does_not_build() {
    let lacking_in = |folder: &Folder| {
        let findings = folder.report().findings.into_iter().filter(|finding| finding.rule == Rule::MissingRbac);
        Vec::from_iter(findings.map(|finding| finding.place.file.rsplit('/').next().unwrap().to_owned()))
    };
    let bundle = "kind: ClusterServiceVersion\nspec: {install: {spec: {deployments: [{}], permissions: [{rules: [
        {apiGroups: ['', example.com, apps], resources: ['*'], verbs: ['*']}]}]}}}";
    let folder = Folder::helm_project();
    folder.edit(ROLE_FILE, ", configmaps", "").kustomize("patches: [{path: absent.yaml}]");
    assert_eq!(lacking_in(&folder), ["role.yaml"]);
    assert!(lacking_in(folder.write("bundle/app.yaml", bundle)).is_empty());
    assert_eq!(lacking_in(folder.edit("bundle/app.yaml", ", apps]", "]")), ["app.yaml"]);
    assert_eq!(lacking_in(folder.write("bundle/app.yaml", bundle).kustomize("")), ["role.yaml"]);
}

#[test]
fn a_tree_that_needs_a_generated_file_is_not_blamed() {
    let folder = Folder::helm_project();
    folder.kustomize("patches: [{path: image.yaml}]").write(".gitignore", "bin\n/other/image.yaml\n");
    folder.finds(Rule::Unreadable, "kustomization.yaml:3", "does not build");
    folder.edit(".gitignore", "other", "config/default").finds(Rule::Incomplete, "kustomization.yaml:3", "not built");

    folder.kustomize("").remove("config/manager/kustomization.yaml");
    folder.finds(Rule::Unreadable, "kustomization.yaml:1", "does not build");
    folder.write(".gitignore", "config/manager/kustomization.yaml");
    folder.finds(Rule::Incomplete, "kustomization.yaml:1", "not built");
}

#[test]
fn a_tree_that_its_project_builds_without_the_load_restrictor_is_not_blamed() {
    let folder = Folder::helm_project();
    folder.write("notes.txt", "a").kustomize("configMapGenerator: [{name: notes, files: [../../notes.txt]}]");
    folder.finds(Rule::Unreadable, "kustomization.yaml:3", "load restrictor");
    folder.write("Makefile", "all:\n\tkustomize build --load-restrictor LoadRestrictionsNone config/default\n");
    folder.finds(Rule::Incomplete, "kustomization.yaml:3", "not built");
}
