//! `opwright dev`, on copies of the example. Most tests lend it the shared control plane, as one of its own is costly.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value as Json;
use tempfile::TempDir;

use crate::harness::servers::Web;
use crate::harness::{assert_mentions, control_plane, eventually, wait_until};

const SAMPLE: &str = "config/samples/cache.yaml";
const CRD: &str = "config/crd/bases/caches.yaml";
const SERVICE: &str = "helm-charts/cache/templates/service.yaml";

/// A copy of the example whose API group and namespace are the test's own.
struct Project {
    folder: TempDir,
    name: &'static str,
    /// Named as the proxy in the environment. Loopback traffic must not go there.
    proxy: Web,
}

impl Project {
    fn new(name: &'static str) -> Self {
        let project = Self { folder: tempfile::tempdir().unwrap(), name, proxy: Web::start() };
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/cache/.");
        assert!(Command::new("cp").arg("-R").arg(example).arg(project.folder.path()).status().unwrap().success());
        fs::create_dir(project.path("tmp")).unwrap();
        for file in ["watches.yaml", CRD, SAMPLE] {
            project.edit(file, "examples.opwright.dev", &format!("{name}.opwright.dev"));
        }
        project
    }

    fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    fn edit(&self, file: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(file)).unwrap();
        assert_mentions(&text, &[old]);
        fs::write(self.path(file), text.replace(old, new)).unwrap();
    }

    /// Runs `dev` as a user whose kubeconfig leads to the shared control plane.
    fn dev(&self, flags: &[&str]) -> Dev {
        let output = File::create(self.path("output")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_opwright"));
        command.arg("dev").arg(self.folder.path()).args(["--namespace", self.name]).args(flags);
        command.env("KUBECONFIG", control_plane().kubeconfig()).env("TMPDIR", self.path("tmp"));
        command.env("HTTPS_PROXY", &self.proxy.url).env("HTTP_PROXY", &self.proxy.url);
        command.env_remove("NO_PROXY").env_remove("no_proxy");
        command.stdout(output.try_clone().unwrap()).stderr(output);
        Dev { process: control_plane().process_group().spawn(&mut command).unwrap(), output: self.path("output") }
    }

    fn dev_in_shared_cluster(&self, flags: &[&str]) -> Dev {
        self.dev(&[&["--context=opwright-sandbox"], flags].concat())
    }

    /// An object in the shared cluster, or null.
    fn object(&self, plural: &str) -> Json {
        let path = format!("/api/v1/namespaces/{}/{plural}/sessions", self.name);
        control_plane().api().find(&path).unwrap().unwrap_or_default()
    }

    fn temporary_files(&self) -> usize {
        fs::read_dir(self.path("tmp")).unwrap().count()
    }
}

pub struct Dev {
    pub process: Child,
    pub output: PathBuf,
}

impl Dev {
    pub fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    #[track_caller]
    pub fn wait_output(&self, part: &str) {
        eventually(part, || Some(self.output()).filter(|output| output.contains(part)).ok_or_else(|| self.output()));
    }

    #[track_caller]
    pub fn expect_exit(&mut self, code: i32) -> String {
        let status = eventually("dev to end", || self.process.try_wait().unwrap().ok_or_else(|| self.output()));
        assert_eq!(status.code(), Some(code), "{}", self.output());
        self.output()
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id().cast_signed()), signal).unwrap();
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// Each living process's id, parent and command line.
fn processes() -> Vec<(u32, u32, String)> {
    let listing = Command::new("ps").args(["-A", "-o", "pid=,ppid=,stat=,args="]).output().unwrap().stdout;
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        let (id, parent, state) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?, words.next()?);
        (!state.starts_with('Z')).then(|| (id, parent, words.collect()))
    };
    String::from_utf8_lossy(&listing).lines().filter_map(parse).collect()
}

#[test]
fn once_brings_the_example_to_ready_without_touching_the_users_cluster() {
    let project = Project::new("dev-once");

    let output = project.dev(&["--once"]).expect_exit(0);

    assert_mentions(&output, &["export KUBECONFIG=", "runs no containers", "Cache/sessions", "Pod/sessions-"]);
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/caches.dev-once.opwright.dev";
    assert_eq!(control_plane().api().find(crd).unwrap(), None);
    assert_eq!((project.temporary_files(), project.proxy.count("")), (0, 0));
}

