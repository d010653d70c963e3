//! What `opwright bundle` writes, before OLM's validators.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::*;

fn opwright(folder: &Path, arguments: &[&str]) {
    let output = Command::new(env!("CARGO_BIN_EXE_opwright")).args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Bundles a project into `folder`, and gives the errors and warnings that OLM finds in it.
fn bundle(folder: &Path, project: &[&str]) -> Answer {
    let flags = ["--version=1.2.0", "--replaces=1.1.0", "--image=example.com/operator:1", "--output-dir=bundle"];
    opwright(folder, &[&["bundle"], project, &flags].concat());
    errors_in(folder)
}

/// Which kinds and versions have a sample is the author's choice, so that warning is left out.
fn errors_in(folder: &Path) -> Answer {
    let found = ask("bundle", &[json!(folder.join("bundle"))]).remove(0)?;
    let counts = |fault: &&Json| !fault.to_string().contains("should have an example annotation");
    Ok(found.as_array().unwrap().iter().filter(counts).cloned().collect())
}

#[test]
fn olm_finds_no_error_in_the_bundles_of_the_built_in_operators_and_the_examples() {
    let [cache, postgres] = ["cache", "postgres"].map(|name| format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR")));
    for project in ["--builtin=argocd", "--builtin=flux", "--builtin=gitlab-runner", &cache, &postgres] {
        assert_eq!(bundle(tempfile::tempdir().unwrap().path(), &[project]), Ok(json!([])), "{project}");
    }
}

#[test]
fn olm_finds_no_error_in_the_bundle_of_a_new_project_until_its_crd_is_gone() {
    for plugin in ["helm", "ansible"] {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        opwright(folder, &["init", "site", "--plugins", plugin, "--domain=example.com", "--group=web", "--kind=Site"]);
        assert_eq!(bundle(folder, &["site"]), Ok(json!([])), "{plugin}");

        let files = fs::read_dir(folder.join("bundle/manifests")).unwrap().map(|entry| entry.unwrap().path());
        let is_crd = |path: &_| fs::read_to_string(path).unwrap().contains("\nkind: CustomResourceDefinition");
        files.filter(is_crd).for_each(|path| fs::remove_file(path).unwrap());
        assert_ne!(errors_in(folder), Ok(json!([])), "{plugin}");
    }
}

#[test]
fn olm_finds_no_error_in_the_bundle_of_a_project_with_a_long_name() {
    let (folder, name) = (tempfile::tempdir().unwrap(), "long-".repeat(12) + "one");
    let folder = folder.path();
    opwright(folder, &["init", &name, "--domain=example.com", "--group=web", "--kind=Site"]);
    assert_eq!(bundle(folder, &[&name, "--package", &name]), Ok(json!([])));
    opwright(
        folder,
        &["bundle", &name, "--version=10.20.30-nightly.20300101", "--image=a:1", "--output-dir=bundle", "--force"],
    );
    assert_eq!(errors_in(folder), Ok(json!([])));
}
