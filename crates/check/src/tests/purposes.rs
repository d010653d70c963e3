//! Files that look like samples or manifests, and are something else.

use super::*;

const SAMPLE: &str = "apiVersion: example.com/v1\nkind: App\nmetadata: {name: web}\nspec: {board: {theme: blue}}\n";

fn with(path: &str, content: &str) -> Folder {
    Folder::with(&[("crds/apps.yaml", CRD), (path, content)])
}

#[test]
fn tests_patches_and_counterexamples_are_not_samples() {
    for path in ["examples/app.yaml", "clusters/test/app.yaml", "e2e-operator/app.yaml"] {
        with(path, SAMPLE).finds(Rule::InvalidObject, "app.yaml:4", "must be one of");
    }
    for path in ["tests/a.yaml", "e2e-suite/a.yaml", "02-assert.yaml", "theme-patch.yaml", "examples/invalid/a.yaml"] {
        with(path, SAMPLE).is_silent();
    }
    with("smoke/ready.yaml", SAMPLE).write("smoke/chainsaw-test.yaml", "").is_silent();
    with("base/a.yaml", SAMPLE).write("prod/kustomization.yaml", "patches: [{path: ../base/a.yaml}]").is_silent();
}

#[test]
fn excerpts_assertions_and_blanks_to_fill_in_are_not_refused() {
    let strict = CRD.replace(
        "        properties:\n          spec:",
        "        required: [spec]\n        properties:\n          spec:",
    );
    for (from, to) in [
        ("metadata: {name: web}", ""),
        ("spec: {board: {theme: blue}}", "status: {ready: true}"),
        ("blue", "<theme>"),
        ("blue", "$THEME"),
        ("blue", "($theme)"),
    ] {
        with("app.yaml", &SAMPLE.replace(from, to)).write("crds/apps.yaml", &strict).is_silent();
    }
}

#[test]
fn a_required_field_may_come_from_a_webhook() {
    let folder = with("app.yaml", &SAMPLE.replace("blue", "dark"));
    folder.edit("crds/apps.yaml", "board:\n", "board:\n                required: [enabled]\n");
    folder.finds(Rule::InvalidObject, "app.yaml:4", "is required");
    folder
        .write("hook.yaml", "{kind: MutatingWebhookConfiguration, webhooks: [{rules: [{resources: [apps]}]}]}")
        .is_silent();
}

#[test]
fn a_stale_copy_of_a_crd_does_not_refuse_a_sample() {
    with("app.yaml", SAMPLE).write("install/apps.yaml", &CRD.replace("dark", "blue")).is_silent();
}

#[test]
fn only_what_the_api_server_prunes_is_called_pruned() {
    let folder = with("app.yaml", &SAMPLE.replace("board: {theme: blue}", "tolerations: [{key: a}]"));
    let open = "x-kubernetes-preserve-unknown-fields: true";
    folder.edit("crds/apps.yaml", &format!(", {open}}}"), &format!("}}, {open}")).is_silent();
    with("app.yaml", &SAMPLE.replace("board", "image")).finds(Rule::InvalidObject, "app.yaml:4", "type string");
}

#[test]
fn a_file_that_is_not_yaml_matters_if_it_may_hold_objects() {
    with("logs/run.json", "{\"a\": 1}\n{\"a\": 2}\n").is_silent();
    with("app.yaml", &format!("{SAMPLE}status: [")).finds(Rule::Unreadable, "app.yaml:5", "not valid YAML");
}

#[test]
fn a_patch_that_nothing_lists_is_not_a_workload() {
    let patch = MANAGER.replace("8081", "health");
    with("probe-patch.yaml", &patch).is_silent();
    with("probe.yaml", &patch).finds(Rule::ProbeMismatch, ":13", "health");
}
