//! OCIRepository, and charts in a registry, against a real one.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use crate::harness::servers::{Answer, CHART_LAYER, Web, archive};
use crate::harness::{Case, Resource, wait_until};

const KIND: &str = "OCIRepository";
const FILES: &str = "application/vnd.cncf.flux.content.v1.tar+gzip";

#[test]
fn reference_and_layer_selector_choose_what_is_stored() {
    let (case, web) = (Case::new(&[]), Web::start());
    let second = archive(&[("second", b"")]);
    let push = |tag: &str| {
        web.push("app", tag, &[(FILES, &archive(&[("./tag", tag.as_bytes()), ("a.png", b"")])), ("other", &second)])
    };
    let [latest, one, _, built, candidate] = ["latest", "1.0.0", "v1.0.0", "1.2.0_b7", "2.0.0-rc.1"].map(push);
    let operator = case.flux().start();
    let source = case.source(KIND, "app", json!({"url": web.registry() + "/app", "insecure": true}));
    for (reference, revision, tag) in [
        (json!({}), format!("latest@{latest}"), "latest"),
        (json!({"tag": "1.2.0_b7"}), format!("1.2.0_b7@{built}"), "1.2.0_b7"),
        // Only among charts does `_` stand for `+`.
        (json!({"semver": "*"}), format!("1.0.0@{one}"), "1.0.0"),
        (
            json!({"semver": ">=1.0.0-0", "semverFilter": r"^[\d-.]+rc"}),
            format!("2.0.0-rc.1@{candidate}"),
            "2.0.0-rc.1",
        ),
        (json!({"digest": one}), one.clone(), "1.0.0"),
    ] {
        source.set(json!({"ref": reference}));
        source.wait_revision(&revision);
        assert_eq!(json!(operator.files_of(&source)), json!({"tag": tag}));
        assert_eq!(source.at("/status/artifact/metadata"), json!({"example.com/tag": tag}));
    }
    source.wait_condition("Ready", true, &[&format!("stored artifact for digest '{one}'")]);
    source.upgrade(json!({"ignore": "tag"}));
    assert_eq!(operator.paths_in(&source), ["a.png"]);
    source.upgrade(json!({"layerSelector": {"mediaType": "other", "operation": "copy"}}));
    assert_eq!(operator.download(&source.at("/status/url")), Some(second));
    source.set(json!({"layerSelector": {"mediaType": "none"}}));
    source.wait_condition("Ready", false, &["OCIArtifactLayerOperationFailed", "no layer of the type none"]);
    source.set(json!({"ref": {"digest": null, "semver": "9.x"}}));
    source.wait_condition("Ready", false, &["ReadOperationFailed"]);
    source.set(json!({"url": web.registry() + "/app:1.0.0"}));
    source.wait_condition("Stalled", true, &["URLInvalid"]);
}

#[test]
fn a_version_that_a_registry_lacks_is_asked_for_again() {
    let (case, web) = (Case::new(&[]), Web::start());
    web.push_chart("app", "1.0.0", &[]);
    let _operator = case.flux().start();
    case.source("HelmRepository", "repo", json!({"url": web.registry(), "type": "oci"}));
    let from = json!({"kind": "HelmRepository", "name": "repo"});
    let chart = case.source("HelmChart", "app", json!({"chart": "app", "version": "2.x", "sourceRef": from}));
    chart.wait_condition("Ready", false, &["ChartPullError"]);
    assert!(chart.condition("Stalled").is_null());

    web.push_chart("app", "2.0.0", &[]);

    chart.wait_revision("2.0.0");
}

#[test]
fn chart_that_helm_pushed_is_pulled_once_with_any_kind_of_login() {
    let (case, web) = (Case::new(&[]), Web::start());
    web.push_chart("app", "1.0.0", &[]);
    // Helm's client lists no tag with a `v`.
    web.push_chart("app", "v2.0.0", &[]);
    let digest = web.push_chart("app", "1.1.0+build", &[]);
    web.require_login("me", "correct-horse");
    let config = json!({"auths": {web.address.to_string(): {"auth": BASE64_STANDARD.encode("me:correct-horse")}}});
    case.secret("docker", json!({".dockerconfigjson": config.to_string()}));
    case.secret("plain", json!({"username": "me", "password": "correct-horse"}));
    case.object("ServiceAccount", "puller").create(json!({"imagePullSecrets": [{"name": "docker"}]}));
    let operator = case.flux().start();

    let layer = json!({"mediaType": CHART_LAYER, "operation": "copy"});
    let spec = json!({"url": web.registry() + "/app", "ref": {"semver": "1.x"}, "layerSelector": layer});
    let sources = ["a", "b", "stranger"].map(|name| case.source(KIND, name, spec.clone()));
    sources[0].upgrade(json!({"secretRef": {"name": "docker"}}));
    sources[1].upgrade(json!({"serviceAccountName": "puller"}));
    sources[1].wait_revision(&format!("1.1.0_build@{digest}"));
    sources[2].reconcile();
    sources[2].wait_condition("Ready", false, &["AuthenticationFailed", "wants a login"]);
    assert_eq!(web.count("/blobs/"), 1);

    let repo = case.source(
        "HelmRepository",
        "repo",
        json!({"url": web.registry(), "type": "oci", "secretRef": {"name": "plain"}}),
    );
    let chart = case.source(
        "HelmChart",
        "app",
        json!({"sourceRef": {"kind": "HelmRepository", "name": "repo"}, "chart": "app"}),
    );
    chart.wait_revision("1.1.0+build");
    assert_eq!((operator.files_of(&chart), case.stored_files()), (operator.files_of(&sources[0]), 1));
    chart.set(json!({"version": "1.0.0"}));
    chart.wait_revision("1.0.0");
    assert_eq!(repo.at("/status"), json!({"observedGeneration": -1}));
    repo.set(json!({"secretRef": null}));
    chart.wait_condition("Ready", false, &["AuthenticationFailed"]);
}

