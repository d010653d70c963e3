//! Downloads are tested against a mirror on loopback, never against the real hosts.

use std::env::consts;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::releases::Release;
use super::*;

/// A machine with an empty `PATH` folder, an empty cache, and a mirror that serves what is published to it.
struct Machine {
    root: TempDir,
    variables: HashMap<&'static str, OsString>,
    published: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Machine {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let variables = HashMap::from([
            ("PATH", root.path().into()),
            ("HOME", root.path().into()),
            ("OPWRIGHT_DOWNLOAD_MIRROR", format!("http://{}/", listener.local_addr().unwrap()).into()),
        ]);
        let machine = Self { root, variables, published: Arc::default(), requests: Arc::default() };
        let (published, requests) = (Arc::clone(&machine.published), Arc::clone(&machine.requests));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap().to_owned();
                let body = published.lock().unwrap().get(&path).cloned();
                requests.lock().unwrap().push(path);
                let (status, body) = body.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
                let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
                stream.write_all(&[head.into_bytes(), body].concat()).unwrap();
            }
        });
        machine
    }

    /// Publishes a program whose content is its own name, laid out as its makers do. Returns the download's path.
    fn publish(&self, program: Program) -> String {
        let release = Release::of(program, consts::OS, consts::ARCH).unwrap();
        let content = program.to_string().into_bytes();
        let (download, checksums) = match &release.member {
            None => (content.clone(), sha256(&content)),
            Some(member) => {
                let archive = tar_gz(&[("README.md", b"read me"), (member, &content)]);
                let checksums = format!("{}  other.zip\n{}  {}\n", sha256(b"other"), sha256(&archive), release.file);
                (archive, checksums)
            }
        };
        let path = format!("/{}/{}", release.folder, release.file);
        self.serve(&path, download);
        self.serve(&format!("/{}/{}", release.folder, release.checksum_file), checksums);
        path
    }

    fn serve(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.published.lock().unwrap().insert(path.to_owned(), body.into());
    }

    fn put_on_path(&self, name: &str, script: &str) -> PathBuf {
        // A child writes the file. Were it open here during another test's fork, it could not be run ("text file busy").
        let path = self.root.path().join(name);
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#;
        assert!(Command::new("sh").args(["-c", write]).arg(&path).arg(script).status().unwrap().success());
        path
    }

    fn locate(&self, program: Program) -> Result<PathBuf, Error> {
        Locator { variable: &|name| self.variables.get(name).cloned() }.locate(program)
    }

    fn failure(&self, program: Program) -> String {
        self.locate(program).unwrap_err().to_string()
    }

    fn cached_folders(&self) -> usize {
        let entries = fs::read_dir(self.root.path().join(".cache/opwright/programs")).unwrap();
        entries.filter(|entry| entry.as_ref().unwrap().path().is_dir()).count()
    }
}

fn sha256(content: &[u8]) -> String {
    Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn tar_gz(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path, *content).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[test]
fn every_program_is_installed_from_its_release() {
    use Program::*;
    let machine = Machine::new();
    let programs = [Etcd, ApiServer, ControllerManager, Scheduler, Kubectl, Helm, Helm4];
    for program in programs {
        machine.publish(program);
    }
    for program in programs {
        let path = machine.locate(program).unwrap();
        assert!(is_executable(&path));
        assert_eq!(fs::read_to_string(path).unwrap(), program.to_string());
    }
}

#[test]
fn callers_that_ask_at_once_share_one_download() {
    let machine = Machine::new();
    let download = machine.publish(Program::Etcd);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(fs::read(machine.locate(Program::Etcd).unwrap()).unwrap(), b"etcd"));
        }
    });
    assert_eq!(machine.requests.lock().unwrap().iter().filter(|path| **path == download).count(), 1);
}

#[test]
fn wrong_checksum_installs_no_part_of_the_package_and_the_next_try_can_succeed() {
    let machine = Machine::new();
    machine.publish(Program::ApiServer);
    machine.publish(Program::ControllerManager);
    machine.serve(&machine.publish(Program::Scheduler), "damaged");

    let error = machine.failure(Program::ApiServer);
    assert!(error.contains(&format!("/kube-scheduler has the SHA-256 checksum {}", sha256(b"damaged"))), "{error}");
    assert_eq!(machine.cached_folders(), 0);

    machine.publish(Program::Scheduler);
    assert!(machine.locate(Program::ApiServer).is_ok());
}

#[test]
fn download_without_a_checksum_is_refused() {
    let machine = Machine::new();
    assert!(machine.failure(Program::Kubectl).ends_with("/kubectl.sha256: the server said 404 Not Found"));

    machine.serve(&format!("{}.sha256", machine.publish(Program::Kubectl)), "<html>Please sign in</html>");
    assert!(machine.failure(Program::Kubectl).ends_with("it holds no checksum for kubectl"));
    assert_eq!(machine.cached_folders(), 0);
}

#[test]
fn archive_without_the_program_is_refused() {
    let machine = Machine::new();
    let (download, archive) = (machine.publish(Program::Helm), tar_gz(&[("LICENSE", b"text")]));
    machine.serve(&format!("{download}.sha256sum"), sha256(&archive));
    machine.serve(&download, archive);
    assert!(machine.failure(Program::Helm).starts_with("helm is missing from http://"));
}

#[test]
fn program_on_path_is_used_only_if_its_version_fits() {
    let machine = Machine::new();
    let helm4 = machine.put_on_path("helm", "echo v4.0.1+g12500dd");
    machine.publish(Program::Helm);
    assert_eq!(machine.locate(Program::Helm4).unwrap(), helm4);
    assert_eq!(fs::read(machine.locate(Program::Helm).unwrap()).unwrap(), b"helm");

    let etcd = machine.put_on_path("etcd", "echo etcd Version: 3.5.21; echo Go Version: go1.23.7");
    assert_eq!(machine.locate(Program::Etcd).unwrap(), etcd);
}

#[test]
fn setting_wins_over_path_and_is_never_silently_ignored() {
    let mut machine = Machine::new();
    machine.put_on_path("etcd", "echo etcd Version: 3.5.21");
    let chosen = machine.put_on_path("my-etcd", "");
    machine.variables.insert("OPWRIGHT_ETCD", chosen.clone().into());
    assert_eq!(machine.locate(Program::Etcd).unwrap(), chosen);

    fs::remove_file(chosen).unwrap();
    assert!(machine.failure(Program::Etcd).starts_with("OPWRIGHT_ETCD is set to"));
}

#[test]
fn failing_conda_is_quoted_and_the_setting_it_suggests_works() {
    let mut machine = Machine::new();
    machine.put_on_path("conda", "echo the channel is unreachable >&2; exit 1");
    machine.publish(Program::Etcd);
    let error = machine.failure(Program::Etcd);
    assert!(error.contains("OPWRIGHT_INSTALL_FROM=releases") && error.ends_with("channel is unreachable"), "{error}");

    machine.variables.insert("OPWRIGHT_INSTALL_FROM", "releases".into());
    assert!(machine.locate(Program::Etcd).is_ok());
}

#[test]
fn macos_is_told_how_to_get_the_servers() {
    let error = Release::of(Program::ApiServer, "macos", "aarch64").err().unwrap().to_string();
    assert!(error.contains("install micromamba, or set OPWRIGHT_KUBE_APISERVER"), "{error}");
}
