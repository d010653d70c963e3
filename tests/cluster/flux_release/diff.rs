//! `opwright diff` for a HelmRelease.

use serde_json::{Value as Json, json};

use super::Site;
use crate::harness::servers::CHART_LAYER;
use crate::harness::{Case, Resource, assert_mentions, control_plane, source_spec};
use crate::templates::{EXTRA, PASSWORD, SERVER, SERVICE, SETTINGS, instant_hook};

/// The live object as a person would write it, with `spec` merged in.
fn edited(resource: &Resource, spec: Json) -> Json {
    let mut live = resource.read();
    opwright_manifest::overlay(live["spec"].as_object_mut().unwrap(), spec.as_object().unwrap().clone());
    json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": {"name": resource.name}, "spec": live["spec"]})
}

/// The exit code, and all that was printed. It runs where there is no project.
fn diff(case: &Case, objects: &[Json], flags: &[&str]) -> (i32, String) {
    let file = case.write("elsewhere/release.yaml", &opwright_project::install::to_yaml(objects));
    let mut command = case.opwright_command(&[&["diff", "release.yaml"], flags].concat());
    let output = command.current_dir(file.parent().unwrap()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_shows((code, printed): (i32, String), parts: &[&str]) -> String {
    assert_eq!(code, 1, "{printed}");
    assert_mentions(&printed, parts);
    printed
}

#[test]
fn it_shows_what_the_pass_then_does_and_writes_nothing() {
    let site = Site::new(&[SETTINGS, SERVER, PASSWORD, EXTRA, &instant_hook("hook", "pre-upgrade", "")]);
    let (case, operator) = (&site.case, site.case.flux().start());
    let release = site.install("web", json!({"values": {"extra": true, "password": "correct-horse"}}));
    assert_eq!(diff(case, &[edited(&release, json!({}))], &[]), (0, String::new()));
    drop(operator);
    let versions = || {
        let all = ["ConfigMap", "Secret"].map(|kind| case.list(kind, "")).concat().into_iter().chain([release.read()]);
        Vec::from_iter(all.map(|object| object["metadata"]["resourceVersion"].clone()))
    };
    let before = versions();
    let change = json!({
        "values": {"greeting": "bye", "image": "example.com/server:2", "extra": false, "password": "battery-staple"},
        "commonMetadata": {"labels": {"team": "shop"}},
    });
    let mut changed = edited(&release, change.clone());
    changed["spec"]["valeus"] = json!({});

    let shown = assert_shows(
        diff(case, &[changed], &[]),
        &[
            "-  greeting: hello",
            "+  greeting: bye",
            "+    team: shop",
            "0 to create, 3 to change, 1 to delete; revision 2",
        ],
    );

    assert_mentions(&shown, &["Would restart: Deployment", "web-hook", "spec.valeus has no effect"]);
    assert!(!shown.contains("horse") && !shown.contains("staple"), "{shown}");
    assert_eq!(versions(), before);
    let _operator = case.flux().start();
    release.upgrade(change);
    assert_eq!((site.greeting(), release.history().len()), (json!("bye"), 2));
    assert_eq!(diff(case, &[edited(&release, json!({}))], &[]), (0, String::new()));
}

#[test]
fn the_chart_comes_from_the_source_that_the_file_names_or_from_a_folder() {
    let site = Site::new(&[SETTINGS]);
    let (case, _operator) = (&site.case, site.case.flux().start());
    let release = site.install("web", json!({}));
    let at = |version: &str| edited(&release, json!({"chart": {"spec": {"version": version}}}));
    site.publish("app", "2.0.0", &[SETTINGS, SERVICE], &[]);

    assert_eq!(diff(case, &[at("1.0.0")], &[]), (0, String::new()));
    assert_shows(diff(case, &[at("2.x")], &[]), &["+++ Service", "1 to create, 0 to change"]);
    assert_shows(diff(case, &[at("3.x")], &[]), &["HelmChart", "3.x"]);

    case.write("elsewhere/app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    case.write("elsewhere/app/values.yaml", "greeting: local");
    case.write("elsewhere/app/templates/settings.yaml", SETTINGS);
    assert_shows(
        diff(case, &[at("3.x")], &["--chart=app"]),
        &["+  greeting: local", "until the chart has another version"],
    );
    assert_shows(diff(case, &[at("1.0.0"), at("2.x")], &["--chart=app"]), &["one HelmRelease"]);
}

#[test]
fn sources_and_values_in_the_same_file_count() {
    let site = Site::new(&[]);
    let (case, _operator) = (&site.case, site.case.flux().start());
    site.web.push_chart("app", "1.0.0", &[("templates/a.yaml", SETTINGS), ("templates/b.yaml", PASSWORD)]);
    site.web.push_chart("app", "1.1.0", &[("templates/a.yaml", SETTINGS), ("templates/c.yaml", SERVICE)]);
    let (url, layer) = (format!("{}/app", site.web.registry()), json!({"mediaType": CHART_LAYER, "operation": "copy"}));
    let spec = json!({"url": url, "insecure": true, "ref": {"tag": "1.0.0"}, "layerSelector": layer});
    let source = case.source("OCIRepository", "app", spec);
    case.secret("values", json!({"values.yaml": "{greeting: hello, password: correct-horse}"}));
    let release = case.flux_object("v2", "HelmRelease", "web");
    let (chart, values) =
        (json!({"kind": "OCIRepository", "name": "app"}), json!({"kind": "Secret", "name": "values"}));
    release.create(json!({"spec": source_spec(json!({"chartRef": chart, "valuesFrom": [values]}))}));
    release.wait_ready();
    let same = edited(&release, json!({}));
    assert_eq!(diff(case, &[same.clone(), edited(&source, json!({}))], &[]), (0, String::new()));

    let newer = edited(&source, json!({"ref": {"tag": "1.1.0"}}));
    assert_shows(diff(case, &[same.clone(), newer], &[]), &["+++ Service", "1 to create"]);
    let texts = json!({"values.yaml": "{greeting: hello, password: battery-staple}"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "values"}, "stringData": texts});
    let shown = assert_shows(diff(case, &[secret, same], &[]), &["web-password", "1 to change"]);
    assert!(!shown.contains("staple"), "{shown}");
}

#[test]
fn a_chart_from_git_with_values_files_is_the_one_that_is_deployed() {
    let site = Site::new(&[]);
    let (case, _operator, repository) = (&site.case, site.case.flux().start(), site.web.git("charts"));
    let chart = ("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    repository.commit(&[
        chart,
        ("app/templates/a.yaml", SETTINGS),
        ("a.yaml", "greeting: a"),
        ("b.yaml", "greeting: b"),
    ]);
    case.source("GitRepository", "charts", json!({"url": repository.url}));
    let with = |file: &str| {
        let source = json!({"kind": "GitRepository", "name": "charts"});
        json!({"chart": {"spec": {"chart": "app", "sourceRef": source, "valuesFiles": [file]}}})
    };
    let release = case.flux_object("v2", "HelmRelease", "web");
    release.create(json!({"spec": source_spec(with("a.yaml"))}));
    release.wait_ready();

    assert_shows(diff(case, &[edited(&release, with("b.yaml"))], &[]), &["+  greeting: b"]);
    release.set(with("b.yaml"));
    release.wait_condition("Ready", true, &["1.0.0+2"]);
    assert_eq!(diff(case, &[edited(&release, json!({}))], &[]), (0, String::new()));
}

#[test]
fn a_new_release_drift_and_what_would_be_refused_are_shown() {
    let site = Site::new(&[SETTINGS, SERVICE]);
    let (case, operator) = (&site.case, site.case.flux().start());
    let release = site.install("web", json!({}));
    drop(operator);
    let with = |spec| diff(case, &[edited(&release, spec)], &[]);

    let namespace = format!("{}-new", case.namespace);
    let mut new = edited(&release, json!({"targetNamespace": namespace, "install": {"createNamespace": true}}));
    new["metadata"]["name"] = "new".into();
    let shown =
        assert_shows(diff(case, &[new], &[]), &["+++ Namespace", "3 to create, 0 to change, 0 to delete; revision 1"]);
    assert!(!shown.contains("error:") && !case.object("Namespace", &namespace).exists(), "{shown}");

    assert_shows(with(json!({"values": {"port": 70_000}})), &["error:", "web-service", "70000"]);
    assert_shows(with(json!({"releaseName": "other"})), &["would be uninstalled"]);
    assert_shows(with(json!({"serviceAccountName": "tenant"})), &[":tenant"]);
    assert_shows(with(json!({"kubeConfig": {"secretRef": {"name": "remote"}}})), &["spec.kubeConfig is not supported"]);
    assert_shows(with(json!({"suspend": true, "values": {"greeting": "bye"}})), &["greeting: bye", "spec.suspend"]);

    case.object("ConfigMap", "web-settings").patch(json!({"data": {"greeting": "by hand"}}));
    assert_eq!(with(json!({})), (0, String::new()));
    assert_shows(with(json!({"driftDetection": {"mode": "enabled"}})), &["-  greeting: by hand", "no new revision"]);
}

#[test]
fn a_take_over_shows_only_the_marks_and_a_stalled_release_says_so() {
    let site = Site::new(&[SETTINGS, PASSWORD, SERVICE]);
    let case = &site.case;
    case.helm(&["install", "web", site.web.folder().join("app-1.0.0.tgz").to_str().unwrap()]);
    case.object("ConfigMap", "web-settings").patch(json!({"data": {"greeting": "by hand"}}));
    let release = site.create("web", json!({}));

    let shown = assert_shows(diff(case, &[edited(&release, json!({}))], &[]), &["no new revision"]);

    let changes = shown.lines().filter(|line| line.starts_with("+ ") || line.starts_with("- "));
    assert_eq!(Vec::from_iter(changes.filter(|line| !line.contains("opwright.dev/"))), [""; 0], "{shown}");
    let _operator = case.flux().start();
    release.wait_ready();
    release.set(json!({"values": {"port": 70_000}}));
    release.wait_condition("Stalled", true, &[]);
    assert_shows(diff(case, &[edited(&release, json!({}))], &[]), &["stalled with RetriesExceeded"]);
    assert_shows(diff(case, &[edited(&release, json!({"values": {"port": 81}}))], &[]), &["port: 81", "revision 3"]);
}

#[test]
fn a_local_chart_needs_no_right_to_sources() {
    let site = Site::new(&[SETTINGS]);
    let (case, _operator) = (&site.case, site.case.flux().start());
    let changed = [edited(&site.install("web", json!({})), json!({"values": {"greeting": "bye"}}))];
    let verbs = ["get", "list", "watch", "patch"];
    let token = case.account(json!([
        {"apiGroups": ["helm.toolkit.fluxcd.io"], "resources": ["helmreleases"], "verbs": verbs},
        {"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": verbs},
    ]));
    case.write("elsewhere/tenant.yaml", &control_plane().kubeconfig_for(&token));
    let chart = format!("--chart={}", site.web.folder().join("app-1.0.0.tgz").display());
    let flags = ["--kubeconfig=tenant.yaml", "-n", &case.namespace, &chart];

    assert_shows(diff(case, &changed, &flags[..3]), &["cannot list", "gitrepositories"]);
    let shown = assert_shows(diff(case, &changed, &flags), &["+  greeting: bye"]);
    assert!(!shown.contains("error:"), "{shown}");
}