#[test]
fn renamed_sample_replaces_the_old_one_and_sigkill_leaves_nothing_behind() {
    let project = Project::new("dev-killed");
    let dev = project.dev(&[]);
    dev.wait_output("Cache dev-killed/sessions: Ready");
    project.edit(SAMPLE, "name: sessions", "name: carts");
    dev.wait_output("Cache dev-killed/sessions: gone");
    dev.wait_output("Cache dev-killed/carts: Ready");

    let children: Vec<_> = processes().into_iter().filter(|(_, parent, _)| *parent == dev.process.id()).collect();
    assert_mentions(&format!("{children:?}"), &["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
    dev.signal(Signal::SIGKILL);

    wait_until("its children to end", || {
        !processes().iter().any(|(id, ..)| children.iter().any(|(child, ..)| child == id))
    });
    wait_until("its files to go", || project.temporary_files() == 0);
}

#[test]
fn saves_are_followed_and_mistakes_show_their_line_while_the_loop_goes_on() {
    let project = Project::new("dev-reload");
    let mut dev = project.dev_in_shared_cluster(&[]);
    dev.wait_output("Cache dev-reload/sessions: Ready");
    let password = project.object("secrets")["data"]["password"].clone();

    project.edit(SERVICE, "6379", "{{ prot }}");
    dev.wait_output("port: {{ prot }}");
    project.edit(SERVICE, "{{ prot }}", "{{ .Values.no.port }}");
    dev.wait_output("port: {{ .Values.no.port }}");
    assert_mentions(&dev.output(), &["service.yaml:7"]);
    assert_eq!(project.object("services")["spec"]["ports"][0]["port"], 6379);
    project.edit(SERVICE, "{{ .Values.no.port }}", "7000");
    wait_until("the new port", || project.object("services")["spec"]["ports"][0]["port"] == 7000);

    project.edit(SAMPLE, "memoryMiB: 256", "memoryMiB: 1");
    dev.wait_output("6 |   memoryMiB: 1");
    project.edit(SAMPLE, "memoryMiB: 1", "memoryMiB: 512");
    wait_until("the new size", || project.object("configmaps").to_string().contains("maxmemory 512mb"));
    assert_eq!(project.object("secrets")["data"]["password"], password);

    dev.signal(Signal::SIGINT);
    dev.expect_exit(0);
    assert_eq!(project.temporary_files(), 0);
}

#[test]
fn every_file_of_a_kustomize_tree_is_followed_even_one_that_is_missing() {
    let (project, web) = (Project::new("dev-kustomize"), Web::start());
    let write = |file: &str, content: &str| {
        fs::create_dir_all(project.path(file).parent().unwrap()).unwrap();
        fs::write(project.path(file), content).unwrap();
    };
    let wait_size = |size: &str| wait_until(size, || project.object("configmaps").to_string().contains(size));
    let size = |mebibytes: u32| format!("[{{op: replace, path: /spec/memoryMiB, value: {mebibytes}}}]");
    web.write("names.yaml", "[{op: add, path: /spec/names/shortNames, value: [patched]}]");
    write("config/default/kustomization.yaml", "resources: [../crd]");
    let patches = format!("[{{path: '{}/names.yaml', target: {{kind: CustomResourceDefinition}}}}]", web.url);
    write("config/crd/kustomization.yaml", &format!("resources: [bases/caches.yaml]\npatches: {patches}"));
    write("config/samples/kustomization.yaml", "resources: [cache.yaml]\ncomponents: [../../sizes]");
    write("sizes/kustomization.yaml", "kind: Component\npatches:\n- {path: small.yaml, target: {kind: Cache}}");
    write("sizes/small.yaml", &size(128));

    let dev = project.dev_in_shared_cluster(&[]);
    wait_size("maxmemory 128mb");
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/caches.dev-kustomize.opwright.dev";
    assert_eq!(control_plane().api().get(crd).unwrap()["spec"]["names"]["shortNames"][0], "patched");

    write("sizes/small.yaml", &size(192));
    wait_size("maxmemory 192mb");
    project.edit("sizes/kustomization.yaml", "small.yaml", "large.yaml");
    dev.wait_output("sizes/kustomization.yaml:3: patches[0]");
    write("sizes/large.yaml", &size(512));
    wait_size("maxmemory 512mb");
}

#[test]
fn once_fails_with_the_line_that_does_not_render_whatever_an_earlier_run_found() {
    let project = Project::new("dev-render");
    project.dev_in_shared_cluster(&["--once"]).expect_exit(0);
    project.edit(SERVICE, "6379", r#"{{ required "a port is needed" .Values.port }}"#);
    let output = project.dev_in_shared_cluster(&["--once"]).expect_exit(1);
    assert_mentions(&output, &["service.yaml:7", "a port is needed", "port: {{ required"]);
}

#[test]
fn sample_that_cannot_be_scheduled_says_why_and_once_times_out() {
    let project = Project::new("dev-timeout");
    project.edit(SAMPLE, "podOverrides:", "podOverrides:\n    nodeSelector: {pool: none}");
    project.dev_in_shared_cluster(&[]).wait_output("didn't match Pod's node affinity/selector");

    let output = project.dev_in_shared_cluster(&["--once", "--timeout=1s"]).expect_exit(1);
    assert_mentions(&output, &["error: Cache sessions was not Ready after 1s: ", "└─ Pod/sessions-"]);
}

#[test]
fn once_says_why_the_operator_stopped() {
    let output =
        Project::new("dev-stopped").dev_in_shared_cluster(&["--once", "--", "--policy=absent.yaml"]).expect_exit(1);
    assert_mentions(&output, &["the operator stopped", "absent.yaml"]);
}

#[test]
fn older_layout_works_with_its_deployments_variables_and_files_as_people_save_them() {
    let project = Project::new("dev-layout");
    fs::create_dir_all(project.path("deploy/crds")).unwrap();
    project.edit(SAMPLE, "  memoryMiB: 256", "  memoryMB: 256");
    let secret = r#"{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}"#;
    let files = [CRD, SAMPLE].map(|file| fs::read_to_string(project.path(file)).unwrap()).join("---\n");
    let saved = format!("\u{feff}---\n{files}---\n{secret}\n---\n").replace('\n', "\r\n");
    fs::write(project.path("deploy/crds/all.yml"), saved).unwrap();
    fs::write(project.path("deploy/crds/kustomization.yaml"), "resources: [all.yml]").unwrap();
    fs::remove_dir_all(project.path("config")).unwrap();
    let deployment = "apiVersion: apps/v1\nkind: Deployment\n\
        spec: {template: {spec: {containers: [{env: [{name: RELATED_IMAGE_CACHE, value: mirror.example/valkey}]}]}}}";
    fs::write(project.path("deploy/operator.yaml"), deployment).unwrap();
    project.edit("watches.yaml", "reach: namespace", "overrideValues: {repository: $RELATED_IMAGE_CACHE}");

    let output = project.dev_in_shared_cluster(&["--once"]).expect_exit(0);

    assert_mentions(&output, &["warning: a Cache has no field spec.memoryMB"]);
    let api = control_plane().api();
    let deployment = api.get("/apis/apps/v1/namespaces/dev-layout/deployments/sessions").unwrap();
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "mirror.example/valkey:8.1");
    assert!(api.find("/api/v1/namespaces/dev-layout/secrets/login").unwrap().is_some());
}

#[test]
fn broken_project_is_refused_before_anything_starts() {
    let mistakes = [
        ("watches.yaml", "group: dev-broken", "group: other", &["other.opwright.dev", "caches.yaml:6"][..]),
        ("watches.yaml", "v1alpha1", "v1", &["serves no version v1"]),
        ("watches.yaml", "kind: Cache", "kind: Cash", &["watches Cash", "there is no CRD for it"]),
        (CRD, "apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1", &["caches.yaml:1", "since 1.22"]),
        (SERVICE, "6379", "{{ end }}", &["service.yaml:7"]),
        (SAMPLE, "name: sessions", "name: 'sessions", &["cache.yaml:", "never closed"]),
        (SAMPLE, "name: sessions", "generateName: sessions-", &["cache.yaml:3", "needs a metadata.name"]),
        (SAMPLE, "kind: Cache", "kind: Cash", &["there is no sample of Cache"]),
    ];
    for (file, old, new, expected) in mistakes {
        let project = Project::new("dev-broken");
        project.edit(file, old, new);
        let output = project.dev(&["--once"]).expect_exit(1);
        assert_mentions(&output, expected);
        assert!(!output.contains("control plane"), "{output}");
    }
}
