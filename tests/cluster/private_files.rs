//! A chart's or a role's repository, credentials and links to other places reach no project, image or record.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use opwright_manifest::items;
use serde_json::{Value as Json, json};

use crate::harness::servers::archive;
use crate::harness::{Case, assert_mentions, text};

/// In each file that must stay behind.
const MARK: &str = "do-not-ship";
const READER: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-files"}
data:
  key: {{ .Files.Get "certs/demo.key" | quote }}
  named: {{ .Files.Get .Values.settings | quote }}
  boards: {{ (.Files.Glob "boards/*.json").AsConfig | trim | quote }}
  verbs: {{ list "*" | toJson | quote }}
"#;

/// Its chart reads three private files, and has others that it does not read, in its subcharts too.
fn untidy() -> Case {
    let case = Case::new(&[READER]);
    case.write("chart/values.yaml", "settings: defaults.env");
    case.write("chart/certs/demo.key", "demo");
    case.write("chart/defaults.env", "A=1");
    case.write("shared/boards/main.json", "board");
    case.write("chart/README.md", "Read me.");
    case.write("shared/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");
    case.write("shared/sub/README.md", "Read me too.");
    for path in
        ["chart/.git/config", "chart/.env", "chart/certs/ca.key", "shared/sub/.env", "shared/boards/notes", "token"]
    {
        case.write(path, MARK);
    }
    case.write("chart/deploy", &format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{MARK}"));
    let description = b"{apiVersion: v2, name: packed, version: 1.0.0}";
    let packed = archive(&[("packed/Chart.yaml", description), ("packed/id_rsa", MARK.as_bytes())]);
    fs::create_dir(case.folder().join("chart/charts")).unwrap();
    fs::write(case.folder().join("chart/charts/packed-1.0.0.tgz"), &packed).unwrap();
    fs::write(case.folder().join("chart/app-0.9.0.tgz"), &packed).unwrap();
    for (link, target) in [
        ("boards", "../shared/boards"),
        ("notes.txt", "../token"),
        ("alias.txt", ".env"),
        ("charts/sub", "../../shared/sub"),
    ] {
        symlink(target, case.folder().join("chart").join(link)).unwrap();
    }
    case
}

type Contents = BTreeMap<String, Vec<u8>>;

/// Adds a file, and all that it holds if it is an archive.
fn add_file(path: String, content: Vec<u8>, found: &mut Contents) {
    let mut plain = Vec::new();
    if GzDecoder::new(&content[..]).read_to_end(&mut plain).is_ok() {
        add_entries(&path, &plain, found);
    }
    found.insert(path, content);
}

fn add_entries(path: &str, tar: &[u8], found: &mut Contents) {
    for entry in tar::Archive::new(tar).entries().unwrap() {
        let (mut entry, mut content) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut content).unwrap();
        add_file(format!("{path}/{}", entry.path().unwrap().display()), content, found);
    }
}

fn add_folder(folder: &Path, found: &mut Contents) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            add_folder(&path, found);
        } else {
            add_file(path.display().to_string(), fs::read(&path).unwrap(), found);
        }
    }
}

#[track_caller]
fn assert_tidy(found: &Contents, expected: &[&str]) {
    let marked: Vec<_> = found.iter().filter(|(_, content)| String::from_utf8_lossy(content).contains(MARK)).collect();
    assert_eq!(marked.iter().map(|(path, _)| path.as_str()).collect::<Vec<_>>(), [""; 0]);
    for end in expected {
        assert!(found.keys().any(|path| path.ends_with(end)), "{end} is not among {:#?}", found.keys());
    }
}

/// Any small program will do, as the image is not run. Returns the image's files and the warnings.
fn image(case: &Case, flags: &[&str]) -> (Contents, String) {
    let outcome = case.opwright(&[&["image", "--program=/usr/bin/env", "--output=image.tar"], flags].concat());
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    let mut found = Contents::new();
    add_entries("", &fs::read(case.folder().join("image.tar")).unwrap(), &mut found);
    (found, outcome.stderr)
}

fn write_crd(case: &Case) {
    case.write("config/crd/bases/apps.json", &case.definition("App").read().to_string());
}

const NEEDED: [&str; 6] =
    ["certs/demo.key", "defaults.env", "boards/main.json", "README.md", "sub/README.md", "1.0.0.tgz/chart/Chart.yaml"];

#[test]
fn init_copies_what_the_chart_reads_and_names_what_it_leaves_out() {
    let case = untidy();

    let outcome = case.opwright(&["init", "project", "--helm-chart=chart"]);

    assert_mentions(&outcome.stderr, &["chart/.git belongs", "chart/.env is hidden", "notes.txt is linked", "id_rsa"]);
    let mut found = Contents::new();
    add_folder(&case.folder().join("project"), &mut found);
    assert_tidy(&found, &NEEDED);
    let render = |chart| case.opwright(&["template", "web", chart]).success();
    assert_eq!(render("project/helm-charts/app"), render("chart"));
}

