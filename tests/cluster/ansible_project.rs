//! An Ansible project from `init` on: `check`, `dev`, and the rights that `manifests` gives it.

use serde_json::json;

use crate::harness::{Case, assert_mentions};
use crate::shipping::install;

fn scaffolded(more: &[&str]) -> Case {
    let case = Case::new(&[]);
    let names = ["--project-name", &case.namespace, "--group", &case.namespace, "--domain", "example.com"];
    case.opwright(
        &[&["init", "--force", "--plugins=ansible", "--kind=App", "--version=v1"], &names[..], more].concat(),
    )
    .success();
    std::fs::remove_dir_all(case.folder().join("chart")).unwrap();
    case
}

#[test]
fn a_new_project_has_no_findings_and_its_sample_gets_ready() {
    let case = scaffolded(&["--generate-playbook"]);
    let checked = case.opwright(&["check", "."]);
    assert_mentions(&(checked.stdout + &checked.stderr), &["0 errors, 0 warnings"]);

    let mut dev =
        case.opwright_command(&["dev", "--once", "--context=opwright-sandbox", "--namespace", &case.namespace]);
    let output = dev.envs(case.ansible_variables()).output().unwrap();

    let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{shown}");
    assert_mentions(&shown, &["Deployment", "app-sample"]);
    case.opwright(&["create", "api", "--kind=Site"]).success();
    assert!(case.folder().join("roles/site/tasks/main.yml").exists());
    assert_mentions(&case.opwright(&["render", "config/samples/roles_v1alpha1_site.yaml"]).failure(), &["Ansible"]);
    assert_eq!(case.opwright(&["image", "--output=image.tar"]).code, Some(2));
}

#[test]
fn the_rights_in_the_manifests_cover_a_run() {
    let case = scaffolded(&[]);
    let operator = case.ansible().token(&install(&case)).start();

    case.install("web", json!({"replicas": 1})).uninstall();

    let refused: Vec<_> = operator.proxy.requests().into_iter().filter(|request| request.code == Some(403)).collect();
    assert_eq!(refused, []);
}
