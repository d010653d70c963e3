//! A release from a registry is accepted whole or refused whole, while the current one goes on being reconciled.

use std::fs;

use serde_json::json;

use crate::harness::manifests::{expectation, marker, object};
use crate::harness::servers::{Answer, Web};
use crate::harness::{Operator, Platform, assert_mentions, text};

/// Installs 1.0.0, which ships the marker `main` and these objects.
fn installed(more: &str) -> (Platform, Web, Operator) {
    let platform = Platform::new(json!({"clusterID": "0b1e5a52-7c1d-4f0e-9a3b-6d2c8e4f7a10"}));
    platform.write("1.0.0", &[("10_a_1", &marker("main", "")), ("10_b_1", more)]);
    let operator = platform.operator("1.0.0").start();
    platform.wait_completed("1.0.0");
    (platform, Web::start(), operator)
}

fn publish(platform: &Platform, registry: &Web, version: &str, more: &str) -> String {
    platform.write(version, &[("10_a_1", &marker("main", "")), ("10_b_1", more)]);
    platform.push(registry, version)
}

#[track_caller]
fn assert_stands_at(platform: &Platform, version: &str) {
    let main = platform.case.object("ConfigMap", "main");
    main.patch(json!({"data": {"version": "by hand"}}));
    main.wait_for("/data/version", version);
    assert_eq!(platform.history()[0], format!("{version} Completed"));
}

#[test]
fn update_by_digest_is_recorded_as_unverified_and_outlasts_its_registry() {
    let (platform, registry, operator) = installed("");
    let image = publish(&platform, &registry, "1.1.0", &expectation("dns"));
    assert_mentions(
        &platform.case.opwright(&["diff", &image]).stdout,
        &["+  version: 1.1.0", "1 to create, 1 to change, 0 to delete"],
    );
    platform.update_to(&image, false);
    platform.wait("Progressing", "True", &["1.1.0", "waiting on ClusterOperator dns"]);
    let entry = platform.version.at("/status/history/0");
    let expected = json!({
        "state": "Partial", "version": "1.1.0", "image": image, "verified": false,
        "startedTime": entry["startedTime"], "completionTime": null,
    });
    assert_eq!(entry, expected);

    drop(operator);
    registry.meddle(|_| Some(Answer::of(503, "")));
    let _operator = platform.operator("1.0.0").start();
    platform.report("dns", "1.1.0", &[]);
    platform.wait_completed("1.1.0");

    // The operator's own release is now the older one.
    platform.set(json!({"desiredUpdate": null}));
    platform.wait("ReleaseAccepted", "False", &["LowDesiredVersion"]);
    assert_stands_at(&platform, "1.1.0");
}

#[test]
fn bad_release_is_refused_with_its_cause() {
    let (platform, registry, operator) = installed("");
    let good = publish(&platform, &registry, "1.0.1", "");
    let (repository, _) = good.split_once('@').unwrap();
    for (update, expected) in [
        (
            json!({"image": publish(&platform, &registry, "1.0.2", "a: [\nb: }")}),
            &["LoadPayload", "0000_10_b_1.yaml:2"][..],
        ),
        (json!({"image": format!("{repository}:1.0.1"), "force": true}), &["RetrievePayload", "by digest"]),
        (json!({"image": format!("{repository}@sha256:{}", "0".repeat(64))}), &["RetrievePayload", "sha256:000"]),
        (json!({"image": good, "version": "1.0.7"}), &["VerifyPayloadVersion", "holds 1.0.1"]),
        (json!({"version": "1.0.8"}), &["no image is known for 1.0.8"]),
        (json!({"image": publish(&platform, &registry, "0.9.0", "")}), &["PreconditionChecks", "LowDesiredVersion"]),
        (json!({"image": publish(&platform, &registry, "1.2.0", "")}), &["MultipleMinorVersionsUpdate"]),
        (json!({"image": publish(&platform, &registry, "2.0.0", "")}), &["MajorVersionUpdate"]),
    ] {
        platform.set(json!({"desiredUpdate": {"image": update["image"], "version": update["version"], "force": update["force"]}}));
        platform.wait("ReleaseAccepted", "False", expected);
    }
    assert_stands_at(&platform, "1.0.0");

    registry.meddle(|asked| asked.path.contains("/blobs/").then(|| Answer::of(200, "something else")));
    platform.update_to(&good, false);
    platform.wait("ReleaseAccepted", "False", &["RetrievePayload", "digest"]);
    registry.behave();
    platform.wait_completed("1.0.1");

    drop(operator);
    platform.set(json!({"desiredUpdate": null}));
    let _operator = platform.operator("1.0.2").start();
    platform.wait("ReleaseAccepted", "False", &["LoadPayload", "0000_10_b_1.yaml:2"]);
    assert_stands_at(&platform, "1.0.1");
}

