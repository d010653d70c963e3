//! `spec.verify`, against signatures that real cosign has made or accepts.

use serde_json::json;

use crate::harness::servers::{Answer, Form, ISSUER, Sigstore, Web, archive};
use crate::harness::{Case, source_spec};
use crate::templates::SETTINGS;

const KIND: &str = "OCIRepository";

fn push(web: &Web, content: &str) -> String {
    web.push("app", "latest", &[("files", &archive(&[(content, b"")]))])
}

#[test]
fn only_what_a_trusted_key_has_signed_is_stored_in_either_form() {
    let (case, web) = (Case::new(&[]), Web::start());
    let [ours, spare, _] = ["ours", "spare", "theirs"].map(|key| web.new_signing_key(key));
    let secret = case.secret("keys", json!({"a.pub": spare, "b.pub": ours, "note": "not a key"}));
    let operator = case.flux().start();
    let verify = json!({"provider": "cosign", "secretRef": {"name": "keys"}});
    let source = case.source(KIND, "app", json!({"url": web.registry() + "/app", "verify": verify}));
    let is_refused = |cause: &str| {
        source.reconcile();
        source.wait_condition("SourceVerified", false, &["VerificationError", cause]);
        source.wait_condition("Ready", false, &["VerificationError"]);
    };
    for form in [Form::Simple, Form::Bundle] {
        let (before, content) = (source.at("/status/artifact"), format!("{form:?}"));
        let digest = push(&web, &content);
        is_refused("is not signed");
        web.sign("app", &digest, "theirs", form);
        is_refused("another key");
        assert_eq!(source.at("/status/artifact"), before);
        web.sign("app", &digest, "ours", form);
        source.reconcile();
        source.wait_condition("SourceVerified", true, &[&format!("verified signature of revision latest@{digest}")]);
        assert_eq!(operator.paths_in(&source), [content.as_str()]);

        // The registry shows that signature for another artifact.
        let [signed, forged] =
            [digest, push(&web, &format!("forged {form:?}"))].map(|it| it.replace("sha256:", "sha256-"));
        web.meddle(move |asked| {
            asked.path = asked.path.replace(&forged, &signed);
            None
        });
        is_refused("for another artifact");
        assert_eq!(operator.paths_in(&source), [content.as_str()]);
        push(&web, &content);
    }

    source.reconcile();
    web.meddle(|_| Some(Answer::of(503, "")));
    source.reconcile();
    source.wait_condition("FetchFailed", true, &["503"]);
    source.wait_condition("SourceVerified", true, &[]);
    web.behave();
    secret.patch(json!({"data": {"b.pub": null}}));
    is_refused("another key");
    secret.patch(json!({"stringData": {"b.pub": "junk"}}));
    is_refused("not a public");
    secret.patch(json!({"data": {"a.pub": null, "b.pub": null}}));
    is_refused("ends in .pub");
    source.upgrade(json!({"verify": null}));
    assert!(source.condition("SourceVerified").is_null());
}

#[test]
fn a_signature_of_cosign_2_is_found_in_a_registry_that_refuses_to_list_referrers() {
    let (case, web) = (Case::new(&[]), Web::start());
    case.secret("keys", json!({"cosign.pub": web.new_signing_key("ours")}));
    let digest = push(&web, "file");
    web.meddle(|asked| asked.path.contains("/referrers/").then(|| Answer::of(403, "")));
    let _operator = case.flux().start();
    let verify = json!({"secretRef": {"name": "keys"}});
    let source = case.source(KIND, "app", json!({"url": web.registry() + "/app", "verify": verify}));
    source.wait_condition("SourceVerified", false, &["403"]);

    web.sign("app", &digest, "ours", Form::Simple);
    source.reconcile();

    source.wait_condition("SourceVerified", true, &[&digest]);
}

#[test]
fn suspending_a_source_does_not_let_an_unverified_artifact_pass() {
    let (case, web) = (Case::new(&[]), Web::start());
    web.push_chart("app", "1.0.0", &[("templates/a.yaml", SETTINGS), ("values.yaml", "greeting: hi")]);
    case.secret("keys", json!({"cosign.pub": web.new_signing_key("unused")}));
    let mut operator = case.flux().start();
    let spec = json!({"url": web.registry() + "/app", "ref": {"tag": "1.0.0"}, "layerSelector": {"operation": "copy"}});
    let source = case.source(KIND, "app", spec);
    source.wait_ready();
    source.set(json!({"verify": {"secretRef": {"name": "keys"}}}));
    source.wait_condition("SourceVerified", false, &["is not signed"]);

    source.set(json!({"suspend": true}));

    for name in ["before-restart", "after-restart"] {
        let release = case.flux_object("v2", "HelmRelease", name);
        release.create(json!({"spec": source_spec(json!({"chartRef": {"kind": KIND, "name": "app"}}))}));
        release.wait_condition("Ready", false, &["SourceNotReady", "has not been verified"]);
        source.wait_condition("Ready", false, &["VerificationError", "resume it"]);
        assert_eq!(release.history().len(), 0);
        drop(operator);
        operator = case.flux().start();
    }
    source.upgrade(json!({"suspend": false, "verify": null}));
    case.flux_object("v2", "HelmRelease", "after-restart").wait_ready();
}

