//! Whole charts and the flags of `template`, beside Helm 3 and Helm 4.
//!
//! A case is a file in `charts/`. Each line at its top gives an outcome and the flags for one run, and after that each
//! `-- path --` starts a file. The chart is the folder `chart`, which gets a `Chart.yaml` if it has none.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use opwright_sandbox::{Program, locate};
use tempfile::TempDir;

const HELMS: [(Program, &str); 2] = [(Program::Helm, "3"), (Program::Helm4, "4")];

fn write(file: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, content).unwrap();
}

/// Writes out a case's files, and gives the lines at its top.
fn unpack(case: &str) -> (TempDir, Vec<String>) {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/helm/charts").join(case)).unwrap();
    let mut files = vec![("runs", String::new())];
    for line in text.split_inclusive('\n') {
        match line.strip_prefix("-- ").and_then(|line| line.strip_suffix(" --\n")) {
            Some(path) => files.push((path, String::new())),
            None => files.last_mut().unwrap().1.push_str(line),
        }
    }
    let folder = TempDir::new().unwrap();
    write(&folder.path().join("chart/Chart.yaml"), "apiVersion: v2\nname: demo\nversion: 1.0.0\n");
    files.iter().for_each(|(path, text)| write(&folder.path().join(path), text));
    (folder, files[0].1.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect())
}

fn helm(program: Program, folder: &Path) -> Command {
    let mut command = Command::new(locate(program).unwrap());
    command.current_dir(folder).env("KUBECONFIG", "/dev/null").env_remove("HELM_NAMESPACE");
    command
}

fn ours(major: &str, folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_opwright"));
    command.current_dir(folder).env_remove("HELM_NAMESPACE").args(["template", "--helm-version", major]);
    command
}

fn run(command: &mut Command, flags: &str, stdin: &str) -> Output {
    command.args(flags.split(' ').filter(|flag| !flag.is_empty()));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[track_caller]
fn assert_same(folder: &Path, (program, major): (Program, &str), flags: &str, stdin: &str, code: i32) {
    let expected = run(helm(program, folder).arg("template"), flags, stdin);
    let found = run(&mut ours(major, folder), flags, stdin);
    for (who, output) in [("Helm", &expected), ("Opwright", &found)] {
        assert_eq!(
            output.status.code(),
            Some(code),
            "{who} {major}: {flags}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    let [expected, found] = [expected, found].map(|output| String::from_utf8(output.stdout).unwrap());
    assert!(expected == found, "{flags}\nHelm {major}:\n{expected}\nOpwright:\n{found}");
}

#[test]
fn every_case_renders_or_is_refused_as_by_helm() {
    let cases = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/helm/charts")).unwrap();
    std::thread::scope(|scope| {
        for case in cases.map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
            std::thread::Builder::new().name(case.clone()).spawn_scoped(scope, move || check_case(&case)).unwrap();
        }
    });
}

fn check_case(case: &str) {
    let (folder, runs) = unpack(case);
    assert!(!runs.is_empty());
    for line in runs {
        let (outcome, flags) = line.split_once(':').unwrap();
        let codes = match outcome {
            "renders" => [0, 0],
            "renders in 4" => [1, 0],
            "refused" => [1, 1],
            _ => panic!("unknown outcome in {line:?}"),
        };
        for (helm, code) in HELMS.into_iter().zip(codes) {
            assert_same(folder.path(), helm, &format!("rel chart {flags}"), "", code);
        }
    }
}

#[test]
fn values_come_from_stdin_and_the_name_may_be_left_out() {
    assert_same(unpack("objects.txt").0.path(), HELMS[0], "chart", "", 0);
    assert_same(unpack("set-flags.txt").0.path(), HELMS[0], "rel chart -f -", "\u{FEFF}a: 1\r\nb: |\r\n  x\r\n", 0);
}

#[test]
fn packaged_charts_and_subcharts_render_as_by_helm() {
    let (folder, _) = unpack("subcharts.txt");
    let package = |flags| assert!(run(helm(Program::Helm, folder.path()).arg("package"), flags, "").status.success());
    package("chart/charts/mid --destination chart/charts");
    fs::remove_dir_all(folder.path().join("chart/charts/mid")).unwrap();
    assert_same(folder.path(), HELMS[0], "rel chart", "", 0);
    package("chart");
    assert_same(folder.path(), HELMS[0], "rel top-1.0.0.tgz", "", 0);
}

#[test]
fn links_are_followed_as_by_helm() {
    let (folder, _) = unpack("files.txt");
    write(&folder.path().join("common/linked.yaml"), "\u{FEFF}kind: Linked\r\n");
    symlink("../../common", folder.path().join("chart/templates/shared")).unwrap();
    symlink("a", folder.path().join("chart/f/link")).unwrap();
    assert_same(folder.path(), HELMS[0], "rel chart", "", 0);
    symlink("nowhere", folder.path().join("chart/dangling")).unwrap();
    assert_same(folder.path(), HELMS[0], "rel chart", "", 1);
}

#[test]
fn the_output_folder_gets_the_files_that_helm_writes() {
    fn contents(folder: &Path) -> Vec<String> {
        let mut entries: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        entries.sort();
        let content =
            |path: &Path| if path.is_dir() { contents(path).concat() } else { fs::read_to_string(path).unwrap() };
        entries.iter().map(|path| format!("{}: {}", path.file_name().unwrap().display(), content(path))).collect()
    }
    let (folder, _) = unpack("output.txt");
    run(helm(Program::Helm, folder.path()).arg("template"), "rel chart --include-crds --output-dir helm", "");
    for _ in 0..2 {
        assert!(run(&mut ours("3", folder.path()), "rel chart --include-crds --output-dir ours", "").status.success());
        assert_eq!(contents(&folder.path().join("ours")), contents(&folder.path().join("helm")));
    }
}

#[test]
fn a_wrong_call_exits_with_2() {
    let (folder, _) = unpack("objects.txt");
    for flags in ["Upper chart", "rel chart --kube-version latest", "rel chart --helm-version 5", ""] {
        assert_eq!(run(&mut ours("3", folder.path()), flags, "").status.code(), Some(2), "{flags}");
    }
}