#[test]
fn cluster_that_is_not_upgradeable_takes_patches_and_takes_a_minor_once_it_is() {
    let gates = object("v1", "ConfigMap", "admin-gates", "", "data: {ack-1.0-old-api: Read the notes.}")
        + &object("v1", "ConfigMap", "admin-acks", "release.openshift.io/create-only: 'true'", "");
    let (platform, registry, _operator) = installed(&gates);
    platform.component("storage").create(json!({"spec": {}}));
    platform.report("storage", "7", &["Upgradeable=False"]);
    platform.wait(
        "Upgradeable",
        "False",
        &["MultipleReasons", "storage is not upgradeable: so says the test", "Read the notes."],
    );
    platform.update_to(&publish(&platform, &registry, "1.0.1", &gates), false);
    platform.wait_completed("1.0.1");

    platform.update_to(&publish(&platform, &registry, "1.1.0", ""), false);
    platform.wait("ReleaseAccepted", "False", &["storage is not upgradeable"]);
    platform.report("storage", "7", &[]);
    platform.wait("Upgradeable", "False", &["AdminAckRequired"]);
    assert_stands_at(&platform, "1.0.1");
    platform.case.object("ConfigMap", "admin-acks").patch(json!({"data": {"ack-1.0-old-api": "true"}}));
    platform.wait_completed("1.1.0");
}

#[test]
fn release_that_configures_trust_lets_only_a_forced_update_follow() {
    let (platform, registry, _operator) =
        installed(&marker("keys", "release.openshift.io/verification-config-map: ''"));
    let image = publish(&platform, &registry, "3.0.0", "");
    platform.update_to(&image, false);
    platform.wait("ReleaseAccepted", "False", &["ImageVerificationFailed", "cannot verify signatures", "force"]);
    assert_eq!(registry.count("/manifests/"), 0);
    assert_stands_at(&platform, "1.0.0");

    platform.update_to(&image, true);
    platform.wait_completed("3.0.0");
    assert_mentions(
        text(&platform.version.at("/status/history/0/acceptedRisks")),
        &["ImageVerificationFailed", "MajorVersionUpdate"],
    );
}

#[test]
fn image_packs_a_payload_that_loads_and_refuses_one_that_does_not() {
    let platform = Platform::new(json!({}));
    platform.write("1.0.0", &[("10_a_1", &marker("main", ""))]);
    platform.case.write("1.0.0/release-manifests/notes.txt", "not part of it");
    let pack = || platform.case.opwright(&["image", "1.0.0", "--program=/usr/bin/env", "--output=image.tar"]);
    assert!(pack().success().starts_with("localhost/release:1.0.0@sha256:"));

    let image = platform.case.folder().join("image");
    tar::Archive::new(fs::File::open(platform.case.folder().join("image.tar")).unwrap()).unpack(&image).unwrap();
    let listing: serde_json::Value = serde_json::from_slice(&fs::read(image.join("manifest.json")).unwrap()).unwrap();
    let layers = listing[0]["Layers"].as_array().unwrap().iter().map(|path| fs::read(image.join(text(path))).unwrap());
    let (registry, layers) = (Web::start(), Vec::from_iter(layers));
    let digest =
        registry.push("packed", "1", &Vec::from_iter(layers.iter().map(|layer| ("application/gzip", &layer[..]))));
    let _operator = platform.case.operator().args(&["--builtin=cluster-version", "--watches-file="]).start();
    platform.wait("ReleaseAccepted", "False", &["there is no release"]);
    platform.update_to(&format!("{}/packed@{digest}", registry.registry().trim_start_matches("oci://")), false);
    platform.wait_completed("1.0.0");
    assert_stands_at(&platform, "1.0.0");

    platform.write("1.0.0", &[("10_a_2", "kind: Secret")]);
    assert_mentions(&pack().failure(), &["0000_10_a_2.yaml:1", "apiVersion"]);
}