#[test]
fn a_release_is_installed_only_from_a_signed_chart_with_an_rsa_or_ecdsa_key() {
    let (case, web) = (Case::new(&[]), Web::start());
    case.source("HelmRepository", "repo", json!({"url": web.registry(), "type": "oci"}));
    let secret = case.secret("keys", json!({"cosign.pub": web.new_signing_key("unused")}));
    let _operator = case.flux().start();
    let origin = json!({"kind": "HelmRepository", "name": "repo"});
    let chart =
        json!({"chart": "app", "sourceRef": origin, "verify": {"provider": "cosign", "secretRef": {"name": "keys"}}});
    let release = case.flux_object("v2", "HelmRelease", "web");
    release.create(json!({"spec": source_spec(json!({"chart": {"spec": chart}}))}));
    let chart = case.flux_object("v1", "HelmChart", &format!("{}-web", case.namespace));

    let kinds = [
        (&rcgen::PKCS_RSA_SHA256, Form::Bundle),
        (&rcgen::PKCS_ECDSA_P384_SHA384, Form::Bundle),
        (&rcgen::PKCS_ECDSA_P384_SHA384, Form::Simple),
    ];
    for (index, (algorithm, form)) in kinds.into_iter().enumerate() {
        let (key, version) = (rcgen::KeyPair::generate_for(algorithm).unwrap(), format!("1.{index}.0"));
        let digest =
            web.push_chart("app", &version, &[("templates/a.yaml", SETTINGS), ("values.yaml", "greeting: hi")]);
        release.set(json!({"chart": {"spec": {"version": version}}}));
        release.wait_condition("Ready", false, &["SourceNotReady", "is not signed"]);
        assert_eq!(release.history().len(), index);

        web.write("private.pem", key.serialize_pem());
        web.cosign(&["import-key-pair", "--key=private.pem", "--output-key-prefix", &version]);
        web.sign("app", &digest, &version, form);
        secret.patch(json!({"stringData": {"cosign.pub": key.public_key_pem()}}));
        chart.reconcile();
        release.wait_condition("Ready", true, &[&format!("app@{version}")]);
        chart.wait_condition("SourceVerified", true, &[&format!("version {version}")]);
    }

    web.publish("app", "1.2.0", &[]);
    case.flux_object("v1", "HelmRepository", "repo").set(json!({"url": web.url, "type": "default"}));
    chart.wait_condition("Stalled", true, &["spec.verify needs a HelmRepository of the type oci"]);
}

#[test]
fn a_keyless_signature_needs_the_trusted_authority_its_log_and_a_listed_identity() {
    let (case, web) = (Case::new(&[]), Web::start());
    let secret = case.secret("root", json!({"trusted_root.json": "{"}));
    let _operator = case.flux().start();
    let identities =
        json!([{"issuer": "other", "subject": ""}, {"issuer": "^https://login", "subject": r"^[\w-.]{2}@a.test$"}]);
    let verify = json!({"trustedRootSecretRef": {"name": "root"}, "matchOIDCIdentity": identities});
    push(&web, "unsigned");
    let source = case.source(KIND, "app", json!({"url": web.registry() + "/app", "verify": verify}));
    let is_refused = |cause: &str| {
        source.reconcile();
        source.wait_condition("SourceVerified", false, &["VerificationError", cause]);
    };
    is_refused("the trusted root");
    for form in [Form::Simple, Form::Bundle] {
        let (mut sigstore, digest) = (Sigstore::new(), push(&web, &format!("{form:?}")));
        let artifact = ("app", digest.as_str());
        secret.patch(json!({"stringData": {"trusted_root.json": sigstore.trusted_root()}}));
        Sigstore::new().sign(&web, artifact, "ci@a.test", form);
        is_refused("is trusted");
        sigstore.sign(&web, artifact, "guest@a.test", form);
        is_refused(&format!("made by guest@a.test of {ISSUER}"));
        sigstore.replace_log();
        sigstore.sign(&web, artifact, "ci@a.test", form);
        is_refused("is trusted");

        secret.patch(json!({"stringData": {"trusted_root.json": sigstore.trusted_root()}}));
        source.reconcile();
        source.wait_condition("SourceVerified", true, &[&digest]);
        // The stand-in's signatures are as real ones would be.
        web.write("root.json", sigstore.trusted_root());
        let form = format!("--new-bundle-format={}", form == Form::Bundle);
        let identity = ["--certificate-identity=ci@a.test", "--certificate-oidc-issuer", ISSUER];
        let image = ["--trusted-root=root.json", "--allow-http-registry", &form, &web.image("app", &digest)];
        web.cosign(&[&["verify"], &identity[..], &image].concat());
    }
    source.set(json!({"verify": {"matchOIDCIdentity": null, "matchOidcIdentity": []}}));
    source.wait_condition("Stalled", true, &["InvalidSpec", "matchOidcIdentity"]);
}
