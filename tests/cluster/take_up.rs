//! What a released program left in a cluster is taken up with no new password, no restart and no second run of a Job.
//!
//! `take_up/a7f6324` holds what that commit's program stored for `take_up/project` and the built-ins, one object to a
//! line. `tools/record-installations` wrote it. Its passwords and keys were drawn for the recording and protect nothing.
//! Record a later release into a folder of its own. Never edit a recording, nor the project, whose digest is in them.

use std::fs;

use serde_json::{Value as Json, json};

use crate::harness::servers::Web;
use crate::harness::{Case, Object, Platform, Resource, text, use_policy_cluster};
use crate::{argocd, runner};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/take_up");

/// One recording, restored into the namespace in which it was made.
struct Installation {
    case: Case,
    objects: Vec<(Object, Json)>,
}

impl Installation {
    /// The namespace and the group have the recording's names. Nothing is restored yet.
    fn prepare(beside: &Case, name: &str) -> Self {
        let mut case = beside.neighbour_named(&format!("take-up-{name}"));
        case.group = format!("{}.example.com", case.namespace);
        Self { case, objects: Vec::new() }
    }

    fn restore(&mut self) {
        let name = self.case.namespace.trim_start_matches("take-up-");
        for line in fs::read_to_string(format!("{FOLDER}/a7f6324/{name}.jsonl")).unwrap().lines() {
            let recorded: Json = serde_json::from_str(line).unwrap();
            self.objects.push((Object::restore(&recorded), recorded));
        }
    }

    fn of_app(name: &str) -> (Self, Resource) {
        let mut installation = Self::prepare(&Case::new(&[]), name);
        installation.case.define("App", "Namespaced", &["v1"]);
        installation.restore();
        let app = installation.case.resource("App", "web");
        (installation, app)
    }

    /// Metadata and our own records may be rewritten, but nothing that a workload or a user would notice.
    #[track_caller]
    fn assert_undisturbed(&self) {
        self.assert_undisturbed_but_for(&[]);
    }

    /// The objects of these names may have changed in place.
    #[track_caller]
    fn assert_undisturbed_but_for(&self, mended: &[&str]) {
        for (object, recorded) in &self.objects {
            let kind = text(&recorded["kind"]);
            let is_record = ["helm.sh/release.v1", "opwright.dev/inventory"].iter().any(|it| recorded["type"] == *it);
            let lasting: &[&str] = match kind {
                _ if mended.contains(&object.name.as_str()) => &[],
                "Secret" if !is_record => &["/data"],
                "ConfigMap" if object.name != "settings" => &["/data"],
                "Deployment" | "StatefulSet" => &["/metadata/generation", "/spec/template"],
                "Job" => &["/status"],
                _ => &[],
            };
            let live = object.read();
            for pointer in ["/metadata/uid", "/metadata/deletionTimestamp"].iter().chain(lasting) {
                assert_eq!(live.pointer(pointer), recorded.pointer(pointer), "{pointer} of {kind} {}", object.name);
            }
        }
        assert_eq!(self.case.list("Pod", "job-name"), Vec::<Json>::new(), "a Job ran again");
    }
}

fn project(path: &str) -> String {
    format!("{FOLDER}/project/{path}")
}

fn helm_release() -> (Installation, Resource, Web) {
    let mut installation = Installation::prepare(&Case::new(&[]), "helm-release");
    let release = installation.case.flux_object("v2", "HelmRelease", "web");
    installation.restore();
    let web = Web::start();
    web.helm(&["package", &project("chart")]);
    web.helm(&["repo", "index", "."]);
    installation.case.flux_object("v1", "HelmRepository", "repo").set(json!({"url": web.url}));
    (installation, release, web)
}

#[test]
fn a_charts_release_is_taken_up_without_a_revision() {
    let (installation, app) = Installation::of_app("chart");
    let launch = installation.case.operator().args(&["--watches-file", &project("chart-watches.yaml")]);

    let operator = launch.ticking().start();

    operator.assert_idle();
    app.wait_ready();
    assert_eq!(app.history(), ["1 deployed"]);
    installation.assert_undisturbed();
    let settings = installation.case.object("ConfigMap", "settings");
    settings.patch(json!({"data": {"greeting": "drifted"}}));
    settings.wait_for("/data/greeting", "hi");

    app.upgrade(json!({"greeting": "bye"}));
    assert_eq!(settings.at("/data/greeting"), "bye");
    installation.assert_undisturbed();
}

