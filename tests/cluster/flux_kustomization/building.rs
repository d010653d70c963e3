//! What a Kustomization makes of its source, and of bad input.

use serde_json::json;

use super::{Fleet, SERVER, config_map, config_map_with, directive, inventory};
use crate::harness::servers::archive;

#[test]
fn a_folder_without_a_kustomization_is_searched_down_to_the_folders_that_have_one() {
    let fleet = Fleet::new(&[
        ("app/a.yaml", &format!("\u{feff}{}", config_map("a", "").replace('\n', "\r\n"))),
        ("app/notes.txt", "not YAML: ["),
        ("app/base/kustomization.yml", "resources: [b.yaml]\nnameSuffix: -based"),
        ("app/base/b.yaml", &config_map("b", "")),
        ("app/base/unused.yaml", &config_map("unused", "")),
        ("apparatus/c.yaml", &config_map("c", "")),
    ]);
    let _operator = fleet.case.flux().start();
    assert_eq!(inventory(&fleet.install("app", json!({"path": "./app/"}))), ["a", "b-based"]);
}

#[test]
fn the_specs_settings_are_written_into_the_folders_kustomization() {
    let own = "resources: [../server.yaml]\nnamePrefix: own-\nimages: [{name: example.com/server, newTag: '2'}]";
    let component = "kind: Component\nconfigMapGenerator: [{name: extra, options: {disableNameSuffixHash: true}}]";
    let fleet = Fleet::new(&[
        ("server.yaml", SERVER),
        ("app/kustomization.yaml", own),
        ("extra/kustomization.yaml", component),
    ]);
    let _operator = fleet.case.flux().start();
    let app = fleet.install(
        "app",
        json!({
            "namePrefix": "spec-",
            "images": [{"name": "example.com/server", "newName": "example.org/mirror"}],
            "patches": [{"target": {"kind": "Deployment"}, "patch": "[{op: add, path: /spec/replicas, value: 0}]"}],
            "components": ["../extra", "../absent"],
            "ignoreMissingComponents": true,
            "commonMetadata": {"labels": {"team": "a"}},
        }),
    );
    assert_eq!(inventory(&app), ["spec-extra", "spec-server"]);
    let server = fleet.case.object("Deployment", "spec-server").read();
    let (spec, template) = (&server["spec"], &server["spec"]["template"]);
    assert_eq!(template["spec"]["containers"][0]["image"], "example.org/mirror:2");
    assert_eq!([&spec["replicas"], &server["metadata"]["labels"]["team"]], [&json!(0), &json!("a")]);
    assert_eq!(template["metadata"]["labels"], json!({"app": "server"}));
}

#[test]
fn variables_come_from_the_spec_and_from_watched_objects_and_secret_ones_are_masked() {
    let fleet = Fleet::new(&[
        ("app/a.yaml", &config_map("a", "${first}-${second}-${third:=default}-$${kept}")),
        ("app/b.yaml", &config_map_with("b", "${unset}", &directive("substitute", "disabled"))),
    ]);
    let (case, operator) = (&fleet.case, fleet.case.flux().start());
    let from = [("ConfigMap", "plain", false), ("Secret", "hidden", false), ("Secret", "absent", true)];
    let from = from.map(|(kind, name, optional)| json!({"kind": kind, "name": name, "optional": optional}));
    let app = fleet.create("app", json!({"postBuild": {"substitute": {"first": "spec"}, "substituteFrom": from}}));
    app.wait_condition("Ready", false, &["BuildFailed", "ConfigMap", "plain does not exist"]);
    case.object("ConfigMap", "plain").create(json!({"data": {"first": "plain", "second": "plain"}}));
    let hidden = case.secret("hidden", json!({"second": "two\nlines"}));
    app.wait_ready();
    assert_eq!(case.object("ConfigMap", "a").at("/data/value"), "spec-twolines-default-${kept}");
    assert_eq!(case.object("ConfigMap", "b").at("/data/value"), "${unset}");

    hidden.patch(json!({"stringData": {"second": "open sesame"}}));
    case.object("ConfigMap", "a").wait_for("/data/value", "spec-open sesame-default-${kept}");
    fleet.push(&[("app/c.yaml", &config_map_with("c", "", "labels: {word: '${second}'}"))]);
    app.wait_condition("Ready", false, &["Invalid value", "REDACTED"]);
    fleet.wait_event("REDACTED");
    let said = [app.at("/status").to_string(), json!(case.list("Event", "")).to_string(), operator.log()].concat();
    assert!(!said.contains("sesame"), "{said}");
}

