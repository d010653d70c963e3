//! `opwright kustomize` beside the real Kustomize: flags, the disk, and remote bases on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{fs, thread};

use opwright_sandbox::{Program, locate};
use tempfile::TempDir;

const OBJECTS: &str = "{apiVersion: v1, kind: Pod, metadata: {name: b, namespace: one}}\n---\n\
                       {apiVersion: apps/v1, kind: Deployment, metadata: {name: A}}\n---\n\
                       {apiVersion: v1, kind: Namespace, metadata: {name: one}}\n";

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }
    folder
}

fn ours(folder: &TempDir, arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_opwright")).current_dir(folder).arg("kustomize").args(arguments).output().unwrap()
}

fn theirs(folder: &TempDir, arguments: &[&str]) -> Output {
    Command::new(locate(Program::Kustomize).unwrap()).current_dir(folder).arg("build").args(arguments).output().unwrap()
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn refusal(output: Output) -> String {
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn flags_do_what_they_do_in_kustomize() {
    let folder = folder_with(&[("app/kustomization.yaml", "resources: [../all.yaml]"), ("all.yaml", OBJECTS)]);
    for flag in ["--reorder=legacy", "--reorder=none", "--enable-managedby-label", "--enable-helm"] {
        let arguments = ["app", "--load-restrictor", "LoadRestrictionsNone", flag];
        assert_eq!(printed(ours(&folder, &arguments)), printed(theirs(&folder, &arguments)), "{flag}");
    }
    assert!(
        refusal(ours(&folder, &["app"])).starts_with("error: app/kustomization.yaml:1: resources[0]: ../all.yaml lies")
    );
}

#[test]
fn output_goes_to_a_file_or_to_a_file_for_each_object() {
    let folder = folder_with(&[("kustomization.yaml", "resources: [all.yaml]"), ("all.yaml", OBJECTS)]);
    let written = |run: fn(&TempDir, &[&str]) -> Output| {
        let target = tempfile::tempdir().unwrap();
        for path in [target.path(), &target.path().join("whole.yaml")] {
            assert_eq!(printed(run(&folder, &["-o", path.to_str().unwrap()])), "");
        }
        let files = fs::read_dir(&target).unwrap().map(Result::unwrap);
        files.map(|file| (file.file_name(), fs::read_to_string(file.path()).unwrap())).collect::<BTreeMap<_, _>>()
    };
    assert_eq!(written(ours), written(theirs));
    assert_eq!(written(ours).len(), 4);
}

#[test]
fn a_link_does_not_lead_past_the_load_restrictor() {
    let folder = folder_with(&[("app/kustomization.yaml", "resources: [link.yaml]"), ("all.yaml", OBJECTS)]);
    std::os::unix::fs::symlink("../all.yaml", folder.path().join("app/link.yaml")).unwrap();
    assert!(refusal(ours(&folder, &["app"])).contains("link.yaml lies outside the kustomization's folder"));

    fs::write(folder.path().join("app/kustomization.yaml"), "resources: [up/all.yaml]").unwrap();
    std::os::unix::fs::symlink("..", folder.path().join("app/up")).unwrap();
    assert!(refusal(ours(&folder, &["app"])).contains("up/all.yaml lies outside the kustomization's folder"));
}

#[test]
fn a_base_behind_a_link_finds_its_neighbours_where_it_really_lies() {
    let folder = folder_with(&[
        ("app/kustomization.yaml", "resources: [link]"),
        ("far/base/kustomization.yaml", "resources: [../other]"),
        ("far/other/kustomization.yaml", "resources: [link.yaml]"),
        ("far/other/all.yaml", OBJECTS),
    ]);
    std::os::unix::fs::symlink("../far/base", folder.path().join("app/link")).unwrap();
    std::os::unix::fs::symlink("all.yaml", folder.path().join("far/other/link.yaml")).unwrap();
    assert_eq!(printed(ours(&folder, &["app"])), printed(theirs(&folder, &["app"])));
}

/// Serves the repository in a folder as `/team/bases.git`, and its files below `/files`. Gives the server's address.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| answer(&stream, &folder)));
    address
}

fn answer(mut stream: &TcpStream, folder: &Path) {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut request = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut request).unwrap();
    let upload_pack = |flags: &[&str]| {
        let mut command = Command::new("git");
        command.args(["upload-pack", "--stateless-rpc"]).args(flags).arg(folder);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&request).unwrap();
        child.wait_with_output().unwrap().stdout
    };
    let found = match head[0].split(' ').nth(1).unwrap() {
        "/team/bases.git/info/refs?service=git-upload-pack" => Some((
            "advertisement",
            [b"001e# service=git-upload-pack\n0000".to_vec(), upload_pack(&["--advertise-refs"])].concat(),
        )),
        "/team/bases.git/git-upload-pack" => Some(("result", upload_pack(&[]))),
        path => {
            path.strip_prefix("/files/").and_then(|path| fs::read(folder.join(path)).ok()).map(|body| ("file", body))
        }
    };
    let (status, (kind, body)) = found.map_or(("404 Not Found", ("file", Vec::new())), |found| ("200 OK", found));
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: application/x-git-upload-pack-{kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all(&[head.into_bytes(), body].concat()).unwrap();
}

#[test]
fn remote_bases_and_files_are_fetched_unless_they_are_switched_off() {
    let remote = folder_with(&[
        ("overlay/kustomization.yaml", "{resources: [../base], namePrefix: old-}"),
        ("base/kustomization.yaml", "resources: [all.yaml]"),
        ("base/all.yaml", OBJECTS),
    ]);
    let git = |arguments: &str| {
        let mut command = Command::new("git");
        command.current_dir(&remote).args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        printed(command.args(arguments.split(' ')).output().unwrap())
    };
    for step in ["init --initial-branch=main", "add .", "commit --message=old", "tag v1"] {
        git(step);
    }
    fs::write(remote.path().join("overlay/kustomization.yaml"), "{resources: [../base], namePrefix: new-}").unwrap();
    git("commit --all --message=new");
    let (server, commit) = (serve(remote.path().to_owned()), git("rev-parse HEAD"));

    let naming = |path: &str| {
        let kustomization = format!("{{resources: ['{server}/{path}'], buildMetadata: [originAnnotations]}}");
        folder_with(&[("kustomization.yaml", &kustomization)])
    };
    for (path, name) in [
        ("team/bases.git//overlay?ref=v1", "old-b"),
        ("team/bases.git/overlay?ref=main", "new-b"),
        (&format!("team/bases.git//overlay?ref={}", commit.trim()), "new-b"),
        ("team/bases.git//overlay", "new-b"),
        ("files/base/all.yaml", "b"),
    ] {
        let folder = naming(path);
        let output = printed(ours(&folder, &[]));
        assert!(output.contains(&format!("name: {name}\n")), "{output}");
        assert_eq!(output, printed(theirs(&folder, &[])), "{path}");
        assert!(refusal(ours(&folder, &["--no-remote-bases"])).contains("remote bases are switched off"));
    }
    assert!(refusal(ours(&naming("team/bases.git//overlay?ref=v2"), &[])).contains("there is no refs/heads/v2"));
    assert!(refusal(ours(&naming("files/base/none.yaml"), &[])).contains("404"));
}
