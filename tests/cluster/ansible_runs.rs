//! The bounds of a run: its proxy, its processes, its time and its files.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use opwright_sandbox::{Program, locate};
use serde_json::{Value as Json, json};

use crate::harness::{Case, eventually, text, wait_until};

/// Leaves its kubeconfig and the number of its process under the resource's name, and waits for the file `go`.
pub const LINGER: &str = r#"
- name: Linger
  shell: |
    cd "$HOME"; cp "$KUBECONFIG" {{ ansible_operator_meta.name }}.json; echo $$ >{{ ansible_operator_meta.name }}.pid
    until [ -e go ]; do sleep 0.2; done
"#;

pub fn lingering(case: &Case, name: &str) -> Pid {
    let file = case.folder().join(format!("{name}.pid"));
    let number = eventually("the task to start", || {
        fs::read_to_string(&file).unwrap_or_default().trim().parse().map_err(|_| "no".into())
    });
    fs::remove_file(file).unwrap();
    Pid::from_raw(number)
}

/// A zombie would still take the signal.
#[track_caller]
pub fn wait_ended(process: Pid) {
    wait_until("the task's process to be gone", || kill(process, None).is_err());
}

fn files_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Sends a GET, and returns the connection after the answer's head, with its code.
fn ask(address: &str, path: &str, headers: &str) -> (u16, BufReader<TcpStream>) {
    let mut stream = BufReader::new(TcpStream::connect(address).unwrap());
    write!(stream.get_mut(), "GET {path} HTTP/1.1\r\nHost: proxy\r\n{headers}\r\n").unwrap();
    let head: Vec<_> = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    (head[0].split(' ').nth(1).unwrap().parse().unwrap(), stream)
}

#[test]
fn the_proxy_serves_a_run_under_way_and_nobody_else() {
    let case = Case::with_role(LINGER, "");
    let operator = case.ansible().args(&["--proxy-port=0"]).start();
    let app = case.create("web", json!({}));
    lingering(&case, "web");
    let (file, address) = (case.folder().join("web.json"), operator.address_of("the proxy for Ansible"));
    let kubeconfig: Json = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let credential = format!("Authorization: Bearer {}\r\n", text(&kubeconfig["users"][0]["user"]["token"]));
    let within = |rest: &str| format!("/api/v1/namespaces/{}/{rest}", case.namespace);

    assert_eq!(ask(&address, "/version", "").0, 401);
    assert_eq!(ask(&address, "/version", "Authorization: Bearer 0\r\n").0, 401);

    // Without a version, the API server gives up on the watch unless its cache catches up within 3 s.
    let (code, watch) = ask(&address, &within("configmaps?watch=true&resourceVersion=0"), &credential);
    // kubectl sends this kind as Protobuf.
    let mut kubectl = Command::new(locate(Program::Kubectl).unwrap());
    kubectl.args(["create", "configmap", "made"]).env_clear().env("HOME", case.folder()).env("KUBECONFIG", &file);
    assert!(kubectl.output().unwrap().status.success());
    assert_eq!(case.object("ConfigMap", "made").at("/metadata/ownerReferences/0/uid"), app.uid());
    assert!(code == 200 && watch.lines().any(|line| line.unwrap().contains("\"made\"")), "a watch is streamed");

    let upgrade = format!("{credential}Connection: Upgrade\r\nUpgrade: websocket\r\n");
    let (code, mut tunnel) = ask(&address, &within("pods/any/exec"), &upgrade);
    tunnel.get_mut().write_all(b"there and back\n").unwrap();
    assert_eq!((code, tunnel.lines().next().unwrap().unwrap().as_str()), (101, "there and back"));

    case.write("go", "");
    app.wait_ready();
    assert_eq!(ask(&address, "/version", &credential).0, 401);
}