#[test]
fn token_is_fetched_with_the_login_and_stays_from_the_store_of_blobs() {
    let (case, web, store) = (Case::new(&[]), Web::start(), Web::start());
    web.push("app", "latest", &[(FILES, &archive(&[("file", b"")]))]);
    let (challenge, store_url) = (format!("Bearer realm=\"{}/token\",service=\"test\"", web.url), store.url.clone());
    let right = format!("Basic {}", BASE64_STANDARD.encode("me:correct-horse"));
    web.meddle(move |asked| {
        let login = asked.headers.get("authorization").cloned().unwrap_or_default();
        match login.as_str() {
            _ if login == right && asked.path.starts_with("/token?") => {
                Some(Answer::of(200, r#"{"token": "granted"}"#))
            }
            "Bearer granted" if asked.path.contains("/blobs/") => {
                Some(Answer::of(307, "").with("location", &format!("{store_url}{}", asked.path)))
            }
            "Bearer granted" => None,
            _ => {
                let echo = json!({"errors": [{"message": format!("{login} or wrong-horse is wrong")}]});
                Some(Answer::of(401, echo.to_string()).with("www-authenticate", &challenge))
            }
        }
    });
    let secret = case.secret("login", json!({"username": "me", "password": "wrong-horse"}));
    let _operator = case.flux().start();
    let source = case.source(KIND, "app", json!({"url": web.registry() + "/app", "secretRef": {"name": "login"}}));
    let mask = opwright_manifest::MASK;
    source.wait_condition("Ready", false, &["AuthenticationFailed", &format!("Basic {mask} or {mask} is wrong")]);
    secret.patch(json!({"stringData": {"password": "correct-horse"}}));
    source.reconcile();
    source.wait_ready();
    assert!(store.count("/blobs/") == 1 && !store.saw_a_login());
}

#[test]
fn wrong_digest_or_bad_archive_gives_its_reason_and_the_last_artifact_stays() {
    let (case, web) = (Case::new(&[]), Web::start());
    web.push("app", "latest", &[(FILES, &archive(&[("good", b"")]))]);
    let operator = case.flux().start();
    let source = case.source(KIND, "app", json!({"url": web.registry() + "/app"}));
    source.wait_ready();
    let fails = |parts: &[&str]| {
        source.reconcile();
        source.wait_condition("Ready", false, parts);
        assert_eq!(operator.paths_in(&source), ["good"]);
    };
    let mut bomb = tar::Header::new_gnu();
    bomb.set_size(1 << 40);
    bomb.set_cksum();
    let mut huge = Vec::new();
    std::io::copy(&mut flate2::read::GzEncoder::new(&bomb.as_bytes()[..], flate2::Compression::fast()), &mut huge)
        .unwrap();
    for (layer, cause) in [
        (archive(&[("a/../../up", b"")]), "\"a/../../up\" lies outside"),
        (archive(&[("/absolute", b"")]), "\"/absolute\" lies outside"),
        (huge, "the unpacked files may be 512 MiB"),
        (b"text".to_vec(), "not a gzipped tar archive"),
    ] {
        web.push("app", "latest", &[(FILES, &layer)]);
        fails(&["OCIArtifactLayerOperationFailed", cause]);
    }
    web.meddle(|asked| asked.path.contains("/blobs/").then(|| Answer::of(200, archive(&[("forged", b"")]))));
    fails(&["wrong digest"]);
    web.meddle(|asked| asked.path.contains("/manifests/").then(|| Answer::of(200, "{}")));
    source.set(json!({"ref": {"digest": opwright_source::digest_of(b"other")}}));
    fails(&["OCIArtifactPullFailed", "wrong digest"]);
}

#[test]
fn polls_pull_no_manifest_and_ask_nothing_for_what_is_pinned() {
    let (case, polled, pinned) = (Case::new(&[]), Web::start(), Web::start());
    let [_, digest] = [&polled, &pinned].map(|web| web.push_chart("app", "1.0.0", &[]));
    let often = |mut spec: Json| {
        spec["interval"] = "100ms".into();
        spec
    };
    let of = |web: &Web, reference| often(json!({"url": web.registry() + "/app", "ref": reference}));
    let chart = |name: &str, web: &Web, version: &str| {
        case.source("HelmRepository", name, json!({"url": web.registry(), "type": "oci"}));
        let origin = json!({"kind": "HelmRepository", "name": name});
        case.source("HelmChart", name, often(json!({"sourceRef": origin, "chart": "app", "version": version})))
    };
    let sources = [
        case.source(KIND, "tag", of(&polled, json!({"tag": "1.0.0"}))),
        case.source(KIND, "range", of(&polled, json!({"semver": "1.x"}))),
        case.source(KIND, "digest", of(&pinned, json!({"digest": digest}))),
        chart("range", &polled, "1.x"),
        chart("exact", &pinned, "1.0.0"),
    ];
    let operator = case.flux().start();
    sources.iter().for_each(Resource::wait_ready);
    let spent = || [polled.count_of("GET", "/manifests/"), polled.count("/blobs/"), pinned.count("/")];
    let before = spent();
    assert_eq!(before[0], 2, "the two OCIRepositories share one pull");
    sources.iter().for_each(Resource::reconcile);
    drop(operator);
    let _operator = case.flux().start();
    sources.iter().for_each(Resource::reconcile);
    assert_eq!(spent(), before);

    let pushed_again = polled.push_chart("app", "1.0.0", &[("values.yaml", "new: true")]);
    sources[0].wait_revision(&format!("1.0.0@{pushed_again}"));
    polled.meddle(|asked| (asked.method == "HEAD").then(|| Answer::of(405, "")));
    let next = polled.push_chart("app", "1.1.0", &[]);
    sources[1].wait_revision(&format!("1.1.0@{next}"));
    sources[3].wait_revision("1.1.0");
}

#[test]
fn a_server_that_asks_for_a_pause_gets_it_unless_a_person_asks() {
    let (case, busy, calm) = (Case::new(&[]), Web::start(), Web::start());
    busy.meddle(|asked| (asked.path != "/v2/").then(|| Answer::of(429, "").with("retry-after", "3600")));
    calm.meddle(|_| Some(Answer::of(429, "")));
    let _operator = case.flux().start();
    let urls =
        [(KIND, busy.registry() + "/app"), ("HelmRepository", busy.url.clone()), ("GitRepository", busy.url.clone())];
    let sources = urls.map(|(kind, url)| case.source(kind, "app", json!({"url": url, "interval": "100ms"})));
    for source in &sources {
        source.wait_condition("Ready", false, &["429"]);
    }
    assert_eq!(busy.count_of("GET", "/manifests/"), 0);
    let asked = busy.count("/");

    case.source("HelmRepository", "clock", json!({"url": calm.url, "interval": "100ms"}));
    wait_until("ten intervals to pass", || calm.count("/") >= 10);
    assert_eq!(busy.count("/"), asked);
    sources[1].reconcile();
    assert_eq!(busy.count("/"), asked + 1);
}

#[test]
fn insecure_takes_any_certificate_unless_an_authority_is_named() {
    let (case, web, other) = (Case::new(&[]), Web::start_with_tls(false), Web::start_secure());
    web.push("app", "latest", &[(FILES, &archive(&[("file", b"")]))]);
    case.secret("right", json!({"ca.crt": web.tls_secret["ca.crt"]}));
    case.secret("wrong", json!({"ca.crt": other.tls_secret["ca.crt"]}));
    let _operator = case.flux().start();
    let source = case.source(KIND, "app", json!({"url": web.registry() + "/app", "insecure": true}));
    source.wait_ready();
    source.set(json!({"certSecretRef": {"name": "wrong"}}));
    source.wait_condition("Ready", false, &["certificate"]);
    source.upgrade(json!({"certSecretRef": {"name": "right"}}));
    source.set(json!({"certSecretRef": null, "insecure": false}));
    source.wait_condition("Ready", false, &["certificate"]);
}

#[test]
fn of_an_index_the_entry_for_amd64_or_for_no_platform_is_taken() {
    let (case, web) = (Case::new(&[]), Web::start());
    let entry = |architecture: &str| {
        let digest = web.push("app", architecture, &[(FILES, &archive(&[(architecture, b"")]))]);
        let platform = (architecture != "none").then(|| json!({"os": "linux", "architecture": architecture}));
        json!({"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": digest, "size": 1, "platform": platform})
    };
    let push_index = |entries: Vec<Json>| {
        let index =
            json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": entries});
        web.push_manifest("app", "latest", &index)
    };
    let operator = case.flux().start();
    let source = case.source(KIND, "app", json!({"url": web.registry() + "/app"}));
    for chosen in ["amd64", "none"] {
        let digest = push_index(vec![entry("arm64"), entry(chosen)]);
        source.reconcile();
        source.wait_revision(&format!("latest@{digest}"));
        assert_eq!(operator.paths_in(&source), [chosen]);
    }
    push_index(vec![entry("arm64")]);
    source.reconcile();
    source.wait_condition("Ready", false, &["OCIArtifactPullFailed", "no entry for linux/amd64"]);
}
