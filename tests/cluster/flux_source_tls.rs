//! Servers whose certificate is its own authority.

use serde_json::json;

use crate::harness::servers::{CHART_LAYER, Web};
use crate::harness::{Case, assert_mentions, text};

const FILES: [(&str, &str); 1] = [("templates/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: found}}")];

#[test]
fn git_helm_and_oci_trust_it_as_ca_crt_and_no_other_in_its_place() {
    let (case, web, other) = (Case::new(&[]), Web::start_as_authority(true), Web::start_as_authority(true));
    let repository = web.git("app");
    repository.commit(&FILES);
    web.push_chart("app", "1.0.0", &FILES);
    web.publish("app", "1.0.0", &FILES);
    let mut keys = web.tls_secret.clone();
    keys["ca.crt"] = other.tls_secret["ca.crt"].clone();
    let (secret, named, _operator) = (case.secret("tls", keys), json!({"name": "tls"}), case.flux().start());
    let (image, layer) = (format!("{}/app", web.registry()), json!({"mediaType": CHART_LAYER}));
    let sources = [
        ("GitRepository", json!({"url": repository.url, "secretRef": named})),
        ("HelmRepository", json!({"url": web.url, "certSecretRef": named})),
        (
            "OCIRepository",
            json!({"url": image, "ref": {"tag": "1.0.0"}, "layerSelector": layer, "certSecretRef": named}),
        ),
    ]
    .map(|(kind, spec)| case.source(kind, "app", spec));
    for source in &sources {
        source.wait_condition("Ready", false, &["certificate"]);
    }

    secret.patch(json!({"stringData": web.tls_secret}));

    for source in &sources {
        source.reconcile();
        source.wait_ready();
    }
}

#[test]
fn a_command_trusts_it_as_ca_file_or_among_the_systems_certificates() {
    let (case, web) = (Case::new(&[]), Web::start_as_authority(false));
    web.push_chart("app", "1.0.0", &FILES);
    web.publish("app", "1.0.0", &FILES);
    let file = case.write("ca.crt", text(&web.tls_secret["ca.crt"]));
    case.write("other.crt", "no certificate");
    let (in_index, in_registry) = (["app", "--repo", &web.url], format!("{}/app", web.registry()));

    for chart in [&in_index[..], &[&in_registry]] {
        let arguments = [&["template", "web"], chart].concat();
        let with = |flag| case.opwright(&[&arguments[..], &[flag]].concat());
        assert_mentions(&with("--ca-file=ca.crt").success(), &["name: found"]);
        let by_variable = case.opwright_command(&arguments).env("SSL_CERT_FILE", &file).output().unwrap();
        assert!(by_variable.status.success(), "{}", String::from_utf8_lossy(&by_variable.stderr));
    }
    let arguments = [&["template", "web"], &in_index[..]].concat();
    assert_mentions(&case.opwright(&arguments).failure(), &["certificate"]);
    let with_other = case.opwright(&[&arguments[..], &["--ca-file=other.crt"]].concat());
    assert_mentions(&with_other.failure(), &["holds no certificate"]);
}
