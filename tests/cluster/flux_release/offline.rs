//! Releases whose servers are down.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value as Json, json};

use crate::harness::servers::{Answer, CHART_LAYER, Web};
use crate::harness::{Case, Object, Operator, Resource, source_spec, text};
use crate::templates::SETTINGS;

/// A release from each sort of source, all on one server.
struct Edge {
    case: Case,
    web: Web,
    /// Those that ask the server at each poll.
    polled: [Resource; 3],
    releases: [Resource; 4],
}

impl Edge {
    fn start() -> (Self, Operator) {
        let (case, web) = (Case::new(&[]), Web::start());
        let files = [("templates/settings.yaml", SETTINGS), ("values.yaml", "greeting: hello\n")];
        web.push_chart("app", "1.0.0", &files);
        web.publish("app", "1.0.0", &files);
        let repo = web.git("repo");
        repo.commit(&[files[0], files[1], ("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n")]);
        let layer = json!({"mediaType": CHART_LAYER, "operation": "copy"});
        let pushed = json!({"url": web.registry() + "/app", "ref": {"tag": "1.0.0"}, "layerSelector": layer});
        let polled = [
            case.source("GitRepository", "git", json!({"url": repo.url})),
            case.source("HelmRepository", "index", json!({"url": web.url})),
            case.source("OCIRepository", "oci", pushed),
        ];
        case.source("HelmRepository", "registry", json!({"url": web.registry(), "type": "oci"}));
        let from = |kind: &str, name: &str, chart: &str| json!({"chart": {"spec": {"chart": chart, "sourceRef": {"kind": kind, "name": name}}}});
        let specs = [
            ("git", from("GitRepository", "git", ".")),
            ("index", from("HelmRepository", "index", "app")),
            ("oci", json!({"chartRef": {"kind": "OCIRepository", "name": "oci"}})),
            ("registry", from("HelmRepository", "registry", "app")),
        ];
        let releases = specs.map(|(name, mut spec)| {
            spec["driftDetection"] = json!({"mode": "enabled"});
            spec["valuesFrom"] = json!([{"kind": "ConfigMap", "name": "values", "optional": true}]);
            let release = case.flux_object("v2", "HelmRelease", name);
            release.create(json!({"spec": source_spec(spec)}));
            release
        });
        let operator = case.flux().start();
        let edge = Self { case, web, polled, releases };
        edge.releases.iter().chain(&edge.sources()).for_each(Resource::wait_ready);
        (edge, operator)
    }

    fn chart(&self, release: &str) -> Resource {
        self.case.flux_object("v1", "HelmChart", &format!("{}-{release}", self.case.namespace))
    }

    /// Those that have an artifact, each after its inputs.
    fn sources(&self) -> Vec<Resource> {
        let polled = [("GitRepository", "git"), ("HelmRepository", "index"), ("OCIRepository", "oci")];
        let polled = polled.map(|(kind, name)| self.case.flux_object("v1", kind, name));
        polled.into_iter().chain(["git", "index", "registry"].map(|name| self.chart(name))).collect()
    }

    fn go_down(&self) {
        self.web.meddle(|_| Some(Answer::of(503, "")));
    }

    /// Waits until every source has tried its server, and every release has heard how that went.
    fn notice_outage(&self) {
        self.sources().iter().chain(&self.releases).for_each(Resource::reconcile);
        for source in &self.polled {
            source.wait_condition("FetchFailed", true, &["503"]);
        }
    }

    fn settings(&self, release: &Resource) -> Object {
        self.case.object("ConfigMap", &format!("{}-settings", text(&release.at("/metadata/name"))))
    }

    fn assert_repaired(&self, greeting: &str) {
        for settings in self.releases.iter().map(|release| self.settings(release)) {
            settings.delete();
            settings.wait_for("/data/greeting", greeting);
            settings.patch(json!({"data": {"greeting": "edited"}}));
            settings.wait_for("/data/greeting", greeting);
        }
    }

    /// It includes the time of the last transition, so equal conditions show that there was none between.
    fn readiness(&self) -> Vec<Json> {
        self.releases.iter().map(|release| release.condition("Ready")).collect()
    }

    fn set_greeting(&self, greeting: &str) {
        self.case
            .object("ConfigMap", "values")
            .create(json!({"data": {"values.yaml": format!("greeting: {greeting}")}}));
    }