#[test]
fn a_run_ends_with_the_operator_however_that_ends() {
    let case = Case::with_role(LINGER, "");
    case.create("web", json!({}));

    let mut killed = case.ansible().start();
    let task = lingering(&case, "web");
    killed.signal(Signal::SIGKILL);
    killed.wait_exit();
    wait_ended(task);

    let election = ["--leader-elect", "--leader-election-id=lock", "--leader-elect-retry-period=250ms"];
    let mut deposed = case.ansible().args(&election).start();
    let task = lingering(&case, "web");
    case.object("Lease", "lock").patch(json!({"spec": {"holderIdentity": "another"}}));
    assert_eq!(deposed.wait_exit(), Some(1));
    wait_ended(task);

    let mut stopped = case.ansible().start();
    let task = lingering(&case, "web");
    assert_eq!(files_in(&case.temporary()).len(), 1, "what the others left has been cleared away");
    stopped.signal(Signal::SIGTERM);
    assert_eq!(stopped.wait_exit(), Some(0));
    wait_ended(task);
}

#[test]
fn runs_wait_for_a_worker_end_at_deletion_and_leave_few_files() {
    let case = Case::with_role(LINGER, "maxRunnerArtifacts: 1");
    let limit = format!("MAX_CONCURRENT_RECONCILES_APP_{}", case.group.replace('.', "_").to_uppercase());
    let operator = case.ansible().env(&limit, "1").start();
    let first = case.create("first", json!({}));
    let task = lingering(&case, "first");

    let second = case.create("second", json!({}));
    wait_until("the second to wait", || operator.metric("workqueue_depth") == 1.0);
    assert_eq!(second.at("/status"), Json::Null);
    first.uninstall();
    wait_ended(task);

    case.write("go", "");
    second.wait_ready();
    second.upgrade(json!({"again": true}));
    let workspace = case.temporary().join(&files_in(&case.temporary())[0]);
    let artifacts = workspace.join("artifacts");
    let own = artifacts.join(format!("uid-{}", text(&second.uid())));
    assert!(fs::read_to_string(own.join("latest")).unwrap().contains("Linger"));
    assert_eq!(files_in(&own).len(), 2);
    second.uninstall();
    wait_until("its files to go", || files_in(&artifacts).is_empty());
    assert_eq!(files_in(&workspace).len(), 5, "{:?}", files_in(&workspace));
}

#[test]
fn a_run_that_takes_too_long_is_stopped_and_reported() {
    let case = Case::with_role(LINGER, "runTimeout: 2s");
    let _operator = case.ansible().start();

    case.create("web", json!({})).wait_condition("Failure", true, &["stopped after 2s", "runTimeout"]);
}

#[test]
fn an_async_task_needs_no_writable_home() {
    let case = Case::with_role("- {command: 'true', async: 100, poll: 1}", "");
    let _operator = case.ansible().env("HOME", "/dev/null/home").start();

    case.create("web", json!({})).wait_ready();
}

#[test]
fn the_first_process_of_an_image_collects_orphans_and_passes_on_signals_and_the_exit_code() {
    let script = "trap 'exit 7' TERM; sh -c 'sleep 600 & echo $!'; while kill -0 $PPID; do sleep 0.1; done";
    let mut command = Command::new(env!("CARGO_BIN_EXE_opwright"));
    let mut first = command.args(["reap", "--", "sh", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    let orphan = BufReader::new(first.stdout.take().unwrap()).lines().next().unwrap().unwrap();

    let (status, parent) = (format!("/proc/{orphan}/status"), format!("PPid:\t{}\n", first.id()));
    wait_until("the orphan to be adopted", || fs::read_to_string(&status).unwrap().contains(&parent));
    let orphan = Pid::from_raw(orphan.parse().unwrap());
    kill(orphan, Signal::SIGKILL).unwrap();
    wait_ended(orphan);

    kill(Pid::from_raw(first.id().cast_signed()), Signal::SIGTERM).unwrap();
    assert_eq!(first.wait().unwrap().code(), Some(7));
}
