//! Charts from repositories, and missing dependencies, in `template`, `init` and `dev`.

use std::fs;

use crate::harness::servers::Web;
use crate::harness::{Case, assert_mentions, text};

const TEMPLATE: (&str, &str) = (
    "templates/a.yaml",
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}\ndata:\n  version: {{ .Chart.Version }}\n",
);

fn depend_on(case: &Case, web: &Web) {
    web.publish("indexed", "1.0.0", &[TEMPLATE]);
    web.push_chart("pushed", "2.0.0", &[TEMPLATE]);
    case.write("local/Chart.yaml", "apiVersion: v2\nname: local\nversion: 3.0.0\n");
    case.write("local/templates/a.yaml", TEMPLATE.1);
    let places = [("indexed", web.url.clone()), ("pushed", web.registry()), ("local", "file://../local".into())];
    let listed = places.map(|(name, place)| format!("- {{name: {name}, version: '*', repository: '{place}'}}\n"));
    case.write(
        "chart/Chart.yaml",
        &format!("apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies:\n{}", listed.concat()),
    );
}

#[test]
fn template_names_a_chart_in_any_way_that_helm_does() {
    let (case, web) = (Case::new(&[]), Web::start());
    ["1.0.0", "1.1.0", "2.0.0-rc.1"].iter().for_each(|version| web.publish("app", version, &[TEMPLATE]));
    ["1.0.0", "1.1.0"].iter().for_each(|version| drop(web.push_chart("pushed", version, &[TEMPLATE])));
    web.require_login("me", "correct-horse");
    let login = ["--username=me", "--password=correct-horse"];
    case.helm(&[&["repo", "add", "stored", &web.url][..], &login].concat());
    let (pushed, file) = (web.registry() + "/pushed", format!("{}/app-1.0.0.tgz", web.url));
    for chart in [
        &["app", "--repo", &web.url, login[0], login[1]][..],
        &["stored/app", "--version=~1.0"],
        &["stored/app", "--devel"],
        &[&file, login[0], login[1]],
        &[&pushed, "--plain-http", "--version=1.0.0", login[0], login[1]],
        &[&pushed, "--plain-http", login[0], login[1]],
    ] {
        let arguments = [&["template", "demo"], chart].concat();
        let ours = case.opwright_command(&arguments).env("HOME", case.folder()).output().unwrap();
        let printed = String::from_utf8(ours.stdout).unwrap();
        assert!(ours.status.success(), "{chart:?}: {}", String::from_utf8_lossy(&ours.stderr));
        assert_eq!(printed, case.helm(&arguments), "{chart:?}");
    }
    let refusal = case.opwright(&["template", "app", "--repo", &web.url, login[0], "--password=wrong-horse"]).failure();
    assert!(refusal.contains("401") && !refusal.contains("horse"), "{refusal}");
}

#[test]
fn template_trusts_and_shows_the_certificates_that_it_is_given() {
    let (case, web) = (Case::new(&[]), Web::start_secure());
    web.publish("app", "1.0.0", &[TEMPLATE]);
    ["ca.crt", "tls.crt", "tls.key"].iter().for_each(|file| drop(case.write(file, text(&web.tls_secret[file]))));
    let arguments =
        ["template", "app", "--repo", &web.url, "--cert-file=tls.crt", "--key-file=tls.key", "--ca-file=ca.crt"];
    assert_mentions(&case.opwright(&arguments).success(), &["version: 1.0.0"]);
    assert_mentions(&case.opwright(&arguments[..6]).failure(), &["certificate"]);
}

#[test]
fn template_fetches_missing_dependencies_and_leaves_the_folder_alone() {
    let (case, web) = (Case::new(&[]), Web::start());
    depend_on(&case, &web);
    assert_mentions(&case.opwright(&["template", "chart", "--dependency-update=false"]).failure(), &["lacks"]);
    case.opwright(&["check", "chart"]);
    assert_eq!(web.count("/"), 0);
    let ours = case.opwright(&["template", "chart"]).success();
    assert!(!case.folder().join("chart/charts").exists());
    case.helm(&["dependency", "update", "--plain-http", "chart"]);
    assert_eq!(ours, case.helm(&["template", "chart"]));

    fs::remove_dir_all(case.folder().join("chart/charts")).unwrap();
    let back = "dependencies: [{name: app, repository: 'file://../chart'}]";
    case.write("local/Chart.yaml", &format!("apiVersion: v2\nname: local\nversion: 3.0.0\n{back}\n"));
    assert_mentions(&case.opwright(&["template", "chart"]).failure(), &["cycle: app -> local -> app"]);
}

#[test]
fn init_copies_a_fetched_or_completed_chart_into_the_project() {
    let (case, web) = (Case::new(&[]), Web::start());
    depend_on(&case, &web);
    web.publish("indexed", "1.1.0", &[TEMPLATE]);
    let read = |path: &str| fs::read_to_string(case.folder().join(path)).unwrap();
    case.opwright(&["init", "a", "--helm-chart=indexed", "--helm-chart-repo", &web.url, "--helm-chart-version=1.0.0"])
        .success();
    assert_mentions(&read("a/helm-charts/indexed/Chart.yaml"), &["version: 1.0.0"]);
    case.opwright(&["init", "b", "--helm-chart", &(web.registry() + "/pushed:2.0.0")]).success();
    assert_eq!(read("b/helm-charts/pushed/templates/a.yaml"), TEMPLATE.1);
    case.opwright(&["init", "c", "--helm-chart=chart"]).success();
    assert_mentions(&case.helm(&["template", "c/helm-charts/app"]), &["name: indexed", "name: pushed", "name: local"]);

    let refusal = case.opwright(&["init", "d", "--helm-chart=none", "--helm-chart-repo", &web.url]).failure();
    assert!(refusal.contains("no chart \"none\"") && !case.folder().join("d").exists(), "{refusal}");
}

#[test]
fn dev_fetches_what_a_project_lacks_or_tries_a_chart_without_one() {
    let (case, web) = (Case::new(&[]), Web::start());
    depend_on(&case, &web);
    let kubeconfig =
        opwright_yaml::to_json(&fs::read_to_string(crate::harness::control_plane().kubeconfig()).unwrap()).unwrap();
    let dev = ["dev", "--once", "--context", text(&kubeconfig["current-context"])];
    case.write("sample.yaml", "{apiVersion: GROUP/v1, kind: App, metadata: {name: web}, spec: {}}");
    case.opwright(&[&dev[..], &["--sample=sample.yaml"]].concat()).success();
    assert!(["indexed", "pushed", "local"].iter().all(|name| case.object("ConfigMap", name).exists()));
    assert!(case.folder().join("chart/charts/pushed-2.0.0.tgz").exists());

    let bare = case.neighbour();
    bare.opwright(&[&dev[..], &["--helm-chart=indexed", "--helm-chart-repo", &web.url]].concat()).success();
    assert_eq!(bare.object("ConfigMap", "indexed").at("/data/version"), "1.0.0");
}