    fn lose_storage(&self) {
        fs::remove_dir_all(self.case.folder().join("storage")).unwrap();
    }
}

#[test]
fn with_every_server_down_releases_stay_ready_through_restarts_and_are_repaired_and_upgraded() {
    let (edge, mut operator) = Edge::start();
    let (readiness, artifacts) =
        (edge.readiness(), Vec::from_iter(edge.sources().iter().map(|it| it.at("/status/artifact"))));
    edge.go_down();
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        edge.notice_outage();
        edge.assert_repaired("hello");
        operator.signal(signal);
        operator.wait_exit();
        operator = edge.case.flux().start();
    }
    edge.notice_outage();
    edge.assert_repaired("hello");
    assert_eq!(edge.readiness(), readiness);
    for (source, artifact) in edge.sources().iter().zip(artifacts) {
        assert_eq!(source.at("/status/artifact"), artifact);
        assert_eq!(opwright_source::digest_of(&operator.download(&artifact["url"]).unwrap()), artifact["digest"]);
    }

    edge.set_greeting("hi");
    edge.releases.iter().for_each(|release| release.wait_history(&["1 superseded", "2 deployed"]));
    edge.polled[2].set(json!({"ref": {"tag": "2.0.0"}}));
    edge.releases[2].wait_condition("Ready", false, &["SourceNotReady", "503"]);
    edge.assert_repaired("hi");
}

#[test]
fn without_any_artifact_a_release_is_repaired_from_its_record_and_a_change_waits_for_the_chart() {
    let (edge, operator) = Edge::start();
    let readiness = edge.readiness();
    drop(operator);
    edge.go_down();
    edge.lose_storage();
    let _operator = edge.case.flux().start();
    edge.notice_outage();
    for release in &edge.releases {
        release.wait_condition("Notice", true, &["has no artifact"]);
    }
    edge.assert_repaired("hello");
    assert_eq!(edge.readiness(), readiness);

    edge.set_greeting("hi");
    for release in &edge.releases {
        release.wait_condition("Ready", false, &["SourceNotReady", "503"]);
    }
    edge.assert_repaired("hello");
    assert!(edge.releases.iter().all(|release| release.history() == ["1 deployed"]));

    edge.web.behave();
    edge.sources().iter().for_each(Resource::reconcile);
    for release in &edge.releases {
        release.wait_condition("Ready", true, &["UpgradeSucceeded"]);
        assert_eq!(
            (edge.settings(release).at("/data/greeting"), release.condition("Notice")),
            (json!("hi"), Json::Null)
        );
    }
}

#[test]
fn a_server_that_never_answers_holds_up_no_repair() {
    let (edge, operator) = Edge::start();
    edge.polled.iter().for_each(|source| source.upgrade(json!({"timeout": "59m"})));
    drop(operator);
    edge.web.meddle(|_| Some(Answer::hanging()));
    edge.lose_storage();
    let _operator = edge.case.flux().start();
    edge.assert_repaired("hello");
    edge.releases[..2].iter().for_each(Resource::wait_ready);
}

#[test]
fn a_damaged_outdated_or_orphaned_artifact_is_not_taken_up() {
    let (edge, operator) = Edge::start();
    drop(operator);
    edge.go_down();
    let [git, index, oci] = &edge.polled;
    let file_of = |source: &Resource| {
        edge.case.artifact_folder().join(text(&source.at("/status/artifact/digest")).replace(':', "-"))
    };
    let (damaged, outdated, stray) = (file_of(git), file_of(index), edge.case.artifact_folder().join("stray"));
    [&damaged, &stray].iter().for_each(|file| fs::write(file, "junk").unwrap());
    // Another replica has fetched something newer.
    index.patch_subresource("status", json!({"status": {"artifact": {"revision": "sha256:newer"}}}));
    let kept = oci.at("/status/artifact");

    let operator = edge.case.flux().start();
    edge.notice_outage();
    assert_eq!([git, index, oci].map(|source| source.at("/status/artifact")), [Json::Null, Json::Null, kept]);
    assert!([damaged, outdated, stray].iter().all(|file| !file.exists()));
    operator.wait_log("its file has another digest");
}