#[test]
fn init_leaves_the_private_files_of_a_local_dependency_out() {
    let case = untidy();
    let dependency = "{name: app, version: 1.0.0, repository: 'file://../chart'}";
    case.write(
        "top/Chart.yaml",
        &format!("{{apiVersion: v2, name: top, version: 1.0.0, dependencies: [{dependency}]}}"),
    );
    symlink("../token", case.folder().join("top/notes.txt")).unwrap();

    case.opwright(&["init", "project", "--helm-chart=top"]).success();

    let mut found = Contents::new();
    add_folder(&case.folder().join("project"), &mut found);
    assert_tidy(&found, &NEEDED);
}

#[test]
fn a_new_copy_of_a_chart_removes_no_repository_and_nothing_behind_a_link() {
    let case = Case::new(&[]);
    case.opwright(&["init", "--force", "--helm-chart=chart"]).success();
    let kept = [case.write("helm-charts/app/.git/HEAD", ""), case.write("shared/a.txt", "")];
    let stale = case.write("helm-charts/app/templates/old.yaml", "");
    symlink("../../shared", case.folder().join("helm-charts/app/shared")).unwrap();

    case.opwright(&["create", "api", "--force", "--helm-chart=chart"]).success();

    assert!(kept.iter().all(|file| file.exists()) && !stale.exists());
}

#[test]
fn an_image_has_what_a_folder_or_a_package_reads_and_no_other_private_file() {
    let case = untidy();
    write_crd(&case);
    let (found, warnings) = image(&case, &[]);
    assert_tidy(&found, &NEEDED);
    assert_mentions(
        &warnings,
        &["chart/certs/ca.key looks like a key", "demo.key looks like a key or credentials, but is kept"],
    );

    let description = b"{apiVersion: v2, name: app, version: 1.0.0}";
    let package = archive(&[("app/Chart.yaml", description), ("app/.env", MARK.as_bytes())]);
    fs::write(case.folder().join("app.tgz"), package).unwrap();
    case.write("watches.yaml", "- {group: GROUP, version: v1, kind: App, chart: app.tgz}");
    assert_tidy(&image(&case, &[]).0, &["app.tgz/chart/Chart.yaml"]);
}

#[test]
fn an_image_has_what_a_role_reads_and_no_other_private_file() {
    let tasks = r#"
- set_fact:
    secret: {tls.key: "{{ lookup('file', 'demo.key') }}"}
    settings: "{{ lookup('template', '.settings.j2') }}"
    boards: "{{ lookup('fileglob', 'boards/*') }}"
"#;
    let case = Case::with_role(tasks, "");
    write_crd(&case);
    for path in [
        "roles/app/templates/.settings.j2",
        "roles/app/files/demo.key",
        "shared/boards/main.json",
        "shared/defaults/main.yml",
    ] {
        case.write(path, "{}");
    }
    for path in ["roles/app/files/tls.key", "roles/app/.env", "roles/app/files/.env", "roles/app/kubeconfig", "token"] {
        case.write(path, MARK);
    }
    for (link, target) in [("files/boards", "shared/boards"), ("defaults", "shared/defaults"), ("files/notes", "token")]
    {
        symlink(case.folder().join(target), case.folder().join("roles/app").join(link)).unwrap();
    }
    // The folder of the watches file is the project, so the links above now lead out of it.
    fs::create_dir(case.folder().join("project")).unwrap();
    for part in ["roles", "config", "watches.yaml"] {
        fs::rename(case.folder().join(part), case.folder().join("project").join(part)).unwrap();
    }
    case.opwright(&["image", "--no-project", "--program=/usr/bin/env", "--tag=example.com/base", "--output=base.tar"])
        .success();

    let (found, warnings) = image(&case, &["project", "--base=base.tar"]);

    assert_tidy(&found, &[".settings.j2", "files/demo.key", "files/boards/main.json", "defaults/main.yml"]);
    assert_mentions(
        &warnings,
        &["files/tls.key looks like a key or credentials, so it is left out", "files/notes is linked"],
    );
}

#[test]
fn a_record_holds_no_private_file_and_the_chart_still_reads_them() {
    let case = untidy();
    let _operator = case.start();

    let app = case.install("web", json!({}));

    let packed = BASE64_STANDARD.decode(app.record(1).secret("release")).unwrap();
    let record: Json = serde_json::from_reader(GzDecoder::new(&packed[..])).unwrap();
    assert_eq!(Vec::from_iter(items(&record["chart"]["files"]).iter().map(|file| text(&file["name"]))), ["README.md"]);
    let data = case.object("ConfigMap", "web-files").at("/data");
    assert_eq!(data, json!({"key": "demo", "named": "A=1", "boards": "main.json: board", "verbs": r#"["*"]"#}));
}

#[test]
fn helms_release_of_the_same_folder_is_taken_over_without_a_revision() {
    let case = untidy();
    case.helm(&["install", "web", "chart"]);
    let app = case.create("web", json!({}));
    app.record(1).patch(json!({"metadata": {"ownerReferences": [
        {"apiVersion": format!("{}/v1", case.group), "kind": "App", "name": "web", "uid": app.uid()},
    ]}}));

    let _operator = case.start();

    app.wait_ready();
    assert_eq!(app.history(), ["1 deployed"]);
}