#[test]
fn bad_input_gives_its_cause_and_changes_and_prunes_nothing() {
    let (both, only_a) = ("resources: [a.yaml, b.yaml]", "resources: [a.yaml]");
    let fleet = Fleet::new(&[
        ("app/kustomization.yaml", both),
        ("app/a.yaml", &config_map("a", "1")),
        ("app/b.yaml", &config_map("b", "1")),
        ("app/unset.yaml", &config_map("c", "${unset}")),
        ("app/invalid.yaml", &config_map("Not_A_Name", "")),
        ("app/unknown.yaml", "{apiVersion: absent.example.com/v1, kind: Absent, metadata: {name: c}}"),
        ("app/sealed.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: c}, sops: {mac: x}}"),
        ("loop/kustomization.yaml", "resources: [../app]"),
    ]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().args(&["--no-remote-bases"]).start());
    let app = fleet.install("app", json!({"postBuild": {"substitute": {"set": "1"}}}));
    let is_untouched = || {
        assert_eq!(["a", "b"].map(|name| case.object("ConfigMap", name).at("/data/value")), ["1", "1"]);
        assert_eq!(inventory(&app), ["a", "b"]);
    };
    for (kustomization, said) in [
        ("resources: [a.yaml, ../loop]", &["BuildFailed", "loop/kustomization.yaml:1", "cycle"][..]),
        ("resources:\n- a.yaml\n- ../../outside.yaml", &["app/kustomization.yaml:3", "leaves the source"]),
        ("resources: [a.yaml, absent.yaml]", &["absent.yaml does not exist"]),
        ("resouces: [a.yaml]", &["did you mean resources?"]),
        ("", &["the file is empty"]),
        ("resources: [a.yaml, 'http://127.0.0.1:1/c.yaml']", &["remote bases are switched off"]),
        ("resources: [a.yaml, unset.yaml]", &["app/unset.yaml:1", "variable not set", "unset"]),
        ("resources: [a.yaml, sealed.yaml]", &["ReconciliationFailed", "is SOPS encrypted"]),
        ("resources: [a.yaml, unknown.yaml]", &["ReconciliationFailed", "Absent"]),
        ("resources: [a.yaml, invalid.yaml]", &["dry-run failed", "Not_A_Name"]),
    ] {
        fleet.push(&[("app/kustomization.yaml", kustomization), ("app/a.yaml", &config_map("a", "2"))]);
        app.wait_condition("Ready", false, said);
        is_untouched();
    }
    for (spec, said) in [
        (json!({"path": "absent"}), "ArtifactFailed: kustomization path not found"),
        (json!({"path": "../app"}), "leaves the source"),
        (json!({"path": "app", "patches": [{"patch": "[{op: bogus}]", "target": {}}]}), "spec.patches[0]"),
        (json!({"patches": null, "components": ["../../outside"]}), "spec.components[0]"),
        (json!({"components": null, "targetNamespace": null}), "names no namespace"),
    ] {
        app.set(spec);
        app.wait_condition("Ready", false, &[said]);
        is_untouched();
    }
    app.set(json!({"targetNamespace": case.namespace}));
    fleet.ship(&app, &[("app/kustomization.yaml", &format!("{only_a}\nunheard: of"))]);
    app.wait_condition("Notice", true, &["app/kustomization.yaml:2: unheard: unknown field"]);
    assert_eq!(inventory(&app), ["a"]);
}

#[test]
fn a_remote_base_is_fetched_again_when_asked_and_is_not_needed_for_a_repair() {
    let fleet = Fleet::new(&[]);
    let (_operator, remote) = (fleet.case.flux().start(), fleet.case.object("ConfigMap", "remote"));
    fleet.web.write("remote.yaml", config_map("remote", "1"));
    let app = fleet.create("app", json!({}));
    fleet.ship(&app, &[("app/kustomization.yaml", &format!("resources: ['{}/remote.yaml']", fleet.web.url))]);
    fleet.web.write("remote.yaml", config_map("remote", "2"));
    remote.patch(json!({"data": {"value": "by hand"}}));
    remote.wait_for("/data/value", "1");
    app.reconcile();
    assert_eq!(remote.at("/data/value"), "2");
}

#[test]
fn an_oci_artifact_gives_the_revision_that_it_was_made_from() {
    let fleet = Fleet::new(&[]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    let layer = archive(&[("settings.yaml", config_map("settings", "1").as_bytes())]);
    let manifest = json!({
        "schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": fleet.web.upload("app", "application/vnd.cncf.flux.config.v1+json", b"{}"),
        "layers": [fleet.web.upload("app", "application/vnd.cncf.flux.content.v1.tar+gzip", &layer)],
        "annotations": {"org.opencontainers.image.revision": "main@sha1:1234"},
    });
    fleet.web.push_manifest("app", "latest", &manifest);
    case.source("OCIRepository", "oci", json!({"url": format!("{}/app", fleet.web.registry()), "insecure": true}));
    let app = fleet.install("app", json!({"sourceRef": {"kind": "OCIRepository", "name": "oci"}, "path": null}));
    assert_eq!(app.at("/status/lastAppliedOriginRevision"), "main@sha1:1234");
    assert_eq!(inventory(&app), ["settings"]);
}