#[test]
fn a_helm_release_is_taken_up_without_a_revision() {
    let (installation, release, _web) = helm_release();
    let case = &installation.case;

    let operator = case.flux().start();

    case.flux_object("v1", "HelmRepository", "repo").wait_ready();
    case.flux_object("v1", "HelmChart", &format!("{}-web", case.namespace)).reconcile();
    release.reconcile();
    operator.assert_idle();
    release.wait_ready();
    assert_eq!(release.history(), ["1 deployed"]);
    installation.assert_undisturbed();

    release.upgrade(json!({"values": {"greeting": "bye"}}));
    assert_eq!(case.object("ConfigMap", "settings").at("/data/greeting"), "bye");
    installation.assert_undisturbed();
}

#[test]
fn a_roles_children_are_taken_up_as_they_are() {
    let (installation, app) = Installation::of_app("role");

    let operator = installation.case.ansible().args(&["--watches-file", &project("role-watches.yaml")]).start();

    operator.wait_passes(1);
    assert_eq!(operator.settled_runs(), 1);
    app.wait_ready();
    installation.assert_undisturbed();
    let server = installation.case.object("Deployment", "server");
    let uid = server.uid();
    server.delete();
    server.wait_replaced(&uid);
}

#[test]
fn a_platform_is_taken_up_without_an_upgrade() {
    let platform = Platform::new(json!({}));
    let mut installation = Installation::prepare(&platform.case, "platform");
    platform.version.delete();
    installation.restore();
    let history = platform.version.at("/status/history");
    let flags = ["--builtin=cluster-version", "--watches-file=", "--payload-dir", &project("payload")];

    let operator = installation.case.operator().args(&flags).ticking().start();

    operator.assert_stops_writing();
    platform.wait_completed("1.0.0");
    platform.wait("Failing", "False", &[]);
    assert_eq!(platform.version.at("/status/history"), history);
    installation.assert_undisturbed();
    let job = installation.case.object("Job", "restore");
    job.delete();
    operator.assert_stops_writing();
    assert!(!job.exists());
}

/// Its chart has changed since the recording, which makes one revision.
#[test]
fn an_argo_cd_is_taken_up_with_its_credentials_and_an_early_version_gets_that_of_redis() {
    // On the other control plane, a platform's API group makes the chart take the cluster for OpenShift.
    use_policy_cluster();
    let mut installation = Installation::prepare(&argocd::new_case(), "argocd");
    installation.restore();
    let instance = installation.case.resource_of("argoproj.io/v1beta1", "ArgoCD", "cd");
    let revisions = instance.history().len();

    let operator = argocd::operator(&installation.case).ticking().start();

    operator.assert_stops_writing();
    argocd::wait_available(&instance);
    assert!(instance.history().len() <= revisions + 1, "{:?}", instance.history());
    installation.assert_undisturbed_but_for(&[
        "cd-application-controller",
        "cd-repo-server",
        "cd-server",
        "cd-grafana-dashboards",
    ]);
    for (object, recorded) in installation.objects.iter().filter(|(_, it)| it["spec"]["template"].is_object()) {
        let mut pods = object.at("/spec/template");
        if let Some(variables) = pods["spec"]["containers"][0].get_mut("env").and_then(Json::as_array_mut) {
            variables.retain(|variable| variable["name"] != "REDIS_PASSWORD");
        }
        assert_eq!(pods, recorded["spec"]["template"], "{}", object.name);
    }
}

/// Its pod is replaced by one that lets jobs end. Its `protected` cannot be honoured, which would keep a new Runner waiting.
#[test]
fn a_runner_is_taken_up_in_place() {
    let mut installation = Installation::prepare(&Case::new(&[]), "runner");
    runner::install(&installation.case);
    installation.restore();
    let instance = installation.case.resource_of("apps.gitlab.com/v1beta2", "Runner", "ci");

    let operator = runner::operator(&installation.case).ticking().start();

    operator.assert_stops_writing();
    runner::wait_running(&instance);
    instance.wait_condition("Notice", true, &["spec.protected"]);
    assert!(instance.history().len() <= 2, "{:?}", instance.history());
    installation.assert_undisturbed_but_for(&["ci-runner", "ci-runner-config"]);
}
