//! `--builtin`, in each command that takes it.

use std::fs;

use opwright_manifest::{items, objects_of};
use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, text};
use crate::templates::SETTINGS;

const BUILTIN: &str = "--builtin=gitlab-runner";

fn printed(case: &Case, arguments: &[&str]) -> Vec<Json> {
    objects_of(&case.opwright(arguments).success()).unwrap()
}

fn flags_of(installation: &[Json]) -> Vec<&str> {
    items(&installation.last().unwrap()["spec"]["template"]["spec"]["containers"][0]["args"]).iter().map(text).collect()
}

#[test]
fn unknown_name_gets_a_suggestion_and_is_a_wrong_call() {
    let case = Case::new(&[]);
    for command in ["run", "render", "diff", "manifests", "image", "bundle", "dev", "check"] {
        let outcome = case.opwright(&[command, "--builtin", "gitlab-runner,gitlab-runer"]);
        assert_eq!(outcome.code, Some(2));
        assert_mentions(&outcome.stderr, &["gitlab-runer", "did you mean `gitlab-runner`?"]);
    }
}

#[test]
fn every_built_in_is_clean() {
    let case = Case::new(&[]);
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/operators")).unwrap().flatten() {
        if entry.path().join("watches.yaml").exists() {
            let name = entry.file_name().into_string().unwrap();
            assert_eq!(case.opwright(&["check", "--strict", "--builtin", &name]).success(), "");
        }
    }
}

#[test]
fn watches_file_is_read_beside_a_built_in_if_it_exists_or_is_named() {
    let case = Case::new(&[SETTINGS]);
    crate::runner::install(&case);
    let installation = printed(&case, &["manifests", BUILTIN]);
    let in_image = || case.operator().env("WATCH_NAMESPACE", &case.namespace).args(&["--watches-file=./watches.yaml"]);
    let runner = r#""kind":"Runner""#;

    let alone = in_image().args(&flags_of(&installation)[..2]).start();
    alone.wait_log(runner);
    assert!(!alone.log().contains(&case.group));
    drop(alone);

    let both = in_image().args(&[BUILTIN]).start();
    case.install("web", json!({}));
    both.wait_log(runner);
    drop(both);

    fs::remove_file(case.folder().join("watches.yaml")).unwrap();
    in_image().args(&[BUILTIN]).start().wait_log(runner);
    assert_mentions(&in_image().args(&[BUILTIN, "--watches-file=other.yaml"]).refusal(), &["other.yaml"]);
    assert_mentions(&in_image().refusal(), &["watches.yaml"]);
}

#[test]
fn built_in_ships_alone_or_with_a_project_that_is_named() {
    let case = Case::new(&[]);
    let project = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cache");
    let kinds = |crds: Vec<Json>| Vec::from_iter(crds.iter().map(|crd| crd["spec"]["names"]["kind"].clone()));
    assert_eq!(kinds(printed(&case, &["manifests", BUILTIN, "--crds-only"])), ["Runner", "WorkloadPolicy"]);
    assert_eq!(
        kinds(printed(&case, &["manifests", project, BUILTIN, "--crds-only"])),
        ["Cache", "Runner", "WorkloadPolicy"]
    );
    assert_eq!(flags_of(&printed(&case, &["manifests", project, BUILTIN]))[..2], [BUILTIN, "--leader-elect"]);

    case.opwright(&["bundle", BUILTIN, "--version=1.0.0", "--image=example.com/opwright:1"]).success();
    let description = case.folder().join("bundle/manifests/opwright-gitlab-runner.clusterserviceversion.yaml");
    assert_mentions(
        &fs::read_to_string(description).unwrap(),
        &[BUILTIN, "runners.apps.gitlab.com", "gitlab-runner-ocp"],
    );

    let same = concat!(env!("CARGO_MANIFEST_DIR"), "/operators/gitlab-runner");
    assert_mentions(&case.opwright(&["manifests", same, BUILTIN]).failure(), &["both serve Runner"]);
}
